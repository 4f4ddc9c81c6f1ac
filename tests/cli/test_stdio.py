"""at_mcp-stdio and at_mcp-connect, line by line."""

import ast
import json
import signal
import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters
from twisted.internet import reactor
from twisted.web.server import NOT_DONE_YET

from at_mcp import connect
from at_mcp.endpoint.dispatch import MAX_MESSAGE_BYTES
from at_mcp.settings import LEAST_RESULT_BYTES
from support.client import McpClient
from support.processes import BIN, Conversation, as_person, environment_of, run
from support.proxy import Hold
from support.rig import tool_call
from support.timing import until
from support.web import LocalServer

LIST = {"jsonrpc": "2.0", "id": "list", "method": "tools/list"}


def cancellation(request_id):
    params = {"requestId": request_id}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def fields(reply):
    return reply["result"]["structuredContent"]


async def test_stdio_lists_tools_without_a_login_and_explains_a_wrong_password(rig, bob):
    messages = [LIST, tool_call("get_profile", 1), tool_call("identity_status", 2)]
    script = "\r\n\r\n".join(["not json", *map(json.dumps, messages)])

    ended = await run(rig, "at_mcp-stdio", input=script, **as_person(rig, bob, "wrong-password"))

    malformed, listed, *calls = map(json.loads, ended.out.splitlines())
    assert malformed["error"]["code"] == -32700 and len(listed["result"]["tools"]) > 100
    assert [fields(call)["code"] for call in calls] == ["account_authentication_failed"] * 2
    assert "wrong-password" not in ended.out + ended.err
    assert len(rig.proxy.seen()) == 1


async def test_stdio_takes_its_format_and_its_bound_from_the_settings(rig, bob):
    for _ in range(12):
        newest = bob.post("茶" * 300)["uri"]
    rig.network.settle()
    settings = {"AT_MCP_FORMAT": "compact", "AT_MCP_RESULT_BYTES": str(LEAST_RESULT_BYTES)}
    script = json.dumps(tool_call("get_author_feed"))

    ended = await run(rig, "at_mcp-stdio", input=script, **as_person(rig, bob), **settings)

    assert len(ended.out.encode()) <= LEAST_RESULT_BYTES
    text = json.loads(ended.out)["result"]["content"][0]["text"]
    assert text.startswith(f"1. @{bob.handle}/{newest.split('/')[-1]} ") and "cursor: " in text


async def test_stdio_keeps_its_session_and_its_account_to_itself(rig, bob):
    (file := rig.directory / "stdio.env").write_text(f"AT_MCP_APP_PASSWORD={bob.app_password}")
    environment = as_person(rig, bob, "the client's") | {"AT_MCP_STDIO_ENV_FILE": str(file)}
    stdio = Conversation(rig, "at_mcp-stdio", **environment)
    assert fields(await stdio.ask(tool_call("post", text="one")))["ok"]

    second = await run(rig, "at_mcp-stdio", code=1, **environment)
    assert f"process {stdio.process.pid}" in second.err and "at-mcp serve" in second.err
    rig.add(person=bob)
    await rig.start()
    agent = await rig.client()
    await agent.refused("account_runtime_unavailable", "post", text="no")
    assert await stdio.end() == b""
    await agent.call("post", text="two")

    again = Conversation(rig, "at_mcp-stdio", **environment)
    assert "Another at-mcp" in fields(await again.ask(tool_call("post", text="no")))["message"]
    await rig.stop()
    assert fields(await again.ask(tool_call("post", text="three")))["ok"]
    assert bob.texts() == ["one", "two", "three"]
    assert len(rig.proxy.seen("createSession")) == 2  # The daemon's, and one for both of these.


async def test_stdio_answers_no_cancelled_call_and_its_repeat_posts_nothing(rig, bob):
    stdio = Conversation(rig, "at_mcp-stdio", **as_person(rig, bob))
    hold = rig.proxy.on("createRecord", Hold())
    stdio.send(tool_call("post", 1, text="once"))
    await hold.arrived
    stdio.send(cancellation(1))
    assert (await stdio.ask(LIST))["id"] == "list"
    await hold.release()

    repeat = await stdio.ask(tool_call("post", 2, text="once"))

    assert repeat["id"] == 2 and fields(repeat)["unchanged"]
    assert await stdio.end() == b"" and bob.texts() == ["once"]


async def test_connect_outlives_the_daemon_and_never_sends_twice(rig):
    person = rig.add()
    command = ("at_mcp-connect", "--url", rig.url, "--did", person.did)
    front = Conversation(rig, *command, AT_MCP_GRANT=rig.grant(scope="write"))
    absent = await front.ask(tool_call("post", text="nobody home"))
    assert "nothing was sent" in absent["error"]["message"]

    await rig.start()
    hold = rig.proxy.on("createRecord", Hold())
    front.send(tool_call("post", "slow", text="once"))
    await hold.arrived
    assert fields(await front.ask(tool_call("get_profile")))["did"] == person.did
    front.send(cancellation("slow"))
    refusal = await front.ask(tool_call("delete_post", uri="x"))
    assert refusal["error"]["data"] == {"error": "out_of_scope"}
    await hold.release()
    await until(person.records)

    await rig.restart()
    assert fields(await front.ask(tool_call("post", text="once")))["unchanged"]
    assert await front.end() == b""
    assert len(rig.proxy.seen("createRecord")) == 1


async def test_connect_says_when_a_write_may_have_happened(rig):
    requests = []

    def hang_up(request):
        requests.append(request)
        request.transport.abortConnection()
        return NOT_DONE_YET

    server = LocalServer(hang_up)
    rig.cleanup.push_async_callback(server.close)
    arguments = ("at_mcp-connect", "--url", f"{server.url}/mcp", "--did", "did:plc:a")

    ended = await run(rig, *arguments, input=json.dumps(tool_call("post")), AT_MCP_GRANT="kite-x")

    assert "may have happened" in ended.json["error"]["message"] and len(requests) == 1
    assert "AT_MCP_GRANT" in (await run(rig, *arguments, code=2)).err


async def test_connect_ends_at_ctrl_c_without_waiting_for_answers(rig):
    requests = []
    server = LocalServer(lambda request: requests.append(request) or NOT_DONE_YET)
    rig.cleanup.push_async_callback(server.close)
    command = ("at_mcp-connect", "--url", f"{server.url}/mcp", "--did", "did:plc:a")
    process = Conversation(rig, *command, AT_MCP_GRANT="kite-x").process
    process.stdin.write(json.dumps(LIST).encode() + b"\n")
    process.stdin.flush()
    await until(lambda: requests)

    process.send_signal(signal.SIGINT)

    await until(lambda: process.poll() is not None)


def test_connect_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(connect.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]

    assert {module.partition(".")[0] for module in modules} < sys.stdlib_module_names


async def test_stdio_gives_an_oversized_call_its_refusal(rig):
    server = StdioServerParameters(command=str(BIN / "at_mcp-stdio"), env=environment_of(rig))
    client = await McpClient.connect(server)
    rig.cleanup.push_async_callback(client.close)
    images = [{"data": "A" * MAX_MESSAGE_BYTES, "alt": ""}]
    with pytest.raises(Exception, match="by path"):
        await client.attempt("post", text="big", images=images).addTimeout(60, reactor)


@pytest.mark.parametrize("through_daemon", [False, True])
async def test_a_request_that_cannot_be_parsed_is_refused_under_its_id(rig, agent, through_daemon):
    params = '"params": {"name": "get_timeline", "arguments": {"id": 1, "limit": NaN}}'
    lines = [
        f'{{"jsonrpc": "2.0", "id": 7, "method": "tools/call", {params}}}',
        f'{{"method": "tools/call", {params}, "id": "eight", "jsonrpc": "2.0"}}',
    ]
    relay = ("at_mcp-connect", "--url", rig.url, "--did", agent.person.did)
    command = relay if through_daemon else ("at_mcp-stdio",)

    ended = await run(rig, *command, input="\n".join(lines), AT_MCP_GRANT=rig.grant())

    replies = map(json.loads, ended.out.splitlines())
    assert {each["id"]: each["error"]["code"] for each in replies} == {7: -32700, "eight": -32700}
