"""An embedding program's callback, and disconnecting."""

import pytest
from twisted.internet import reactor
from twisted.internet.defer import Deferred

from at_mcp.embedding import Accounts, CallError
from support.timing import until


async def test_a_callback_gets_each_event_in_order_until_it_returns(rig, bob, carol):
    async def start(on_event):
        network = rig.environment["AT_MCP_NETWORK"]
        accounts = Accounts(reactor, rig.directory / "own", network=network, poll_seconds=1)
        accounts.startService()
        rig.cleanup.push_async_callback(accounts.stopService)
        login = (bob.handle, bob.app_password, rig.proxy.url)
        return accounts, await accounts.log_in(*login, on_event=on_event)

    seen = []

    async def troubled(account, event):
        seen.append(event["uri"])
        if len(seen) == 1:
            raise KeyError
        if len(seen) == 3:
            await account.disconnect()
            await Deferred()

    accounts, account = await start(troubled)
    ours = (await account.call("post", text="Hello.")).data["uri"]
    rig.network.settle()
    other = await accounts.log_in(carol.handle, carol.app_password, rig.proxy.url)
    first = (await other.call("reply", uri=ours, text="one")).data["uri"]
    second = (await other.call("reply", uri=ours, text="two")).data["uri"]
    await until(lambda: len(seen) == 3)
    assert seen == [first, first, second]
    await accounts.stopService()

    _, account = await start(lambda account, event: seen.append((account.did, event["uri"])))
    with pytest.raises(CallError, match="disconnected"):
        await account.call("get_profile")
    assert len(seen) == 3
    await account.reconnect()
    await until(lambda: len(seen) == 4)
    assert seen[3] == (bob.did, second)
    await account.disconnect()
    await account.reconnect()
    assert (await account.call("get_profile")).data
