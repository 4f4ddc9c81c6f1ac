"""What keeps an installation of thousands of accounts quick, shown on a few."""

import gc
import weakref

import pytest
from attrs import evolve
from prometheus_client.parser import text_string_to_metric_families
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.task import Clock, deferLater

from at_mcp.accounts import roster
from at_mcp.accounts.config import AccountConfig, Credentials
from at_mcp.admin import status_page
from at_mcp.limits import Limits
from at_mcp.store.events import KINDS
from at_mcp.util.garbage import GarbageSchedule
from support import hosting
from support.chat import CHAT_DID
from support.clockwork import HOST, now_or_never
from support.control import get
from support.jetstream import Bridge
from support.network import on_the_fake
from support.pds import PASSWORD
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
    expected = [host.mention(name=account.id) for account in host.accounts]

    host.run(9)
    assert len(host.polls) == 16
    host.run(51)
    assert len(host.accepted) == len(expected)


def hang(host, which):
    """From now on, the requests that `which` picks get no answer."""
    send = host.send
    host.send = lambda request: Deferred() if which(host.pds.read(request)) else send(request)


def with_messages(host):
    host.stop()
    host.settings = evolve(host.settings, network=evolve(host.settings.network, chat_did=CHAT_DID))
    for number, account in enumerate(host.accounts):
        login = evolve(
            account.credentials, password=host.pds.homes[account.did].make_password(HOST, True)
        )
        limits = Limits(messages="reply")
        host.accounts[number] = evolve(account, credentials=login, limits=limits, events=KINDS)
    host.start()


def test_a_crowds_messages_leave_its_notifications_half_of_the_permits(build):
    with_messages(host := build(accounts=150, limits=hosting.Limits((1000, 300))))
    host.run(900)
    host.asked.clear()
    expected = [host.mention(name=account.id) for account in host.accounts]

    host.run(300)

    assert len(host.accepted) == len(expected)
    assert host.asked.count("getLog") >= 150


def test_a_chat_service_that_hangs_takes_no_place_from_notifications(build):
    with_messages(host := build(accounts=60, notifications_interval_seconds=5))
    hang(host, lambda asked: asked.proxy and asked.proxy.startswith(CHAT_DID))
    host.run(10)
    expected = [host.mention(name=account.id) for account in host.accounts]

    host.run(6)

    assert len(host.accepted) == len(expected)


def test_accounts_that_hang_delay_their_neighbour_for_one_round_only(build):
    host = build(accounts=80, notifications_interval_seconds=5)
    hang(host, lambda asked: asked.method == "listNotifications" and asked.did != "did:plc:a0")
    host.run(150)

    for _ in range(10):
        mention = host.mention()
        host.run(6)
        assert host.accepted[-1:] == [mention]


def test_a_host_whose_logins_hang_holds_up_no_login_at_another(build):
    host, other = build(notifications=False), "http://127.0.0.1:11"
    hang(host, lambda asked: asked.host == other and asked.method == "createSession")
    homes = [host.pds.register(f"b{number}", other) for number in range(60)]
    homes.append(host.pds.register("late", HOST))
    added = [
        AccountConfig(home.did[8:], home.did, Credentials(home.handle, PASSWORD, home.host))
        for home in homes
    ]
    now_or_never(host.roster.reconcile([*host.accounts, *added]))

    assert "uri" in host.call("post", text="hello", account="late") and host.elapsed < 1


def test_a_calls_login_goes_ahead_of_a_crowds_on_a_slow_host_with_no_limit(build):
    host = build(accounts=200, notifications=False)
    host.stop()
    host.database.sql.execute("DELETE FROM sessions")
    send, begun = host.send, []

    async def slowly(request):
        if request.url.endswith("createSession"):
            begun.append(request)
            await deferLater(host.clock, 2)
        return await send(request)

    host.send = slowly
    host.start()
    assert len(begun) <= 16

    assert "uri" in host.call("post", text="hello", account="a199") and host.elapsed < 3
    host.run(60)
    assert len(begun) == 200 and all(each.ready for each in host.roster)


def test_sweeps_that_are_stopped_or_asked_for_as_they_wait_leave_every_place_free(build):
    host = build(accounts=60, inbox=True, notifications_interval_seconds=5)
    for account in host.accounts:
        host.call("get_inbox", account=account.id)
    host.page_seconds = 3
    for account in host.accounts[::4]:
        host.call("get_inbox", account=account.id)
    for kept in (40, 20):
        now_or_never(host.roster.reconcile(host.accounts[:kept]))
        host.run(1)
    host.page_seconds = 0
    host.run(20)
    host.page_seconds = 10
    host.polls.clear()

    host.run(9)

    assert len(host.polls) == 16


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
    assert "3 of 4 accounts ready · 1 in trouble" in page and "And 2 more." in page


async def test_metrics_read_in_batches_have_each_heading_once_and_every_account(rig, monkeypatch):
    monkeypatch.setattr("at_mcp.admin.rows.BATCH", 2)
    for name in (names := ["first", "second", "third"]):
        rig.add(name)
    rig.configure(control_port=free_port())
    await rig.start()

    _, text = await get(rig, "/metrics")

    name = "at_mcp_account_ready"
    [ready] = [each for each in text_string_to_metric_families(text) if each.name == name]
    assert [sample.labels["account"] for sample in ready.samples] == names


async def test_the_accounts_file_is_read_again_only_for_what_has_changed(rig):
    await rig.agent()
    operations = rig.daemon.operations
    before = await operations.configured()
    assert await operations.configured() is before

    rig.add("other")

    same, new = await operations.configured()
    assert same is rig.daemon.roster.loaded["agent"] and new.id == "other"
