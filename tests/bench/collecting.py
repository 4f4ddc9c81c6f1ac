"""How many requests collecting takes. The service is a model and the clock a fake one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from bench.measuring import Figure
from support.clockwork import Clockwork

HOUR = 3600
_SWEEPS = 280
_POPULAR = (["like"] * 20 + ["reply"] * 3) * 1000
_HISTORIES = {
    "a few mentions": (["mention"] * 5, 20 * HOUR, 20 * HOUR),
    "1,000 likes in four minutes": (["like"] * 1000, 19 * HOUR, 240),
    "10,000 follows, days ago": (["follow"] * 10_000, 72 * HOUR, 24 * HOUR),
    "10,000 follows today": (["follow"] * 10_000, 20 * HOUR, 20 * HOUR),
    "20,000 likes and 3,000 replies": (_POPULAR, 7 * HOUR, 6 * HOUR),
}


def _measured(measure, **settings):
    with TemporaryDirectory() as directory:
        world = Clockwork(Path(directory), **settings)
        try:
            return measure(world)
        finally:
            world.stop()


def idle(stage):
    """Every request to the PDS counts, from the moment that the inbox has been emptied."""

    def after(name):
        def measure(world):
            world.flood(*_HISTORIES[name])
            world.drain()
            before = world.requests
            world.clock.pump([60] * _SWEEPS)
            each = (world.requests - before) / _SWEEPS
            return Figure(f"a sweep: {name}", each, f"requests, over {_SWEEPS}", at_most=1.5)

        return _measured(measure, inbox=True)

    return [after(name) for name in _HISTORIES]


def backlog(stage):
    """20,000 likes and 3,000 replies in six hours. An agent takes 50 at a time."""

    def figures(consumer, world, requests):
        older, newest = (world.listed[pages] / len(_POPULAR) for pages in ("older", "newest"))
        beside = f"the recheck's included; {newest:.2f} more on the sweeps' newest pages"
        return [
            Figure(f"{consumer}: requests to drain 23,000", requests, ""),
            Figure(f"{consumer}: readings of each, by cursor", older, beside, at_most=2.5),
        ]

    def inbox(world):
        made = world.flood(_POPULAR, 6 * HOUR, 6 * HOUR)
        assert sorted(world.drain()) == sorted(made)
        return figures("inbox", world, world.requests)

    def webhook(world):
        world.stop()
        world.clock.advance(6 * HOUR)
        made, before = world.flood(_POPULAR, 6 * HOUR, 6 * HOUR), world.requests
        world.start()
        assert world.accepted == made
        return figures("webhook", world, world.requests - before)

    return _measured(inbox, inbox=True) + _measured(webhook)
