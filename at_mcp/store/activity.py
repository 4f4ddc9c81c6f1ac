"""
Each account's activity: what it wrote, and what it was refused.

A row lies on one of three shelves, each with its own room, so that neither refusals nor calls
that changed nothing can push a write out.
"""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, Literal, get_args

from attrs import asdict, frozen

from at_mcp.protocol.syntax import Json, format_time, parse_time
from at_mcp.store.database import Table, transaction
from at_mcp.store.effects import Effect, RecordEffect, effect_from, effect_json
from at_mcp.util.codec import decode, encode

KEPT_SECONDS = 90 * 24 * 3600
KEPT_BYTES = {"writes": 64 * 2**20, "refusals": 2**20, "routine": 2**20}
# What a row's short columns and its index entries take.
_ROW_BYTES = 500
_EXPIRED_AT_ONCE = 100
_PUBLIC_CHARACTERS = 500
_COLUMNS = (
    "at, caller, tool, outcome, subject, text, label, target, kind, public, effects,"
    " times, undone_at, number, private_text"
)

Kind = Literal["posts", "likes", "reposts", "follows", "messages", "deletes", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@frozen
class ActivityRow:
    """
    One call of a write tool, or one post of a thread, whether or not it succeeded.

    `outcome` is `ok`, `unchanged` or an error's code. `subject` is what was written, and `target`
    whom or what that was aimed at. A row has a `kind` if it changed something, or may have.
    """

    at: str
    grant_id: str
    tool: str
    outcome: str
    subject: str | None = None
    text: str | None = None
    label: str | None = None
    target: str | None = None
    kind: Kind | None = None
    # A post that is known to be published, and has not been deleted from here.
    public: bool = False
    effects: Sequence[Effect] = ()
    # How often this very refusal came in a row. `at` is the last time.
    times: int = 1
    undone_at: str | None = None
    # Counts within the account, and is never given twice. 0 until it is saved.
    id: int = 0
    # In place of `text`, the words of a direct message or of a report about one.
    private_text: str | None = None

    @property
    def shelf(self) -> str:
        if self.kind:
            return "writes"
        return "routine" if self.outcome in ("ok", "unchanged") else "refusals"

    def described(self, messages: bool = False) -> Json:
        """As the `activity` command prints it. Only with `messages` is private text there."""
        fields = asdict(self, recurse=False) | {"effects": list(map(effect_json, self.effects))}
        del fields["public"], fields["private_text"]
        fields["private"] = self.private_text is not None
        if messages:
            fields["text"] = self.private_text or self.text
        return {"grant" if name == "grant_id" else name: each for name, each in fields.items()}


@frozen(kw_only=True)
class Selection:
    """Which rows are wanted. `since` is included, and `until` and the id `before` are not."""

    since: float | None = None
    until: float | None = None
    # A grant's id, or its label in any case.
    grant: str | None = None
    tool: str | None = None
    before: int | None = None
    id: int | None = None
    only_writes: bool = False

    def conditions(self) -> tuple[str, Json]:
        values = asdict(self)
        for name in ("since", "until"):
            values[name] = None if values[name] is None else format_time(values[name])
        tests = {
            "since": "at >= :since",
            "until": "at < :until",
            "grant": "(caller = :grant OR label = :grant COLLATE NOCASE)",
            "tool": "tool = :tool",
            "before": "number < :before",
            "id": "number = :id",
        }
        wanted = [test for name, test in tests.items() if values[name] is not None]
        wanted += ["shelf = 'writes'"] * self.only_writes
        return " AND ".join(["did = :did", *wanted]), values


class Activity(Table):
    """The activity log, which keeps `KEPT_SECONDS` of each account's rows within `KEPT_BYTES`."""

    @transaction
    def record(
        self, sql: Connection, did: str, rows: Sequence[ActivityRow], ids: list[int] | None = None
    ) -> None:
        """
        Save one call's rows, over those that it saved before.

        `ids` is the call's own list of those, which only this method touches. So a second saving
        need not wait to hear of the first.
        """
        ids = [] if ids is None else ids
        earlier = {
            number: undone_at
            for each in ids
            for number, undone_at in sql.execute(
                "DELETE FROM activity WHERE did = ? AND number = ? AND caller = ? AND tool = ?"
                " RETURNING number, undone_at",
                (did, each, rows[0].grant_id, rows[0].tool),
            ).fetchall()
        }
        numbers = list(earlier)[: len(rows)]
        for place, row in enumerate(rows):
            if place == len(numbers):
                numbers.append(_next_number(sql, did))
            _insert(sql, did, numbers[place], row, earlier.get(numbers[place]))
        _trim(sql, did, rows[0], numbers[0])
        ids[:] = numbers

    @transaction
    def unpublish(self, sql: Connection, did: str, uri: str) -> None:
        _unpublish(sql, did, uri)

    @transaction
    def mark_undone(self, sql: Connection, did: str, id: int, now: float) -> None:
        sql.execute(
            "UPDATE activity SET undone_at = ? WHERE did = ? AND number = ? AND undone_at ISNULL",
            (format_time(now), did, id),
        )

    @transaction
    def select(
        self, sql: Connection, did: str, selection: Selection, limit: int | None = None
    ) -> list[ActivityRow]:
        """Newest first. For the next page, select what is `before` the last one's id."""
        conditions, values = selection.conditions()
        rows = sql.execute(
            f"SELECT {_COLUMNS} FROM activity WHERE {conditions} ORDER BY number DESC LIMIT :limit",
            values | {"did": did, "limit": -1 if limit is None else limit},
        )
        return list(map(_row, rows))

    @transaction
    def public_posts(self, sql: Connection, did: str, limit: int) -> list[ActivityRow]:
        """The latest posts, with only what anyone may see."""
        rows = sql.execute(
            "SELECT at, '', tool, outcome, subject, substr(text, 1, ?) FROM activity"
            " WHERE did = ? AND public ORDER BY number DESC LIMIT ?",
            (_PUBLIC_CHARACTERS, did, limit),
        )
        return [ActivityRow(*row) for row in rows]

    @transaction
    def counts(self, sql: Connection, did: str, since: float) -> dict[str, dict[str, int]]:
        """For each UTC day that has any, how many writes of each kind, and how many `refused`."""
        counts: dict[str, dict[str, int]] = {}
        # A post that was sent again after a doubt has two rows.
        for day, kind, count in sql.execute(
            "SELECT substr(at, 1, 10), coalesce(kind, 'refused'),"
            " iif(kind = 'posts', count(DISTINCT coalesce(subject, number)), sum(times))"
            " FROM activity WHERE did = ? AND at >= ? AND shelf != 'routine' GROUP BY 1, 2",
            (did, format_time(since)),
        ):
            counts.setdefault(day, {})[kind] = count
        return counts

    @transaction
    def choices(self, sql: Connection, did: str) -> tuple[dict[str, str | None], list[str]]:
        """What there is to select by: each grant's id with its label, and the tools."""
        rows = sql.execute(
            "SELECT DISTINCT caller, label, tool FROM activity WHERE did = ?", (did,)
        ).fetchall()
        return {grant: label for grant, label, _ in rows}, sorted({tool for *_, tool in rows})


def _row(columns: tuple[Any, ...]) -> ActivityRow:
    effects = tuple(map(effect_from, decode(columns[10].encode())))
    return ActivityRow(*(*columns[:9], bool(columns[9]), effects, *columns[11:]))


def _next_number(sql: Connection, did: str) -> int:
    [last] = sql.execute("SELECT max(last) FROM activity_shelves WHERE did = ?", (did,)).fetchone()
    return (last or 0) + 1


def _insert(
    sql: Connection, did: str, number: int, row: ActivityRow, undone_at: str | None
) -> None:
    values = asdict(row, recurse=False)
    # Through JSON, since SQLite would refuse half a surrogate pair.
    names = ("subject", "text", "label", "target", "private_text")
    words = encode({name: values[name] for name in names})
    effects = encode(list(map(effect_json, row.effects)))
    values |= decode(words) | {
        "did": did,
        "id": number,
        "effects": effects.decode(),
        "undone_at": undone_at,
        "shelf": row.shelf,
        "size": _ROW_BYTES + len(words) + len(effects),
    }
    if row.shelf == "refusals":
        values["times"] += _absorb_repeat(sql, values)
    sql.execute(
        f"INSERT INTO activity ({_COLUMNS}, did, shelf, size) VALUES (:at, :grant_id, :tool,"
        " :outcome, :subject, :text, :label, :target, :kind, :public, :effects, :times,"
        " :undone_at, :id, :private_text, :did, :shelf, :size)",
        values,
    )
    for effect in row.effects:
        if isinstance(effect, RecordEffect) and effect.action == "delete" and effect.confirmed:
            _unpublish(sql, did, effect.uri)


def _absorb_repeat(sql: Connection, values: Json) -> int:
    """Remove the last refusal if it was this very one on the same day, and give its count."""
    repeated = sql.execute(
        "DELETE FROM activity WHERE did = :did AND number ="
        " (SELECT max(number) FROM activity WHERE did = :did AND shelf = :shelf)"
        " AND (caller, tool, outcome, subject, target, text, private_text, substr(at, 1, 10))"
        " IS (:grant_id, :tool, :outcome, :subject, :target, :text, :private_text,"
        " substr(:at, 1, 10))"
        " RETURNING times",
        values,
    )
    return sum(times for [times] in repeated)


def _unpublish(sql: Connection, did: str, uri: str) -> None:
    sql.execute("UPDATE activity SET public = 0 WHERE did = ? AND subject = ?", (did, uri))


def _trim(sql: Connection, did: str, newest: ActivityRow, number: int) -> None:
    # Any account's, so that those of a quiet or removed one go too.
    sql.execute(
        "DELETE FROM activity WHERE rowid IN (SELECT rowid FROM activity WHERE at < ? LIMIT ?)",
        (format_time(parse_time(newest.at) - KEPT_SECONDS), _EXPIRED_AT_ONCE),
    )
    shelf = {"did": did, "shelf": newest.shelf, "room": KEPT_BYTES[newest.shelf], "new": number}
    while sql.execute(
        "DELETE FROM activity WHERE did = :did AND number < :new AND number ="
        " (SELECT min(number) FROM activity WHERE did = :did AND shelf = :shelf)"
        " AND (SELECT size FROM activity_shelves WHERE did = :did AND shelf = :shelf) > :room",
        shelf,
    ).rowcount:
        pass
