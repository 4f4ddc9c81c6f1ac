"""What keeps an installation of thousands of accounts quick, shown on a few."""

import gc
import weakref

import pytest
from twisted.internet.defer import ensureDeferred
from twisted.internet.task import Clock

from at_mcp.accounts import roster
from at_mcp.admin import status_page
from at_mcp.util.garbage import GarbageSchedule
from support.control import get
from support.jetstream import Bridge
from support.network import on_the_fake
from support.proxy import Hold
from support.timing import pause, until
from support.web import free_port
from support.webhooks import Recorder

network = on_the_fake


async def test_the_stream_waits_for_the_last_batch_of_accounts(rig, network, monkeypatch):
    monkeypatch.setattr(roster, "BATCH", 1)
    bridge, receiver, people = Bridge(rig), Recorder(rig), [network.person() for _ in range(40)]
    for number, person in enumerate(people):
        rig.add(f"a{number}", person)
    rig.configure(
        jetstream=1, notifications=0, jetstream_url=bridge.url("v1"), delivery_url=receiver.url
    )
    await rig.start()
    await bridge.connected()
    await rig.stop()
    missed = bridge.mention(people[-1])

    await rig.start()

    await receiver.has(1)
    assert receiver.uris == [missed]


def test_few_sweeps_are_under_way_on_a_slow_host_and_each_gets_its_turn(build):
    host = build(accounts=60, notifications_interval_seconds=5)
    host.run(5)
    host.page_seconds = 10
    host.polls.clear()
    expected = {host.mention(name=account.id) for account in host.accounts}

    host.run(9)
    assert len(host.polls) == 16
    host.run(51)
    assert set(host.accepted) == expected


def test_once_settled_young_garbage_goes_by_the_clock_and_old_garbage_rarely():
    class Knot:
        def __init__(self):
            self.itself = self

    schedule, thresholds = GarbageSchedule(clock := Clock()), gc.get_threshold()
    schedule.startService()
    try:
        schedule.settle()
        young, old = weakref.ref(Knot()), weakref.ref(kept := Knot())
        clock.advance(0.25)
        del kept
        clock.pump([0.25] * 100)
        assert young() is None and old() is not None
        clock.pump([0.25] * 2400)
        assert old() is None
    finally:
        schedule.stopService()
        gc.unfreeze()
    assert gc.get_threshold() == thresholds


@pytest.mark.parametrize("mid_sweep", [True, False])
async def test_a_waiting_inbox_gives_a_streamed_mention_without_a_sweep(rig, mid_sweep):
    bridge = Bridge(rig)
    agent = await rig.agent(jetstream=1, notifications=0, jetstream_url=bridge.url("v1"))
    await bridge.connected()
    await agent.call("get_inbox")
    # For so long, a sweep counts as fresh.
    await pause(1.1)
    rig.proxy.clear()
    rig.proxy.on("listNotifications", sweep := Hold())
    waiting = ensureDeferred(agent.call("get_inbox", wait_seconds=15))
    await sweep.arrived
    if not mid_sweep:
        await sweep.release()
        await pause(1.1)

    uri = bridge.mention(agent.person)

    await until(lambda: waiting.called, 10)
    result = await waiting
    assert [item["uri"] for item in result["items"]] == [uri]
    assert ("still being collected" in result.text) == mid_sweep
    assert len(rig.proxy.seen("listNotifications")) == 1


async def test_the_status_page_of_a_crowd_shows_those_in_trouble_and_counts_the_rest(
    rig, monkeypatch
):
    monkeypatch.setattr(status_page, "MOST_SHOWN", 2)
    for name in ("first", "second", "third"):
        rig.add(name)
    rig.add("broken", password="wrong")
    rig.configure(control_port=free_port())
    await rig.start()

    _, page = await get(rig, "/")

    assert page.index("<h2>broken") < page.index("<h2>first") and page.count("<h2>") == 2
    assert "3 of 4 accounts ready" in page and "And 2 more." in page


async def test_the_accounts_file_is_read_again_only_for_what_has_changed(rig):
    await rig.agent()
    operations = rig.daemon.operations
    before = await operations.configured()
    assert await operations.configured() is before

    rig.add("other")

    same, new = await operations.configured()
    assert same is rig.daemon.roster.loaded["agent"] and new.id == "other"
