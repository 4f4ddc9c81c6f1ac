"""The saved events of stuck and removed accounts, as an operator sees and drops them."""

from support.processes import at_mcp
from support.webhooks import status_is, sweep


async def test_status_lists_a_removed_account_s_events_and_discard_drops_them(rig, bob):
    gone, stuck = rig.add("gone", delivery=None), rig.add("agent", delivery=None)
    await rig.start()
    for name, person in (("gone", gone), ("agent", stuck)):
        bob.mention(person)
        await sweep(rig, name)
        await status_is(rig, name, pending=1)
    await at_mcp(rig, "remove", "gone")

    assert f"gone ({gone.did}) was removed, and has 1 saved" in (await at_mcp(rig, "status")).out
    assert (await at_mcp(rig, "outbox", gone.did, "--json")).json["pending"] == 1
    for name in ("gone", "agent"):
        told = (await at_mcp(rig, "outbox", name, "--discard", "--json")).json
        assert (told["discarded"], told["pending"], told["events"]) == (1, 0, [])

    await sweep(rig)
    await status_is(rig, pending=0)
    assert (await rig.daemon.operations.status())["removed"] == []
