"""What differs on macOS and Windows, as far as Linux can play them."""

import errno
import fcntl
import os
import subprocess
import sys
from contextlib import closing
from importlib.metadata import distribution

import pytest

from at_mcp.store.schema import open_state
from at_mcp.util.files import write_private

WINDOWS = """
import sys
sys.platform = "win32"
sys.modules.update(fcntl=None, resource=None)
import {module}
"""
# Linux has no kqueue, so this ends the daemon at the moment when it would be installed.
MACOS = """
import sys, types
import at_mcp.cli.commands, at_mcp.cli.main, at_mcp.cli.process, twisted.internet
twisted.internet.kqreactor = types.SimpleNamespace(install=lambda: sys.exit(77))
sys.platform = "darwin"
sys.exit(at_mcp.cli.main.execute(["serve"], "at-mcp"))
"""


@pytest.fixture
def network(fake):
    return fake


def python(script, **options):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def test_on_windows_every_program_says_one_sentence():
    programs = {each.module for each in distribution("at-mcp").entry_points}
    assert len(programs) >= 3
    for module in (*programs, "at_mcp.cli.tap"):
        done = python(WINDOWS.format(module=module))
        [sentence] = done.stderr.splitlines()
        assert (done.returncode, done.stdout) == (1, "") and "WSL" in sentence


def test_on_macos_the_daemon_installs_kqueue_before_any_other_reactor(rig):
    assert python(MACOS, env=rig.environment).returncode == 77


def test_the_state_asks_for_full_syncs(tmp_path):
    with closing(open_state(tmp_path / "state.sqlite3", "bluesky")) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)


@pytest.mark.parametrize("supported", [True, False])
def test_a_private_file_gets_a_full_sync_where_its_disk_has_one(tmp_path, monkeypatch, supported):
    synced = []

    def control(descriptor, command):
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        synced.append((command, os.fstat(descriptor).st_ino))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda each: synced.append(("plain", os.fstat(each).st_ino)))

    write_private(file := tmp_path / "grants.json", "{}")

    kind = "full" if supported else "plain"
    assert synced == [(kind, file.stat().st_ino), (kind, tmp_path.stat().st_ino)]
