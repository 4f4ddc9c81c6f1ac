"""A bound on a result's bytes holds on the wire, and loses nothing."""

import json
import re

import pytest
from twisted.internet import reactor

from at_mcp.embedding import Accounts
from at_mcp.errors import SetupError
from at_mcp.settings import LEAST_RESULT_BYTES, read_settings
from at_mcp.tools.posting.posts import MAX_THREAD
from support.pictures import swatch
from support.posts import new_uris, post_view, replying, serving_feed, write_posts
from support.rig import tool_call

BOUND = LEAST_RESULT_BYTES
FORMATS = ("json", "text", "compact")


def bounded(rig, format):
    """Calls tools under one grant, and checks the size of every answer."""
    token = rig.grant(format=format, result_bytes=BOUND)

    async def call(tool, **arguments):
        body = await (await rig.post(token, tool_call(tool, **arguments))).content()
        assert len(body) <= BOUND
        result = json.loads(body)["result"]
        return result, result["content"][0]["text"]

    return call


async def read_all(call, tool, **arguments):
    """The number that each post's words begin with, page after page."""
    numbers, cursor = [], None
    for _ in range(50):
        result, text = await call(tool, **arguments, cursor=cursor)
        assert not result["isError"], text
        numbers += map(int, re.findall(r"^> #(\d+)", text, re.MULTILINE))
        if not (found := re.search(r"cursor: (\S+)", text)):
            return numbers
        cursor = found[1]
    raise AssertionError("the pages never end")


@pytest.mark.parametrize("format", FORMATS)
async def test_pages_shrink_and_skip_nothing(agent, rig, format):
    views = [
        post_view(n, f"#{n} " + "茶\n" * (5000 if n == 3 else 100), at=1_700_000_000 - n)
        for n in range(20)
    ]
    rig.proxy.on("app.bsky.feed.getTimeline", serving_feed(views), times=None)
    call = bounded(rig, format)

    assert await read_all(call, "get_timeline", limit=50) == list(range(20))

    # Without the cursor, only the read position says where to go on.
    unread = []
    while found := re.findall(
        r"^> #(\d+)", text := (await call("get_timeline", since="last_read"))[1], re.MULTILINE
    ):
        assert ("parts are left out" in text) == ("3" in found)
        unread += map(int, found)
    assert unread == list(range(20))


async def test_a_long_thread_is_read_to_its_end_in_every_format(agent, rig, network):
    top, *replies = new_uris(agent.person, 9)
    records = {
        uri: {"text": f"#{n} " + "茶" * 290, "reply": replying(top, top)}
        for n, uri in enumerate(replies)
    }
    write_posts(agent.person, {top: {"text": "🍵" * 300}} | records)
    network.settle()

    for format in FORMATS:
        call = bounded(rig, format)
        assert sorted(await read_all(call, "get_thread", uri=top)) == list(range(8))
        for tool, arguments in [
            ("get_thread_chain", {"uri": top}),
            ("get_posts", {"uris": replies}),
            ("get_profile", {}),
        ]:
            result, text = await call(tool, **arguments)
            assert not result["isError"]
            assert format != "compact" or tool == "get_posts" or "at://" not in text


async def test_a_receipt_is_abridged_and_stays_a_receipt(rig):
    agent = await rig.agent(write_limit=50)

    posts = [{"text": f"n{n}"} for n in range(MAX_THREAD)]

    result, text = await bounded(rig, "json")("post_thread", posts=posts)

    assert not result["isError"] and result["structuredContent"]["abridged"]
    assert text.startswith("Done.") and "at://" in text
    assert len(agent.person.texts()) == MAX_THREAD


async def test_a_read_that_cannot_be_fitted_fails_and_moves_no_position(agent, rig):
    answer = {"feed": [{"post": post_view(n, f"#{n}")} for n in range(3)], "cursor": "c" * BOUND}

    async def fault(exchange):
        exchange.respond(200, answer)

    rig.proxy.on("app.bsky.feed.getTimeline", fault, times=None)
    call = bounded(rig, "text")

    result, text = await call("get_timeline", mark_read=True)
    assert result["isError"] and text.startswith("result_too_large")

    del answer["cursor"]
    assert "New posts since" in (text := (await call("get_timeline", since="last_read"))[1])
    assert text.count("> #") == 3


async def test_pictures_that_do_not_fit_are_named(agent, rig, network):
    posted = await agent.call("post", text="tea", images=[swatch()])
    network.settle()
    view = agent.person.query("app.bsky.feed.getPosts", uris=[posted["uri"]])
    view["posts"][0]["embed"]["images"] *= 20

    async def fault(exchange):
        exchange.respond(200, view)

    rig.proxy.on("app.bsky.feed.getPosts", fault)
    result, text = await bounded(rig, "compact")("get_post_images", uri=posted["uri"])

    assert "image 1: attached" in text and "image 20: unavailable (the result is full)" in text
    assert len(result["content"]) == 1 + text.count("attached")


async def test_the_settings_give_the_format_and_the_bound_where_a_grant_does_not(rig, network):
    agent = await rig.agent(format="compact", result_bytes=BOUND)
    other = network.person()
    [own] = new_uris(agent.person, 1)
    write_posts(agent.person, {own: {"text": "tea"}})
    reply = {"text": "茶" * 300, "reply": replying(own, own)}
    write_posts(other, dict.fromkeys(new_uris(other, 12), reply))
    network.settle()

    page = await agent.call("get_notifications")

    assert page.data is None and "did not fit" in page.text and "at://" not in page.text
    assert f"reply to {agent.person.handle}/{own.split('/')[-1]}" in page.text


async def test_the_inbox_gives_every_event_within_the_bound(agent, rig, network):
    other, [own] = network.person(), new_uris(agent.person, 1)
    write_posts(agent.person, {own: {"text": "🍵" * 300}})
    await agent.call("get_inbox")
    replies = new_uris(other, 6)
    write_posts(other, {uri: {"text": "茶" * 300, "reply": replying(own, own)} for uri in replies})
    network.settle()
    call, taken = bounded(rig, "json"), []

    while len(taken) < len(replies):
        result, text = await call("get_inbox", wait_seconds=15)
        events = result["structuredContent"].get("items")
        assert events, text
        taken += [event["uri"] for event in events]
        await call("ack_inbox", ids=[event["id"] for event in events])

    assert sorted(taken) == replies


def test_too_small_a_bound_is_refused(tmp_path):
    with pytest.raises(SetupError, match=f"AT_MCP_RESULT_BYTES .* at least {BOUND}"):
        read_settings({"AT_MCP_RESULT_BYTES": str(BOUND - 1)})
    with pytest.raises(SetupError, match=f"result_bytes must be at least {BOUND}"):
        Accounts(reactor, tmp_path, result_bytes=BOUND - 1)
