"""Who is let in, and how early the rest are turned away."""

import json
import time

from twisted.internet import reactor
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Protocol

from at_mcp.accounts.grants import GrantFile
from at_mcp.endpoint.dispatch import MAX_MESSAGE_BYTES
from at_mcp.protocol.syntax import format_time
from at_mcp.service import CATALOGUE
from support.network import on_the_fake
from support.rig import tool_call
from support.timing import pause, until

network = on_the_fake

STATUS = tool_call("identity_status")


async def verdict(rig, token, message=STATUS, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    response = await rig.post(token, message, named)
    body = await response.json()
    return response.code, body.get("error") or body["result"]["structuredContent"]["did"]


class Sender(Protocol):
    received = b""

    closed = False

    def connectionLost(self, reason):
        self.closed = True

    def dataReceived(self, data):
        self.received += data

    async def refusal(self):
        await until(lambda: self.received.endswith(b"}"))
        self.transport.abortConnection()
        head, body = self.received.split(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body)


def connect(rig):
    return connectProtocol(TCP4ClientEndpoint(reactor, "127.0.0.1", rig.settings.port), Sender())


async def send_head(rig, *headers):
    sender = await connect(rig)
    lines = ["POST /mcp HTTP/1.1", "host: 127.0.0.1", *headers, "", ""]
    sender.transport.write("\r\n".join(lines).encode())
    return sender


async def test_the_grant_selects_the_account_and_the_did_header_only_confirms(rig):
    one, two = rig.add("one"), rig.add("two")
    await rig.start()
    token = rig.grant("one")

    assert await verdict(rig, token) == (200, one.did)
    assert await verdict(rig, rig.grant("two")) == (200, two.did)
    for header in ("x_at_mcp_account_did", "x_kite_account_did"):
        assert await verdict(rig, token, **{header: one.did}) == (200, one.did)
        assert await verdict(rig, token, **{header: two.did}) == (409, "account_identity_mismatch")
        assert await verdict(rig, token, **{header: "two"}) == (400, "invalid_account_binding")
    assert await verdict(rig, None, x_at_mcp_account_did=one.did) == (401, "grant_required")
    assert await verdict(rig, None, authorization=f"bearer  {token}") == (200, one.did)
    assert await verdict(rig, None, authorization=f"Basic {token}") == (401, "invalid_credential")
    assert await verdict(rig, token + "x") == (401, "unknown_grant")
    assert await verdict(rig, rig.grant("nobody")) == (503, "account_unavailable")
    assert token not in rig.settings.grants_file.read_text()


async def test_revocation_expiry_and_damage_hold_from_the_next_request(rig, agent):
    revoked, brief = rig.grant(), rig.grant(expires_at=format_time(time.time() + 600))
    assert {await verdict(rig, token) for token in (revoked, brief)} == {(200, agent.person.did)}

    with GrantFile(rig.settings.grants_file, CATALOGUE.tool_set).editing() as grants:
        del grants[-2]
    rig.clock.skip(600)
    assert await verdict(rig, revoked) == (401, "unknown_grant")
    assert await verdict(rig, brief) == (401, "grant_expired")

    token = rig.grant()
    rig.settings.grants_file.write_text("{")
    assert await verdict(rig, token) == (503, "grants_unreadable")


async def test_a_scope_is_what_the_tools_own_hints_say(rig, agent):
    hints = {name: tool["annotations"] for name, tool in (await agent.tools()).items()}
    reader, writer = rig.grant(scope="read"), rig.grant(scope="write")

    assert set(await (await rig.client(reader)).tools()) == {
        name for name, hint in hints.items() if hint["readOnlyHint"]
    }
    assert set(await (await rig.client(writer)).tools()) == {
        name for name, hint in hints.items() if not hint["destructiveHint"]
    }
    post = tool_call("post", text="no")
    assert await verdict(rig, reader, post) == (403, "out_of_scope")
    assert await verdict(rig, reader, [STATUS, post]) == (403, "out_of_scope")
    assert await verdict(rig, writer, tool_call("delete_post", uri="x")) == (403, "out_of_scope")
    assert agent.person.records() == []


async def test_web_pages_are_kept_out(rig, agent):
    token, port = rig.grant(), rig.settings.port

    assert await verdict(rig, token, host=f"rebound.test:{port}") == (403, "host_not_allowed")
    for origin in ("https://site.test", "null", f"http://localhost:{port + 1}"):
        assert await verdict(rig, token, origin=origin) == (403, "origin_not_allowed")
    assert await verdict(rig, token, origin=f"http://localhost:{port}") == (200, agent.person.did)


async def test_a_missing_grant_or_a_huge_body_is_refused_before_the_body_is_sent(rig, agent):
    grant = f"authorization: Bearer {rig.grant()}"

    anonymous = await send_head(rig, "content-length: 1000", "expect: 100-continue")
    huge = await send_head(rig, grant, f"content-length: {MAX_MESSAGE_BYTES + 1}")

    assert (await anonymous.refusal())[0] == 401
    assert b'www-authenticate: Bearer realm="at_mcp"' in anonymous.received
    status, body = await huge.refusal()
    assert (status, body["error"]) == (413, "request_too_large") and "path" in body["message"]


async def test_an_endless_or_slow_body_is_cut_off_while_others_are_served(rig, agent):
    grant = f"authorization: Bearer {rig.grant()}"
    slow = await send_head(rig, grant, "content-length: 1000")
    endless = await send_head(rig, grant, "transfer-encoding: chunked")
    for _ in range(MAX_MESSAGE_BYTES // 2**20 + 1):
        endless.transport.write(b"100000\r\n" + bytes(2**20) + b"\r\n")
    assert (await endless.refusal())[0] == 413

    for _ in range(2):
        slow.transport.write(b" ")
        await agent.call("identity_status")
        assert not slow.received
        rig.clock.skip(15)
    await pause(0)
    assert (await slow.refusal())[0] == 408


async def test_slow_headers_are_cut_off_and_a_silent_connection_is_closed(rig, agent):
    slow, silent = await connect(rig), await connect(rig)
    slow.transport.write(b"POST /mcp HTTP/1.1\r\n")
    for _ in range(2):
        slow.transport.write(b"x-more: to come\r\n")
        await agent.call("identity_status")
        assert not slow.received
        rig.clock.skip(15)
    assert (await slow.refusal())[0] == 408

    assert not silent.closed
    rig.clock.skip(90)
    await until(lambda: silent.closed)


async def test_no_connection_outlives_the_daemon(rig, agent):
    silent = await connect(rig)
    kept = await send_head(rig, f"authorization: Bearer {rig.grant()}", "content-length: 0")
    await until(lambda: kept.received)
    assert not kept.closed

    await rig.stop()

    await until(lambda: kept.closed and silent.closed)
