"""One life of the daemon: the real tree of services, without its listeners."""

from twisted.internet.defer import Deferred, ensureDeferred, execute, fail
from twisted.internet.task import Clock
from twisted.python.failure import Failure

from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import Runtime
from at_mcp.inbound.hub import Inbound
from at_mcp.service import CATALOGUE
from at_mcp.store.database import StateUnavailable, commit_together
from at_mcp.store.locks import AccountLocks
from at_mcp.toolkit.audit import Audit
from at_mcp.toolkit.invocation import Toolbox
from simulation.wire import Wire


class SlowDatabase:
    """As the writer thread does, it commits a batch a while later and reports it later still."""

    def __init__(self, world):
        self._world = world
        self._queued = []
        self._committed = []
        self._cut = False

    @property
    def idle(self):
        return not (self._queued or self._committed)

    def transact(self, work):
        if self._cut:
            return fail(StateUnavailable("the process is dead"))
        if self.idle:
            self._soon(self._commit)
        self._queued.append((work, done := Deferred()))
        return done

    def cut(self):
        """What is not yet committed never will be."""
        self._cut = True
        for _, done in self._committed + self._queued:
            done.errback(StateUnavailable("the process is dead"))

    def _soon(self, step):
        random = self._world.random
        delay = random.uniform(0, 3 if self._world.stormy and random.random() < 0.02 else 0.02)
        self._world.clock.callLater(delay, lambda: self._cut or step())

    def _commit(self):
        works, waiting = zip(*self._queued, strict=True)
        outcomes = commit_together(self._world.sql, list(works))
        self._queued, self._committed = [], list(zip(outcomes, waiting, strict=True))
        self._soon(self._report)

    def _report(self):
        for outcome, done in self._committed:
            (done.errback if isinstance(outcome, Failure) else done.callback)(outcome)
        self._committed = []
        if self._queued:
            self._soon(self._commit)


class Process:
    """Its clock is the machine's, which may jump. Its timers, like a reactor's, go by that."""

    def __init__(self, world):
        self.clock = Clock()
        self.clock.advance(world.clock.seconds() + world.skew)
        self.database = SlowDatabase(world)
        self.listening = True
        self._wire = Wire(world)
        self._clients = []
        locks = AccountLocks(world.directory / "accounts.lock")
        runtime = Runtime(
            world.settings,
            self.clock,
            self._wire,
            self.database,
            locks,
            world.random,
            in_thread=execute,
        )
        inbound = Inbound(None, runtime, None, background=True)
        self.toolbox = Toolbox(runtime, CATALOGUE, [Audit(runtime)])
        self.roster = Roster(runtime, world.operator.configured, inbound.children)
        self.roster.startService()

    def ask(self, work):
        """Its result; or None, if the process ends or the Deferred is cancelled before that."""
        client = Deferred(lambda client: client.callback(None))
        self._clients.append(client)
        ensureDeferred(work).addBoth(lambda result: client.called or client.callback(result))
        return client

    def kill(self):
        """Nothing more that it does is seen. It is then unwound, so as to leave no garbage."""
        self.listening = False
        for client in self._clients:
            client.cancel()
        self._wire.cut()
        self.database.cut()
        stopping = self.roster.stopService()
        while self.clock.calls and not stopping.called:
            self.clock.advance(max(self.clock.calls[0].getTime() - self.clock.seconds(), 0))
        assert stopping.called, "the dead process could not be unwound"
