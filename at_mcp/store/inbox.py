"""What is kept beside an inbox's pending events. Each row goes with its event."""

from collections.abc import Collection
from sqlite3 import Connection

from at_mcp.store.database import Table, transaction
from at_mcp.store.events import event_id
from at_mcp.store.outbox import note_indexed


class InboxNotes(Table):
    """Which reactions share an id, and which posts the AppView is known to have had."""

    @transaction
    def fold(self, sql: Connection, did: str, groups: Collection[Collection[str]]) -> list[str]:
        """An id for each group of events. It is made from theirs, so it never names another."""
        folds = {event_id(did, " ".join(sorted(ids))): ids for ids in groups}
        sql.executemany(
            "INSERT OR IGNORE INTO folds SELECT ?, place FROM events WHERE did = ? AND id = ?",
            [(fold, did, id) for fold, ids in folds.items() for id in ids],
        )
        return [*folds]

    @transaction
    def unfolded(self, sql: Connection, ids: Collection[str]) -> list[str]:
        """`ids`, and those of the pending events that any of them stands for."""
        query = "SELECT events.id FROM folds JOIN events USING (place) WHERE folds.id = ?"
        return [*ids, *(member for id in ids for [member] in sql.execute(query, (id,)))]

    @transaction
    def shown_by_appview(self, sql: Connection, did: str, uris: Collection[str]) -> None:
        note_indexed(sql, did, uris)

    @transaction
    def was_indexed(self, sql: Connection, did: str, id: str) -> bool:
        query = "SELECT 1 FROM indexed_events JOIN events USING (place) WHERE did = ? AND id = ?"
        return bool(sql.execute(query, (did, id)).fetchall())
