"""
Events that wait for their consumer, one ordered lane for each account.

An event goes through these states:

    upstream   -> pending     `offer`, if it has not been seen and its queue has room
    pending    -> pending     `failed`: its delivery is to be retried
    pending    -> set aside   `set_aside`: the operator skipped it, and it takes up no room. So are
                              the account's own commits, when an inbox takes over from a webhook
    set aside  -> pending     `replay`, at the end of the lane
    either     -> gone        `take`, once the receiver has accepted it or the agent has
                              acknowledged it; `acknowledge`, as a reply lands; or `discard`

To deduplicate it, an event is remembered as seen (in the table `receipts`) for longer than it is
kept. The event, that row and its collector's progress (`checkpoints.py`, `stream.py`) are saved in
one transaction. When seen rows expire, the lane's floor rises past them, so that no sweep can take
those events for new.

Room is counted by queue: a webhook's lane is one queue, and an inbox has one for posts and one
for reactions. Messages have one more, in either. Nothing pending is evicted. A full queue refuses
what is newer, which stays upstream until the queue is half empty.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from sqlite3 import Connection

from attrs import evolve, frozen

from at_mcp.store.database import Table, transaction
from at_mcp.store.events import INBOX_QUEUES, MESSAGE, Event, Queue, StoredEvent, event_id

SEEN_SECONDS = 3 * 86400
# One queue may fill this fraction of the whole outbox.
_SHARES = 4
# A queue may hold this much though its neighbours have filled the outbox: a page or two.
_RESERVED_BYTES = 256 * 1024
_STATUS = "id, kind, uri, author_did, accepted_at, set_aside, attempts, failure, failing_since"
_PENDING = "SELECT id, body, kind, uri, place FROM events WHERE did = ? AND set_aside = 0"


@frozen
class EventStatus:
    """What an operator is told of an event."""

    id: str
    kind: str
    uri: str
    author_did: str
    accepted_at: float
    set_aside: int
    attempts: int
    failure: str | None
    failing_since: float | None


@frozen
class LaneState:
    """
    A summary of one account's lane. `behind` is whether more events wait upstream.

    `full` and `behind` leave out messages. `heads` are the first of the others, and of messages.
    """

    pending: int = 0
    set_aside: int = 0
    inbox_open: bool = False
    full: bool = False
    behind: bool = False
    heads: Sequence[EventStatus] = ()
    messages: int = 0
    messages_held: bool = False

    @property
    def first(self) -> EventStatus | None:
        return min(self.heads, key=lambda event: event.accepted_at, default=None)


@frozen
class Selection:
    """Some of an inbox. `matching` and `behind` speak only of the kinds that were asked for."""

    events: list[StoredEvent]
    pending: int
    matching: int
    behind: bool


@frozen
class Holder:
    """An account that has events saved. Its name is unknown if it has not run since an upgrade."""

    did: str
    name: str | None
    pending: int
    set_aside: int


@frozen
class Outbox(Table):
    """
    Every account's saved events, within limits on their number and size.

    Its methods that are not transactions are steps of the collectors' transactions.
    """

    max_events: int
    max_bytes: int

    @property
    def lane_bytes(self) -> int:
        return self.max_bytes // _SHARES

    @transaction
    def state(self, sql: Connection, did: str, streamed: bool = True) -> LaneState:
        """Unless it is `streamed`, nothing will fetch what the stream left behind."""
        return self._states(sql, [did], streamed)[0]

    @transaction
    def states(self, sql: Connection, dids: Sequence[str], streamed: bool) -> list[LaneState]:
        """`state` for some hundreds of accounts. The lanes that are empty share one query."""
        return self._states(sql, dids, streamed)

    def _states(self, sql: Connection, dids: Sequence[str], streamed: bool) -> list[LaneState]:
        rows = sql.execute(
            "SELECT did, pending, set_aside, inbox_open, pending"
            " OR EXISTS (SELECT 1 FROM backlog WHERE did = lanes.did)"
            " OR EXISTS (SELECT 1 FROM stream_backlog WHERE did = lanes.did)"
            f" FROM lanes WHERE did IN ({', '.join('?' * len(dids))})",
            dids,
        )
        found = {}
        for did, pending, set_aside, inbox_open, busy in rows.fetchall():
            lane = LaneState(pending, set_aside, bool(inbox_open))
            found[did] = self._in_detail(sql, did, lane, streamed) if busy else lane
        return [found.get(did) or LaneState() for did in dids]

    def _in_detail(self, sql: Connection, did: str, lane: LaneState, streamed: bool) -> LaneState:
        behind = _behind(sql, did)
        left = sql.execute("SELECT 1 FROM stream_backlog WHERE did = ?", (did,)).fetchone()
        if left and streamed:
            behind.setdefault(Queue.all, 1)
        full = any(
            not self.runs_low(sql, did, queue, behind[queue])
            if queue in behind
            else not self._fits(sql, did, queue, 1)
            for queue in (INBOX_QUEUES if lane.inbox_open else [Queue.all])
        )
        query = f"SELECT {_STATUS} FROM events WHERE place = ?"
        heads = [
            EventStatus(*sql.execute(query, (event.place,)).fetchone())
            for queue in (Queue.all, Queue.messages)
            for event in _oldest(sql, did, filter(queue.holds, _counts(sql, did)), 1)
        ]
        return evolve(
            lane,
            full=full,
            behind=bool(behind),
            heads=heads,
            messages=_usage(sql, did, Queue.messages)[0],
            messages_held=self.holds_messages(sql, did, _wanted_by_messages(sql, did)),
        )

    @transaction
    def unseen(
        self, sql: Connection, did: str, uris: Collection[str], posts: Collection[str] = ()
    ) -> set[str]:
        """Of some notifications. Those `posts` that the stream has saved are noted as indexed."""
        note_indexed(sql, did, posts)
        return {uri for uri in uris if not _seen(sql, did, event_id(did, uri))}

    @transaction
    def take(
        self,
        sql: Connection,
        did: str,
        limit: int,
        done: Collection[str] = (),
        queues: Collection[Queue] = (Queue.all,),
    ) -> tuple[list[StoredEvent], int]:
        """In `queues`, remove what is `done`. Returns the oldest left, and how many are pending."""
        counts = _counts(sql, did)
        kinds = [kind for kind in counts if any(queue.holds(kind) for queue in queues)]
        marks = ", ".join("?" * len(kinds))
        sql.executemany(
            f"DELETE FROM events WHERE did = ? AND id = ? AND +kind IN ({marks})",
            [(did, id, *kinds) for id in done],
        )
        return _oldest(sql, did, kinds, limit), sum(_usage(sql, did, each)[0] for each in queues)

    @transaction
    def select(
        self, sql: Connection, did: str, limit: int, kinds: Collection[str], messages: bool = False
    ) -> Selection:
        """
        The oldest posts, and then the oldest messages and reactions by turns.

        They are of `kinds` or, given none, of any. Without `messages`, it is as if there were none.
        """
        counts = {kind: n for kind, n in _counts(sql, did).items() if messages or kind != MESSAGE}
        wanted = [kind for kind in counts if not kinds or kind in kinds]
        posts, *others = (
            _oldest(sql, did, filter(queue.holds, wanted), limit)
            for queue in (Queue.posts, Queue.messages, Queue.reactions)
        )
        found = [*posts, *filter(None, chain.from_iterable(zip_longest(*others)))]
        waiting = [*_behind(sql, did)]
        if messages and _wanted_by_messages(sql, did):
            waiting.append(Queue.messages)
        behind = any(not kinds or any(map(queue.holds, kinds)) for queue in waiting)
        return Selection(
            found[:limit], sum(counts.values()), sum(counts[kind] for kind in wanted), behind
        )

    @transaction
    def failed(self, sql: Connection, did: str, id: str, failure: str, now: float) -> None:
        sql.execute(
            "UPDATE events SET attempts = attempts + 1, failure = ?,"
            " failing_since = coalesce(failing_since, ?) WHERE did = ? AND id = ?",
            (failure, now, did, id),
        )

    @transaction
    def entries(self, sql: Connection, did: str, limit: int) -> list[EventStatus]:
        """Up to `limit` that are pending, then up to `limit` that are set aside."""
        return _statuses(sql, did, False, limit) + _statuses(sql, did, True, limit)

    @transaction
    def set_aside(self, sql: Connection, did: str, id: str) -> bool:
        changed = sql.execute(
            "UPDATE events SET set_aside = 1 WHERE did = ? AND id = ? AND NOT set_aside", (did, id)
        )
        return changed.rowcount > 0

    @transaction
    def replay(self, sql: Connection, did: str, id: str, now: float) -> bool:
        """Put an event that was set aside at the end of its lane, even a full one."""
        row = sql.execute(
            "SELECT kind, uri, author_did, body FROM events WHERE did = ? AND id = ? AND set_aside",
            (did, id),
        ).fetchone()
        if row is None:
            return False
        kind, uri, author_did, body = row
        sql.execute("DELETE FROM events WHERE did = ? AND id = ?", (did, id))
        _append(sql, Event(did, kind, uri, author_did, now, body), now)
        return True

    @transaction
    def discard(self, sql: Connection, did: str) -> int:
        """Drop every saved event, and say how many. They stay seen."""
        return sql.execute("DELETE FROM events WHERE did = ?", (did,)).rowcount

    @transaction
    def holders(self, sql: Connection) -> list[Holder]:
        query = "SELECT did, name, pending, set_aside FROM lanes WHERE pending OR set_aside"
        return [Holder(*row) for row in sql.execute(query)]

    def offer(self, sql: Connection, queue: Queue, event: Event, now: float) -> bool | None:
        """True if it was added, False if there is no room for it, and None if it is not new."""
        did, size = event.did, len(event.body)
        if _seen(sql, did, event.id):
            return None
        if not self._fits(sql, did, queue, size):
            return False
        _append(sql, event, now)
        sql.execute("INSERT INTO receipts VALUES (?, ?, ?)", (did, event.id, max(now, event.at)))
        return True

    def runs_low(self, sql: Connection, did: str, queue: Queue, wanted_bytes: int) -> bool:
        """Whether it is half empty, and has room for an event of that size."""
        pending, held = _usage(sql, did, queue)
        size = max(held, wanted_bytes)
        return 2 * pending <= self.max_events and self._fits(sql, did, queue, size)

    def holds_messages(self, sql: Connection, did: str, wanted_bytes: int) -> bool:
        """Whether messages wait for room. One byte wanted says only that there is more to read."""
        return wanted_bytes > 1 and not self.runs_low(sql, did, Queue.messages, wanted_bytes)

    def _fits(self, sql: Connection, did: str, queue: Queue, size: int) -> bool:
        pending, held = _usage(sql, did, queue)
        [total] = sql.execute("SELECT bytes FROM outbox_size").fetchone()
        # An empty queue takes anything, so a huge event cannot stop it.
        return not pending or bool(
            pending < self.max_events
            and held + size <= self.lane_bytes
            and (total + size <= self.max_bytes or held + size <= _RESERVED_BYTES)
        )


def ensure_lane(sql: Connection, did: str) -> None:
    sql.execute("INSERT OR IGNORE INTO lanes (did) VALUES (?)", (did,))


def note_indexed(sql: Connection, did: str, uris: Collection[str]) -> None:
    sql.executemany(
        "INSERT OR IGNORE INTO indexed_events SELECT place FROM events WHERE did = ? AND id = ?",
        [(did, event_id(did, uri)) for uri in uris],
    )


def acknowledge(sql: Connection, did: str, id: str, now: float) -> None:
    """Remove an inbox's event. If it has yet to be collected, it will not be."""
    sql.execute("DELETE FROM events WHERE did = ? AND id = ?", (did, id))
    sql.execute(
        "INSERT OR IGNORE INTO receipts SELECT did, ?, ? FROM lanes WHERE did = ? AND inbox_open",
        (id, now, did),
    )


def expire_seen(sql: Connection, did: str, now: float, polled: bool) -> None:
    """In a lane that is polled, age counts back from the oldest time that is still to be read."""
    if polled:
        [now] = sql.execute(
            "SELECT min(at) FROM (SELECT :now AS at"
            " UNION ALL SELECT rechecked_at FROM lanes WHERE did = :did"
            " UNION ALL SELECT checkpoint FROM queues WHERE did = :did"
            " UNION ALL SELECT since FROM backlog WHERE did = :did)",
            {"did": did, "now": now},
        ).fetchone()
    [newest] = sql.execute(
        "SELECT max(at) FROM receipts WHERE did = ? AND at < ?", (did, now - SEEN_SECONDS)
    ).fetchone()
    if newest is not None:
        sql.execute("DELETE FROM receipts WHERE did = ? AND at <= ?", (did, newest))
        sql.execute("UPDATE lanes SET floor = max(floor, ?) WHERE did = ?", (newest + 0.001, did))


def _counts(sql: Connection, did: str) -> dict[str, int]:
    return dict(sql.execute("SELECT kind, pending FROM pending_kinds WHERE did = ?", (did,)))


def _oldest(sql: Connection, did: str, kinds: Iterable[str], limit: int) -> list[StoredEvent]:
    query = f"{_PENDING} AND kind = ? ORDER BY place LIMIT ?"
    found = [StoredEvent(*row) for kind in kinds for row in sql.execute(query, (did, kind, limit))]
    return sorted(found, key=lambda event: event.place)[:limit]


def _wanted_by_messages(sql: Connection, did: str) -> int:
    row = sql.execute("SELECT wanted_bytes FROM chat_positions WHERE did = ?", (did,)).fetchone()
    return row[0] if row else 0


def _usage(sql: Connection, did: str, queue: Queue) -> tuple[int, int]:
    """How many events are pending, and their bytes."""
    rows = sql.execute("SELECT kind, pending, bytes FROM pending_kinds WHERE did = ?", (did,))
    own = [row for row in rows if queue.holds(row[0])]
    return sum(row[1] for row in own), sum(row[2] for row in own)


def _behind(sql: Connection, did: str) -> dict[Queue, int]:
    """The queues with a backlog, and the room that the next event of each needs."""
    rows = sql.execute(
        "SELECT name, wanted_bytes FROM queues WHERE did = ?"
        " AND EXISTS (SELECT 1 FROM backlog WHERE did = queues.did AND queue = name)",
        (did,),
    )
    return {Queue[name]: wanted_bytes for name, wanted_bytes in rows}


def _seen(sql: Connection, did: str, id: str) -> bool:
    found = sql.execute(
        "SELECT 1 FROM receipts WHERE did = :did AND id = :id"
        " UNION ALL SELECT 1 FROM events WHERE did = :did AND id = :id",
        {"did": did, "id": id},
    )
    return bool(found.fetchall())


def _append(sql: Connection, event: Event, now: float) -> None:
    sql.execute(
        "INSERT INTO events (did, id, kind, uri, author_did, accepted_at, body)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        (event.did, event.id, event.kind, event.uri, event.author_did, now, event.body),
    )


def _statuses(sql: Connection, did: str, set_aside: bool, limit: int) -> list[EventStatus]:
    rows = sql.execute(
        f"SELECT {_STATUS} FROM events WHERE did = ? AND set_aside = ? ORDER BY place LIMIT ?",
        (did, set_aside, limit),
    )
    return [EventStatus(*row) for row in rows]
