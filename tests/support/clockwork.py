"""Collection and delivery with no I/O at all, so that a test owns the clock."""

import json
import sqlite3
from collections import Counter, defaultdict
from urllib.parse import parse_qs, urlsplit

from attrs import evolve
from twisted.internet.defer import ensureDeferred, fail, succeed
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
from at_mcp.toolkit.invocation import Toolbox, structured
from at_mcp.xrpc.http import Answer, NeverSent
from support.notifications import Notifications

HOST = "http://127.0.0.1:9"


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
    It is also the PDS and the receiver.

    `pages` are answered before real ones, where None stands for a real one. `receive` gives the
    status for an event. `polls` and `posts` note each request with its time, `requests`
    counts all that reach the PDS, and `listed` the notifications that it has sent: on the newest
    page, and on older ones.
    """

    def __init__(self, directory, accounts=1, inbox=False, **settings):
        self.clock = Clock()
        self.clock.advance(1_800_000_000)
        self.began = self.clock.seconds()
        self.database = MemoryDatabase()
        self.pages, self.polls, self.posts, self.accepted = [], [], [], []
        self.notifications = defaultdict(Notifications)
        self.requests, self.listed = 0, Counter()
        self.reachable = True
        self.page_seconds = 0
        self.receive = lambda event: 204
        hosts = dict.fromkeys(("pds", "plc", "appview_url"), HOST)
        network = evolve(load_network("bluesky"), jetstream=None, **hosts)
        url = None if inbox else f"{HOST}/events"
        self.settings = Settings(network=network, delivery_url=url, **settings)
        self._locks = AccountLocks(directory / "accounts.lock")
        self.accounts = [
            AccountConfig(f"a{n}", f"did:plc:a{n}", Credentials(f"a{n}.test", "password", HOST))
            for n in range(accounts)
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
        url = urlsplit(request.url)
        if url.path != "/events":
            self.requests += 1
            if not self.reachable:
                raise NeverSent("no connection could be made")
        match url.path.rpartition(".")[2]:
            case "createSession":
                did = json.loads(request.body)["identifier"]
                handle = f"{did.removeprefix('did:plc:')}.test"
                body = {"did": did, "handle": handle, "accessJwt": did, "refreshJwt": did}
                body["didDoc"] = {"id": did}
            case "getPreferences":
                body = {"preferences": []}
            case "listNotifications":
                self.polls.append(self.elapsed)
                if self.page_seconds:
                    await deferLater(self.clock, self.page_seconds)
                body = (self.pages and self.pages.pop(0)) or self._page(
                    request, parse_qs(url.query)
                )
            case _:
                self.posts.append(self.elapsed)
                event = json.loads(request.body)
                if (status := self.receive(event)) == 204:
                    self.accepted.append(event["uri"])
                body = Answer(status, {}, b"")
        return body if isinstance(body, Answer) else Answer(200, {}, json.dumps(body).encode())

    def _page(self, request, parameters):
        notifications = self.notifications[request.headers["authorization"].split()[1]]
        [limit], [cursor] = parameters["limit"], parameters.get("cursor", [None])
        page = notifications.page(int(limit), parameters["reasons"], cursor)
        self.listed["older" if cursor else "newest"] += len(page["notifications"])
        return page
