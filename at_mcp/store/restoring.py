"""Making a state from a backup fit to run, though nobody knows what happened after it."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from at_mcp.store.oversight import relocate
from at_mcp.store.schema import migrate, migrations

_VIDEO_LOST = "The server was restored from a backup during this upload. Upload the file again."
_NEVER_EMPTY = ("facts", "outbox_size", "sqlite_sequence")


class NewerState(Exception):
    """The state has had a migration that this version does not know."""


def is_unused(path: Path) -> bool:
    """Whether a state is as any command makes it, with nothing to lose. Its log is not read."""
    try:
        uri = f"{path.absolute().as_uri()}?immutable=1&mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as sql:
            tables = sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return bool(tables) and not any(
                sql.execute(f'SELECT 1 FROM "{name}"').fetchone()
                for (name,) in tables
                if name not in _NEVER_EMPTY
            )
    except sqlite3.Error:
        return False


def prepare_state(
    path: Path, network: str, accounts_file: Path, paused: Collection[str], now: float
) -> None:
    """
    Check and migrate an unpacked state, and mark the DIDs in `paused` as restored.

    Raises `NewerState`, `ValueError` if it is damaged, or `OSError` if the disk fails.
    """
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as sql:
            if sql.execute("PRAGMA user_version").fetchone()[0] > max(migrations()):
                raise NewerState
            if sql.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise ValueError("its state fails SQLite's own check")
            recorded = sql.execute("SELECT value FROM facts WHERE name = 'network'").fetchone()
            if recorded != (network,):
                raise ValueError("its state is not of the network that it names")
            migrate(sql)
            sql.execute("BEGIN")
            relocate(sql, accounts_file)
            for did in paused:
                sql.execute("INSERT OR IGNORE INTO pauses VALUES (?, ?)", (did, now))
                sql.execute("INSERT OR IGNORE INTO restored VALUES (?)", (did,))
            # Their copies were not kept, and here their paths may name other files.
            sql.execute(
                "UPDATE video_jobs SET state = 'failed', error = ? WHERE state = 'working'",
                (_VIDEO_LOST,),
            )
            sql.execute("COMMIT")
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise OSError(None, str(error)) from None
        raise ValueError(f"its state cannot be read ({error})") from None
