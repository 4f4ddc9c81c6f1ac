"""The benchmark's jobs still get done, by scripts that read only `compact` results."""

from bench.scripts import Compact
from bench.workday import work


async def test_a_days_jobs_are_done_in_compact(rig):
    day = await work(rig, Compact, AT_MCP_FORMAT="compact")
    calls = {job: cost.calls for job, cost in day.jobs.items()}
    assert len(calls) == 8
    assert (calls["results"], calls["history"], calls["list"]) == (1, 1, 2)
