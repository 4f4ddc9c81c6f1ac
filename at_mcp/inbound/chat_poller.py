"""
When an account's messages are collected; `chat_log.py` has how. It never marks one read.

It runs beside the poller of notifications and shares only its host's permits, so a chat service
that hangs or refuses holds back nothing else.
"""

from collections.abc import Callable
from math import inf

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred
from twisted.internet.interfaces import IDelayedCall
from twisted.internet.task import LoopingCall
from twisted.logger import Logger

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.message_access import discreetly
from at_mcp.errors import CallError, Code
from at_mcp.inbound.chat_log import ChatLog
from at_mcp.inbound.faults import RecentFault
from at_mcp.inbound.places import Place
from at_mcp.inbound.webhooks import messages_on, uses_inbox
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.store.chat import ChatPosition, ChatPositions
from at_mcp.util.deferreds import SingleFlight

_JUST_NOW_SECONDS = 1
# The chat service's 429 says nothing of when to come back, so the pause doubles between these.
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 900


class ChatPoller(Service):
    """
    The service that decides when one account's chat log is read.

    It reads when asked and, given a `phase`, at that fraction of every interval. The first time,
    it looks back `look_back` seconds. `arrived` is called when there are events to hand over.
    """

    name = "chat poller"
    _log = Logger()

    def __init__(
        self,
        identity: IdentityService,
        store: ChatPositions,
        arrived: Callable[[], object],
        phase: float | None,
        look_back: float,
    ) -> None:
        runtime = identity.runtime
        self.problem: CallError | None = None
        self._identity, self._store = identity, store
        self._phase, self._look_back = phase, look_back
        self._clock, self._settings = runtime.clock, runtime.settings
        self._reader = ChatLog(
            store,
            runtime.network,
            self._clock,
            identity.did,
            identity.account.id,
            self._ask,
            arrived,
            lambda: identity.session.limits.clock_lead,
        )
        self._loop = LoopingCall(self._fall_due)
        self._loop.clock = self._clock
        self._first: IDelayedCall | None = None
        self._sweeping: SingleFlight[None] = SingleFlight()
        self._last_failure = RecentFault(self._clock)
        self._permit: Deferred[None] | None = None
        self._place = Place(identity, self.name)
        self._urgent = False
        self._paused_until = self._began_at = -inf
        self._pause = _FIRST_PAUSE

    @property
    def on(self) -> bool:
        """Limits change while an account runs."""
        return messages_on(self._settings, self._identity.account)

    @property
    def complaints(self) -> list[str | None]:
        """For a status. With no schedule, there may never be a sweep to clear a problem."""
        if not self.on:
            return []
        current = self.problem and (self._phase is not None or self._last_failure.text)
        return [self.problem.reason if self.problem and current else None, self._reader.fault.text]

    def startService(self) -> None:
        super().startService()
        if self._phase is not None and self._settings.network.chat_did:
            interval = self._settings.notifications_interval_seconds
            self._first = self._clock.callLater(self._phase * interval, self._loop.start, interval)
            if self.on:
                # So that the look-back counts from now, however late the first sweep is.
                ensureDeferred(self._open()).addErrback(lambda _: None)

    def stopService(self) -> Deferred[None]:
        super().stopService()
        if self._first is not None and self._first.active():
            self._first.cancel()
        if self._loop.running:
            self._loop.stop()
        self._leave_queue()
        return self.sweep()

    def sweep(self) -> Deferred[None]:
        """Fires when a sweep has ended, well or not. Cancelling it leaves the sweep running."""
        return self._sweeping.join(self._attempt)

    async def refresh(self) -> None:
        """A sweep that get_inbox asks for, which goes ahead of other accounts' scheduled ones."""
        asked_at = self._clock.seconds()
        if self._sweeping.running:
            if not self._urgent:
                self._urgent = True
                self._leave_queue()
            await self.sweep()
        if not -_JUST_NOW_SECONDS < self._began_at - asked_at <= self._clock.seconds() - asked_at:
            self._urgent = True
            await self.sweep()

    def _fall_due(self) -> Deferred[None]:
        if self._sweeping.running or not self.on:
            return self.sweep()
        return self._place.run(self.sweep)

    async def _open(self) -> ChatPosition | None:
        identity, since = self._identity, self._clock.seconds() - self._look_back
        inbox = uses_inbox(self._settings, identity.account)
        return await self._store.open(identity.did, inbox, since)

    async def _attempt(self) -> None:
        try:
            if self.running and self.on and self._clock.seconds() >= self._paused_until:
                if position := await self._open():
                    self._began_at = self._clock.seconds()
                    with discreetly():
                        await self._reader.read(position)
                self.problem, self._pause = None, _FIRST_PAUSE
        except CallError as error:
            self._failed(error)
        except Exception:
            name = self._identity.name
            self._log.failure("Collecting messages for {name} failed unexpectedly.", name=name)
            self._failed(CallError(Code.failed, "The log has the cause."))
        finally:
            self._urgent = False

    def _failed(self, error: CallError) -> None:
        code, pause = error.code, None
        if code is Code.upstream_rate_limited:
            pause = error.details.get("retry_after") or self._pause
            self._paused_until = self._clock.seconds() + pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        # The service's own words stay out, since they may quote a message.
        why = f" {error}" if code is Code.messages_not_permitted else ""
        reason = f"Messages could not be collected ({code.name}).{why}"
        if self.running and code is not (self.problem and self.problem.code):
            self._log.warn("{name}: {reason}", name=self._identity.name, reason=reason)
        advice = "Tell the operator." if why else ""
        self.problem = CallError(code, reason, advice=advice, retry_after=pause)
        self._last_failure.note(reason)

    async def _ask(self, name: str, parameters: Json) -> Json:
        """Each request is a call of its own, so no deadline bounds a sweep."""
        session, method = self._identity.session, Method.chat(f"convo.{name}")
        # With no session to be had, there will be no request.
        while self.running and not session.refuses:
            self._permit = session.limits.permit(self._urgent)
            try:
                await self._permit
                break
            except CancelledError:
                continue
            finally:
                self._permit = None
        with self._place.requesting():
            answer: Json = await self._identity.run(
                Caller(Grant.trusted("poller", messages=True), background=True),
                lambda call: call.query(method, **parameters),
            )
        return answer

    def _leave_queue(self) -> None:
        self._place.leave_queue()
        if self._permit is not None:
            self._permit.cancel()
