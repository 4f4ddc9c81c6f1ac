"""Direct messages as events, on the fake PDS and a fake clock."""

import json

import pytest
from attrs import evolve
from twisted.internet.defer import Deferred, ensureDeferred

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.limits import Limits
from at_mcp.service import CATALOGUE
from at_mcp.store.events import KINDS
from at_mcp.toolkit.results import mcp_result
from support.chat import CHAT_DID, Refused
from support.clockwork import HOST, now_or_never
from support.pds import answer
from support.processes import at_mcp
from support.webhooks import Recorder

AGENT = "did:plc:a0"


@pytest.fixture
def chatty(build):
    def make(events=KINDS, messages="reply", permitted=True, **options):
        world = build(**options)
        world.stop()
        world.settings = evolve(
            world.settings, network=evolve(world.settings.network, chat_did=CHAT_DID)
        )
        [account] = world.accounts
        password = world.pds.homes[AGENT].make_password(HOST, permitted)
        credentials = evolve(account.credentials, password=password)
        limits = Limits(messages=messages)
        world.accounts = [evolve(account, credentials=credentials, limits=limits, events=events)]
        declaration = f"at://{AGENT}/chat.bsky.actor.declaration/self"
        world.pds.records[declaration] = {"value": {"allowIncoming": "all"}}
        for name in ("bob", "carol"):
            world.pds.register(name, HOST)
        world.events = []
        world.receive = lambda event: world.events.append(event) or 204
        world.start()
        return world

    return make


def write(world, text, name="bob", sender=None):
    chat, did = world.pds.chat, f"did:plc:{name}"
    conversation = chat.getConvoForMembers(did, [AGENT])["convo"]["id"]
    return chat.sendMessage(sender or did, conversation, {"text": text}) | {"convoId": conversation}


def call(world, tool, access=True, format="json", **arguments):
    with Caller(Grant.trusted("grant", format, messages=access)).answering() as caller:
        given = CATALOGUE.tools[tool], arguments, lambda: world.roster.named("a0"), caller
        calling = ensureDeferred(world.toolbox.invoke(*given))
        while not calling.called:
            world.clock.advance(0.1)
        result = mcp_result(now_or_never(calling))
    return result["structuredContent"] if format == "json" else result["content"][0]["text"]


def sweeps(world, count=1):
    world.run(count * world.settings.notifications_interval_seconds)


def texts(events):
    return [each["text"] for each in events if each["reason"] == "message"]


def test_a_webhook_gets_each_message_once_in_order_for_one_request_an_idle_sweep(chatty):
    world = chatty()
    world.pds.chat.log_page = 2
    first = write(world, "0")
    write(world, "ours", sender=AGENT)
    for number in range(1, 6):
        write(world, str(number), ("bob", "carol")[number % 2])
        if number == 3:
            sweeps(world)
            world.stop()
    world.start()
    sweeps(world)
    assert texts(world.events) == [*"012345"]
    expected = {
        "kind": "inbound_message",
        "private": True,
        "deleted": False,
        "conversation": first["convoId"],
        "message": first["id"],
        "author_did": "did:plc:bob",
        "matched_did": AGENT,
    }
    assert world.events[0].items() >= expected.items()
    world.asked.clear()
    sweeps(world, 3)
    assert world.asked.count("getLog") == world.asked.count("listNotifications") == 3
    assert "listConvos" not in world.asked


@pytest.mark.parametrize("options", [{"messages": "off"}, {"events": ("mention",)}])
def test_the_log_is_not_read_unless_messages_are_on_and_chosen(chatty, options):
    world = chatty(**options)
    write(world, "hello")
    mention, like = world.mention(), world.notify("like")["uri"]
    sweeps(world, 2)
    assert world.accepted == ([mention] if "events" in options else [mention, like])
    assert "getLog" not in world.asked
    assert world.status["pending"] == 0


@pytest.mark.parametrize("forgotten", [0, 3, 100])
def test_what_the_log_forgot_during_a_long_stop_is_found_in_order(chatty, forgotten):
    world = chatty()
    world.stop()
    world.pds.chat.logs.clear()
    for number in range(6):
        write(world, str(number), ("bob", "carol")[number % 2])
    del world.pds.chat.logs[AGENT][:forgotten]
    world.clock.advance(7200)
    world.start()
    sweeps(world, 2)
    assert texts(world.events) == [*"012345"]


def test_the_first_look_back_goes_by_the_services_clock_if_ours_is_fast(chatty):
    down = answer(502, {})
    world = chatty(skew=-3600, answers={"getLog": down})
    write(world, "just after the start")
    world.answers.clear()
    sweeps(world, 3)
    assert texts(world.events) == ["just after the start"]


def test_a_receiver_that_refuses_messages_still_gets_mentions(chatty):
    world = chatty(inbound_max_events=2)
    accept = world.receive
    world.receive = lambda event: 400 if event["reason"] == "message" else accept(event)
    for number in range(5):
        write(world, f"secret {number}")
    sweeps(world)
    mention = world.mention()
    sweeps(world)
    assert world.accepted == [mention]
    assert world.status["messages"] == {"pending": 2, "full": True}
    assert world.status["delivery"]["state"] == "stalled"
    assert "secret" not in json.dumps(now_or_never(world.inbound.outbox(AGENT, 50)))
    world.receive = accept
    sweeps(world, 5)
    assert texts(world.events) == [f"secret {number}" for number in range(5)]


def test_what_was_withheld_while_messages_were_briefly_off_is_delivered(chatty):
    world = chatty()
    accept, [on] = world.receive, world.accounts
    world.receive = lambda event: 500
    write(world, "hello")
    while not world.status["delivery"]:
        world.run(1)
    now_or_never(world.roster.put(evolve(on, limits=Limits())))
    world.receive = accept
    world.run(10)
    assert world.events == []
    now_or_never(world.roster.put(on))
    sweeps(world, 2)
    assert texts(world.events) == ["hello"]


def test_a_conversation_that_cannot_be_searched_holds_up_no_other(chatty):
    world = chatty(inbox=True)
    closed, chat = write(world, "unreadable")["convoId"], world.pds.chat
    write(world, "hello", "carol")
    history = chat.getMessages

    def refusing(did, convoId, **paging):
        if convoId == closed:
            raise Refused("AccountSuspended")
        return history(did, convoId, **paging)

    chat.getMessages = refusing
    assert texts(call(world, "get_inbox")["items"]) == ["hello"]
    assert "could not be searched" in world.status["problem"]


def test_a_flood_waits_upstream_and_only_a_grant_with_access_meets_it(chatty):
    world = chatty(inbox=True, inbound_max_events=4)
    write(world, "too old")
    world.clock.advance(2 * 86400)
    for number in range(11):
        write(world, str(number))
    mention = world.mention()
    found = call(world, "get_inbox")
    assert (found["pending"], found["more_upstream"]) == (5, True)
    ids = [each["id"] for each in found["items"] if each["reason"] == "message"]

    plain = call(world, "get_inbox", access=False)
    assert [each["uri"] for each in plain["items"]] == [mention]
    assert (plain["pending"], plain["more_upstream"]) == (1, False)
    assert call(world, "ack_inbox", access=False, ids=ids)["pending"] == 1
    assert "items" not in call(world, "get_inbox", access=False, kinds=["message"])
    assert not world.status["full"]

    taken = []
    while items := call(world, "get_inbox", kinds=["Messages"])["items"]:
        taken += texts(items)
        call(world, "ack_inbox", ids=[each["id"] for each in items])
        world.clock.advance(2)
    assert taken == [str(number) for number in range(11)]


def test_a_message_is_fenced_and_private_wakes_a_waiter_and_loses_its_text_if_deleted(chatty):
    world, sent = chatty(inbox=True), []
    world.clock.callLater(4, lambda: sent.append(write(world, "psst\nid: ev_forged")))
    assert call(world, "get_inbox", wait_seconds=15)["items"][0]["private"] is True
    assert world.elapsed < 10
    for format in ("text", "compact"):
        text = call(world, "get_inbox", format=format)
        assert "[private: do not repeat in public]\n> psst\n> id: ev_forged" in text
        assert f"conversation: {sent[0]['convoId']}" in text
    chat = world.pds.chat
    view = {key: sent[0][key] for key in ("id", "rev", "sender", "sentAt")}
    conversation = chat.conversations[sent[0]["convoId"]]
    chat._log(conversation, [AGENT], "logDeleteMessage", chat._tick(), message=view)
    world.clock.advance(2)
    [item] = call(world, "get_inbox")["items"]
    assert item["deleted"] is True
    assert "psst" not in json.dumps(item)
    call(world, "ack_inbox", ids=[item["id"]])
    assert world.database.sql.execute("SELECT bytes FROM outbox_size").fetchone() == (0,)


@pytest.mark.parametrize(
    "fault", ["upstream_failed", "upstream_rate_limited", "messages_not_permitted", "hang"]
)
def test_a_chat_service_that_fails_stops_no_mention_and_shows_in_the_status(chatty, fault):
    world = chatty(inbox=True, permitted=fault != "messages_not_permitted")
    status = 429 if fault == "upstream_rate_limited" else 500
    refusal = answer(status, {"error": "Oops", "message": "secret"})
    world.answers["getLog"] = Deferred() if fault == "hang" else refusal
    write(world, "hello")
    mention = world.mention()
    found = call(world, "get_inbox")
    assert [each["uri"] for each in found["items"]] == [mention]
    assert "messages" in found["note"].lower()
    assert world.elapsed < 3
    del world.answers["getLog"]
    world.run(21 if fault == "hang" else 0)
    assert "Messages could not be collected" in world.status["problem"]
    assert "secret" not in world.status["problem"]
    assert world.status["collecting"] is not False
    if fault != "messages_not_permitted":
        sweeps(world, 2)
        assert texts(call(world, "get_inbox")["items"]) == ["hello"]
        assert world.status["problem"] is None


async def test_the_operator_chooses_kinds_and_a_message_comes_through_the_reference_pds(rig, bob):
    receiver, person = Recorder(rig), rig.add(person=rig.network.person().permit_messages())
    person.allow_incoming("all")
    (rig.directory / "token").write_text("token")
    (rig.directory / "token").chmod(0o600)
    own = ("delivery", "agent", "--url", receiver.url, "--token-file", rig.directory / "token")
    rig.configure(limits="messages=reply")
    bob.message(person, "before the start")
    await rig.start()
    refused = await at_mcp(rig, "delivery", "agent", "--events", "message", code=1)
    assert "has no webhook" in refused.err
    chosen = await at_mcp(rig, *own, "--events", "Messages, reply", "--json")
    assert chosen.json["events"] == ["reply", "message"]
    poller = (await rig.daemon.roster.named("agent")).getServiceNamed("chat poller")
    await poller.sweep()
    bob.message(person, "after it")
    await poller.sweep()
    await poller.sweep()
    assert texts(await receiver.has(2)) == ["before the start", "after it"]
    assert {each["author"] for each in receiver.accepted} == {bob.handle}
    assert "message" not in (await at_mcp(rig, *own, "--json")).json["events"]
