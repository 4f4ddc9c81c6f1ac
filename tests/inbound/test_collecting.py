"""What collecting costs and finds among floods, backlogs and backdated posts, on a fake clock."""

import sqlite3
from contextlib import contextmanager

import pytest
from attrs import evolve
from twisted.internet.task import deferLater

from at_mcp.inbound import sweep
from at_mcp.store.events import event_id
from at_mcp.store.schema import migrate, migrations
from at_mcp.tools.inbox import reads as inbox_tools
from at_mcp.xrpc.http import Answer, AnswerTooLarge
from support.clockwork import now_or_never

HOUR, DAY = 3600, 86400
POPULAR = (["like"] * 20 + ["reply"] * 3) * 100


@pytest.fixture
def inbox(build):
    return build(inbox=True)


def uris(result):
    return [item["uri"] for item in result["items"]]


def of_kind(collection, listed):
    return [uri for uri in listed if f"/app.bsky.feed.{collection}/" in uri]


def requests_a_sweep(world, sweeps=140):
    before = world.requests
    world.clock.pump([60] * sweeps)
    return (world.requests - before) / sweeps


@contextmanager
def stopped(world):
    world.stop()
    yield
    world.start()


def failures(logged):
    found = {each["log_failure"].type for each in logged if "log_failure" in each}
    logged.clear()
    return found


@pytest.mark.parametrize(
    ("reasons", "ago", "seconds"),
    [
        (["like"] * 1000, 20 * HOUR, 240),
        (["like"] * 1000, 240, 240),
        (["follow"] * 10_000, 20 * HOUR, 20 * HOUR),
        (["mention"] * 1000, 23 * HOUR, 23 * HOUR),
    ],
    ids=["old likes", "recent likes", "follows", "mentions"],
)
def test_an_idle_sweep_costs_little_whatever_came_before(inbox, reasons, ago, seconds):
    made = inbox.flood(reasons, ago, seconds)
    assert inbox.drain() == ([] if "follow" in reasons else made)
    # Time for the last two sweeps that overlap the flood.
    inbox.clock.pump([60] * 11)

    assert requests_a_sweep(inbox) <= 1.5


def test_follows_from_before_the_look_back_cost_one_request(inbox):
    inbox.flood(["follow"] * 10_000, 3 * DAY, DAY)
    assert inbox.drain() == [] and len(inbox.polls) == 1
    inbox.clock.pump([60] * 20)
    assert len(inbox.polls) == 21


def test_a_backlog_is_read_twice_and_only_as_the_inbox_runs_low_even_across_restarts(build):
    world = build(inbox=True, inbound_max_events=1000, notifications=False)
    made = world.flood(POPULAR, 6 * HOUR, 6 * HOUR - 600)
    first = world.call("get_inbox", limit=50)
    assert first["pending"] == 1300

    taken, costs = [], []
    while True:
        with stopped(world):
            world.clock.advance(2)
        before = len(world.polls)
        if not (result := world.call("get_inbox", limit=50))["items"]:
            break
        costs.append(len(world.polls) - before)
        taken += uris(result)
        world.call("ack_inbox", ids=[item["id"] for item in result["items"]])

    assert max(costs[:15]) <= 2 and sum(costs) < 2 * len(costs)
    assert taken == of_kind("post", made) + of_kind("like", made)
    assert first["more_upstream"] and not result["more_upstream"]


def test_a_webhook_gets_a_backlog_in_one_order_for_two_readings_and_no_waiting(build):
    world = build(inbound_max_events=500)
    with stopped(world):
        world.clock.advance(7 * HOUR)
        made = world.flood(POPULAR, 6 * HOUR, 6 * HOUR)
    assert world.accepted == made and world.listed.total() < 2.2 * len(made)


def test_a_flood_of_likes_hides_no_mention(build):
    world = build(inbox=True, inbound_max_events=200)
    likes = world.flood(["like"] * 2000, 6 * HOUR, 6 * HOUR)
    assert uris(world.call("get_inbox", limit=2)) == likes[:2]
    world.run(2)
    mention, reply = world.mention(), world.notify("reply")["uri"]

    assert uris(world.call("get_inbox", limit=3)) == [likes[0], mention, reply]
    for kinds in ("mention", ["Mention "], '["mention", "quote"]', "mention, quote", ["mentions"]):
        result = world.call("get_inbox", kinds=kinds)
        assert uris(result) == [mention]
        assert (result["pending"], result["matching"], result["more_upstream"]) == (202, 1, False)
    for kinds in ([], "", None):
        assert world.call("get_inbox", kinds=kinds)["matching"] == 202
    assert "mention, reply" in world.call("get_inbox", kinds=["follow"])["message"]
    assert world.drain(kinds=["like"]) == likes


def test_a_mention_does_not_wait_for_a_backlog_of_likes_to_be_read(inbox):
    inbox.flood(["like"] * 5000, 6 * HOUR, 6 * HOUR)
    inbox.page_seconds = 1
    assert "still being collected" in inbox.call("get_inbox")["note"]

    mention, began = inbox.mention(), inbox.elapsed
    assert uris(inbox.call("get_inbox")) == [mention] and inbox.elapsed - began < 4


def test_notifications_of_one_millisecond_survive_the_cut_between_pages(world):
    made = [world.notify("like", ago=10 - number // 7)["uri"] for number in range(70)]
    made += [world.notify("like", ago=-1 - number // 7)["uri"] for number in range(280)]
    world.run(60)
    assert world.accepted == made


def test_more_than_a_page_in_one_millisecond_does_not_stop_the_sweep(world):
    before = world.mention(ago=2)
    world.flood(["like"] * 150, ago=1, seconds=0)
    after = world.mention()
    world.run(60)
    assert (world.accepted[0], world.accepted[-1], len(world.accepted)) == (before, after, 102)


@pytest.mark.parametrize("inbox", [False, True])
def test_the_first_look_back_goes_by_the_services_clock_if_ours_is_fast(build, inbox):
    world = build(inbox=inbox, skew=-HOUR, answers={"listNotifications": Answer(502, {}, b"")})
    look_back = HOUR + (DAY if inbox else sweep.OVERLAP_SECONDS)
    world.mention(ago=look_back + 60)
    due = [world.mention(ago=look_back - 60), world.mention(ago=HOUR)]
    world.answers.clear()
    world.run(60)
    assert (world.drain() if inbox else world.accepted) == due

    with stopped(world):
        due.append(world.mention(ago=HOUR - 1))
        world.run(1200)
    world.run(60)
    assert world.drain() == due[2:] if inbox else world.accepted == due


def test_a_mention_from_a_slow_clock_arrives_after_a_punctual_one(inbox):
    punctual = inbox.mention()
    assert inbox.drain() == [punctual]
    inbox.run(1)
    slow = inbox.mention(ago=20 * 60)
    assert inbox.drain() == [slow]


@pytest.mark.parametrize("phase", range(10))
@pytest.mark.parametrize(("in_a_day", "sweeps"), [(480, 10), (1000, 28)])
def test_a_mention_backdated_by_a_day_arrives_once(world, phase, in_a_day, sweeps):
    world.clock.pump([DAY, 60])
    world.flood(["reply"] * in_a_day, DAY - HOUR, DAY - HOUR)
    world.clock.pump([60] * (20 + phase))
    world.accepted.clear()

    backdated = world.mention(ago=DAY)
    world.clock.pump([60] * sweeps)
    assert world.accepted == [backdated]
    world.clock.pump([60] * sweeps)
    assert world.accepted == [backdated]


def test_short_runs_a_day_apart_find_a_backdated_mention(build):
    world = build(inbox=True, notifications=False)
    world.flood(["reply"] * 250, 20 * HOUR, 20 * HOUR)
    world.drain()
    backdated, taken = world.mention(ago=21 * HOUR), []
    for _ in range(10):
        with stopped(world):
            world.clock.advance(DAY)
        taken += world.drain()
    assert taken == [backdated]


def test_a_like_that_is_listed_minutes_late_in_a_flood_arrives(world):
    world.clock.pump([60] * 10)
    world.flood(["like"] * 300, ago=50, seconds=50)
    world.run(60)
    late = world.notify("like", ago=200)["uri"]
    world.run(300)
    assert world.accepted[300:] == [late]


def test_stuck_neighbours_that_fill_the_outbox_do_not_slow_a_webhook(build):
    world = build(accounts=8, inbound_max_bytes=400_000)
    world.receive = lambda event: 204 if event["matched_did"] == "did:plc:a0" else 500
    for account in world.accounts[1:]:
        world.flood(["mention"] * 150, 60, 60, account.id)
    world.run(60)
    assert world.database.sql.execute("SELECT * FROM outbox_size").fetchone()[0] > 399_000

    made, send = world.flood(["mention"] * 300, 10, 10), world.send

    async def slowly(request):
        await deferLater(world.clock, 0.01)
        return await send(request)

    world.send = slowly
    world.clock.pump([60] + [0.01] * 500)
    assert world.accepted == made


@pytest.mark.parametrize("inbox", [False, True])
def test_a_start_with_no_collector_keeps_the_checkpoint(build, inbox):
    world = build(inbox=inbox)
    world.call("get_inbox")
    usual = world.settings, world.accounts
    with stopped(world):
        world.settings = evolve(world.settings, notifications=False, delivery_url=None)
        world.accounts = [evolve(world.accounts[0], delivery=None)]
    missed = world.mention()
    with stopped(world):
        world.clock.advance(2 * DAY)
        world.settings, world.accounts = usual

    assert world.accepted + world.drain() == [missed]


def test_a_backlog_goes_over_whole_to_another_kind_of_consumer(build):
    world = build(inbox=True, inbound_max_events=100)
    made = world.flood(POPULAR[:500], HOUR, HOUR)
    world.call("get_inbox")
    with stopped(world):
        world.settings = evolve(world.settings, delivery_url="http://127.0.0.1:9/events")
    world.run(60)
    assert sorted(world.accepted) == sorted(made)


def test_saved_events_are_read_and_acknowledged_with_no_network(inbox):
    mention = inbox.mention()
    inbox.call("get_inbox")
    with stopped(inbox):
        inbox.database.sql.execute("DELETE FROM sessions")
        inbox.reachable = False

    result = inbox.call("get_inbox")
    assert uris(result) == [mention] and "could not be collected" in result["note"]
    assert inbox.call("ack_inbox", ids=[result["items"][0]["id"]])["pending"] == 0
    assert inbox.call("get_inbox")["code"] == "upstream_failed"


@pytest.mark.parametrize("inbox", [False, True])
def test_a_lane_of_the_first_schema_goes_on_and_reaches_back_no_further(build, inbox):
    world, did = build(inbox=inbox), "did:plc:a0"
    with stopped(world):
        # Delivered with its receipt gone, or from before the lane began: there is no telling.
        world.mention(ago=2 * HOUR)
        world.database.sql = sql = sqlite3.connect(":memory:", isolation_level=None)
        sql.executescript(";".join(migrations()[number] for number in range(1, 5)))
        sql.execute("PRAGMA user_version = 4")
        checkpoint = world.clock.seconds() - HOUR
        sql.execute("INSERT INTO lanes VALUES (?, 0, 0, 0, ?, ?, 0)", (did, checkpoint, inbox))
        delivered = event_id(did, world.mention(ago=HOUR))
        sql.execute("INSERT INTO receipts VALUES (?, ?, ?)", (did, delivered, checkpoint))
        expected = [world.mention(ago=HOUR + 200), world.mention()]
        migrate(sql)
    world.clock.pump([60] * 10)

    assert world.accepted + world.drain() == expected


def test_a_bug_that_one_record_meets_is_reported_and_loses_only_its_content(
    world, monkeypatch, logged
):
    good, odd, events = world.mention(), world.notify("mention"), []
    odd["record"]["odd"], build = True, sweep.notification_event
    world.receive = lambda event: events.append(event) or 204

    def faulty(network, did, view, at, bare=False):
        return (
            1 / 0 if "odd" in view["record"] and not bare else build(network, did, view, at, bare)
        )

    monkeypatch.setattr(sweep, "notification_event", faulty)
    world.run(60)
    abridged = {event["uri"]: event.get("abridged") for event in events}
    assert abridged == {good: None, odd["uri"]: True}
    assert "without its content" in world.status["problem"]
    assert failures(logged) == {ZeroDivisionError}


def test_a_bug_that_every_record_meets_is_reported_and_loses_none(world, monkeypatch, logged):
    made = world.flood(["like"] * 150, 10, 10)
    with monkeypatch.context() as patch:
        patch.setattr(sweep, "notification_event", lambda *_, **__: 1 / 0)
        world.clock.pump([60] * 20)
    assert "unexpectedly" in world.status["problem"] and failures(logged) == {ZeroDivisionError}
    world.run(60)
    assert world.accepted == made and world.status["problem"] is None


def test_a_bug_in_delivery_is_reported_and_retried(world, logged):
    world.receive, mention = lambda event: 1 / 0, world.mention()
    world.run(60)
    assert "Delivery failed unexpectedly" in world.status["problem"]
    assert failures(logged) == {ZeroDivisionError}

    world.receive = lambda event: 204
    world.run(60)
    assert world.accepted == [mention] and world.status["problem"] is None


def test_an_event_that_cannot_be_shown_does_not_block_the_inbox(inbox, monkeypatch, logged):
    bad, good, read = inbox.mention(), inbox.mention(), inbox_tools.inbox_event_of
    bad_id = event_id("did:plc:a0", bad)
    monkeypatch.setattr(
        inbox_tools, "inbox_event_of", lambda id, body: 1 / 0 if id == bad_id else read(id, body)
    )

    result = inbox.call("get_inbox")
    assert uris(result) == [bad, good] and bad_id in result["note"]
    assert "could not be shown" in inbox.status["problem"]
    assert failures(logged) == {ZeroDivisionError}


@pytest.mark.parametrize("interval", [300, 600])
def test_an_idle_sweep_costs_little_when_sweeps_are_far_apart(build, interval):
    world = build(inbox=True, notifications_interval_seconds=interval)
    world.flood(["mention"] * 1000, HOUR, HOUR)
    world.drain()
    world.clock.pump([interval] * 4)
    before = world.requests
    world.clock.pump([interval] * 120)

    renewals = 120 * interval / (2 * HOUR)
    assert (world.requests - before + renewals) / 120 <= 1.5


def test_posts_too_large_for_one_page_do_not_make_idle_sweeps_dear(inbox):
    made, send = inbox.flood(["mention"] * 400, 20 * HOUR, 19 * HOUR), inbox.send

    async def limited(request):
        answer = await send(request)
        if answer.body.count(b'"indexedAt"') > 30:
            raise AnswerTooLarge
        return answer

    inbox.send = limited
    assert inbox.drain() == made
    backdated = inbox.mention(ago=10 * HOUR)

    assert requests_a_sweep(inbox, 300) <= 1.5
    assert inbox.drain() == [backdated]


def test_a_flood_that_never_lets_up_hides_no_backdated_mention(build):
    world = build(inbox=True, inbound_max_events=100_000)
    world.flood(["like"] * 1200, HOUR, HOUR)
    world.call("get_inbox")
    backdated = world.mention(ago=2 * HOUR)
    for _ in range(10):
        world.flood(["like"] * 150, ago=0, seconds=1)
        world.clock.advance(60)

    saved = now_or_never(world.inbound.outbox("did:plc:a0", 10_000))
    assert [each["uri"] for each in saved if each["kind"] == "mention"] == [backdated]


def test_a_service_that_never_answers_does_not_read_as_an_empty_inbox(inbox):
    inbox.call("get_inbox")
    inbox.page_seconds = HOUR
    inbox.run(100)
    assert inbox.call("get_inbox")["code"] == "call_deadline_exceeded"

    inbox.flood(["mention"] * 3000, 60, 60)
    inbox.page_seconds = 1
    inbox.run(25)
    assert "code" not in inbox.call("get_inbox")


def test_likes_that_cannot_be_collected_do_not_fail_a_call_for_mentions(inbox):
    inbox.flood(["like"] * 300, HOUR, HOUR)
    send = inbox.send

    async def failing(request):
        if "reasons=like" in request.url and "cursor=" in request.url:
            return Answer(502, {}, b"")
        return await send(request)

    inbox.send = failing
    assert inbox.call("get_inbox")["code"] == "upstream_unavailable"
    assert inbox.call("get_inbox", kinds="mention")["items"] == []


def test_nothing_is_said_to_wait_on_a_stream_that_is_switched_off(world):
    world.database.sql.execute("INSERT INTO stream_backlog VALUES ('did:plc:a0', '', 1, 1, 2, 2)")
    assert not world.status["more_upstream"]
