"""How far each account's notifications have been collected. `inbound/sweep.py` explains it."""

from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from attrs import astuple, evolve, field, frozen

from at_mcp.store.database import Table, transaction
from at_mcp.store.events import INBOX_QUEUES, Event, Queue
from at_mcp.store.outbox import Outbox, ensure_lane, expire_seen

# The service keeps times to the millisecond.
TICK = 0.001


@frozen
class TimeSpan:
    """The notifications after the time `since`, from `cursor` down. No cursor means the newest."""

    since: float
    cursor: str | None


@frozen
class QueueProgress:
    """
    How far one queue's notifications have been collected.

    `oldest` is the next span of its backlog. It is `held` while that has to wait for room.
    """

    checkpoint: float
    overlapped_at: float
    oldest: TimeSpan | None
    held: bool


@frozen
class Recheck:
    """The search for backdated posts: when its last whole pass began, and the pass under way."""

    completed: float
    began: float | None = None
    cursor: str | None = None


@frozen
class LaneProgress:
    """How far one account's notifications have been collected. Its first queue holds the posts."""

    floor: float
    sweeps: int
    recheck: Recheck
    queues: dict[Queue, QueueProgress]

    def opened_earlier(self, seconds: float) -> "LaneProgress":
        """For a new lane whose floor was set by a fast clock, and so would pass over events."""
        queues = {
            queue: evolve(each, checkpoint=each.checkpoint - seconds)
            for queue, each in self.queues.items()
        }
        return evolve(self, floor=self.floor - seconds, queues=queues)


@frozen
class Step:
    """
    What one page means for one queue.

    `read` is the span that the page began, and `remaining` what is left of it, newest first.
    `checkpoint` and `overlapped_at` are given if it was the newest page.
    """

    read: TimeSpan
    remaining: Sequence[TimeSpan] = ()
    from_backlog: bool = False
    checkpoint: float | None = None
    overlapped_at: float | None = None


@frozen
class Saved:
    """The outcome of saving a page: whether the lane grew, and which queues had no room."""

    progress: LaneProgress
    grown: bool = False
    refused: set[Queue] = field(factory=set)


@frozen
class Checkpoints(Table):
    """
    The poller's progress in every lane, saved in one transaction with the events that it found.
    """

    outbox: Outbox

    @transaction
    def open_for_webhook(
        self, sql: Connection, did: str, name: str, floor: float | None, now: float
    ) -> None:
        """`floor` is None if it is not polled. Either way, it keeps the place that it has."""
        _open(sql, did, name, [Queue.all], floor, now)
        sql.execute("UPDATE lanes SET inbox_open = 0 WHERE did = ? AND inbox_open", (did,))

    @transaction
    def open_inbox(self, sql: Connection, did: str, name: str, floor: float, now: float) -> None:
        _open(sql, did, name, INBOX_QUEUES, floor, now)
        opened = sql.execute(
            "UPDATE lanes SET inbox_open = 1 WHERE did = ? AND NOT inbox_open", (did,)
        )
        if opened.rowcount:
            # A webhook that came before may have left the account's own commits.
            sql.execute(
                "UPDATE events SET set_aside = 1"
                " WHERE did = ? AND author_did = did AND NOT set_aside",
                (did,),
            )
            sql.execute("DELETE FROM stream_backlog WHERE did = ?", (did,))

    @transaction
    def load(self, sql: Connection, did: str, inbox: bool) -> LaneProgress | None:
        """None unless the lane has been opened for that consumer."""
        opened = sql.execute(
            "SELECT 1 FROM lanes WHERE did = ? AND inbox_open = ? AND floor NOTNULL", (did, inbox)
        )
        return self._load(sql, did) if opened.fetchone() else None

    @transaction
    def save(
        self,
        sql: Connection,
        did: str,
        events: Sequence[Event],
        steps: Mapping[Queue, Step],
        recheck: Recheck | None,
        now: float,
        floor: float | None = None,
    ) -> Saved:
        """
        Take `events` in order. What a queue has no room for joins its backlog.

        A lane's first sweep gives its `floor` again.
        """
        grown = False
        refused: dict[Queue, Event] = {}
        for event in events:
            queue = next(each for each in steps if each.holds(event.kind))
            if queue not in refused:
                added = self.outbox.offer(sql, queue, event, now)
                grown |= bool(added)
                if added is False:
                    refused[queue] = event
        for queue, step in steps.items():
            _advance(sql, did, queue, step, refused.get(queue))
        if any(step.checkpoint is not None for step in steps.values()):
            sql.execute("UPDATE lanes SET sweeps = sweeps + 1 WHERE did = ?", (did,))
        if floor is not None:
            sql.execute("UPDATE lanes SET floor = ? WHERE did = ?", (floor, did))
        if recheck is not None:
            sql.execute(
                "UPDATE lanes SET rechecked_at = ?, recheck_began = ?, recheck_cursor = ?"
                " WHERE did = ?",
                (*astuple(recheck), did),
            )
        if grown:
            expire_seen(sql, did, now, polled=True)
        return Saved(self._load(sql, did), grown, set(refused))

    @transaction
    def forget_cursors(self, sql: Connection, did: str, queue: Queue) -> None:
        """Have the queue's backlog found again, from the newest page."""
        _fold_backlog(sql, did, queue)
        sql.execute("UPDATE lanes SET recheck_cursor = NULL WHERE did = ?", (did,))

    def _load(self, sql: Connection, did: str) -> LaneProgress:
        floor, sweeps, *recheck = sql.execute(
            "SELECT floor, sweeps, rechecked_at, recheck_began, recheck_cursor FROM lanes"
            " WHERE did = ?",
            (did,),
        ).fetchone()
        rows = sql.execute(
            "SELECT name, checkpoint, overlapped_at, wanted_bytes FROM queues WHERE did = ?"
            " ORDER BY name",
            (did,),
        )
        queues = {}
        for name, checkpoint, overlapped_at, wanted in rows.fetchall():
            queue = Queue[name]
            oldest = sql.execute(
                "SELECT since, cursor FROM backlog WHERE did = ? AND queue = ?"
                " ORDER BY place DESC LIMIT 1",
                (did, name),
            ).fetchone()
            held = bool(oldest and wanted and not self.outbox.runs_low(sql, did, queue, wanted))
            queues[queue] = QueueProgress(
                checkpoint, overlapped_at, oldest and TimeSpan(*oldest), held
            )
        return LaneProgress(floor, sweeps, Recheck(*recheck), queues)


def _open(
    sql: Connection, did: str, name: str, queues: Sequence[Queue], floor: float | None, now: float
) -> None:
    ensure_lane(sql, did)
    sql.execute("UPDATE lanes SET name = ? WHERE did = ? AND name IS NOT ?", (name, did, name))
    present = sql.execute("SELECT 1 FROM queues WHERE did = ? AND name = ?", (did, queues[0].name))
    if present.fetchone():
        return
    # Another kind of consumer takes over from wherever the last was furthest behind.
    for queue in Queue:
        _fold_backlog(sql, did, queue)
    checkpoint, overlapped_at = sql.execute(
        "SELECT min(checkpoint), min(overlapped_at) FROM queues WHERE did = ?", (did,)
    ).fetchone()
    if checkpoint is None:
        if floor is None:
            return
        checkpoint, overlapped_at = floor, now
        sql.execute("UPDATE lanes SET floor = ?, rechecked_at = ? WHERE did = ?", (floor, now, did))
    sql.execute("DELETE FROM queues WHERE did = ?", (did,))
    # They begin as behind, so that the stream adds nothing to an inbox before its first sweep.
    sql.executemany(
        "INSERT INTO queues VALUES (?, ?, ?, ?, 1)",
        [(did, queue.name, checkpoint, overlapped_at) for queue in queues],
    )


def _fold_backlog(sql: Connection, did: str, queue: Queue) -> None:
    sql.execute(
        "UPDATE queues SET wanted_bytes = 1, checkpoint = min(checkpoint, coalesce("
        " (SELECT min(since) FROM backlog WHERE did = queues.did AND queue = name), checkpoint))"
        " WHERE did = ? AND name = ?",
        (did, queue.name),
    )
    sql.execute("DELETE FROM backlog WHERE did = ? AND queue = ?", (did, queue.name))


def _advance(sql: Connection, did: str, queue: Queue, step: Step, refused: Event | None) -> None:
    key, remaining = (did, queue.name), step.remaining
    if step.from_backlog:
        sql.execute(
            "DELETE FROM backlog WHERE place ="
            " (SELECT max(place) FROM backlog WHERE did = ? AND queue = ?)",
            key,
        )
    if step.checkpoint is not None:
        sql.execute(
            "UPDATE queues SET checkpoint = ?, overlapped_at = ?, wanted_bytes = 0"
            " WHERE did = ? AND name = ?",
            (step.checkpoint, step.overlapped_at, *key),
        )
    if refused is not None:
        remaining = [TimeSpan(refused.at - TICK / 2, step.read.cursor)]
        sql.execute(
            "UPDATE queues SET wanted_bytes = ? WHERE did = ? AND name = ?",
            (len(refused.body), *key),
        )
    sql.executemany(
        "INSERT INTO backlog (did, queue, since, cursor) VALUES (?, ?, ?, ?)",
        [(*key, span.since, span.cursor) for span in remaining],
    )
