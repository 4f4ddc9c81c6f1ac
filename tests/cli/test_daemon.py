"""The daemon as a process: starting, refusing to, signals, and neighbours."""

import os
import re
import signal
import socket

from twisted.internet.threads import deferToThread

from at_mcp.accounts.config import load_accounts
from at_mcp.store.locks import COMMAND, StateLock
from support.processes import at_mcp, listening, run, start_daemon
from support.proxy import Hold
from support.rig import Rig
from support.timing import pause, until


async def test_twistd_daemonizes_and_a_second_is_refused(rig):
    person = rig.add()
    await run(rig, "twistd", "at-mcp")
    pid_file = rig.directory / "twistd.pid"
    pid = int(pid_file.read_text())
    try:
        await (await rig.client()).call("post", text="from the background")
        second = await at_mcp(rig, "serve", code=1)
    finally:
        os.kill(pid, signal.SIGTERM)
    await until(lambda: not pid_file.exists())

    assert person.texts() == ["from the background"]
    assert f"in use by the at-mcp daemon (process {pid})" in second.err


async def test_sighup_reloads_and_sigterm_lets_a_started_write_finish(rig):
    daemon = await start_daemon(rig, ("at-mcp", "serve"))
    await until(lambda: "Accounts loaded: 0" in daemon.log)
    person = rig.add()
    daemon.process.send_signal(signal.SIGHUP)
    await until(lambda: "Accounts loaded: 1" in daemon.log)
    agent = await rig.client()
    await agent.tools()
    hold = rig.proxy.on("createRecord", Hold())
    post = agent.attempt("post", text="line one\nline two")
    await hold.arrived

    daemon.process.send_signal(signal.SIGTERM)
    await until(lambda: not listening(rig.settings.port))
    await pause(0.2)
    await hold.release()

    assert (await post)["uri"] == person.records()[0]["uri"]
    assert await until(lambda: daemon.process.poll() is not None) and daemon.process.poll() == 0
    for line in daemon.log.splitlines():
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:+-]+ info: ", line), daemon.log


async def test_what_stops_the_start_is_named_without_a_traceback(rig):
    unknown = await run(rig, "twist", "at-mcp", code=1, AT_MCP_PROT="1")
    assert "Did you mean AT_MCP_PORT" in unknown.err

    with socket.create_server(("127.0.0.1", rig.settings.port)):
        assert "Cannot listen on port" in (await at_mcp(rig, "serve", code=1)).err

    rig.grant()
    rig.settings.grants_file.write_text("{")
    assert "grants.json is not valid" in (await run(rig, "twistd", "-n", "at-mcp", code=1)).err
    assert rig.settings.grants_file.read_text() == "{"


async def test_a_daemon_that_starts_during_a_command_waits_for_it(tmp_path):
    command, daemon = StateLock(tmp_path), StateLock(tmp_path)
    command.acquire(COMMAND)

    starting = deferToThread(daemon.acquire, "the daemon")
    await pause(0.6)
    assert not starting.called
    command.release()

    await starting
    daemon.release()


async def test_the_environment_writes_a_missing_accounts_file_once(rig, bob, carol, logged):
    rig.environment |= {"BLUESKY_HANDLE": bob.handle, "BLUESKY_APP_PASSWORD": bob.app_password}
    rig.configure(service=rig.proxy.url, service_2=rig.proxy.url)
    rig.configure(handle_2=carol.handle, app_password_2="wrong")
    path = rig.settings.accounts_file
    await rig.start()
    await until(lambda: any("left as they were" in e.get("log_format", "") for e in logged))
    assert not path.exists()

    rig.configure(app_password_2=carol.app_password)
    await rig.restart()
    await until(rig.daemon.roster.all)
    saved = load_accounts(path)
    assert [(each.id, each.did) for each in saved] == [("default", bob.did), ("second", carol.did)]

    rig.configure(handle="someone-else.test")
    await rig.restart()
    assert load_accounts(path) == saved


async def test_two_installations_run_side_by_side(rig, agent):
    (directory := rig.directory / "delve").mkdir()
    other = Rig(rig.network, directory)
    rig.cleanup.push_async_callback(other.close)
    other.describe_network(name="delve", namespace="town.delve")
    person = other.add()
    await start_daemon(other)

    for client in (agent, await other.client()):
        await client.call("post", text="hello")
    crossed = await at_mcp(other, "status", code=1, AT_MCP_STATE_DIR=str(rig.settings.state_dir))

    assert agent.person.texts() == person.texts() == ["hello"]
    assert other.proxy.seen("createRecord")[0].json["collection"] == "town.delve.feed.post"
    assert 'serves the network "sandbox"' in crossed.err
