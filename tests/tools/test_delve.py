"""delve as a value: the reference servers, behind a proxy that renames its namespace."""

import pytest_twisted

from at_mcp.protocol.network import load_network
from support.proxy import answer


@pytest_twisted.async_fixture()
async def resident(rig):
    delve = load_network("delve")
    keys = ("name", "label", "namespace", "web", "post_graphemes", "appview_keeps_preferences")
    rig.describe_network(
        **{key: getattr(delve, key) for key in keys}, not_served=sorted(delve.not_served)
    )
    return await rig.agent()


async def test_reads_speak_only_delves_namespace(resident, rig, network, bob):
    me = resident.person
    post = bob.post(f"hello from {bob.handle}")
    me.create("app.bsky.feed.like", subject=post)
    me.follow(bob)
    me.procedure("app.bsky.bookmark.createBookmark", **post)
    made = bob.create("app.bsky.graph.list", name="Town", purpose="app.bsky.graph.defs#modlist")
    bob.create("app.bsky.graph.listitem", list=made["uri"], subject=me.did)
    network.settle()
    key = post["uri"].rpartition("/")[2]
    link = f"https://delve.town/profile/{bob.handle}/post/{key}"

    for tool, arguments in [
        ("get_timeline", {}),
        ("get_bookmarks", {}),
        ("search_posts", {"query": bob.handle}),
    ]:
        [item] = (await resident.call(tool, **arguments))["items"]
        assert (item["uri"], item["web_url"]) == (
            f"at://{bob.did}/town.delve.feed.post/{key}",
            link,
        )
    assert (await resident.call("get_likes", uri=link))["items"][0]["did"] == me.did
    assert (await resident.call("get_record", uri=link))["value"]["$type"] == "town.delve.feed.post"
    [listed] = (await resident.call("get_lists", actor=f"delve.town/profile/{bob.handle}"))["items"]
    assert listed["purpose"] == "moderation"
    assert (await resident.call("get_list", uri=listed["web_url"]))["items"][0]["did"] == me.did

    for foreign in (post["uri"], link.replace("delve.town", "bsky.app")):
        await resident.refused("invalid_arguments", "get_likes", uri=foreign)
    assert not [each.target for each in rig.proxy.seen() if "app.bsky" in each.target]


async def test_what_delve_does_not_serve_is_unlisted_and_refused(resident, rig):
    assert "get_trends" not in await resident.tools()
    rig.proxy.clear()
    for tool, arguments, method in [
        ("get_trends", {}, "getTrends"),
        ("get_suggested_follows", {"context": "general"}, "getSuggestedUsers"),
        ("get_suggested_feeds", {"source": "unspecced"}, "getSuggestedFeeds"),
    ]:
        refusal = await resident.refused("not_served", tool, **arguments)
        assert refusal["method"] == f"town.delve.unspecced.{method}"
        assert "delve.town does not serve" in refusal.text
    assert not rig.proxy.seen()


async def test_membership_and_invite_codes(resident, rig, network):
    did = resident.person.did
    assert {"get_membership", "get_invite_codes"} <= (await resident.tools()).keys()
    method = "town.delve.membership.getMembership"
    joined = {"did": did, "status": "active", "joined": True, "suspended": False, "revision": 2}
    for standing in ({"enabled": True, "membership": joined}, {"enabled": True}):
        rig.proxy.on(method, answer(200, standing))
        assert (await resident.call("get_membership")).data == {"membership": None} | standing
    service = rig.proxy.seen(method)[0].headers["atproto-proxy"]
    assert service == f"{network.services['appview_did']}#bsky_appview"

    method, time = "town.delve.invitation.getCodes", "2026-01-31T08:00:00.000Z"
    code = {"code": "town-abcde", "available": 2, "uses": [{"usedBy": did, "usedAt": time}]}
    rig.proxy.on(method, answer(200, {"collection": "enabled", "codes": [code]}))
    codes = await resident.call("get_invite_codes")
    assert (codes["collection"], codes["count"]) == ("enabled", 1) and "town-abcde" in codes.text
    assert codes["items"][0]["uses"] == [{"used_by": did, "used_at": time}]
    [request] = rig.proxy.seen(method)
    assert request.parameters == {"includeUsed": ["true"], "createAvailable": ["true"]}


async def test_delves_own_tools_are_unlisted_and_refused_elsewhere(agent, rig):
    listed = await agent.tools()
    assert "get_trends" in listed and not listed.keys() & {"get_membership", "get_invite_codes"}
    rig.proxy.clear()
    await agent.refused("membership_not_supported", "get_membership")
    await agent.refused("invite_codes_not_supported", "get_invite_codes")
    assert not rig.proxy.seen()
