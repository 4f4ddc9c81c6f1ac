"""What at_mcp-stdio reads in the daemon's state, which it never writes, and keeps in its own."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from attrs import astuple, field, frozen

from at_mcp.errors import SetupError
from at_mcp.limits import Limits
from at_mcp.store.budgets import window
from at_mcp.store.database import Table, transaction
from at_mcp.store.quota import Quota, add_spent
from at_mcp.util.files import write_private

_ACCOUNTS_FILE, _LIMITS, _QUOTA = "accounts file", "default limits", "default quota"


@frozen
class DaemonState:
    """The daemon's settings as it last started, and its rows for one DID."""

    accounts_file: str | None = None
    default_limits: str | None = None
    default_quota: Quota | None = None
    paused_at: float | None = None
    quota: tuple[int, float] | None = None
    budgets: list[tuple[str, int, float]] = field(factory=list)
    thread_posts: list[tuple[Any, ...]] = field(factory=list)


def read_daemon_state(path: Path, did: str) -> DaemonState:
    """Blocks, and raises `SetupError`. The state may be absent, or of an earlier version."""
    try:
        return _read(path, did) if path.exists() else DaemonState()
    except sqlite3.Error as error:
        raise SetupError(f"{path} cannot be used ({error}).") from None


def _read(path: Path, did: str) -> DaemonState:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as sql:
        sql.execute("BEGIN")
        tables = {name for (name,) in sql.execute("SELECT name FROM sqlite_master")}

        def rows(table: str, columns: str) -> list[Any]:
            query = f"SELECT {columns} FROM {table} WHERE did = ?"
            return sql.execute(query, (did,)).fetchall() if table in tables else []

        names = (_ACCOUNTS_FILE, _LIMITS, _QUOTA)
        facts = dict(sql.execute("SELECT name, value FROM facts WHERE name IN (?, ?, ?)", names))
        return DaemonState(
            facts.get(_ACCOUNTS_FILE),
            facts.get(_LIMITS),
            Quota(*json.loads(facts[_QUOTA])) if _QUOTA in facts else None,
            next((since for (since,) in rows("pauses", "since")), None),
            next(iter(rows("quota", "used, ends_at")), None),
            rows("budgets", "key, used, opened_at"),
            rows("thread_posts", "did, origin, uri, root, at"),
        )


def relocate(sql: sqlite3.Connection, accounts_file: Path) -> None:
    """For a restored state, whose accounts file may be somewhere new."""
    sql.execute("REPLACE INTO facts VALUES (?, ?)", (_ACCOUNTS_FILE, str(accounts_file)))


@frozen
class StdioPause:
    """
    A restore's pause of the accounts that only at_mcp-stdio runs.

    They have no names, and a state need not say whose it is, so one file pauses them all.
    """

    _state_dir: Path

    @property
    def _path(self) -> Path:
        return self._state_dir / "stdio.paused"

    @property
    def since(self) -> float | None:
        try:
            return self._path.stat().st_mtime
        except FileNotFoundError:
            return None

    def impose(self) -> None:
        write_private(self._path, "Restored from a backup. To go on: at-mcp resume --stdio\n")

    def lift(self) -> None:
        self._path.unlink(missing_ok=True)


class Handover(Table):
    """What passes from the daemon's state to that of at_mcp-stdio."""

    @transaction
    def publish(
        self, sql: sqlite3.Connection, accounts_file: Path, limits: Limits, quota: Quota
    ) -> None:
        """The daemon's side: what only its environment says."""
        facts = {
            _ACCOUNTS_FILE: str(accounts_file),
            _LIMITS: str(limits),
            _QUOTA: json.dumps(astuple(quota)),
        }
        sql.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    @transaction
    def take_up(
        self, sql: sqlite3.Connection, did: str, theirs: DaemonState, limits: Limits, now: float
    ) -> None:
        """Count as spent here whatever the daemon has spent since the last time."""
        sql.executemany(
            "INSERT OR IGNORE INTO thread_posts VALUES (?, ?, ?, ?, ?)", theirs.thread_posts
        )
        used, ends_at = theirs.quota or (0, 0)
        if ends_at > now and (more := _newly_spent(sql, did, "quota", used, ends_at)):
            add_spent(sql, did, more, ends_at, now)
        for key, used, opened_at in theirs.budgets:
            budget = limits.budgets.get(key)
            if budget is None or opened_at + budget.window_seconds <= now:
                continue
            if more := _newly_spent(sql, did, key, used, opened_at):
                ours, ours_at = window(sql, did, key, budget, now)
                # Two windows become one, which lasts as long as the later.
                merged = (did, key, ours + more, max(ours_at, opened_at) if ours else opened_at)
                sql.execute("REPLACE INTO budgets VALUES (?, ?, ?, ?)", merged)


def _newly_spent(sql: sqlite3.Connection, did: str, key: str, used: int, window_at: float) -> int:
    """How much of `used` was not taken up before. `window_at` tells one window from the next."""
    name = f"taken up of {key} by {did}"
    row = sql.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    taken, taken_at = json.loads(row[0]) if row else (0, None)
    if more := max(0, used - (taken if taken_at == window_at else 0)):
        sql.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps([used, window_at])))
    return more
