"""The state fails at an awkward moment, on a fake clock."""

from attrs import evolve
from twisted.logger import formatEvent

from at_mcp.accounts.config import Credentials
from at_mcp.accounts.roster import Roster
from support.clockwork import HOST, Clockwork, MemoryDatabase, now_or_never


def fill_disk(world, full=True):
    world.database.sql.execute(f"PRAGMA query_only = {full}")


def test_a_first_start_on_a_full_disk_delivers_no_history(tmp_path):
    world = Clockwork(tmp_path)
    world.stop()
    world.database = MemoryDatabase()
    world.mention(ago=86400)
    fill_disk(world)
    world.start()
    fill_disk(world, False)
    world.run(130)

    new = world.mention()
    world.run(60)
    assert world.accepted == [new]
    world.stop()


def test_a_reload_on_a_full_disk_takes_effect_and_says_so(tmp_path):
    world = Clockwork(tmp_path)
    password = world.pds.homes["did:plc:a0"].make_password(HOST)
    changed = evolve(world.identity.account, credentials=Credentials("a0.test", password, HOST))
    fill_disk(world)
    now_or_never(world.roster.reconcile([changed]))
    fill_disk(world, False)
    world.run(5)

    identity = now_or_never(world.roster.named("a0"))
    assert (identity.account, identity.ready) == (changed, True)
    world.stop()


def test_no_account_starts_until_it_is_known_not_to_be_disconnected(tmp_path, logged):
    world = Clockwork(tmp_path)
    account = world.identity.account
    world.stop()
    world.database.broken = True
    world.roster = roster = Roster(world.roster.runtime, [account])
    roster.startService()
    assert now_or_never(roster.all()) == []
    assert "reload to try again" in formatEvent(logged[-1])

    world.database.broken = False
    now_or_never(roster.reconcile([account]))
    assert now_or_never(roster.named("a0")).ready
    world.stop()
