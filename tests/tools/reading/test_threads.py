from itertools import pairwise

import pytest

from at_mcp.social.posts import Post
from support.posts import every_page, new_uris, post_view, replying, texts, write_chain, write_posts
from support.proxy import answer, pass_on


async def whole_chain(agent, uri):
    pages = [await agent.call("get_thread_chain", uri=uri)]
    while before := pages[-1]["chain_before"]:
        assert f"before: {before}" in pages[-1].text and len(pages) < 20
        pages.append(await agent.call("get_thread_chain", uri=uri, before=before))
    assert all(len(page.text) <= 40_000 for page in pages)
    return pages, [link for page in reversed(pages) for link in page["chain"]]


def serving_parents(parents, height=1000, text=None):
    """A fault for threads too costly to build; `parents` maps each URI to its parent's."""

    async def fault(exchange):
        [uri], [asked] = exchange.parameters["uri"], exchange.parameters["parentHeight"]
        top = node = {}
        for _ in range(min(height, int(asked)) + 1):
            reply = {"reply": replying(parents[uri], parents[uri])} if uri in parents else {}
            node["parent"] = {"post": post_view("p", text, record=reply, uri=uri)}
            node = node["parent"]
            if (uri := parents.get(uri)) is None:
                break
        exchange.respond(200, {"thread": top["parent"]})

    return fault


async def test_a_chain_250_deep_is_read_upward_and_a_thread_says_where_it_stops(
    reader, network, bob
):
    uris = write_chain(bob, 250)
    network.settle()

    pages, links = await whole_chain(reader, uris[-1])
    thread = await reader.call("get_thread", uri=uris[10])
    deep = await reader.call("get_thread", uri=uris[5], depth=8)

    assert [link["uri"] for link in links] == uris
    assert [(page["chain_omitted"], page["chain_truncated"]) for page in pages] == [
        (150, True),
        (50, True),
        (0, False),
    ]
    assert {page["root_uri"] for page in pages} == {uris[0]}
    highest, lowest = thread["parent"]["parent"], thread["replies"][0]["replies"][0]
    assert (highest["uri"], highest["parent_omitted"]) == (uris[8], True)
    assert (lowest["uri"], lowest["replies"], lowest["replies_omitted"]) == (uris[12], [], 1)
    assert f"get_thread_chain reads from {uris[7]}" in thread.text
    assert deep.text.endswith(f"Replies left out: 1. Continue with get_thread on {uris[13]}")
    assert deep.text.startswith("Parent 5: (1 of 250) @")
    assert (deep["op_thread_index"], deep["op_thread_count"]) == (6, 250)


async def test_a_chain_names_the_deleted_or_blocked_post_that_breaks_it(agent, network, bob, carol):
    root = bob.post("root")
    middle = carol.reply(root, "middle")
    mine = agent.person.reply(middle, "mine", root)
    bob.reply(mine, "below", root)
    network.settle()

    whole = await agent.call("get_thread_chain", uri=mine["uri"])
    alone = await agent.call("get_thread_chain", uri=mine["uri"], include_replies=False)
    carol.create("app.bsky.graph.block", subject=agent.person.did)
    network.settle()
    blocked = await agent.call("get_thread_chain", uri=mine["uri"])
    bob.delete(root["uri"])
    answering = bob.reply(root, "too late")
    network.settle()
    deleted = await agent.call("get_thread_chain", uri=answering["uri"])

    assert texts(whole["chain"] + whole["replies"]) == ["root", "middle", "mine", "below"]
    assert [link["is_self"] for link in whole["chain"]] == [False, False, True]
    assert (whole["chain_truncated"], alone["replies"]) == (False, [])
    assert f"1. (blocked) {middle['uri']}" in blocked.text and blocked["chain"][0]["blocked"]
    assert (deleted["chain"][0]["uri"], deleted["chain"][0]["not_found"]) == (root["uri"], True)
    for broken in (blocked, deleted):
        assert (broken["chain_truncated"], broken["chain_before"]) == (True, None)
    await agent.refused("not_found", "get_thread", uri=root["uri"])
    await agent.refused("not_found", "get_thread_chain", uri=root["uri"])


async def test_a_cycle_is_read_once_however_long_it_is(reader, rig, network, bob):
    a, b, root = new_uris(bob, 3)
    write_posts(
        bob,
        {
            root: {"text": "root"},
            a: {"text": "a", "reply": replying(b, root)},
            b: {"text": "b", "reply": replying(a, root)},
        },
    )
    network.settle()
    [page], links = await whole_chain(reader, a)
    assert (texts(links), page["chain_truncated"], page["replies"]) == (["b", "a"], True, [])

    uris = new_uris(bob, 160)
    parents = dict(zip(uris, [*uris[1:], uris[10]], strict=True))
    rig.proxy.on("getPostThread", serving_parents(parents), times=None)
    _, links = await whole_chain(reader, uris[0])
    assert [link["uri"] for link in links] == uris[::-1]


async def test_a_chain_goes_on_where_the_service_or_the_text_limit_stops_it(reader, rig, bystander):
    uris = new_uris(bystander, 30)
    parents = dict(pairwise(uris))

    for serving in (serving_parents(parents, height=2), serving_parents(parents, text="x" * 9000)):
        rig.proxy.clear()
        rig.proxy.on("getPostThread", serving, times=None)
        pages, links = await whole_chain(reader, uris[0])
        assert [link["uri"] for link in links] == uris[::-1] and len(pages) > 2

    rig.proxy.clear()
    rig.proxy.on("getPostThread", serving_parents(parents, height=2))
    rig.proxy.on("getPostThread", answer(503))
    stopped = await reader.call("get_thread_chain", uri=uris[0])
    assert (stopped["chain"][0]["uri"], stopped["chain"][0]["unresolved"]) == (uris[3], True)


async def test_400_replies_are_cut_between_posts_and_all_can_be_reached(reader, rig, bystander):
    root = post_view("p", "y" * 100_000, uri=new_uris(bystander, 1)[0])
    views = [post_view(n, "word " * 50, at=1_700_000_000 + n // 2) for n in range(1000, 1400)]
    views[0]["record"]["text"] = "x" * 100_000
    replies = [{"post": view, "replies": []} for view in reversed(views)]
    crowd = answer(200, {"thread": {"post": root, "replies": replies}})
    rig.proxy.on("getPostThread", crowd, times=None)
    rig.proxy.on("getPostThreadV2", answer(501), times=None)

    pages = await every_page(reader, "get_thread", uri=root["uri"], breadth=1)
    narrow = await reader.call("get_thread", uri=root["uri"], cursor=pages[1]["cursor"])

    assert [each["uri"] for page in pages for each in page["replies"]] == [v["uri"] for v in views]
    assert pages[0]["replies_omitted"] == pages[0]["replies_cut"] == 400
    assert len(pages[2]["replies"]) > 20
    assert (len(narrow["replies"]), narrow["replies_cut"]) == (20, 0)
    assert not narrow["other_replies"]
    await reader.refused("invalid_arguments", "get_thread", uri=root["uri"], cursor="next")


async def test_hidden_and_muted_replies_are_marked_where_they_stand(
    agent, rig, network, bob, carol
):
    root = bob.post("root")
    bob.reply(root, "plain")
    hidden = bob.reply(root, "hidden")
    carol.reply(root, "muted")
    key = root["uri"].split("/")[-1]
    bob.create("app.bsky.feed.threadgate", key, post=root["uri"], hiddenReplies=[hidden["uri"]])
    agent.person.procedure("app.bsky.graph.muteActor", actor=carol.did)
    network.settle()
    rig.proxy.on("getPostThreadOtherV2", pass_on, times=3)
    rig.proxy.on("getPostThreadOtherV2", answer(501))

    usual = await agent.call("get_thread", uri=root["uri"])
    marked, narrow, later, failed = [
        await agent.call("get_thread", uri=root["uri"], include_hidden=True, **more)
        for more in ({}, {"depth": 0}, {"cursor": "9999~z"}, {})
    ]

    assert [reply["hidden_by_threadgate"] for reply in usual["replies"]] == [False, True, False]
    assert "Reply 2: (hidden by the thread's author) @" in usual.text
    assert [reply.get("muted_by_viewer") for reply in marked["replies"]] == [None, False, True]
    assert usual["other_replies"]
    assert marked["hidden_replies"] == later["hidden_replies"] == []
    assert sorted(texts(narrow["hidden_replies"])) == ["hidden", "muted"]
    assert f"Hidden reply: (you muted its author) @{carol.handle}" in narrow.text
    assert len(failed["replies"]) == 3 and "could not be read" in failed.text


@pytest.mark.parametrize("tool", ["get_thread_chain", "get_thread"])
async def test_of_10_000_replies_only_those_shown_are_summarised(rig, reader, monkeypatch, tool):
    top, read, summarised = post_view("3kaaaaaaaaaa2"), Post.read_post, []
    replies = [{"post": post_view(n, at=10_000 - n)} for n in range(10_000)]
    rig.proxy.on("getPostThread", answer(200, {"thread": {"post": top, "replies": replies}}))

    def counted(post, network, view):
        summarised.append(view["uri"])
        read(post, network, view)

    monkeypatch.setattr(Post, "read_post", counted)
    result = await reader.call(tool, uri=top["uri"])

    assert texts(result["replies"]) == [str(n) for n in range(9999, 9979, -1)]
    assert (result["replies_omitted"], len(summarised)) == (9980, 21)
