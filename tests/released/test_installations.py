"""What each release stored opens whole. `first_day.py` tells how it came to be there."""

import json
import re

import pytest

from released import samples, stored
from released.installation import RECEIVER_TOKEN, until


@pytest.fixture(scope="module", params=sorted(path.name for path in stored.DIRECTORY.iterdir()))
def version(request):
    return request.param


@pytest.fixture(scope="module")
def opened(version, tmp_path_factory):
    installation, known = stored.restore(stored.DIRECTORY / version, tmp_path_factory.mktemp("old"))
    with installation:
        installation.remote.receiving = False
        installation.start()
        # Before any test can add to them.
        known["on_opening"] = {
            "status": {row["id"]: row for row in installation.command("status")["accounts"]},
            "activity": installation.command("activity", "agent")["activity"],
        }
        yield installation, known
        installation.stop()


@pytest.fixture
def installation(opened):
    return opened[0]


@pytest.fixture
def known(opened):
    return opened[1]


@pytest.fixture
def call(installation, known):
    return lambda tool, **arguments: installation.call(known["grants"]["manage"], tool, **arguments)


def within(new, old):
    """`new`, without the fields that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: within(each, old[name]) for name, each in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def test_the_sessions_are_used_with_no_login(installation, call):
    call("get_timeline")
    uri = installation.remote.notify("hooked", "mention", "new", samples.mention("hooked"))
    until(lambda: uri in json.dumps(installation.command("outbox", "hooked")))

    assert {"createSession", "refreshSession"}.isdisjoint(installation.remote.asked)


def test_each_grant_admits_as_it_did(installation, known):
    grants = known["grants"]
    read = installation.tools(grants["read"])

    assert "delete_post" in installation.tools(grants["manage"])
    assert "get_timeline" in read and {"post", "get_drafts"}.isdisjoint(read)
    assert "outputSchema" not in read["get_timeline"]
    assert installation.post(grants["revoked"], "ping")[0] == 401


def test_the_disconnected_account_stays_so(installation, known):
    rows = known["on_opening"]["status"]

    assert {name for name, row in rows.items() if row["disconnected"]} == {"resting"}
    installation.call(known["grants"]["resting"], "get_timeline", "account_disconnected")


def test_the_quota_and_the_activity_are_as_they_were(known):
    quota, activity = known["write_quota"], known["activity"]

    assert quota["used"] and activity
    assert within(known["on_opening"]["status"]["agent"]["write_quota"], quota) == quota
    assert within(known["on_opening"]["activity"], activity) == activity


def test_what_was_read_is_not_new(installation, call):
    remote = installation.remote
    remote.timeline.insert(0, remote.view("unread", samples.post("not read yet")))

    page = call("get_timeline", since="last_read")

    assert [post["text"] for post in page["items"]] == ["not read yet"]


def test_the_inbox_offers_what_waited_and_not_what_was_acknowledged(installation, known, call):
    waiting = known["inbox"]
    assert {event["uri"].split("-")[1] for event in waiting} == {"polled", "streamed"}
    uri = installation.remote.notify("agent", "mention", "new", samples.mention("agent"))
    until(lambda: call("get_inbox")["pending"] > len(waiting))

    offered = {event["uri"]: event for event in call("get_inbox", limit=50)["items"]}

    assert offered.keys() == {uri, *(event["uri"] for event in waiting)}
    assert [within(offered[event["uri"]], event) for event in waiting] == waiting
    assert call("ack_inbox", ids=[event["id"] for event in waiting])["pending"] == 1


def test_the_webhook_gets_what_waited_and_what_was_set_aside(installation, known, version):
    remote, events = installation.remote, known["outbox"]
    assert [event["state"] for event in events] == ["pending", "pending", "set_aside"]

    def delivered():
        return [
            each for each in remote.deliveries if not json.loads(each[1])["uri"].endswith("new")
        ]

    remote.receiving = True
    installation.command("outbox", "hooked", "--replay", events[-1]["id"], "--retry")
    until(lambda: len(delivered()) >= len(events))

    dump = (stored.DIRECTORY / version / "state.sql").read_text("utf-8")
    for event, (headers, body) in zip(events, delivered(), strict=True):
        [saved] = re.findall(f"'{event['id']}'.*CAST\\('(.*)' AS BLOB", dump)
        assert headers["webhook-id"] == event["id"] and body.decode() == saved
        assert headers["authorization"] == f"Bearer {RECEIVER_TOKEN}"


def test_a_repeat_does_not_post_twice(installation, known, call):
    remote = installation.remote
    before = remote.texts()

    for post in known["posts"]:
        was_made = post["uri"] in remote.records
        receipt = call(post["tool"], **post["arguments"])
        first = receipt.get("posts", [receipt])[0]
        assert (first["uri"], receipt["unchanged"]) == (post["uri"], was_made)

    assert remote.texts() == [*before, "in doubt, and never made"]
