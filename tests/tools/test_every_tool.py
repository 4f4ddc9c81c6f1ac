"""
The TypeScript client holds a result of every tool, and its errors, to the output schema.

A tool that the tour does not name is called at its end, with its required arguments taken by name
from `Scene.arguments`. If that will not do, write `async def visit_<tool>(call, scene)` in any
test module under this directory.
"""

import re
from pathlib import Path
from runpy import run_path

from attrs import define, field

from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from at_mcp.toolkit.receipt_text import receipt_text
from at_mcp.util.escaping import quote
from support.judges import TypeScriptClient
from support.lexicon_stubs import serve
from support.pictures import swatch
from support.proxy import answer


def check_compact_receipt(tool, receipt, arguments):
    text = receipt_text(load_network("bluesky"), tool, receipt, arguments, None)
    assert text.count("\n") <= 1 and "bafyrei" not in text, text
    assert all(quote(receipt[name]) in text for name in ("note", "warning") if receipt.get(name))


@define
class Tour:
    client: TypeScriptClient
    visited: set = field(factory=set)

    async def __call__(self, tool, /, **arguments):
        result = await self.client.attempt(tool, **arguments)
        assert not result.is_error, (tool, result.text)
        assert (result.data is not None) == ("outputSchema" in self.client.listed[tool])
        assert "ignored" not in (result.data or {}), tool
        # An empty page would put little of its schema to the test.
        assert (result.data or {}).get("items") != [], tool
        if not CATALOGUE.tools[tool].read_only:
            check_compact_receipt(tool, result.data, arguments)
        self.visited.add(tool)
        return result

    async def each(self, tools, /, **arguments):
        for tool in tools.split():
            await self(tool, **arguments)


@define
class Scene:
    """`post` is my own, which Bob has liked, reposted, quoted and answered. He follows me."""

    rig: object
    me: object
    bob: object
    post: str

    @property
    def arguments(self):
        me, bob = self.me, self.bob
        single = {"actor": me.did, "uri": self.post, "query": bob.handle}
        return single | {"actors": [me.did, bob.handle], "uris": [self.post]}


def own_visits():
    visits = {}
    for path in Path(__file__).parent.rglob("test_*.py"):
        if path != Path(__file__) and (tools := re.findall(r"def visit_(\w+)", path.read_text())):
            module = run_path(path)
            visits |= {tool: module[f"visit_{tool}"] for tool in tools}
    return visits


async def visit_the_rest(call, scene):
    visits = own_visits()
    for tool, listed in call.client.listed.items():
        if tool in call.visited:
            continue
        if tool in visits:
            await visits[tool](call, scene)
        else:
            required = listed["inputSchema"].get("required", [])
            assert scene.arguments.keys() >= {*required}, f"write visit_{tool} beside its tests"
            await call(tool, **{name: scene.arguments[name] for name in required})


async def start_tour(rig, kind, person=None):
    rig.configure(media_dir=rig.directory, limits="messages=start")
    person = rig.add(person=person or rig.network.person().permit_messages())
    await rig.start()
    server = {"url": rig.url, "headers": {"authorization": f"Bearer {rig.grant(messages=True)}"}}
    return person, Tour(await TypeScriptClient.connect(rig, kind, server))


async def publish(call, network, me, bob, carol):
    """Returns the URIs of my post and of Bob's answer."""
    theirs = bob.post("tea?")
    receipt = await call("post", text=f"#tea @{bob.handle}", images=[swatch()], quote=theirs["uri"])
    mine = {"uri": receipt["uri"], "cid": receipt["cid"]}
    answered = bob.reply(mine, "yes")["uri"]
    quoting = bob.post("look", embed={"$type": "app.bsky.embed.record", "record": mine})["uri"]
    for collection in ("like", "repost"):
        bob.create(f"app.bsky.feed.{collection}", subject=mine)
    for follower, followed in [(bob, me), (bob, carol), (me, bob)]:
        follower.follow(followed)
    network.settle()
    await call("reply", uri=answered, text="good", link={"url": "https://example.com/"})
    thread = await call("post_thread", posts=[{"text": "one"}, {"text": "two"}])
    await call("delete_post", uri=thread["posts"][1]["uri"])
    await call.each("hide_reply unhide_reply", uri=answered)
    await call.each("detach_quote reattach_quote", uri=quoting)
    await call("set_post_interactions", uri=mine["uri"], reply_rule=["following"])
    await call.each("like repost bookmark", uri=answered)
    await call("pin_post", uri=mine["uri"])
    await call("update_profile", display_name="Me", website="https://example.com", labels=["bot"])
    await call("set_status", kind="live", url="https://example.com/live")
    network.settle()
    return mine["uri"], answered


async def read(call, me, bob, carol):
    await call.each("identity_status get_timeline get_bookmarks get_profile")
    await call.each("get_notifications get_unread_count update_seen")
    await call.each("get_author_feed get_actor_likes get_followers get_follows", actor=me.did)
    await call("get_known_followers", actor=carol.did)
    await call("search_posts", query=bob.handle)
    await call("search_actors", query=bob.handle)
    inbox = await call("get_inbox", wait_seconds=10)
    await call("ack_inbox", ids=[item["id"] for item in inbox["items"]])


async def curate_and_discover(call, rig, network, me, bob):
    feed = network.services["feed_uri"]
    made = (await call("create_list", name="Tea", purpose="curate"))["uri"]
    await call("update_list", uri=made, description="Drinkers")
    await call("add_to_list", list=made, actor=bob.did)
    pack = (await call("create_starter_pack", name="Tea", actors=[bob.did], feeds=[feed]))["uri"]
    await call("update_starter_pack", uri=pack, description="Start here")
    network.settle()
    await call("get_list", uri=made)
    await call("get_list_feed", list=made)
    await call("get_starter_pack", uri=pack)
    await call.each("get_lists get_starter_packs", contains=bob.did)

    await call("get_feed", feed=feed, limit=3)
    await call("get_feed_info", uris=[feed])
    await call("get_actor_feeds", actor=feed.split("/")[2])
    await call.each("get_suggested_feeds search_feeds")
    await call.each("save_feed unsave_feed", uri=feed)
    view = me.query("app.bsky.graph.getStarterPack", starterPack=pack)["starterPack"]
    serve(rig, "unspecced.getSuggestedStarterPacks", {"starterPacks": [view]})
    actors = [{"did": bob.did, "handle": bob.handle}]
    serve(rig, "actor.getSuggestions", {"actors": actors})
    trend = {"topic": "tea", "displayName": "Tea", "link": "/", "postCount": 1, "actors": actors}
    serve(rig, "unspecced.getTrends", {"trends": [trend | {"startedAt": "2026-01-31T08:00:00Z"}]})
    await call.each("get_suggested_starter_packs get_trends")
    await call("get_suggested_follows", context="browse")

    await call("remove_from_list", list=made, actor=bob.did)
    await call("delete_list", uri=made)
    await call("delete_starter_pack", uri=pack)


async def settle_preferences(call, rig, network, bob, post):
    labeler = network.services["labeler_did"]
    labelling = network.person()
    labelling.create("app.bsky.labeler.service", "self", policies={"labelValues": ["spam"]})
    service = network.services["feedgen_did"]
    feed = bob.create(
        "app.bsky.feed.generator", "tea", did=service, displayName="Tea", acceptsInteractions=True
    )
    network.settle()
    await call("subscribe_labeler", actor=labelling.did)
    await call("set_label_visibility", label="porn", visibility="hide")
    await call("mute_word", value="coffee", duration="24h")
    await call("set_preference", kind="interests", tags=["tea"])
    await call.each("get_labelers get_preferences")
    await call("unmute_word", value="coffee")
    await call("unsubscribe_labeler", actor=labelling.did)
    await call("subscribe_to_activity", actor=bob.did, posts=True, replies=False)
    await call("set_notification_setting", reason="like", push=False)
    draft = await call("save_draft", text="later")
    network.settle()
    await call.each("get_notification_settings get_activity_subscriptions get_drafts")
    await call("delete_draft", id=draft["id"])
    await call("report", subject=post, reason="spam", labeler=labeler)
    rig.proxy.on("sendInteractions", answer(200))
    await call("feed_feedback", feed=feed["uri"], uri=post, kind="show_less")


async def moderate_and_undo(call, network, bob, carol, post):
    lists = [
        bob.create("app.bsky.graph.list", name=kind, purpose=f"app.bsky.graph.defs#{kind}")["uri"]
        for kind in ("modlist", "referencelist")
    ]
    network.settle()
    await call.each("unlike unrepost unbookmark mute_thread unmute_thread", uri=post)
    await call("unpin_post")
    await call("unfollow", uri=(await call("follow", actor=carol.did))["uri"])
    await call("set_list_opt_out", list=lists[1], opted_out=True)
    await call.each("mute_list block_list", uri=lists[0])
    await call("mute", actor=bob.did)
    blocked = await call("block", actor=carol.did)
    network.settle()
    await call.each("get_mutes get_blocks")
    await call("get_moderation_lists", kind="blocked")
    await call.each("unmute_list unblock_list", uri=lists[0])
    await call("unmute", actor=bob.did)
    await call("unblock", uri=blocked["uri"])


async def converse(call, me, bob):
    message = {"actor": bob.handle, "message": bob.message(me, "tea?")["id"]}
    await call.each("react_to_message unreact_to_message", **message, emoji="🍵")
    await call("get_conversations")
    await call.each("get_messages accept_conversation mark_conversation_read", actor=bob.did)
    await call.each("mute_conversation unmute_conversation", actor=bob.did)
    await call("delete_message", **message)
    await call("leave_conversation", actor=bob.did)


async def visit_delve(scene, visited):
    """Adds to the tools `visited`."""
    rig, me = scene.rig, scene.me
    await rig.stop()
    rig.configure(state_dir=rig.directory / "delve")
    rig.describe_network(namespace="town.delve")
    _, call = await start_tour(rig, "auto", me)
    call.visited = visited
    membership = {"did": me.did, "status": "active", "joined": True, "suspended": False}
    rig.proxy.on("getMembership", answer(200, {"enabled": True, "membership": membership}))
    rig.proxy.on("getCodes", answer(200, {"codes": [{"code": "town-a", "available": 1}]}))
    await call.each("get_membership get_invite_codes")
    await visit_the_rest(call, scene)


async def test_a_result_of_every_tool_fits_its_schema(rig, network, bob, carol):
    me, call = await start_tour(rig, "auto")
    mine, theirs = await publish(call, network, me, bob, carol)
    await read(call, me, bob, carol)
    await converse(call, me, bob)
    await curate_and_discover(call, rig, network, me, bob)
    await settle_preferences(call, rig, network, bob, theirs)
    await moderate_and_undo(call, network, bob, carol, theirs)
    network.settle()
    await visit_the_rest(call, scene := Scene(rig, me, bob, mine))
    await visit_delve(scene, call.visited)
    assert call.visited == CATALOGUE.tools.keys()


async def test_errors_pass_a_client_that_holds_them_to_the_schema(rig, network, bob):
    rig.configure(write_limit=1)
    # Version 1 checks the structure of a failed call too.
    me, call = await start_tour(rig, "sdk")
    post = await call("post", text="the only one")
    other = bob.post("another")
    network.settle()
    rig.proxy.on("getTimeline", answer(429, {"error": "Slow"}, {"retry-after": 9}))
    rig.proxy.on("muteActor", answer(502))
    for code, tool, arguments in [
        ("write_quota_exhausted", "post", {"text": "one too many"}),
        ("upstream_rate_limited", "get_timeline", {}),
        ("write_outcome_unknown", "mute", {"actor": bob.did}),
        ("handle_not_resolved", "get_profile", {"actor": 5}),
        ("not_found", "get_record", {"uri": f"at://{me.did}/app.bsky.feed.post/3kaaaaaaaaaa2"}),
        ("subject_cid_mismatch", "like", {"uri": post["uri"], "cid": other["cid"]}),
        *(("invalid_arguments", tool, {}) for tool in ("get_thread", "update_list", "report")),
    ]:
        result = await call.client.attempt(tool, **arguments)
        assert result.is_error and result["code"] == code, result.text
        assert result.text.startswith(f"{code}: {result['message']}")
