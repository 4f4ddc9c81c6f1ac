"""One pass through an account's notifications, from the newest back to its checkpoint."""

from collections import deque

from attrs import define, field

from at_mcp.errors import Unreadable
from at_mcp.inbound.events import REASONS, notification_event
from at_mcp.network import Network
from at_mcp.store.outbox import Event, Intake, Outbox
from at_mcp.syntax import Json, is_at_uri, parse_time


@define
class Sweep:
    """Feed it the page at `cursor` until it is `complete`; only then can it be accepted."""

    _outbox: Outbox
    _network: Network
    _did: str
    _since: float
    # The checkpoint may not pass the sweep's start, nor an event that it had to let go.
    _ceiling: float
    cursor: str | None = field(default=None, init=False)
    complete: bool = field(default=False, init=False)
    overflowed: bool = field(default=False, init=False)
    unreadable: int = field(default=0, init=False)
    _cursors: set[str] = field(factory=set, init=False)
    _newest: float = field(default=0, init=False)
    # Newest first, and never much more than a lane can hold.
    _found: deque[Event] = field(factory=deque, init=False)
    _bytes: int = field(default=0, init=False)

    async def read(self, page: Json) -> None:
        if not isinstance(items := page.get("notifications"), list):
            raise Unreadable("The service's page of notifications could not be read.")
        dated = [(at, item) for item in items if (at := _time_of(item)) is not None]
        recent = [(at, item) for at, item in dated if at >= self._since]
        wanted = [(at, item) for at, item in recent if item.get("reason") in REASONS]
        uris = [item["uri"] for _, item in wanted]
        unseen = await self._outbox.unseen(self._did, uris) if uris else set()
        self.unreadable += len(items) - len(dated)
        for at, item in wanted:
            self._newest = max(self._newest, at)
            if item["uri"] in unseen:
                self._keep(item, at)

        cursor = page.get("cursor")
        # An empty page is no end: the service filters each page after it has cut it.
        passed = bool(dated) and not recent
        if passed or not cursor or not isinstance(cursor, str) or cursor in self._cursors:
            self.complete = True
        else:
            self._cursors.add(cursor)
            self.cursor = cursor

    async def accept(self, now: float) -> Intake:
        # The service's own time, so that a service which is hours behind is not overtaken.
        checkpoint = min(self._newest, self._ceiling)
        events = sorted(self._found, key=lambda event: event.at, reverse=True)[::-1]
        return await self._outbox.accept_sweep(self._did, events, checkpoint, now)

    def _keep(self, item: Json, at: float) -> None:
        try:
            event = notification_event(self._network, self._did, item, at)
        except Unreadable:
            self.unreadable += 1
            return
        self._found.append(event)
        self._bytes += len(event.body)
        while (
            len(self._found) > self._outbox.max_events + 1
            or self._bytes - len(self._found[0].body) > self._outbox.lane_bytes
        ):
            dropped = self._found.popleft()
            self._bytes -= len(dropped.body)
            self._ceiling = min(self._ceiling, dropped.at)
            self.overflowed = True


def _time_of(item: object) -> float | None:
    match item:
        case {"uri": str(uri), "indexedAt": str(time)} if is_at_uri(uri):
            try:
                return parse_time(time)
            except (ValueError, OverflowError):
                pass
    return None
