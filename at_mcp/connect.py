"""
at_mcp-connect: MCP over standard input and output, passed on to the daemon.

It uses only the standard library, so that it starts in milliseconds. It holds no session, so
it outlives the daemon's restarts; and it never sends a message twice.
"""

import argparse
import base64
import http.client
import ipaddress
import json
import os
import signal
import socket
import ssl
import sys
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

ANSWER_SECONDS = 35
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _SERVER_ERROR = -32700, -32000


def parse_url(text: str) -> SplitResult:
    """The daemon's address: http://, https://, or unix: and a socket's path."""
    scheme, _, path = (text := text.strip()).partition(":")
    if scheme.lower() == "unix" and path.startswith("/"):
        return SplitResult("unix", "", "/" + path.lstrip("/"), "", "")
    with suppress(ValueError):
        url = urlsplit(text)
        plain = _is_plain(text) and " " not in text and "@" not in url.netloc
        if plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            url.hostname.encode("idna")
            return url._replace(path=url.path if url.path.strip("/") else "/mcp", fragment="")
    raise ValueError("must be like http://127.0.0.1:4400/mcp, https://NAME/mcp or unix:/PATH")


def is_exposed(url: SplitResult) -> bool:
    """Whether a grant sent there would cross a network unencrypted."""
    if url.scheme != "http" or url.hostname == "localhost":
        return False
    with suppress(ValueError):
        # As `is_loopback_address` in util/listeners.py, which would bring in attrs.
        address = ipaddress.ip_address(url.hostname or "")
        return not (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return True


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """Trusts only the authorities in `ca_file`, or without one the system's."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ValueError(f"cannot be used: {why}") from None


class _UnixConnection(http.client.HTTPConnection):
    """HTTP over a Unix socket."""

    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(ANSWER_SECONDS)
        self.sock.connect(self._path)


class Relay:
    """Posts each line of standard input to the daemon, and writes its answer to standard output."""

    def __init__(self, url: SplitResult, did: str, grant: str, tls: ssl.SSLContext | None) -> None:
        self._url = url
        self._tls = tls
        self._target = (
            "/mcp" if url.scheme == "unix" else url._replace(scheme="", netloc="").geturl()
        )
        self._headers = {
            "authorization": f"Bearer {grant}",
            "x-at-mcp-account-did": did,
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
        }
        self._output = threading.Lock()
        # Each request that awaits its answer, by its id as JSON. Cancelling removes it.
        self._waiting: dict[str, socket.socket] = {}

    def send(self, line: bytes) -> None:
        """Messages leave in the order they came; their answers are awaited side by side."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return self._write(_error(None, "The message is not JSON.", code=_PARSE_ERROR))
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                return self._cancel(json.dumps(request_id))
        connection = self._connection()
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            return self._fail(message, self._unreachable(error), "daemon_unavailable")
        if isinstance(message, dict) and "id" in message:
            self._waiting[json.dumps(message["id"])] = connection.sock
        # If the daemon stopped reading, its answer or its silence will say why.
        with suppress(OSError):
            connection.request("POST", self._target, line, self._headers | _routing(message))
        return threading.Thread(target=self._relay_answer, args=(message, connection)).start()

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "unix":
            return _UnixConnection(self._url.path)
        host = self._url.netloc
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(host, timeout=ANSWER_SECONDS, context=self._tls)
        return http.client.HTTPConnection(host, timeout=ANSWER_SECONDS)

    def _unreachable(self, error: OSError) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"Its certificate is not trusted ({error.verify_message}). See --ca-file."
        elif isinstance(error, ssl.SSLError):
            why = f"TLS failed ({error.reason}). Does it serve https?"
        elif isinstance(error, ConnectionRefusedError | FileNotFoundError):
            why = "Start it with: at-mcp serve"
        else:
            why = f"{error.strerror or error}."
        return f"No at-mcp daemon answers at {self._url.geturl()}, so nothing was sent. {why}"

    def _cancel(self, key: str) -> None:
        if waiting := self._waiting.pop(key, None):
            with suppress(OSError):
                # Beneath TLS, whose state the waiting thread is using.
                socket.socket.shutdown(waiting, socket.SHUT_RDWR)

    def _relay_answer(self, message: Any, connection: http.client.HTTPConnection) -> None:
        status = None
        try:
            response = connection.getresponse()
            status = response.status
            body = response.read()
            answer = json.loads(body) if response.status != 202 else []
        except (OSError, ValueError, http.client.HTTPException):
            answer = None
        finally:
            connection.close()
        is_request = isinstance(message, dict) and "id" in message
        if is_request and not self._waiting.pop(json.dumps(message["id"]), None):
            return
        match answer:
            case []:
                pass
            case {"jsonrpc": _, "id": None, **refusal} if is_request:
                # The daemon could not parse it, and a client waits for ever unless it is named.
                self._write({"jsonrpc": "2.0", "id": message["id"], **refusal})
            case {"jsonrpc": _} | [_, *_]:
                self._write(answer)
            # A proxy's 502 or 504 is no refusal: the daemon may have had the request.
            case {"error": str(error), **rest} if status not in (502, 504):
                why = rest.get("message", "")
                self._fail(message, f"The at-mcp daemon refused this ({error}). {why}", error)
            case _ if status is not None and 300 <= status < 500:
                text = f"{self._url.geturl()} answered HTTP {status}. Check the URL and any proxy."
                self._fail(message, text, "daemon_unavailable")
            case _:
                self._fail(
                    message,
                    "The at-mcp daemon did not answer, and a write may have happened. Repeating "
                    "a post, reply or post_thread is safe; look before you repeat any other.",
                    "outcome_unknown",
                )

    def _fail(self, message: Any, text: str, error: str) -> None:
        batch = message if isinstance(message, list) else [message]
        requests = [each for each in batch if isinstance(each, dict) and "id" in each]
        if replies := [_error(each["id"], text, {"error": error}) for each in requests]:
            self._write(replies if isinstance(message, list) else replies[0])

    def _write(self, reply: object) -> None:
        with self._output, suppress(BrokenPipeError):
            sys.stdout.buffer.write(json.dumps(reply, separators=(",", ":")).encode() + b"\n")
            sys.stdout.buffer.flush()


def _error(request_id: object, text: str, data: object = None, code: int = _SERVER_ERROR) -> object:
    error = {"code": code, "message": text, **({"data": data} if data else {})}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def _routing(message: object) -> dict[str, str]:
    """The headers in which a message of the stateless era repeats itself."""
    match message:
        case {"method": str(method), "params": {"_meta": dict(meta)} as params} if (
            _VERSION_KEY in meta
        ):
            name = params.get("name", params.get("uri"))
            values = {"mcp-protocol-version": meta[_VERSION_KEY], "mcp-method": method}
            values |= {} if name is None else {"mcp-name": name}
            return {header: _header_value(str(value)) for header, value in values.items()}
    return {}


def _header_value(text: str) -> str:
    if _is_plain(text) and not text.startswith("=?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _is_plain(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable() and text == text.strip()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="at_mcp-connect",
        description="Serve MCP on standard input and output, through a running at-mcp daemon. "
        "The grant comes from AT_MCP_GRANT. `at-mcp connection NAME --transport stdio` gives all.",
    )
    parser.add_argument(
        "--url",
        required=True,
        help="such as http://127.0.0.1:4400/mcp, https://NAME/mcp or unix:/PATH",
    )
    parser.add_argument("--did", required=True, help="the account that the grant must be for")
    parser.add_argument("--ca-file", help="the authorities to trust, in place of the system's")
    parser.add_argument(
        "--allow-plain-http", action="store_true", help="let http:// leave this machine"
    )
    options = parser.parse_args()
    did, grant = options.did.strip(), os.environ.get("AT_MCP_GRANT", "").strip()
    try:
        url = parse_url(options.url)
    except ValueError as error:
        parser.error(f"--url {error}")
    if is_exposed(url) and not options.allow_plain_http:
        parser.error(
            "--url would send the grant off this machine unencrypted. Use https://, or on a "
            "private network --allow-plain-http"
        )
    if options.ca_file and url.scheme != "https":
        parser.error("--ca-file is for an https:// URL")
    try:
        tls = trusting(options.ca_file) if url.scheme == "https" else None
    except ValueError as error:
        parser.error(f"--ca-file {error}")
    if not _is_plain(did) or not did.startswith("did:"):
        parser.error("--did must be a DID")
    if not _is_plain(grant):
        parser.error("AT_MCP_GRANT must hold a grant, on one line")
    relay = Relay(url, did, grant, tls)
    # Python's own handling of Ctrl-C would first wait for every answer.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for line in sys.stdin.buffer:
        if line.strip():
            relay.send(line)


if __name__ == "__main__":
    main()
