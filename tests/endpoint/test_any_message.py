"""No JSON, however wrong, makes the server fail."""

import json
from itertools import product
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mcp.shared import inbound
from twisted.internet.task import Clock
from twisted.web.http_headers import Headers

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.secrets import Secrets
from at_mcp.endpoint.dispatch import Dispatcher, RpcError, decode
from at_mcp.endpoint.revisions import check_revision
from at_mcp.errors import CallError, Code
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from at_mcp.settings import Settings
from at_mcp.toolkit.invocation import Toolbox
from at_mcp.util.codec import encode
from support.arbitrary import any_json, any_text, mostly, now

PREFIX = "io.modelcontextprotocol/"
VERSIONS = ["2026-07-28", "2025-11-25", "2099-01-01"]
METHODS = [
    *("initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "resources/read"),
    *("tools/call", "tools/call", "subscriptions/listen", "notifications/cancelled"),
]


def one_of(choices):
    return mostly(st.sampled_from(choices))


def holding(required, **optional):
    return mostly(st.fixed_dictionaries(required, optional=optional))


meta = holding(
    {f"{PREFIX}protocolVersion": one_of(VERSIONS), f"{PREFIX}clientCapabilities": one_of([{}])},
    progressToken=any_json,
)
params = holding(
    {"name": one_of(sorted(CATALOGUE.tools))},
    _meta=meta,
    arguments=holding({}, format=one_of(["json", "text"]), uri=any_text, text=any_json),
    protocolVersion=one_of(VERSIONS),
    capabilities=one_of([{}]),
    clientInfo=one_of([{"name": "a", "version": "1"}]),
    requestId=any_json,
)
envelope = {"jsonrpc": one_of(["2.0"]), "method": one_of(METHODS), "params": params}
message = holding(envelope | {"id": one_of([1, "a"])}) | holding(envelope)
bodies = message | st.lists(message, max_size=3)


async def nobody():
    raise CallError(Code.not_connected, "No one is here.")


def reply_to(body):
    settings = Settings(network=load_network("delve"))
    runtime = SimpleNamespace(
        clock=Clock(), network=settings.network, settings=settings, secrets=Secrets(settings)
    )
    dispatcher = Dispatcher(Toolbox(runtime, CATALOGUE))
    grant = Grant(id="test", scope="manage", format="json", tools="inbox")
    return now(dispatcher.answer_all(body, nobody, lambda: Caller(grant)))


def ping_claiming(version):
    params = {"_meta": {f"{PREFIX}protocolVersion": version}}
    return {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": params}


@given(bodies)
@example(ping_claiming(float("inf")))
@example(ping_claiming([]))
def test_any_json_gets_a_well_formed_reply_and_no_internal_error(body):
    reply = decode(encode(reply_to(body)))
    for each in reply if isinstance(reply, list) else filter(None, [reply]):
        assert each.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"})
        assert each.get("error", {}).get("code") != -32603


def test_a_tool_beyond_the_grant_is_refused_even_if_no_front_has_looked():
    call = {"name": "send_message", "arguments": {"actor": "bob.test", "text": "hello"}}

    error = reply_to({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})["error"]

    assert (error["code"], error["data"]) == (-32602, {"code": "out_of_scope"})
    assert "only the operator gives" in error["message"]


@given(bodies, st.sampled_from(VERSIONS), st.sampled_from(METHODS), st.binary(max_size=6))
def test_any_headers_are_taken_or_refused(body, version, method, name):
    headers = {
        "mcp-protocol-version": [version],
        "mcp-method": [method],
        "mcp-name": [b"=?base64?%s?=" % name],
    }
    try:
        check_revision(SimpleNamespace(requestHeaders=Headers(headers)), body)
    except RpcError as error:
        assert decode(encode(error.reply()))["error"]["code"] in (-32600, -32602, -32020, -32022)


def test_headers_are_judged_as_the_sdk_would():
    def ours(headers, body):
        raw = Headers({name: [value] for name, value in headers.items()})
        try:
            assert check_revision(SimpleNamespace(requestHeaders=raw), body)
        except RpcError as error:
            return error.code, error.data

    encoded, verdicts = "=?base64?bGlrZQ==?=", set()
    names = [None, "like", "post", encoded, "=?base64?bGlrZR==?=", "=?base64?like?=", "=?base64?="]
    for claimed, capabilities, method, name, *said in product(
        [*VERSIONS, 7],
        [{}, {f"{PREFIX}clientCapabilities": {}}],
        ["tools/call", "tools/list", "resources/read"],
        [None, "like", encoded, "=?base64?=", 7],
        [None, *VERSIONS],
        [None, "tools/call", "tools/list", "resources/read"],
        names,
    ):
        meta = {f"{PREFIX}protocolVersion": claimed, **capabilities}
        body = {"id": 1, "method": method, "params": {"_meta": meta, "name": name, "uri": "post"}}
        keys = "mcp-protocol-version", "mcp-method", "mcp-name"
        headers = {key: value for key, value in zip(keys, said, strict=True) if value}
        theirs = inbound.classify_inbound_request(body, headers=headers)
        refused = isinstance(theirs, inbound.InboundLadderRejection)

        assert ours(headers, body) == ((theirs.code, theirs.data) if refused else None)
        verdicts.add(theirs.code if refused else None)
    assert verdicts == {None, -32602, -32020, -32022}


@pytest.mark.parametrize("argument", ["format", "limit", "unknown"])
def test_the_deepest_json_that_is_read_breaks_nothing(argument):
    for depth in range(1000, 0, -1):
        call = {"name": "get_timeline", "arguments": {argument: "here"}}
        text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        try:
            body = decode(text.replace('"here"', "[" * depth + "]" * depth).encode())
        except RpcError:
            continue
        break
    assert reply_to(body)["result"]["isError"]
