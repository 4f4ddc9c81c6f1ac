"""Trouble, as /ready, status --check, the metrics and the alerts tell of it."""

import json
import re
from pathlib import Path

from attrs import evolve
from twisted.logger import formatEvent

from at_mcp.accounts.config import Receiver
from at_mcp.admin.rows import BATCH
from at_mcp.admin.watch import ROUND_SECONDS
from at_mcp.inbound.faults import SHOWN_SECONDS
from support.control import get, measured
from support.network import on_the_fake
from support.processes import at_mcp
from support.proxy import answer
from support.timing import pause, until
from support.web import free_port
from support.webhooks import Recorder, status

network = on_the_fake

RULES = Path(__file__).parents[2] / "deploy" / "at-mcp.rules.yml"


async def troubles(rig):
    code, text = await get(rig, "/ready")
    found = [each["code"] for each in json.loads(text)["trouble"]]
    assert code == (503 if found else 200)
    return found


async def rounds_until(rig, condition):
    async def after_a_round():
        rig.clock.skip(ROUND_SECONDS)
        await pause(0.02)
        return await condition()

    await until(after_a_round, 15)


async def becomes(rig, *codes):
    async def is_so():
        return await troubles(rig) == [*codes]

    await rounds_until(rig, is_so)


async def test_a_login_that_dies_while_idle_is_told_everywhere(rig, logged):
    receiver = Recorder(rig)
    receiver.script.append(500)
    rig.configure(alert_url=f"{receiver.url}?key=hush")
    agent = await rig.agent(control_port=free_port(), notifications=0)
    await rig.daemon.operations.ask("pause", name="agent")
    assert await troubles(rig) == []
    await at_mcp(rig, "status", "--check")

    refusal = answer(401, {"error": "AuthenticationRequired", "message": "their words"})
    rig.proxy.on("refreshSession", answer(400, {"error": "ExpiredToken"}), None)
    rig.proxy.on("createSession", refusal, None)
    rig.clock.skip(7200)
    await until(lambda: troubles(rig))
    assert await troubles(rig) == ["account_authentication_failed"]
    assert (await get(rig, "/health"))[0] == 200
    assert (await measured(rig))["at_mcp_account_in_trouble", "agent"] == 1
    await at_mcp(rig, "status")
    checked = await at_mcp(rig, "status", "--check", "--json", code=1)
    assert "agent (account_authentication_failed)" in checked.err

    async def alerted():
        return receiver.accepted

    await rounds_until(rig, alerted)
    assert len(rig.proxy.seen("createSession")) == 2
    await rig.daemon.operations.ask("disconnect", name="agent")
    assert await troubles(rig) == []
    rig.clock.skip(ROUND_SECONDS)
    assert [each["status"] for each in await receiver.has(2)] == ["firing", "resolved"]
    told = json.dumps(receiver.accepted) + (await at_mcp(rig, "settings")).out
    assert "their words" not in told and agent.person.app_password not in told
    assert "hush" not in told + "".join(map(formatEvent, logged))


async def test_an_outage_that_an_idle_account_met_clears_by_itself(rig):
    await rig.agent(control_port=free_port(), notifications=0)
    rig.proxy.on("refreshSession", answer(502), None)
    await at_mcp(rig, "doctor", code=1)
    assert len(await troubles(rig)) == 1

    rig.proxy.clear()
    began = rig.clock.seconds()
    await becomes(rig)
    assert rig.clock.seconds() - began < 3600 and not rig.proxy.seen("createSession")


async def test_stuck_events_are_trouble_until_they_move(rig, bob):
    receiver = Recorder(rig, lambda event: 500)
    (token := rig.directory / "token").write_text("secret")
    person = rig.add(delivery=Receiver(receiver.url, str(token)))
    rig.configure(control_port=free_port())
    await rig.start()

    rig.proxy.on("listNotifications", answer(502), None)
    await becomes(rig, "collection_failing")
    rig.proxy.clear()
    await becomes(rig)
    bob.mention(person)
    await becomes(rig, "delivery_stalled")
    receiver.choose = lambda event: 204
    await becomes(rig)


async def test_a_full_lane_is_trouble(rig, bob):
    person = rig.add(delivery=None)
    bob.mention(person)
    rig.configure(control_port=free_port(), inbound_max_events=1)
    await rig.start()

    await becomes(rig, "outbox_full")
    await at_mcp(rig, "outbox", "agent", "--discard")
    await becomes(rig)


async def test_a_failure_that_nothing_retries_is_no_trouble_and_leaves_the_status(rig, logged):
    agent = await rig.agent(control_port=free_port(), notifications=0)
    rig.proxy.on("listNotifications", answer(502), None)
    await agent.refused("upstream_unavailable", "get_inbox")
    before = (await status(rig))["problem"]
    with (await rig.daemon.roster.named("agent")).getServiceNamed("inbox").surviving():
        raise KeyError
    logged.clear()
    assert before and (await status(rig))["problem"].startswith(f"{before} An event could not")
    assert await troubles(rig) == []

    rig.clock.skip(SHOWN_SECONDS)
    assert (await status(rig))["problem"] is None


async def test_rows_are_read_in_batches_and_each_is_its_own_account_s(rig, monkeypatch):
    agent = await rig.agent(notifications=0)
    await agent.call("post", text="one")
    rig.add("idle")
    await rig.daemon.operations.ask("reload")
    store, transactions = rig.daemon.store, []
    transact = store.transact
    monkeypatch.setattr(store, "transact", lambda work: transactions.append(work) or transact(work))

    rows = await rig.daemon.operations.rows(await rig.daemon.roster.all() * BATCH)

    assert [row["write_quota"]["used"] for row in rows] == [1, 0] * BATCH
    assert 2 <= len(transactions) < 10


async def test_every_metric_that_the_alert_rules_name_exists(rig):
    await rig.agent(
        control_port=free_port(), jetstream=1, jetstream_url=f"ws://127.0.0.1:{free_port()}"
    )
    named = set(re.findall(r"at_mcp_\w+", RULES.read_text()))

    async def all_exist():
        return named <= {name for name, *_ in await measured(rig)}

    assert "at_mcp_account_in_trouble" in named
    await until(all_exist, 5)


async def test_an_idle_account_s_tokens_are_refreshed_when_they_fall_due(rig):
    await rig.agent(notifications=0)
    session = (await rig.daemon.roster.named("agent")).session
    session.tokens = evolve(session.tokens, renew_at=rig.clock.seconds() + ROUND_SECONDS)

    rig.clock.skip(ROUND_SECONDS)

    await until(lambda: session.fresh, 5)
    assert len(rig.proxy.seen("refreshSession")) == 1
