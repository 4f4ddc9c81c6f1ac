"""Collecting an account's notifications. It never marks one read."""

from collections.abc import Callable
from contextlib import suppress
from math import inf

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from at_mcp.accounts.call import MAX_PAGES, Caller
from at_mcp.accounts.identity import IdentityService
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.inbound.consumers import uses_inbox
from at_mcp.inbound.events import REASONS
from at_mcp.inbound.sweep import Sweep
from at_mcp.store.outbox import Outbox
from at_mcp.syntax import Json
from at_mcp.waiting import Shared

# A notification can be listed some time after the moment that it is filed under.
OVERLAP_SECONDS = 300
_JUST_NOW_SECONDS = 1
# A few dozen huge posts can make a page too large to read, so a smaller one is tried next.
_PAGE_SIZES = (50, 10, 1)


class Poller(Service):
    """
    Sweeps when asked and, given a `phase`, at that fraction of every interval.

    `problem` is why the last sweep failed. `arrived` is called when one adds events.
    """

    name = "poller"
    _log = Logger()

    def __init__(
        self,
        identity: IdentityService,
        outbox: Outbox,
        arrived: Callable[[], object],
        phase: float | None,
    ) -> None:
        self.problem: CallError | None = None
        self._identity = identity
        self._clock = identity.runtime.clock
        self._outbox = outbox
        self._arrived = arrived
        self._phase = phase
        self._for_inbox = uses_inbox(identity.runtime.settings, identity.account)
        self._loop = LoopingCall(self.sweep)
        self._loop.clock = self._clock
        self._first: IDelayedCall | None = None
        self._sweeping: Shared[None] = Shared()
        # It outlives a failed page, so that a long backlog gets through a rate limit.
        self._unfinished: Sweep | None = None
        self._created_at = self._clock.seconds()
        self._swept_at = self._limited_until = -inf

    def startService(self) -> None:
        super().startService()
        if self._phase is not None:
            interval = self._identity.runtime.settings.notifications_interval_seconds
            self._first = self._clock.callLater(self._phase * interval, self._loop.start, interval)

    def stopService(self) -> Deferred[None]:
        super().stopService()
        if self._first is not None and self._first.active():
            self._first.cancel()
        if self._loop.running:
            self._loop.stop()
        return self.sweep()

    def sweep(self) -> Deferred[None]:
        """Fires when a sweep has ended, well or not. Cancelling it leaves the sweep running."""
        return self._sweeping.join(self._attempt)

    async def refresh(self) -> None:
        """Sweep, unless one that left nothing behind has just ended."""
        if self._unfinished is not None:
            # If it is one that failed earlier, it knows nothing of what has come since.
            await self.sweep()
            if self.problem is not None:
                return
        if not 0 <= self._clock.seconds() - self._swept_at < _JUST_NOW_SECONDS:
            await self.sweep()

    async def _attempt(self) -> None:
        if not self.running or self._clock.seconds() < self._limited_until:
            return
        name, problem = self._identity.name, None
        try:
            await self._collect()
        except CallError as error:
            problem = error
            if error.code is Code.upstream_rate_limited:
                self._limited_until = self._clock.seconds() + error.details["retry_after"]
            elif error.code in (Code.upstream_rejected, Code.response_unreadable):
                # Its cursor may be what is wrong.
                self._unfinished = None
        except Exception:
            self._log.failure("Collecting for {name} failed unexpectedly.", name=name)
            problem, self._unfinished = CallError(Code.failed, "Collecting failed."), None
        if problem and self.running and problem.code is not (self.problem and self.problem.code):
            self._log.warn("Collecting for {name} failed. {why}", name=name, why=problem.reason)
        self.problem = problem

    async def _collect(self) -> None:
        identity, now = self._identity, self._clock.seconds()
        lane = await self._outbox.state(identity.did)
        if lane.full or (self._for_inbox and not lane.inbox_open):
            return
        resumed = self._unfinished is not None
        if self._unfinished is None:
            if (checkpoint := lane.checkpoint) is None:
                # Opening the lane failed at the start. Left unopened, it would reach back for ever.
                checkpoint = self._created_at
                await self._outbox.open_for_webhook(identity.did, checkpoint)
            since = min(checkpoint, now) - OVERLAP_SECONDS
            network = identity.runtime.network
            self._unfinished = Sweep(self._outbox, network, identity.did, since, now)
        sweep = self._unfinished

        # Each page is a call of its own, so no deadline bounds the whole.
        for _ in range(MAX_PAGES):
            if sweep.complete:
                break
            await sweep.read(await self._page(sweep.cursor))
        if not sweep.complete:
            reason = f"The notifications go on past {MAX_PAGES} pages; the next sweep reads on."
            raise CallError(Code.upstream_unavailable, reason)
        intake = await sweep.accept(self._clock.seconds())
        self._unfinished = None
        if not (resumed or intake.refused or sweep.overflowed):
            self._swept_at = self._clock.seconds()
        if sweep.unreadable:
            self._log.warn(
                "{count} notifications for {name} could not be read, and were left out.",
                count=sweep.unreadable,
                name=identity.name,
            )
        if intake.grown:
            self._arrived()

    async def _page(self, cursor: str | None) -> Json:
        def read(limit: int) -> Deferred[Json]:
            method = "notification.listNotifications"
            return self._identity.run(
                Caller("poller"),
                lambda call: call.query(method, limit=limit, reasons=REASONS, cursor=cursor),
            )

        *larger, smallest = _PAGE_SIZES
        for limit in larger:
            with suppress(Unreadable):
                return await read(limit)
        return await read(smallest)
