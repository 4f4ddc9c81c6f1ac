"""An installation in a directory, worked only through its programs and ports."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

from support.loopback import LoopbackPds
from support.web import free_port

SIGNING_SECRET = "whsec_bWFkZSB1cCwgZm9yIHRlc3RzIG9ubHkhIQ=="
RECEIVER_TOKEN = "made-up-receiver-token"
_INHERITED = ("PATH", "COVERAGE_PROCESS_CONFIG")
_NAMES = ("agent", "hooked", "resting", "spare")
_NETWORK = """
name = "loopback"
label = "Loopback"
namespace = "{namespace}"
pds = "http://{address}"
plc = "http://{address}"
web = "https://web.test"
appview_did = "did:plc:appview"
appview_url = "http://{address}"
labeler_did = "did:plc:labeler"
post_graphemes = 300
post_bytes = 3000
jetstream = "ws://{address}/subscribe"
"""
# What a console script does, on a clock that is so many seconds ahead.
_PROGRAM = """
import sys, time
from importlib.metadata import entry_points
ahead, real = float(sys.argv.pop(1)), time.time
time.time = lambda: real() + ahead
del sys.argv[0]
entry_points(group="console_scripts")[sys.argv[0]].load()()
"""


def until(condition, seconds=90):
    limit = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < limit, "it never came true"
        time.sleep(0.05)
    return value


class Installation:
    """With `at`, its clock and its network's start from that time."""

    def __init__(self, directory, namespace="app.bsky", at=None):
        self.directory = directory
        self.remote = LoopbackPds(*_NAMES, ahead=0 if at is None else at - time.time())
        self.port, self.control_port = free_port(), free_port()
        self._daemon = None
        network = _NETWORK.format(namespace=namespace, address=self.remote.address)
        self.environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "HOME": str(directory),
            "AT_MCP_NETWORK": self.write("network.toml", network),
            "AT_MCP_ACCOUNTS_FILE": str(directory / "accounts.json"),
            "AT_MCP_STATE_DIR": str(directory / "state"),
            "AT_MCP_PORT": str(self.port),
            "AT_MCP_CONTROL_PORT": str(self.control_port),
            "AT_MCP_JETSTREAM": "1",
            "AT_MCP_NOTIFICATIONS_INTERVAL_SECONDS": "1",
            "AT_MCP_DELIVERY_SECRET_FILE": self.write("secret", SIGNING_SECRET),
        }
        self.token_file = self.write("token", RECEIVER_TOKEN)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        if self._daemon is not None:
            self._daemon.kill()
            self._daemon.wait()
        self.remote.close()

    def write(self, name, text):
        (path := self.directory / name).touch(0o600)
        path.write_text(text, "utf-8")
        return str(path)

    def _spawn(self, *arguments, **options):
        command = [sys.executable, "-c", _PROGRAM, str(self.remote.ahead), *arguments]
        options = {"cwd": self.directory, "env": self.environment, "text": True} | options
        return subprocess.Popen(command, **options)

    def command(self, *arguments, input="", code=0, **options):
        """What `at-mcp --json` prints; for a mistake in the arguments, on standard error."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self._spawn("at-mcp", "--json", *arguments, **pipes, **options) as process:
            out, err = process.communicate(input, 120)
        assert process.returncode == code and "Traceback" not in err, out + err
        return json.loads(out) if out and code != 2 else err

    def start(self):
        def listening():
            assert self._daemon.poll() is None, self.log
            with suppress(ConnectionError):
                socket.create_connection(("127.0.0.1", self.control_port)).close()
                return True

        with (self.directory / "daemon.log").open("a") as log:
            self._daemon = self._spawn("at-mcp", "serve", stdout=log, stderr=log)
        until(listening)

    def stop(self):
        self._daemon.terminate()
        assert self._daemon.wait(60) == 0 and "Traceback" not in self.log, self.log

    @property
    def log(self):
        return (self.directory / "daemon.log").read_text()

    def request(self, port, verb, path, body=None, headers=()):
        """The status, the media type and the body."""
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request(verb, path, body, dict(headers))
            response = connection.getresponse()
            media_type = response.getheader("content-type", "").partition(";")[0]
            return response.status, media_type, response.read().decode()

    def get(self, path):
        return self.request(self.control_port, "GET", path)

    def post(self, token, method, path="/mcp", headers=(), **params):
        message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        grant = {"authorization": f"Bearer {token}"} if token else {}
        headers = {"content-type": "application/json", **grant, **dict(headers)}
        return self.request(self.port, "POST", path, message, headers)

    def rpc(self, token, method, **params):
        *_, body = self.post(token, method, **params)
        reply = json.loads(body)
        assert "result" in reply, body + self.log
        return reply["result"]

    def tools(self, token):
        return {tool["name"]: tool for tool in self.rpc(token, "tools/list")["tools"]}

    def call(self, token, tool, code=None, /, **arguments):
        """The structured result of a call that succeeds, or else fails with `code`."""
        result = self.rpc(token, "tools/call", name=tool, arguments=arguments)["structuredContent"]
        assert result.get("code") == code, f"{result}\n{self.log}"
        return result


def token_in(connection):
    """From what the `connection` command printed."""
    if "env" in (server := connection["mcp"]):
        return server["env"]["AT_MCP_GRANT"]
    return server["headers"][0]["value"].removeprefix("Bearer ")
