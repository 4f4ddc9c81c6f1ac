"""Undo, on the reference servers. The person is the account's owner, using another client."""

import json
from concurrent.futures import ThreadPoolExecutor
from operator import call

import pytest

from at_mcp.admin.undo.running import ROUND_SECONDS
from at_mcp.errors import CallError, SetupError
from at_mcp.service import CATALOGUE
from support.clips import make_clip
from support.pictures import swatch
from support.processes import at_mcp
from support.proxy import answer, lose_answer

PROFILE = "app.bsky.actor.profile"


async def plan(rig, **which):
    return await rig.daemon.operations.ask("undo", name="agent", **(which or {"since": "1h"}))


async def undo(rig, **which):
    """Plan and run. Returns every step as it ended."""
    which = which or {"since": "1h"}
    result = await plan(rig, **which)
    steps = {step["step"]: step for step in result["steps"]}
    while result["plan"]:
        result = await plan(rig, **which, confirmed=result["plan"])
        assert result["problem"] is None
        steps |= {step["step"]: step for step in result["steps"]}
    return list(steps.values())


def states(steps):
    return [(step["tool"], step["state"]) for step in steps]


async def newest(rig):
    return (await rig.daemon.operations.ask("activity", name="agent", limit=1))["activity"][0]["id"]


def edit(person, uri, **fields):
    *_, collection, rkey = uri.split("/")
    where = {"repo": person.did, "collection": collection, "rkey": rkey}
    value = person.query("com.atproto.repo.getRecord", **where)["value"]
    person.procedure("com.atproto.repo.putRecord", **where, record=value | fields)


def holdings(me):
    """A way to read each part of what the account holds, public and private; the cheapest first."""

    def bsky(method, name):
        return me.query(f"app.bsky.{method}")[name]

    def records():
        found = {}
        for name in me.query("com.atproto.repo.describeRepo", repo=me.did)["collections"]:
            page = me.query("com.atproto.repo.listRecords", repo=me.did, collection=name, limit=100)
            assert len(page["records"]) < 100
            found |= {each["uri"]: each["cid"] for each in page["records"]}
        return found

    return {
        "preferences": lambda: sorted(map(json.dumps, bsky("actor.getPreferences", "preferences"))),
        "records": records,
        "mutes": lambda: {each["did"] for each in bsky("graph.getMutes", "mutes")},
        "list mutes": lambda: {each["uri"] for each in bsky("graph.getListMutes", "lists")},
        "bookmarks": lambda: [it["subject"] for it in bsky("bookmark.getBookmarks", "bookmarks")],
        "drafts": lambda: sorted(
            json.dumps(it["draft"]) for it in bsky("draft.getDrafts", "drafts")
        ),
        "notifications": lambda: bsky("notification.getPreferences", "preferences"),
        "subscriptions": lambda: len(
            bsky("notification.listActivitySubscriptions", "subscriptions")
        ),
    }


def everything(me, parts=None):
    me.network.settle()
    parts = parts or holdings(me)
    with ThreadPoolExecutor(len(parts)) as pool:
        return dict(zip(parts, pool.map(call, parts.values()), strict=True))


async def test_every_write_tool_is_undone_or_named_as_impossible(rig, network, bob, carol):
    rig.configure(media_dir=rig.directory, limits="messages=reply")
    me = rig.add(person=network.person().permit_messages().allow_incoming())
    await rig.start()
    agent, feed = await rig.client(messages=True), network.services["feed_uri"]
    mine, spare, theirs = me.post("mine"), me.post("spare")["uri"], bob.post("theirs")["uri"]
    reply = bob.reply(mine, "answer")["uri"]
    quote = bob.post("look", embed={"$type": "app.bsky.embed.record", "record": mine})["uri"]
    me.follow(bob)
    carol.create("app.bsky.labeler.service", "self", policies={"labelValues": ["spam"]})
    service = network.services["feedgen_did"]
    listening = bob.create(
        "app.bsky.feed.generator", "tea", did=service, displayName="Tea", acceptsInteractions=True
    )["uri"]
    mods, reference = (
        bob.create("app.bsky.graph.list", name=kind, purpose=f"app.bsky.graph.defs#{kind}")["uri"]
        for kind in ("modlist", "referencelist")
    )
    network.settle()
    rig.proxy.on("sendInteractions", answer(200))

    def thread_muted():
        [view] = me.query("app.bsky.feed.getPosts", uris=[theirs])["posts"] or [{"viewer": {}}]
        return bool(view["viewer"].get("threadMuted"))

    def reactions(conversation):
        said = me.messages(conversation)
        return [[each["value"] for each in message.get("reactions", ())] for message in said]

    def conversations():
        return [(each["muted"], reactions(each["id"])) for each in me.chat("listConvos")["convos"]]

    parts = holdings(me) | {"thread muted": thread_muted, "conversations": conversations}
    walked, restored = {}, None

    async def walk(tool, keep=False, **arguments):
        """Call it and undo it; then, to set the scene for the next, maybe call it again."""
        nonlocal restored
        before, last = restored or everything(me, parts), walked and await newest(rig)
        await agent.call(tool, **arguments)
        network.settle()
        changed = any(read() != before[name] for name, read in parts.items())
        ids = range(await newest(rig), last or 0, -1)
        steps = [step for id in ids for step in await undo(rig, id=id)]
        [walked[tool]] = {step["state"] for step in steps}
        if walked[tool] == "done":
            assert changed and everything(me, parts) == before, tool
        else:
            assert all(step["reason"] for step in steps), tool
        restored = before if walked[tool] == "done" and not keep else None
        return await agent.call(tool, **arguments) if keep else None

    async def pair(tools, **arguments):
        first, second = tools.split()
        await walk(first, keep=True, **arguments)
        await walk(second, **arguments)

    await walk("post", text="hello", images=[swatch()])
    await walk("reply", uri=theirs, text="hello")
    await walk("post_thread", posts=[{"text": "one"}, {"text": "two"}])
    await walk("delete_post", uri=spare)
    for tools in ("like unlike", "repost unrepost", "bookmark unbookmark"):
        await pair(tools, uri=theirs)
    await pair("mute_thread unmute_thread", uri=theirs)
    await pair("hide_reply unhide_reply", uri=reply)
    await pair("detach_quote reattach_quote", uri=quote)
    await walk("set_post_interactions", uri=mine["uri"], reply_rule=["following"])
    await walk("update_profile", display_name="Else", avatar=swatch(), labels=["bot"])
    await walk("pin_post", keep=True, uri=mine["uri"])
    await walk("unpin_post")
    await walk("set_status", kind="live", url="https://example.com/live")
    await pair("subscribe_labeler unsubscribe_labeler", actor=carol.did)
    for tools in ("follow unfollow", "mute unmute", "block unblock"):
        await pair(tools, actor=carol.did)
    for tools in ("mute_list unmute_list", "block_list unblock_list"):
        await pair(tools, uri=mods)
    await walk("set_list_opt_out", list=reference, opted_out=True)
    made = (await walk("create_list", keep=True, name="Tea", purpose="curate"))["uri"]
    await walk("update_list", uri=made, description=f"with @{bob.handle}")
    await pair("add_to_list remove_from_list", list=made, actor=bob.did)
    await walk("delete_list", uri=made)
    pack = (await walk("create_starter_pack", keep=True, name="Tea", actors=[bob.did]))["uri"]
    await walk("update_starter_pack", uri=pack, feeds=[feed])
    await walk("delete_starter_pack", uri=pack)
    await pair("save_feed unsave_feed", uri=feed)
    await pair("mute_word unmute_word", value="coffee")
    await walk("set_label_visibility", label="nudity", visibility="hide")
    await walk("set_preference", kind="interests", tags=["tea"])
    await walk("set_notification_setting", reason="like", push=False)
    await walk("subscribe_to_activity", actor=bob.did, posts=True, replies=False)
    draft = (await walk("save_draft", keep=True, text="later"))["id"]
    await walk("save_draft", id=draft, text="sooner")
    await walk("delete_draft", id=draft)
    await walk("report", subject=theirs, reason="spam", labeler=network.services["labeler_did"])
    await walk("feed_feedback", feed=listening, uri=theirs, kind="show_less")
    await walk("update_seen")
    await walk(
        "ack_inbox", ids=[(await agent.call("get_inbox", wait_seconds=10))["items"][0]["id"]]
    )
    make_clip(rig.directory / "clip.mp4")
    await walk("upload_video", path="clip.mp4")
    dave = network.person()
    message = dave.message(me, "tea?")["id"]
    await walk("accept_conversation", actor=dave.did)
    await walk("mark_conversation_read", actor=dave.did)
    await walk("send_message", actor=dave.did, text="yes")
    await pair("mute_conversation unmute_conversation", actor=dave.did)
    await pair("react_to_message unreact_to_message", actor=dave.did, message=message, emoji="🍵")
    await walk("delete_message", actor=dave.did, message=message)
    await walk("leave_conversation", actor=dave.did)

    assert walked.keys() == {name for name, tool in CATALOGUE.tools.items() if not tool.read_only}
    assert {tool: state for tool, state in walked.items() if state != "done"} == dict.fromkeys(
        (
            *("delete_post", "unrepost", "report", "feed_feedback", "update_seen", "ack_inbox"),
            *("upload_video", "accept_conversation", "mark_conversation_read", "send_message"),
            *("delete_message", "leave_conversation"),
        ),
        "impossible",
    )


async def test_a_persons_work_survives(rig, agent, network, bob, carol):
    me, operator = agent.person, rig.daemon.operations
    profile = me.create(PROFILE, "self", displayName="Mine", description="old")["uri"]
    followed, theirs = me.follow(bob), bob.post("theirs")["uri"]
    network.settle()
    await agent.call("follow", actor=bob.did)
    await operator.ask("call", name="agent", tool="like", arguments={"uri": theirs})
    for name in ("First", "Second", "First"):
        await agent.call("update_profile", display_name=name, description=f"by {name}")
    edit(me, profile, description="by Second")
    edit(me, (await agent.call("post", text="draft"))["uri"], text="corrected")
    made = (await agent.call("create_list", name="Tea", purpose="curate"))["uri"]
    await agent.call("add_to_list", list=made, actor=bob.did)
    member = me.create("app.bsky.graph.listitem", list=made, subject=carol.did)
    await agent.call("mute_word", value="coffee")
    await operator.ask("call", name="agent", tool="mute_word", arguments={"value": "cocoa"})
    for tool in ("follow", "unfollow", "mute", "unmute"):
        await agent.call(tool, actor=carol.did)
        network.settle()
    me.procedure("app.bsky.graph.muteActor", actor=carol.did)
    before = everything(me)

    planned = await plan(rig)
    assert everything(me) == before
    steps = await undo(rig)

    assert [step["state"].replace("done", "planned") for step in steps] == [
        step["state"] for step in planned["steps"]
    ]
    assert states(steps) == [
        *((tool, "left") for tool in ("unmute", "mute", "unfollow", "follow")),
        *(("mute_word", "done"), ("add_to_list", "done"), ("create_list", "left")),
        *(("post", "left"), *[("update_profile", "done")] * 3),
    ]
    [kept] = me.records(PROFILE)
    assert (kept["value"]["displayName"], kept["value"]["description"]) == ("Mine", "by Second")
    after = everything(me)
    assert before["records"].keys() - after["records"].keys() == {
        uri for uri in before["records"] if ".listitem/" in uri and uri != member["uri"]
    }
    assert followed["uri"] in after["records"] and after["mutes"] == {carol.did}
    assert "cocoa" in str(after["preferences"]) and "coffee" not in str(after["preferences"])
    assert "done" not in dict(states(await undo(rig))).values() and everything(me) == after


async def test_a_replaced_picture_is_named_and_the_rest_restored(rig, agent):
    me = agent.person
    await rig.daemon.operations.ask(
        "call",
        name="agent",
        tool="update_profile",
        arguments={"display_name": "Mine", "avatar": swatch()},
    )
    await agent.call("update_profile", display_name="Else", avatar=swatch(size=(9, 9)))
    [step] = await undo(rig)
    [profile] = me.records(PROFILE)
    assert step["state"] == "done" and "old avatar cannot come back" in step["reason"]
    assert profile["value"]["displayName"] == "Mine" and "avatar" not in profile["value"]


async def test_a_record_edited_as_it_is_deleted_stays(rig, agent):
    uri = (await agent.call("post", text="draft"))["uri"]

    async def edit_first(exchange):
        edit(agent.person, uri, text="corrected")
        exchange.respond(*await exchange.forward())

    rig.proxy.on("deleteRecord", edit_first)
    assert states(await undo(rig)) == [("post", "failed")]
    assert agent.person.texts() == ["corrected"]


async def test_only_the_confirmed_plan_runs_in_rounds_and_through_failures(rig, agent):
    for number in range(12):
        await agent.call("post", text=f"post {number}")
    confirmed = (await plan(rig))["plan"]
    assert not rig.proxy.seen("getRecord")
    await agent.call("post", text="after the plan")

    async def slowly(exchange):
        rig.clock.skip(ROUND_SECONDS)
        exchange.respond(*await exchange.forward())

    async def go_on(fault):
        nonlocal confirmed
        rig.proxy.on("deleteRecord", fault)
        result = await plan(rig, since="1h", confirmed=confirmed)
        confirmed = result["plan"]
        return result["remaining"], bool(result["problem"]), result["retry_after"]

    assert await go_on(slowly) == (11, False, None)
    assert agent.person.texts()[-2:] == ["post 10", "after the plan"]
    assert await go_on(lose_answer) == (11, True, None)
    assert await go_on(answer(429, {"error": "Slow"}, {"retry-after": 9})) == (10, True, 9)
    rig.clock.skip(10)
    await rig.restart()
    assert (await plan(rig, since="1h", confirmed=confirmed))["remaining"] == 0
    assert agent.person.texts() == ["after the plan"]


async def test_from_disconnected_through_paused_to_undone_past_the_budgets(rig, agent, bob):
    me, ask = agent.person, rig.daemon.operations.ask
    other = await rig.client(name="Other")
    await agent.call("post", text="kept")
    for text in ("one", "two"):
        await other.call("post", text=text)
    await ask("limits", name="agent", changes={"deletes": "1/day"})
    await ask("disconnect", name="agent")
    with pytest.raises(CallError, match="pause agent, then at-mcp reconnect agent"):
        await plan(rig)
    await ask("pause", name="agent")
    await ask("reconnect", name="agent")
    await other.refused("account_paused", "follow", actor=bob.did)
    with pytest.raises(SetupError, match="No grant"):
        await plan(rig, since="1h", grant="another")

    assert states(await undo(rig, since="1h", grant="other")) == [("post", "done")] * 2
    assert me.texts() == ["kept"]
    [own] = await undo(rig, id=await newest(rig))
    assert (own["state"], own["reason"]) == ("left", "That was an undo.")


async def test_the_command_with_the_daemon_and_without(rig, agent):
    for text in ("one", "two"):
        await agent.call("post", text=text)
    shown = await at_mcp(rig, "undo", "agent", "--since", "1h")
    assert "2 to undo." in shown.out and "add --yes" in shown.out
    await at_mcp(rig, "undo", "agent", await newest(rig), "--yes")
    assert agent.person.texts() == ["one"]
    assert "Give either" in (await at_mcp(rig, "undo", "agent", "--yes", code=1)).err
    await rig.stop()
    done = await at_mcp(rig, "undo", "agent", "--since", " 1h ", "--yes", "--json")
    assert states(done.json["steps"]) == [("post", "done")] and agent.person.texts() == []


async def test_a_persons_follow_comes_back_once_however_it_was_juggled(rig, agent, bob, carol):
    me = agent.person
    me.follow(bob)
    me.follow(carol)
    await agent.call("unfollow", actor=bob.did)
    await agent.call("follow", actor=bob.did)
    await agent.call("unfollow", actor=carol.did)
    me.follow(carol)
    await agent.call("unfollow", actor=carol.did)

    planned = [step["state"] for step in (await plan(rig))["steps"]]
    steps = await undo(rig)

    followed = [each["value"]["subject"] for each in me.records("app.bsky.graph.follow")]
    assert sorted(followed) == sorted([bob.did, carol.did])
    assert [step["state"] for step in steps] == ["done", "left", "done", "done"]
    assert planned == ["planned", "left", "planned", "planned"]
