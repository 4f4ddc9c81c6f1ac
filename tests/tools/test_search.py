"""Searching for posts and accounts."""

import time

from at_mcp.protocol.syntax import parse_time
from support.lexicon_stubs import asked, serve
from support.proxy import answer

SECOND, FIRST = "feed.searchPostsV2", "feed.searchPosts"


async def test_every_filter_is_sent_under_the_lexicons_name(agent, rig, network, bob):
    post = bob.post("tea for two")
    network.settle()
    uri = post["uri"]
    link = f"bsky.app/profile/{bob.handle}/post/{uri.rpartition('/')[2]}"
    found = bob.query("app.bsky.feed.getPosts", uris=[uri]) | {"cursor": "next"}
    serve(rig, SECOND, found, times=None)

    result = await agent.call("search_posts", query=" tea ", has_media=False, hashtags=[""])
    assert (result["items"][0]["uri"], result["cursor"]) == (uri, "next")
    assert "> tea for two" in result.text
    assert asked(rig, SECOND) == {"query": "tea", "sort": "recent", "allTime": True, "limit": 20}

    filters = [
        ("sort", "top", "sort", "top"),
        ("all_time", False, "allTime", False),
        ("limit", 5, "limit", 5),
        ("cursor", "next", "cursor", "next"),
        ("author", "@Bob.test", "authors", ["bob.test"]),
        ("mentions", f"bsky.app/profile/{bob.handle}", "mentions", [bob.did]),
        ("since", "2026-01-31", "since", "2026-01-31T00:00:00.000Z"),
        ("until", "2026-02-01T09:00+01:00", "until", "2026-02-01T08:00:00.000Z"),
        ("lang", "PT_BR", "languages", ["pt-BR"]),
        ("query_language", "JA", "queryLanguage", "ja"),
        ("replies", "only", "repliesOnly", True),
        ("reply_to", link, "replyParentUri", uri),
        ("thread_root", uri.replace(bob.did, bob.handle), "threadRootUri", uri),
        ("domains", ["https://A.test/x", "é.test"], "domains", ["a.test", "xn--9ca.test"]),
        ("urls", ["a.test/X"], "urls", ["https://a.test/X"]),
        ("hashtags", ["#tea", "tea", "café"], "hashtags", ["tea", "café"]),
        ("embeds", [link], "embeddedAtUris", [uri]),
        ("has_media", True, "hasMedia", True),
        ("has_video", True, "hasVideo", True),
        ("following", True, "following", True),
        ("exclude_authors", ["@c.test", bob.did], "excludeAuthors", ["c.test", bob.did]),
        ("exclude_mentions", ["d.test"], "excludeMentions", ["d.test"]),
        ("exclude_langs", ["DE"], "excludeLanguages", ["de"]),
        ("exclude_domains", ["b.test"], "excludeDomains", ["b.test"]),
        ("exclude_urls", ["http://b.test/"], "excludeUrls", ["http://b.test/"]),
        ("exclude_hashtags", ["#cake"], "excludeHashtags", ["cake"]),
        ("exclude_embeds", [uri], "excludeEmbeddedAtUris", [uri]),
    ]
    arguments = {name: given for name, given, _, _ in filters}
    listed = (await agent.tools())["search_posts"]["inputSchema"]["properties"]
    assert listed.keys() - arguments.keys() == {"query", "detail"}
    await agent.call("search_posts", **arguments)
    assert asked(rig, SECOND) == {name: sent for _, _, name, sent in filters}

    brief = await agent.call("search_posts", replies="exclude", detail="brief")
    assert asked(rig, SECOND)["excludeReplies"] is True and post["cid"] not in brief.text


async def test_with_v2_off_the_first_version_serves_the_searches_that_it_can(
    agent, rig, network, bob
):
    older, newer = (bob.post(f"{word} {bob.handle}")["uri"] for word in ("tea", "cake"))
    agent.person.post("tea")
    network.settle()

    first = await agent.call("search_posts", query=bob.handle, limit=1)
    second = await agent.call("search_posts", query=bob.handle, cursor=first["cursor"])
    assert [item["uri"] for item in first["items"] + second["items"]] == [newer, older]
    assert (await agent.call("search_posts", author=bob.handle))["count"] == 2
    for author in (bob.handle, bob.did):
        [only] = (await agent.call("search_posts", query="tea", author=author))["items"]
        assert only["uri"] == older

    rig.proxy.on(SECOND, answer(501))
    await agent.call(
        "search_posts",
        query="tea",
        sort="top",
        author=bob.did,
        mentions="c.test",
        since="2026-01-31",
        until="2026-02-01",
        lang="en",
        domains=["a.test"],
        urls=["https://a.test/"],
        hashtags=["#tea"],
    )
    assert asked(rig, FIRST) == {
        "q": f"tea {bob.did}",
        "sort": "top",
        "author": bob.did,
        "mentions": "c.test",
        "since": "2026-01-31T00:00:00.000Z",
        "until": "2026-02-01T00:00:00.000Z",
        "lang": "en",
        "domain": "a.test",
        "url": "https://a.test/",
        "tag": ["tea"],
        "limit": 20,
    }

    rig.proxy.clear()
    for arguments, named in [
        ({"query": "tea", "has_media": True, "replies": "only"}, "has_media, replies"),
        ({"query": "tea", "hashtags": ["a", "b"]}, "several hashtags"),
        ({"query": "tea", "all_time": False}, "all_time: false"),
        ({"lang": "en"}, "filters alone"),
    ]:
        refusal = await agent.refused("upstream_rejected", "search_posts", **arguments)
        assert "does not offer search V2" in refusal.text and named in refusal.text
    rig.proxy.on(SECOND, answer(503))
    await agent.refused("upstream_unavailable", "search_posts", query="tea")
    assert not rig.proxy.seen(FIRST)

    accounts = await agent.call("search_actors", query=f"@{bob.handle}")
    assert bob.did in [item["did"] for item in accounts["items"]]


async def test_ages_are_sent_as_times(agent, rig):
    serve(rig, SECOND, {"posts": []})
    began = time.time()

    await agent.call("search_posts", since="2d", until=" 24 Hours")

    for name, age in ("since", 2 * 86400), ("until", 86400):
        assert began - 1 <= parse_time(asked(rig, SECOND)[name]) + age <= time.time()


async def test_a_malformed_search_is_refused_before_any_request(agent, rig):
    rig.proxy.clear()
    await agent.refused("invalid_arguments", "search_actors", query=" @")
    await agent.refused("invalid_arguments", "search_posts", query=" ", sort="top", following=False)
    await agent.refused("invalid_search_sort", "search_posts", query="tea", sort="oldest")
    for name, value in [
        ("since", "yesterday"),
        ("since", "0001-01-01T00:00+05:00"),
        ("until", "2020-01-01"),
        ("until", "999w"),
        ("lang", "English"),
        ("exclude_domains", ["not a domain"]),
        ("domains", ["a..test"]),
        ("urls", ["tea"]),
        ("hashtags", ["k" * 65]),
        ("exclude_hashtags", ["#"]),
    ]:
        arguments = {"since": "2026-01-31", name: value}
        refusal = await agent.refused("invalid_search_filter", "search_posts", **arguments)
        assert refusal["argument"] == name
    assert not rig.proxy.seen()
