"""
When an account's notifications are collected; `sweep.py` has how. It never marks one read.

    idle      -> sweeping   on its schedule, when get_inbox asks, or when a webhook has emptied a
                            lane that has a backlog. Those who ask meanwhile share the sweep.
    sweeping  -> idle       once the queue that holds posts is level or held, or a request fails
    sweeping  -> limited    on a 429, and idle again when the service's wait is over

Each request waits for its host's permit. The first of a scheduled sweep waits behind the other
accounts', which is what stretches the interval on a crowded host; any other is urgent. A
scheduled sweep does not even begin until it has a place; `places.py` says why.

An inbox's backlog of reactions is read apart from the sweep that found it, so that however long it
is, the next sweep can bring a new mention.
"""

from collections.abc import Awaitable, Callable, Sequence
from math import inf

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.interfaces import IDelayedCall
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.identity import IdentityService
from at_mcp.errors import CallError, Code
from at_mcp.inbound.faults import RecentFault
from at_mcp.inbound.places import Place
from at_mcp.inbound.sweep import OVERLAP_SECONDS, Sweeper
from at_mcp.inbound.webhooks import uses_inbox
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.store.checkpoints import Checkpoints, LaneProgress
from at_mcp.store.events import Queue
from at_mcp.util.deferreds import SingleFlight

_JUST_NOW_SECONDS = 1


class Poller(Service):
    """
    The service that decides when one account's notifications are swept.

    It sweeps when asked and, given a `phase`, at that fraction of every interval. `arrived` is
    called when events are added.
    """

    name = "poller"
    _log = Logger()

    def __init__(
        self,
        identity: IdentityService,
        store: Checkpoints,
        arrived: Callable[[], object],
        phase: float | None,
    ) -> None:
        runtime = identity.runtime
        self._identity = identity
        self._clock = runtime.clock
        self._store = store
        self._sweeper = Sweeper(
            store,
            runtime.network,
            runtime.clock,
            identity.did,
            identity.account.id,
            self._request,
            arrived,
            lambda: identity.session.limits.clock_lead,
        )
        self._phase = phase
        self._for_inbox = uses_inbox(runtime.settings, identity.account)
        self._interval = runtime.settings.notifications_interval_seconds
        self._loop = LoopingCall(self._fall_due)
        self._loop.clock = self._clock
        self._first: IDelayedCall | None = None
        self._sweeping: SingleFlight[None] = SingleFlight()
        self._reading_reactions: SingleFlight[None] = SingleFlight()
        self._problems: dict[str, CallError | None] = {}
        self._last_request_failure: CallError | None = None
        self._last_failure = RecentFault(self._clock)
        self._created_at = self._clock.seconds()
        self._limited_until = self._newest_asked_at = -inf
        # When the newest page was last read for each queue.
        self._swept_at: dict[Queue, float] = {}
        # The queues that had a backlog when they were last looked at.
        self._behind: set[Queue] = set()
        self._permits: list[Deferred[None]] = []
        # When a scheduled sweep that has yet to make a request was due, and the last one's delay.
        self._due_at: float | None = None
        self._delay = 0.0
        self._place = Place(identity, self.name)

    @property
    def problem(self) -> CallError | None:
        """Why the last sweep failed."""
        return next(filter(None, self._problems.values()), None)

    def hindrance(self, ended: bool, reactions: bool) -> CallError | None:
        """Why posts, or `reactions` too, are not collected. A sweep may not have `ended` yet."""
        if not ended:
            return self._last_request_failure
        return self.problem if reactions else self._problems.get("sweep")

    @property
    def fault(self) -> str | None:
        return self._sweeper.fault.text

    @property
    def scheduled(self) -> bool:
        return self._phase is not None

    @property
    def tried(self) -> bool:
        return "sweep" in self._problems

    @property
    def complaint(self) -> str | None:
        """`problem`, for a status. With no schedule, there may never be a sweep to clear it."""
        if self.problem is None:
            return None
        return self.problem.reason if self.scheduled else self._last_failure.text

    @property
    def stretched_interval(self) -> int | None:
        """The seconds between sweeps, if a crowded or slow host makes them more than were set."""
        waiting = 0 if self._due_at is None else self._clock.seconds() - self._due_at
        missed = int(max(self._delay, waiting) // self._interval)
        return (missed + 1) * self._interval if missed else None

    @property
    def reactions_behind(self) -> bool:
        return Queue.reactions in self._behind

    def startService(self) -> None:
        super().startService()
        if self._phase is not None:
            interval = self._interval
            self._first = self._clock.callLater(self._phase * interval, self._loop.start, interval)

    def stopService(self) -> Deferred[object]:
        super().stopService()
        if self._first is not None and self._first.active():
            self._first.cancel()
        if self._loop.running:
            self._loop.stop()
        self._leave_queue()
        return DeferredList([self.sweep(), self.read_reactions()]).addCallback(lambda _: None)

    def sweep(self, max_age: float = 0) -> Deferred[None]:
        """
        Fires when a sweep has ended, well or not. Cancelling it leaves the sweep running.

        The newest page is not read again within `max_age` seconds.
        """
        return self._sweeping.join(lambda: self._attempt("sweep", lambda: self._sweep(max_age)))

    async def refresh(self) -> None:
        """A sweep that get_inbox asks for."""
        asked_at, joined = self._clock.seconds(), self._sweeping.running
        sweeping = self.sweep(_JUST_NOW_SECONDS)
        if self._due_at is not None:
            self._due_at = None
            self._leave_queue()
        await sweeping
        if joined and self._problems.get("sweep") is None:
            # That one may have read the newest page long before.
            await self.sweep(self._clock.seconds() - asked_at + _JUST_NOW_SECONDS)

    def refill(self) -> None:
        """A webhook has emptied the lane, and need not wait for the schedule to get its backlog."""
        if self._behind and self.problem is None and not self._place.awaited:
            self.sweep(_JUST_NOW_SECONDS)

    def read_reactions(self) -> Deferred[None]:
        """Fires when an inbox's reactions are level or held, or reading them has failed."""
        return self._reading_reactions.join(lambda: self._attempt("reactions", self._reactions))

    def _fall_due(self) -> Deferred[None]:
        # One that is running already has been asked for, or has had its first permit.
        if self._sweeping.running:
            return self.sweep()
        self._due_at = self._clock.seconds()
        return self._place.run(self.sweep).addCallback(self._no_longer_due)

    def _no_longer_due(self, _: None) -> None:
        self._due_at = None

    async def _attempt(self, job: str, work: Callable[[], Awaitable[None]]) -> None:
        if not self.running or self._clock.seconds() < self._limited_until:
            return
        name, problem = self._identity.name, None
        try:
            await work()
        except CallError as error:
            problem = error
            if error.code is Code.upstream_rate_limited:
                self._limited_until = self._clock.seconds() + error.details["retry_after"]
        except Exception:
            self._log.failure("Collecting for {name} failed unexpectedly.", name=name)
            reason = "Collecting failed unexpectedly; the log has the cause."
            problem = CallError(Code.failed, reason)
        if problem and self.running and problem.code is not (self.problem and self.problem.code):
            self._log.warn("Collecting for {name} failed. {why}", name=name, why=problem.reason)
        if problem:
            self._last_failure.note(problem.reason)
        self._problems[job] = problem

    async def _sweep(self, max_age: float) -> None:
        if (lane := await self._load()) is None:
            return
        posts = next(iter(lane.queues))
        lane = await self._sweeper.read_backlog(lane, posts)
        now = self._clock.seconds()
        level = [queue for queue, progress in lane.queues.items() if progress.oldest is None]
        if any(not 0 <= now - self._swept_at.get(queue, -inf) < max_age for queue in level):
            lane = await self._sweeper.read_newest(lane, level)
            self._swept_at |= dict.fromkeys(level, self._newest_asked_at)
            if posts in level:
                lane = await self._sweeper.read_backlog(await self._current(lane), posts)
        self._behind = {queue for queue, progress in lane.queues.items() if progress.oldest}
        if self.reactions_behind:
            self.read_reactions()
        else:
            self._problems["reactions"] = None

    async def _reactions(self) -> None:
        if (lane := await self._load()) is not None:
            await self._sweeper.read_backlog(lane, Queue.reactions)

    async def _current(self, lane: LaneProgress) -> LaneProgress:
        """A quick consumer may have made room since a queue was held."""
        held = any(progress.held for progress in lane.queues.values())
        return (held and await self._load()) or lane

    async def _load(self) -> LaneProgress | None:
        """None for an inbox that has never been read."""
        identity, store, began = self._identity, self._store, self._created_at
        lane = await store.load(identity.did, self._for_inbox)
        if lane is None and not self._for_inbox:
            # Opening it failed at the start.
            floor = began - OVERLAP_SECONDS
            await store.open_for_webhook(identity.did, identity.account.id, floor, began)
            lane = await store.load(identity.did, False)
        return lane

    async def _request(self, reasons: Sequence[str], cursor: str | None, limit: int) -> Json:
        """Every request of collection. Each is a call of its own, so no deadline bounds a sweep."""
        await self._wait_for_permit()
        if cursor is None:
            self._newest_asked_at = self._clock.seconds()
        method = Method.appview("notification.listNotifications")
        try:
            with self._place.requesting():
                answer: Json = await self._identity.run(
                    Caller(Grant.trusted("poller"), background=True),
                    lambda call: call.query(method, limit=limit, reasons=reasons, cursor=cursor),
                )
        except CallError as error:
            # A page that is unreadable was answered, and is asked for again in parts.
            self._last_request_failure = None if error.code is Code.response_unreadable else error
            raise
        self._last_request_failure = None
        return answer

    async def _wait_for_permit(self) -> None:
        # With no session to be had, there will be no request.
        while self.running and not self._identity.session.refuses:
            due_at = self._due_at
            permit = self._identity.session.limits.permit(urgent=due_at is None)
            self._permits.append(permit)
            try:
                await permit
            except CancelledError:
                continue
            finally:
                self._permits.remove(permit)
            if due_at is not None:
                self._due_at, self._delay = None, self._clock.seconds() - due_at
            return

    def _leave_queue(self) -> None:
        self._place.leave_queue()
        for permit in list(self._permits):
            permit.cancel()
