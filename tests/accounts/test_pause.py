"""A pause stops every grant's writes, and nothing else."""

import pytest

from support.pictures import swatch
from support.processes import at_mcp
from support.proxy import Hold, answer, drop_request, lose_answer
from support.timing import until

PAUSED, UNKNOWN = "account_paused", "write_outcome_unknown"


@pytest.fixture
def network(fake):
    return fake


def ask(rig, operation, **arguments):
    return rig.daemon.operations.ask(operation, name="agent", **arguments)


async def test_a_paused_account_asks_the_network_nothing_for_a_write(rig, agent, bob):
    await agent.call("post", text="before")
    theirs = bob.post("hello")["uri"].replace(bob.did, bob.handle)
    await ask(rig, "pause")
    before = {each: len(rig.proxy.seen(each)) for each in ("resolveHandle", "uploadBlob")}

    for dry_run in (False, True):
        await agent.refused(PAUSED, "post", text="hi", images=[swatch()], dry_run=dry_run)
        await agent.refused(PAUSED, "reply", uri=theirs, text=f"@{bob.handle}", dry_run=dry_run)
    await agent.refused(PAUSED, "follow", actor=bob.handle)
    await agent.refused(PAUSED, "ack_inbox", ids=["any"])
    await agent.refused(PAUSED, "update_profile", avatar={"data": swatch()["data"]})

    assert {each: len(rig.proxy.seen(each)) for each in before} == before
    status = await agent.call("identity_status")
    assert status["paused"] and status["write_quota"]["used"] == 1
    assert (await agent.call("get_record", uri=theirs))["value"]["text"] == "hello"
    assert not (await ask(rig, "call", tool="post", arguments={"text": "operator"}))["isError"]
    await ask(rig, "resume")
    await agent.call("post", text="after")
    texts = [each["value"]["text"] for each in agent.person.records()]
    assert texts == ["before", "operator", "after"]


async def test_a_grant_whose_id_is_operator_is_paused_too(rig, agent):
    token, path = rig.grant(), rig.settings.grants_file
    last = (await rig.daemon.operations.ask("grants"))["grants"][-1]
    path.write_text(path.read_text().replace(last["id"], "operator"))
    await ask(rig, "pause")

    await (await rig.client(token)).refused(PAUSED, "post", text="hello")


async def test_writes_that_wait_for_their_turn_are_refused(rig, agent, bob):
    hold = rig.proxy.on("createRecord", Hold())
    sent = agent.attempt("post", text="sent")
    await hold.arrived
    waiting = [agent.attempt("post", text="waiting"), agent.attempt("follow", actor=bob.did)]
    identity = await rig.daemon.roster.named("agent")
    await until(lambda: len(identity.write_lock.waiting) == 2)

    await ask(rig, "pause")
    await hold.release()

    assert not (await sent).is_error
    assert [(await each)["code"] for each in waiting] == [PAUSED, PAUSED]
    assert len(rig.proxy.seen("createRecord")) == 1


async def test_it_outlives_a_restart_a_disconnect_and_a_new_name(rig, agent):
    await rig.stop()
    assert "Paused agent" in (await at_mcp(rig, "pause", "agent")).out
    await rig.start()
    await ask(rig, "disconnect")
    await ask(rig, "reconnect")
    assert (await ask(rig, "pause"))["unchanged"]
    path = rig.settings.accounts_file
    path.write_text(path.read_text().replace('"agent"', '"renamed"'))
    await rig.daemon.operations.ask("reload")
    renamed = await rig.client(account="renamed")

    await renamed.refused(PAUSED, "post", text="hello")
    assert "ready, paused" in (await at_mcp(rig, "status")).out
    assert "Resumed renamed" in (await at_mcp(rig, "resume", "renamed")).out
    await rig.restart()
    await (await rig.client(account="renamed")).call("post", text="hello")


async def test_a_repeat_of_a_post_that_landed_gets_its_receipt(rig, agent):
    keyed = await agent.call("post", text="keyed", idempotency_key="k")
    rig.proxy.on("createRecord", lose_answer)
    rig.proxy.on("getRecord", answer(503))
    doubt = await agent.refused(UNKNOWN, "post", text="unseen")
    await ask(rig, "pause")

    await agent.refused(PAUSED, "post", text="another")
    for dry_run in (True, False):
        again = await agent.call("post", text="keyed", idempotency_key="k", dry_run=dry_run)
        assert (again["uri"], again["unchanged"]) == (keyed["uri"], True)
    assert (await agent.call("post", text="unseen"))["uri"] == doubt["uri"]
    assert len(rig.proxy.seen("createRecord")) == 2


async def test_a_post_in_doubt_stays_so_and_is_sent_only_after_the_pause(rig, agent):
    token = rig.grant()
    client = await rig.client(token)
    rig.proxy.on("createRecord", drop_request)
    doubt = await client.refused(UNKNOWN, "post", text="hello")
    await ask(rig, "pause")

    refusal = await client.refused(PAUSED, "post", text="hello")
    assert (refusal["outcome"], refusal["uri"]) == ("unknown", doubt["uri"])
    assert "may yet land" in refusal.text and agent.person.records() == []

    rig.clock.skip(3600)
    await ask(rig, "resume")
    assert (await (await rig.client(token)).call("post", text="hello"))["uri"] == doubt["uri"]
