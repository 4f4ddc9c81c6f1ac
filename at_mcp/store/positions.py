"""
How far each grant has read in each feed.

Feeds run newest first, so a read that stops early leaves a gap below what it returned. A
position is therefore a time and the items already returned above it, not a time alone.
`toolkit/unread.py` has its states.

`floor` follows `OVERLAP_SECONDS` behind, once a read has reached it too, and what is below it
leaves `returned`. A position never moves back.
"""

import json
from collections.abc import Mapping
from heapq import nlargest
from operator import itemgetter
from sqlite3 import Connection

from attrs import astuple, field, frozen

from at_mcp.store.database import Table, transaction

# A service files an item under the time its author gave, which can be before it arrived.
OVERLAP_SECONDS = 300
# Beyond this the oldest are forgotten, and so would be returned again.
MAX_REMEMBERED = 5000


@frozen
class Reader:
    """Whose position it is: one grant's, in one of an account's feeds."""

    did: str
    grant_id: str
    feed: str


@frozen
class ReadProgress:
    """
    What one read returned, as each item's digest with its time.

    Everything from `bottom` to `top` has now been returned; `top` is None if that is not known.
    """

    returned: Mapping[str, float]
    top: float | None
    bottom: float


@frozen
class ReadPosition:
    """
    How far one reader has read.

    All was read up to `at`. Items from `floor` on are new unless they were `returned`.
    """

    at: float
    floor: float
    returned: Mapping[str, float] = field(factory=dict)

    @classmethod
    def starting(cls, time: float) -> "ReadPosition":
        return cls(time, time)

    def after(self, progress: ReadProgress) -> "ReadPosition":
        at, floor = self.at, self.floor
        if progress.top is not None:
            if progress.bottom <= at:
                at = max(at, progress.top)
            if progress.bottom <= floor:
                floor = max(floor, progress.top - OVERLAP_SECONDS)
        returned = [
            each for each in {**self.returned, **progress.returned}.items() if each[1] >= floor
        ]
        return ReadPosition(at, floor, dict(nlargest(MAX_REMEMBERED, returned, itemgetter(1))))


def _saved(sql: Connection, reader: Reader) -> ReadPosition | None:
    row = sql.execute(
        "SELECT at, floor, returned FROM read_positions WHERE did = ? AND caller = ? AND feed = ?",
        astuple(reader),
    ).fetchone()
    return ReadPosition(row[0], row[1], json.loads(row[2])) if row else None


class ReadPositions(Table):
    """Every saved read position. The column `caller` is a grant's id."""

    @transaction
    def get(self, sql: Connection, reader: Reader) -> ReadPosition | None:
        return _saved(sql, reader)

    @transaction
    def advance(
        self, sql: Connection, reader: Reader, start: ReadPosition, progress: ReadProgress
    ) -> None:
        """From what is saved now, which another read may have moved; else from `start`."""
        position = (_saved(sql, reader) or start).after(progress)
        sql.execute(
            "REPLACE INTO read_positions VALUES (?, ?, ?, ?, ?, ?)",
            (*astuple(reader), position.at, position.floor, json.dumps(position.returned)),
        )
