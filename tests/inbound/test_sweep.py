"""A sweep, fed by the test, so that the stream can come between its reading and its accepting."""

import pytest

from at_mcp.inbound.poller import OVERLAP_SECONDS
from at_mcp.inbound.sweep import Sweep
from at_mcp.network import load_network
from at_mcp.store.outbox import Event, Outbox, Position, Streamed, event_id
from at_mcp.syntax import format_time
from support.clockwork import MemoryDatabase, now_or_never

AGENT, BOB = "did:plc:agent", "did:plc:bob"
BEGAN = 1_800_000_000
NOW = BEGAN + 86400


def opened(max_events=100, max_bytes=10**6):
    outbox = Outbox(MemoryDatabase(), max_events, max_bytes)
    now_or_never(outbox.open_for_webhook(AGENT, BEGAN))
    return outbox


def mentions(count):
    """Oldest first, and too far apart for the overlap to make up for a wrong checkpoint."""
    return [
        {
            "uri": f"at://{BOB}/app.bsky.feed.post/{number}",
            "reason": "mention",
            "author": {"did": BOB, "handle": "bob.test"},
            "record": {"text": "hello"},
            "indexedAt": format_time(BEGAN + number * 2 * OVERLAP_SECONDS),
        }
        for number in range(count)
    ]


def ids(listed):
    return [event_id(AGENT, each["uri"]) for each in listed]


def read(outbox, listed):
    since = now_or_never(outbox.state(AGENT)).checkpoint - OVERLAP_SECONDS
    sweep = Sweep(outbox, load_network("bluesky"), AGENT, since, NOW)
    now_or_never(sweep.read({"notifications": listed[::-1]}))
    return sweep


def stream(outbox, mention):
    event, position = Event(AGENT, "mention", mention["uri"], BOB, NOW, b"{}"), Position("", 1, 1)
    now_or_never(outbox.accept_stream([Streamed(event, position, False)], position, NOW))


def deliver(outbox):
    taken = [parcel.id for parcel in now_or_never(outbox.take(AGENT, 100))[0]]
    now_or_never(outbox.take(AGENT, 0, taken))
    return taken


def drain(outbox, listed):
    taken = []
    for _ in listed:
        now_or_never(read(outbox, listed).accept(NOW))
        taken += deliver(outbox)
    return taken


def test_a_checkpoint_never_passes_what_was_let_go_behind_one_huge_event():
    outbox, listed = opened(max_bytes=24_000), mentions(5)
    # An empty lane takes it, so the outbox refuses nothing and cannot hold the checkpoint.
    listed[0]["record"]["text"] = "x" * outbox.lane_bytes

    assert drain(outbox, listed) == ids(listed)


def test_a_checkpoint_never_passes_what_was_let_go_though_all_that_was_kept_fits():
    outbox, listed = opened(max_events=2), mentions(6)
    sweep = read(outbox, listed)
    stream(outbox, listed[0])
    taken = deliver(outbox)

    assert now_or_never(sweep.accept(NOW)).refused is None
    assert taken + deliver(outbox) + drain(outbox, listed) == ids(listed)


@pytest.mark.parametrize("delivered", [False, True])
def test_an_event_that_the_stream_brings_during_a_sweep_is_queued_once(delivered):
    outbox, listed = opened(), mentions(3)
    sweep = read(outbox, listed)
    stream(outbox, listed[1])
    taken = deliver(outbox) if delivered else []
    now_or_never(sweep.accept(NOW))

    first, second, third = ids(listed)
    assert taken + deliver(outbox) + drain(outbox, listed) == [second, first, third]
