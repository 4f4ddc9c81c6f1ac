"""The state is copied before it is migrated, and a migration that fails changes nothing."""

import resource
import shutil
from contextlib import closing, contextmanager

import pytest

from at_mcp.errors import SetupError
from at_mcp.store import schema

TOKEN = "made-up-token-"
SCRIPTS = schema.migrations()
VERSION = max(SCRIPTS)


@pytest.fixture
def path(tmp_path):
    """A state as a crash leaves it: its newest fact is only in the log."""
    (tmp_path / "crashed").mkdir()
    with closing(schema.open_state(tmp_path / "state.sqlite3", "one")) as sql:
        sql.execute("PRAGMA secure_delete = OFF")
        sql.executemany(
            "INSERT INTO sessions (credentials, did, handle, pds, access, refresh)"
            " VALUES (?, '', '', '', ?, ?)",
            [(n, TOKEN * 30, TOKEN * 30) for n in range(50)],
        )
        sql.execute("DELETE FROM sessions WHERE credentials > '2'")
        sql.execute("INSERT INTO facts VALUES ('newest', 'kept')")
        for name in ("state.sqlite3", "state.sqlite3-wal"):
            shutil.copy(tmp_path / name, tmp_path / "crashed")
    return tmp_path / "crashed" / "state.sqlite3"


@pytest.fixture
def upgrade(path, monkeypatch):
    def open_with(*scripts):
        with monkeypatch.context() as patch:
            patch.setattr(
                schema, "migrations", lambda: SCRIPTS | dict(enumerate(scripts, VERSION + 1))
            )
            schema.open_state(path, "one").close()

    return open_with


def copies(path):
    return [each for each in path.parent.iterdir() if not each.name.startswith(path.name)]


def newest(path):
    """As the version before the upgrade reads it."""
    with closing(schema.open_state(path, "one")) as sql:
        return sql.execute("SELECT value FROM facts WHERE name = 'newest'").fetchone()


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_copy_is_whole_private_and_without_tokens_and_one_can_go_back_to_it(path, upgrade):
    upgrade("UPDATE facts SET value = 'changed' WHERE name = 'newest'")

    [copy] = copies(path)
    assert copy.name == f"state.schema-{VERSION}.sqlite3" and copy.stat().st_mode & 0o777 == 0o600
    assert TOKEN.encode() in path.read_bytes() and TOKEN.encode() not in copy.read_bytes()
    with pytest.raises(SetupError, match=f"newer at-mcp.*{copy.name}"):
        newest(path)
    copy.replace(path)
    assert newest(path) == ("kept",)


def test_nothing_is_copied_when_there_is_nothing_to_migrate(path, upgrade):
    upgrade()

    assert copies(path) == []


def test_with_no_room_for_the_copy_nothing_is_migrated(path, upgrade):
    with files_limited_to(40_000), pytest.raises(SetupError, match=r"^Cannot copy.*has room"):
        upgrade("DELETE FROM facts WHERE name = 'newest'")

    assert copies(path) == [] and newest(path) == ("kept",)


def test_an_upgrade_that_stops_half_way_is_undone_whole(path, upgrade):
    with pytest.raises(SetupError):
        upgrade("DELETE FROM facts WHERE name = 'newest'", "nonsense")

    assert newest(path) == ("kept",)


def test_what_an_earlier_attempt_left_is_replaced(path, upgrade):
    for name in ("state.new", f"state.schema-{VERSION}.sqlite3"):
        path.with_name(name).write_text("cut short")

    upgrade("SELECT 1")

    [copy] = copies(path)
    assert newest(copy) == ("kept",)
