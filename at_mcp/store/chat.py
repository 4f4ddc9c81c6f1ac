"""How far each account's messages have been collected. `inbound/chat_log.py` explains it."""

from collections.abc import Sequence
from sqlite3 import Connection

from attrs import frozen

from at_mcp.store.database import Table, transaction
from at_mcp.store.events import Event, Queue
from at_mcp.store.outbox import Outbox, ensure_lane, expire_seen


@frozen
class ChatPosition:
    """
    A place in an account's chat log: all up to `rev` is collected, but nothing before `since`.

    `level_at` is when the log was last read to its end. It is `held` while it waits for room.
    """

    since: float
    rev: str | None
    level_at: float | None
    held: bool


@frozen
class ChatEntry:
    """A message that arrived at `rev` or, if it `replaces` one that is saved, was deleted then."""

    rev: str
    event: Event
    replaces: bool = False


@frozen
class ChatPositions(Table):
    """Each account's place, saved in one transaction with the messages that came before it."""

    outbox: Outbox

    @transaction
    def open(self, sql: Connection, did: str, inbox: bool, since: float) -> ChatPosition | None:
        """None for an inbox that has never been read. `since` counts only the first time."""
        opened = sql.execute("SELECT 1 FROM lanes WHERE did = ? AND inbox_open", (did,))
        if inbox and not opened.fetchone():
            return None
        ensure_lane(sql, did)
        sql.execute("INSERT OR IGNORE INTO chat_positions (did, since) VALUES (?, ?)", (did, since))
        return self._load(sql, did)

    @transaction
    def save(
        self,
        sql: Connection,
        did: str,
        entries: Sequence[ChatEntry],
        reached: str | None,
        level: bool,
        now: float,
    ) -> tuple[ChatPosition, bool]:
        """
        Take `entries` in order, and move to `reached` or stop before the first that has no room.

        Returns the new position, and whether the lane grew.
        """
        grown, wanted = False, 0 if level else 1
        for entry in entries:
            event = entry.event
            if entry.replaces:
                sql.execute(
                    "UPDATE events SET body = ? WHERE did = ? AND id = ?",
                    (event.body, did, event.id),
                )
            elif (added := self.outbox.offer(sql, Queue.messages, event, now)) is False:
                # Two entries may share a revision, and the log resumes after it.
                taken = max((each.rev for each in entries if each.rev < entry.rev), default=None)
                reached, level, wanted = taken, False, len(event.body)
                break
            else:
                grown |= bool(added)
        sql.execute(
            "UPDATE chat_positions SET rev = coalesce(?, rev), level_at = coalesce(?, level_at),"
            " wanted_bytes = ? WHERE did = ?",
            (reached, now if level else None, wanted, did),
        )
        if grown:
            expire_seen(sql, did, now, polled=True)
        return self._load(sql, did), grown

    def _load(self, sql: Connection, did: str) -> ChatPosition:
        query = "SELECT since, rev, level_at, wanted_bytes FROM chat_positions WHERE did = ?"
        since, rev, level_at, wanted = sql.execute(query, (did,)).fetchone()
        return ChatPosition(since, rev, level_at, self.outbox.holds_messages(sql, did, wanted))
