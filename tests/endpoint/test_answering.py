"""What follows an answer, such as moving a read position, waits until the caller has it."""

import pytest
from mcp import MCPError

from at_mcp.service import CATALOGUE
from support.processes import Conversation, as_person
from support.rig import tool_call
from support.timing import pause, until


async def test_a_result_that_cannot_be_rendered_moves_no_position(rig, agent, logged, monkeypatch):
    post = agent.person.post("unread")
    rig.network.settle()

    with monkeypatch.context() as patch, pytest.raises(MCPError):
        patch.setitem(CATALOGUE.tools["get_timeline"].options, "text", lambda *_: 1 / 0)
        await agent.call("get_timeline", since="last_read")
    logged.clear()

    for expected in ([post["uri"]], []):
        page = await agent.call("get_timeline", since="last_read")
        assert [item["uri"] for item in page["items"]] == expected


async def test_a_receipt_stuck_behind_a_full_pipe_was_never_given(rig, bob):
    hung = Conversation(rig, "at_mcp-stdio", **as_person(rig, bob))
    # Its answer is several times what a pipe holds.
    hung.send({"jsonrpc": "2.0", "id": "list", "method": "tools/list"})
    hung.send(tool_call("post", text="once"))
    await until(bob.texts)
    await pause(0.5)
    hung.process.stdout.close()
    await until(lambda: hung.process.poll() is not None)

    again = Conversation(rig, "at_mcp-stdio", **as_person(rig, bob))
    for unchanged in (True, False):
        reply = await again.ask(tool_call("post", text="once"))
        assert reply["result"]["structuredContent"]["unchanged"] == unchanged
    assert bob.texts() == ["once", "once"]


async def test_a_stop_does_not_wait_long_for_a_client_that_takes_no_answer(rig, bob):
    hung = Conversation(rig, "at_mcp-stdio", **as_person(rig, bob))
    hung.send({"jsonrpc": "2.0", "id": "list", "method": "tools/list"})
    hung.send(tool_call("post", text="once"))
    await until(bob.texts)

    hung.process.terminate()
    await until(lambda: hung.process.poll() is not None)
    assert hung.process.returncode == 0
