"""Feeds and single posts, on the reference network."""

import pytest

from support.posts import every_page, new_uris, post_view, serving_feed, texts
from support.proxy import Hold, answer


async def test_a_timeline_shows_what_the_app_shows_around_each_post(agent, network, bob, carol):
    agent.person.follow(bob)
    first = carol.post("first")
    reply = bob.reply(first, "an answer")
    repost = bob.create("app.bsky.feed.repost", subject=first)
    like = agent.person.create("app.bsky.feed.like", subject=reply)
    network.settle()

    page = await agent.call("get_timeline")

    reposted, answering = page["items"]
    assert (reposted["author"], reposted["reason"]["by"]) == (carol.handle, bob.handle)
    assert reposted["reason"]["uri"] == repost["uri"]
    assert answering["reply_parent"]["author"] == carol.handle
    assert (answering["viewer"]["like"], answering["like_count"]) == (like["uri"], 1)
    assert f"reposted by @{bob.handle}" in page.text
    assert f"reply to @{carol.handle} {first['uri']}\n> an answer\n1 like\n" in page.text
    assert f"uri: {reply['uri']} cid: {reply['cid']} link: {answering['web_url']}" in page.text


async def test_a_malformed_item_is_marked_in_its_place(reader, rig):
    views = [post_view(text) for text in "cba"]
    del views[1]["author"]
    rig.proxy.on("getTimeline", serving_feed(views))

    page = await reader.call("get_timeline")

    assert [item.get("raw_text") for item in page["items"]] == ["c", None, "a"]
    assert page["items"][1]["unreadable"]
    assert f"2. (unreadable item) {page['items'][1]['uri']}" in page.text


async def test_get_posts_takes_links_and_names_what_it_did_not_find(reader, network, bob):
    kept, gone = bob.post("kept"), bob.post("gone")
    bob.delete(gone["uri"])
    network.settle()
    link = f"bsky.app/profile/{bob.handle.upper()}/post/{kept['uri'].split('/')[-1]}/?ref=x"

    batch = await reader.call("get_posts", uris=[link, gone["uri"]])

    assert (texts(batch["items"]), batch["not_found"]) == (["kept"], [gone["uri"]])
    assert batch["resolved"][0]["value"] == kept["uri"]


async def test_a_profile_says_how_the_account_stands_with_the_reader(agent, network, bob):
    bob.create("app.bsky.actor.profile", "self", displayName='Bob "B"', description="a\nb")
    follow = agent.person.follow(bob)
    network.settle()

    profile = await agent.call("get_profile", actor=f" @{bob.handle} ")

    assert (profile["followers"], profile["viewer"]["following"]) == (1, follow["uri"])
    assert profile.text.startswith(f'@{bob.handle} "Bob \\"B\\""\nyou follow them')
    assert 'bio: "a\\nb"' in profile.text
    assert (await agent.call("get_profile"))["did"] == agent.person.did
    twice = await agent.call("get_profiles", actors=[bob.handle, bob.did])
    assert (twice["count"], twice["not_found"]) == (1, [])


@pytest.fixture(scope="module")
def scene(network):
    """Alice likes the first of Bob's two posts, and has him on a list."""
    alice, bob = network.person(), network.person()
    first = bob.post("first")
    bob.post("quoting", embed={"$type": "app.bsky.embed.record", "record": first})
    alice.create("app.bsky.feed.like", subject=first)
    listed = alice.create("app.bsky.graph.list", name="L", purpose="app.bsky.graph.defs#curatelist")
    alice.create("app.bsky.graph.listitem", list=listed["uri"], subject=bob.did)
    network.settle()
    return alice, bob, [first["uri"], listed["uri"], network.services["feed_uri"]]


@pytest.mark.parametrize("namespace", ["app.bsky", "town.delve"])
async def test_each_feed_gives_its_posts_on_either_network(rig, scene, namespace):
    alice, bob, uris = scene
    post, listed, feed = (uri.replace("app.bsky", namespace) for uri in uris)
    rig.describe_network(namespace=namespace)
    rig.add(person=alice)
    await rig.start()
    agent = await rig.client()

    pages = await every_page(agent, "get_author_feed", actor=bob.handle, limit=1)
    by_list = await agent.call("get_list_feed", list=listed, detail="brief")
    custom = await agent.call("get_feed", feed=feed, limit=2)
    liked = await agent.call("get_actor_likes", actor=alice.handle)
    [quoting] = (await agent.call("get_quotes", uri=post))["items"]
    thread = await agent.call("get_thread", uri=post)

    assert [texts(page["items"]) for page in pages] == [["quoting"], ["first"]]
    assert texts(by_list["items"]) == texts(custom["items"]) == ["quoting", "first"]
    assert "cid:" not in by_list.text and post in by_list.text
    assert texts(liked["items"]) == ["first"]
    refusal = await agent.refused("upstream_rejected", "get_actor_likes", actor=bob.handle)
    assert "only your own likes" in refusal.text
    assert (quoting["quote"]["kind"], quoting["quote"]["text"]) == ("post", "first")
    assert thread["web_url"].endswith(f"/profile/{bob.handle}/post/{post.split('/')[-1]}")


async def test_long_pages_are_cut_between_posts_and_none_is_skipped(reader, rig, network):
    views = [post_view(n, f"{n} " + "long " * 600) for n in range(40)]

    # A feed may ignore the limit, or trim its page and not its cursor.
    for quirk in ({}, {"limited": False}, {"honest_cursor": False}):
        rig.proxy.clear()
        rig.proxy.on("getFeed", serving_feed(views, **quirk), times=None)
        pages = await every_page(reader, "get_feed", feed=network.services["feed_uri"], limit=30)

        returned = [item["uri"] for page in pages for item in page["items"]]
        assert returned == [view["uri"] for view in views], quirk
        assert pages[0]["left_out"] == 30 - pages[0]["count"] > 0
        assert pages[0]["cursor"].startswith("rest~") == bool(quirk)


async def test_a_post_longer_than_a_result_is_cut_and_says_how_to_read_it(reader, rig):
    views = [post_view(n, text) for n, text in enumerate(["é" * 100_000, "\n" * 100_000, "end"])]
    rig.proxy.on("getTimeline", serving_feed(views), times=None)

    pages = await every_page(reader, "get_timeline")

    assert [text for page in pages for text in texts(page["items"])] == [
        view["record"]["text"] for view in views
    ]
    assert "more characters; get_record reads the whole post)" in pages[0].text
    assert views[0]["uri"] in pages[0].text


async def test_a_batch_too_long_to_show_names_the_posts_to_ask_for_again(reader, rig, bystander):
    uris = new_uris(bystander, 3)
    views = [post_view("p", "x" * 15_000, uri=uri) for uri in uris]
    rig.proxy.on("getPosts", answer(200, {"posts": views}))

    batch = await reader.call("get_posts", uris=uris)

    assert (batch["count"], batch["left_out_uris"]) == (2, uris[2:])
    assert batch.text.endswith(f"ask for them again: {uris[2]}")


async def test_bad_arguments_are_refused_before_any_request(reader, rig, bystander):
    post = new_uris(bystander, 1)[0]
    rig.proxy.clear()

    await reader.refused("invalid_arguments", "get_timeline", limit=51)
    await reader.refused("invalid_arguments", "get_timeline", since="yesterday")
    await reader.refused("invalid_arguments", "get_feed", feed=post)
    await reader.refused("batch_too_large", "get_posts", uris=[post] * 26)
    await reader.refused("empty_batch", "get_posts", uris=[])
    await reader.refused("invalid_before", "get_thread_chain", uri=post, before="page 2")
    await reader.refused("invalid_arguments", "get_notifications", reasons=["mentions"])
    await reader.refused("invalid_arguments", "get_notifications", reasons="like", grouped=True)

    assert not rig.proxy.seen()


async def test_a_read_answers_while_a_write_hangs(agent, rig, network):
    agent.person.post("earlier")
    network.settle()
    hold = rig.proxy.on("applyWrites", Hold())
    rig.proxy.on("createRecord", hold)
    posting = agent.attempt("post", text="stuck")
    await hold.arrived

    page = await agent.call("get_timeline")

    assert texts(page["items"]) == ["earlier"] and not posting.called
    await hold.release()
    assert not (await posting).is_error
