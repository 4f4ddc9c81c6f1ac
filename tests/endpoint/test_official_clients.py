"""The official clients and the conformance suite, over every transport and in both eras."""

import re

import pytest
from mcp import StdioServerParameters

from at_mcp.cli.mcp_hosts import stdio_descriptor
from support.client import McpClient, over_http
from support.judges import SOURCES, TypeScriptClient, conformance
from support.processes import BIN, environment_of

ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


async def reach(rig, transport, **terms):
    """A new person, and how a client reaches their account, on the given format and tools."""
    if transport == "stdio":
        person = rig.network.person()
        rig.configure(handle=person.handle, app_password=person.app_password, **terms)
        return person, {"command": str(BIN / "at_mcp-stdio"), "env": environment_of(rig)}
    person = rig.add()
    await rig.start()
    token = rig.grant(**terms)
    if transport == "http":
        return person, {"url": rig.url, "headers": {"authorization": f"Bearer {token}"}}
    [identity] = await rig.daemon.roster.all()
    server = stdio_descriptor(identity.account, rig.url, token)
    return person, {key: server[key] for key in ("command", "args", "env")}


async def post_read_and_fail(client, person, text):
    """Returns the read, whose form depends on the format."""
    posted = await client.attempt("post", text=text, langs='["fr"]')
    assert person.texts()[-1] == text and posted["uri"] in posted.text
    refused = await client.attempt("like", uri="")
    assert refused.is_error and refused["code"] == "invalid_arguments"
    read = await client.attempt("get_record", uri=posted["uri"])
    assert not read.is_error and text in read.text
    return read


@pytest.mark.parametrize("transport", ["http", "connect", "stdio"])
async def test_the_python_client_reads_text_in_both_eras(rig, transport):
    person, server = await reach(rig, transport, format="text", tools="posting,reading")
    for mode, version in ERAS.items():
        client = await McpClient.connect(
            over_http(rig.url, server["headers"]["authorization"].split()[1])
            if transport == "http"
            else StdioServerParameters(**server),
            mode,
        )
        try:
            assert client.client.protocol_version == version
            assert "notifications, profiles, reactions, saved" in client.client.instructions
            listed = await client.tools()
            assert "like" not in listed and "outputSchema" not in listed["get_record"]
            assert (await post_read_and_fail(client, person, f"thé 🍵 {mode}")).data is None
        finally:
            await client.close()


@pytest.mark.parametrize("transport", ["http", "connect", "stdio"])
async def test_the_typescript_clients_read_json_in_both_eras(rig, transport):
    person, server = await reach(rig, transport, tools="posting,reactions,reading")
    for kind in ("sdk", *ERAS):
        client = await TypeScriptClient.connect(rig, kind, server)
        assert client.version == ERAS.get(kind)
        assert "notifications, profiles, saved" in client.instructions
        assert "outputSchema" in client.listed["like"]
        read = await post_read_and_fail(client, person, f"thé 🍵 {kind}")
        assert read["value"]["langs"] == ["fr"]
        assert await client.close() == 0


@pytest.mark.parametrize("version", ERAS.values())
async def test_conformance(rig, version):
    rig.add()
    await rig.start()
    code, report = await conformance(
        rig.url,
        rig.grant(),
        *("--suite", "all", "--spec-version", version),
        *("--expected-failures", SOURCES / "expected-failures.yml"),
    )
    assert code == 0, report.rpartition("SUMMARY")[2]
    assert re.search(r"tools-list: [1-9]\d* passed, 0 failed", report)


def test_the_judges_lock_names_no_registry():
    assert not re.search("resolved|registry", (SOURCES / "package-lock.json").read_text())
