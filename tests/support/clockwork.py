"""Collection and delivery with no I/O at all, so that a test owns the clock."""

import json
import sqlite3
from collections import Counter

from attrs import evolve
from twisted.internet.defer import Deferred, ensureDeferred, fail, succeed
from twisted.internet.task import Clock, deferLater
from twisted.python.failure import Failure

from at_mcp.accounts.call import Caller
from at_mcp.accounts.config import AccountConfig, Credentials
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import Runtime
from at_mcp.inbound.hub import Inbound
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE
from at_mcp.settings import Settings
from at_mcp.store.database import StateUnavailable, commit_together
from at_mcp.store.locks import AccountLocks
from at_mcp.store.schema import migrate
from at_mcp.toolkit.invocation import Toolbox
from at_mcp.toolkit.results import structured
from at_mcp.xrpc.http import Answer, NeverSent
from support.hosting import FIRST_PDS
from support.pds import PASSWORD, FakePds, answer

HOST = FIRST_PDS


def now_or_never(pending):
    outcomes = []
    ensureDeferred(pending).addBoth(outcomes.append)
    [outcome] = outcomes
    return outcome.raiseException() if isinstance(outcome, Failure) else outcome


class MemoryDatabase:
    def __init__(self):
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
        self.broken = False
        migrate(self.sql)

    def transact(self, work):
        if self.broken:
            return fail(StateUnavailable("the disk is full"))
        [outcome] = commit_together(self.sql, [work])
        return fail(outcome) if isinstance(outcome, Failure) else succeed(outcome)


class Clockwork:
    """
    Accounts on the fake PDS, which is `pds`, and a receiver. `skew` is how far its clock is ahead.

    `answers` stand in for the PDS's own, by method, until they are taken away; one may be a
    Deferred. `pages` are answered before real ones, where None stands for a real one. `receive`
    gives the status for an event. `polls` and `posts` note each request with its time. `requests`
    counts all that is sent to the PDS, `asked` and `statuses` what it answered, and `listed` the
    notifications that it has sent: on the newest page, and on older ones.
    """

    def __init__(
        self, directory, accounts=1, inbox=False, limits=None, skew=0, answers=(), **settings
    ):
        self.clock = Clock()
        self.clock.advance(1_800_000_000)
        self.began = self.clock.seconds()
        self.database = MemoryDatabase()
        self.pages, self.polls, self.posts, self.accepted = [], [], [], []
        self.pds = FakePds(lambda: self.clock.seconds() + skew, limits=limits, token_seconds=10**8)
        self.notifications = self.pds.notifications
        self.answers, self.asked, self.statuses = dict(answers), [], Counter()
        self.last_request = None
        self.requests, self.listed = 0, Counter()
        self.reachable = True
        self.page_seconds = 0
        self.receive = lambda event: 204
        hosts = dict.fromkeys(("pds", "plc", "appview_url"), HOST)
        network = evolve(load_network("bluesky"), jetstream=None, card_service=None, **hosts)
        url = None if inbox else f"{HOST}/events"
        self.settings = Settings(network=network, delivery_url=url, **settings)
        self._locks = AccountLocks(directory / "accounts.lock")
        homes = {f"a{n}": self.pds.register(f"a{n}", HOST) for n in range(accounts)}
        self.accounts = [
            AccountConfig(name, home.did, Credentials(home.handle, PASSWORD, HOST))
            for name, home in homes.items()
        ]
        self.start()

    def start(self):
        runtime = Runtime(self.settings, self.clock, self, self.database, self._locks)
        self.inbound = Inbound(None, runtime, None, background=True)
        self.toolbox = Toolbox(runtime, CATALOGUE, [])
        self.roster = Roster(runtime, self.accounts, self.inbound.children)
        self.roster.startService()
        self.identity = now_or_never(self.roster.named(self.accounts[0].id))
        self.clock.advance(0)

    def stop(self):
        now_or_never(self.roster.stopService())
        assert self.clock.getDelayedCalls() == []

    def run(self, seconds):
        self.clock.pump([1] * seconds)

    @property
    def elapsed(self):
        return self.clock.seconds() - self.began

    @property
    def status(self):
        return now_or_never(self.inbound.status(self.identity))

    def notify(self, reason, ago=0, name="a0"):
        return self.notifications[f"did:plc:{name}"].add(reason, self.clock.seconds() - ago)

    def mention(self, ago=0, name="a0"):
        return self.notify("mention", ago, name)["uri"]

    def flood(self, reasons, ago, seconds, name="a0"):
        """One for each of `reasons`, spread over `seconds` from `ago`. Returns their URIs."""
        step = seconds / len(reasons)
        return [self.notify(each, ago - n * step, name)["uri"] for n, each in enumerate(reasons)]

    def call(self, tool, account="a0", **arguments):
        """A tool's structured result. The clock moves on until there is one."""
        with Caller(Grant.trusted("grant")).answering() as caller:
            given = CATALOGUE.tools[tool], arguments, lambda: self.roster.named(account), caller
            calling = ensureDeferred(self.toolbox.invoke(*given))
            while not calling.called:
                self.clock.advance(0.1)
            return structured(now_or_never(calling))

    def drain(self, **arguments):
        """Take 50, acknowledge them, and repeat two seconds later. Returns the URIs."""
        taken = []
        while items := self.call("get_inbox", limit=50, **arguments)["items"]:
            taken += [item["uri"] for item in items]
            self.call("ack_inbox", ids=[item["id"] for item in items])
            self.clock.advance(2)
        return taken

    async def send(self, request):
        if request.url.endswith("/events"):
            return self._deliver(json.loads(request.body))
        self.requests += 1
        if not self.reachable:
            raise NeverSent("no connection could be made")
        self.last_request, asked = request, self.pds.read(request)
        self.asked.append(asked.method)
        if asked.method == "listNotifications":
            self.polls.append(self.elapsed)
            if self.page_seconds:
                await deferLater(self.clock, self.page_seconds)
        scripted = self.answers.get(asked.method)
        if isinstance(scripted, Deferred):
            scripted = await scripted
        answered = self.pds.handle(asked, lambda asked: scripted or self._serve(asked))
        self.statuses[answered.status] += 1
        return answered

    def _serve(self, asked):
        if asked.method != "listNotifications":
            return self.pds.serve(asked)
        if page := self.pages and self.pages.pop(0):
            return page if isinstance(page, Answer) else answer(200, page)
        page = self.pds.serve(asked)
        self.listed["older" if "cursor" in asked.arguments else "newest"] += page.body.count(
            b'"reason"'
        )
        return page

    def _deliver(self, event):
        self.posts.append(self.elapsed)
        if (status := self.receive(event)) == 204:
            self.accepted.append(event["uri"])
        return Answer(status, {}, b"")
