"""
Opening the state file: checked, copied, migrated, and tied to one network.

Of what the Elixir at_mcp left in the directory, the quota is imported, and pending events stop it.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from attrs import frozen

from at_mcp.errors import SetupError
from at_mcp.util.escaping import quote
from at_mcp.util.files import check_private, flush

_SMALLEST_PAGE = 512


def migrations() -> dict[int, str]:
    scripts = files(__package__).joinpath("migrations").iterdir()
    return dict(sorted((int(each.name.split("_")[0]), each.read_text("utf-8")) for each in scripts))


def open_state(path: Path, network: str) -> sqlite3.Connection:
    """Raises `SetupError`, leaving the file as it was, if it cannot be trusted."""
    _refuse_elixir_events(path.parent)
    if check_private(path) is None:
        _create(path, network)
    with ExitStack() as on_failure:
        try:
            _inspect(path, network)
            connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            on_failure.callback(connection.close)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere it is ignored.
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA foreign_keys = ON")
            if _version(connection) < max(migrations()):
                _keep_copy(connection, path)
                migrate(connection)
            _import_elixir_quota(connection, path.parent)
        except sqlite3.Error as error:
            raise _refusal(path, error) from None
        on_failure.pop_all()
    return connection


def migrate(connection: sqlite3.Connection) -> None:
    """All or nothing, so that after a failure the version that wrote the state still opens it."""
    steps = [
        f"{script}\n; PRAGMA user_version = {number};"
        for number, script in migrations().items()
        if number > _version(connection)
    ]
    connection.executescript(f"BEGIN; {' '.join(steps)} COMMIT")


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create(path: Path, network: str) -> None:
    if _has_log(path):
        raise SetupError(f"{path} is missing, but {path.name}-wal is there. Move that away too.")
    try:
        # Built aside, so that an empty file in its place can only mean damage.
        with _draft_of(path) as draft, closing(sqlite3.connect(draft, isolation_level=None)) as sql:
            migrate(sql)
            sql.execute("INSERT INTO facts VALUES ('network', ?)", (network,))
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Cannot create {path}: {error}.") from None


def _copy_path(path: Path, version: int) -> Path:
    return path.with_suffix(f".schema-{version}{path.suffix}")


def _keep_copy(connection: sqlite3.Connection, path: Path) -> None:
    """To go back to. It has no sessions, since nothing would ever clear their tokens from it."""
    copy = _copy_path(path, _version(connection))
    try:
        with _draft_of(copy) as draft:
            _copy_without_sessions(connection, draft)
    except (OSError, sqlite3.Error) as error:
        raise SetupError(
            f"Cannot copy {path} before upgrading it ({error}). It was left as it is. "
            "Check that its disk has room."
        ) from None


def copy_state(path: Path, network: str, copy: Path) -> None:
    """
    For a backup: the state at one moment, unmigrated. Its owner may go on writing.

    It has no sessions, whose refresh tokens would be spent by the time that it was restored.
    """
    check_private(path)
    try:
        _inspect(path, network)
    except sqlite3.Error as error:
        raise _refusal(path, error) from None
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as sql:
            _copy_without_sessions(sql, copy)
    except sqlite3.Error as error:
        raise SetupError(f"Cannot copy {path} ({error}). Check that there is room.") from None


def _copy_without_sessions(connection: sqlite3.Connection, copy: Path) -> None:
    # This takes in the log, and leaves out the free pages, where old tokens may lie.
    connection.execute("VACUUM INTO ?", (str(copy.absolute()),))
    with closing(sqlite3.connect(copy)) as sql:
        sql.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; DELETE FROM sessions"
        )


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """An empty private file, which takes the place of `path` once it is whole."""
    draft = path.with_name("state.new")
    draft.unlink(missing_ok=True)
    try:
        draft.touch(0o600)
        yield draft
        flush(draft)
        os.replace(draft, path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return log.exists() and log.stat().st_size > 0


def _inspect(path: Path, network: str) -> None:
    """After a crash the newest state is in the log, which SQLite must not get to tidy away."""
    size, logged = path.stat().st_size, _has_log(path)
    # SQLite deletes the log of an empty file, and reads the rest of a cut page as zeros.
    # Only a crash while the log was being copied in leaves a cut page, and the log mends that.
    if size < _SMALLEST_PAGE or (size % _SMALLEST_PAGE and not logged):
        raise sqlite3.DatabaseError("it is cut short")
    uri = f"{path.absolute().as_uri()}?mode={'ro' if logged else 'rw'}"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        _verify(connection, path, network)


def _refusal(path: Path, error: sqlite3.Error) -> SetupError:
    if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return SetupError(f"{path} cannot be used ({error}). Check that its disk has room.")
    return SetupError(
        f"{path} is damaged or cannot be used ({error}). It was left as it is. Move it away, "
        "with any -wal file; then restore a backup, or lose its quota, journal and pending events."
    )


def _verify(connection: sqlite3.Connection, path: Path, network: str) -> None:
    if _version(connection) > max(migrations()):
        copy = _copy_path(path, max(migrations()))
        way_back = (
            f" Or go back to {copy.name}, as the manual says under Upgrading." * copy.exists()
        )
        raise SetupError(f"{path} was written by a newer at-mcp. Upgrade to use it.{way_back}")
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("it fails SQLite's own check")
    recorded = connection.execute("SELECT value FROM facts WHERE name = 'network'").fetchone()
    if recorded is None:
        raise sqlite3.DatabaseError("it names no network")
    if recorded[0] != network:
        raise SetupError(
            f"{path} belongs to the network {quote(recorded[0])}, not {quote(network)}. "
            "Give each network its own AT_MCP_STATE_DIR and AT_MCP_ACCOUNTS_FILE."
        )


@frozen
class _Window:
    """One account's entry in a `_QuotaFile`."""

    used: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    ends_at: float


@frozen
class _QuotaFile:
    """The Elixir at_mcp's write-quota.json."""

    version: Literal[1]
    accounts: dict[str, _Window]


def _refuse_elixir_events(directory: Path) -> None:
    if (path := directory / "inbound.term").exists():
        raise SetupError(
            f"{path} is the Elixir at_mcp's, and holds pending events and disconnects that this "
            "program cannot read. Run the old service until its status shows nothing queued, and "
            "note which accounts are disconnected. Then stop it, move that file away, and run "
            "`at-mcp disconnect NAME` for each of those before you start this one."
        )


def _import_elixir_quota(sql: sqlite3.Connection, directory: Path) -> None:
    """Once, so that changing programs opens no new window. The file is left as it is."""
    path = directory / "write-quota.json"
    done = sql.execute("SELECT 1 FROM facts WHERE name = 'quota imported'").fetchone()
    if done or not path.exists():
        return
    try:
        quota = msgspec.json.decode(path.read_text("utf-8-sig"), type=_QuotaFile)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise SetupError(f"{path} cannot be imported: {error}. It was left as it is.") from None
    with sql:
        sql.execute("BEGIN")
        sql.executemany(
            "INSERT INTO quota VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET used = excluded.used, ends_at = excluded.ends_at"
            " WHERE ends_at < excluded.ends_at",
            [(did, window.used, window.ends_at) for did, window in quota.accounts.items()],
        )
        sql.execute("INSERT INTO facts VALUES ('quota imported', 'yes')")
