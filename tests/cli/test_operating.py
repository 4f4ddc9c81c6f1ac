"""Mistakes in setting up: what `add`, `doctor` and `--json` say of each."""

import json
import shlex
import socket

import pytest
from filelock import FileLock

from at_mcp.settings import read_settings
from support.processes import at_mcp, run
from support.proxy import answer

PROFILE = "app.bsky.actor.profile"


def add(rig, name, person, *more, password=None, service=None, code=0):
    words = ("add", name, "--handle", person.handle, "--service", service or rig.proxy.url, *more)
    typed = password or person.app_password
    return at_mcp(rig, *words, "--password-stdin", "--json", input=typed, code=code)


async def findings(rig, code):
    checks = (await at_mcp(rig, "doctor", "--json", code=code)).json["checks"]
    return {each["check"]: each["message"] for each in checks if each["warning"] or not each["ok"]}


def labels(person):
    [profile] = person.records(PROFILE)
    return [each["val"] for each in profile["value"]["labels"]["values"]]


async def test_the_bot_label_is_hinted_at_and_set_beside_the_others(rig):
    person = rig.network.person()
    assert "no bot label" in (await add(rig, "agent", person)).json["hint"]
    private = {"labels": ["!no-unauthenticated"], "display_name": "Kept"}
    await at_mcp(rig, "call", "agent", "update_profile", json.dumps(private))
    await at_mcp(rig, "remove", "agent")

    rig.proxy.on("putRecord", answer(400, {"error": "InvalidRequest"}), times=1)
    failed = await add(rig, "agent", person, "--bot", code=1)
    assert "was added, but may lack its bot label" in failed.json["message"]
    await rig.start()
    *_, hinted = shlex.split((await findings(rig, 0))["label agent"])
    assert json.loads(hinted) == {"labels": ["!no-unauthenticated", "bot"]}
    await at_mcp(rig, "remove", "agent")

    assert (await add(rig, "agent", person, "--bot")).json["bot"]
    assert labels(person) == ["!no-unauthenticated", "bot"]
    assert person.records(PROFILE)[0]["value"]["displayName"] == "Kept"
    assert await findings(rig, 0) == {}
    assert "label_as_bot" in (await at_mcp(rig, "activity", "agent", "--json")).out


async def test_doctor_finds_a_main_password_taken_ports_and_stranded_grants(rig):
    person = rig.network.person()
    await add(rig, "agent", person, "--bot", password=person.password)
    assert labels(person) == ["bot"]
    rig.grant(name="night shift")
    file = rig.settings.accounts_file
    file.write_text(file.read_text().replace('"agent"', '"renamed"'))
    (env := rig.directory / "env").write_text("WRITE_LIMIT=2\n")

    with socket.create_server(("127.0.0.1", rig.settings.port)):
        rig.configure(env_file=env)
        found = await findings(rig, 1)

    assert found.keys() == {"settings", "daemon", "grants agent", "password renamed"}
    assert "AT_MCP_WRITE_LIMIT" in found["settings"]
    assert f"Port {rig.settings.port} is taken" in found["daemon"]
    assert "(night shift)" in found["grants agent"]
    assert "main password" in found["password renamed"]


async def test_a_service_that_is_no_pds_is_called_that(rig, bob):
    appview = rig.network.services["appview_url"]
    assert "is no PDS" in (await add(rig, "agent", bob, service=appview, code=1)).json["message"]
    for status in (404, 405, 200):
        rig.proxy.on("createSession", answer(status, {}), times=1)
        assert "is no PDS" in (await add(rig, "agent", bob, code=1)).json["message"]


async def test_json_names_the_cause_of_a_failure(rig, agent):
    async def cause(*words, code=1):
        said = (await at_mcp(rig, "--json", *words, code=code)).json
        assert (said["ok"], said["error"]) == (False, "failed") and said["message"]
        return said["code"]

    assert (await add(rig, "agent", agent.person, code=1)).json["code"] == "duplicate_id"
    assert (await add(rig, "twin", agent.person, code=1)).json["code"] == "duplicate_did"
    for command in ("connection", "disconnect", "revoke"):
        assert await cause(command, "nobody") == "not_found"
    for mistake in (["list", "--bad"], ["add"], ["connection", "agent", "--scope", "all"], []):
        assert await cause(*mistake, code=2) == "invalid_arguments"
    assert (await run(rig, "at_mcp-accounts", "--bad", code=1)).json["code"] == "invalid_arguments"
    with FileLock(f"{rig.settings.accounts_file}.lock"):
        assert await cause("remove", "agent") == "config_busy"
    rig.settings.accounts_file.chmod(0o644)
    assert await cause("list") == "config_insecure"


@pytest.mark.parametrize(
    "name", ["WRITE_LIMIT", "write_limit", "ATMCP_WRITE_LIMIT", "BLUESKY_WRITE_LIMITS"]
)
def test_a_setting_without_its_prefix_is_warned_of_only_in_the_file(tmp_path, name):
    (file := tmp_path / "env").write_text(f"{name}=2\nTZ=UTC\n")
    [warning] = read_settings({"AT_MCP_ENV_FILE": str(file), "PORT": "80"}).warnings
    assert name in warning and warning.endswith("AT_MCP_WRITE_LIMIT?")
