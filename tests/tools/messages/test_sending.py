"""send_message, through the reference PDS to the chat stand-in."""

import pytest

from at_mcp.store.journal import DOUBT_LIFETIME
from support.proxy import answer, lose_answer

SEND = "send_message"


async def visit_send_message(call, scene):
    await call(SEND, actor=scene.bob.did, text=f"@{scene.bob.handle}", dry_run=True)
    await call(SEND, actor=scene.bob.did, text="hello", post=scene.post)


async def test_a_message_carries_links_a_post_and_an_answer_to_one_or_a_group(rig, bob, carol):
    rig.configure(limits="messages=start")
    me = rig.add(person=rig.network.person().permit_messages())
    for each in (me, bob.permit_messages()):
        each.allow_incoming("all")
    await rig.start()
    agent = await rig.client(messages=True)
    post = carol.post("look")["uri"]
    rig.network.settle()
    words = {"text": f"é @{carol.handle} @nobody.test https://example.com/a", "post": post}

    preview = await agent.call(SEND, actor=bob.handle, dry_run=True, **words)
    assert preview["conversation"] is None and f"is {carol.did}" in preview.text
    assert not rig.proxy.seen("getConvoForMembers") + rig.proxy.seen("sendMessage")

    asked = bob.message(me, "seen this?")
    rig.proxy.on("sendMessage", lose_answer)
    receipt = await agent.call(SEND, actor=bob.handle, reply_to=asked["id"], **words)
    got = bob.messages(me)[-1]
    assert (got["id"], got["replyTo"]["id"]) == (receipt["id"], asked["id"])
    assert got["embed"]["record"]["uri"] == post
    features = [each["features"][0] for each in got["facets"]]
    assert [it.get("did") or it["uri"] for it in features] == [carol.did, "https://example.com/a"]
    assert receipt["unresolved_mentions"] == ["nobody.test"]

    group = bob.chat("group.createGroup", name="Tea", members=[me.did])["convo"]["id"]
    assert (await agent.call(SEND, conversation=group, text="all"))["actor"] is None
    assert bob.messages(group)[-1]["text"] == "all"

    for wrong in [
        {},
        {"actor": me.handle},
        {"actor": bob.did, "conversation": group},
        {"actor": bob.did, "text": " \n"},
        {"actor": bob.did, "text": "é" * 1001},
    ]:
        await agent.refused("invalid_arguments", SEND, **{"text": "no"} | wrong)
    await agent.refused("not_found", SEND, conversation="none", text="no")
    await agent.refused("not_found", SEND, conversation=group, text="no", reply_to=asked["id"])
    await agent.refused("secret_in_text", SEND, actor=bob.did, text=me.app_password)
    assert len(bob.messages(me)) == 2


@pytest.mark.parametrize("erasure", ["delete_message", "leave_conversation", "another client"])
async def test_a_message_erased_from_our_own_copy_is_not_sent_again(rig, bob, erasure):
    rig.configure(limits="messages=start")
    me = rig.add(person=rig.network.person().permit_messages())
    bob.permit_messages().allow_incoming("all")
    await rig.start()
    token = rig.grant(messages=True)
    agent, once = await rig.client(token), {"actor": bob.did, "text": "once"}
    if erasure == "delete_message":
        await agent.call(SEND, actor=bob.did, text="before")

    async def unseen(exchange):
        rig.proxy.on("getMessages", answer(503))
        await lose_answer(exchange)

    rig.proxy.on("sendMessage", unseen)
    conversation = (await agent.refused("write_outcome_unknown", SEND, **once))["conversation"]
    if erasure == "another client":
        me.chat("leaveConvo", convoId=conversation)
    else:
        named = {"message": bob.messages(me)[-1]["id"]} if erasure == "delete_message" else {}
        await agent.call(erasure, conversation=conversation, **named)
    rig.clock.skip(DOUBT_LIFETIME)

    repeat = await (await rig.client(token)).refused("write_outcome_unknown", SEND, **once)

    assert "change its text" in repeat.text
    assert [each["text"] for each in bob.messages(me)].count("once") == 1
