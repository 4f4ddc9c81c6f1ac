"""A second thing going wrong while a host is slow, limits an account or keeps it away."""

import pytest
from twisted.internet.defer import Deferred, ensureDeferred

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.service import CATALOGUE
from at_mcp.xrpc.http import Answer
from support.clockwork import Clockwork
from support.pds import answer as says
from support.rate_limits import Window

SUSPENDED = {"active": False, "status": "takendown"}


@pytest.fixture
def build(tmp_path):
    built = []

    def build(**answers):
        built.append(Clockwork(tmp_path, answers=answers, notifications=False))
        return built[-1]

    yield build
    for each in built:
        each.stop()


@pytest.mark.parametrize("mishap", [says(502, {}), Answer(200, {}, b"{")], ids=["502", "garbled"])
@pytest.mark.parametrize(
    ("status", "code", "logins"),
    [(SUSPENDED, "account_suspended", 1), ({"active": True}, "account_authentication_failed", 2)],
)
def test_a_refused_login_is_judged_once_the_host_says_how_the_account_stands(
    build, mishap, status, code, logins
):
    refusal = says(401, {"error": "AuthenticationRequired"})
    host = build(createSession=refusal, getRepoStatus=mishap, resolveHandle=says(400, {}))
    host.run(600)
    assert host.identity.problem.code.name == "upstream_failed"
    assert host.asked.count("createSession") == 1

    host.answers["getRepoStatus"] = says(200, status)
    host.run(600)
    assert host.identity.problem.code.name == code
    assert host.asked.count("createSession") == logins


@pytest.mark.parametrize("gateway", [says(502, {}), Answer(429, {"retry-after": "1"}, b"")])
def test_an_answer_that_shows_no_limit_does_not_lift_a_known_one(build, gateway):
    host = build(deleteRecord=gateway, getRecord=says(400, {"error": "RecordNotFound"}))
    now = host.clock.seconds()
    host.answers["createRecord"] = Answer(
        200, Window(5000, 3600).spend(now, 4998).headers(now), b""
    )
    host.call("delete_post", uri=host.call("post", text="last")["uri"])
    host.run(2)

    assert host.call("post", text="one more")["code"] == "upstream_rate_limited"
    assert host.asked.count("deleteRecord") == host.asked.count("createRecord") == 1


def test_an_answer_that_was_overtaken_does_not_refill_the_addresss_limit(build):
    host = build(createRecord=says(200, {}))
    limits, now, window = host.identity.session.limits, host.clock.seconds(), Window(3000, 300)
    earlier, later = window.spend(now, 2990).headers(now), window.spend(now, 10).headers(now)
    limits.heard(later, address_only=True)
    limits.heard(earlier, address_only=True)

    assert host.call("post", text="hello")["code"] == "upstream_rate_limited"
    host.run(300)
    assert "uri" in host.call("post", text="hello")


def test_a_twin_that_waits_while_the_clock_goes_back_is_still_a_twin(build):
    host = build(createRecord=(slow := Deferred()))

    async def post():
        with Caller(Grant.trusted("grant")).answering() as caller:
            given = (
                CATALOGUE.tools["post"],
                {"text": "hello"},
                lambda: host.roster.named("a0"),
                caller,
            )
            return (await host.toolbox.invoke(*given)).result.uri

    first, second = ensureDeferred(post()), ensureDeferred(post())
    host.clock.advance(-3600)
    host.answers["createRecord"] = says(200, {})
    host.answers["getRecord"] = says(400, {"error": "RecordNotFound"})
    slow.callback(says(200, {}))
    host.run(1)

    assert first.result == second.result and host.asked.count("createRecord") == 1


def test_a_doubt_lasts_while_its_caller_repeats_through_an_absence(build):
    host = build(createRecord=says(502, {}), getRecord=says(502, {}))
    uri = host.call("post", text="hello")["uri"]
    away = says(200, {"active": False})
    host.answers |= {
        "getRecord": says(400, {"message": "Could not find repo: did:plc:a0"}),
        "getSession": away,
        "refreshSession": says(401, {"error": "AccountTakedown"}),
    }
    for _ in range(6):
        told = host.call("post", text="hello")
        assert (told["outcome"], told["uri"]) == ("unknown", uri)
        host.run(600)

    host.answers = {
        "refreshSession": says(400, {"error": "ExpiredToken"}),
        "getRepoStatus": says(200, {"active": True}),
        "getRecord": says(200, {"uri": uri, "cid": "bafy", "value": {"text": "hello"}}),
        "createRecord": says(200, {}),
    }
    host.run(600)
    assert host.call("post", text="hello")["uri"] == uri
    assert host.asked.count("createRecord") == 1
