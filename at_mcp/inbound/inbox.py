"""The consumer of an account that has no webhook: its agent comes and asks."""

from contextlib import suppress

from attrs import frozen
from twisted.application.service import Service
from twisted.internet.defer import Deferred

from at_mcp.accounts.call import Call
from at_mcp.inbound.poller import OVERLAP_SECONDS, Poller
from at_mcp.store.outbox import Outbox, Parcel
from at_mcp.waiting import OutOfTime

LOOK_BACK_SECONDS = 24 * 3600
_SWEEP_WHILE_WAITING_SECONDS = 3
_TOO_SHORT_TO_WAIT = 0.01
# Kept back from the call's deadline, to read what came before each event.
_SPARE_SECONDS = 4


@frozen
class Contents:
    """`note` says why there may be events that are not counted yet."""

    parcels: list[Parcel]
    pending: int
    note: str | None


class Inbox(Service):
    name = "inbox"

    def __init__(self, outbox: Outbox, poller: Poller) -> None:
        self._poller = poller
        self._outbox = outbox
        self._waiting: list[Deferred[None]] = []

    def wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            waiter.callback(None)

    async def read(self, call: Call, limit: int, wait_seconds: float) -> Contents:
        """The oldest events. An empty inbox that could not be swept raises the reason."""
        deadline = call.deadline
        # What is left of the deadline when the wait is over.
        spare = max(deadline.remaining - wait_seconds, _SPARE_SECONDS)
        since = call.now() - LOOK_BACK_SECONDS + OVERLAP_SECONDS
        await self._outbox.open_inbox(call.did, since)
        while True:
            arrival: Deferred[None] = Deferred()
            self._waiting.append(arrival)
            try:
                swept = await self._sweep(call)
                parcels, pending = await self._outbox.take(call.did, limit)
                if parcels or deadline.remaining < spare + _TOO_SHORT_TO_WAIT or call.caller.gone:
                    break
                with suppress(OutOfTime):
                    await deadline.within(_SWEEP_WHILE_WAITING_SECONDS, arrival, spare)
                deadline.check()
            finally:
                if arrival in self._waiting:
                    self._waiting.remove(arrival)
        if not swept:
            return Contents(parcels, pending, "Newer events are still being collected.")
        if (problem := self._poller.problem) is None:
            return Contents(parcels, pending, None)
        if not parcels:
            raise problem.with_traceback(None)
        return Contents(parcels, pending, f"Newer events could not be collected. {problem.reason}")

    async def acknowledge(self, call: Call, ids: list[str]) -> int:
        """Returns how many are still pending."""
        _, pending = await self._outbox.take(call.did, 0, ids)
        return pending

    async def _sweep(self, call: Call) -> bool:
        try:
            await call.deadline.bound(self._poller.refresh(), _SPARE_SECONDS)
        except OutOfTime:
            call.deadline.check()
            return False
        return True
