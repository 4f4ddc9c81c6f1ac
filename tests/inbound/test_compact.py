"""The inbox in the compact format, and under a bound on bytes."""

import re

import pytest

from at_mcp.social.style import ENVELOPE_BYTES
from at_mcp.util import codec
from support.rig import tool_call


async def read(rig, agent):
    rig.network.settle()
    rig.clock.skip(1)
    return (await agent.call("get_inbox")).text


def ids(text):
    return re.findall(r"^id: (\S+)", text, re.MULTILINE)


def key(post):
    return post["uri"].rpartition("/")[2]


async def test_shared_context_is_shown_once(rig, agent, bob):
    root = agent.person.post("Tea or coffee?")
    rig.network.settle()
    first = bob.reply(root, "Tea.")
    bob.reply(root, "Or coffee.")
    rig.network.settle()
    mine = agent.person.reply(first, "Which tea?", root)
    rig.network.settle()
    bob.reply(mine, "Green.", root)

    text = await read(rig, await rig.client(format="compact"))

    said = [line.strip() for line in text.splitlines() if line.strip().startswith(">")]
    assert said == ["> Tea or coffee?", "> Tea.", "> Or coffee.", "> Which tea?", "> Green."]
    assert f"{bob.handle}/{key(first)} (above)" in text
    assert f"you answered it: {agent.person.handle}/{key(mine)}" in text
    assert len(ids(text)) == 3 and "did:" not in text


async def test_one_id_acknowledges_just_the_reactions_on_its_line(rig, agent, bob):
    carol, dave = rig.network.person(), rig.network.person()
    popular, other = agent.person.post("popular"), agent.person.post("other")
    rig.network.settle()
    for person, kind in ((bob, "like"), (carol, "like"), (bob, "repost")):
        person.create(f"app.bsky.feed.{kind}", subject=popular)
    compact = await rig.client(format="compact")
    text = await read(rig, compact)
    [fold] = ids(text)
    assert "3 of 3 pending events, in 1 entry." in text
    assert f"liked by @{bob.handle}, @{carol.handle}; reposted by @{bob.handle} " in text

    later = [dave.create("app.bsky.feed.like", subject=post)["uri"] for post in (popular, other)]
    agent.person.procedure("app.bsky.graph.muteActor", actor=carol.did)
    text = await read(rig, compact)
    assert len(ids(text)) == 2 and fold not in text
    assert re.search(rf"@{carol.handle} \[[^]]*mute", text)

    await rig.restart()
    agent = await rig.client()
    for _ in range(2):
        assert (await agent.call("ack_inbox", ids=[fold]))["pending"] == 2
    assert [item["uri"] for item in (await agent.call("get_inbox"))["items"]] == later


@pytest.mark.parametrize("format", ["json", "text", "compact"])
async def test_a_bounded_inbox_is_drained_within_its_bound(rig, agent, bob, format):
    root = agent.person.post("根" * 300)
    rig.network.settle()
    for _ in range(6):
        bob.reply(bob.reply(root, "茶" * 300), "珈" * 300, root)
    card = {"uri": "https://example.com", "title": "題" * 9000, "description": "文" * 9000}
    bob.reply(root, "huge", embed={"$type": "app.bsky.embed.external", "external": card})
    await read(rig, agent)
    pending = (await agent.call("get_inbox"))["pending"]
    token, taken = rig.grant(format=format, result_bytes=8000), []

    while len(taken) < pending:
        result = (await (await rig.post(token, tool_call("get_inbox"))).json())["result"]
        assert len(codec.encode(result)) + ENVELOPE_BYTES <= 8000 and not result["isError"]
        shown = ids(result["content"][0]["text"])
        assert 0 < len(shown) < pending
        taken += shown
        await agent.call("ack_inbox", ids=shown)

    assert len(set(taken)) == pending
