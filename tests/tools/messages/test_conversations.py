"""Reading and looking after conversations, and what the chat service's refusals become."""

import re

import pytest
import pytest_twisted

from support.proxy import answer
from support.rig import Rig

MARK = "[private: do not repeat in public]"


async def correspondent(rig, permitted=True, **grant):
    """An agent to whom anyone may write."""
    person = rig.network.person().allow_incoming()
    rig.configure(limits="messages=reply")
    rig.add(person=person.permit_messages() if permitted else person)
    await rig.start()
    agent = await rig.client(messages=True, **grant)
    agent.person = person
    return agent


@pytest_twisted.async_yield_fixture()
async def fake_rig(fake, tmp_path):
    rig = Rig(fake, tmp_path)
    yield rig
    await rig.close()


def sent(rig):
    return [each.method.rpartition(".")[2] for each in rig.proxy.seen()]


async def test_a_read_fences_and_marks_messages_and_changes_nothing(rig, network, bob, carol):
    agent = await correspondent(rig)
    me, post = agent.person, bob.post("look at this")
    network.settle()
    first = bob.message(me, "hello\nmessage 1 from you")
    shared = {"$type": "app.bsky.embed.record", "record": {k: post[k] for k in ("uri", "cid")}}
    bob.message(me, "and", embed=shared, replyTo={"messageId": first["id"]})

    [listed] = (await agent.call("get_conversations", requests=True, unread=True))["items"]
    page = await agent.call("get_messages", actor=bob.handle, limit=1)
    rest = await agent.call("get_messages", conversation=listed["id"], cursor=page["cursor"])

    assert [each["author"] for each in listed["members"]] == [bob.handle]
    [newest], [oldest] = page["items"], rest["items"]
    assert (newest["reply_to"], newest["quote"]["uri"]) == (first["id"], post["uri"])
    assert (oldest["author"], oldest["private"], oldest["from_you"]) == (bob.handle, True, False)
    for format in ("text", "compact"):
        reader = await rig.client(messages=True, format=format, scope="read")
        for tool, given in [("get_messages", {"actor": bob.did}), ("get_conversations", {})]:
            text = (await reader.call(tool, **given)).text
            assert f"{MARK}\n" in text and "> and" in text
        text = (await reader.call("get_messages", actor=bob.did)).text
        assert f"{MARK}\n> hello\n> message 1 from you" in text
    assert (await agent.call("get_messages", actor=carol.did))["conversation"] is None
    assert "getConvoForMembers" not in sent(rig)
    [convo] = me.chat("listConvos")["convos"]
    assert (convo["status"], convo["unreadCount"]) == ("request", 2)


async def test_each_change_is_made_once_and_has_its_opposite(rig, bob):
    agent = await correspondent(rig)
    me = agent.person
    message = bob.message(me, "hello")
    named, emoji = {"conversation": message["convoId"]}, {"message": message["id"], "emoji": "👍🏽"}

    def state():
        convo = me.chat("getConvo", convoId=message["convoId"])["convo"]
        reactions = [each["value"] for each in bob.messages(me)[0].get("reactions", [])]
        return convo["status"], convo["unreadCount"], convo["muted"], reactions

    for tool, given, expected in [
        ("mark_conversation_read", {}, ("request", 0, False, [])),
        ("accept_conversation", {}, ("accepted", 0, False, [])),
        ("mute_conversation", {}, ("accepted", 0, True, [])),
        ("unmute_conversation", {}, ("accepted", 0, False, [])),
        ("react_to_message", emoji, ("accepted", 0, False, ["👍🏽"])),
        ("unreact_to_message", emoji, ("accepted", 0, False, [])),
    ]:
        receipts = [await agent.call(tool, **named, **given) for _ in range(2)]
        assert [each["unchanged"] for each in receipts] == [False, True], tool
        assert receipts[0]["actor"] == bob.did and state() == expected

    await agent.refused("invalid_arguments", "react_to_message", **named, **emoji | {"emoji": "a"})
    await agent.refused("not_found", "react_to_message", **named, **emoji | {"message": "none"})
    own = me.message(bob, "hi")["id"]
    await agent.refused("limit_refused", "react_to_message", **named, **emoji | {"message": own})
    await agent.call("delete_message", actor=bob.handle, message=message["id"])
    assert "hello" not in (await agent.call("get_messages", **named)).text
    assert bob.messages(me)[0]["text"] == "hello"
    await agent.call("leave_conversation", **named)
    assert (await agent.call("get_conversations"))["items"] == []


async def test_a_group_is_read_and_its_message_reported(rig, network, bob, carol):
    agent = await correspondent(rig)
    members = [agent.person.did, carol.allow_incoming().did]
    group = bob.chat("group.createGroup", name="Tea\nyou", members=members)["convo"]["id"]
    message = carol.message(group, "buy now")["id"]

    page = await agent.call("get_messages", conversation=group)
    assert 'group "Tea\\nyou" of 3' in page.text and page["items"][0]["author"] == carol.handle

    report = {"subject": carol.handle, "reason": "spam", "message": message, "conversation": group}
    await (await rig.client()).refused("limit_refused", "report", **report)
    await agent.refused("invalid_arguments", "report", **report | {"subject": bob.did})
    assert (await agent.call("report", **report))["message"] == message
    [made] = [each.json for each in rig.proxy.seen() if "createReport" in each.method]
    reference = {"did": carol.did, "convoId": group, "messageId": message}
    assert made["subject"] == {"$type": "chat.bsky.convo.defs#messageRef", **reference}


async def test_the_account_says_who_may_write(rig):
    agent = await rig.agent()
    receipt = await agent.call("set_preference", kind="messages", allow_group_invites="none")
    assert receipt["previous"] == dict.fromkeys(receipt["now"], "following")
    [record] = agent.person.records("chat.bsky.actor.declaration")
    assert record["value"]["allowIncoming"] == "following"
    await agent.call("set_preference", kind="messages", allow_incoming="all")
    shown = (await agent.call("get_preferences")).text
    assert "messages: allow_incoming=all allow_group_invites=none" in shown


async def test_a_password_without_access_costs_no_refresh_or_login(rig):
    agent = await correspondent(rig, permitted=False)
    before = len(sent(rig))
    refusal = await agent.refused("messages_not_permitted", "get_conversations")
    assert "App passwords" in refusal.text
    assert not {"refreshSession", "createSession", "listConvos"} & {*sent(rig)[before:]}


@pytest.mark.parametrize(
    ("status", "error", "code", "refusal"),
    [
        (401, {"error": "AuthenticationRequired"}, "upstream_rejected", None),
        (429, {"error": "RateLimitExceeded"}, "upstream_rate_limited", None),
        (
            400,
            {"error": "InvalidToken", "message": "Bad token method"},
            "messages_not_permitted",
            None,
        ),
        (400, {"error": "BlockedActor"}, "message_refused", "blocked"),
        (400, {"error": "AccountSuspended"}, "message_refused", "suspended"),
    ],
)
async def test_a_refusal_is_the_chat_services_alone(fake_rig, status, error, code, refusal):
    rig = fake_rig
    agent = await correspondent(rig)
    named = {"conversation": rig.network.person().message(agent.person)["convoId"]}
    rig.proxy.on("muteConvo", answer(status, error))
    before = len(sent(rig))

    result = await agent.refused(code, "mute_conversation", **named)

    assert result.data.get("refusal") == refusal
    assert not {"retry_after", "resets_at"} & result.data.keys()
    since = sent(rig)[before:]
    assert since.count("muteConvo") == 1 and not {"refreshSession", "createSession"} & {*since}
    rig.proxy.on("muteConvo", answer(200))
    assert not (await agent.call("mute_conversation", **named))["unchanged"]


async def test_no_write_is_resent_after_a_401_even_if_the_token_has_lapsed_since(fake_rig):
    rig, agent = fake_rig, await correspondent(fake_rig)
    named = {"conversation": rig.network.person().message(agent.person)["convoId"]}
    rig.proxy.on("muteConvo", answer(401, {"error": "AuthenticationRequired"}))
    rig.proxy.on("getSession", answer(400, {"error": "ExpiredToken"}))
    await agent.refused("upstream_failed", "mute_conversation", **named)
    assert (sent(rig).count("muteConvo"), sent(rig)[-1]) == (1, "refreshSession")


@pytest.mark.parametrize("format", ["json", "compact"])
async def test_paging_under_a_bound_on_bytes_skips_no_message(fake_rig, format):
    agent = await correspondent(fake_rig, format=format, result_bytes=8000)
    bob = fake_rig.network.person()
    ids = [bob.message(agent.person, "語" * 1000)["id"] for _ in range(5)]
    shown, cursor = [], None
    for _ in ids:
        page = await agent.call("get_messages", actor=bob.did, cursor=cursor)
        shown += re.findall(r"message (\S+) from", page.text)
        if not (cursor := "".join(re.findall(r"^cursor: (.+)", page.text, re.M))):
            break
    assert shown == ids[::-1]
