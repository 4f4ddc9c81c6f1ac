"""Disconnecting, reconnecting and reloading, while other things are under way."""

from threading import Event

import pytest
from attrs import evolve
from twisted.internet.defer import Deferred, ensureDeferred

from at_mcp.accounts.config import AccountQuota, editing_accounts
from at_mcp.admin.operations import Operations
from at_mcp.errors import CallError, Code, SetupError
from support.network import on_the_fake
from support.proxy import Hold, answer
from support.timing import pause, until

network = on_the_fake


async def test_a_disconnect_outlives_a_restart_and_removal(rig, agent):
    await rig.daemon.roster.disconnect("agent")
    await agent.refused("account_disconnected", "post", text="no")
    with editing_accounts(rig.settings.accounts_file) as accounts:
        accounts.clear()
    await rig.daemon.operations.reload()
    rig.add("renamed", agent.person)
    rig.proxy.clear()
    await rig.restart()

    renamed = await rig.client(account="renamed")
    await renamed.refused("account_disconnected", "get_profile")
    assert (await renamed.call("identity_status"))["logged_in"] is False
    assert rig.proxy.seen() == []

    await rig.daemon.roster.reconnect("renamed")
    await rig.restart()
    await renamed.call("post", text="back")


async def test_a_login_that_finishes_late_cannot_undo_a_disconnect(rig, agent):
    roster = rig.daemon.roster
    await roster.disconnect("agent")
    hold = rig.proxy.on("refreshSession", Hold())
    reconnecting = ensureDeferred(roster.reconnect("agent"))
    await hold.arrived

    await roster.disconnect("agent")
    await hold.release()

    with pytest.raises(CallError) as failure:
        await reconnecting
    assert failure.value.code is Code.account_runtime_unavailable
    await agent.refused("account_disconnected", "get_profile")
    await rig.restart()
    await agent.refused("account_disconnected", "get_profile")


async def test_a_reconnect_that_cannot_log_in_leaves_it_disconnected(rig, agent):
    await rig.daemon.roster.disconnect("agent")
    rig.proxy.on("Session", answer(401, {"error": "AuthenticationRequired"}), times=None)

    with pytest.raises(CallError):
        await rig.daemon.roster.reconnect("agent")

    await agent.refused("account_disconnected", "get_profile")


async def test_a_disconnect_is_saved_while_a_started_write_finishes(rig, agent):
    hold = rig.proxy.on("createRecord", Hold())
    post = agent.attempt("post", text="last words")
    await hold.arrived

    disconnecting = ensureDeferred(rig.daemon.roster.disconnect("agent"))
    await until(lambda: rig.daemon.store.transact(_disconnects))
    await agent.refused("account_disconnected", "get_profile")
    await hold.release()
    await disconnecting

    assert not (await post).is_error


def _disconnects(sql):
    return sql.execute("SELECT did FROM disconnects").fetchall()


async def test_a_reload_touches_only_what_changed_and_never_falls_back(rig):
    other = rig.add("other")
    agent = await rig.agent()
    hold = rig.proxy.on("getProfile", Hold())
    reading = agent.attempt("get_profile")
    await hold.arrived
    rig.add("other", other, password="wrong")
    with editing_accounts(rig.settings.accounts_file) as accounts:
        accounts["agent"] = evolve(accounts["agent"], write_quota=AccountQuota(limit=2))

    rows = (await rig.daemon.operations.reload())["accounts"]

    await hold.release()
    assert not (await reading).is_error
    assert {row["id"]: row["ready"] for row in rows} == {"agent": True, "other": False}
    assert (await agent.call("identity_status"))["write_quota"]["limit"] == 2
    await (await rig.client(account="other")).refused(
        "account_authentication_failed", "get_profile"
    )

    rig.settings.accounts_file.write_text('{"version": 1, "accounts": [{}]}')
    with pytest.raises(SetupError):
        await rig.daemon.operations.reload()
    await agent.call("get_profile")


async def test_a_slow_reading_of_the_file_cannot_undo_a_later_one(rig, agent):
    read, gate = Deferred(), Deferred()

    class Slow(Operations):
        async def configured(self):
            accounts = await super().configured()
            if not read.called:
                read.callback(None)
                await gate
            return accounts

    operations = Slow(rig.daemon.roster, rig.daemon.inbound, rig.daemon.toolbox)
    first = ensureDeferred(operations.apply())
    await read
    with editing_accounts(rig.settings.accounts_file) as accounts:
        accounts.clear()
    second = ensureDeferred(operations.apply())
    await pause(0.1)
    gate.callback(None)
    await first
    await second

    assert await rig.daemon.roster.all() == []


async def test_status_notices_a_change_that_is_not_loaded(rig, agent):
    async def needs_reload():
        [row] = (await rig.daemon.operations.status())["accounts"]
        return row["needs_reload"]

    assert not await needs_reload()
    rig.add(person=agent.person, write_quota=AccountQuota(limit=2))
    assert await needs_reload()


async def test_an_update_to_the_same_password_revives_an_account_that_was_refused(rig):
    rig.proxy.on("createSession", answer(401, {"error": "AuthenticationRequired"}))
    agent = await rig.agent()
    await agent.refused("account_authentication_failed", "get_profile")

    person = agent.person
    await rig.daemon.operations.log_in(
        person.handle, person.app_password, rig.proxy.url, person.did
    )

    await agent.call("get_profile")


@pytest.mark.reference
async def test_examining_finds_a_revoked_password_while_its_access_token_works(rig, bob):
    made = bob.procedure("com.atproto.server.createAppPassword", name="brief")
    rig.add(person=bob, password=made["password"])
    await rig.start()
    bob.procedure("com.atproto.server.revokeAppPassword", name="brief")

    with pytest.raises(CallError, match="at-mcp update agent"):
        await rig.daemon.operations.examine("agent")


async def test_a_request_that_arrives_as_the_daemon_stops_starts_nothing(rig, agent):
    await rig.daemon.roster.stopService()

    result = await rig.daemon.operations.call("agent", "post", {"text": "too late"})

    assert result["structuredContent"]["code"] == "account_runtime_unavailable"


async def test_calls_answer_while_the_disk_hangs_and_a_repeat_posts_nothing(rig, agent):
    hold, disk = rig.proxy.on("createRecord", Hold()), Event()
    post = agent.attempt("post", text="once")
    await hold.arrived
    stalled = rig.daemon.store.transact(lambda _: disk.wait(60))
    status = agent.attempt("identity_status")
    await hold.release()

    def answered():
        rig.clock.skip(2)
        return post.called and status.called

    await pause(0.2)
    await until(answered, 10)
    disk.set()
    await stalled

    assert (await status)["code"] == "call_deadline_exceeded"
    assert (await post)["code"] == "write_outcome_unknown"
    assert (await agent.call("post", text="once"))["unchanged"] is True
    assert agent.person.texts() == ["once"]
