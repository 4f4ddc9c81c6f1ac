"""A real daemon whose disk fills, or whose state is cut short."""

import errno
import os
import resource
import shutil
import tempfile
from contextlib import contextmanager
from itertools import product

import pytest
from twisted.internet import reactor

from at_mcp.errors import SetupError
from at_mcp.store.database import STATE_FILE, Store
from at_mcp.store.schema import open_state
from support.load import call, integrity
from support.processes import at_mcp, start_daemon
from support.timing import pause
from support.webhooks import Recorder


@contextmanager
def no_writes(pid, room=0):
    """Any user can do this to a process of their own: no file of its is written past `room`."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def filled(directory):
    with tempfile.TemporaryFile(dir=directory, buffering=0) as ballast:
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            for _ in range(2**14):
                ballast.write(bytes(4096))
        yield


@pytest.fixture
def full_disk(rig, pytestconfig):
    """Call it with a daemon, for a context in which that can save nothing."""
    if (disk := pytestconfig.getoption("small_disk")) is None:
        yield lambda daemon: no_writes(daemon.process.pid)
        return
    with tempfile.TemporaryDirectory(dir=disk) as state:
        rig.configure(state_dir=state)
        yield lambda daemon: filled(disk)


async def test_a_full_disk_stops_publishing_and_loses_nothing(rig, full_disk, bob):
    receiver = Recorder(rig, lambda event: 500)
    rig.configure(delivery_url=receiver.url, notifications_interval_seconds=1)
    person, token = rig.add(), rig.grant()
    daemon = await start_daemon(rig)
    first = await call(rig, token, "post", text="before", idempotency_key="before")
    mentions = [bob.mention(person)["uri"], bob.mention(person)["uri"]]
    await receiver.tried(1)

    with full_disk(daemon):
        refusals = [
            await call(rig, token, "post", text="during"),
            await call(rig, token, "repost", uri=first["uri"]),
        ]
        assert [each["code"] for each in refusals] == ["write_quota_unavailable"] * 2
        assert len(rig.proxy.seen("createRecord")) == 1
        repeat = await call(rig, token, "post", text="before", idempotency_key="before")
        assert (repeat["uri"], repeat["unchanged"]) == (first["uri"], True)
        assert (await call(rig, token, "get_profile", actor=bob.did))["handle"] == bob.handle

        receiver.choose = lambda event: 204
        mentions.append(bob.mention(person)["uri"])
        rig.network.settle()
        await receiver.has(1)
        # Long enough for a sweep to find what it cannot save.
        await pause(1.5)

    await call(rig, token, "post", text="after")
    await receiver.has(3)
    assert receiver.uris == mentions
    assert person.texts() == ["before", "after"]
    assert (await call(rig, token, "identity_status"))["write_quota"]["used"] == 2
    await daemon.end()
    assert integrity(rig) == "ok"


async def test_a_daemon_that_cannot_write_says_so_and_does_not_blame_its_state(rig):
    rig.add()
    await rig.start()
    await rig.stop()

    # First no room at all, then too little for SQLite's index of its log.
    for room, said in ((0, "File too large"), (4096, "Check that its disk has room")):
        with pytest.raises(SetupError, match=said), no_writes(os.getpid(), room):
            Store(reactor, rig.settings.state_dir, "sandbox", "a test").check()
    await rig.start()


def contents(directory):
    # The -shm file is an index, which any reader rebuilds.
    files = [directory / STATE_FILE, directory / f"{STATE_FILE}-wal"]
    return {path.name: path.read_bytes() for path in files if path.exists()}


async def test_a_truncated_state_is_refused_and_left_as_it_is(rig, tmp_path):
    rig.add()
    token, state = rig.grant(), rig.settings.state_dir
    await rig.start()
    first = await call(rig, token, "post", text="hello", idempotency_key="key")
    crashed = shutil.copytree(state, tmp_path / "crashed", ignore=shutil.ignore_patterns("*.sock"))
    await rig.stop()
    whole = (state / STATE_FILE).read_bytes()

    sizes = (0, 1, 100, 4096, len(whole) // 2)
    # After a crash the log may hold the last page, and then nothing is lost with it.
    ends = [(state, len(whole) - 4096), (state, len(whole) - 1)]
    for source, size in [*product((state, crashed), sizes), *ends]:
        copy = shutil.copytree(source, tmp_path / f"{source.name}-{size}")
        os.truncate(copy / STATE_FILE, size)
        before = contents(copy)
        with pytest.raises(SetupError, match="is damaged"):
            open_state(copy / STATE_FILE, "sandbox")
        assert contents(copy) == before
    (crashed / STATE_FILE).unlink()
    with pytest.raises(SetupError, match="Move that away too"):
        open_state(crashed / STATE_FILE, "sandbox")

    os.truncate(state / STATE_FILE, len(whole) // 2)
    refusal = await at_mcp(rig, "serve", code=1)
    assert f"{state / STATE_FILE} is damaged" in refusal.err
    (state / STATE_FILE).write_bytes(whole)
    await rig.start()
    repeat = await call(rig, token, "post", text="hello", idempotency_key="key")
    assert (repeat["uri"], repeat["unchanged"]) == (first["uri"], True)
