"""The activity holds what each write really did, however the call ended."""

import json

from at_mcp.store.activity import Activity
from support.processes import at_mcp
from support.proxy import Hold, answer, lose_answer
from support.rig import tool_call


async def rows(rig, **selection):
    """Oldest first."""
    answered = await rig.daemon.operations.ask("activity", name="agent", limit=99, **selection)
    return answered["activity"][::-1]


async def test_each_kind_of_write_keeps_what_it_made_and_what_it_replaced(rig, bob):
    rig.add()
    await rig.start()
    agent = await rig.client(name="night")
    thread = await agent.call(
        "post_thread", posts=[{"text": "one"}, {"text": "two"}], reply_rule=["nobody"]
    )
    follow = await agent.call("follow", actor=bob.handle)
    await agent.call("follow", actor=bob.did)
    await agent.call("unfollow", actor=bob.did)
    await agent.call("update_profile", display_name="First")
    await agent.call("update_profile", display_name="Second")
    await agent.call("mute_word", value="eels")
    rig.network.settle()
    await agent.call("mute", actor=bob.did)
    await agent.call("delete_post", uri=thread["posts"][1]["uri"])

    one, two, made, again, gone, _, renamed, word, mute, deleted = await rows(rig)
    for row, post in zip((one, two), thread["posts"], strict=True):
        effect = row["effects"][0]
        assert (effect["uri"], effect["cid"]) == (post["uri"], post["cid"])
        assert (row["text"], row["label"], row["kind"]) == (post["text"], "night", "posts")
    assert "threadgate" in one["effects"][1]["uri"] and two["target"] == one["subject"]
    assert (made["target"], made["effects"][0]["cid"]) == (bob.did, follow["cid"])
    assert (again["outcome"], again["effects"], again["kind"]) == ("unchanged", [], None)
    assert gone["effects"][0]["before"] == made["effects"][0]["after"]
    [edit] = renamed["effects"]
    assert (edit["action"], edit["before"]["displayName"]) == ("update", "First")
    [words] = word["effects"]
    assert words["before"] == [] and [each["items"][0]["value"] for each in words["after"]] == [
        "eels"
    ]
    assert (mute["target"], mute["effects"][0]["inverse"]) == (bob.did, "graph.unmuteActor")
    assert deleted["text"] == "two"
    did = (await rig.daemon.roster.named("agent")).did
    public = await Activity(rig.daemon.operations.runtime.database).public_posts(did, 9)
    assert [row.text for row in public] == ["one"]

    narrowed = "--grant", "Night", "--since", "1h", "--tool", "Update_Profile", "--limit", 1
    _, line, older = (await at_mcp(rig, "activity", "agent", *narrowed)).out.splitlines()
    assert 'by "night"; displayName was "First"' in line and str(renamed["id"]) in line.split()
    assert older == f"For older rows, add --before {renamed['id']}."


async def test_a_write_is_on_record_before_it_leaves_and_stays_unless_refused(rig, bob):
    agent = await rig.agent()
    held = rig.proxy.on("createRecord", Hold())
    calling = rig.post(rig.grant(), tool_call("follow", actor=bob.did))
    await held.arrived
    [in_flight] = await rows(rig)
    await held.release(lose_answer)
    await calling
    [record] = agent.person.records("app.bsky.graph.follow")
    [effect] = in_flight["effects"]
    assert (effect["uri"], effect["cid"], effect["confirmed"]) == (
        record["uri"],
        record["cid"],
        False,
    )
    assert (in_flight["outcome"], in_flight["target"]) == ("write_outcome_unknown", bob.did)
    assert [(row["id"], row["effects"]) for row in await rows(rig)] == [(in_flight["id"], [effect])]

    rig.proxy.on("createRecord", lose_answer)
    rig.proxy.on("getRecord", answer(502))
    await agent.refused("write_outcome_unknown", "post", text="once")
    receipt = await agent.call("post", text="once")
    rig.proxy.on("createRecord", answer(400, {"error": "InvalidRequest"}))
    await agent.refused("upstream_rejected", "post", text="never")
    doubt, repeat, refused = await rows(rig, tool="post")
    assert (doubt["effects"][0]["cid"], doubt["text"]) == (receipt["cid"], "once")
    assert (repeat["outcome"], repeat["effects"]) == ("unchanged", [])
    assert (refused["text"], refused["effects"], refused["kind"]) == ("never", [], None)


async def test_refusals_are_kept_without_secrets(rig):
    agent = await rig.agent()
    password, reader = agent.person.app_password, rig.grant(scope="read")
    for _ in range(3):
        assert (await rig.post(reader, tool_call("post", text=password))).code == 403
    await agent.refused("secret_in_text", "post", text=f"It is {password}")
    await agent.refused("invalid_arguments", "follow")
    await rig.daemon.operations.ask("pause", name="agent")
    await agent.refused("account_paused", "post", text="Buy now")

    kept = await rows(rig)
    assert [(row["outcome"], row["times"], row["text"]) for row in kept] == [
        ("out_of_scope", 3, None),
        ("secret_in_text", 1, None),
        ("invalid_arguments", 1, None),
        ("account_paused", 1, "Buy now"),
    ]
    assert password not in json.dumps(kept)


async def test_a_secret_that_a_write_replaces_is_not_kept(rig):
    agent = await rig.agent()
    me = agent.person
    leak = f"It is {me.app_password}"
    me.create("app.bsky.actor.profile", "self", description=leak)
    words = [{"value": leak, "targets": ["content"]}]
    muted = {"$type": "app.bsky.actor.defs#mutedWordsPref", "items": words}
    me.procedure("app.bsky.actor.putPreferences", preferences=[muted])
    draft = me.procedure("app.bsky.draft.createDraft", draft={"posts": [{"text": leak}]})
    rig.network.settle()
    await agent.call("delete_post", uri=me.post(leak)["uri"])
    await agent.call("update_profile", display_name="Else")
    await agent.call("mute_word", value="eels")
    await agent.call("save_draft", id=draft["id"], text="clean")

    assert me.app_password not in json.dumps(await rows(rig))
    plan = await rig.daemon.operations.ask("undo", name="agent", since="1h")
    assert [step["state"] for step in plan["steps"]] == ["impossible"] * 4
