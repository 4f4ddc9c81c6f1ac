"""Every commit of posts, and every direct message, written down before it is sent."""

import json
from collections.abc import Collection
from sqlite3 import Connection

from attrs import evolve, frozen

from at_mcp.protocol.syntax import Json
from at_mcp.store.database import Table, Work, transaction
from at_mcp.store.outbox import acknowledge

KEY_LIFETIME = 24 * 3600
DOUBT_LIFETIME = 15 * 60
# Only a resend needs a commit's blobs.
_LANDED = "landed = 1, contents = json_remove(contents, '$.blobs')"
# Null for a commit of posts.
_CONVERSATION = "json_extract(contents, '$.conversation')"


@frozen
class Intent:
    """
    What tells one call to publish from another.

    `acknowledges` does not: it is the id of an inbox's event that goes when the commit lands.
    """

    did: str
    grant_id: str
    key: str | None
    fingerprint: str
    arrived_at: float
    acknowledges: str | None = None


@frozen
class JournalEntry:
    """A commit as the journal keeps it, with the fingerprint of the call that made it."""

    id: int
    fingerprint: str
    contents: Json
    landed: bool


def _entry(sql: Connection, where: str, *values: object) -> JournalEntry | None:
    row = sql.execute(
        f"SELECT id, fingerprint, contents, landed FROM journal WHERE {where} ORDER BY id DESC",
        values,
    ).fetchone()
    return JournalEntry(row[0], row[1], json.loads(row[2]), bool(row[3])) if row else None


def _keyed(sql: Connection, intent: Intent, now: float) -> JournalEntry | None:
    keyed = "did = ? AND idempotency_key = ? AND touched_at > ?"
    return _entry(sql, keyed, intent.did, intent.key, now - KEY_LIFETIME)


def _repeated(sql: Connection, intent: Intent, now: float) -> JournalEntry | None:
    if entry := _keyed(sql, intent, now):
        return entry
    # A receipt that went out after this call arrived was not known to its caller.
    # An unanswered message is known for longer, so that even a late repeat looks before it sends.
    identical = (
        "did = ? AND fingerprint = ? AND caller = ?"
        " AND (NOT answered AND touched_at > ? OR answered > ? AND answered <= ?"
        f" OR NOT answered AND touched_at > ? AND {_CONVERSATION} NOTNULL)"
    )
    if intent.key is not None:
        # A caller left in doubt may well add a key to its second try.
        identical += " AND idempotency_key IS NULL"
    call = (intent.did, intent.fingerprint, intent.grant_id)
    times = (now - DOUBT_LIFETIME, intent.arrived_at, now, now - KEY_LIFETIME)
    return _entry(sql, identical, *call, *times)


def _forget_old(sql: Connection, now: float) -> None:
    sql.execute("DELETE FROM journal WHERE touched_at <= ?", (now - KEY_LIFETIME,))


def _land(sql: Connection, entry: int, now: float) -> bool:
    """Whether that acknowledges an event."""
    row = sql.execute(
        f"UPDATE journal SET {_LANDED} WHERE id = ? RETURNING did, acknowledges", (entry,)
    ).fetchone()
    if acknowledges := bool(row and row[1]):
        acknowledge(sql, row[0], row[1], now)
    return acknowledges


def first_sending(intent: Intent, contents: Json, uris: list[str], now: float) -> Work[int]:
    """Notes a commit, in the transaction that reserves its quota. It gives the entry's id."""

    def note(sql: Connection) -> int:
        _forget_old(sql, now)
        entry: int = sql.execute(
            "INSERT INTO journal (did, caller, idempotency_key, fingerprint, contents, touched_at,"
            " acknowledges) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            (
                intent.did,
                intent.grant_id,
                intent.key,
                intent.fingerprint,
                json.dumps(contents),
                now,
                intent.acknowledges,
            ),
        ).fetchone()[0]
        sql.executemany("INSERT INTO journal_records VALUES (?, ?)", [(u, entry) for u in uris])
        return entry

    return note


def sending_again(entry: int, now: float) -> Work[int]:
    """As `first_sending`, for a commit that is noted already."""

    def note(sql: Connection) -> int:
        sql.execute("UPDATE journal SET touched_at = ? WHERE id = ?", (now, entry))
        return entry

    return note


class Journal(Table):
    """
    The journal, which makes publishing idempotent. `accounts/publishing.py` has a post's states,
    and `accounts/messaging.py` a message's.

    The column `answered` is when a receipt last went out, or 0 while a caller is in doubt. The
    column `caller` is a grant's id.
    """

    @transaction
    def earlier(self, sql: Connection, intent: Intent, now: float) -> JournalEntry | None:
        """The commit that a call with this intent would repeat."""
        entry = _repeated(sql, intent, now)
        if entry and intent.key is not None and entry != _keyed(sql, intent, now):
            _forget_old(sql, now)
            sql.execute(
                "UPDATE journal SET idempotency_key = ? WHERE id = ?", (intent.key, entry.id)
            )
        return entry

    @transaction
    def peek(self, sql: Connection, intent: Intent, now: float) -> JournalEntry | None:
        """As `earlier`, but an entry with no key does not take this one."""
        return _repeated(sql, intent, now)

    @transaction
    def may_repeat(self, sql: Connection, intent: Intent, now: float) -> bool:
        """Whether a call with this intent could repeat a commit, whatever its fingerprint."""
        rows = sql.execute(
            "SELECT DISTINCT fingerprint FROM journal WHERE did = ? AND caller = ?",
            (intent.did, intent.grant_id),
        ).fetchall()
        intents = [intent, *(evolve(intent, fingerprint=each) for (each,) in rows)]
        return any(_repeated(sql, each, now) for each in intents)

    @transaction
    def get(self, sql: Connection, entry: int) -> JournalEntry | None:
        return _entry(sql, "id = ?", entry)

    @transaction
    def message_in(self, sql: Connection, did: str, conversation: str) -> JournalEntry | None:
        return _entry(sql, f"did = ? AND {_CONVERSATION} = ?", did, conversation)

    @transaction
    def messages_landed(self, sql: Connection, did: str, conversation: str) -> set[str]:
        """Their ids. No entry in doubt may take one of them for its own."""
        rows = sql.execute(
            "SELECT json_extract(contents, '$.id') FROM journal"
            f" WHERE did = ? AND landed AND {_CONVERSATION} = ?",
            (did, conversation),
        )
        return {id for (id,) in rows}

    @transaction
    def still_in_doubt(self, sql: Connection, entry: int, repeat_at: float) -> None:
        """Its caller was told to repeat the call, at `repeat_at` or after."""
        sql.execute(
            "UPDATE journal SET touched_at = max(touched_at, ?), answered = 0 WHERE id = ?",
            (repeat_at, entry),
        )

    @transaction
    def will_acknowledge(self, sql: Connection, entry: int, id: str) -> None:
        """A repeat may ask for this where the first call did not."""
        sql.execute("UPDATE journal SET acknowledges = ? WHERE id = ?", (id, entry))

    @transaction
    def acknowledging(
        self, sql: Connection, did: str, ids: Collection[str], now: float
    ) -> dict[str, list[tuple[int, str]]]:
        """For those of these events that replies in doubt would acknowledge: entries and posts."""
        rows = sql.execute(
            "SELECT acknowledges, id, contents FROM journal"
            " WHERE did = ? AND acknowledges NOTNULL AND NOT landed AND touched_at > ? ORDER BY id",
            (did, now - KEY_LIFETIME),
        )
        doubts: dict[str, list[tuple[int, str]]] = {}
        for id, entry, contents in rows:
            if id in ids:
                doubts.setdefault(id, []).append((entry, json.loads(contents)["records"][0][0]))
        return doubts

    @transaction
    def found(self, sql: Connection, entry: int, now: float) -> None:
        """As `landed`, when it is not its own caller who has learnt so."""
        _land(sql, entry, now)

    @transaction
    def landed(self, sql: Connection, entry: int, now: float, contents: Json | None = None) -> bool:
        """Returns whether that acknowledges an event. New `contents` replace the entry's."""
        if contents is not None:
            saved = json.dumps(contents)
            sql.execute("UPDATE journal SET contents = ? WHERE id = ?", (saved, entry))
        # This receipt may be lost too, and the doubt then dates from now.
        sql.execute("UPDATE journal SET touched_at = ? WHERE id = ? AND NOT answered", (now, entry))
        return _land(sql, entry, now)

    @transaction
    def removing(self, sql: Connection, uri: str) -> None:
        """The account is about to delete this post, so no repeat may send it again."""
        sql.execute(
            f"UPDATE journal SET {_LANDED}"
            " WHERE NOT landed AND id = (SELECT entry FROM journal_records WHERE uri = ?)",
            (uri,),
        )

    @transaction
    def answered(self, sql: Connection, entry: int, now: float) -> None:
        sql.execute("UPDATE journal SET answered = ? WHERE id = ?", (now, entry))

    @transaction
    def refused(self, sql: Connection, entry: int) -> None:
        """The only attempt had no effect, so there is nothing to repeat."""
        sql.execute("DELETE FROM journal WHERE id = ?", (entry,))
