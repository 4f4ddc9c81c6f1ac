"""Reading only what is new."""

import re
import time
from contextlib import suppress

from twisted.internet.defer import CancelledError
from twisted.web.client import ResponseNeverReceived

from at_mcp.protocol.syntax import format_time
from support.posts import every_page, post_view, serving_feed, texts
from support.proxy import Hold
from support.rig import tool_call
from support.timing import pause, until

START = 1_700_000_000


class Timeline:
    """A timeline whose times a test chooses: post `n` is `n` minutes from the start."""

    def __init__(self, rig):
        self.views = []
        rig.proxy.on("getTimeline", serving_feed(self.views), times=None)

    def add(self, *minutes, name=None):
        self.views += [post_view(name or n, at=START + 60 * n) for n in minutes]
        self.views.sort(key=lambda view: view["indexedAt"], reverse=True)


async def new(agent, tool="get_timeline", **arguments):
    return texts((await agent.call(tool, **{"since": "last_read", **arguments}))["items"])


async def test_a_position_is_durable_and_kept_per_grant_and_feed(rig, network, bob):
    rig.add().follow(bob)
    await rig.start()
    agent = await rig.client(token := rig.grant())
    for text in "abc":
        bob.post(text)
    network.settle()

    assert await new(agent, limit=2) == ["c", "b"]
    assert await new(agent, "get_author_feed", actor=bob.handle) == ["c", "b", "a"]
    old = bob.records()[0]
    bob.post("d")
    bob.create("app.bsky.feed.repost", subject={"uri": old["uri"], "cid": old["cid"]})
    network.settle()
    await rig.restart()
    agent = await rig.client(token)

    assert await new(agent, mark_read=False) == ["a", "d"]
    assert await new(agent) == ["a", "d"]
    assert await new(agent) == []
    assert await new(agent, "get_author_feed", actor=bob.did) == ["a", "d"]
    assert await new(await rig.client()) == ["a", "d", "c", "b", "a"]


async def test_only_last_read_and_mark_read_move_a_position(reader, rig):
    timeline = Timeline(rig)
    timeline.add(1, 2)
    first = await reader.call("get_timeline", limit=1, mark_read=True)
    timeline.add(3, 4, 5)

    await reader.call("get_timeline")
    assert await new(reader, since=format_time(START + 60 * 3)) == ["5", "4"]
    assert await new(reader, mark_read=False) == ["5", "4", "3"]
    await reader.call("get_timeline", limit=1, mark_read=True)

    assert first["read_position"] == format_time(START + 120)
    assert await new(reader) == ["4", "3"]


async def test_since_takes_an_age_and_a_position_is_provisional_until_the_last_page(reader, rig):
    now = int(time.time() - START) // 60
    Timeline(rig).add(now - 10, now - 20, now - 90)
    compact = await rig.client(format="compact")

    assert await new(reader, since=" 1 Hour ago") == [str(now - 10), str(now - 20)]
    first = (await compact.call("get_timeline", since="1h", mark_read=True, limit=1)).text
    since, cursor = re.search(r"pass since: (\S+Z) with cursor: (\S+)", first).groups()
    last = (await compact.call("get_timeline", since=since, mark_read=True, cursor=cursor)).text

    assert first.endswith("(provisional until the last page)")
    assert f"> {now - 20}" in last and "read position" in last and "provisional" not in last


async def test_a_position_never_passes_an_item_that_was_not_returned(reader, rig):
    timeline = Timeline(rig)
    timeline.add(0)
    await new(reader)
    timeline.add(10, 20, 30, 40, 50)

    page = await reader.call("get_timeline", since="last_read", limit=2)
    timeline.add(60)

    assert (page["new_total"], page["new_total_exact"]) == (5, True)
    assert page["read_position"] == format_time(START)
    assert await new(reader, limit=2) == ["60", "30"]
    assert await new(reader, limit=2) == ["20", "10"]
    last = await reader.call("get_timeline", since="last_read")
    assert (last["items"], last["read_position"]) == ([], format_time(START + 3600))


async def test_a_backlog_deeper_than_one_scan_is_read_once_by_its_cursors(reader, rig):
    timeline = Timeline(rig)
    timeline.add(0)
    await new(reader)
    timeline.add(*range(1, 561))
    client = await rig.client(format="text")
    assert await new(reader, limit=3) == ["560", "559", "558"]

    pages = await every_page(reader, "get_timeline", since="last_read", limit=50)
    rig.proxy.exchanges.clear()

    assert [int(text) for page in pages for text in texts(page["items"])] == [*range(557, 0, -1)]
    assert not pages[0]["new_total_exact"]
    assert await new(reader) == [] and len(rig.proxy.seen("getTimeline")) == 1
    plain = await client.call("get_timeline", cursor=pages[0]["cursor"], limit=1)
    assert "\n> 507\n" in plain.text


async def test_an_item_filed_late_or_at_the_same_time_is_still_new(reader, rig):
    timeline = Timeline(rig)
    timeline.add(0)
    await new(reader)
    timeline.add(10)
    await new(reader)

    timeline.add(10, name="twin")
    timeline.add(9, name="late")

    assert await new(reader) == ["twin", "late"]
    assert await new(reader) == []


async def test_a_read_whose_caller_hung_up_moves_nothing(rig, bystander):
    rig.add(person=bystander)
    await rig.start()
    agent = await rig.client(token := rig.grant())
    timeline = Timeline(rig)
    timeline.add(0)
    await new(agent)
    timeline.add(1)
    rig.proxy.clear()
    hold = rig.proxy.on("getTimeline", Hold())
    rig.proxy.on("getTimeline", serving := serving_feed(timeline.views), times=None)

    request = rig.post(token, tool_call("get_timeline", since="last_read"))
    await hold.arrived
    request.cancel()
    with suppress(CancelledError, ResponseNeverReceived):
        await request
    [call] = (await rig.daemon.roster.named("agent"))._calls
    await until(lambda: call.caller.gone)
    await hold.release(serving)
    await until(lambda: call.on_answer)
    await pause(0.05)

    assert await new(agent) == ["1"]
