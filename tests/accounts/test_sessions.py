"""Logging in once, and staying logged in."""

import time

import pytest
from attrs import evolve
from twisted.internet.defer import ensureDeferred, gatherResults
from twisted.logger import formatEvent

from at_mcp.accounts.config import Credentials, editing_accounts
from at_mcp.accounts.enrolment import enrol
from at_mcp.accounts.session import Session
from at_mcp.errors import CallError, Code
from at_mcp.store.database import StateUnavailable
from at_mcp.store.sessions import Sessions
from support.proxy import Hold, answer, drop_request, rewrite, stall_body
from support.timing import until


def logins(rig):
    return len(rig.proxy.seen("createSession"))


async def expire(rig, *kinds):
    """Make the account's tokens expired ones, in memory and on disk."""
    identity = await rig.daemon.roster.named("agent")
    tokens = identity.session.tokens
    dead = {kind: rig.network.control("expire", token=getattr(tokens, kind)) for kind in kinds}
    identity.session.tokens = evolve(tokens, **{kind: dead[kind]["token"] for kind in kinds})
    await Sessions(rig.daemon.store).save(
        identity.account.credentials.digest, identity.session.tokens
    )


async def test_forty_starts_make_one_login(rig, agent):
    for _ in range(40):
        await rig.restart()
    await agent.call("get_profile")

    assert logins(rig) == 1


async def test_ten_calls_share_one_refresh_which_a_restart_finds_saved(rig, agent):
    await expire(rig, "access")

    await gatherResults([ensureDeferred(agent.call("get_profile")) for _ in range(10)])
    await rig.restart()
    await agent.call("get_profile")

    assert [each.body for each in rig.proxy.seen("refreshSession")] == [b""]
    assert logins(rig) == 1


async def test_tokens_are_renewed_before_they_expire_so_a_post_costs_one_slot(rig, agent):
    rig.clock.skip(2 * 3600 - 30)

    await agent.call("post", text="hello")

    assert len(rig.proxy.seen("refreshSession")) == len(rig.proxy.seen("createRecord")) == 1


@pytest.mark.parametrize("age", [0, 2 * 3600 - 30])
async def test_a_reconnect_proves_the_login_with_one_refresh(rig, agent, age):
    await rig.daemon.roster.disconnect("agent")
    rig.clock.skip(age)

    await rig.daemon.roster.reconnect("agent")

    assert (len(rig.proxy.seen("refreshSession")), logins(rig)) == (1, 1)


async def test_a_dead_refresh_token_is_followed_by_one_clean_login(rig, agent):
    await expire(rig, "access", "refresh")

    await agent.call("get_profile")

    assert logins(rig) == 2
    assert "authorization" not in rig.proxy.seen("createSession")[1].headers


async def test_a_write_refused_for_its_token_is_sent_again_for_a_second_slot(rig, agent):
    rig.proxy.on("createRecord", answer(400, {"error": "ExpiredToken"}))

    await agent.call("post", text="once")

    assert agent.person.texts() == ["once"]
    assert (await agent.call("identity_status"))["write_quota"]["used"] == 2


async def test_changed_credentials_log_in_afresh(rig, agent):
    person = agent.person
    new = person.procedure("com.atproto.server.createAppPassword", name="second")["password"]
    rig.add(person=person, password=new)

    await rig.restart()

    assert rig.proxy.seen("createSession")[-1].json["password"] == new


async def test_a_limited_login_waits_for_its_reset_even_across_a_restart(rig):
    reset = {"ratelimit-reset": int(time.time()) + 600}
    rig.proxy.on("createSession", answer(429, {"error": "RateLimitExceeded"}, reset))
    agent = await rig.agent()
    await rig.restart()
    rig.clock.skip(550)

    refusal = await agent.refused("upstream_rate_limited", "get_profile")

    assert 0 < refusal["retry_after"] <= 50 and refusal["resets_at"] in refusal.text
    assert logins(rig) == 1
    rig.clock.skip(52)
    await agent.call("get_profile")


async def test_a_wrong_password_is_tried_once_and_leaves_the_others_serving(rig, logged):
    rig.add("locked", password="wrong-password")
    agent = await rig.agent()
    locked = await rig.client(account="locked")

    for _ in range(3):
        await locked.refused("account_authentication_failed", "get_profile")
        rig.clock.skip(600)

    assert (await locked.call("identity_status"))["logged_in"] is False
    assert (await agent.call("get_profile"))["did"] == agent.person.did
    assert logins(rig) == 2
    assert not any("wrong-password" in formatEvent(event) + repr(event) for event in logged)


async def test_a_login_that_the_network_spoils_is_retried_with_growing_pauses(rig):
    rig.configure(notifications=0)
    rig.proxy.on("createSession", drop_request, times=3)
    rig.add()
    await rig.start()
    identity = await rig.daemon.roster.named("agent")

    for attempts, pause in enumerate((1, 2, 4), start=1):
        [timer] = await until(
            lambda n=attempts: (
                logins(rig) == n and [t for t in rig.clock.getDelayedCalls() if t.func is loop(rig)]
            )
        )
        assert pause / 2 < timer.getTime() - time.time() <= pause
        rig.clock.skip(pause)

    await until(lambda: identity.ready)


def loop(rig):
    [identity] = rig.daemon.roster
    return identity._logging_in._loop


async def test_another_did_is_refused_at_login_and_at_refresh(rig, bob):
    rig.add("mistaken")
    with editing_accounts(rig.settings.accounts_file) as accounts:
        accounts["mistaken"] = evolve(accounts["mistaken"], did=bob.did)
    agent = await rig.agent()
    mistaken = await rig.client(account="mistaken")
    await mistaken.refused("account_identity_changed", "post", text="no")

    await expire(rig, "access")
    rig.proxy.on("refreshSession", rewrite(lambda session: session.update(did=bob.did)))
    await agent.refused("account_identity_changed", "get_profile")
    await agent.refused("account_identity_changed", "post", text="no")
    assert not rig.proxy.seen("createRecord")


async def test_with_no_service_the_login_goes_to_the_pds_in_the_did_document(rig, bob):
    rig.plc.fronts.clear()
    await rig.start()

    account = await enrol(rig.daemon.roster.runtime, "b", Credentials(bob.handle, bob.app_password))

    assert account.credentials.service == rig.network.services["pds_url"] != rig.proxy.url
    assert [each.method for each in rig.proxy.seen()] == ["com.atproto.identity.resolveHandle"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda session: session.pop("didDoc"),
        lambda session: session["didDoc"]["service"][0].update(serviceEndpoint="http://a.invalid"),
    ],
    ids=["none", "not https"],
)
async def test_without_a_usable_did_document_calls_go_to_the_service(rig, bob, spoil):
    rig.proxy.on("createSession", rewrite(spoil))
    await rig.start()
    credentials = Credentials(bob.handle, bob.app_password, rig.proxy.url)

    account = await enrol(rig.daemon.roster.runtime, "b", credentials)

    saved = await Sessions(rig.daemon.store).load(account.credentials.digest)
    assert saved.pds == rig.proxy.url


async def test_a_secret_that_a_service_quotes_back_is_not_passed_on(rig, agent):
    async def echo(exchange):
        said = exchange.headers.get("authorization") or exchange.body.decode()
        exchange.respond(400, {"error": "InvalidRequest", "message": said})

    rig.proxy.on("getProfile", echo)
    rig.proxy.on("createSession", echo)

    refusal = await agent.refused("upstream_rejected", "get_profile")
    with pytest.raises(CallError) as failure:
        await enrol(rig.daemon.roster.runtime, "x", Credentials("x.test", "hunter2", rig.proxy.url))

    assert refusal["upstream_message"] == "Bearer [secret]"
    assert failure.value.code is Code.upstream_rejected and "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (answer(429, headers={"retry-after": 7}), "upstream_rate_limited"),
        (answer(501), "upstream_not_implemented"),
        (answer(503, b"<html>"), "upstream_unavailable"),
        (answer(200, b"[" * 100_000), "response_unreadable"),
        (drop_request, "upstream_failed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_each_upstream_failure_has_its_code(rig, agent, fault, code):
    rig.proxy.on("getProfile", fault, times=None)

    refusal = await agent.refused(code, "get_profile")

    assert refusal.data.get("retry_after") == (7 if code == "upstream_rate_limited" else None)


async def test_a_body_that_stalls_ends_at_the_deadline_with_its_connection(rig, agent):
    hold = rig.proxy.on("getProfile", Hold())
    call = agent.attempt("get_profile")
    await hold.arrived
    await hold.release(stall_body)
    await agent.call("identity_status")

    rig.clock.skip(20)

    assert (await call)["code"] == "call_deadline_exceeded"
    await until(lambda: hold.exchange.closed)


async def test_tokens_that_cannot_be_saved_are_not_logged_in_for_again(rig, bob):
    await rig.start()
    store, runtime = rig.daemon.store, rig.daemon.roster.runtime
    session = Session(runtime, Credentials(bob.handle, bob.app_password, rig.proxy.url))
    await store.transact(lambda sql: sql.execute("PRAGMA query_only = ON").close())

    for _ in range(3):
        with pytest.raises(StateUnavailable):
            await session.current()
    await store.transact(lambda sql: sql.execute("PRAGMA query_only = OFF").close())

    assert (await session.current()).did == bob.did
    assert logins(rig) == 1


async def test_half_a_surrogate_pair_in_an_answer_does_not_sink_it(rig, agent):
    rig.proxy.on("getProfile", rewrite(lambda view: view.update(displayName="a\ud83db")))

    assert (await agent.call("get_profile"))["display_name"] == "a\ufffdb"


async def test_a_junk_cursor_is_named_as_a_possible_cause(agent):
    refusal = await agent.refused("upstream_unavailable", "get_timeline", cursor="junk")

    assert "cursor" in refusal["message"]
