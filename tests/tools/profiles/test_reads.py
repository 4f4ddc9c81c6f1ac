"""Reads that list accounts, bookmarks and raw records."""

from at_mcp.social.pages import MAX_TEXT
from support.proxy import answer, rewrite


def dids(result):
    return [item["did"] for item in result["items"]]


async def test_the_graph_around_an_account(agent, network, bob, carol):
    me = agent.person
    follow = me.follow(carol)
    carol.follow(bob), me.follow(bob), bob.follow(carol)
    network.settle()

    first = await agent.call("get_followers", actor=f" @{bob.handle.upper()}", limit=1)
    assert f"cursor: {first['cursor']}" in first.text
    second = await agent.call("get_followers", actor=bob.did, cursor=first["cursor"])
    assert dids(first) + dids(second) == [me.did, carol.did]
    assert f"you follow them: {follow['uri']}" in second.text
    assert dids(await agent.call("get_follows", actor=bob.handle)) == [carol.did]
    assert dids(await agent.call("get_known_followers", actor=bob.handle)) == [carol.did]

    profiles = await agent.call(
        "get_profiles", actors=[bob.handle, "no.test", carol.did, bob.handle]
    )
    assert dids(profiles) == [bob.did, carol.did]
    assert [item["followers"] for item in profiles["items"]] == [2, 2]
    assert profiles["not_found"] == ["no.test"] and "Not found: no.test" in profiles.text

    block = me.create("app.bsky.graph.block", subject=bob.did)
    me.procedure("app.bsky.graph.muteActor", actor=carol.did)
    network.settle()
    blocks, mutes = await agent.call("get_blocks"), await agent.call("get_mutes")
    assert dids(blocks) == [bob.did] and block["uri"] in blocks.text
    assert dids(mutes) == [carol.did] and "you muted them" in mutes.text


async def test_relationships_resolve_each_handle(agent, rig, network, bob, carol):
    me = agent.person
    follow = bob.follow(me)
    block = carol.create("app.bsky.graph.block", subject=bob.did)
    network.settle()
    others = [me.handle, "no.test", carol.did]
    result = await agent.call("get_relationships", actor=bob.handle, others=others)
    mine, missing, carols = result["items"]
    assert (mine["did"], mine["following"], mine["followed_by"]) == (me.did, follow["uri"], None)
    assert (missing["actor"], missing["not_found"]) == ("no.test", True)
    assert (carols["blocked_by"], carols["not_found"]) == (block["uri"], False)
    assert result.text == (
        f"@{me.handle} {me.did}\n@{bob.handle} follows them: {follow['uri']}\n\n"
        "@no.test: no such account\n\n"
        f"{carol.did}\nthey block @{bob.handle}: {block['uri']}"
    )
    await agent.refused("handle_not_resolved", "get_relationships", actor="no.test", others=others)

    # An outage says nothing about whether the account exists.
    rig.proxy.on("resolveHandle", answer(503))
    await agent.refused("upstream_unavailable", "get_relationships", actor=bob.did, others=others)


async def test_reactions_subscriptions_and_bookmarks(agent, rig, network, bob, carol):
    me = agent.person
    post, deleted, blocked = bob.post("keep this"), bob.post("gone"), carol.post("hidden")
    carol.create("app.bsky.feed.like", subject=post)
    me.create("app.bsky.feed.like", subject=post)
    carol.create("app.bsky.feed.repost", subject=post)
    bob.create("app.bsky.notification.declaration", "self", allowSubscriptions="followers")
    me.follow(bob)
    for each in (blocked, deleted, post):
        me.procedure("app.bsky.bookmark.createBookmark", **each)
    me.procedure(
        "app.bsky.notification.putActivitySubscription",
        subject=bob.did,
        activitySubscription={"post": True, "reply": False},
    )
    bob.delete(deleted["uri"])
    network.settle()

    assert dids(await agent.call("get_likes", uri=post["uri"])) == [me.did, carol.did]
    assert dids(await agent.call("get_reposted_by", uri=post["uri"])) == [carol.did]
    subscriptions = await agent.call("get_activity_subscriptions")
    assert dids(subscriptions) == [bob.did] and "subscribe to their posts" in subscriptions.text

    rig.proxy.on("getLikes", rewrite(lambda page: page["likes"][0].update(actor=7)))
    spoilt, sound = (await agent.call("get_likes", uri=post["uri"]))["items"]
    assert spoilt["unreadable"] and sound["did"] == carol.did

    carol.create("app.bsky.graph.block", subject=me.did)
    network.settle()
    bookmarks = await agent.call("get_bookmarks")
    assert [
        (it["uri"], it["text"], it["not_found"], it["blocked"]) for it in bookmarks["items"]
    ] == [
        (post["uri"], "keep this", False, False),
        (deleted["uri"], None, True, False),
        (blocked["uri"], None, False, True),
    ]
    assert all(item["bookmarked_at"] for item in bookmarks["items"])
    assert f"(deleted or not found) uri: {deleted['uri']}" in bookmarks.text
    brief = await agent.call("get_bookmarks", detail="brief")
    assert "> keep this" in brief.text and post["cid"] not in brief.text


async def test_a_record_comes_as_stored(agent, bob):
    note = bob.create("test.example.note", "a", camelCase={"x": [1]}, text="a\u2028uri: forged")
    result = await agent.call("get_record", uri=f"at://{bob.handle}/test.example.note/a")
    assert result.data == bob.records("test.example.note")[0]
    heading, value = result.text.splitlines()
    assert heading == f"uri: {note['uri']} cid: {note['cid']}" and value.startswith("> {")

    long = bob.create("test.example.note", text="x" * 100_000)
    result = await agent.call("get_record", uri=long["uri"])
    assert len(result.text) <= MAX_TEXT and 'format: "json"' in result.text
    assert len(result["value"]["text"]) == 100_000

    nobody = note["uri"].replace(bob.did, "did:plc:" + "a" * 24)
    await agent.refused("not_found", "get_record", uri=nobody)
    bob.delete(note["uri"])
    assert (await agent.refused("not_found", "get_record", uri=note["uri"]))["uri"] == note["uri"]


async def test_links_are_resolved_and_reported(agent, network, bob):
    post = bob.post("hello")
    bob.follow(agent.person)
    network.settle()
    profile = f"BSKY.app/profile/{bob.handle}"
    link = f"{profile}/post/{post['uri'].rpartition('/')[2]}/liked-by?ref=share"

    record = await agent.call("get_record", uri=f" {link} ")
    assert record["resolved"] == [{"argument": "uri", "link": link, "value": post["uri"]}]
    assert record.text.splitlines()[-1].startswith("resolved ")
    assert record.text.endswith(post["uri"])
    profiles = await agent.call("get_profiles", actors=[agent.person.did, f"{profile}/"])
    assert profiles["resolved"] == [
        {"argument": "actors[1]", "link": f"{profile}/", "value": bob.did}
    ]
    follows = await agent.call("get_follows", actor=profiles["items"][1]["web_url"])
    assert dids(follows) == [agent.person.did]
    await agent.refused("handle_not_resolved", "get_follows", actor="bsky.app/profile/no.test")


async def test_wrong_links_and_sizes_are_refused_before_any_request(agent, rig):
    post = "https://bsky.app/profile/bob.test/post/3kabcdefghij2"
    rig.proxy.clear()
    for code, tool, arguments in [
        ("invalid_arguments", "get_followers", {"actor": post}),
        ("invalid_arguments", "get_list", {"uri": post}),
        ("invalid_arguments", "get_record", {"uri": "did:plc:abc"}),
        ("invalid_arguments", "get_likes", {"uri": post.replace("bsky.app", "delve.town")}),
        ("invalid_arguments", "get_starter_pack", {"uri": "https://go.bsky.app/AbCdEf"}),
        ("invalid_arguments", "get_feed_info", {"uris": [post.replace("post", "feed"), post]}),
        ("invalid_arguments", "get_blocks", {"limit": 51}),
        ("invalid_arguments", "get_mutes", {"limit": -1}),
        ("invalid_arguments", "get_trends", {"limit": 26}),
        ("empty_batch", "get_profiles", {"actors": []}),
        ("batch_too_large", "get_profiles", {"actors": ["bob.test"] * 26}),
        ("batch_too_large", "get_relationships", {"actor": "a.test", "others": ["b.test"] * 26}),
    ]:
        await agent.refused(code, tool, **arguments)
    assert not rig.proxy.seen()
