"""Waiting well: within a deadline, under a keyed lock, in a single flight, or with backoff."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable
from contextlib import asynccontextmanager
from math import sqrt
from typing import Any, Generic, TypeVar

from attrs import define, field
from twisted.internet.defer import Deferred, DeferredList, DeferredLock, ensureDeferred, succeed
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall, deferLater
from twisted.logger import Logger
from twisted.python.failure import Failure

from at_mcp.errors import CallError, Code

T = TypeVar("T")
Pending = Coroutine[Any, Any, T] | Deferred[T]


def phase(number: int) -> float:
    """A fraction of an interval. They start at 0, and stay evenly spread however many are taken."""
    return number * (sqrt(5) - 1) / 2 % 1


class OutOfTime(CallError):
    """A wait was cut short, at its deadline or because the account is stopping."""


@define
class Deadline:
    """The time by which one call answers. Every wait within the call goes through `bound`."""

    clock: IReactorTime
    at: float
    _waits: list[Deferred[Any]] = field(factory=list, init=False)
    _aborted: bool = field(default=False, init=False)

    @classmethod
    def after(cls, clock: IReactorTime, seconds: float) -> "Deadline":
        return cls(clock, clock.seconds() + seconds)

    @property
    def remaining(self) -> float:
        return self.at - self.clock.seconds()

    def check(self, spare: float = 0) -> None:
        if self._aborted or self.remaining <= spare:
            raise self._error()

    async def bound(self, pending: Pending[T], spare: float = 0) -> T:
        """Await `pending`, and cancel it once only `spare` seconds are left."""
        wait = ensureDeferred(pending)
        timer = self.clock.callLater(
            0 if self._aborted else max(self.remaining - spare, 0), wait.cancel
        )
        self._waits.append(wait)
        try:
            return await wait
        except Exception:
            # Libraries wrap cancellation in errors of their own, so ask who cut the wait.
            if self._aborted or not timer.active():
                raise self._error() from None
            raise
        finally:
            self._waits.remove(wait)
            if timer.active():
                timer.cancel()

    async def within(self, seconds: float, pending: Pending[T], spare: float = 0) -> T:
        """As `bound`, but for `seconds` at most."""
        return await self.bound(pending, max(self.remaining - seconds, spare))

    @asynccontextmanager
    async def holding(self, lock: DeferredLock, spare: float = 0) -> AsyncIterator[None]:
        """Hold `lock`, if it comes free while more than `spare` seconds are left."""
        contended = lock.locked
        await self.bound(lock.acquire(), spare)
        try:
            if contended:
                # A release runs the next waiter at once; a long queue would overflow the stack.
                await deferLater(self.clock, 0)
            self.check(spare)
            yield
        finally:
            lock.release()

    def abort(self) -> None:
        """End every wait, now and to come."""
        self._aborted = True
        for wait in list(self._waits):
            wait.cancel()

    def _error(self) -> OutOfTime:
        if self._aborted:
            return OutOfTime(Code.account_runtime_unavailable, "The account is stopping.")
        return OutOfTime(Code.call_deadline_exceeded, "The call ran out of time.", sent=False)


@define
class SingleFlight(Generic[T]):
    """
    Single flight: work that runs once for all who ask meanwhile.

    One who gives up does not cancel it.
    """

    _work: Deferred[None] | None = field(default=None, init=False)
    _waiters: list[Deferred[T]] = field(factory=list, init=False)

    @property
    def running(self) -> bool:
        return bool(self._waiters)

    def join(self, start: Callable[[], Pending[T]]) -> Deferred[T]:
        waiter: Deferred[T] = Deferred()
        self._waiters.append(waiter)
        if len(self._waiters) == 1:
            self._work = ensureDeferred(start()).addBoth(self._finish)
        return waiter

    def cancel(self) -> None:
        if self._work is not None:
            self._work.cancel()

    def _finish(self, outcome: T | Failure) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if isinstance(outcome, Failure):
                waiter.errback(outcome)
            else:
                waiter.callback(outcome)


async def gather(pending: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. When all have ended, raise the first one's error, if any failed."""

    async def one(item: Awaitable[T]) -> T:
        return await item

    if len(items := list(pending)) < 2:
        return [await item for item in items]
    outcomes: list[tuple[bool, Any]] = await DeferredList(
        [ensureDeferred(one(item)) for item in items], consumeErrors=True
    )
    for succeeded, outcome in outcomes:
        if not succeeded:
            outcome.raiseException()
    return [outcome for _, outcome in outcomes]


class Backoff:
    """
    A retry loop with exponential backoff: it repeats `attempt` until that returns None.

    An attempt that failed returns the least number of seconds to pause, which may be 0. One that
    raises is logged and retried too; `fault` says so, naming the `work`, until one does not.
    """

    _log = Logger()

    def __init__(
        self,
        clock: IReactorTime,
        attempt: Callable[[], Awaitable[float | None]],
        shortest: float = 1,
        longest: float = 60,
        work: str = "Background work",
    ) -> None:
        self.fault: str | None = None
        self._clock = clock
        self._work = work
        self._attempt = attempt
        self._shortest = self._pause = shortest
        self._longest = longest
        self._loop: LoopingCall | None = None
        self._ended: Deferred[Any] = succeed(None)

    @property
    def running(self) -> bool:
        return self._loop is not None and self._loop.running

    def start(self) -> None:
        """Attempt now."""
        self.reset()
        self._loop = loop = LoopingCall(lambda: ensureDeferred(self._once()))
        loop.clock = self._clock
        # It fires with the loop, which would then be kept.
        self._ended = loop.start(self._shortest).addCallback(lambda _: None)

    def reset(self) -> None:
        """The attempt in flight has made progress, so its next pause is the shortest."""
        self._pause = self._shortest

    def stop(self) -> Deferred[Any]:
        """Fires once the attempt in flight has ended."""
        if self._loop is not None and self._loop.running:
            self._loop.stop()
        return self._ended

    async def _once(self) -> None:
        # Not an argument: a loop that referred to itself would be left for the garbage collector.
        loop = self._loop
        assert loop is not None
        try:
            least, self.fault = await self._attempt(), None
        except Exception:
            self._log.failure("{work} failed unexpectedly.", work=self._work)
            least, self.fault = 0, f"{self._work} failed unexpectedly; the log has the cause."
        if least is not None:
            loop.interval, self._pause = (
                max(least, self._pause),
                min(2 * self._pause, self._longest),
            )
            # Otherwise the pause is cut to fit a grid that began with the first attempt.
            loop.starttime = self._clock.seconds()
        elif loop.running:
            loop.stop()
            # Each of thousands of idle accounts would keep two.
            self._loop = None


@define
class _CountedLock:
    """One key's lock, and how many hold it or wait for it."""

    lock: DeferredLock = field(factory=DeferredLock)
    users: int = 0


@define
class KeyedLock:
    """A lock for each key, which exists only while someone holds it or waits for it."""

    _locks: dict[Hashable, _CountedLock] = field(factory=dict, init=False)

    @asynccontextmanager
    async def hold(self, deadline: Deadline, key: Hashable) -> AsyncIterator[None]:
        counted = self._locks.setdefault(key, _CountedLock())
        counted.users += 1
        try:
            async with deadline.holding(counted.lock):
                yield
        finally:
            counted.users -= 1
            if not counted.users:
                del self._locks[key]
