"""What a day's jobs cost a model, with the release and with this tree."""

import json
import os
import re
import subprocess
from pathlib import Path

from attrs import define, field
from mcp import StdioServerParameters, stdio_client

from bench.jobs import Checks, Facts, requests
from bench.measuring import Figure
from bench.neighbourhood import Neighbourhood
from bench.scripts import Compact, Released
from bench.stage import network
from support.client import McpClient
from support.processes import BIN, as_person, environment_of
from support.rig import Rig

RELEASE = "24b35b1ca304fcdb659c696b78123f59ef734dce"
_ROOT = Path(__file__).parents[2]


@define
class Cost:
    """
    What one job took. `read` counts each result once: a host shows its model the text or the
    structure, so where there are both, it is the longer.
    """

    calls: int = 0
    read: int = 0
    requests: int = 0


@define
class Day:
    """`opening` is the size of the instructions and the tools, which are read once."""

    opening: int
    jobs: dict = field(factory=dict)

    def total(self, measure):
        return sum(getattr(cost, measure) for cost in self.jobs.values())


async def work(rig, script, **environment):
    """Do every job for a new account, and check each."""
    place = Neighbourhood(rig.network)
    # No sweep of the poller's own falls within a job.
    rig.configure(tools="core,lists", notifications_interval_seconds=3600)
    environment = environment_of(rig, **as_person(rig, place.agent), **environment)
    server = StdioServerParameters(command=str(BIN / "at_mcp-stdio"), env=environment)
    log = rig.cleanup.enter_context((rig.directory / "log").open("w"))
    agent = await McpClient.connect(stdio_client(server, log))
    rig.cleanup.push_async_callback(agent.close)
    tools = await agent.tools()
    assert ("get_exchanges" in tools) == (script is Compact), "the wrong version is running"
    day = Day(len(agent.client.instructions) + _size([*tools.values()]))
    await agent.call("identity_status")

    async def ask(tool, **arguments):
        result = await agent.call(tool, **arguments)
        assert "ignored arguments" not in result.text, result.text
        if os.environ.get("BENCH_SHOW"):
            print(f"--- {tool} {arguments}\n{result.text}")
        cost.calls += 1
        cost.read += max(len(result.text), _size(result.data) if result.data else 0)
        return result.text

    facts = Facts.of(place)
    for job in requests(facts):
        cost = day.jobs[job] = Cost()
        rig.proxy.clear()
        rig.plc.clear()
        report = await getattr(script(ask, facts), job)()
        cost.requests = len(rig.proxy.seen()) + len(rig.plc.seen())
        rig.network.settle()
        getattr(Checks(place), job)(report)
    return day


async def jobs(stage):
    async def day_with(script, **environment):
        rig = Rig(network(), stage.directory())
        # No job uses these services, whose keys the release would refuse.
        described = Path(rig.environment["AT_MCP_NETWORK"])
        described.write_text(re.sub("(?m)^(card|video|chat)_.*", "", described.read_text()))
        try:
            return await work(rig, script, **environment)
        finally:
            await rig.close()

    old = await day_with(Released, AT_MCP_FORMAT="text", PYTHONPATH=_release(stage.directory()))
    new = await day_with(Compact, AT_MCP_FORMAT="compact")

    def figure(name, ours, theirs, beside="", **target):
        return Figure(name, round(ours / theirs, 3), f"{ours:,} over {theirs:,}{beside}", **target)

    figures = []
    for job, ours in new.jobs.items():
        theirs = old.jobs[job]
        beside = f"; calls {ours.calls} over {theirs.calls}"
        beside += f"; requests {ours.requests} over {theirs.requests}"
        figures.append(figure(f"{job}: characters", ours.read, theirs.read, beside))
    return [
        *figures,
        figure("all characters", new.total("read"), old.total("read"), at_most=0.5),
        figure("all calls", new.total("calls"), old.total("calls")),
        figure("all upstream requests", new.total("requests"), old.total("requests")),
        figure("instructions and tools/list, once", new.opening, old.opening),
    ]


def _release(directory):
    """Unpacks the release's package there. A shallow clone fetches the commit first."""

    def git(*arguments, check=True):
        return subprocess.run(["git", *arguments], cwd=_ROOT, stdout=subprocess.PIPE, check=check)

    if git("rev-parse", "--quiet", "--verify", f"{RELEASE}^{{commit}}", check=False).returncode:
        git("fetch", "--depth=1", "origin", RELEASE)
    archive = git("archive", RELEASE, "at_mcp").stdout
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    return str(directory)


def _size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
