"""An embedding program's callback, and disconnecting."""

import pytest
from twisted.internet import reactor
from twisted.internet.defer import CancelledError, Deferred

from at_mcp.embedding import Accounts, CallError
from support.timing import until


@pytest.fixture
def start(rig, bob):
    async def start(on_event, **options):
        network = rig.environment["AT_MCP_NETWORK"]
        state = rig.directory / "own"
        accounts = Accounts(reactor, state, network=network, poll_seconds=1, **options)
        accounts.startService()
        rig.cleanup.push_async_callback(accounts.stopService)
        login = (bob.handle, bob.app_password, rig.proxy.url)
        return accounts, await accounts.log_in(*login, on_event=on_event)

    return start


async def test_a_callback_gets_each_event_in_order_until_it_returns(rig, start, bob, carol):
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


async def test_an_event_comes_again_though_its_callback_catches_the_cancellation(
    rig, start, bob, carol
):
    seen, caught = [], []

    async def careless(account, event):
        seen.append(event["uri"])
        try:
            await Deferred()
        except Exception as error:
            caught.append(type(error))

    accounts, account = await start(careless, callback_seconds=0.5)
    ours = (await account.call("post", text="Hello.")).data["uri"]
    rig.network.settle()
    other = await accounts.log_in(carol.handle, carol.app_password, rig.proxy.url)
    reply = (await other.call("reply", uri=ours, text="one")).data["uri"]
    await until(lambda: len(seen) == 2)
    await accounts.stopService()
    assert caught == [CancelledError] * 2

    await start(lambda account, event: seen.append(event["uri"]))
    await until(lambda: len(seen) == 3)
    assert seen == [reply] * 3


async def test_a_callback_gets_a_message(rig):
    agent, friend = (rig.network.person().permit_messages() for _ in range(2))
    network, seen = rig.environment["AT_MCP_NETWORK"], []
    accounts = Accounts(
        reactor, rig.directory / "own", network=network, limits="messages=start", poll_seconds=1
    )
    accounts.startService()
    rig.cleanup.push_async_callback(accounts.stopService)

    def log_in(person, **options):
        login = (person.handle, person.app_password, rig.proxy.url)
        return accounts.log_in(*login, messages=True, **options)

    ours = await log_in(agent, on_event=lambda _, event: seen.append(event), events="message")
    await ours.call("follow", actor=friend.did)
    rig.network.settle()
    await (await log_in(friend)).call("send_message", actor=agent.did, text="psst")
    await until(lambda: seen, 15)
    assert [(each["author_did"], each["text"]) for each in seen] == [(friend.did, "psst")]
