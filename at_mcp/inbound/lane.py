"""Delivering one account's events to its webhook: in order, one at a time, until accepted."""

from collections.abc import Callable
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.logger import Logger

from at_mcp.accounts.identity import IdentityService
from at_mcp.store.database import StateUnavailable
from at_mcp.store.outbox import Outbox, Parcel
from at_mcp.waiting import Backoff, Deadline, OutOfTime
from at_mcp.xrpc.webhook import NotAccepted, Webhook

DELIVERY_SECONDS = 10


class Lane(Service):
    """
    An idle lane has no timer. It needs no session, so it delivers while a login fails.

    `emptied` is called when it has nothing left. `problem` is a failure that is not the receiver's.
    """

    name = "lane"
    _log = Logger()

    def __init__(
        self,
        identity: IdentityService,
        outbox: Outbox,
        webhook: Webhook,
        emptied: Callable[[], object],
    ) -> None:
        self.problem: str | None = None
        self._emptied = emptied
        self._account = identity.account
        self._runtime = identity.runtime
        self._outbox = outbox
        self._webhook = webhook
        self._backoff = Backoff(self._runtime.clock, self._attempt)
        self._posting: Deadline | None = None
        # Accepted by the receiver, and not yet removed from the outbox.
        self._accepted: list[str] = []
        self._attempting = self._woken = self._hurried = False
        self._last_complaint: str | None = None

    def startService(self) -> None:
        super().startService()
        self.wake()

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        stopped = self._backoff.stop()
        if self._posting is not None:
            self._posting.abort()
        return stopped

    def wake(self) -> None:
        """There is a new event. It does not shorten the pause after a failure."""
        self._woken = True
        if self.running and not self._backoff.running:
            self._backoff.start()

    def retry(self) -> None:
        """Try now, or as soon as the attempt in flight has failed."""
        if self._attempting:
            self._hurried = True
        else:
            self._backoff.stop()
        self.wake()

    async def _attempt(self) -> float | None:
        self._attempting = True
        try:
            drained = await self._drain()
            self.problem = None
            return None if drained else 0
        except StateUnavailable as problem:
            self.problem = problem.reason
            self._complain(problem.reason)
        except Exception:
            self._log.failure("Delivery for {name} failed unexpectedly.", name=self._account.id)
            self.problem = "Delivery failed unexpectedly; the log has the cause."
        finally:
            self._attempting = False
        return 0

    async def _drain(self) -> bool:
        """False if an event was not accepted."""
        while self.running or self._accepted:
            self._woken = self._hurried = False
            parcels, _ = await self._outbox.take(self._account.did, 1, self._accepted)
            delivered, self._accepted = bool(self._accepted), []
            if delivered and not parcels:
                self._emptied()
            if not self.running or not (parcels or self._woken):
                break
            if parcels and not await self._deliver(parcels[0]) and not self._hurried:
                return False
        return True

    async def _deliver(self, parcel: Parcel) -> bool:
        clock = self._runtime.clock
        self._posting = Deadline.after(clock, DELIVERY_SECONDS)
        try:
            await self._posting.bound(
                self._webhook.post(self._runtime.http, parcel.id, parcel.body, clock.seconds())
            )
        except NotAccepted as refusal:
            reason = str(refusal)
        except OutOfTime:
            reason = f"The receiver did not answer within {DELIVERY_SECONDS} seconds."
        else:
            self._accepted, self._last_complaint, self.problem = [parcel.id], None, None
            self._backoff.reset()
            return True
        if self.running:
            self._complain(reason)
            await self._outbox.failed(self._account.did, parcel.id, reason, clock.seconds())
        return False

    def _complain(self, reason: str) -> None:
        if reason != self._last_complaint:
            self._last_complaint = reason
            self._log.warn("Delivery for {name} stalled. {why}", name=self._account.id, why=reason)
