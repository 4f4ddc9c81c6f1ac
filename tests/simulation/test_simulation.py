from collections import Counter
from math import ceil

import pytest
from twisted.logger import formatEvent

from at_mcp.protocol.network import load_network
from at_mcp.sandbox.launcher import network_file
from at_mcp.settings import Settings
from simulation.wire import FAULTS
from simulation.world import INCIDENTS, World
from support.chat import CHAT_DID
from support.hosting import DIRECTORY

# Runs in which one of these never came about would prove too little.
PREDICAMENTS = (
    *("twin", "hang-up", "no answer", "unchanged", "write_outcome_unknown", "account_disconnected"),
    *("write_quota_exhausted", "write_quota_unavailable", "call_deadline_exceeded"),
    "budget_exhausted",
    *("flood", "backdated", "limit reached", "upstream_rate_limited"),
    *("account_moved", "account_deactivated", "account_suspended", "acknowledged"),
)


@pytest.fixture
def world_of(tmp_path):
    services = dict.fromkeys(("pds_url", "plc_url", "appview_url"), DIRECTORY)
    services |= dict.fromkeys(("appview_did", "labeler_did"), "did:plc:service")
    services["chat_did"] = CHAT_DID
    (tmp_path / "network.toml").write_text(network_file(services))
    (tmp_path / "token").write_text("token")
    settings = Settings(network=load_network(str(tmp_path / "network.toml")))
    return lambda seed, messages: World(seed, settings, tmp_path, messages)


@pytest.mark.parametrize("messages", [False, True], ids=["posts", "messages"])
def test_no_run_breaks_a_rule(world_of, logged, pytestconfig, messages):
    first, count = pytestconfig.getoption("first_seed"), pytestconfig.getoption("seeds")
    count = ceil(count / 4) if messages else count
    failures, seen = [], Counter()
    for seed in range(first, first + count):
        world = world_of(seed, messages)
        broken = world.run() + [
            formatEvent(event) + event["log_failure"].getTraceback()
            for event in logged
            if "log_failure" in event
        ]
        logged.clear()
        seen.update(kind for _, kind, _ in world.history)
        if broken:
            failures.append(f"seed {seed}: {broken[0]}")
            print(failures[-1])
        if seed % 500 == 499:
            print(f"up to seed {seed}: {len(failures)} failed")
    if count == 1:
        for at, kind, facts in world.history:
            print(f"{at:9.3f} {kind}:", *facts)
    print(dict(seen.most_common()))

    assert not failures, "To see what happened in one: --seeds 1 --first-seed N"
    if messages:
        assert count < 50 or seen.keys() >= {*FAULTS, "messaged", "message sent", "message found"}
    else:
        assert count < 100 or seen.keys() >= {*FAULTS, *INCIDENTS, *PREDICAMENTS}


def test_a_seed_replays_its_run(world_of):
    for seed in range(5):
        worlds = [world_of(seed, messages=seed % 2 == 1) for _ in range(2)]
        for world in worlds:
            world.run()
        assert worlds[0].history == worlds[1].history
