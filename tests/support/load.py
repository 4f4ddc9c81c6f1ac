"""Agents that post and read, and a stranger who writes to them, while a daemon comes and goes."""

import sqlite3
from contextlib import closing
from itertools import count

from twisted.internet.defer import ensureDeferred, gatherResults
from twisted.internet.error import ConnectError
from twisted.web.client import RequestTransmissionFailed, ResponseFailed

from at_mcp.store.database import STATE_FILE
from at_mcp.store.events import KINDS
from support.rig import tool_call
from support.timing import pause, until
from support.webhooks import Recorder

_DAEMON_GONE = (ConnectError, RequestTransmissionFailed, ResponseFailed)


async def call(rig, token, tool, **arguments):
    """The structured result of one bare request, whether or not it is an error."""
    response = await rig.post(token, tool_call(tool, **arguments))
    return (await response.json())["result"]["structuredContent"]


def integrity(rig):
    """What SQLite's own check says of the state."""
    path = rig.settings.state_dir / STATE_FILE
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as sql:
        return sql.execute("PRAGMA integrity_check").fetchone()[0]


class Load:
    """
    Each post has a key, and is asked for again until its receipt comes.

    With `messages`, so is each of those, unless a repeat cannot find it: it may never have left.
    """

    def __init__(self, rig, accounts=2, rest=0.05, messages=False):
        self.receiver = Recorder(rig)
        rig.configure(
            delivery_url=self.receiver.url,
            notifications_interval_seconds=1,
            write_limit=1_000_000,
            write_window_seconds=86400,
            limits="messages=start,messages_sent=1000000/day" if messages else "messages=off",
        )
        self.agents = {}
        for name in map("agent{}".format, range(accounts)):
            person = rig.network.person().permit_messages().allow_incoming()
            rig.add(name, person, events=KINDS)
            self.agents[rig.grant(name, messages=True)] = person
        people = self.agents.values()
        self.sent = {person.did: [] for person in people}
        self.incoming = {person.did: [] for person in people}
        self.in_doubt = []
        self.posted = {person.did: [] for person in people}
        self.mentions = {person.did: [] for person in people}
        self.answers = self.repeats = 0
        self._rig = rig
        self._messages = messages
        self._rest = rest
        self._stranger = rig.network.person().allow_incoming()
        self._running = False

    def start(self):
        self._running = True
        self._rig.cleanup.callback(setattr, self, "_running", False)
        jobs = (self._post, self._read, *([self._message] if self._messages else []))
        work = [job(*agent) for job in jobs for agent in self.agents.items()]
        self._work = gatherResults([*map(ensureDeferred, [*work, self._mention()])])

    async def progress(self):
        """Wait until a few more calls have been answered."""
        enough = self.answers + 2 * len(self.agents)
        await until(lambda: self.answers >= enough)

    async def finish(self):
        """Stop, and check that all that was written exists once, and every event came in order."""
        self._running = False
        await self._work
        for token, person in self.agents.items():
            held = [(each["value"]["text"], each["uri"]) for each in person.records()]
            assert sorted(held) == sorted(self.posted[person.did])
            status = await call(self._rig, token, "identity_status")
            assert status["write_quota"]["used"] >= len(held) > 0
            if self._messages:
                assert self._messages_from(person) == self.sent[person.did] != []
        for owed, key in ((self.mentions, "uri"), (self.incoming, "message")):
            for did, wanted in owed.items():
                await until(lambda: {*wanted} <= {*self.came(did, key)}, 120)  # noqa: B023
                assert list(dict.fromkeys(self.came(did, key))) == wanted

    def came(self, did, key):
        """The `uri` of each mention or the `message` of each direct one, repeats included."""
        events = [each for each in self.receiver.accepted if each["matched_did"] == did]
        return [each[key] for each in events if ("message" in each) == (key == "message")]

    def _messages_from(self, person):
        """Their ids, oldest first, without those that were left in doubt."""
        found, given = [], {"convoId": self._stranger.conversation(person), "limit": 100}
        while given.get("cursor", True):
            page = self._stranger.chat("getMessages", **given)
            found += [each for each in page["messages"] if each["sender"]["did"] == person.did]
            given["cursor"] = page.get("cursor")
        assert len({each["text"] for each in found}) == len(found), "a message was sent twice"
        return [each["id"] for each in found[::-1] if each["text"] not in self.in_doubt]

    async def _call(self, token, tool, *, accepting=(), **arguments):
        await pause(self._rest)
        try:
            result = await call(self._rig, token, tool, **arguments)
        except _DAEMON_GONE:
            await pause(0.2)
            return None
        self.answers += 1
        return None if result.get("code") not in (None, *accepting) else result

    async def _post(self, token, person):
        for number in count():
            if not self._running:
                return
            texts = [f"post {number}"] if number % 3 else [f"thread {number}{x}" for x in "ab"]
            tool, arguments = "post", {"text": texts[0]}
            if len(texts) > 1:
                tool, arguments = "post_thread", {"posts": [{"text": text} for text in texts]}
            arguments["idempotency_key"] = str(number)
            while not (receipt := await self._call(token, tool, **arguments)):
                pass
            self.repeats += receipt["unchanged"]
            parts = receipt.get("posts", [receipt])
            self.posted[person.did] += zip(texts, [each["uri"] for each in parts], strict=True)

    async def _message(self, token, person):
        for number in count():
            if not self._running:
                return
            text, receipt = f"{person.handle} says {number}", None
            arguments = {"actor": self._stranger.did, "text": text, "idempotency_key": text}
            while not receipt:
                receipt = await self._call(
                    token, "send_message", accepting=["write_outcome_unknown"], **arguments
                )
            if "code" in receipt:
                self.in_doubt.append(text)
            else:
                self.repeats += receipt["unchanged"]
                self.sent[person.did].append(receipt["id"])

    async def _read(self, token, person):
        while self._running:
            await self._call(token, "get_author_feed", actor=person.did, limit=10)
            await self._call(token, "get_profile", actor=self._stranger.did)

    async def _mention(self):
        while self._running:
            for person in self.agents.values():
                self.mentions[person.did].append(self._stranger.mention(person)["uri"])
                if self._messages:
                    self.incoming[person.did].append(self._stranger.message(person)["id"])
            await pause(10 * self._rest)
