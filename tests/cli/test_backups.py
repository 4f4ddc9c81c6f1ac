"""`backup` and `restore`: what moves, what is held until `resume`, and what is refused."""

import json
import sqlite3
import stat
import time
from contextlib import closing
from zipfile import ZipFile

import pytest
from attrs import evolve

from at_mcp.accounts.config import Receiver
from at_mcp.admin.backup import restoring
from at_mcp.admin.backup.restoring import restore
from at_mcp.admin.backup.saving import save
from at_mcp.errors import SetupError
from at_mcp.service import CATALOGUE
from at_mcp.store.oversight import read_daemon_state
from at_mcp.store.schema import migrations, open_state
from at_mcp.store.sessions import Sessions
from at_mcp.store.videos import VideoJob, VideoJobs
from support.processes import Conversation, as_person, at_mcp
from support.rig import tool_call
from support.timing import until
from support.webhooks import Recorder, sweep

MANIFEST, STATE = "at-mcp-backup.json", "state.sqlite3"


@pytest.fixture
def network(fake):
    return fake


def move(rig):
    new = rig.directory / "new"
    rig.configure(accounts_file=new / "config" / "other.json", state_dir=new / "state")
    return new


def members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and "lock" not in path.name]


def run(operation, path, settings):
    return operation(path, settings, CATALOGUE.tool_set, time.time())


async def test_a_running_installation_moves_and_serves_nothing_until_it_is_resumed(rig, bob):
    receiver, file = Recorder(rig, lambda _: 503), rig.directory / "backup.zip"
    (token_file := rig.directory / "token").write_text("receiver-token")
    person = rig.add(delivery=Receiver(receiver.url, str(token_file)))
    await rig.start()
    kept, leaked = rig.grant(), rig.grant(name="leaked", messages=True)
    rig.grant("nobody")
    first = await (await rig.client(kept)).call("post", text="once", idempotency_key="k")
    mention = bob.mention(person)
    await sweep(rig)
    await receiver.tried(1)
    store = rig.daemon.store
    await VideoJobs(store).save(VideoJob(person.did, "video", "clip.mp4", time.time()))
    [tokens] = await Sessions(store).all()

    assert str(token_file) in (await at_mcp(rig, "backup", file)).out
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert tokens.refresh.encode() not in members(file)[STATE]
    await rig.stop()
    move(rig)
    token_file.unlink()
    # This makes a state, which holds nothing and so is no obstacle.
    await at_mcp(rig, "status", code=1)
    assert (rig.settings.state_dir / STATE).exists()
    said = (await at_mcp(rig, "restore", file, "--json")).json
    assert [grant.get("name") for grant in said["grants"]] == [None, "leaked"]
    assert [grant["account"] for grant in said["dropped_grants"]] == ["nobody"]
    assert said["missing_token_files"] == {"agent": str(token_file)}
    for_stdio = read_daemon_state(rig.settings.state_dir / STATE, person.did)
    assert for_stdio.paused_at and for_stdio.accounts_file == str(rig.settings.accounts_file)

    token_file.write_text("receiver-token")
    receiver.choose = lambda _: 204
    await rig.start()
    ask = rig.daemon.operations.ask
    # None of these is a resume.
    for operation in ("pause", "disconnect", "reconnect"):
        await ask(operation, name="agent")
    await sweep(rig)
    for tool in ("get_timeline", "get_conversations", "identity_status", "post"):
        response = await rig.post(leaked, tool_call(tool))
        assert (response.code, (await response.json())["error"]) == (503, "account_paused")
    [row] = (await ask("status"))["accounts"]
    assert row["paused"] and row["restored"] and row["write_quota"]["used"] == 1
    job = await VideoJobs(rig.daemon.store).get(person.did, "video")
    assert job.state == "failed" and "Upload the file again" in job.error
    assert receiver.accepted == []

    await ask("resume", name="agent")
    await until(lambda: receiver.uris == [mention["uri"]])
    again = await (await rig.client(kept)).call("post", text="once", idempotency_key="k")
    assert again["uri"] == first["uri"] and person.texts() == ["once"]
    await ask("pause", name="agent")
    await rig.restart()
    assert (await (await rig.client(kept)).call("identity_status"))["paused"]


async def test_an_account_that_only_stdio_runs_is_paused_too(rig, bob):
    async def post(text):
        stdio = Conversation(rig, "at_mcp-stdio", **as_person(rig, bob))
        reply = await stdio.ask(tool_call("post", text=text))
        await stdio.end()
        return reply["result"]["structuredContent"].get("code")

    assert await post("before") is None
    run(save, file := rig.directory / "backup.zip", rig.settings)
    move(rig)

    assert "at-mcp resume --stdio" in (await at_mcp(rig, "restore", file)).out
    assert await post("held") == "account_paused"
    await at_mcp(rig, "resume", "--stdio")
    assert await post("after") is None
    assert sorted(bob.texts()) == ["after", "before"]


def test_a_backup_neither_waits_for_a_writer_nor_migrates(rig):
    person, settings, file = rig.add(), rig.settings, rig.directory / "backup.zip"
    stdio = f"stdio/{'a' * 64}/{STATE}"
    for folder in ("", "stdio", f"stdio/{'a' * 64}"):
        (settings.state_dir / folder).mkdir(0o700)
    open_state(settings.state_dir / stdio, settings.network.name).close()
    (settings.state_dir / STATE).touch(0o600)
    with closing(sqlite3.connect(settings.state_dir / STATE, isolation_level=None)) as old:
        released = ";".join(migrations()[number] for number in range(1, 5))
        old.executescript(f"PRAGMA journal_mode = WAL; {released}; PRAGMA user_version = 4")
        old.execute("INSERT INTO facts VALUES ('network', ?)", (settings.network.name,))
        old.executescript("INSERT INTO disconnects VALUES ('saved'); BEGIN IMMEDIATE")
        old.execute("INSERT INTO disconnects VALUES ('not yet')")
        run(save, file, settings)
        assert old.execute("PRAGMA user_version").fetchone() == (4,)

    move(rig)
    run(restore, file, rig.settings)

    with closing(open_state(rig.settings.state_dir / STATE, settings.network.name)) as sql:
        assert sql.execute("SELECT did FROM disconnects").fetchall() == [("saved",)]
        assert sql.execute("SELECT did FROM restored").fetchall() == [(person.did,)]
    open_state(rig.settings.state_dir / stdio, settings.network.name).close()
    assert stdio in members(file)


async def test_nothing_is_overwritten_and_a_bad_archive_leaves_nothing(rig):
    file, bad = rig.directory / "backup.zip", rig.directory / "bad.zip"
    with pytest.raises(SetupError, match="no backup was made"):
        run(save, file, rig.settings)
    await rig.agent()
    await rig.stop()
    run(save, file, rig.settings)
    whole, parts = file.read_bytes(), members(file)
    with pytest.raises(SetupError, match="overwrites nothing"):
        run(save, file, rig.settings)
    original, new = rig.settings, move(rig)
    for place in ("accounts_file", "state_dir"):
        with pytest.raises(SetupError, match="would overwrite"):
            run(restore, file, evolve(rig.settings, **{place: getattr(original, place)}))

    def zipped(changes, **manifest):
        changed = {MANIFEST: json.dumps(json.loads(parts[MANIFEST]) | manifest)} | changes
        with ZipFile(bad, "w") as archive:
            for name, data in (parts | changed).items():
                if data is not None:
                    archive.writestr(name, data)
        return bad.read_bytes()

    state, middle = parts[STATE], len(whole) // 2
    listed = [*(parts.keys() - {MANIFEST}), "../out"]
    for message, data in [
        ("not a backup", b""),
        ("damaged", whole[:middle]),
        ("damaged", whole[:middle] + bytes(50) + whole[middle + 50 :]),
        ("not a backup", zipped({MANIFEST: None})),
        ("not those that it lists", zipped({STATE: None})),
        ("no place", zipped({"../out": "x"}, members=listed)),
        ("newer at-mcp", zipped({}, version=2, members={})),
        ("newer at-mcp", zipped({STATE: state[:60] + (999).to_bytes(4) + state[64:]})),
        ("network .delve", zipped({}, network="delve")),
        ("its state", zipped({STATE: state[:8192]})),
        (": accounts.json is not valid", zipped({"accounts.json": "{"})),
    ]:
        bad.write_bytes(data)
        with pytest.raises(SetupError, match=f"{message}.*Nothing was restored"):
            run(restore, bad, rig.settings)
        assert files_in(new) == []


def test_a_restore_that_fails_at_its_last_step_is_taken_back(rig, monkeypatch):
    def fill_up(path, text, write=restoring.write_private):
        if path == rig.settings.accounts_file:
            raise OSError(28, "No space left on device")
        write(path, text)

    rig.add()
    run(save, file := rig.directory / "backup.zip", rig.settings)
    new = move(rig)
    with monkeypatch.context() as patch, pytest.raises(SetupError, match="No space"):
        patch.setattr(restoring, "write_private", fill_up)
        run(restore, file, rig.settings)

    assert [path.name for path in files_in(new)] == ["state.holder"]
    assert [each.id for each in run(restore, file, rig.settings).accounts] == ["agent"]
