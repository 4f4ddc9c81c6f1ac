"""Reading lists, starter packs and feeds, and what the service suggests."""

from hypothesis import given
from hypothesis import strategies as st

from at_mcp.protocol.network import load_network
from at_mcp.social.lists import FEEDS, LISTS, STARTER_PACKS
from at_mcp.tools.discovery.suggestions import TRENDS
from at_mcp.util.escaping import defuse
from support.lexicon_stubs import asked, serve
from support.proxy import answer

BLUESKY = load_network("bluesky")


def uris(result):
    return [item["uri"] for item in result["items"]]


def make_list(owner, name, purpose, *members):
    purpose = f"app.bsky.graph.defs#{purpose}"
    uri = owner.create("app.bsky.graph.list", name=name, purpose=purpose, description="Mine")["uri"]
    items = [owner.create("app.bsky.graph.listitem", list=uri, subject=it.did) for it in members]
    return uri, [item["uri"] for item in items]


def make_pack(owner, name, *members):
    members, items = make_list(owner, name, "referencelist", *members)
    feeds = [{"uri": owner.network.services["feed_uri"]}]
    pack = owner.create("app.bsky.graph.starterpack", name=name, list=members, feeds=feeds)
    return pack["uri"], members, items


async def test_lists(agent, network, bob, carol):
    me = agent.person
    friends, items = make_list(me, "Friends", "curatelist", bob, carol)
    pests, _ = make_list(me, "Pests", "modlist")
    muted, _ = make_list(bob, "Loud", "modlist", carol)
    blocked, _ = make_list(bob, "Rude", "modlist")
    me.procedure("app.bsky.graph.muteActorList", list=muted)
    block = me.create("app.bsky.graph.listblock", subject=blocked)
    network.settle()

    own = await agent.call("get_lists")
    assert [(it["uri"], it["purpose"]) for it in own["items"]] == [
        (pests, "moderation"),
        (friends, "curate"),
    ]
    assert "member_item" not in own["items"][0]
    assert uris(await agent.call("get_lists", purpose="curate")) == [friends]
    assert uris(await agent.call("get_lists", actor=bob.handle)) == [blocked, muted]
    holding = await agent.call("get_lists", contains=bob.handle, actor=me.handle)
    assert [item["member_item"] for item in holding["items"]] == [None, items[0]]
    assert "does not contain them" in holding.text and items[0] in holding.text
    await agent.refused("invalid_arguments", "get_lists", contains=carol.did, actor=bob.did)

    first = await agent.call("get_list", uri=own["items"][1]["web_url"], limit=1)
    assert first.text.startswith(
        f'curation list "Friends" by @{me.handle}\ndescription: "Mine"\naccounts: 2\nuri: {friends}'
    )
    second = await agent.call("get_list", uri=friends, cursor=first["cursor"])
    members = [(it["did"], it["item_uri"]) for it in second["items"] + first["items"]]
    assert members == [(bob.did, items[0]), (carol.did, items[1])]
    assert f"list item: {items[0]}" in second.text
    await agent.refused("not_found", "get_list", uri=friends + "x")

    mutes = await agent.call("get_moderation_lists", kind="muted")
    assert uris(mutes) == [muted] and "you mute its accounts" in mutes.text
    blocks = await agent.call("get_moderation_lists", kind="blocked")
    assert uris(blocks) == [blocked] and f"you block its accounts: {block['uri']}" in blocks.text


async def test_starter_packs(agent, rig, network, bob):
    me = agent.person
    name = f"Friends of {me.handle}"
    mine, members, [item] = make_pack(me, name, bob)
    bobs, bobs_members, _ = make_pack(bob, "Others", me)
    opt_out = me.create("app.bsky.graph.referencelistoptout", subject=bobs_members)
    network.settle()

    [listed] = (await agent.call("get_starter_packs"))["items"]
    assert (listed["uri"], listed["list"], listed["members_sample"]) == (mine, members, None)
    pack = await agent.call("get_starter_pack", uri=listed["web_url"])
    assert (pack["name"], pack["item_count"], pack["creator_did"]) == (name, 1, me.did)
    assert [feed["uri"] for feed in pack["feeds"]] == [network.services["feed_uri"]]
    assert f"including @{bob.handle}\nits list: {members}\nrecommends the feed " in pack.text
    assert opt_out["uri"] in (await agent.call("get_starter_pack", uri=bobs)).text
    await agent.refused("not_found", "get_starter_pack", uri=mine + "x")

    assert uris(await agent.call("get_starter_packs", actor=bob.handle)) == [bobs]
    assert uris(await agent.call("get_starter_packs", query=name)) == [mine]
    [holding] = (await agent.call("get_starter_packs", contains=bob.handle))["items"]
    assert (holding["uri"], holding["member_item"]) == (mine, item)
    await agent.refused("invalid_arguments", "get_starter_packs", query="a", actor=bob.did)

    view = me.query("app.bsky.graph.getStarterPack", starterPack=bobs)["starterPack"]
    for context, method in [
        ("default", "unspecced.getSuggestedStarterPacks"),
        ("onboarding", "unspecced.getOnboardingSuggestedStarterPacks"),
    ]:
        serve(rig, method, {"starterPacks": [view]})
        suggested = await agent.call("get_suggested_starter_packs", context=context, limit=3)
        assert uris(suggested) == [bobs] and asked(rig, method) == {"limit": 3}


async def test_feeds(rig, network, bob):
    latest, name = network.services["feed_uri"], f"By {bob.handle}"
    # Its service is an account that runs no feed.
    orphan = bob.create("app.bsky.feed.generator", "tea", did=bob.did, displayName=name)
    rig.describe_network(pinned_feeds=[orphan["uri"]])
    agent = await rig.agent()
    like = agent.person.create("app.bsky.feed.like", subject=orphan)
    network.settle()
    orphan, missing = orphan["uri"], f"{latest}x"

    alone = await agent.call("get_feed_info", uris=[latest])
    assert alone["items"][0]["is_online"] is True and "\nonline" in alone.text
    several = await agent.call("get_feed_info", uris=[latest, missing, orphan])
    assert (uris(several), several["not_found"]) == ([latest, orphan], [missing])
    assert f'feed "{name}" by @{bob.handle}\n1 like; you liked it: {like["uri"]}' in several.text
    assert (await agent.call("get_feed_info", uris=[missing]))["not_found"] == [missing]
    link = several["items"][1]["web_url"]
    [unchecked] = (await agent.call("get_feed_info", uris=[link]))["items"]
    assert (unchecked["uri"], unchecked["is_online"]) == (orphan, None)
    assert (await agent.call("get_likes", uri=link))["items"][0]["did"] == agent.person.did

    assert uris(await agent.call("get_actor_feeds", actor=bob.handle)) == [orphan]
    assert uris(await agent.call("search_feeds", query=name)) == [orphan]
    assert latest in uris(await agent.call("search_feeds"))

    suggested = await agent.call("get_suggested_feeds")
    assert uris(suggested) == [latest]
    assert [feed["uri"] for feed in suggested["app_pinned_feeds"]] == [orphan]
    preferences = await agent.call("get_preferences")
    assert preferences["app_pinned_feeds"] == [{"type": "feed", "value": orphan, "pinned": True}]
    assert f"app_pinned_feeds: 1\n  feed {orphan} (pinned)" in preferences.text
    assert suggested.text.index(orphan) < suggested.text.index(latest)
    method = "unspecced.getSuggestedFeeds"
    serve(rig, method, bob.query("app.bsky.feed.getFeedGenerators", feeds=[orphan]))
    assert uris(await agent.call("get_suggested_feeds", source="unspecced")) == [orphan]
    assert asked(rig, method) == {"limit": 20}
    for more in ({"limit": 26}, {"cursor": "c"}):
        await agent.refused("invalid_arguments", "get_suggested_feeds", source="unspecced", **more)


async def test_suggested_follows_come_from_each_of_the_apps_lists(agent, rig):
    actors = [{"did": f"did:plc:{name}", "handle": f"{name}.test"} for name in ("bob", "carol")]
    for arguments, method, sent in [
        ({"category": " Art"}, "unspecced.getSuggestedUsersForExplore", {"category": "art"}),
        ({"context": "discover"}, "unspecced.getSuggestedUsersForDiscover", {}),
        ({"context": "see_more"}, "unspecced.getSuggestedUsersForSeeMore", {}),
        ({"context": "onboarding"}, "unspecced.getSuggestedOnboardingUsers", {}),
        ({"context": "general"}, "unspecced.getSuggestedUsers", {}),
        ({"context": "browse", "cursor": "c"}, "actor.getSuggestions", {"cursor": "c"}),
    ]:
        serve(rig, method, {"actors": actors})
        result = await agent.call("get_suggested_follows", **arguments)
        assert [item["handle"] for item in result["items"]] == ["bob.test", "carol.test"]
        assert asked(rig, method) == {"limit": 20, **sent}

    method = "graph.getSuggestedFollowsByActor"
    serve(rig, method, {"suggestions": actors})
    result = await agent.call("get_suggested_follows", actor="dan.test", limit=1)
    assert result["count"] == 1 and asked(rig, method) == {"actor": "dan.test"}
    for argument, arguments in [
        ("context", {"actor": "dan.test", "context": "browse"}),
        ("category", {"context": "discover", "category": "art"}),
        ("cursor", {"cursor": "c"}),
    ]:
        refusal = await agent.refused("invalid_arguments", "get_suggested_follows", **arguments)
        assert refusal["argument"] == argument


async def test_trends(agent, rig):
    assert (await agent.refused("upstream_not_implemented", "get_trends"))["http_status"] == 501

    topic = {"topic": "tea", "displayName": "Tea time", "link": "/profile/trends.test/feed/1"}
    trend = topic | {
        "startedAt": "2026-01-31T08:00:00Z",
        "postCount": 12,
        "status": "hot",
        "actors": [{"did": "did:plc:bob", "handle": "bob.test"}],
    }
    serve(rig, "unspecced.getTrends", {"trends": [trend]})
    assert (await agent.call("get_trends", limit=5)).text == (
        '1. "Tea time"\n12 posts; status: hot; since: 2026-01-31T08:00:00Z\n'
        "posting about it: @bob.test\nlink: https://bsky.app/profile/trends.test/feed/1"
    )
    assert asked(rig, "unspecced.getTrends") == {"limit": 5}

    elsewhere = {"topic": "cake", "link": ".example.com/"}
    serve(rig, "unspecced.getTrendingTopics", {"topics": [topic], "suggested": [elsewhere]})
    topics = await agent.call("get_trends", kind="topics")
    assert topics["items"][0]["topic"] == "tea" and topics["suggested"][0]["web_url"] is None
    assert topics.text.endswith('Also suggested:\n\n1. "cake"')
    assert asked(rig, "unspecced.getTrendingTopics") == {"limit": 20}


async def test_a_malformed_item_is_marked_in_place(agent, rig):
    sound = {"uri": "at://did:plc:bob/a.b.c/d", "topic": "tea", "subject": {"did": "did:plc:bob"}}
    for tool, arguments, method, key in [
        ("get_lists", {}, "getLists", "lists"),
        ("get_list", {"uri": "at://did:plc:bob/app.bsky.graph.list/a"}, "getList", "items"),
        ("get_starter_packs", {}, "getActorStarterPacks", "starterPacks"),
        ("search_feeds", {}, "getPopularFeedGenerators", "feeds"),
        ("get_trends", {}, "getTrends", "trends"),
    ]:
        rig.proxy.on(method, answer(200, {key: [7, {"uri": 7}, sound], "list": sound}))
        items = (await agent.call(tool, **arguments))["items"]
        assert [item.get("unreadable") for item in items] == [True, True, None]


@given(
    st.text(st.sampled_from('\n\r\u2028\x85\u202e"\u201d\\ a'), min_size=1) | st.text(min_size=1)
)
def test_a_makers_words_never_add_a_line(words):
    def shown(listing, text):
        maker = {"did": text, "handle": text, "displayName": text}
        view = dict.fromkeys(
            ("uri", "cid", "name", "displayName", "description", "topic", "category"), text
        ) | {
            "link": f"/{text}",
            "creator": maker,
            "actors": [maker],
            "labels": [{"val": text}],
            "listItemsSample": [{"subject": maker}],
            "record": {
                "name": text,
                "description": text,
                "list": text,
                "feeds": [{"uri": text, "displayName": text}],
            },
        }
        return listing.render(listing.summarise(BLUESKY, view))

    for listing in (LISTS, STARTER_PACKS, FEEDS, TRENDS):
        text = shown(listing, words)
        assert len(text.splitlines()) == len(shown(listing, "plain").splitlines())
        assert defuse(text) == text
