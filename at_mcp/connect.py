"""
at_mcp-connect: MCP over standard input and output, passed on to the daemon.

It uses only the standard library, so that it starts in milliseconds. It holds no session, so
it outlives the daemon's restarts; and it never sends a message twice.
"""

import argparse
import base64
import http.client
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

ANSWER_SECONDS = 35
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _SERVER_ERROR = -32700, -32000


class Relay:
    """Posts each line of standard input to the daemon, and writes its answer to standard output."""

    def __init__(self, url: SplitResult, did: str, grant: str) -> None:
        self._url = url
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
        connection = http.client.HTTPConnection(self._url.netloc, timeout=ANSWER_SECONDS)
        try:
            connection.connect()
        except OSError:
            return self._fail(
                message,
                f"No at-mcp daemon answers at {self._url.geturl()}, so nothing was sent. "
                "Start it with: at-mcp serve",
                "daemon_unavailable",
            )
        if isinstance(message, dict) and "id" in message:
            self._waiting[json.dumps(message["id"])] = connection.sock
        # If the daemon stopped reading, its answer or its silence will say why.
        with suppress(OSError):
            connection.request("POST", self._url.path, line, self._headers | _routing(message))
        return threading.Thread(target=self._relay_answer, args=(message, connection)).start()

    def _cancel(self, key: str) -> None:
        if waiting := self._waiting.pop(key, None):
            with suppress(OSError):
                waiting.shutdown(socket.SHUT_RDWR)

    def _relay_answer(self, message: Any, connection: http.client.HTTPConnection) -> None:
        try:
            response = connection.getresponse()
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
            case {"error": str(error), **rest}:
                why = rest.get("message", "")
                self._fail(message, f"The at-mcp daemon refused this ({error}). {why}", error)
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
    parser.add_argument("--url", required=True, help="such as http://127.0.0.1:4400/mcp")
    parser.add_argument("--did", required=True, help="the account that the grant must be for")
    options = parser.parse_args()
    did, grant = options.did.strip(), os.environ.get("AT_MCP_GRANT", "").strip()
    try:
        url = urlsplit(options.url.strip())
        local = url.hostname in ("127.0.0.1", "localhost", "::1") and url.port != 0
    except ValueError:
        local = False
    if not local or url.scheme != "http" or "@" in url.netloc or " " in url.path:
        parser.error("--url must be an http:// URL on this machine")
    if not _is_plain(did) or not did.startswith("did:"):
        parser.error("--did must be a DID")
    if not _is_plain(grant):
        parser.error("AT_MCP_GRANT must hold a grant, on one line")
    relay = Relay(url, did, grant)
    # Python's own handling of Ctrl-C would first wait for every answer.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for line in sys.stdin.buffer:
        if line.strip():
            relay.send(line)
