"""The poller and the lanes, on a clock that the test moves."""

from collections import Counter
from itertools import pairwise

import pytest

from at_mcp.xrpc.http import Answer, AnswerTooLarge
from support.clockwork import now_or_never

DAY = 86400


def test_nothing_before_the_first_look_back_of_five_minutes_is_ever_taken(world):
    world.mention(ago=301)
    expected = [world.mention(ago=299)]
    world.run(1000)
    expected.append(world.mention())
    world.run(60)
    world.mention(ago=1060 + 301)
    expected.append(world.mention(ago=1060 + 299))
    world.run(900)

    assert world.accepted == expected


def test_a_service_that_lists_a_mention_hours_late_is_not_overtaken(world):
    world.run(3 * 3600)
    late = world.mention(ago=2 * 3600)
    world.run(60)
    assert world.accepted == [late]


def test_a_time_in_the_future_hides_nothing(world):
    expected = [world.mention(ago=-DAY)]
    world.run(60)
    expected.append(world.mention())
    world.run(60)
    assert world.accepted == expected


def test_the_last_mention_of_a_quiet_account_is_not_offered_again_when_receipts_age(world):
    expected = []
    for _ in range(4):
        expected.append(world.mention())
        world.run(60)
        world.clock.advance(4 * DAY)
        world.run(60)

    assert world.accepted == expected
    assert world.database.sql.execute("SELECT count(*) FROM receipts").fetchone() == (1,)


def test_an_outage_from_the_start_does_not_move_the_first_checkpoint(world):
    world.stop()
    missed = world.mention()
    world.clock.advance(DAY)
    world.start()
    assert world.accepted == [missed]


def test_an_empty_page_is_no_end_but_a_repeated_cursor_is(world):
    mention = world.notify("mention")
    looping = {"notifications": [mention], "cursor": "again"}
    world.pages += [{"notifications": [], "cursor": "again"}, looping]
    world.polls.clear()
    world.run(60)
    # The third is the recheck's.
    assert (world.accepted, len(world.polls)) == ([mention["uri"]], 3)


def test_a_sweep_stops_reading_once_it_is_past_the_checkpoint(world):
    for _ in range(500):
        world.mention(ago=1000)
    world.polls.clear()
    world.run(60)
    assert (world.accepted, len(world.polls)) == ([], 1)


def test_a_backlog_outlasts_deadlines_and_a_rate_limit_and_arrives_oldest_first(world):
    expected = world.flood(["mention"] * 420, ago=10, seconds=10)
    world.page_seconds = 15
    world.pages += [None, None, None, Answer(429, {"retry-after": "600"}, b"")]
    world.polls.clear()

    world.run(700)
    assert world.accepted == [] and "limiting" in world.status["problem"]
    world.run(240)
    assert world.accepted == expected and world.status["problem"] is None
    # Five pages going down, one of them refused once, and four coming up.
    assert world.polls[:10] == [60, 75, 90, 105, 720, 735, 750, 765, 780, 795]


def test_a_refused_cursor_starts_the_sweep_again(world):
    expected = [world.mention() for _ in range(60)]
    world.pages += [{"notifications": [], "cursor": "junk"}, Answer(400, {}, b"")]
    world.run(120)
    assert world.accepted == expected


def test_an_unreadable_notification_does_not_hold_back_the_rest(world):
    row = world.notify("mention")
    mention = row["uri"]
    junk = [None, {"uri": "x", "indexedAt": "2027-01-15"}, {"uri": mention, "indexedAt": "soon"}]
    world.pages += [{"notifications": "none"}, {"notifications": [*junk, row]}]
    world.run(60)
    assert "could not be read" in world.status["problem"]
    world.run(60)
    assert world.accepted == [mention]


@pytest.mark.parametrize("limit", [{"inbound_max_events": 7}, {"inbound_max_bytes": 24_000}])
def test_a_backlog_larger_than_the_lane_drains_in_order(build, limit):
    world = build(**limit)
    world.receive = lambda event: 500
    expected = []
    for _ in range(60):
        expected.append(world.mention())
        world.clock.rightNow += 100
    world.run(60)
    polls = len(world.polls)
    world.run(300)
    assert world.status["full"] and world.status["pending"] <= 7 and len(world.polls) == polls

    world.receive = lambda event: 204
    world.run(1200)
    assert world.accepted == expected and not world.status["full"]


def test_accounts_are_spread_over_the_interval(build):
    world = build(accounts=120)
    world.run(59)
    assert 115 <= len(world.polls) <= 120 and max(Counter(world.polls).values()) <= 4


def test_pauses_double_to_a_minute_and_start_over_for_the_next_event(world):
    answers = [500] * 8 + [204, 500, 500, 204]
    world.receive = lambda event: answers.pop(0)
    expected = [world.mention(), world.mention()]
    world.run(400)

    assert world.posts[0] == 60 and world.accepted == expected
    pauses = [later - earlier for earlier, later in pairwise(world.posts)]
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60, 0, 1, 2]


def test_retry_cuts_a_pause_short(world):
    world.receive = lambda event: 500
    mention = world.mention()
    world.run(200)
    world.receive = lambda event: 204
    now_or_never(world.inbound.retry(world.identity))
    assert world.accepted == [mention]


def test_an_accepted_event_is_not_sent_again_while_the_disk_is_full(world):
    def receive(event):
        world.database.broken = True
        return 204

    world.receive = receive
    mention = world.mention()
    world.run(300)
    world.database.broken = False
    world.run(60)
    assert world.accepted == [mention] and world.status["pending"] == 0


def test_a_page_too_large_to_read_is_asked_for_in_smaller_ones(world):
    expected, send = world.flood(["mention"] * 25, ago=10, seconds=10), world.send

    async def limited(request):
        if "limit=100" in request.url:
            raise AnswerTooLarge
        return await send(request)

    world.send = limited
    world.run(60)

    assert world.accepted == expected
