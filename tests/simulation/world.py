"""One run: a storm of faults while agents work, then a calm in which everything must settle."""

import sqlite3
from random import Random

from attrs import evolve
from twisted.internet.defer import ensureDeferred, gatherResults
from twisted.internet.task import Clock, deferLater

from at_mcp.accounts.runtime import CALL_SECONDS
from at_mcp.store.schema import migrate
from simulation.agents import Agent
from simulation.neighbours import MESSAGE_LIMITS, Neighbours
from simulation.operator import Operator
from simulation.process import Process
from simulation.remote import Remote
from simulation.rules import LIMITS, Rules
from simulation.wire import FAULTS
from support.hosting import Limits

STORM_SECONDS = 120
_OPERATIONS = ("crash", "restart", "reload", "disconnect", "reconnect", "update")
_MISHAPS = ("clock_jump", "tokens_expire", "receiver_fails", "disk_fills", "appview_lags")
_CHANGES = ("rename", "move", "deactivate", "suspend")
INCIDENTS = (*_OPERATIONS, *_MISHAPS, *_CHANGES)
_EPOCH = 1_800_000_000
_ACTS = 8
_MENTIONS = 4
_MESSAGES = 7
_FLOOD = ("like", "like", "like", "repost", "follow")
_JUMPS = (2, 15, 100, 600, 3600)
# So that a whole run stays within the day that a key lasts.
_MOST_JUMPS = 4
_MOST_ABSENCES = 3
_LONGEST_AWAY_PAUSE = 900
_LONGEST_RUN = 18 * 3600


class World:
    """Its clock keeps true time. `directory` holds a file named `token`."""

    def __init__(self, seed, settings, directory, messages=False):
        self.messages = messages
        self.random = random = Random(seed)
        self.directory = directory
        # A slow run has gaps longer than the five minutes by which sweeps overlap.
        self._slowness = random.choice([1, 1, 20])
        self.settings = evolve(
            settings,
            limits=MESSAGE_LIMITS if messages else LIMITS,
            inbound_max_events=random.choice([2, 5, 10_000]),
            notifications_interval_seconds=30 * self._slowness,
        )
        self.clock = Clock()
        self.clock.advance(_EPOCH)
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
        self.sql.execute("PRAGMA foreign_keys = ON")
        migrate(self.sql)
        self.rules = Rules(self)
        self.remote = Remote(
            self.clock,
            changed=self.rules.changed,
            page_size=random.choice([9, 9, 100]),
            limits=self._limits(),
        )
        # Accounts whose refused login could not be told from a wrong password.
        self.mistaken = set()
        self.history = []
        self.stormy = False
        self.skew = 0
        self._jumps = []
        self._receiver_fails_until = 0
        # Each run has only some of the faults, so that the rarer ones get their turn.
        self._faults = random.sample(FAULTS, random.randint(2, len(FAULTS)))
        self._fault_rate = random.choice([0.05, 0.2, 0.4])
        self._incidents = random.sample(INCIDENTS, random.randint(2, len(INCIDENTS)))
        self._incident_rate = random.choice([0.01, 0.03, 0.06])
        self.operator = Operator(self)
        self._agents = {name: Agent(self, name) for name in self.operator.accounts}
        self.neighbours = Neighbours(self) if messages else None
        self._tasks = []
        self.process = Process(self)

    def _limits(self):
        """The reference PDS's, or tight enough for two accounts to meet; or none."""
        choice = self.random.choice
        address = choice([(3000, 300), (100, 600), (100, 600)])
        limits = Limits(address, choice([(5000, 3600), (11, 60)]), choice([(30, 300), (4, 120)]))
        return choice([limits, limits, None])

    @property
    def age(self):
        """The most time that the machine's clock can have counted."""
        return self.clock.seconds() - _EPOCH + sum(jump for jump in self._jumps if jump > 0)

    def note(self, kind, *facts):
        self.history.append((self.clock.seconds() - _EPOCH, kind, facts))

    def sleep(self, seconds):
        return deferLater(self.clock, seconds)

    def wire_fault(self, asked):
        if not self.stormy:
            return None
        if asked.method == "events" and self.clock.seconds() < self._receiver_fails_until:
            return self.random.choice(["502 before", "502 after", "unreachable", "request lost"])
        fault = (
            self.random.choice(self._faults) if self.random.random() < self._fault_rate else None
        )
        # No client could undo a gateway's second sending of a message, and the PDS makes none.
        if asked.method == "sendMessage" and fault and "repeated" in fault:
            return "answer lost"
        return fault

    def run(self):
        """Returns the rules that were broken."""
        story = ensureDeferred(self._story())
        while not story.called and self.clock.seconds() < _EPOCH + _LONGEST_RUN and self._step():
            # By the step and not by the second, so that most fall in the midst of some work.
            if self.stormy and self.random.random() < self._incident_rate:
                incident = self.random.choice(self._incidents)
                self.note(incident)
                cause = self.operator if incident in _OPERATIONS else self
                self._tasks.append(ensureDeferred(getattr(cause, incident)()))
        self.rules.require(story.called, "the run never ended")
        story.addErrback(lambda why: self.rules.require(False, "an error", why.getTraceback()))
        self.rules.judge()
        if self.messages:
            self.neighbours.judge()
        if self.process is not None:
            self.process.kill()
        self.sql.close()
        return self.rules.broken

    def _step(self):
        clocks = [self.clock, *([self.process.clock] if self.process else [])]
        waits = [each.calls[0].getTime() - each.seconds() for each in clocks if each.calls]
        for clock in clocks:
            clock.rightNow += max(min(waits, default=0), 0)
        for clock in clocks:
            clock.advance(0)
        return bool(waits)

    async def _story(self):
        random, agents = self.random, list(self._agents.values())
        await self.sleep(0.1)
        self.stormy = True
        for _ in range(_MESSAGES if self.messages else 0):
            self._sometime(random.choice(agents).message)
            self._sometime(lambda: self.neighbours.write_to(self._someone()))
        for _ in range(_ACTS // 2 if self.messages else _ACTS):
            self._sometime(random.choice(agents).act)
        for _ in range(_MENTIONS):
            self._sometime(self._mention)
        for arrival in random.sample([self._flood, self._backdate, self._backdate], 2):
            self._sometime(arrival)
        reading = ensureDeferred(self._read_inbox())
        await self.sleep(STORM_SECONDS * self._slowness)

        self.note("calm")
        self.stormy = False
        await gatherResults([reading, *self._tasks], consumeErrors=True)
        await self.operator.mend()
        await self._await_returns()
        for agent in agents:
            await agent.settle()
        await self._drain()
        await self.operator.stop()
        # Late requests may still be on their way.
        await self.sleep(120)

    def a_while(self, seconds):
        return self.random.uniform(0, seconds * self._slowness)

    def _sometime(self, act):
        # In a few bunches, so that they meet.
        bunch = self.random.randrange(0, STORM_SECONDS, 40) * self._slowness
        at = bunch + self.random.expovariate(0.3)
        self._tasks.append(deferLater(self.clock, at, lambda: ensureDeferred(act())))

    def _someone(self):
        return self.random.choice(list(self.operator.accounts.values())).did

    async def _mention(self):
        did = self._someone()
        for _ in range(self.random.choice([1, 1, 4])):
            self.remote.notify(did, self.random.choice(["mention", "mention", "reply", "quote"]))
            if self.random.random() < 0.7:
                await self.sleep(self.random.random())

    async def _flood(self):
        did = self._someone()
        self.note("flood", did)
        for _ in range(self.random.choice([10, 24])):
            # Never in one millisecond: the service itself may hide a reaction that ties.
            await self.sleep(self.random.uniform(0.002, 0.1))
            self.remote.notify(did, self.random.choice(_FLOOD))

    async def _backdate(self):
        """As far back as the lane first looked, less what the clock may have jumped ahead."""
        did = self._someone()
        furthest = 19 * 3600 if did == "did:plc:inboxed" else self.clock.seconds() - _EPOCH + 290
        self.note("backdated", did)
        self.remote.notify(did, "mention", ago=self.random.uniform(1, furthest))

    async def _read_inbox(self):
        while self.stormy:
            await self._agents["inboxed"].read_inbox()
            await self.sleep(self.a_while(60))

    async def _await_returns(self):
        """An account that was away is found to be back with nobody asking."""
        limit = self.clock.seconds() + 2 * _LONGEST_AWAY_PAUSE + self._turned_back
        for identity in await self.process.roster.all():
            if self.remote.homes[identity.did].absences:
                while not identity.ready and self.clock.seconds() < limit:
                    await self.sleep(10)
                self.rules.require(identity.ready, "an account never came back", identity.problem)

    @property
    def _turned_back(self):
        return -sum(jump for jump in self._jumps if jump < 0)

    async def _drain(self):
        """A clock that went back has put off the daemon's timers by as much."""
        remote = self.remote
        # A tight limit leaves two accounts two pages a minute each.
        allowed = 900 * self._slowness + (6 * remote.limits.address[1] if remote.limits else 0)
        limit = self.clock.seconds() + allowed + self._turned_back

        def behind(did):
            unheard = self.messages and self.neighbours.behind(did)
            return unheard or len(set(remote.received[did])) < len(remote.events(did))

        heard = 0

        def in_time():
            nonlocal heard, limit
            # Each refill of the tiny room for messages may cost a search, so each earns more time.
            if (now_heard := sum(map(len, map(set, remote.received_messages.values())))) > heard:
                heard, limit = now_heard, max(limit, self.clock.seconds() + allowed)
            return self.clock.seconds() < limit

        while any(map(behind, remote.homes)) and in_time():
            while behind("did:plc:inboxed") and await self._agents["inboxed"].read_inbox():
                if not in_time():
                    return
            await self.sleep(20 * self._slowness)

    async def clock_jump(self):
        if len(self._jumps) < _MOST_JUMPS:
            self._jumps.append(jump := self.random.choice(_JUMPS) * self.random.choice([1, -1]))
            self.note("by", jump)
            self.skew += jump
            if self.process is not None:
                self.process.clock.advance(jump)

    async def tokens_expire(self):
        self.remote.access.clear()
        if self.random.random() < 0.3:
            self.remote.refresh.clear()

    async def receiver_fails(self):
        self._receiver_fails_until = self.clock.seconds() + self.a_while(100)

    async def disk_fills(self):
        self.sql.execute("PRAGMA query_only = ON")
        await self.sleep(self.a_while(self.random.choice([0.1, 3, 30])))
        self.sql.execute("PRAGMA query_only = OFF")

    async def appview_lags(self):
        self.remote.lag = self.random.uniform(0, 600)
        await self.sleep(self.a_while(100))
        self.remote.lag = 0

    async def rename(self):
        home = self.remote.homes[self._someone()]
        home.handle = f"{home.handle.partition('.')[0]}.{len(self.history)}.test"

    async def move(self):
        if home := self._someone_present():
            home.move(keeps_tokens=self.random.random() < 0.5)
            self.note("moved", home.did, home.host)

    async def deactivate(self):
        if home := self._someone_present():
            await self._absence(home, "deactivated")

    async def suspend(self):
        if home := self._someone_present():
            await self._absence(home, "takendown")
            self.remote.revoke_refresh_tokens(home.did)
            # Lifted between a refused login and the question of why.
            if self.remote.turned_away.get(home.did, 0) > self.clock.seconds() - CALL_SECONDS:
                self.mistaken.add(home.did)

    def _someone_present(self):
        home = self.remote.homes[self._someone()]
        return home if home.status == "active" and home.absences < _MOST_ABSENCES else None

    async def _absence(self, home, status):
        home.status = status
        home.absences += 1
        self.note("away", home.did, status)
        await self.sleep(self.a_while(self.random.choice([10, 60, 300])))
        home.status = "active"
        self.note("back", home.did)
