"""MCP over HTTP, message by message, in the handshake era and the stateless one."""

import json
from base64 import b64encode

import pytest
import pytest_twisted
import treq
from attrs import frozen
from twisted.internet import reactor
from twisted.internet.defer import ensureDeferred

from at_mcp.endpoint.dispatch import MAX_BATCH_MESSAGES
from support.network import on_the_fake
from support.proxy import Hold
from support.rig import tool_call

network = on_the_fake

MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"


@frozen
class Answer:
    status: int
    body: object

    @property
    def error(self):
        return self.status, self.body["error"]["code"]

    @property
    def result(self):
        assert self.status == 200, self.body
        return self.body["result"]


@pytest_twisted.async_fixture()
async def send(rig):
    rig.add()
    await rig.start()
    token = rig.grant()

    async def send(message, headers=(), token=token):
        response = await rig.post(token, message, headers)
        assert not response.headers.hasHeader("mcp-session-id")
        if body := await response.content():
            assert response.headers.getRawHeaders("content-type") == ["application/json"]
        return Answer(response.code, json.loads(body) if body else None)

    return send


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def modern(method, version=MODERN, **params):
    """A message and its headers."""
    meta = {f"{PREFIX}protocolVersion": version, f"{PREFIX}clientCapabilities": {}}
    headers = {"mcp-protocol-version": version, "mcp-method": method}
    name = {"mcp-name": params["name"]} if "name" in params else {}
    return request(method, _meta=meta, **params), headers | name


async def test_the_handshake_era(send):
    client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    known = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
    for asked in (*known, MODERN, "1999-01-01"):
        result = (await send(request("initialize", protocolVersion=asked, **client))).result
        assert result["protocolVersion"] == (asked if asked in known else "2025-11-25")
        assert (result["serverInfo"]["name"], result["capabilities"]) == ("at_mcp", {"tools": {}})
    for topic in ('"> "', "quota", "write_outcome_unknown", "ack_inbox"):
        assert topic in result["instructions"]

    for headers in [{}, {"mcp-session-id": "stale"}, *({"mcp-protocol-version": v} for v in known)]:
        assert (await send(request("ping"), headers)).result == {}
    assert (await send(request("ping"), {"mcp-protocol-version": "1999-01-01"})).status == 400
    assert (await send(request("logging/setLevel", level="debug"))).result == {}
    assert (await send({"jsonrpc": "2.0", "id": "", "method": "tools/list"})).result.keys() == {
        "tools"
    }
    for method in ("server/discover", "resources/list", "nonsense"):
        assert (await send(request(method))).error == (200, -32601)
    for message in (request("initialize"), request("tools/call"), tool_call("nonsense")):
        assert (await send(message)).error == (200, -32602)


async def test_the_stateless_era(send):
    discovered = (await send(*modern("server/discover"))).result
    assert discovered["supportedVersions"] == [MODERN]
    listed = (await send(*modern("tools/list"))).result
    assert listed["tools"] == (await send(request("tools/list"))).result["tools"]
    called = (await send(*modern("tools/call", name="identity_status"))).result
    for result in (discovered, listed, called):
        assert result["resultType"] == "complete"
        assert result["_meta"][f"{PREFIX}serverInfo"]["name"] == "at_mcp"
    for result in (discovered, listed):
        assert result["cacheScope"] == "private" and result["ttlMs"] > 0
    assert not called["isError"] and "ttlMs" not in called

    for method in ("ping", "logging/setLevel", "initialize", "resources/list", "nonsense"):
        assert (await send(*modern(method))).error == (404, -32601)
    assert (await send(*modern("tools/call", name="nonsense"))).error == (200, -32602)
    unknown = await send(*modern("tools/list", "2099-01-01"))
    assert unknown.error == (400, -32022) and unknown.body["id"] == 1
    assert unknown.body["error"]["data"] == {"supported": [MODERN], "requested": "2099-01-01"}


async def test_stateless_headers_must_agree_with_the_body(send):
    message, headers = modern("tools/call", name="identity_status")
    for name in headers:
        lacking = {other: value for other, value in headers.items() if other != name}
        for wrong in (
            lacking,
            headers | {name: "2025-11-25"},
            headers | {name: [headers[name]] * 2},
        ):
            assert (await send(message, wrong)).error == (400, -32020), wrong
    encoded = f"=?base64?{b64encode(b'identity_status').decode()}?="
    assert not (await send(message, headers | {"mcp-name": encoded})).result["isError"]

    assert (await send(tool_call("identity_status"), headers)).error == (400, -32602)
    del message["params"]["_meta"][f"{PREFIX}clientCapabilities"]
    assert (await send(message, headers)).error == (400, -32602)


async def test_what_is_not_a_request(send, rig):
    for headers in ({}, {"mcp-protocol-version": MODERN}):
        for message in (notification("initialized"), notification("cancelled", requestId=[])):
            assert await send(message, headers) == Answer(202, None)
    assert await send({"jsonrpc": "2.0", "id": 1, "result": {}}) == Answer(202, None)

    for body in (b"", b"{", b"\xff", b'{"id": NaN}', b"[" * 100_000):
        assert (await send(body)).error == (400, -32700)
    ping = request("ping")
    for message in (
        *(5, None, {}, ping | {"jsonrpc": "1.0"}, ping | {"method": 5}),
        *(ping | {"id": each} for each in (None, True, 1.5, [1])),
    ):
        assert (await send(message)).error == (400, -32600)
    assert (await send(ping | {"params": [1]})).error == (200, -32602)

    for verb in ("GET", "DELETE"):
        grant = {"authorization": f"Bearer {rig.grant()}"}
        response = await treq.request(verb, rig.url, headers=grant, persistent=False)
        assert (response.code, response.headers.getRawHeaders("allow")) == (405, ["POST"])


async def test_a_call_without_an_id_is_not_made(send, rig):
    message = tool_call("post", text="unasked")
    del message["id"]
    assert await send(message) == Answer(202, None)
    status = (await send(tool_call("identity_status"))).result["structuredContent"]
    assert status["write_quota"]["used"] == 0


async def test_batches(send):
    mixed = [tool_call("identity_status", "a"), notification("initialized"), 5, request("no", 2)]
    called, invalid, unknown = (await send(mixed)).body
    assert (called["id"], called["result"]["isError"]) == ("a", False)
    assert (invalid["id"], invalid["error"]["code"]) == (None, -32600)
    assert (unknown["id"], unknown["error"]["code"]) == (2, -32601)
    assert await send([notification("initialized")]) == Answer(202, None)

    message, headers = modern("tools/list")
    for refused in ([], [request("ping")] * (MAX_BATCH_MESSAGES + 1), [message]):
        assert (await send(refused)).error == (400, -32600)
    assert (await send([request("ping")], headers)).error == (400, -32600)


@pytest.mark.parametrize("same_grant", [True, False])
async def test_a_cancellation_is_heard_from_its_own_grant_alone(send, rig, same_grant):
    held = rig.proxy.on("createRecord", Hold())
    first = ensureDeferred(send(tool_call("post", 7, text="tea")))
    await held.arrived.addTimeout(30, reactor)
    other = {} if same_grant else {"token": rig.grant()}
    assert await send(notification("cancelled", requestId=7), **other) == Answer(202, None)
    await held.release()
    assert not (await first).result["isError"]
    # A client that cancelled has dropped the receipt, so its repeat must not post again.
    again = (await send(tool_call("post", 8, text="tea"))).result["structuredContent"]
    assert bool(again.get("unchanged")) == same_grant


async def test_connected_clients_outlive_a_restart(rig):
    person = rig.add()
    await rig.start()
    clients = [await rig.client(mode=mode) for mode in ("legacy", "auto")]
    for client in clients:
        await client.call("post", text="before")
    await rig.restart()
    for client in clients:
        await client.call("post", text="after")
    assert person.texts() == ["before", "before", "after", "after"]
