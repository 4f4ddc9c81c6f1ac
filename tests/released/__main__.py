"""At a release: add today's surface to the snapshots, and keep an installation that it wrote."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from at_mcp import __version__
from released import snapshot, stored, surface
from released.first_day import FirstDay
from released.installation import Installation

with TemporaryDirectory() as temporary, Installation(Path(temporary)) as installation:
    day = FirstDay(installation)
    current = surface.of_running(day) | surface.of_declarations()
    installation.stop()
    current |= surface.of_tools(Path(temporary))

    pinned = [path.stem for path in snapshot.DIRECTORY.iterdir()]
    breaches = [
        f"{name}: {breach}"
        for name in pinned
        for breach in snapshot.breaches(snapshot.load(name), current[name])
    ]
    if breaches:
        sys.exit("\n".join(["Nothing was saved, since this breaks a release.", *breaches]))
    for name, each in current.items():
        snapshot.save(name, each)
    if (directory := stored.DIRECTORY / __version__).exists():
        print(f"The installation that {__version__} wrote is kept as it is.")
    else:
        stored.save(day, directory)
