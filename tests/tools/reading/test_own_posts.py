"""get_exchanges and get_post_stats, on the reference network."""

import time

from at_mcp.protocol.syntax import format_time
from at_mcp.settings import LEAST_RESULT_BYTES
from at_mcp.tools.reading import exchanges, stats
from support.posts import every_page, new_uris, post_view, replying, serving_feed, write_posts
from support.proxy import answer

DAY = 24 * 3600


def said(*pages):
    return [item["post"]["raw_text"] for page in pages for item in page["items"]]


async def test_exchanges_are_replies_quotes_and_mentions_with_what_they_answered(
    rig, agent, network, bob, carol
):
    me, asked, gone = agent.person, bob.post("tea?\nyour reply: yes"), bob.post("gone")
    quoting = {"$type": "app.bsky.embed.record", "record": asked}
    card = {"uri": "https://example.com/", "title": "", "description": ""}
    media = {"$type": "app.bsky.embed.external", "external": card}
    me.reply(gone, "too late")
    me.reply(asked, "please")
    me.post("look", embed=quoting)
    me.post(
        "and", embed={"$type": "app.bsky.embed.recordWithMedia", "record": quoting, "media": media}
    )
    aside = carol.reply(asked, "who asks?")
    me.post("not to Bob", reply=replying(aside["uri"], asked["uri"]))
    network.settle()
    await agent.call("reply", uri=aside["uri"], text=f"@{bob.handle} does")
    bob.delete(gone["uri"])
    network.settle()

    page = await agent.call("get_exchanges", actor=bob.handle)

    assert said(page) == [f"@{bob.handle} does", "and", "look", "please", "too late"]
    assert [(each["kinds"], (each["parent"] or {}).get("uri")) for each in page["items"]] == [
        (["mention"], aside["uri"]),
        (["quote"], None),
        (["quote"], None),
        (["reply"], asked["uri"]),
        (["reply"], None),
    ]
    assert "\n  > tea?\n  > your reply: yes\n" in page.text
    assert page.text.count("the post that it answered is not shown") == 1
    assert (page["searched"], page["cursor"]) == (6, None)
    assert page["looked_back_to"] == page["items"][-1]["post"]["created_at"]
    assert said(*await every_page(agent, "get_exchanges", actor=bob.did, limit=2)) == said(page)

    compact = await (await rig.client(format="compact")).call("get_exchanges", actor=bob.did)
    assert f"{bob.handle}/{asked['uri'].split('/')[-1]}" in compact.text
    assert asked["cid"] not in compact.text


async def test_compact_exchanges_show_a_shared_parent_once(rig, agent, network, bob):
    asked = bob.post("tea?")
    for answer_text in "please", "with milk":
        agent.person.reply(asked, answer_text)
    network.settle()

    compact = await (await rig.client(format="compact")).call("get_exchanges", actor=bob.did)

    assert compact.text.count("> tea?") == 1
    assert f"in answer to {bob.handle}/{asked['uri'].split('/')[-1]} (above)" in compact.text
    assert (await agent.call("get_exchanges", actor=bob.did)).text.count("> tea?") == 2


async def test_exchanges_need_no_appview(rig, agent, bob):
    agent.person.reply(bob.post("tea?"), "please")
    rig.proxy.on("getPosts", answer(503))

    page = await agent.call("get_exchanges", actor=bob.did)

    assert said(page) == ["please"] and page["parents_unread"].startswith("upstream_unavailable")
    assert "could not be read" in page.text


async def test_a_search_for_exchanges_stops_and_can_go_on(rig, agent, bob, monkeypatch):
    monkeypatch.setattr(exchanges, "MAX_PAGES_SEARCHED", 2)
    asked, uris = bob.post("tea?")["uri"], new_uris(agent.person, 205)
    records = {uri: {"text": str(n)} for n, uri in enumerate(uris)}
    records[uris[4]]["reply"] = replying(asked, asked)
    write_posts(agent.person, records)

    first, second = await every_page(agent, "get_exchanges", actor=bob.did)

    assert (first["searched"], said(first), second["searched"], said(second)) == (200, [], 5, ["4"])
    assert f"back to {first['looked_back_to']}" in first.text and "none older" in second.text
    assert len(rig.proxy.seen("listRecords")) == 4
    await agent.refused("invalid_arguments", "get_exchanges", actor=bob.did, cursor="next")
    await agent.refused("invalid_arguments", "get_exchanges", actor=agent.person.handle)


async def test_exchanges_that_do_not_fit_come_next(agent, network, bob):
    card = {"uri": "https://example.com/", "title": "t" * 2000, "description": "d" * 2000}
    asked = bob.post("read", embed={"$type": "app.bsky.embed.external", "external": card})["uri"]
    uris = new_uris(agent.person, 12)
    reply = replying(asked, asked)
    write_posts(agent.person, {uri: {"text": str(n), "reply": reply} for n, uri in enumerate(uris)})
    network.settle()

    pages = await every_page(agent, "get_exchanges", actor=bob.did)

    assert pages[0]["left_out"] and said(*pages) == [str(n) for n in reversed(range(12))]


async def test_stats_rank_own_posts_and_keep_replies_apart(rig, agent, network, bob, carol):
    me, theirs = agent.person, bob.post("theirs")
    old = me.post("old", createdAt=format_time(time.time() - 8 * DAY))
    best, quiet, reply = me.post("best"), me.post("quiet"), me.reply(theirs, "an answer")
    for subject in theirs, best:
        me.create("app.bsky.feed.repost", subject=subject)
    for person, subject in (bob, best), (carol, best), (bob, reply), (bob, old):
        person.create("app.bsky.feed.like", subject=subject)
    network.settle()

    week = await agent.call("get_post_stats")

    posts, replies = week["posts"], week["replies"]
    assert [each["uri"] for each in posts["items"]] == [best["uri"], quiet["uri"]]
    assert (posts["like_count"], posts["repost_count"], posts["best"]) == (2, 1, best["uri"])
    assert (replies["count"], replies["like_count"], replies["best"]) == (1, 1, reply["uri"])
    assert "Posts: 2, with 2 likes, 1 repost in all" in week.text
    assert (week["looked_back_to"], week["cursor"]) == (week["since"], None)
    for since in " 2 Weeks", format_time(time.time() - 9 * DAY)[:10]:
        longer = await agent.call("get_post_stats", since=since, limit=1)
        assert (longer["posts"]["like_count"], len(longer["posts"]["items"])) == (3, 1)
        assert "2 more are in the totals" in longer.text
    for since in "lately", "2999-01-01":
        await agent.refused("invalid_arguments", "get_post_stats", since=since)
    compact = await (await rig.client(format="compact")).call("get_post_stats")
    assert f"\n{me.handle}/{best['uri'].split('/')[-1]} " in compact.text
    assert '"quiet": no reactions' in compact.text


async def test_stats_name_the_most_liked_even_if_it_is_not_listed(rig, reader):
    now = int(time.time())
    busy = post_view(1, at=now - 60, likeCount=6, replyCount=7)
    liked = post_view(2, at=now - 120, likeCount=9)
    rig.proxy.on("getAuthorFeed", serving_feed([busy, liked]), times=None)

    week = await reader.call("get_post_stats", limit=1)

    assert (week["posts"]["best"], week["posts"]["most_liked"]["uri"]) == (
        busy["uri"],
        liked["uri"],
    )
    assert f"Most liked: {liked['uri']}, with 9." in week.text
    assert week["replies"]["most_liked"] is None


async def test_stats_say_where_they_stopped_and_can_go_on(rig, reader):
    counted, now = stats.MAX_PAGES_COUNTED * 100, int(time.time())
    views = [post_view(n, at=now - 60 * n, likeCount=1) for n in range(1, counted + 301)]
    rig.proxy.on("getAuthorFeed", serving_feed(views), times=None)
    since = views[counted + 4]["indexedAt"]

    first, second = await every_page(reader, "get_post_stats", since=since)

    assert (first["posts"]["like_count"], second["posts"]["like_count"]) == (counted, 5)
    assert first["looked_back_to"] == views[counted - 1]["indexedAt"]
    assert len(rig.proxy.seen("getAuthorFeed")) == stats.MAX_PAGES_COUNTED + 1


async def test_both_keep_to_a_bound_on_bytes(rig, agent, network, bob):
    asked, uris = bob.post("🍵" * 300)["uri"], new_uris(agent.person, 20)
    reply = replying(asked, asked)
    write_posts(agent.person, {key: {"text": "茶" * 300, "reply": reply} for key in uris})
    network.settle()
    bounded = await rig.client(result_bytes=LEAST_RESULT_BYTES)

    pages = await every_page(bounded, "get_exchanges", actor=bob.did)
    replies = (await bounded.call("get_post_stats"))["replies"]

    assert len(pages) > 1
    assert [each["post"]["uri"] for page in pages for each in page["items"]] == uris[::-1]
    assert 0 < len(replies["items"]) < replies["count"] == 20


async def test_an_author_feed_is_ones_own_and_each_filter_has_its_position(agent, network):
    agent.person.reply(agent.person.post("first"), "second")
    network.settle()

    narrow = await agent.call("get_author_feed", filter="posts_no_replies", since="last_read")
    whole = await agent.call("get_author_feed", since="last_read")

    assert [each["raw_text"] for each in narrow["items"]] == ["first"]
    assert [each["raw_text"] for each in whole["items"]] == ["second", "first"]


async def visit_get_exchanges(call, scene):
    await call("get_exchanges", actor=scene.bob.did)
