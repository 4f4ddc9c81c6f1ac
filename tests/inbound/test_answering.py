"""`reply` with `ack`."""

import pytest

from support.pds import answer
from support.processes import start_daemon
from support.proxy import Hold
from support.rig import tool_call

ME = "did:plc:a0"


def mention(world):
    """From the second account, so that it has a record to answer."""
    uri = world.call("post", account="a1", text=f"@a0.test {world.elapsed}")["uri"]
    world.run(2)
    return uri


def waiting(world):
    world.run(2)
    return world.call("get_inbox")["items"]


def replies(world):
    return [uri for uri in world.pds.records if uri.startswith(f"at://{ME}/")]


@pytest.fixture
def world(build):
    return build(accounts=2, inbox=True)


@pytest.fixture
def parent(world):
    uri = mention(world)
    assert len(waiting(world)) == 1
    return uri


def test_only_the_parents_event_goes_and_only_when_asked(world, parent):
    other = mention(world)
    assert "acknowledged" not in world.call("reply", uri=other, text="no ack")
    assert len(waiting(world)) == 2

    assert world.call("reply", uri=parent, text="hi", ack=True)["acknowledged"] is True

    assert world.status["pending"] == 1
    assert [item["uri"] for item in waiting(world)] == [other]


def test_a_post_that_is_answered_before_it_is_collected_never_comes(world, parent):
    world.call("reply", uri=mention(world), text="quick", ack=True)
    assert [item["uri"] for item in waiting(world)] == [parent]


def test_a_dry_run_leaves_the_event(world, parent):
    assert world.call("reply", uri=parent, text="hi", ack=True, dry_run=True)["dry_run"]
    assert (len(waiting(world)), replies(world)) == (1, [])


def test_a_refused_reply_leaves_the_event(world, parent):
    world.answers["createRecord"] = answer(400, {"error": "InvalidRequest"})
    assert world.call("reply", uri=parent, text="hi", ack=True)["code"] == "upstream_rejected"
    [item] = waiting(world)
    assert item["answered"] is None and "reply_in_doubt" not in item


def test_a_reply_that_never_landed_leaves_the_event_until_it_is_repeated(world, parent):
    world.pds.outage = "before"
    told = world.call("reply", uri=parent, text="hi", ack=True)
    world.pds.outage = None
    assert [item["reply_in_doubt"] for item in waiting(world)] == [told["uri"]]

    world.call("reply", uri=parent, text="hi")

    assert (world.status["pending"], replies(world)) == (0, [told["uri"]])


def test_a_reply_that_landed_unseen_is_found_before_its_event_is_offered_again(world, parent):
    other = mention(world)
    world.pds.outage = "after"
    told = world.call("reply", uri=parent, text="hi", ack=True)
    assert waiting(world)[0]["reply_in_doubt"] == told["uri"]

    world.pds.outage = None
    assert [item["uri"] for item in world.call("get_inbox", limit=1)["items"]] == [other]
    assert world.call("reply", uri=parent, text="hi", ack=True)["unchanged"]
    assert replies(world) == [told["uri"]]


def test_a_repeat_that_adds_ack_posts_nothing_and_acknowledges(world, parent):
    world.pds.outage = "after"
    world.call("reply", uri=parent, text="hi")
    world.pds.outage = None

    told = world.call("reply", uri=parent, text="hi", ack=True)

    assert (told["acknowledged"], world.status["pending"], len(replies(world))) == (True, 0, 1)


def test_a_disk_that_fails_as_the_reply_lands_is_admitted_and_made_good(world, parent):
    world.pds.changed = lambda asked: setattr(world.database, "broken", True)
    told = world.call("reply", uri=parent, text="hi", ack=True)
    assert told["acknowledged"] is False and "could not be saved" in told["warning"]

    world.database.broken = False
    assert waiting(world) == []


def test_a_webhook_keeps_its_event(build):
    world = build(accounts=2)
    world.receive = lambda event: 500
    parent = mention(world)
    world.run(120)

    told = world.call("reply", uri=parent, text="hi", ack=True)

    assert (told["acknowledged"], world.status["pending"]) == (False, 1)
    assert "webhook" in told["warning"]


async def test_a_daemon_that_is_killed_as_the_reply_lands_does_not_offer_it_again(rig, bob):
    person = rig.add()
    uri = bob.mention(person)["uri"]
    rig.network.settle()
    daemon = await start_daemon(rig)
    token = rig.grant()
    assert uri in await (await rig.post(token, tool_call("get_inbox"))).text()
    hold = Hold()

    async def land_and_hold(exchange):
        await exchange.forward()
        await hold(exchange)

    rig.proxy.on("createRecord", land_and_hold)
    replying = rig.post(token, tool_call("reply", uri=uri, text="once", ack=True))
    replying.addErrback(lambda _: None)
    await hold.arrived
    await daemon.kill()
    await replying

    await rig.start()
    result = await (await rig.client()).call("get_inbox")
    assert (result["items"], result["pending"], person.texts()) == ([], 0, ["once"])
