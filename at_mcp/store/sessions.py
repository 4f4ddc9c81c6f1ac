"""What outlives a restart about an account: tokens, login holds, disconnects and pauses."""

from sqlite3 import Connection

from attrs import astuple, field, frozen

from at_mcp.store.database import Table, transaction

_FIRST_HOST = "first host of "


@frozen
class Tokens:
    """One session's access and refresh tokens, and the `pds` at which they work."""

    did: str
    handle: str
    pds: str
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    renew_at: float | None = None


class Sessions(Table):
    """
    Saved sessions, by the digest of their credentials, and the holds that a host put on logins.
    """

    @transaction
    def load(self, sql: Connection, credentials: str) -> Tokens | None:
        row = sql.execute(
            "SELECT did, handle, pds, access, refresh, renew_at FROM sessions"
            " WHERE credentials = ?",
            (credentials,),
        ).fetchone()
        return Tokens(*row) if row else None

    @transaction
    def all(self, sql: Connection) -> list[Tokens]:
        rows = sql.execute("SELECT did, handle, pds, access, refresh, renew_at FROM sessions")
        return [Tokens(*row) for row in rows]

    @transaction
    def save(self, sql: Connection, credentials: str, tokens: Tokens) -> None:
        sql.execute(
            "INSERT OR IGNORE INTO facts"
            " SELECT ?, pds FROM sessions WHERE credentials = ? AND pds != ?",
            (_FIRST_HOST + credentials, credentials, tokens.pds),
        )
        sql.execute(
            "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)", (credentials, *astuple(tokens))
        )

    @transaction
    def forget(self, sql: Connection, credentials: str) -> None:
        sql.execute("DELETE FROM sessions WHERE credentials = ?", (credentials,))
        sql.execute("DELETE FROM facts WHERE name = ?", (_FIRST_HOST + credentials,))

    @transaction
    def first_host(self, sql: Connection, credentials: str) -> str | None:
        """Where a session began, if it has since followed its account elsewhere."""
        name = _FIRST_HOST + credentials
        row = sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return str(row[0]) if row else None

    @transaction
    def keep_first_host(self, sql: Connection, credentials: str, url: str) -> None:
        sql.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (_FIRST_HOST + credentials, url))

    @transaction
    def held_until(self, sql: Connection, handle: str) -> float:
        row = sql.execute("SELECT until FROM login_holds WHERE handle = ?", (handle,)).fetchone()
        return float(row[0]) if row else 0

    @transaction
    def hold(self, sql: Connection, handle: str, until: float) -> None:
        sql.execute("REPLACE INTO login_holds VALUES (?, ?)", (handle, until))


class Disconnects(Table):
    """The DIDs that the operator has disconnected."""

    @transaction
    def all(self, sql: Connection) -> set[str]:
        return {did for (did,) in sql.execute("SELECT did FROM disconnects")}

    @transaction
    def add(self, sql: Connection, did: str) -> None:
        sql.execute("REPLACE INTO disconnects VALUES (?)", (did,))

    @transaction
    def remove(self, sql: Connection, did: str) -> None:
        sql.execute("DELETE FROM disconnects WHERE did = ?", (did,))


class Pauses(Table):
    """The DIDs that the operator has paused, and since when."""

    @transaction
    def all(self, sql: Connection) -> dict[str, float]:
        return dict(sql.execute("SELECT did, since FROM pauses"))

    @transaction
    def restored(self, sql: Connection) -> set[str]:
        """Those that have not been resumed since a restore."""
        return {did for (did,) in sql.execute("SELECT did FROM restored")}

    @transaction
    def add(self, sql: Connection, did: str, now: float) -> None:
        sql.execute("REPLACE INTO pauses VALUES (?, ?)", (did, now))

    @transaction
    def remove(self, sql: Connection, did: str) -> None:
        sql.execute("DELETE FROM pauses WHERE did = ?", (did,))
