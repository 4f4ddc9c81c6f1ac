"""Where collection and delivery join the tree of services, and what an operator can ask of them."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from attrs import asdict
from twisted.application.service import IService, MultiService
from twisted.logger import Logger

from at_mcp.accounts.config import AccountConfig, Callback
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import SetupError
from at_mcp.inbound.chat_poller import ChatPoller
from at_mcp.inbound.inbox import LOOK_BACK_SECONDS, Inbox
from at_mcp.inbound.poller import Poller
from at_mcp.inbound.sweep import OVERLAP_SECONDS
from at_mcp.inbound.webhooks import Lane, MessageLane, check_delivery, uses_inbox, webhook_for
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.chat import ChatPositions
from at_mcp.store.checkpoints import Checkpoints
from at_mcp.store.events import MESSAGE
from at_mcp.store.outbox import EventStatus, LaneState, Outbox
from at_mcp.store.stream import StreamProgress
from at_mcp.util import deferreds
from at_mcp.xrpc.endpoints import Route

if TYPE_CHECKING:
    from at_mcp.inbound.jetstream import Jetstream


class Inbound(MultiService):
    """
    The service that gives each account its collectors and its consumer, and runs the stream.

    Without `background`, nothing is collected or delivered unless a tool asks, or the account
    has a `Callback`.
    """

    name = "inbound"
    _log = Logger()

    def __init__(self, reactor: Any, runtime: Runtime, route: Route, background: bool) -> None:
        super().__init__()
        self.reactor, self.route = reactor, route
        self._runtime = runtime
        self._settings = settings = runtime.settings
        self._background = background
        self._outbox = Outbox(
            runtime.database, settings.inbound_max_events, settings.inbound_max_bytes
        )
        self._checkpoints = Checkpoints(runtime.database, self._outbox)
        self._chat = ChatPositions(runtime.database, self._outbox)
        self._phases = map(deferreds.phase, count())
        self._stream: Jetstream | None = None
        if background and settings.jetstream:
            from at_mcp.inbound import jetstream

            if (url := settings.jetstream_url or runtime.network.jetstream) is None:
                raise SetupError(
                    "AT_MCP_JETSTREAM is on, but the network names no Jetstream. "
                    "Set AT_MCP_JETSTREAM_URL."
                )
            store = StreamProgress(runtime.database, self._outbox, settings.notifications)
            self._stream = jetstream.Jetstream(reactor, runtime, route, store, url)
            self._stream.setServiceParent(self)

    def wait_for(self, settled: Callable[[], Awaitable[object]]) -> None:
        """`settled` returns once no account is being started or stopped."""
        if self._stream is not None:
            self._stream.settled = settled

    def check(self, accounts: list[AccountConfig]) -> None:
        """Raises `SetupError` if these accounts and the settings disagree about delivery."""
        if self._background:
            check_delivery(self._settings, accounts)

    def children(self, identity: IdentityService) -> list[IService]:
        settings, checkpoints = self._settings, self._checkpoints
        background = self._background or isinstance(identity.account.delivery, Callback)
        polls = background and settings.notifications
        phase = next(self._phases) if polls else None
        children: list[IService] = []

        arrived = partial(_wake, identity)
        poller = Poller(identity, checkpoints, arrived, phase)
        if uses_inbox(settings, identity.account):
            chat = ChatPoller(identity, self._chat, arrived, phase, LOOK_BACK_SECONDS)
            children += [poller, chat, Inbox(checkpoints, poller, chat, self._runtime.clock)]
        elif background:
            now = self._runtime.clock.seconds()
            floor = now - OVERLAP_SECONDS if polls else None
            checkpoints.open_for_webhook(identity.did, identity.account.id, floor, now).addErrback(
                lambda failure: self._log.warn("{problem}", problem=failure.value)
            )
            if polls:
                children.append(poller)
            if webhook := webhook_for(settings, identity.account):
                children.append(Lane(identity, self._outbox, webhook, poller.refill))
            if MESSAGE in identity.account.events:
                # No stream brings messages, so they are polled even where nothing else is.
                at = next(self._phases) if phase is None else phase
                children.append(ChatPoller(identity, self._chat, arrived, at, OVERLAP_SECONDS))
                if webhook:
                    children.append(MessageLane(identity, self._outbox, webhook, lambda: None))
        if self._stream is not None:
            children.append(self._stream.subscribe(identity, partial(_streamed, identity)))
        return children

    async def status(self, identity: IdentityService) -> Json:
        return (await self.statuses([identity]))[0]

    async def statuses(self, identities: list[IdentityService]) -> list[Json]:
        dids = [each.did for each in identities]
        lanes = await self._outbox.states(dids, self._settings.jetstream)
        return list(map(self._status, identities, lanes))

    def _status(self, identity: IdentityService, lane: LaneState) -> Json:
        first, now = lane.first, self._runtime.clock.seconds()
        if uses_inbox(self._settings, identity.account):
            consumer = "inbox" if lane.inbox_open else None
        else:
            consumer = "held" if identity.account.delivery is None else "webhook"
        delivery = None
        chat = identity.namedServices.get(ChatPoller.name)
        offered = [each for each in lane.heads if each.kind != MESSAGE or (chat and chat.on)]
        stuck = next((each for each in offered if each.failing_since is not None), None)
        if consumer == "webhook" and stuck and stuck.failing_since is not None:
            delivery = {
                "state": "stalled",
                "reason": stuck.failure,
                "since": format_time(stuck.failing_since),
                "attempts": stuck.attempts,
                "pending": lane.pending,
            }
        poller = identity.namedServices.get(Poller.name)
        webhook = identity.namedServices.get(Lane.name)
        return {
            "consumer": consumer,
            "pending": lane.pending,
            "set_aside": lane.set_aside,
            "oldest_seconds": round(max(now - first.accepted_at, 0), 3) if first else None,
            "full": lane.full,
            "more_upstream": lane.behind,
            "messages": {"pending": lane.messages, "full": lane.messages_held},
            "stretched_interval_seconds": poller and poller.stretched_interval,
            "problem": _problem(identity),
            "collecting": self._collecting(poller) if consumer else True,
            "delivering": webhook and not (delivery or webhook.problem),
            "delivery": delivery,
        }

    def _collecting(self, poller: Poller | None) -> bool | None:
        """False if collection in the background is failing, and None until it has been tried."""
        if poller is not None and poller.scheduled:
            return poller.problem is None if poller.tried else None
        return self._stream is None or self._stream.connected

    def stream_status(self) -> Json | None:
        if (stream := self._stream) is None:
            return None
        lag = stream.lag_seconds
        return {
            "connected": stream.connected,
            "lag_seconds": lag and round(lag, 3),
            "skipped": stream.skipped,
            "paused_by": stream.paused_by,
            "problem": stream.problem,
        }

    async def unclaimed(self, dids: Collection[str]) -> list[Json]:
        """The accounts, other than `dids`, that still have events saved."""
        return [asdict(each) for each in await self._outbox.holders() if each.did not in dids]

    async def discard(self, did: str) -> int:
        return await self._outbox.discard(did)

    async def outbox(self, did: str, limit: int) -> list[Json]:
        """The first `limit` pending events in order, then the first `limit` set aside."""
        return [_listed(entry) for entry in await self._outbox.entries(did, limit)]

    async def retry(self, identity: IdentityService) -> None:
        for lane in _lanes(identity):
            lane.retry()

    async def skip(self, identity: IdentityService, event_id: str) -> bool:
        """Set a pending event aside, so that those behind it move on."""
        if skipped := await self._outbox.set_aside(identity.did, event_id):
            await self.retry(identity)
        return skipped

    async def replay(self, identity: IdentityService, event_id: str) -> bool:
        """Put an event that was set aside at the end of its lane."""
        now = self._runtime.clock.seconds()
        if replayed := await self._outbox.replay(identity.did, event_id, now):
            _wake(identity)
        return replayed


def _lanes(identity: IdentityService) -> list[Lane]:
    return [each for each in identity if isinstance(each, Lane)]


def _wake(identity: IdentityService) -> None:
    for name in (Lane.name, MessageLane.name, Inbox.name):
        if consumer := identity.namedServices.get(name):
            consumer.wake()


def _streamed(identity: IdentityService) -> None:
    if inbox := identity.namedServices.get(Inbox.name):
        inbox.interrupt()
    _wake(identity)


def _problem(identity: IdentityService) -> str | None:
    services, problems = identity.namedServices, []
    if poller := services.get(Poller.name):
        problems += [poller.complaint, poller.fault]
    if chat := services.get(ChatPoller.name):
        problems += chat.complaints
    problems += [lane.problem for lane in _lanes(identity)]
    if inbox := services.get(Inbox.name):
        problems.append(inbox.fault.text)
    return " ".join(dict.fromkeys(filter(None, problems))) or None


def _listed(entry: EventStatus) -> Json:
    return {
        "id": entry.id,
        "state": "set_aside" if entry.set_aside else "pending",
        "kind": entry.kind,
        "uri": entry.uri,
        "author_did": entry.author_did,
        "accepted_at": format_time(entry.accepted_at),
        "attempts": entry.attempts,
        "last_failure": entry.failure,
    }
