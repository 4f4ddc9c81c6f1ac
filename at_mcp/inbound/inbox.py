"""The consumer of an account that has no webhook: its agent comes and asks."""

from collections.abc import Collection, Coroutine, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.call import Call
from at_mcp.accounts.message_access import has_message_access
from at_mcp.errors import CallError
from at_mcp.inbound.chat_poller import ChatPoller
from at_mcp.inbound.faults import RecentFault
from at_mcp.inbound.poller import Poller
from at_mcp.store.checkpoints import Checkpoints
from at_mcp.store.events import MESSAGE, Queue
from at_mcp.store.inbox import InboxNotes
from at_mcp.store.outbox import Selection
from at_mcp.util.deferreds import OutOfTime

LOOK_BACK_SECONDS = 24 * 3600
_SWEEP_WHILE_WAITING_SECONDS = 3
_TOO_SHORT_TO_WAIT = 0.01
# Kept back from the call's deadline, to read what came before each event.
_SPARE_SECONDS = 4
# How long a call that has events to show waits for a backlog of reactions.
_REACTIONS_SECONDS = 1
# How long a call that wants other kinds too waits for the chat service.
_MESSAGES_SECONDS = 2


class Inbox(Service):
    """
    One account's inbox, which get_inbox reads and ack_inbox empties.

    `fault` says that showing an event has failed through a bug of ours.
    """

    name = "inbox"
    _log = Logger()

    def __init__(
        self, store: Checkpoints, poller: Poller, chat: ChatPoller, clock: IReactorTime
    ) -> None:
        self.fault = RecentFault(clock)
        self._poller, self._chat = poller, chat
        self._store, self._outbox = store, store.outbox
        self._waiting: list[Deferred[None]] = []
        # For each call, what fires when the stream next brings an event.
        self._listening: list[Deferred[None]] = []

    def interrupt(self) -> None:
        """The stream has brought an event, so a call that may wait need not see its sweep out."""
        _fire(self._listening)

    def wake(self) -> None:
        _fire(self._waiting)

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
        access = has_message_access(call)
        messages, others = access and (not kinds or MESSAGE in kinds), [*kinds] != [MESSAGE]
        swept, heard, streamed = not others, not messages, False

        async def collect() -> None:
            nonlocal swept, heard
            hearing = ensureDeferred(self._collect_messages(call, others)) if messages else None
            swept = not others or await self._collect(call, kinds)
            heard = hearing is None or await hearing

        while True:
            with _place_in(self._waiting) as arrival, _place_in(self._listening) as news:
                if not wait_seconds:
                    await collect()
                elif not streamed:
                    await _until(news, collect())
                cut_short = streamed or news.called
                deadline.check()
                found = await self._outbox.select(call.did, limit, kinds, access)
                over = deadline.remaining < spare + _TOO_SHORT_TO_WAIT
                if found.events or over or call.caller.gone:
                    break
                if cut_short:
                    # The stream's event was of another kind.
                    streamed = False
                    continue
                with suppress(OutOfTime):
                    await deadline.within(_SWEEP_WHILE_WAITING_SECONDS, arrival, spare)
                deadline.check()
                streamed = news.called
        problem = self._poller.hindrance(swept, _has_reactions(kinds)) if others else None
        unheard = self._chat.problem if messages else None
        if not found.events and (cause := problem if others else unheard):
            raise cause.with_traceback(None)
        notes = [
            problem and f"Newer events could not be collected. {problem.reason}",
            not (problem or swept) and "Newer events are still being collected.",
            unheard and unheard.reason,
            not (unheard or heard) and "Newer messages are still being collected.",
        ]
        return found, " ".join(note for note in notes if note) or None

    async def acknowledge(self, call: Call, ids: list[str]) -> int:
        """Returns how many are still pending."""
        ids = await InboxNotes(call.runtime.database).unfolded(ids)
        queues = [Queue.all, Queue.messages] if has_message_access(call) else [Queue.all]
        _, pending = await self._outbox.take(call.did, 0, ids, queues)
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

    async def _collect_messages(self, call: Call, briefly: bool) -> bool:
        """False if it goes on past the time that this call can give it."""
        patience = _MESSAGES_SECONDS if briefly else inf
        try:
            await call.deadline.within(patience, self._chat.refresh(), _SPARE_SECONDS)
        except CallError:
            return False
        return True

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


@contextmanager
def _place_in(waiters: list[Deferred[None]]) -> Iterator[Deferred[None]]:
    waiters.append(waiter := Deferred[None]())
    try:
        yield waiter
    finally:
        waiters.remove(waiter)


def _fire(waiters: list[Deferred[None]]) -> None:
    for waiter in list(waiters):
        if not waiter.called:
            waiter.callback(None)


async def _until(news: Deferred[None], work: Coroutine[Any, Any, None]) -> None:
    """Do `work`, or give it up when `news` comes."""
    working = ensureDeferred(work)
    news.addCallback(lambda _: working.cancel())
    try:
        await working
    except CancelledError:
        if not news.called:
            raise


def _has_reactions(kinds: Collection[str]) -> bool:
    return not kinds or any(map(Queue.reactions.holds, kinds))
