"""Opening the state: whose it is, and what is done with what others left in it."""

import json
import sqlite3
import time

import pytest
from twisted.internet import reactor

from at_mcp.errors import SetupError
from at_mcp.store.database import STATE_FILE, StateUnavailable, Store
from at_mcp.store.quota import Quota, Quotas
from at_mcp.util.deferreds import gather


def store(tmp_path, network="one"):
    return Store(reactor, tmp_path / "state", network, "a test")


async def test_the_state_is_private_and_has_one_owner(tmp_path):
    first = store(tmp_path)
    first.startService()

    with pytest.raises(SetupError, match=r"in use by a test \(process \d+\)"):
        store(tmp_path).check()
    await Quotas(first).reserve("did:plc:a", Quota(1, 60), 1, 0, None)

    modes = {path.name: path.stat().st_mode & 0o777 for path in first.directory.iterdir()}
    assert set(modes.values()) == {0o600} and f"{STATE_FILE}-wal" in modes
    assert first.directory.stat().st_mode & 0o777 == 0o700
    await first.stopService()
    store(tmp_path).check()


def test_another_networks_state_or_a_newer_versions_is_refused(tmp_path):
    store(tmp_path).check()
    with pytest.raises(SetupError, match='belongs to the network "one", not "two"'):
        store(tmp_path, "two").check()

    sqlite3.connect(tmp_path / "state" / STATE_FILE).execute("PRAGMA user_version = 999").close()
    with pytest.raises(SetupError, match="newer at-mcp"):
        store(tmp_path).check()


@pytest.mark.parametrize("contents", [b"", b"not a database" * 100])
def test_damaged_state_is_refused_and_left_alone(tmp_path, contents):
    store(tmp_path).check()
    (path := tmp_path / "state" / STATE_FILE).write_bytes(contents)

    with pytest.raises(SetupError, match="damaged"):
        store(tmp_path).check()

    assert path.read_bytes() == contents


async def test_work_that_fails_is_undone_without_its_neighbours(tmp_path):
    (state := store(tmp_path)).startService()

    def note(name, then="SELECT 1"):
        return state.transact(
            lambda sql: [
                sql.execute(each) for each in (f"INSERT INTO facts VALUES ({name}, 0)", then)
            ]
        )

    with pytest.raises(StateUnavailable):
        await gather([note(1), note(2, then="nonsense"), note(3)])

    kept = await state.transact(lambda sql: sql.execute("SELECT name FROM facts").fetchall())
    assert kept == [("1",), ("3",), ("network",)]
    await state.stopService()


async def test_the_elixir_ledger_is_imported_once_and_its_outbox_stops_the_start(tmp_path):
    (directory := tmp_path / "state").mkdir(0o700)
    now, allowance = int(time.time()), Quota(16, 3600)
    window = {"used": 15, "ends_at": now + 600, "opened_at": now - 3000}
    ledger = json.dumps({"version": 1, "last_seen": now, "accounts": {"did:plc:a": window}})
    (directory / "write-quota.json").write_text(ledger)
    (directory / "inbound.term").write_bytes(b"\x83")

    with pytest.raises(SetupError, match="move that file away"):
        store(tmp_path).check()
    assert not (directory / STATE_FILE).exists()
    (directory / "inbound.term").unlink()

    for used in (15, 16):
        (state := store(tmp_path)).startService()
        assert (await Quotas(state).usage("did:plc:a", allowance, now)).used == used
        if used == 15:
            await Quotas(state).reserve("did:plc:a", allowance, 1, now, None)
        await state.stopService()
    assert (directory / "write-quota.json").read_text() == ledger
