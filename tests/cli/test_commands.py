"""The operator's commands, as real processes."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from email.utils import formatdate

import pytest
from twisted.internet import reactor
from twisted.internet.threads import deferToThread

from at_mcp import __version__
from at_mcp.cli import backend
from at_mcp.cli.commands import COMMANDS
from at_mcp.cli.main import execute
from at_mcp.endpoint.addresses import operator_socket
from at_mcp.errors import SetupError
from support.client import McpClient, over_http
from support.processes import BIN, at_mcp, environment_of, run, start_daemon
from support.proxy import Hold, answer
from support.timing import pause, until
from support.web import LocalServer


def adding(rig, name, person):
    return ("add", name, "--handle", person.handle, "--service", rig.proxy.url, "--password-stdin")


async def test_from_add_to_a_reply_through_twistd(rig, bob, carol):
    copied = f"\u202a@{carol.handle.upper()}\u202c"
    typed = ("add", "agent", "--handle", copied, "--service", rig.proxy.url)
    await run(rig, "twist", "at-mcp", *typed, "--password-stdin", input=f"{carol.app_password}\r\n")
    issued = (await run(rig, "twist", "at-mcp", "connection", "agent", "--json")).json
    headers = {header["name"]: header["value"] for header in issued["mcp"]["headers"]}
    token = headers["authorization"].removeprefix("Bearer ")
    rig.configure(write_limit=3)
    daemon = await start_daemon(rig)
    agent = await McpClient.connect(over_http(issued["mcp"]["url"], token))
    rig.cleanup.push_async_callback(agent.close)

    root = bob.mention(carol)
    parent = bob.reply(root, "and more")
    reply = await agent.call("reply", uri=parent["uri"], text=f"hi @{bob.handle}")
    post = await agent.call("post", text="mine")
    for tool in ("like", "repost"):
        await agent.call(tool, uri=root["uri"])
    await agent.call("follow", actor=bob.handle)
    await agent.call("delete_post", uri=post["uri"])
    rig.network.settle()

    [record] = carol.records()
    assert record["value"]["reply"] == {"root": root, "parent": parent}
    assert record["value"]["facets"][0]["features"][0]["did"] == bob.did
    assert (await agent.call("get_profile"))["follows"] == 1
    assert root["uri"] in (await agent.call("get_timeline")).text
    assert root["uri"] in (await agent.call("get_notifications")).text
    assert reply["uri"] in (await agent.call("get_thread", uri=parent["uri"])).text
    assert (await agent.call("get_posts", uris=[root["uri"]]))["items"][0]["like_count"] == 1

    await daemon.kill()
    daemon = await start_daemon(rig)
    await agent.refused("write_quota_exhausted", "post", text="one too many")
    assert len(rig.proxy.seen("createSession")) == 1
    assert token.startswith("kite-") and issued["account"]["did"] == carol.did
    assert (
        carol.app_password not in daemon.log and token not in daemon.log and "eyJ" not in daemon.log
    )


async def test_changes_take_effect_in_a_running_daemon(rig, bob, carol):
    rig.configure(state_dir=rig.directory / ("long-" * 25))
    await rig.start()

    await at_mcp(rig, *adding(rig, "agent", bob), input=bob.app_password)
    agent = await rig.client()
    await at_mcp(rig, "write-quota", "agent", "--limit", 1)
    posted = await at_mcp(rig, "call", "agent", "post", '{"text": "\\u001b[2Jhello"}', "--json")
    await agent.refused("write_quota_exhausted", "post", text="second")
    assert [record["uri"] for record in bob.records()] == [posted.json["uri"]]

    activity = (await at_mcp(rig, "activity", "agent")).out
    _, refused, made = activity.splitlines()
    assert "write_quota_exhausted" in refused and "\x1b" not in activity
    assert made.split()[1:5] == ["operator", "post", "ok", posted.json["uri"]]

    before = rig.settings.accounts_file.read_text()
    other = ("update", "agent", "--handle", carol.handle, "--password-stdin")
    assert "belong to" in (await at_mcp(rig, *other, input=carol.app_password, code=1)).err
    twice = await at_mcp(rig, *adding(rig, "alias", bob), input=bob.app_password, code=1)
    assert "are both" in twice.err and rig.settings.accounts_file.read_text() == before

    new = bob.procedure("com.atproto.server.createAppPassword", name="new")["password"]
    await at_mcp(rig, "update", "agent", "--password-stdin", input=new)
    await at_mcp(rig, "disconnect", "agent")
    await agent.refused("account_disconnected", "get_profile")
    [row] = (await run(rig, "at_mcp-accounts", "reconnect", "agent")).json["accounts"]
    assert (row["ready"], row["disconnected"], row["delivery"]) == (True, False, None)
    assert rig.proxy.seen("createSession")[-1].json["password"] == new

    assert (await at_mcp(rig, "remove", "agent", "--json")).json["grants_revoked"] == 1
    assert await rig.daemon.roster.all() == []


async def test_with_no_daemon_commands_use_the_state_themselves(rig, bob):
    refused = await at_mcp(rig, *adding(rig, "agent", bob), input="wrong-password", code=1)
    assert "wrong-password" not in refused.err and not rig.settings.accounts_file.exists()
    added = await at_mcp(rig, *adding(rig, "agent", bob), input=bob.password)
    assert "does not look like an app password" in added.out

    await at_mcp(rig, "call", "agent", "post", "-", input='{"text": "hello"}')
    await at_mcp(rig, "disconnect", "agent")
    status = (await run(rig, "at_mcp-accounts", "status", code=1)).json

    assert bob.texts() == ["hello"]
    assert (status["ok"], status["error"]) == (False, "service_unavailable")
    assert status["accounts"][0]["disconnected"] is True
    assert status["accounts"][0]["write_quota"]["used"] == 1


async def test_on_a_terminal_the_password_is_asked_for_and_not_shown(rig, bob):
    def converse():
        terminal, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        command = [BIN / "at-mcp", *adding(rig, "agent", bob)[:-1]]
        environment = environment_of(rig)
        with subprocess.Popen(command, env=environment, start_new_session=True, **streams):
            shown = b""
            while b"password" not in shown:
                shown += os.read(terminal, 1000)
            os.write(terminal, f"{bob.app_password}\n".encode())
        shown += os.read(terminal, 10_000)
        os.close(terminal), os.close(theirs)
        return shown.decode()

    shown = await deferToThread(converse)

    assert "Added agent" in shown and bob.app_password not in shown


async def test_doctor_says_how_to_mend_each_fault(rig, agent):
    healthy = await at_mcp(rig, "doctor", "--json")
    assert {"daemon", "login agent", "clock"} < {each["check"] for each in healthy.json["checks"]}

    rig.add("locked", password="wrong")
    assert "Could not log in: locked" in (await at_mcp(rig, "reload", code=1)).err
    rig.proxy.on("_health", answer(200, headers={"date": formatdate(0, usegmt=True)}))
    ailing = (await at_mcp(rig, "doctor", code=1)).out
    assert "at-mcp update locked" in ailing and "time synchronisation" in ailing

    rig.settings.accounts_file.chmod(0o644)
    assert "chmod 600" in (await at_mcp(rig, "doctor", code=1)).out


async def test_a_poisoned_event_is_set_aside_and_replayed(rig, bob):
    accepted, poison = [], ["poison"]

    def receive(request):
        text = json.load(request.content)["text"]
        if any(word in text for word in poison):
            request.setResponseCode(422)
        else:
            accepted.append(text.split()[-1])
        return b""

    receiver = LocalServer(receive)
    rig.cleanup.push_async_callback(receiver.close)
    agent = await rig.agent(notifications_interval_seconds=1)
    (token := rig.directory / "token").write_text("secret\n")
    await at_mcp(rig, "delivery", "agent", "--url", receiver.url, "--token-file", token)
    for text in ("poison", "fine"):
        bob.mention(agent.person, text)

    async def both_wait():
        listed = (await at_mcp(rig, "outbox", "agent", "--json")).json
        return listed["pending"] == 2 and listed["delivery"] and listed["events"]

    first, _ = await until(both_wait)
    assert "422" in (await at_mcp(rig, "status")).out
    skipped = (await at_mcp(rig, "outbox", "agent", "--skip", first["id"])).out
    assert any(first["id"] in line and "status 422" in line for line in skipped.splitlines())
    await until(lambda: accepted == ["fine"])
    poison.clear()
    await at_mcp(rig, "outbox", "agent", "--replay", first["id"], "--retry")
    await until(lambda: accepted == ["fine", "poison"])


@pytest.mark.parametrize("daemon", ["up", "down"])
async def test_a_post_interrupted_by_ctrl_c_is_logged_and_its_repeat_posts_nothing(rig, daemon):
    person = rig.add()
    if daemon == "up":
        await rig.start()
    hold = rig.proxy.on("createRecord", Hold())
    command = [BIN / "at-mcp", "call", "agent", "post", '{"text": "once"}']
    process = subprocess.Popen(
        command,
        env=environment_of(rig),
        stderr=subprocess.PIPE,
    )
    rig.cleanup.callback(process.kill)
    await hold.arrived

    for _ in range(2):
        process.send_signal(signal.SIGINT)
        await pause(0.2)
    if daemon == "up":
        await until(lambda: process.poll() is not None)
    await hold.release()
    _, said = await deferToThread(process.communicate)

    # The second may come while Python exits, which a shell also shows as 130.
    assert process.returncode in (130, -signal.SIGINT)
    assert said == b"at-mcp: Interrupted. What had started may have been done.\n"
    if daemon == "down":
        await rig.start()

    async def outcomes():
        deeds = (await rig.daemon.operations.activity("agent", 5))["activity"]
        return [deed["outcome"] for deed in deeds]

    await until(outcomes)
    await pause(0.1)
    await rig.daemon.operations.call("agent", "post", {"text": "once"})
    assert await outcomes() == ["unchanged", "ok"]
    assert person.texts() == ["once"]


async def test_a_command_does_not_wait_for_a_suspended_daemon(rig, monkeypatch):
    monkeypatch.setattr(backend, "_PING_SECONDS", 0.1)
    rig.settings.state_dir.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as deaf, pytest.raises(SetupError, match="Ctrl-Z"):
        deaf.bind(str(operator_socket(rig.settings.state_dir)))
        deaf.listen()
        await backend.reach(reactor, rig.settings, lambda state: state.ask("status"))


async def test_a_name_in_another_accounts_file_is_not_taken_for_the_daemons(rig, agent, bob):
    rig.configure(accounts_file=rig.directory / "other.json")
    rig.add(person=bob)

    def post(state):
        return state.ask("call", name="agent", tool="post", arguments={"text": "as Bob"})

    with pytest.raises(SetupError, match=r"not those in .*other\.json"):
        await backend.reach(reactor, rig.settings, post)
    assert agent.person.texts() == []


async def test_a_reader_that_leaves_early_causes_no_traceback(rig):
    reading, writing = os.pipe()
    os.close(reading)
    options = {"env": environment_of(rig), "stdout": writing, "stderr": subprocess.PIPE}

    ended = await deferToThread(subprocess.run, [BIN / "at-mcp", "settings"], **options)

    os.close(writing)
    assert (ended.returncode, ended.stderr) == (1, b"")


async def test_help_and_the_commands_on_files_load_neither_twisted_nor_the_tools(rig):
    code = "import sys, at_mcp.cli.commands; print(*sys.modules)"

    loaded = (await run(rig, "python", "-c", code)).out.split()

    assert {"twisted", "at_mcp.tools"}.isdisjoint(loaded)


def test_the_commands_that_need_only_files(rig, bob, capsys, monkeypatch):
    rig.add(person=bob)
    rig.configure(app_password="hunter2", delivery_url="http://127.0.0.1:9/hunter2?key=hunter2")
    for name, value in rig.environment.items():
        monkeypatch.setenv(name, value)

    def ask(*arguments, code=0):
        assert execute(arguments, "at-mcp") == code
        captured = capsys.readouterr()
        assert bob.app_password not in captured.out and "hunter2" not in captured.out
        return captured.err if code else captured.out

    options = ("--scope", "READ", "--transport", "stdio", "--expires-in", "2", "--json")
    issued = json.loads(ask("connection", "agent", *options))
    assert issued["mcp"]["args"] == ["--url", rig.url, "--did", bob.did]
    assert os.access(issued["mcp"]["command"], os.X_OK)
    [grant] = json.loads(ask("grants", "--json"))["grants"]
    assert grant == issued["grant"] and grant["scope"] == "read" and grant["expires_at"]
    token = issued["mcp"]["env"]["AT_MCP_GRANT"]
    assert token not in ask("grants") and token not in ask("revoke", token, code=1)
    ask("revoke", grant["id"])
    assert ask("grants") == "There are no grants.\n"

    assert bob.did in ask("list")
    assert "no accounts" in ask("--file", str(rig.directory / "other.json"), "list")
    settings = {row.pop("name"): row for row in json.loads(ask("settings", "--json"))["settings"]}
    assert settings["AT_MCP_APP_PASSWORD"] == {"value": "set", "source": "environment"}
    assert settings["AT_MCP_WRITE_LIMIT"] == {"value": 16, "source": "default"}
    assert "No account is named nobody" in ask("connection", "nobody", code=1)
    assert "hunter2" not in ask("add", "x", "--handle", "x.test", "--password", "hunter2", code=2)
    assert "whole handle" in ask("add", "x", "--handle", "my-agent", code=2)
    assert "must be JSON" in ask("call", "agent", "post", "{text: hi}", code=1)
    assert "must be a file" in ask("--file", "/", "list", code=1)
    monkeypatch.setattr("sys.stdin", None)
    assert "not empty" in ask("add", "x", "--handle", "x.test", "--password-stdin", code=1)
    assert ask("--version") == f"at-mcp {__version__}\n"
    for command in COMMANDS:
        assert command.run.__doc__.split()[0] in ask(command.name, "--help")


def test_the_commands_load_without_twisted():
    script = "import sys, at_mcp.cli.commands; sys.exit('twisted' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
