"""When alerts are posted, on a fake clock, for statuses that the test makes up."""

import json

import pytest
from twisted.internet.defer import ensureDeferred

from at_mcp.admin.alerts import Alerts
from at_mcp.inbound.webhooks import NotAccepted
from at_mcp.store.database import StateUnavailable
from support.clockwork import Clockwork


class Watched:
    """An installation's statuses, and the receiver of its alerts."""

    def __init__(self, runtime):
        self.runtime, self.statuses, self.tries, self.accepted = runtime, {}, [], []
        self.receiver_up = self.readable = True
        self.restart()

    def restart(self):
        self.alerts = Alerts(self.runtime, self.rows, self)

    def put(self, name, code=None, collecting=True):
        trouble = code and {"code": code}
        inbound = {"collecting": collecting}
        self.statuses[name] = {
            "id": name,
            "trouble": trouble,
            "disconnected": False,
            "inbound": inbound,
        }

    async def rows(self):
        if not self.readable:
            raise StateUnavailable("disk I/O error")
        return list(self.statuses.values())

    async def post(self, http, id, body, now):
        self.tries.append(id)
        if not self.receiver_up:
            raise NotAccepted("The receiver answered with status 500.")
        self.accepted.append(json.loads(body))

    def run(self, seconds):
        """The status and count of each alert that is accepted meanwhile."""
        before = len(self.accepted)
        for _ in range(seconds // 30):
            outcomes = []
            ensureDeferred(self.alerts.review()).addBoth(outcomes.append)
            self.world.run(30)
            assert outcomes == [None]
        return [(each["status"], each["count"]) for each in self.accepted[before:]]


@pytest.fixture
def watched(tmp_path):
    world = Clockwork(tmp_path)
    watched = Watched(world.identity.runtime)
    watched.world = world
    yield watched
    world.stop()


def test_one_alert_after_five_minutes_and_one_at_the_end(watched):
    watched.put("agent", "collection_failing")
    assert watched.run(300) == []
    watched.put("agent")
    assert watched.run(30) == []

    watched.put("agent", "collection_failing")
    assert watched.run(300) == []
    assert watched.run(30) == [("firing", 1)]
    watched.put("agent", "account_suspended")
    assert watched.run(900) == []
    watched.put("agent")
    assert watched.run(900) == [("resolved", 1)]


def test_a_restart_neither_repeats_an_alert_nor_ends_its_trouble(watched):
    watched.put("agent", "collection_failing")
    assert watched.run(360) == [("firing", 1)]

    watched.restart()
    watched.put("agent", collecting=None)
    assert watched.run(60) == []
    watched.put("agent", "collection_failing")
    assert watched.run(600) == []

    watched.restart()
    del watched.statuses["agent"]
    assert watched.run(60) == [("resolved", 1)]


def test_an_alert_is_posted_until_it_is_accepted_even_after_a_restart(watched):
    watched.receiver_up = False
    watched.put("agent", "outbox_full")
    watched.run(420)
    watched.restart()
    watched.put("agent")
    watched.receiver_up = True

    assert watched.run(120) == [("firing", 1), ("resolved", 1)]
    assert watched.tries[:-1] == [watched.accepted[0]["id"]] * 5


def test_thousands_that_fail_over_five_minutes_take_two_small_alerts(watched):
    alerts = []
    for wave in range(10):
        for number in range(1000):
            watched.put(f"agent-{wave}-{number}", "collection_failing")
        alerts += watched.run(30)

    assert alerts + watched.run(360) == [("firing", 1000), ("firing", 9000)]
    assert watched.accepted[0]["text"].endswith("and 980 more.")
    assert watched.accepted[0]["in_trouble"] == 10_000
    assert max(len(json.dumps(each)) for each in watched.accepted) < 4000


def test_a_state_that_cannot_be_read_is_announced_and_ends_no_other_trouble(watched):
    watched.put("agent", "outbox_full")
    watched.run(360)
    watched.readable = False
    assert watched.run(360) == [("firing", 1)]
    watched.readable = True
    assert watched.run(360) == [("resolved", 1)]
    codes = [each["accounts"][0]["code"] for each in watched.accepted]
    assert codes == ["outbox_full", "state_unavailable", "state_unavailable"]
