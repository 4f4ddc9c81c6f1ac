from random import Random

from support.load import Load, integrity
from support.processes import start_daemon
from support.timing import pause


async def test_a_daemon_killed_under_load_repeats_no_write_and_loses_no_event(rig, pytestconfig):
    kills, random = pytestconfig.getoption("kills"), Random(0)
    load = Load(rig, messages=True)
    daemon = await start_daemon(rig)
    load.start()
    for _ in range(kills):
        await load.progress()
        await pause(random.uniform(0, 0.7))
        await daemon.kill()
        daemon = await start_daemon(rig)
    await load.finish()

    def total(by_account):
        return sum(map(len, by_account.values()))

    again = len(load.receiver.accepted) - total(load.mentions) - total(load.incoming)
    print(
        f"{kills} kills: {total(load.posted)} posts and {total(load.sent)} messages, "
        f"{load.repeats} found by a repeat, {len(load.in_doubt)} messages left in doubt; "
        f"{total(load.mentions)} mentions and {total(load.incoming)} messages came, {again} again"
    )
    # Only what was in flight may stay in doubt, or come again. An account has two lanes.
    assert len(load.in_doubt) <= kills * len(load.agents)
    assert again <= 2 * kills * len(load.agents)
    assert integrity(rig) == "ok"
    assert "Traceback" not in daemon.log
