"""
A scheduled sweep's wait for one of its host's few places.

However slow the host or this machine, few sweeps are under way, and the rest wait at almost no cost
in memory. Notifications and messages have as many places each, and so as many of the host's
permits. Accounts whose last answer was slow have places apart, where they delay only each other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from attrs import define, field
from twisted.internet.defer import CancelledError, Deferred, DeferredSemaphore, ensureDeferred
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from at_mcp.accounts.identity import IdentityService

_SLOW_SECONDS = 5


@define(eq=False)
class Place:
    """One poller's claim to a place, among those that its host has for that `work`."""

    _identity: IdentityService
    _work: str
    _slow: bool = field(default=False, init=False)
    _turn: Deferred[Any] | None = field(default=None, init=False)
    _held_in: DeferredSemaphore | None = field(default=None, init=False)

    @property
    def awaited(self) -> bool:
        return self._turn is not None

    def run(self, sweep: Callable[[], Deferred[None]]) -> Deferred[None]:
        """Begin `sweep` once there is a place, which it holds until its first request has ended."""
        self._turn = turn = self._identity.session.limits.places[self._work, self._slow].acquire()
        return turn.addBoth(lambda outcome: ensureDeferred(self._begin(outcome, sweep)))

    def leave_queue(self) -> None:
        if self._turn is not None:
            self._turn.cancel()

    @contextmanager
    def requesting(self) -> Iterator[None]:
        """For each of the poller's requests, once it has its permit."""
        clock = self._identity.runtime.clock
        began = clock.seconds()
        try:
            yield
        finally:
            self._slow = clock.seconds() - began > _SLOW_SECONDS
            self._give_up()

    async def _begin(
        self, places: DeferredSemaphore | Failure, sweep: Callable[[], Deferred[None]]
    ) -> None:
        self._turn = None
        if isinstance(places, Failure):
            return
        self._held_in = places
        if places.waiting:
            # A release runs the next waiter at once; a long queue would overflow the stack.
            self._turn = deferLater(self._identity.runtime.clock, 0)
            with suppress(CancelledError):
                await self._turn
            self._turn = None
        try:
            await sweep()
        finally:
            self._give_up()

    def _give_up(self) -> None:
        places, self._held_in = self._held_in, None
        if places is not None:
            places.release()
