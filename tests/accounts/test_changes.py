"""Accounts that are renamed, moved, deactivated and suspended, on the reference servers."""

import pytest
from attrs import evolve
from twisted.internet.defer import gatherResults

from at_mcp.accounts.config import Credentials, load_accounts
from at_mcp.accounts.enrolment import StandaloneAccount
from at_mcp.errors import CallError, Code
from at_mcp.store.sessions import Sessions
from support.processes import at_mcp
from support.proxy import Proxy, drop_request, rewrite
from support.timing import until

HOUR = 3600
ABSENCES = {
    "account_deactivated": (lambda person: person.deactivate(), lambda person: person.activate()),
    "account_suspended": (
        lambda person: person.take_down(),
        lambda person: person.take_down(False),
    ),
}


@pytest.fixture
def second(rig):
    """A proxy before the second PDS, which DID documents name in its place."""
    proxy = Proxy(rig.network.url_of("second"))
    rig.cleanup.push_async_callback(proxy.close)
    rig.plc.fronts.append(proxy)
    rig.proxy.fronts.append(proxy)
    return proxy


@pytest.fixture
def new_address(rig):
    """Another address of the first PDS."""
    proxy = Proxy(rig.network.url_of("first"))
    rig.cleanup.push_async_callback(proxy.close)
    return proxy


def logins(proxy):
    return len(proxy.seen("createSession"))


async def lapse(rig):
    """Let the one saved session expire, as it does over a long stop."""
    [(key,)] = await rig.daemon.store.transact(
        lambda sql: sql.execute("SELECT credentials FROM sessions").fetchall()
    )
    sessions = Sessions(rig.daemon.store)
    tokens = await sessions.load(key)
    expired = rig.network.control("expire", token=tokens.refresh)["token"]
    await sessions.save(key, evolve(tokens, refresh=expired, renew_at=rig.clock.seconds()))
    await rig.restart()


async def standing(rig):
    [row] = await rig.daemon.operations.rows()
    return "ready" if row["ready"] else row["problem"] and row["problem"]["code"]


async def becomes(rig, state):
    async def reached():
        return await standing(rig) == state

    await until(reached, 10)


async def stays(rig, agent, code):
    """Through calls, sweeps, an hour and a restart."""
    for _ in range(4):
        await agent.refused(code, "post", text="not now")
        await agent.attempt("get_inbox")
        rig.clock.skip(HOUR / 4)
        await agent.refused(code, "get_timeline")
    await rig.restart()
    assert await standing(rig) == code
    status = await agent.call("identity_status")
    assert not status["logged_in"] and status["problem"].startswith(code)


async def test_a_renamed_account_logs_in_when_its_session_lapses(rig, agent):
    agent.person.rename()

    await lapse(rig)

    await agent.call("post", text="still me")
    assert (await agent.call("identity_status"))["handle"] == agent.person.handle


async def test_update_saves_a_new_handle_unasked(rig, bob):
    rig.add(person=bob)
    bob.rename()

    done = await at_mcp(rig, "update", "agent", "--password-stdin", input=bob.app_password)

    [saved] = load_accounts(rig.settings.accounts_file)
    assert saved.credentials == Credentials(bob.handle, bob.app_password, rig.proxy.url)
    assert f"@{bob.handle}" in done.out


@pytest.mark.parametrize("service", [True, False], ids=["given", "looked up"])
async def test_an_account_in_no_file_logs_in_by_the_did_that_it_learnt(rig, bob, service):
    credentials = Credentials(bob.handle, bob.app_password, rig.proxy.url if service else None)
    await rig.start()
    await StandaloneAccount(rig.daemon.roster, credentials).identity()
    bob.rename()

    await lapse(rig)

    identity = await StandaloneAccount(rig.daemon.roster, credentials).identity()
    assert (await identity.tokens()).handle == bob.handle


@pytest.mark.parametrize("code", ABSENCES)
async def test_an_absent_account_spends_one_slot_and_comes_back_by_itself(rig, agent, code):
    leave, come_back = ABSENCES[code]
    leave(agent.person)

    results = await gatherResults([agent.attempt("post", text=f"post {n}") for n in range(3)])

    assert [each["code"] for each in results] == [code] * 3
    assert (await agent.call("identity_status"))["write_quota"]["used"] == 1
    await stays(rig, agent, code)
    assert logins(rig.proxy) == len(rig.proxy.seen("createRecord")) == 1

    come_back(agent.person)
    rig.clock.skip(HOUR / 4)
    await becomes(rig, "ready")
    await agent.call("post", text="back")
    assert agent.person.texts() == ["back"] and logins(rig.proxy) <= 2


@pytest.mark.parametrize("code", ABSENCES)
async def test_an_absence_is_checked_on_with_growing_pauses_and_no_other_request(rig, code):
    agent = await rig.agent(notifications=0)
    ABSENCES[code][0](agent.person)
    await agent.refused(code, "follow", actor=agent.person.network.person().did)

    waits = []
    for _ in range(7):
        before = len(rig.proxy.seen())
        waits.append((await agent.refused(code, "get_profile"))["retry_after"])
        assert len(rig.proxy.seen()) == before
        rig.clock.skip(waits[-1])
        await until(lambda n=before: len(rig.proxy.seen()) > n)
        await agent.refused(code, "get_profile")

    assert waits == pytest.approx([30, 60, 120, 240, 480, 900, 900], abs=10)


@pytest.mark.parametrize("code", ABSENCES)
@pytest.mark.parametrize("session", ["lapsed", "none"])
async def test_an_absence_is_told_from_a_wrong_password_with_no_session(rig, bob, code, session):
    leave, come_back = ABSENCES[code]
    rig.configure(notifications=0)
    rig.add(person=bob)
    if session == "lapsed":
        await rig.start()
    leave(bob)
    await (lapse(rig) if session == "lapsed" else rig.start())
    agent = await rig.client()

    for _ in range(3):
        await agent.refused(code, "get_profile")
        rig.clock.skip(HOUR)
    await agent.refused(code, "get_profile")
    assert logins(rig.proxy) == 1

    come_back(bob)
    rig.clock.skip(HOUR)
    await becomes(rig, "ready")


async def test_doctor_names_an_absence_and_sees_its_end_at_once(rig, agent):
    agent.person.deactivate()
    report = (await at_mcp(rig, "doctor", code=1)).out
    assert "deactivated" in report and "password" not in report

    agent.person.activate()
    await at_mcp(rig, "doctor")
    assert await standing(rig) == "ready"


async def test_a_moved_account_stops_logging_in_until_update_finds_its_host(rig, second, agent):
    moved = agent.person.migrate()

    refusal = await agent.refused("account_moved", "post", text="where am I?")

    assert second.url in refusal.text and "at-mcp update agent" in refusal.text
    await stays(rig, agent, "account_moved")
    await lapse(rig)
    assert "at-mcp update agent" in (await at_mcp(rig, "doctor", code=1)).out
    assert (logins(rig.proxy), logins(second), len(rig.proxy.seen("createRecord"))) == (1, 0, 1)

    done = await at_mcp(rig, "update", "agent", "--password-stdin", input=moved.app_password)

    assert second.url in done.err
    assert (logins(rig.proxy), logins(second)) == (1, 1)
    await agent.call("post", text="here I am")
    assert moved.texts() == ["here I am"]
    assert (await agent.call("identity_status"))["handle"] == moved.handle


async def test_update_finds_the_new_host_of_an_account_that_never_ran(rig, second, bob):
    rig.add(person=bob)
    moved = bob.migrate()

    await at_mcp(rig, "update", "agent", "--password-stdin", input=moved.app_password)

    [saved] = load_accounts(rig.settings.accounts_file)
    assert saved.credentials == Credentials(moved.handle, moved.app_password, second.url)
    assert logins(rig.proxy) == 0


async def test_a_deactivation_that_turns_out_to_be_a_move_is_reported_as_one(rig, second, agent):
    new = agent.person.copy_to_second_pds()
    agent.person.deactivate()
    await agent.refused("account_deactivated", "post", text="no")

    agent.person.hand_over(new)
    rig.clock.skip(60)

    await becomes(rig, "account_moved")
    assert (logins(rig.proxy), logins(second)) == (1, 0)


@pytest.mark.parametrize("reads", ["proxy", "direct"])
async def test_a_move_is_noticed_though_the_old_pds_goes_on_as_before(rig, second, reads):
    agent = await rig.agent(appview_reads=reads, notifications=0)
    agent.person.hand_over(moved := agent.person.copy_to_second_pds())

    await agent.refused("account_moved", "get_timeline")
    rig.clock.skip(HOUR)
    await agent.refused("account_moved", "post", text="into the void")
    await rig.restart()
    await agent.refused("account_moved", "post", text="into the void")

    await at_mcp(rig, "update", "agent", "--password-stdin", input=moved.app_password)
    assert (logins(rig.proxy), logins(second)) == (1, 1)


async def test_a_session_that_works_at_the_new_address_follows_but_the_password_does_not(
    rig, new_address, bob
):
    credentials = Credentials(bob.handle, bob.app_password)
    rig.configure(notifications=0)
    await rig.start()
    identity = await StandaloneAccount(rig.daemon.roster, credentials).identity()
    bob.readdress(new_address.url)
    rig.proxy.on("", drop_request, times=None)
    rig.clock.skip(2 * HOUR)
    with pytest.raises(CallError, match="The service failed"):
        await identity.tokens()

    rig.clock.skip(300)
    assert (await identity.tokens()).pds == new_address.url

    await lapse(rig)
    account = StandaloneAccount(rig.daemon.roster, credentials)
    for _ in range(2):
        with pytest.raises(CallError):
            await account.identity()
        rig.clock.skip(300)
    assert logins(new_address) == 0


async def test_a_session_follows_the_host_that_its_pds_names(rig, new_address, agent):
    def name_it(session):
        session["didDoc"]["service"][0]["serviceEndpoint"] = new_address.url

    rig.proxy.on("refreshSession", rewrite(name_it))
    rig.clock.skip(2 * HOUR)

    await agent.call("post", text="hello")

    assert len(new_address.seen("createRecord")) == 1 and logins(new_address) == 0


async def test_a_pds_reached_by_another_name_is_not_taken_to_have_moved(rig, new_address, bob):
    rig.plc.fronts[:] = [new_address]
    rig.add(person=bob)
    await rig.start()

    await lapse(rig)
    assert await standing(rig) == "ready"

    bob.procedure("com.atproto.server.revokeAppPassword", name="test")
    await lapse(rig)
    assert await standing(rig) == Code.account_authentication_failed.name
    assert not new_address.seen()


async def test_a_password_does_not_follow_a_session_to_the_host_that_its_pds_names(
    rig, new_address, bob
):
    def name_it(session):
        session["didDoc"]["service"][0]["serviceEndpoint"] = new_address.url

    credentials = Credentials(bob.handle, bob.app_password)
    rig.configure(notifications=0)
    await rig.start()
    identity = await StandaloneAccount(rig.daemon.roster, credentials).identity()
    rig.proxy.on("refreshSession", rewrite(name_it))
    rig.clock.skip(2 * HOUR)
    assert (await identity.tokens()).pds == new_address.url

    await lapse(rig)
    await StandaloneAccount(rig.daemon.roster, credentials).identity()

    assert (logins(rig.proxy), logins(new_address)) == (2, 0)


@pytest.mark.parametrize("down", ["directory", "new host"])
async def test_update_keeps_a_new_hosts_password_from_the_old_host(rig, second, bob, down):
    rig.add(person=bob)
    moved = bob.migrate()
    (rig.plc if down == "directory" else second).on("", drop_request, times=None)

    done = await at_mcp(
        rig, "update", "agent", "--password-stdin", input=moved.app_password, code=1
    )

    assert logins(rig.proxy) == 0 and "--service" in done.err


async def test_update_needs_no_daemon_to_leave_a_pds_that_goes_on_as_before(rig, second):
    agent = await rig.agent(notifications=0)
    agent.person.hand_over(moved := agent.person.copy_to_second_pds())
    await agent.refused("account_moved", "get_timeline")
    await rig.stop()

    await at_mcp(rig, "update", "agent", "--password-stdin", input=moved.app_password)

    assert (logins(rig.proxy), logins(second)) == (1, 1)


@pytest.mark.parametrize("directory", ["down", "names another address"])
async def test_update_stays_with_a_service_that_hosts_the_account(rig, new_address, bob, directory):
    rig.plc.fronts[:] = [new_address]
    rig.add(person=bob)
    if directory == "down":
        rig.plc.on("", drop_request, times=None)

    await at_mcp(rig, "update", "agent", "--password-stdin", input=bob.app_password)

    [saved] = load_accounts(rig.settings.accounts_file)
    assert saved.credentials.service == rig.proxy.url and logins(new_address) == 0


async def test_an_outage_of_the_directory_does_not_undo_a_move(rig, second):
    agent = await rig.agent(notifications=0)
    agent.person.hand_over(agent.person.copy_to_second_pds())
    await agent.refused("account_moved", "get_timeline")

    rig.plc.on("", drop_request, times=None)
    rig.clock.skip(60)

    await agent.refused("account_moved", "post", text="into the void")
    await rig.restart()
    assert (await (await rig.client()).attempt("post", text="into the void")).is_error
    assert not rig.proxy.seen("createRecord")


@pytest.mark.parametrize("code", ABSENCES)
async def test_a_thread_does_not_spend_its_slots_to_find_the_account_away(rig, agent, code):
    ABSENCES[code][0](agent.person)
    await agent.refused(code, "post_thread", posts=[{"text": text} for text in "abcd"])
    assert (await agent.call("identity_status"))["write_quota"]["used"] == 0


@pytest.mark.parametrize("code", ABSENCES)
async def test_status_shows_an_absence_that_no_call_has_met(rig, agent, code):
    ABSENCES[code][0](agent.person)
    [row] = (await at_mcp(rig, "status", "--json")).json["accounts"]
    assert (row["ready"], row["problem"]["code"]) == (False, code)
