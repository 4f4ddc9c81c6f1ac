"""Whether many accounts, grants or pending events make anything dearer."""

import time
from functools import partial

from bench.events import Collector
from bench.measuring import Figure, alternate, cpu_per_call, p99, ratio, seconds
from bench.stage import Replay

_POLLING_SECONDS = 60


def crowd(stage):
    """For one whole interval, in which every account finds a new mention and delivers it."""
    replay = Replay(stage)
    many, one = replay.daemon(replay.accounts(1000)), replay.daemon(replay.accounts(1))
    sides = [partial(seconds, each.client().call, "get_profile") for each in (many, one)]
    crowded, alone, delivered = [], [], replay.count("open")
    end = time.monotonic() + _POLLING_SECONDS
    while time.monotonic() < end:
        more = alternate(100, *sides)
        crowded, alone = crowded + more[0], alone + more[1]
    delivered = replay.count("open") - delivered
    assert delivered > 950, delivered
    beside = f"{one.process.peak_megabytes():.0f} with one account; {delivered} events delivered"
    return [
        Figure("peak resident MB", many.process.peak_megabytes(), beside, at_most=200),
        ratio("p99 of get_profile, over one account's", crowded, alone, "ms", p99, at_most=2),
    ]


def growth(stage):
    replay = Replay(stage)

    def compare(name, rounds, more, fewer):
        return ratio(name, *alternate(rounds, more, fewer), "µs", at_most=1.3)

    def call(daemon):
        return cpu_per_call(daemon.process, partial(daemon.client().call, "get_profile"), 100)

    def event(pending):
        lane = Collector(replay, 1, inbound_max_events=20_000, inbound_max_bytes=2**28)
        lane.queue(pending)

        def queue_and_deliver():
            lane.queue(200)
            lane.accept(200)

        return lambda: seconds(queue_and_deliver, clock=lane.cpu) / 200

    many, few = Collector(replay, 1000), Collector(replay, 100)
    granted = [replay.daemon(replay.accounts(1), grants=count) for count in (10_000, 1000)]
    return [
        compare("a call: 1,000 accounts over 100", 15, call(many.daemon), call(few.daemon)),
        compare("a frame: 1,000 accounts over 100", 7, many.cpu_per_frame, few.cpu_per_frame),
        compare("a call: 10,000 grants over 1,000", 15, *map(call, granted)),
        compare("an event: 10,000 pending over 1,000", 9, event(10_000), event(1000)),
    ]
