"""A bounded log of each account's writes."""

from sqlite3 import Connection

from attrs import asdict, astuple, frozen

from at_mcp.protocol.syntax import Json
from at_mcp.store.database import Table, transaction

KEPT_PER_ACCOUNT = 1000
_COLUMNS = "at, caller, tool, outcome, subject, text"


@frozen
class ActivityRow:
    """
    One write by an account, whether or not it succeeded.

    `outcome` is `ok`, `unchanged` or an error's code. Only a published post has `text`.
    """

    at: str
    grant_id: str
    tool: str
    outcome: str
    subject: str | None
    text: str | None

    def described(self) -> Json:
        """As the `activity` command prints it."""
        return {"grant" if k == "grant_id" else k: value for k, value in asdict(self).items()}


class Activity(Table):
    """The activity log, which keeps each account's latest `KEPT_PER_ACCOUNT` rows."""

    @transaction
    def record(self, sql: Connection, did: str, row: ActivityRow) -> None:
        [last] = sql.execute("SELECT max(number) FROM activity WHERE did = ?", (did,)).fetchone()
        number = (last or 0) + 1
        sql.execute(
            "INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (did, number, *astuple(row))
        )
        sql.execute(
            "DELETE FROM activity WHERE did = ? AND number <= ?", (did, number - KEPT_PER_ACCOUNT)
        )

    @transaction
    def unpublish(self, sql: Connection, did: str, uri: str) -> None:
        """A deleted post's words are no longer public, so they are no longer kept."""
        sql.execute("UPDATE activity SET text = NULL WHERE did = ? AND subject = ?", (did, uri))

    @transaction
    def latest(
        self, sql: Connection, did: str, limit: int, only_posts: bool = False
    ) -> list[ActivityRow]:
        rows = sql.execute(
            f"SELECT {_COLUMNS} FROM activity WHERE did = ? AND (text IS NOT NULL OR NOT ?)"
            " ORDER BY number DESC LIMIT ?",
            (did, only_posts, limit),
        )
        return [ActivityRow(*row) for row in rows]
