"""Who reaches direct messages, and where their words never go."""

import json
import re

import pytest
from twisted.internet import reactor
from twisted.logger import eventAsText

from at_mcp.accounts.call import Call
from at_mcp.admin.watch import ROUND_SECONDS
from at_mcp.embedding import Accounts, CallError
from at_mcp.service import CATALOGUE
from support.console import sign_in
from support.control import get
from support.processes import as_person, at_mcp, run
from support.proxy import answer
from support.rig import tool_call
from support.timing import pause, until
from support.web import free_port
from support.webhooks import Recorder

FAMILY = {tool.name for tool in CATALOGUE.tool_set("messages")}
MARKER = "quince"


def reachable(rig):
    person = rig.add(person=rig.network.person().permit_messages())
    person.allow_incoming("all")
    return person


async def test_the_grant_and_the_account_must_both_allow_messages(rig):
    reachable(rig)
    await rig.start()
    plain = rig.grant()
    issued = await at_mcp(rig, "connection", "agent", "--messages", "--tools", "core")
    assert "--set messages=reply" in issued.out
    token = re.search(r"kite-[\w-]+", issued.out)[0]
    desk = await rig.client(token)

    async def is_shut(client):
        status = await client.call("identity_status")
        return not (FAMILY & (await client.tools()).keys() or status["limits"] or status["budgets"])

    assert await is_shut(desk)
    assert (await desk.refused("limit_refused", "get_conversations"))["limit"] == "messages"

    console = await sign_in(rig)
    form = (await console.get("accounts/agent/limits")).text
    shown = dict(re.findall(r'name="was\.(\w+)" value="([^"]*)"', form))
    assert (shown["messages"], shown["messages_sent"]) == ("off", "30/hour")
    was = {f"was.{key}": value for key, value in shown.items()}
    await console.post("accounts/agent/limits", **was, **shown | {"messages": "reply"})
    assert "Conversations started" in (await console.get("accounts/agent")).text

    # A client keeps the list that it was given.
    assert (await (await rig.client(token)).tools()).keys() >= FAMILY
    status = await desk.call("identity_status")
    assert status["limits"] == {"messages": "reply"}
    assert status["budgets"]["messages_sent"]["left"] == 30
    assert await is_shut(await rig.client(plain))
    assert not rig.proxy.seen("listConvos")
    for name in FAMILY:
        assert (await rig.post(plain, tool_call(name))).code == 403

    assert "--messages" in (await at_mcp(rig, "call", "agent", "get_conversations", code=1)).err
    await at_mcp(rig, "call", "agent", "get_conversations", "--messages")

    described = rig.directory / "network.toml"
    described.write_text(re.sub("chat_did.*", "", described.read_text()))
    await rig.restart()
    desk = await rig.client(messages=True)
    assert await is_shut(desk)
    await desk.refused("not_served", "get_conversations")


async def test_stdio_and_embedding_opt_in(rig):
    person = rig.network.person().permit_messages()
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    rig.configure(limits="messages=reply")
    for flag, listed in ("0", set()), ("1", FAMILY):
        environment = as_person(rig, person) | {"AT_MCP_STDIO_MESSAGES": flag}
        told = await run(rig, "at_mcp-stdio", input=listing, **environment)
        assert FAMILY & {tool["name"] for tool in told.json["result"]["tools"]} == listed

    network = rig.environment["AT_MCP_NETWORK"]
    accounts = Accounts(reactor, rig.directory / "own", network=network, limits="messages=reply")
    accounts.startService()
    rig.cleanup.push_async_callback(accounts.stopService)
    login = (person.handle, person.app_password, rig.proxy.url)
    with pytest.raises(CallError, match="messages=True"):
        await (await accounts.log_in(*login)).call("get_conversations")
    account = await accounts.log_in(*login, messages=True)
    assert (await account.call("get_conversations")).data["items"] == []


async def test_doctor_checks_the_app_password_of_an_account_with_messages_on(rig):
    rig.add("able", rig.network.person().permit_messages())
    rig.add("unable")
    rig.configure(limits="messages=reply")
    checks = (await at_mcp(rig, "doctor", "--json", code=1)).json["checks"]
    found = {each["check"]: each for each in checks}
    assert found["messages able"]["ok"] and not found["messages unable"]["ok"]
    assert "App passwords" in found["messages unable"]["message"]


async def test_undo_restores_a_mute_and_a_reaction_but_names_a_message_as_beyond_it(rig, bob):
    person = reachable(rig)
    rig.configure(limits="messages=reply,deletes=0/day")
    await rig.start()
    desk = await rig.client(messages=True)
    theirs = {"actor": bob.did, "message": bob.message(person, "Hello")["id"]}
    await desk.call("send_message", actor=bob.did, text="Hello to you")
    await desk.call("mark_conversation_read", actor=bob.did)
    await desk.call("mute_conversation", actor=bob.did)
    await desk.call("react_to_message", **theirs, emoji="👍")
    await desk.call("react_to_message", **theirs, emoji="🎉")
    await desk.call("unreact_to_message", **theirs, emoji="🎉")
    await desk.refused("budget_exhausted", "delete_message", **theirs)
    await desk.refused("budget_exhausted", "leave_conversation", actor=bob.did)

    ask = rig.daemon.operations.ask
    plan = await ask("undo", name="agent", since="1h")
    await ask("undo", name="agent", since="1h", confirmed=plan["plan"])

    sent = plan["steps"][-1]
    assert (sent["state"], sent["subject"]) == ("impossible", bob.did)
    assert "direct message cannot be taken back" in sent["reason"]
    assert not person.chat("getConvo", convoId=bob.conversation(person))["convo"]["muted"]
    assert not bob.messages(person)[0].get("reactions")
    assert len(rig.proxy.seen("addReaction")) == 2


async def test_the_words_of_a_message_are_nowhere_they_must_not_be(rig, bob, logged, monkeypatch):
    person, alerts = reachable(rig), Recorder(rig)
    rig.configure(limits="messages=reply", control_port=free_port(), alert_url=alerts.url)
    await rig.start()
    desk, plain = await rig.client(messages=True), await rig.client()
    await desk.call("get_inbox")
    received = bob.message(person, f"{MARKER} received")

    async def in_the_inbox():
        rig.clock.skip(61)
        await pause(0.1)
        return MARKER in (await desk.call("get_inbox")).text

    await until(in_the_inbox)
    await desk.call("send_message", actor=bob.handle, text=f"{MARKER} sent")
    about = {"subject": bob.did, "message": received["id"], "reason": "spam"}
    await desk.call("report", **about, details=f"They wrote: {MARKER}")
    for mistake in (
        {"actor": bob.did, "text": f"{MARKER} " * 200},
        {"actor": f"{MARKER} misplaced", "text": bob.handle},
        {"conversation": MARKER, "text": "misplaced"},
        {"actor": bob.did, "text": "misplaced", "reply_to": MARKER},
        {"actor": bob.did, "value": MARKER, "id": MARKER},
        {"actor": person.did, "text": MARKER, "dry_run": True},
    ):
        assert (await desk.attempt("send_message", **mistake)).is_error
    for status in (400, 502):
        rig.proxy.on("sendMessage", answer(status, {"error": MARKER, "message": MARKER}), times=1)
        echoed = await desk.attempt("send_message", actor=bob.did, text=f"{MARKER} {status}")
        assert echoed.is_error
    with monkeypatch.context() as patch:
        patch.setattr(Call, "query", lambda *_, **__: int(MARKER))
        await desk.refused("failed", "get_conversations")
    [fault] = [event for event in logged if "log_failure" in event]
    log = "\n".join(map(eventAsText, logged))
    logged.remove(fault)

    ask, console = rig.daemon.operations.ask, await sign_in(rig)
    seen = {"log": log, "undo": await ask("undo", name="agent", since="1h")}
    for path in ("/", "/identities", "/ready", "/metrics"):
        seen[path] = await get(rig, path)
    for command in ("status",), ("outbox", "agent"), ("activity", "agent"):
        seen[command[0]] = (await at_mcp(rig, *command, "--json")).out
    seen["operator"] = await ask("call", name="agent", tool="get_inbox", arguments={})
    for tool in ("get_inbox", "get_notifications", "identity_status"):
        seen[tool] = await plain.call(tool)
    await plain.refused("limit_refused", "report", **about)

    rig.proxy.on("refreshSession", answer(400, {"error": "ExpiredToken"}), None)
    rig.proxy.on("createSession", answer(401, {"error": "AuthenticationRequired"}), None)
    rig.clock.skip(7200)

    async def alerted():
        rig.clock.skip(ROUND_SECONDS)
        await pause(0.02)
        return alerts.accepted

    await until(alerted)
    seen |= {"alerts": alerts.accepted, "later log": list(map(eventAsText, logged))}

    assert {place: what for place, what in seen.items() if MARKER in str(what)} == {}
    assert "ValueError" in log and "send_message" in log
    assert received["convoId"] in seen["outbox"] or '"message"' in seen["outbox"]
    rows = (await at_mcp(rig, "activity", "agent", "--messages", "--json")).json["activity"]
    [sent] = [row for row in rows if (row["kind"], row["outcome"]) == ("messages", "ok")]
    assert (sent["target"], sent["text"]) == (bob.did, f"{MARKER} sent")
    page = (await console.get("accounts/agent")).text
    assert f"{MARKER} sent" in page and '<li class="messages">Messages' in page
