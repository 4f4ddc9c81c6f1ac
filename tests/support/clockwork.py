"""Collection and delivery with no I/O at all, so that a test owns the clock."""

import json
import sqlite3
from urllib.parse import parse_qs, urlsplit

from attrs import evolve
from twisted.internet.defer import ensureDeferred, fail, succeed
from twisted.internet.task import Clock, deferLater
from twisted.python.failure import Failure

from at_mcp.accounts.config import Account, Credentials
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import Runtime
from at_mcp.inbound.hub import Inbound
from at_mcp.network import load_network
from at_mcp.settings import Settings
from at_mcp.store.database import StateUnavailable, commit_together
from at_mcp.store.locks import AccountLocks
from at_mcp.store.schema import migrate
from at_mcp.syntax import format_time
from at_mcp.xrpc.http import Answer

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
    status for an event. `polls` and `posts` note each request with its time.
    """

    def __init__(self, directory, accounts=1, **settings):
        self.clock = Clock()
        self.clock.advance(1_800_000_000)
        self.began = self.clock.seconds()
        self.database = MemoryDatabase()
        self.notifications, self.pages, self.polls, self.posts, self.accepted = [], [], [], [], []
        self.page_seconds = 0
        self.receive = lambda event: 204
        hosts = dict.fromkeys(("pds", "plc", "appview_url"), HOST)
        network = evolve(load_network("bluesky"), jetstream=None, **hosts)
        self._settings = Settings(network=network, delivery_url=f"{HOST}/events", **settings)
        self._locks = AccountLocks(directory / "accounts.lock")
        self._accounts = [
            Account(f"a{n}", f"did:plc:a{n}", Credentials(f"a{n}.test", "password", HOST))
            for n in range(accounts)
        ]
        self.start()

    def start(self):
        runtime = Runtime(self._settings, self.clock, self, self.database, self._locks)
        self.inbound = Inbound(None, runtime, None, background=True)
        self.roster = Roster(runtime, self._accounts, self.inbound.children)
        self.roster.startService()
        self.identity = now_or_never(self.roster.named("a0"))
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

    def mention(self, ago=0):
        uri = f"at://did:plc:bob/app.bsky.feed.post/{len(self.notifications)}"
        self.notifications.append(
            {
                "uri": uri,
                "reason": "mention",
                "author": {"did": "did:plc:bob", "handle": "bob.test"},
                "record": {"text": "hello"},
                "indexedAt": format_time(self.clock.seconds() - ago),
            }
        )
        return uri

    async def send(self, request):
        url = urlsplit(request.url)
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
                body = (self.pages and self.pages.pop(0)) or self._page(parse_qs(url.query))
            case _:
                self.posts.append(self.elapsed)
                event = json.loads(request.body)
                if (status := self.receive(event)) == 204:
                    self.accepted.append(event["uri"])
                body = Answer(status, {}, b"")
        return body if isinstance(body, Answer) else Answer(200, {}, json.dumps(body).encode())

    def _page(self, parameters):
        listed = sorted(self.notifications, key=lambda each: each["indexedAt"])
        end = int(parameters.get("cursor", [len(listed)])[0])
        start = max(end - int(parameters["limit"][0]), 0)
        return {"notifications": listed[start:end][::-1], "cursor": str(start or "")}
