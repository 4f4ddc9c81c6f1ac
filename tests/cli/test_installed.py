"""The product as others get it: installed, embedded, and in its sandbox."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from functools import cache
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from twisted.internet import reactor
from twisted.internet.threads import deferToThread

from at_mcp.sandbox import launcher
from support.processes import BIN, at_mcp, run, start_daemon
from support.rig import tool_call
from support.timing import until
from support.web import free_port

CHECKOUT = Path(__file__).parents[2]
CONTAINERFILE = (CHECKOUT / "deploy" / "Containerfile").read_text()
COMPOSE = (CHECKOUT / "deploy" / "compose.yaml").read_text()


def instructions(kind):
    return re.findall(f"^{kind} (.*)", CONTAINERFILE, re.MULTILINE)


def shell(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed_by(name, extras=()):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield requirement.name
            yield from needed_by(requirement.name, requirement.extras)


def lend(names, site_packages):
    """Link these packages in from our own environment, since no test may download any."""
    for distribution in map(metadata.distribution, set(names)):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site_packages / top).exists():
                (site_packages / top).symlink_to(distribution.locate_file(top))


def install(directory, source):
    """A new environment with at-mcp, from what the Containerfile copies, and only its needs."""
    (sources := directory / "src").mkdir()
    for *parts, place in map(str.split, instructions("COPY")):
        for part in (CHECKOUT / each for each in parts):
            if part.is_dir():
                shutil.copytree(
                    part, f"{directory}{place}", ignore=shutil.ignore_patterns("*cache*")
                )
            else:
                shutil.copy(part, f"{directory}{place}")
    home = directory / "environment"
    venv.create(home, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    lend(needed_by("at-mcp"), site_packages)
    if source == "wheel":
        shell(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=sources)
        [target] = (sources / "dist").iterdir()
    else:
        lend(["hatchling", *needed_by("hatchling")], site_packages)
        author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
            shell("git", *step, cwd=sources)
        target = f"git+{sources.as_uri()}"
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python", "install")
    shell(*pip, "--no-index", "--no-build-isolation", target)
    shutil.rmtree(sources)
    return home / "bin", site_packages / "at_mcp"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """`install`, once for each source."""
    return cache(lambda source: install(tmp_path_factory.mktemp(source), source))


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_has_all_its_files_and_posts_through_twistd(rig, installed, source):
    programs, package = await deferToThread(installed, source)
    person = rig.add()

    # Twisted is only lent, so its own `twistd` script is not there.
    twistd = (programs / "python", "-c", "from twisted.scripts.twistd import run; run()")
    await start_daemon(rig, (*twistd, "-n", "--pidfile=", "at-mcp"))
    await run(rig, programs / "at-mcp", "call", "agent", "post", '{"text": "installed"}')

    assert person.texts() == ["installed"]
    ours = CHECKOUT / "at_mcp"
    files = [path.relative_to(ours) for path in ours.rglob("*") if "cache" not in path.name]
    assert [path for path in files if path.suffix != ".pyc" and not (package / path).exists()] == []


async def test_the_containers_commands_work_outside_one(rig, bob, installed):
    """With their paths under the rig's directory, and their ports free ones on loopback."""
    programs, _ = await deferToThread(installed, "wheel")
    (rig.directory / "tmp").mkdir()

    def here(text):
        return re.sub("/(var/lib|tmp)/", lambda found: f"{rig.directory}{found[0]}", text)

    async def compose(word, **options):
        [line] = re.findall(f"^#   docker compose .* at-mcp (.*at-mcp {word} .*)", COMPOSE, re.M)
        line = here(line).replace("my-agent.bsky.social", added)
        path = f"{programs}:{os.defpath}"
        return await run(rig, "/bin/sh", "-c", line, PATH=path, **options)

    daemon, agent = (dict(re.findall(r'(\w+): "(.*)"', it)) for it in COMPOSE.split("\n  agent:"))
    url, port = agent["MCP_URL"], rig.settings.port
    rig.environment |= dict(here(each).split("=") for each in instructions("ENV")) | daemon
    rig.configure(
        listen=daemon["AT_MCP_LISTEN"].replace(url.split(":")[2].removesuffix("/mcp"), str(port))
        + ":interface=127.0.0.1",
        control_port=free_port(),
    )
    added = f"{bob.handle} --service {rig.proxy.url} --password-stdin"
    [program, *arguments], [check] = json.loads(*instructions("CMD")), instructions("HEALTHCHECK")
    healthy = json.loads(check.removeprefix("CMD"))

    await compose("add", input=bob.app_password)
    await compose("limits")
    printed = (await compose("connection")).out
    running = await start_daemon(rig, (programs / program, *arguments))
    await until(lambda: "Serving" in running.log)
    await run(rig, programs / healthy[0], *healthy[1:])
    [grant] = set(re.findall(r"kite-[\w-]+", printed))
    await rig.post(grant, tool_call("post", text="beside"), {"host": url.split("/")[2]})
    assert url in printed and bob.texts() == ["beside"]

    await compose("backup")
    assert await running.end() == 0
    [volume] = map(Path, map(here, instructions("VOLUME")))
    (volume / "backup.zip").rename(rig.directory / "backup.zip")
    shutil.rmtree(volume)
    assert "Restored 1 account and 1 grant" in (await compose("restore")).out


async def test_the_embedding_example_reads_no_settings_and_posts_once(rig, bob):
    arguments = (bob.handle, rig.directory / "embedded", rig.environment["AT_MCP_NETWORK"])
    example = ("python", CHECKOUT / "docs" / "embedded.py", *arguments)

    for _ in range(2):
        ended = await run(rig, *example, input=bob.app_password, AT_MCP_NONSENSE="1")
        assert ended.out.startswith(bob.records()[0]["uri"]) and bob.did in ended.out

    assert bob.texts() == ["Hello from Twisted."]
    assert not rig.settings.state_dir.exists()


async def test_the_sandbox_makes_its_round_and_leaves_nothing_after_ctrl_c(rig, node):
    (shown := rig.directory / "shown").touch()
    # The package cache is under the real HOME.
    environment = os.environ | rig.environment | {"TMPDIR": str(rig.directory)}
    with shown.open("w") as output:
        sandbox = subprocess.Popen(
            [BIN / "at-mcp", "sandbox"], stdout=output, env=environment, start_new_session=True
        )
    rig.cleanup.callback(sandbox.terminate)
    await until(lambda: "Ctrl-C" in shown.read_text() or sandbox.poll() is not None, 300)
    text = shown.read_text()
    assert "What brings you here?" in text and "> Hello! I am an agent" in text
    assert "Would you like some tomatoes?" in text and "→ send_message" in text
    assert '"mcpServers"' in text
    [env_file] = re.findall("AT_MCP_ENV_FILE=(.*)", text)
    assert "stargazer.second" in (await at_mcp(rig, "status", AT_MCP_ENV_FILE=env_file)).out

    os.killpg(sandbox.pid, signal.SIGINT)

    assert await deferToThread(sandbox.wait, 30) == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(sandbox.pid, 0)
    assert not Path(env_file).parent.exists()
    assert not rig.settings.state_dir.exists() and not rig.settings.accounts_file.exists()


async def test_the_sandbox_hears_when_its_network_ends(tmp_path, monkeypatch):
    (script := tmp_path / "up").write_text("echo {}")
    monkeypatch.setattr(launcher, "LAUNCHER", script)
    network = launcher.NetworkProcess(reactor, print)

    assert await network.ready == {}
    await network.ended().addTimeout(30, reactor)
    assert network.stop().called


async def test_the_sandbox_names_a_missing_prerequisite(rig):
    (rig.directory / "bash").symlink_to(shutil.which("bash"))

    ended = await at_mcp(rig, "sandbox", "--check", code=1, PATH=str(rig.directory))

    assert re.search("needs npm. Install it with: .*install", ended.err)
