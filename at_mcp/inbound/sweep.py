"""
Reading an account's notifications at a cost that follows what is new.

The service lists them newest first, by the time that it files each under: when it was indexed
or, if that is earlier, the date that its author gave it. They are delivered oldest first. So each
queue has a checkpoint, and a backlog of spans that are still to be read, and is in one of three
states:

    level     No backlog. A sweep reads the newest page, one for all the queues that are level,
              and moves their checkpoints. If the page reaches a checkpoint, its events are taken.
              If not, or if they do not fit, the queue is behind.
    behind    It reads the first page of its oldest span. A page that ends the span is taken. Any
              other splits the span in two: the page itself, dropped if nothing on it is new, and
              the older rest. With no span left it is level; at an event that does not fit, held.
    held      It reads nothing until it is half empty, and is then behind again.

A page of a backlog is thus read twice, going down and coming up. Only one is in memory, and each
is saved with the progress that it makes, so a restart repeats nothing.

What is filed before a checkpoint is found in three ways. Any page that is taken gives all that is
new on it. Every few minutes a sweep overlaps the ones before it. And a slow recheck goes through
the last day's posts, over and over.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf

from attrs import Factory, define, evolve, field, frozen
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.call import MAX_PAGES
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.inbound.events import notification_event
from at_mcp.inbound.faults import RecentFault
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, format_time, is_at_uri, parse_time
from at_mcp.store.checkpoints import TICK, Checkpoints, LaneProgress, Recheck, Saved, Step, TimeSpan
from at_mcp.store.events import POSTS, Event, Queue

# A notification can be listed some time after the moment that it is filed under.
OVERLAP_SECONDS = 300
BACKDATED_SECONDS = 24 * 3600
# A few dozen huge posts can make a page too large to read, so a smaller one is tried next.
_PAGE_SIZE, _SMALLER_PAGES = 100, (10, 1)
# Once the newest page has twice had to be smaller, it is tried whole only in so many sweeps.
_WHOLE_PAGE_CYCLE = 100
# Of every ten sweeps, these make a request for the recheck. With the account's labelers and its
# session's renewal, that keeps an idle sweep under 1.5 requests.
_RECHECK_CYCLE, _RECHECK_TURNS = 10, (0, 2, 5, 7)

# Given the reasons, a cursor and a limit, it asks for a page.
FetchPage = Callable[[Sequence[str], str | None, int], Awaitable[Json]]


@frozen
class NotificationPage:
    """
    A page of notifications, oldest first, each with its time.

    It holds all that were filed after `reached`. `again` is the cursor that gives the same page,
    and `onward` the one for what is older.
    """

    items: list[tuple[float, Json]]
    unreadable: int
    reached: float
    again: str | None
    onward: str | None

    @classmethod
    def of(cls, answer: Json, cursor: str | None) -> "NotificationPage":
        if not isinstance(listed := answer.get("notifications"), list):
            raise Unreadable("The service's page of notifications could not be read.")
        items = [(at, item) for item in reversed(listed) if (at := _time_of(item)) is not None]
        items.sort(key=lambda pair: pair[0])
        unreadable, onward = len(listed) - len(items), answer.get("cursor")
        if not onward or not isinstance(onward, str) or onward == cursor:
            return cls(items, unreadable, -inf, cursor, None)
        # An empty page is no end: the service filters each page after it has cut it.
        if (reached := _cursor_time(onward)) is None:
            return cls(items, unreadable, items[0][0] if items else inf, cursor, onward)
        # Its own cursor would skip the rest of the millisecond in which the page was cut.
        if reached + 1.5 * TICK < (_cursor_time(cursor) or inf):
            onward = format_time(reached + TICK)
        if cursor is None and items:
            cursor = format_time(items[-1][0] + TICK)
        return cls(items, unreadable, reached, cursor, onward)

    @property
    def newest(self) -> float:
        """A time that the service has got to, even if it is hours behind ours."""
        if self.items:
            return self.items[-1][0]
        return self.reached if self.reached < inf else -inf


@define
class Sweeper:
    """
    The reader of one account's notifications, which saves the new ones to its lane.

    `arrived` is called when it adds events. `fault` says that a notification lost its content
    through a bug of ours. `lead` gives how far our clock is ahead of the service's.
    """

    _store: Checkpoints
    _network: Network
    _clock: IReactorTime
    _did: str
    _name: str
    _request: FetchPage
    _arrived: Callable[[], object]
    _lead: Callable[[], float]
    fault: RecentFault = field(
        default=Factory(lambda self: RecentFault(self._clock), takes_self=True), init=False
    )
    _newest_sizes: tuple[int, int] = field(default=(_PAGE_SIZE, _PAGE_SIZE), init=False)
    # The recheck gives up a turn for each page that it asked for and could not read.
    _turns_owed: int = field(default=0, init=False)
    _log = Logger()

    async def read_newest(self, lane: LaneProgress, queues: Sequence[Queue]) -> LaneProgress:
        """Read the newest page for these level queues and, in its turn, a page of the recheck."""
        now = self._clock.seconds()
        reasons = [kind for queue in queues for kind in queue.value]
        size = max(self._newest_sizes) if lane.sweeps % _WHOLE_PAGE_CYCLE else _PAGE_SIZE
        page, size = await self._largest(reasons, None, size)
        self._newest_sizes = self._newest_sizes[1], size
        if not lane.sweeps:
            lane = lane.opened_earlier(self._lead())
        steps = {}
        for queue in queues:
            progress = lane.queues[queue]
            since, overlapped_at = min(progress.checkpoint, now), min(progress.overlapped_at, now)
            overlap = overlapped_at - OVERLAP_SECONDS
            if page.reached <= overlap or now - overlapped_at >= OVERLAP_SECONDS:
                since, overlapped_at = min(since, overlap), now
            steps[queue] = Step(
                TimeSpan(since, page.again),
                checkpoint=min(max(progress.checkpoint, page.newest), now),
                overlapped_at=overlapped_at,
            )
        posts = next((queue for queue in queues if queue is not Queue.reactions), None)
        whole_day = posts is not None and page.reached <= self._horizon(lane)
        lane = (await self._save(lane, page, steps, Recheck(now) if whole_day else None)).progress
        if posts is None or whole_day or lane.sweeps % _RECHECK_CYCLE not in _RECHECK_TURNS:
            return lane
        # On a busy account every sweep falls behind, so the recheck cannot wait for a quiet one.
        lane = await self.read_backlog(lane, posts)
        if lane.queues[posts].oldest is not None:
            return lane
        if self._turns_owed:
            self._turns_owed -= 1
            return lane
        if (recheck := lane.recheck).cursor is None:
            recheck = Recheck(recheck.completed, now, page.onward)
        return await self._recheck(lane, posts, recheck)

    async def read_backlog(self, lane: LaneProgress, queue: Queue) -> LaneProgress:
        """Read until the queue is level or held."""
        held = lane.queues[queue].held
        for _ in range(MAX_PAGES):
            if held or (span := lane.queues[queue].oldest) is None:
                return lane
            page, _ = await self._older(queue, queue.value, span.cursor, _PAGE_SIZE)
            step = Step(TimeSpan(span.since, page.again), from_backlog=True)
            saved = await self._save(lane, page, {queue: step})
            lane = saved.progress
            if saved.refused:
                # A quick consumer may have made room already.
                lane = await self._store.load(self._did, queue is not Queue.all) or lane
                held = lane.queues[queue].held
        reason = f"The notifications go on past {MAX_PAGES} pages; the next sweep reads on."
        raise CallError(Code.upstream_unavailable, reason)

    async def _recheck(self, lane: LaneProgress, queue: Queue, recheck: Recheck) -> LaneProgress:
        # To fill a page the service joins several, and at each join skips the rest of a
        # millisecond. Another limit moves the joins, so that the next pass sees what they hid.
        limit = _PAGE_SIZE - lane.sweeps % 3
        page, size = await self._older(queue, POSTS, recheck.cursor, limit)
        self._turns_owed = _sizes(limit).index(size)
        if page.reached <= self._horizon(lane):
            recheck = Recheck(recheck.began or recheck.completed)
        else:
            recheck = evolve(recheck, cursor=page.onward)
        step = Step(TimeSpan(inf, page.again))
        return (await self._save(lane, page, {queue: step}, recheck)).progress

    def _floor(self, lane: LaneProgress) -> float:
        # The clock may have been ahead when the lane was opened.
        return min(lane.floor, self._clock.seconds() - OVERLAP_SECONDS)

    def _horizon(self, lane: LaneProgress) -> float:
        """The earliest that a post indexed since the last whole recheck is looked for."""
        return max(lane.recheck.completed - BACKDATED_SECONDS - OVERLAP_SECONDS, self._floor(lane))

    async def _save(
        self,
        lane: LaneProgress,
        page: NotificationPage,
        steps: Mapping[Queue, Step],
        recheck: Recheck | None = None,
    ) -> Saved:
        """Take the page's events for each queue whose span it ends, and split the others' spans."""
        floor, horizon = self._floor(lane), self._horizon(lane)
        listed = [
            (queue, at, item)
            for at, item in page.items
            for queue, step in steps.items()
            if at >= max(min(step.read.since, horizon), floor) and item.get("reason") in queue.value
        ]
        uris = [item["uri"] for _, _, item in listed]
        posts = [item["uri"] for queue, _, item in listed if queue is Queue.posts]
        unseen = await self._store.outbox.unseen(self._did, uris, posts) if uris else set()
        new = [(queue, at, item) for queue, at, item in listed if item["uri"] in unseen]
        steps = dict(steps)
        for queue, step in steps.items():
            if page.reached > max(step.read.since, floor):
                remaining = [TimeSpan(step.read.since, page.onward)]
                if any(each is queue for each, _, _ in new):
                    remaining.insert(0, TimeSpan(page.reached, page.again))
                steps[queue] = evolve(step, remaining=remaining)
        taken = [(at, item) for queue, at, item in new if not steps[queue].remaining]
        events = self._events(taken, page.unreadable)
        now, first_floor = self._clock.seconds(), None if lane.sweeps else lane.floor
        saved = await self._store.save(self._did, events, steps, recheck, now, first_floor)
        if saved.grown:
            self._arrived()
        return saved

    def _events(self, items: Iterable[tuple[float, Json]], unreadable: int) -> list[Event]:
        events = []
        for at, item in items:
            try:
                events.append(notification_event(self._network, self._did, item, at))
            except Unreadable:
                unreadable += 1
            except Exception:
                # If a bare one fails too, so does the sweep, and nothing is lost. If not, the
                # cause is in what a stranger wrote, and it arrives without that.
                events.append(notification_event(self._network, self._did, item, at, bare=True))
                if self.fault.text is None:
                    self._log.failure("Reading {uri!r} failed unexpectedly.", uri=item["uri"])
                self.fault.note("A notification came without its content; the log has the cause.")
        if unreadable:
            self._log.warn(
                "{count} notifications for {name} could not be read, and were left out.",
                count=unreadable,
                name=self._name,
            )
        return events

    async def _older(
        self, queue: Queue, reasons: Sequence[str], cursor: str | None, limit: int
    ) -> tuple[NotificationPage, int]:
        try:
            return await self._largest(reasons, cursor, limit)
        except CallError as error:
            # A time is good for ever, but another service's cursor may be what is wrong.
            opaque = cursor is not None and _cursor_time(cursor) is None
            if opaque and error.code in (Code.upstream_rejected, Code.response_unreadable):
                await self._store.forget_cursors(self._did, queue)
            raise

    async def _largest(
        self, reasons: Sequence[str], cursor: str | None, limit: int
    ) -> tuple[NotificationPage, int]:
        """The largest page that can be read, and the size that was asked for."""
        for size in (sizes := _sizes(limit)):
            try:
                answer = await self._request(reasons, cursor, size)
                break
            except Unreadable:
                if size == sizes[-1]:
                    raise
        return NotificationPage.of(answer, cursor), size


def _sizes(limit: int) -> list[int]:
    return [limit, *(size for size in _SMALLER_PAGES if size < limit)]


def _cursor_time(cursor: str | None) -> float | None:
    """Bluesky's cursor is a time, though the lexicon does not promise it."""
    if cursor is not None and "T" in cursor:
        with suppress(ValueError, OverflowError):
            return parse_time(cursor)
    return None


def _time_of(item: object) -> float | None:
    match item:
        case {"uri": str(uri), "indexedAt": str(time)} if is_at_uri(uri):
            with suppress(ValueError, OverflowError):
                return parse_time(time)
    return None
