"""Reading only what is new in a feed: since a time, or since this grant last read it."""

import re
from collections.abc import Callable
from math import inf, nextafter
from typing import Annotated, Generic, TypeVar

from attrs import define, evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.quoting import excerpt
from at_mcp.store.positions import Position, Positions, Progress, Reader
from at_mcp.syntax import Json, format_time, parse_time
from at_mcp.tools.kinds import MAX_PAGE, PageArguments, about
from at_mcp.tools.reading.paging import (
    Fetch,
    Place,
    cursor_after,
    fetch_page,
    mark,
    summaries,
    views_in,
)
from at_mcp.views.news import NewsPage, listed_at
from at_mcp.views.pages import Listing

T = TypeVar("T")

MAX_PAGES_SCANNED = 10
_SPARE_SECONDS = 8
_RUN = re.compile(r"new~([0-9]{1,12}\.[0-9]{1,9})~(.*)", re.DOTALL)


@frozen(kw_only=True)
class NewsArguments(PageArguments):
    since: Annotated[
        str | None, about("last_read for only what you have not read, or an ISO 8601 time.")
    ] = None
    mark_read: Annotated[
        bool | None, about("Move your read position. Default: only with last_read.")
    ] = None

    def __attrs_post_init__(self) -> None:
        try:
            if self.since and not self.since_last_read:
                format_time(parse_time(self.since))
        except (ValueError, OverflowError):
            problem = f"must be last_read or an ISO 8601 time, not {excerpt(self.since or '')}"
            raise invalid("since", problem) from None

    @property
    def since_last_read(self) -> bool:
        return re.sub("[-_ ]", "", self.since or "").lower() == "lastread"

    @property
    def moves_position(self) -> bool:
        return self.since_last_read if self.mark_read is None else self.mark_read


@frozen
class _Entry:
    view: object
    mark: str
    time: float
    page: Place


@define
class NewsRead(Generic[T]):
    """
    One read of the feed called `name`, whose items the service lists under `key`.

    `begins` finds in an answer the time at which a first position starts. Without it, that
    is the end of the newest page.
    """

    call: Call
    listing: Listing[T]
    arguments: NewsArguments
    name: str
    fetch: Fetch
    key: str
    begins: Callable[[Json], float] | None = None
    first_answer: Json = field(factory=dict, init=False)

    async def page(self) -> NewsPage[T]:
        call, arguments = self.call, self.arguments
        if not arguments.since and not arguments.mark_read:
            return await self._plain_page()
        positions = Positions(call.runtime.database)
        reader = Reader(call.did, call.caller.name, self.name)
        saved = await call.deadline.bound(positions.get(reader))
        if arguments.since:
            page, progress = await self._new_page(saved)
        else:
            page = await self._plain_page()
            progress = self._plain_progress(page, saved)
        position = saved
        if arguments.moves_position:
            start = saved or self._first_position()
            position = start.after(progress)
            call.after_answer(lambda: positions.advance(reader, start, progress))
        page.read_position = _shown(position)
        return page

    async def _plain_page(self) -> NewsPage[T]:
        arguments = evolve(self.arguments, cursor=_split(self.arguments.cursor)[1])
        page, self.first_answer = await fetch_page(
            self.call, self.listing, arguments, self.fetch, self.key
        )
        return NewsPage(**vars(page))

    def _plain_progress(self, page: NewsPage[T], saved: Position | None) -> Progress:
        place = Place.parse(self.arguments.limit, _split(self.arguments.cursor)[1])
        entries = self._entries(self.first_answer, place)
        returned = [each for each in entries if each.mark not in place.returned][: page.count]
        times = [each.time for each in returned]
        begins_here = saved is None and self.begins is None and not page.left_out
        return Progress(
            {each.mark: each.time for each in returned},
            None if self.arguments.cursor else max(times, default=None),
            # The next page may begin with an item of the very same time.
            -inf if begins_here or not page.cursor else nextafter(min(times, default=inf), inf),
        )

    async def _new_page(self, saved: Position | None) -> tuple[NewsPage[T], Progress]:
        arguments = self.arguments
        top, cursor = _split(arguments.cursor)
        place = Place.parse(MAX_PAGE, cursor)
        self.first_answer = await self.fetch(place.limit, place.cursor)
        if arguments.since_last_read:
            read = saved or self._first_position()
        else:
            time = parse_time(arguments.since or "")
            read = Position(time, nextafter(time, inf))

        entries, beyond = await self._scan(place, read)
        new = _new(entries, place, read)
        views = [each.view for each in new[: arguments.limit]]
        items = await summaries(self.call, self.listing, views, arguments)
        returned, waiting = new[: len(items)], new[len(items) :]

        if cursor is None:
            top = max((each.time for each in entries), default=None)
        rest = _place_of(waiting[0], entries, returned, place) if waiting else beyond
        prefix = "" if top is None else f"new~{max(top, 0):.6f}~"
        page = NewsPage(
            count=len(items),
            items=items,
            cursor=f"{prefix}{rest}" if rest else None,
            left_out=len(new[: arguments.limit]) - len(items),
            since=_shown(read),
            new_total=len(new),
            new_total_exact=beyond is None,
        )
        marks = {each.mark: each.time for each in returned}
        return page, Progress(marks, top, inf if rest else read.floor)

    async def _scan(self, start: Place, read: Position) -> tuple[list[_Entry], Place | None]:
        """Entries down to the position, or else enough for a page and the place after them."""
        place, answer, visited = start, self.first_answer, {start.cursor}
        entries: list[_Entry] = []
        while True:
            entries += self._entries(answer, place)
            cursor = cursor_after(answer, place.cursor)
            if cursor is None or cursor in visited or (entries and entries[-1].time < read.floor):
                return entries, None
            place = Place(MAX_PAGE, cursor)
            if (
                len(_new(entries, start, read)) > self.arguments.limit
                or len(visited) == MAX_PAGES_SCANNED
                or self.call.deadline.remaining < _SPARE_SECONDS
            ):
                return entries, place
            visited.add(cursor)
            answer = await self.fetch(place.limit, cursor)

    def _entries(self, answer: Json, place: Place) -> list[_Entry]:
        views = views_in(answer, self.key)
        times = [listed_at(view) for view in views]
        # An item without a time of its own takes that of the one above it.
        time = next((each for each in times if each is not None), self.call.now())
        entries = []
        for view, own in zip(views, times, strict=True):
            time = time if own is None else own
            entries.append(_Entry(view, mark(view), time, place))
        return entries

    def _first_position(self) -> Position:
        if self.begins is not None:
            return Position.starting(self.begins(self.first_answer))
        limit = self.arguments.limit
        entries = self._entries(self.first_answer, Place(limit, None))[:limit]
        return Position.starting(max(min((each.time for each in entries), default=0), 0))


def _split(cursor: str | None) -> tuple[float | None, str | None]:
    """A run of reads from the top of a feed carries the top's time in front of its cursors."""
    run = _RUN.fullmatch(cursor or "")
    return (float(run[1]), run[2]) if run else (None, cursor)


def _new(entries: list[_Entry], start: Place, read: Position) -> list[_Entry]:
    distinct: dict[str, _Entry] = {}
    for each in entries:
        if each.time >= read.floor and not (
            each.mark in read.returned or each.mark in start.returned
        ):
            distinct.setdefault(each.mark, each)
    return list(distinct.values())


def _place_of(
    waiting: _Entry, entries: list[_Entry], returned: list[_Entry], start: Place
) -> Place:
    marks = start.returned.union(each.mark for each in returned)
    on_page = marks.intersection(each.mark for each in entries if each.page is waiting.page)
    return Place(waiting.page.limit, waiting.page.cursor, on_page)


def _shown(position: Position | None) -> str | None:
    return format_time(position.at) if position and position.at > 0 else None
