"""at_mcp-stdio under the daemon's pause and limits."""

from at_mcp.limits import parse_limits
from support.processes import Conversation, as_person, at_mcp
from support.rig import tool_call


async def test_stdio_keeps_to_the_daemon_s_pause_limits_and_spending(rig, bob, carol):
    posts = [carol.post(f"number {n}")["uri"] for n in range(4)]
    rig.network.settle()
    rig.add(person=bob)
    rig.configure(limits="likes=2/day")
    await rig.start()
    await (await rig.client()).call("like", uri=posts[0])
    await at_mcp(rig, "disconnect", "agent")
    own = as_person(rig, bob) | {"AT_MCP_LIMITS": "likes=99/hour"}
    stdio = Conversation(rig, "at_mcp-stdio", **own)

    async def like(number):
        reply = await stdio.ask(tool_call("like", uri=posts[number]))
        return reply["result"]["structuredContent"].get("code")

    assert [await like(1), await like(2)] == [None, "budget_exhausted"]
    await rig.stop()
    await at_mcp(rig, "limits", "agent", "--set", "likes=3/day")
    assert [await like(2), await like(3)] == [None, "budget_exhausted"]
    await at_mcp(rig, "pause", "agent")
    assert await like(3) == "account_paused"
    rig.settings.accounts_file.write_text("{")
    assert await like(3) == "state_unavailable"
    await stdio.end()


async def test_stdio_counts_the_daemon_s_replies_in_a_thread(rig, bob, carol):
    theirs = carol.post("a question")["uri"]
    rig.network.settle()
    rig.add(person=bob)
    rig.configure(limits="replies_per_thread=2")
    await rig.start()
    await (await rig.client()).call("reply", uri=theirs, text="one")
    await at_mcp(rig, "disconnect", "agent")
    own = as_person(rig, bob) | {"AT_MCP_LIMITS": "replies_per_thread=9"}
    stdio = Conversation(rig, "at_mcp-stdio", **own)

    for text, code in ("two", None), ("three", "limit_refused"):
        reply = await stdio.ask(tool_call("reply", uri=theirs, text=text))
        assert reply["result"]["structuredContent"].get("code") == code
    await stdio.end()


async def test_stdio_keeps_to_the_daemon_s_quota_and_what_is_spent_of_it(rig, bob):
    rig.add(person=bob)
    rig.configure(write_limit=2)
    await rig.start()
    await (await rig.client()).call("post", text="one")
    await at_mcp(rig, "disconnect", "agent")
    own = as_person(rig, bob) | {"AT_MCP_WRITE_LIMIT": "4"}
    stdio = Conversation(rig, "at_mcp-stdio", **own)

    async def post(text):
        reply = await stdio.ask(tool_call("post", text=text))
        return reply["result"]["structuredContent"].get("code")

    assert [await post("two"), await post("three")] == [None, "write_quota_exhausted"]
    await at_mcp(rig, "write-quota", "agent", "--limit", "3")
    assert [await post("three"), await post("four")] == [None, "write_quota_exhausted"]
    await at_mcp(rig, "write-quota", "agent", "--limit", "99")
    assert [await post("four"), await post("five")] == [None, "write_quota_exhausted"]
    await stdio.end()


def test_limits_within_others_allow_nothing_that_either_forbids():
    one = parse_limits("likes=5/hour,messages=start,replies_per_thread=9,require_alt=on")
    other = parse_limits("likes=30/day,follows=0/day,messages=reply,replies_per_thread=0")
    both = "likes=5/day,follows=0/day,messages=reply,replies_per_thread=0,require_alt=on"
    assert one.within(other) == other.within(one) == parse_limits(both)
