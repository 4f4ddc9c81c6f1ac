"""Runs the benchmarks that docs/performance.md describes: `make bench [ARGS="ROW..."]`."""

import argparse
import os
import time

from twisted.internet.defer import maybeDeferred
from twisted.internet.task import react

from bench import calls, city, collecting, events, scale, stalls, video, workday
from bench.stage import Stage

ROWS = {
    row.__name__: row
    for row in (
        *(calls.timeline, calls.profile, calls.cpu, calls.requests, calls.start),
        *(events.jetstream, events.deliveries, scale.crowd, scale.growth, city.city),
        *(collecting.idle, collecting.backlog, stalls.stalls, video.video, workday.jobs),
    )
}


async def run(reactor, names):
    for name in names:
        began = time.monotonic()
        with Stage() as stage:
            figures = await maybeDeferred(ROWS[name], stage)
        print(f"{name} ({time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.1f})")
        print(*figures, sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := set(names) - set(ROWS):
        parser.error(f"{min(unknown)} is not one of {', '.join(ROWS)}")
    react(run, [names])
