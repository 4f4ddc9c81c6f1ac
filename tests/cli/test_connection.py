"""`connection --host`: each host's form, read as that host reads it, and then used."""

import json
import shlex
import tomllib
from argparse import ArgumentParser

import pytest
import pytest_twisted
from mcp import StdioServerParameters

from at_mcp.cli.main import execute
from at_mcp.cli.mcp_hosts import HOSTS, LONGEST_SERVER_NAME
from at_mcp.service import CATALOGUE
from support.client import McpClient
from support.network import on_the_fake

network = on_the_fake

NAME = "at_mcp-agent"
STDIO = {"command", "args", "env"}


def claude_code(text):
    words = shlex.split(text)
    assert words[:3] == ["claude", "mcp", "add"]
    parser = ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("target", nargs="+")
    parser.add_argument("--transport", choices=["http", "stdio"], required=True)
    parser.add_argument("--scope", choices=["user"], required=True)
    for greedy in ("--env", "--header"):
        parser.add_argument(greedy, nargs="+", action="extend")
    options = parser.parse_args(words[3:])
    first, *rest = options.target
    if options.transport == "http":
        headers = dict(each.split(": ") for each in options.header)
        return {options.name: {"url": first, "headers": headers}}
    env = dict(each.split("=") for each in options.env)
    return {options.name: {"command": first, "args": rest, "env": env}}


READERS = {
    "claude-code": claude_code,
    "claude-desktop": lambda text: json.loads(text)["mcpServers"],
    "codex": lambda text: tomllib.loads(text)["mcp_servers"],
    "cursor": lambda text: json.loads(text)["mcpServers"],
    "vscode": lambda text: json.loads(text)["servers"],
}
# The keys that each host documents. Its first transport is its default.
KEYS = {
    "claude-code": {"http": {"url", "headers"}, "stdio": STDIO},
    "claude-desktop": {"stdio": STDIO},
    "codex": {"http": {"url", "http_headers"}, "stdio": STDIO},
    "cursor": {"http": {"url", "headers"}, "stdio": {"type", *STDIO}},
    "vscode": {"http": {"type", "url", "headers"}, "stdio": {"type", *STDIO}},
}


@pytest_twisted.async_fixture()
async def command(rig, monkeypatch, capsys):
    for name, value in rig.environment.items():
        monkeypatch.setenv(name, value)
    rig.add()
    await rig.start()

    def command(line, code=0):
        assert execute(line.split(), "at-mcp") == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return command


async def listed_through(rig, server):
    if "url" in server:
        assert server["url"] == rig.url
        headers = server.get("headers") or server["http_headers"]
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return (await (await rig.post(None, message, headers)).json())["result"]["tools"]
    client = await McpClient.connect(StdioServerParameters(**{key: server[key] for key in STDIO}))
    rig.cleanup.push_async_callback(client.close)
    return list((await client.tools()).values())


async def test_what_is_printed_for_each_host_connects(command, rig):
    assert KEYS.keys() == HOSTS.keys()
    for host, transports in KEYS.items():
        for number, (transport, keys) in enumerate(transports.items()):
            choice = f"--transport {transport}" if number else ""
            advice, snippet = command(f"connection agent --host {host} {choice}").split("\n\n")
            server = READERS[host](snippet)[NAME]
            assert HOSTS[host].where in advice and "kite-" not in advice
            assert server.keys() == keys and server.get("type", transport) == transport
            tools = await listed_through(rig, server)
            assert 20 < len(tools) <= 40 and not [each for each in tools if "outputSchema" in each]


async def test_options_beat_a_hosts_defaults(command):
    report = json.loads(command("connection agent --json --host Codex --format json --tools full"))
    assert (report["grant"]["format"], report["grant"]["tools"]) == ("json", "full")
    assert report["host"]["configuration"].startswith(f"[mcp_servers.{NAME}]\n")
    plain = json.loads(command("connection agent --json"))
    assert "host" not in plain and not plain["grant"].keys() & {"format", "tools"}


async def test_a_grant_keeps_its_format_and_its_bound_on_results(command):
    command("connection agent --format compact --result-bytes 20000")

    [grant] = json.loads(command("grants --json"))["grants"]
    assert (grant["format"], grant["result_bytes"]) == ("compact", 20000)
    assert "20000" in command("grants")


async def test_a_name_that_makes_long_tool_names_is_pointed_out(command, rig):
    rig.add(name := "community-newsletter-agent")

    assert "too long" in command(f"connection {name} --host claude-code")
    assert "too long" not in command("connection agent --host claude-code")
    assert max(len(f"mcp____{tool}") for tool in CATALOGUE.tools) + LONGEST_SERVER_NAME == 64


async def test_a_mistake_issues_no_grant(command):
    assert "over http" in command("connection agent --host claude-desktop --transport http", 1)
    assert "claude-code" in command("connection agent --host emacs", 2)
    assert "core, full, " in command("connection agent --tools postings", 2)
    assert json.loads(command("grants --json"))["grants"] == []


@pytest.mark.parametrize("host", HOSTS)
def test_an_awkward_path_survives_each_form(host):
    server = {"command": '/Zoë\'s "🍵" $HOME\\bin/connect', "args": ["--url"], "env": {"A": "b"}}
    read = READERS[host](HOSTS[host].form({"name": NAME, **server}))[NAME]
    assert {key: read[key] for key in STDIO} == server
