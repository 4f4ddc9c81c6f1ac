"""The consumer of an account that has no webhook: its agent comes and asks."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from math import inf

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError
from at_mcp.inbound.faults import RecentFault
from at_mcp.inbound.poller import Poller
from at_mcp.store.checkpoints import Checkpoints
from at_mcp.store.inbox import InboxNotes
from at_mcp.store.outbox import Queue, Selection
from at_mcp.util.deferreds import OutOfTime

LOOK_BACK_SECONDS = 24 * 3600
_SWEEP_WHILE_WAITING_SECONDS = 3
_TOO_SHORT_TO_WAIT = 0.01
# Kept back from the call's deadline, to read what came before each event.
_SPARE_SECONDS = 4
# How long a call that has events to show waits for a backlog of reactions.
_REACTIONS_SECONDS = 1


class Inbox(Service):
    """
    One account's inbox, which get_inbox reads and ack_inbox empties.

    `fault` says that showing an event has failed through a bug of ours.
    """

    name = "inbox"
    _log = Logger()

    def __init__(self, store: Checkpoints, poller: Poller, clock: IReactorTime) -> None:
        self.fault = RecentFault(clock)
        self._poller = poller
        self._store, self._outbox = store, store.outbox
        self._waiting: list[Deferred[None]] = []

    def wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            waiter.callback(None)

    async def read(
        self, call: Call, limit: int, kinds: Collection[str], wait_seconds: float
    ) -> tuple[Selection, str | None]:
        """
        Some events, and a note if there may be others that are not counted yet.

        An empty inbox that could not be swept raises the reason.
        """
        deadline, now = call.deadline, call.now()
        # What is left of the deadline when the wait is over.
        spare = max(deadline.remaining - wait_seconds, _SPARE_SECONDS)
        name = call.identity.account.id
        await self._store.open_inbox(call.did, name, now - LOOK_BACK_SECONDS, now)
        while True:
            arrival: Deferred[None] = Deferred()
            self._waiting.append(arrival)
            try:
                swept = await self._collect(call, kinds)
                found = await self._outbox.select(call.did, limit, kinds)
                over = deadline.remaining < spare + _TOO_SHORT_TO_WAIT
                if found.events or over or call.caller.gone:
                    break
                with suppress(OutOfTime):
                    await deadline.within(_SWEEP_WHILE_WAITING_SECONDS, arrival, spare)
                deadline.check()
            finally:
                if arrival in self._waiting:
                    self._waiting.remove(arrival)
        if (problem := self._poller.hindrance(swept, _has_reactions(kinds))) is None:
            return found, None if swept else "Newer events are still being collected."
        if not found.events:
            raise problem.with_traceback(None)
        return found, f"Newer events could not be collected. {problem.reason}"

    async def acknowledge(self, call: Call, ids: list[str]) -> int:
        """Returns how many are still pending."""
        ids = await InboxNotes(call.runtime.database).unfolded(ids)
        _, pending = await self._outbox.take(call.did, 0, ids)
        return pending

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """For a step whose failure must not keep the other events from the agent."""
        try:
            yield
        except CallError:
            pass
        except Exception:
            self._log.failure("Showing an inbox's event failed unexpectedly.")
            self.fault.note("An event could not be shown in full; the log has the cause.")

    async def _collect(self, call: Call, kinds: Collection[str]) -> bool:
        """False if it goes on past the time that this call can give it."""
        poller, deadline = self._poller, call.deadline
        try:
            await deadline.bound(poller.refresh(), _SPARE_SECONDS)
            if _has_reactions(kinds) and poller.reactions_behind:
                some = (await self._outbox.select(call.did, 0, kinds)).matching
                patience = _REACTIONS_SECONDS if some else inf
                await deadline.within(patience, poller.read_reactions(), _SPARE_SECONDS)
                # While they were behind, the newest page was not read for them.
                if not (await self._outbox.select(call.did, 0, kinds)).behind:
                    await deadline.bound(poller.refresh(), _SPARE_SECONDS)
        except OutOfTime:
            deadline.check()
            return False
        return True


def inbox_of(call: Call) -> Inbox | None:
    """None where the account's events go to a webhook."""
    inbox: Inbox | None = call.identity.namedServices.get(Inbox.name)
    return inbox


def _has_reactions(kinds: Collection[str]) -> bool:
    return not kinds or any(map(Queue.reactions.holds, kinds))
