"""A message is sent at most once, and only as the account's limits allow."""

import sqlite3
from contextlib import closing

import pytest
from twisted.internet.defer import gatherResults

from at_mcp.accounts import conversations
from at_mcp.store.journal import DOUBT_LIFETIME
from support.proxy import Hold, answer, bad_gateway_after_commit, drop_request, lose_answer, rewrite
from support.timing import until

SEND, UNKNOWN = "send_message", "write_outcome_unknown"


@pytest.fixture
def network(fake):
    return fake


async def start(rig, bob, limits="messages=start"):
    rig.configure(limits=limits)
    me = rig.add(person=rig.network.person().permit_messages())
    for each in (me, bob.permit_messages()):
        each.allow_incoming("all")
    await rig.start()
    token = rig.grant(messages=True)
    agent = await rig.client(token)
    agent.person, agent.token = me, token
    return agent


def received(bob, agent):
    me = agent.person
    return [each["text"] for each in bob.messages(me) if each["sender"]["did"] == me.did]


async def spent(agent):
    budgets = (await agent.call("identity_status"))["budgets"]
    return budgets["messages_sent"]["used"], budgets["conversations_started"]["used"]


def unseen(rig):
    """The next message lands, and neither its answer nor the read-back says so."""

    async def fault(exchange):
        rig.proxy.on("getMessages", answer(503))
        await lose_answer(exchange)

    rig.proxy.on("sendMessage", fault)


async def test_a_lost_answer_is_read_back_and_a_refused_token_costs_one_message(rig, bob):
    agent, ids = await start(rig, bob), []
    expired = answer(400, {"error": "ExpiredToken", "message": "Token has expired"})
    for fault in (lose_answer, bad_gateway_after_commit, rewrite(dict.clear), expired):
        rig.proxy.on("sendMessage", fault)
        if fault is expired:
            rig.proxy.on("getSession", expired)
        receipt = await agent.call(SEND, actor=bob.handle, text="same words")
        assert not receipt["unchanged"]
        ids.append(receipt["id"])

    assert [each["id"] for each in bob.messages(agent.person)] == ids
    assert await spent(agent) == (4, 1)


async def test_a_repeat_finds_its_message_however_it_names_the_recipient(rig, bob, monkeypatch):
    agent = await start(rig, bob, "messages=reply,messages_sent=1/day")
    conversation = bob.message(agent.person, "hello")["convoId"]
    unseen(rig)
    await agent.refused(UNKNOWN, SEND, conversation=conversation, text="one\ntwo")
    for n in range(7):
        bob.message(agent.person, f"chatter {n}")
    monkeypatch.setattr(conversations, "_PAGE", 2)
    rig.clock.skip(2 * DOUBT_LIFETIME)
    await rig.daemon.operations.ask("pause", name="agent")
    agent = await reconnected(rig, agent)
    again = {"actor": f"@{bob.handle}", "text": "one\r\ntwo\n", "idempotency_key": "k"}

    with monkeypatch.context() as patch:
        patch.setattr(conversations, "MAX_PAGES", 2)
        await agent.refused(UNKNOWN, SEND, **again)
    found = await agent.call(SEND, **again)
    rig.proxy.on("getConvo", answer(503), times=None)
    known = await agent.call(SEND, conversation=conversation, text="one\ntwo", idempotency_key="k")

    assert found["unchanged"] and found["id"] == known["id"] == bob.messages(agent.person)[1]["id"]
    await agent.refused("idempotency_key_reused", SEND, **again | {"text": "other"})
    await agent.refused("account_paused", SEND, actor=bob.did, text="new")
    assert received(bob, agent) == ["one\ntwo"]


async def reconnected(rig, agent):
    again = await rig.client(agent.token)
    again.person, again.token = agent.person, agent.token
    return again


async def test_a_doubt_takes_no_other_message_for_its_own_and_sends_nothing(rig, bob):
    agent = await start(rig, bob)
    keyless = {"actor": bob.did, "text": "ok"}
    keyed = {"actor": bob.did, "text": "keyed", "idempotency_key": "a"}
    agent.person.message(bob, "ok")
    rig.proxy.on("sendMessage", drop_request, times=2)
    doubt = await agent.refused(UNKNOWN, SEND, **keyless)
    await agent.refused(UNKNOWN, SEND, **keyed)
    bob.message(agent.person, "ok")
    await agent.call(SEND, **keyed | {"idempotency_key": "b"})

    for arguments in (keyless, keyless | {"dry_run": True}, keyed):
        await agent.refused(UNKNOWN, SEND, **arguments)
    assert doubt["in_doubt_until"] in doubt.text and len(rig.proxy.seen("sendMessage")) == 3

    rig.clock.skip(DOUBT_LIFETIME)
    agent = await reconnected(rig, agent)
    for arguments in (keyless, keyed):
        await agent.refused(UNKNOWN, SEND, **arguments)
    assert received(bob, agent) == ["ok", "keyed"]


async def test_a_lost_message_is_sent_late_only_without_a_key_and_if_nothing_has_changed(rig, bob):
    agent = await start(rig, bob)
    keyless = {"actor": bob.did, "text": "ok"}
    keyed = {"actor": bob.did, "text": "keyed", "idempotency_key": "a"}
    rig.proxy.on("sendMessage", drop_request, times=2)
    for arguments in (keyless, keyed, keyless):
        await agent.refused(UNKNOWN, SEND, **arguments)

    rig.clock.skip(DOUBT_LIFETIME)
    agent = await reconnected(rig, agent)
    assert "new idempotency_key" in (await agent.refused(UNKNOWN, SEND, **keyed)).text
    rig.proxy.on("getMessages", answer(503))
    await agent.refused(UNKNOWN, SEND, **keyless)
    assert not (await agent.call(SEND, **keyless))["unchanged"]
    assert received(bob, agent) == ["ok"]


async def test_a_message_is_journalled_without_its_text_before_it_leaves(rig, bob):
    agent = await start(rig, bob)
    hold = rig.proxy.on("sendMessage", Hold())
    calls = [agent.attempt(SEND, actor=bob.did, text="a private word") for _ in range(2)]
    await hold.arrived
    [state] = (rig.directory / "state").glob("*.sqlite*3")
    with closing(sqlite3.connect(state)) as sql:
        [(contents, landed)] = sql.execute("SELECT contents, landed FROM journal")
    assert bob.did in contents and "private" not in contents and not landed
    identity = await rig.daemon.roster.named("agent")
    await until(lambda: len(identity._calls) == 2)
    await hold.release()

    assert sorted(each["unchanged"] for each in await gatherResults(calls)) == [False, True]
    assert received(bob, agent) == ["a private word"]


async def test_reply_needs_the_other_side_to_have_written(rig, bob):
    agent = await start(rig, bob, "messages=reply,replies_per_thread=2")
    await agent.refused("limit_refused", SEND, actor=bob.did, text="first")
    assert not rig.network.pds.chat.conversations
    conversation = agent.person.message(bob, "by hand")["convoId"]
    await agent.refused("limit_refused", SEND, conversation=conversation, text="first")

    bob.message(agent.person, "hello")
    await agent.call(SEND, actor=bob.did, text="one")
    await agent.call(SEND, conversation=conversation, text="two")
    full = await agent.refused("limit_refused", SEND, actor=bob.did, text="three")

    assert full["limit"] == "replies_per_thread" and "conversation" in full.text
    assert await spent(agent) == (2, 0)


async def test_the_other_sides_refusal_is_named_and_free(rig, bob, carol):
    agent = await start(rig, bob, "messages=start,conversations_started=1/day,replies_per_thread=2")
    for setting, named in [("none", "messages_off"), ("following", "not_followed")]:
        carol.allow_incoming(setting)
        refusal = await agent.refused("message_refused", SEND, actor=carol.did, text="hi")
        assert refusal["refusal"] == named
    await agent.refused("message_refused", SEND, actor=carol.did, text="hi", dry_run=True)
    await agent.call(SEND, actor=bob.did, text="hi")
    rig.proxy.on("sendMessage", answer(400, {"error": "BlockedActor"}))
    again = {"actor": bob.did, "text": "again", "idempotency_key": "k"}
    assert (await agent.refused("message_refused", SEND, **again))["refusal"] == "blocked"
    assert await spent(agent) == (1, 1)

    assert not (await agent.call(SEND, **again))["unchanged"]
    carol.allow_incoming("all")
    spare = await agent.refused("budget_exhausted", SEND, actor=carol.did, text="hi")
    assert spare["limit"] == "conversations_started"
    assert len(rig.network.pds.chat.conversations) == 1


@pytest.mark.parametrize("left", ["nothing", "a deleted message"])
async def test_a_history_that_may_have_held_the_message_settles_nothing(rig, bob, left):
    agent = await start(rig, bob)
    conversation = bob.message(agent.person, "hello")["convoId"]
    unseen(rig)
    await agent.refused(UNKNOWN, SEND, actor=bob.did, text="once")
    history = rig.network.pds.chat.conversations[conversation].messages
    if left == "nothing":
        history.clear()
    else:
        del history[-1]["text"]
    rig.clock.skip(DOUBT_LIFETIME)

    await (await reconnected(rig, agent)).refused(UNKNOWN, SEND, actor=bob.did, text="once")

    assert len(rig.proxy.seen("sendMessage")) == 1


async def test_turning_messages_off_does_not_deny_an_earlier_sending(rig, bob):
    agent = await start(rig, bob)
    unseen(rig)
    await agent.refused(UNKNOWN, SEND, actor=bob.did, text="once")
    rig.configure(limits="messages=off")
    await rig.restart()

    agent = await reconnected(rig, agent)
    refusal = await agent.refused("limit_refused", SEND, actor=bob.did, text="once")

    assert "Nothing changed" not in refusal.text and "earlier call" in refusal.text


async def test_a_doubt_whose_conversation_is_gone_says_how_it_ends(rig, bob):
    agent = await start(rig, bob)
    unseen(rig)
    await agent.refused(UNKNOWN, SEND, actor=bob.did, text="once")
    rig.network.pds.chat.conversations.clear()
    rig.clock.skip(DOUBT_LIFETIME)

    doubt = await (await reconnected(rig, agent)).refused(UNKNOWN, SEND, actor=bob.did, text="once")

    assert "change its text" in doubt.text and len(rig.proxy.seen("sendMessage")) == 1


async def test_a_blank_argument_is_one_left_out(rig, bob):
    agent = await start(rig, bob)
    blanks = dict.fromkeys(["conversation", "reply_to", "post", "idempotency_key"], "")
    for text in ("one", "two"):
        await agent.call(SEND, actor=bob.handle, text=text, **blanks)

    assert (await agent.call("get_messages", actor=bob.handle, conversation=""))["count"] == 2
