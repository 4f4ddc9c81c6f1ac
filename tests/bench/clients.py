"""Clients that block and do next to nothing, so that their own cost hides no difference."""

import gzip
import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION


class JsonClient:
    """One connection, kept alive."""

    def __init__(self, url, headers=()):
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=120)
        self.headers = dict(headers)

    def ask(self, path, body=None, headers=()):
        verb = "GET" if body is None else "POST"
        self._connection.request(verb, path, body, self.headers | dict(headers))
        response = self._connection.getresponse()
        data = response.read()
        assert response.status == 200, (response.status, data)
        packed = response.getheader("content-encoding") == "gzip"
        return json.loads(gzip.decompress(data) if packed else data)


class ToolClient:
    """It speaks the stateless revision, on which the baseline server is at its fastest."""

    def __init__(self, url, token="none"):
        self._http = JsonClient(
            url,
            {
                "authorization": f"Bearer {token}",
                "content-type": "application/json",
                "accept": "application/json, text/event-stream",
                "mcp-protocol-version": LATEST_MODERN_VERSION,
                "mcp-method": "tools/call",
            },
        )

    def call(self, tool, **arguments):
        meta = {PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION, CLIENT_CAPABILITIES_META_KEY: {}}
        body = _message("tools/call", {"name": tool, "arguments": arguments, "_meta": meta}, id=1)
        reply = self._http.ask("/mcp", body, {"mcp-name": tool})
        assert "result" in reply and not reply["result"].get("isError"), reply
        return reply["result"]


def list_tools(process):
    """What a host does with a server that it has just started."""
    opening = {
        "protocolVersion": LATEST_HANDSHAKE_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "bench", "version": "1"},
    }

    def exchange(*messages):
        process.stdin.write(b"".join(message + b"\n" for message in messages))
        process.stdin.flush()
        return json.loads(process.stdout.readline())["result"]

    exchange(_message("initialize", opening, id=1))
    return exchange(_message("notifications/initialized", {}), _message("tools/list", {}, id=2))


def _message(method, params, **id):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}).encode()
