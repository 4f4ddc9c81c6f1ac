"""Accounts that share a host, on a clock that the test moves."""

import pytest

from at_mcp.admin.wording import events_of
from at_mcp.xrpc.http import Answer
from support.clockwork import HOST, Clockwork
from support.hosting import Limits
from support.rate_limits import Window


@pytest.fixture
def build(tmp_path):
    built = []

    def build(limit=3000, **options):
        built.append(host := Clockwork(tmp_path, limits=Limits((limit, 300)), **options))
        host.address = host.pds.limits.by_host[HOST]
        return host

    yield build
    for each in built:
        each.stop()


def quota_used(host):
    return host.call("identity_status")["write_quota"]["used"]


def test_a_thousand_idle_accounts_leave_half_the_window_for_calls(build):
    host = build(accounts=1000)
    host.run(600)
    mention = host.mention(name="a999")
    host.run(420)

    assert 1200 < host.address.peak <= 1500
    assert "uri" in host.call("post", text="hello")
    assert host.accepted == [mention] and host.statuses.keys() == {200}
    assert host.status["stretched_interval_seconds"] in (180, 240, 300)
    assert "as the host is slow or rate-limited" in events_of({"inbound": host.status})


def test_logins_alone_keep_the_pace_and_a_call_goes_ahead_of_them(build):
    host = build(accounts=200, limit=300, notifications=False)

    assert "uri" in host.call("post", text="hello", account="a199") and host.elapsed < 1
    host.run(900)
    assert host.asked.count("createSession") == 200
    assert host.address.peak <= 150 and host.asked.count("describeServer") == 1


def test_a_few_accounts_are_not_slowed_by_the_small_bucket_of_their_logins(build):
    host = build(accounts=100)
    host.run(600)
    assert host.asked.count("listNotifications") >= 990
    assert host.status["stretched_interval_seconds"] is None


def test_get_inbox_does_not_wait_behind_the_crowd(build):
    host = build(accounts=100, limit=300, inbox=True)
    for account in host.accounts:
        host.call("get_inbox", account=account.id)
        host.run(10)
    host.run(600)
    assert host.status["stretched_interval_seconds"]

    for _ in range(5):
        mention = host.mention()
        host.run(1)
        asked_at = host.elapsed
        assert host.call("get_inbox")["items"][-1]["uri"] == mention
        assert host.elapsed - asked_at < 10
        host.run(47)
    assert host.address.peak <= 150


def test_a_backlog_keeps_the_pace_too(build):
    host = build(limit=100)
    host.run(3600)
    host.stop()
    host.clock.advance(3000)
    expected = host.flood(["mention"] * 4000, 3000, 3000)
    host.start()
    host.run(900)
    assert host.accepted == expected and host.address.peak <= 50


def test_polls_whose_tokens_are_refused_keep_the_pace_too(build):
    host = build(accounts=30, limit=100)
    host.run(600)
    refreshed = host.asked.count("refreshSession")
    for _ in range(30):
        host.pds.access = dict.fromkeys(host.pds.access, 0)
        host.run(30)
    assert host.asked.count("refreshSession") > refreshed + 10
    assert host.address.peak <= 50


def test_polling_leaves_the_last_of_a_window_that_others_have_used(build):
    host = build(accounts=50)
    host.run(60)
    host.address.used = 2800
    host.run(200)
    assert host.address.used <= 2802


@pytest.mark.parametrize("skew", [0, 900, -900])
def test_a_write_that_the_addresss_limit_would_refuse_is_refused_here_for_free(build, skew):
    host = build(skew=skew, notifications=False)
    host.call("post", text="first")
    host.address.used = 2999
    host.call("post", text="last")

    told = host.call("post", text="one more")
    assert (told["code"], told["retry_after"]) == ("upstream_rate_limited", 300)
    assert quota_used(host) == host.asked.count("createRecord") == 2
    host.run(300)
    assert "uri" in host.call("post", text="one more")


def test_an_accounts_limit_binds_neither_its_reads_nor_its_neighbour(build):
    host = build(accounts=2)
    host.pds.limits.writes[HOST, "did:plc:a0"].spend(host.clock.seconds(), 4999)
    for _ in range(2):
        assert host.call("post", text="hello")["code"] == "upstream_rate_limited"

    # Only the first could not be known to fail.
    assert quota_used(host) == host.asked.count("createRecord") == 1
    assert "uri" in host.call("post", text="hello", account="a1")
    mention = host.mention()
    host.run(60)
    assert host.accepted == [mention]


@pytest.mark.parametrize("own_headers", [False, True])
def test_a_proxied_services_limit_binds_only_that(build, own_headers):
    host = build(accounts=2)
    host.run(60)
    theirs = Window(10, 7).spend(host.clock.seconds(), 11).headers(host.clock.seconds())
    headers = {"retry-after": "7"} | (theirs if own_headers else {})
    host.answers["getTimeline"] = Answer(429, headers, b"")

    assert host.call("get_timeline")["retry_after"] == 7
    assert "uri" in host.call("post", text="hello")


def test_get_inbox_does_not_settle_for_a_sweep_that_began_before_it(build):
    host = build(inbox=True)
    host.call("get_inbox")
    host.page_seconds, page = 5, {"notifications": []}
    host.pages.append(page)
    host.run(62)
    mention = host.mention()
    assert [item["uri"] for item in host.call("get_inbox")["items"]] == [mention]
