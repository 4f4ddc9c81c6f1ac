"""One connection to Jetstream: connecting again, matching its frames, and saving its position."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

from attrs import define
from twisted.application.service import Service
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.interfaces import IDelayedCall
from twisted.logger import Logger
from twisted.python.failure import Failure

from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.errors import Unreadable
from at_mcp.inbound.events import COLLECTIONS, OWN, StreamedCommit
from at_mcp.inbound.faults import RecentFault
from at_mcp.inbound.frames import (
    Frame,
    Gap,
    Notice,
    decode,
    only_concerns_others,
    says_too_old,
    subscribe_url,
    wire_for,
)
from at_mcp.inbound.webhooks import uses_inbox
from at_mcp.protocol.syntax import format_time, is_tid, parse_time, tid_time
from at_mcp.social.fields import string
from at_mcp.store.database import StateUnavailable
from at_mcp.store.outbox import SEEN_SECONDS
from at_mcp.store.stream import EnqueueResult, Streamed, StreamPosition, StreamProgress
from at_mcp.util.deferreds import Backoff
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.websocket import Disconnected, listen

_SAVE_SECONDS = 1
# Of the frames that concern none of our accounts, one is decoded this often, for its position.
_SAMPLE_SECONDS = 0.1
_LONGEST_PAUSE = 30
# A reload stops an account before it starts it again, and the stream does not wait for that.
# This counts from the reload's end, since the next may bring the account back.
_LINGER_SECONDS = 2 * CALL_SECONDS
# A bug that every frame meets would otherwise be logged hundreds of times a second.
_FAULT_LOG_SECONDS = 60
_FAILED = "Jetstream failed unexpectedly; the log has the cause."


@define(eq=False)
class StreamSubscription(Service):
    """
    An account's subscription to the stream, as a service beneath that account.

    It lingers after it stops, so that a reload loses no event.
    """

    _subscriptions: dict[str, "StreamSubscription"]
    identity: IdentityService
    arrived: Callable[[], object]
    _started: Callable[[str], object]
    _settled: Callable[[], Awaitable[object]]
    until: float = inf

    @property
    def for_inbox(self) -> bool:
        return uses_inbox(self.identity.runtime.settings, self.identity.account)

    def startService(self) -> None:
        super().startService()
        self._subscriptions[self.identity.did] = self
        self._started(self.identity.did)

    def stopService(self) -> None:
        super().stopService()
        ensureDeferred(self._lapse())

    async def _lapse(self) -> None:
        linger: float = 0
        if not self.identity.disconnected:
            await self._settled()
            linger = _LINGER_SECONDS
        self.until = self.identity.runtime.clock.seconds() + linger


class Follower(Service):
    """
    A connection to Jetstream that collects for `subscriptions`, and reconnects with backoff.

    A subclass says where it starts, and how a batch is saved.
    """

    _log = Logger()

    def __init__(
        self,
        reactor: Any,
        runtime: Runtime,
        route: Route,
        store: StreamProgress,
        url: str,
        subscriptions: dict[str, StreamSubscription],
    ) -> None:
        self.connected = False
        self.skipped = 0
        self._reactor, self._runtime, self._route = reactor, runtime, route
        self._clock, self._network = runtime.clock, runtime.network
        self._store = store
        self._url, self._wire = url, wire_for(url)
        self._subscriptions = subscriptions
        self._backoff = Backoff(self._clock, self._attempt, longest=_LONGEST_PAUSE)
        self._connection: Deferred[Any] | None = None
        self._next_save: IDelayedCall | None = None
        self._batch: list[Streamed] = []
        self._position: StreamPosition | None = None
        self._heard_at = -inf
        self._cursor_refused = False
        self._trouble: str | None = None
        self._gap: str | None = None
        self._fault = RecentFault(self._clock)
        self._fault_logged_at = -inf

    @property
    def problems(self) -> list[str]:
        return [each for each in (self._trouble, self._gap, self._fault.text) if each]

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        stopped = self._backoff.stop()
        self._hang_up()
        return stopped

    async def _run(self) -> bool:
        """Follow for a while, if there is reason to. False if there will be none again."""
        raise NotImplementedError

    async def _accept(self, batch: list[Streamed], position: StreamPosition) -> EnqueueResult:
        raise NotImplementedError

    def _ends(self, result: EnqueueResult) -> bool:
        """Whether the connection has done what it can."""
        return False

    def _subscription(self, did: str) -> StreamSubscription | None:
        subscription = self._subscriptions.get(did)
        return subscription if subscription and self._clock.seconds() < subscription.until else None

    async def _attempt(self) -> float | None:
        try:
            if not await self._run():
                return None
        except StateUnavailable as problem:
            self._report(problem.reason)
        except Exception:
            self._log.failure("Jetstream failed unexpectedly.")
            self._trouble = _FAILED
        finally:
            self._hang_up()
        return 0

    async def _follow(self, cursor: int | None) -> None:
        if not self.running:
            return
        began, saved = self._clock.seconds(), self._position
        url = subscribe_url(self._url, [self._network.nsid(each) for each in COLLECTIONS], cursor)
        listening = listen(
            self._reactor,
            self._clock,
            self._route,
            url,
            self._wire.subprotocols,
            self._opened,
            self._received,
        )
        self._connection = connection = ensureDeferred(listening)
        connection.addErrback(self._ended, cursor)
        while not connection.called or self._batch or self._position != saved:
            if not (connection.called or self._batch):
                await self._rest()
            if self._batch or self._position != saved:
                saved = self._position
                if self._ends(await self._save()):
                    return
        if self._clock.seconds() - began > _LONGEST_PAUSE:
            self._backoff.reset()

    def _resume(self, saved: StreamPosition) -> int:
        """The cursor to connect with."""
        self._batch, self._position, now = [], saved, self._clock.seconds()
        if now - saved.time_us / 1e6 > (self._wire.keeps_seconds or inf):
            self._note_gap()
        usable = saved.url == self._url and not self._cursor_refused
        return saved.cursor if usable else saved.time_us

    async def _rest(self) -> None:
        due: Deferred[None] = Deferred()
        self._next_save = self._clock.callLater(_SAVE_SECONDS, due.callback, None)
        await due

    def _hurry(self) -> None:
        next_save, self._next_save = self._next_save, None
        if next_save is not None and next_save.active():
            next_save.reset(0)

    async def _save(self) -> EnqueueResult:
        assert self._position is not None
        batch, self._batch = self._batch, []
        result = await self._accept(batch, self._position)
        for did in result.grown:
            self._subscriptions[did].arrived()
        if result.grown:
            self._backoff.reset()
        self._cursor_refused = False
        return result

    def _opened(self) -> None:
        self.connected, self._trouble = True, None
        self._heard_at = self._clock.seconds()

    def _received(self, data: bytes) -> None:
        now = self._clock.seconds()
        sampled = 0 <= now - self._heard_at < _SAMPLE_SECONDS
        if sampled and only_concerns_others(data, self._subscriptions.keys()):
            return
        with self._surviving():
            self._read(data, now)

    def _read(self, data: bytes, now: float) -> None:
        match decode(self._wire, data):
            case Frame() as frame:
                self._heard_at = now
                self._position = StreamPosition(self._url, frame.cursor, frame.time_us)
                if frame.commit is not None:
                    self._match(frame)
            case Gap():
                self._note_gap()
            case Notice(name, is_error=True):
                self._report(f"Jetstream ended the stream with {excerpt(name)}.")
            case None:
                self.skipped += 1

    def _match(self, frame: Frame) -> None:
        if (commit := StreamedCommit.read(self._network, frame)) is None:
            return
        for did, reasons in commit.addressed().items():
            subscription = self._subscription(did)
            if (
                subscription is None
                or (subscription.for_inbox and OWN in reasons)
                or _is_old(commit)
            ):
                continue
            before = StreamPosition(self._url, frame.cursor - 1, frame.time_us - 1)
            with self._surviving():
                self._batch.append(
                    Streamed(commit.event(did, reasons), before, subscription.for_inbox)
                )
                self._hurry()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Anyone can write any record, and none may stop the stream or cost another's event."""
        try:
            yield
        except Unreadable:
            self.skipped += 1
        except Exception:
            self._fault.note("An event was left out unexpectedly; the log has the cause.")
            now = self._clock.seconds()
            if not 0 <= now - self._fault_logged_at < _FAULT_LOG_SECONDS:
                self._fault_logged_at = now
                self._log.failure("Reading an event from Jetstream failed unexpectedly.")

    def _ended(self, failure: Failure, cursor: int | None) -> None:
        self.connected = False
        self._hurry()
        if self._connection is None:
            return
        if not isinstance(cause := failure.value, Disconnected):
            self._log.failure("The connection to Jetstream failed unexpectedly.", failure)
            self._trouble = _FAILED
            return
        self._report(f"Jetstream is not connected: {cause}.")
        if cause.rejection is not None and cursor is not None:
            # A server that refuses its own old cursor still takes a time, and says what it lacks.
            self._cursor_refused = True
            if says_too_old(cause.rejection):
                self._note_gap()

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.cancel()

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            self._log.warn("{trouble}", trouble=trouble)

    def _note_gap(self) -> None:
        assert self._position is not None
        since = format_time(self._position.time_us / 1e6)
        gap = f"The saved cursor was too old for Jetstream: events after {since} may be missing."
        if gap != self._gap:
            self._gap = gap
            self._log.error("{gap}", gap=gap)


def _is_old(commit: StreamedCommit) -> bool:
    """Whether it is too old to deduplicate. A server sends old records again after a resync."""
    sent, made = commit.frame.time_us / 1e6, inf
    with suppress(ValueError, OverflowError):
        made = parse_time(string(commit.record, "createdAt") or "")
    # A record with no date, or one far ahead, would be new for ever. Its key may hold a time.
    key = string(commit.frame.commit, "rkey") or ""
    if commit.record and made - sent > SEEN_SECONDS and is_tid(key):
        made = tid_time(key)
    return sent - made > SEEN_SECONDS
