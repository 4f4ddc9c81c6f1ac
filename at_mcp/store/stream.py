"""How far Jetstream has been read: for all accounts, and for each lane that it left behind."""

from collections.abc import Sequence
from sqlite3 import Connection

from attrs import astuple, field, frozen

from at_mcp.store.database import Table, transaction
from at_mcp.store.events import INBOX_QUEUES, Event, Queue
from at_mcp.store.outbox import Outbox, ensure_lane, expire_seen


@frozen
class StreamPosition:
    """How far a stream has been read."""

    url: str
    cursor: int
    time_us: int


@frozen
class Streamed:
    """An event, and the position from which the stream would send it again."""

    event: Event
    before: StreamPosition
    for_inbox: bool


@frozen
class EnqueueResult:
    """
    The outcome of saving a batch: whose lanes grew, and whose events were left upstream.

    `caught_up` is whether a replay has brought all that its lane missed.
    """

    grown: set[str] = field(factory=set)
    behind: set[str] = field(factory=set)
    caught_up: bool = False


@frozen
class StreamProgress(Table):
    """
    The stream's positions, saved in one transaction with the events that it brought.

    `polled` is whether the notifications are collected too.
    """

    outbox: Outbox
    polled: bool

    @transaction
    def position(self, sql: Connection, did: str | None = None) -> StreamPosition | None:
        """The live stream's, or that of the replay for `did`."""
        if did is None:
            rows = sql.execute("SELECT url, cursor, time_us FROM stream_position")
        else:
            rows = sql.execute(
                "SELECT url, cursor, time_us FROM stream_backlog WHERE did = ?", (did,)
            )
        return next((StreamPosition(*row) for row in rows), None)

    @transaction
    def behind(self, sql: Connection) -> set[str]:
        return {did for [did] in sql.execute("SELECT did FROM stream_backlog")}

    @transaction
    def accept_live(
        self, sql: Connection, batch: Sequence[Streamed], position: StreamPosition, now: float
    ) -> EnqueueResult:
        """A webhook's lane that is full takes nothing more until a replay has caught it up."""
        result = EnqueueResult()
        for each in batch:
            did, until = each.event.did, (each.before.time_us + 1, each.before.cursor + 1)
            if each.for_inbox:
                added = self._offer_to_inbox(sql, each.event, now)
            else:
                ensure_lane(sql, did)
                left = sql.execute(
                    "UPDATE stream_backlog SET until_us = ?, until_cursor = ? WHERE did = ?",
                    (*until, did),
                )
                added = not left.rowcount and self.outbox.offer(sql, Queue.all, each.event, now)
                if added is False:
                    result.behind.add(did)
                    sql.execute(
                        "INSERT OR IGNORE INTO stream_backlog VALUES (?, ?, ?, ?, ?, ?)",
                        (did, *astuple(each.before), *until),
                    )
            if added and did not in result.grown:
                result.grown.add(did)
                polled = self.polled or each.for_inbox
                expire_seen(sql, did, min(now, each.event.at), polled)
        sql.execute("DELETE FROM stream_position")
        sql.execute("INSERT INTO stream_position VALUES (?, ?, ?)", astuple(position))
        return result

    @transaction
    def accept_replayed(
        self,
        sql: Connection,
        did: str,
        batch: Sequence[Streamed],
        position: StreamPosition,
        now: float,
    ) -> EnqueueResult:
        """Take `batch` in order while it fits. The position covers only what was taken."""
        result = EnqueueResult()
        for each in batch:
            if (added := self.outbox.offer(sql, Queue.all, each.event, now)) is False:
                result.behind.add(did)
                position = each.before
                break
            if added:
                result.grown.add(did)
        sql.execute(
            "UPDATE stream_backlog SET url = ?, cursor = ?, time_us = ? WHERE did = ?",
            (*astuple(position), did),
        )
        if result.behind:
            return result
        ended = sql.execute(
            "DELETE FROM stream_backlog"
            " WHERE did = ? AND (until_us, until_cursor) <= (time_us, cursor)",
            (did,),
        )
        return EnqueueResult(result.grown, caught_up=ended.rowcount > 0)

    def _offer_to_inbox(self, sql: Connection, event: Event, now: float) -> bool | None:
        """A queue that has fallen behind is left to the poller, which keeps its order."""
        queue = next(each for each in INBOX_QUEUES if each.holds(event.kind))
        key = {"did": event.did, "queue": queue.name}
        level = sql.execute(
            "SELECT 1 FROM queues WHERE did = :did AND name = :queue AND NOT wanted_bytes"
            " AND NOT EXISTS (SELECT 1 FROM backlog WHERE did = :did AND queue = :queue)",
            key,
        )
        if not level.fetchone():
            return None
        if (added := self.outbox.offer(sql, queue, event, now)) is False:
            sql.execute(
                "UPDATE queues SET wanted_bytes = 1 WHERE did = :did AND name = :queue", key
            )
        return added
