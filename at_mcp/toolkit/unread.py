"""
Reading only what is unread in a feed: since a time, or since this grant last read it.

Each grant has a read position in each feed. All was read up to its time, `at`. An item is unread
if it is no older than the position's `floor` and its item key is not among those `returned`.

    none       -> caught up  the first read that moves it, if that returns all that is unread
    none       -> gap        the same, if it leaves some. Either starts from `UnreadReader.begins`
    caught up  -> caught up  a read returns all that is unread, and `at` rises to the newest item
    caught up  -> gap        a read stops early. Its item keys are kept, and `at` stays
    gap        -> gap        so does the next, whether it follows the cursor or starts again
    gap        -> caught up  a read reaches the position, and `at` rises to the top of its run

A run is a read from the top of the feed and those that follow its cursors. `floor` trails `at`,
since an item may arrive after the time under which it is listed.

A read moves the position only if `moves_position`, and only after its answer has gone out. So a
lost answer repeats items and skips none.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from math import inf, nextafter
from typing import Annotated, Generic, TypeVar

from attrs import define, evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.protocol.syntax import Json, format_time, is_age, parse_past, parse_time
from at_mcp.social.fields import child, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import Listing, Page
from at_mcp.social.text import Text, identifier, join, lines, say, time_text
from at_mcp.store.positions import Reader, ReadPosition, ReadPositions, ReadProgress
from at_mcp.toolkit.argument_types import MAX_PAGE, PageArguments, arg
from at_mcp.toolkit.paging import (
    Fetch,
    PageCursor,
    cursor_after,
    fetch_page,
    item_key,
    summaries,
    views_in,
)
from at_mcp.util.escaping import excerpt

T = TypeVar("T")
MAX_PAGES_SCANNED = 10
_SPARE_SECONDS = 8


@define(kw_only=True, slots=False)
class UnreadPage(Page[T]):
    """
    A page of a feed that has a read position.

    `new_total` counts from this page on; unless it is exact, there may be more.
    """

    since: str | None = None
    new_total: int | None = None
    new_total_exact: bool | None = None
    read_position: str | None = None


def unread_text(listing: Listing[T], page: UnreadPage[T], arguments: object) -> Text:
    compact = page.style.compact
    position = page.read_position and say(
        "read position: {}", time_text(page.read_position, compact)
    )
    asked = arguments if isinstance(arguments, UnreadArguments) else UnreadArguments()
    if compact and position and page.cursor and asked.since and asked.moves_position:
        position = say("{} (provisional until the last page)", position)
    if page.new_total is None:
        return lines(listing.text(page, arguments), position)
    total = (
        say("{}", page.new_total) if page.new_total_exact else say("at least {}", page.new_total)
    )
    since = page.since and say("since {}", time_text(page.since, compact))
    heading = say("{}: {}", join(" ", [say("New"), listing.noun, since]), total)
    # An age would have moved on by the next page, past the oldest items.
    aged = is_age(asked.since or "")
    again = say("since: {}", identifier(page.since or "")) if aged else say("the same since")
    more = page.cursor and say(
        "More may be new; pass {} with cursor: {}", again, identifier(page.cursor)
    )
    footer = lines(unmoderated_text(page.moderation_unread), more, position)
    return join("\n\n", [heading, listing.items_text(page.items, arguments), footer])


def time_in(source: Json, key: str) -> float | None:
    with suppress(ValueError, OverflowError):
        return parse_time(string(source, key) or "")
    return None


def listed_at(view: object) -> float | None:
    """The time by which the service sorts a feed's item or a notification."""
    if not isinstance(view, dict):
        return None
    if reason := child(view, "reason"):
        return time_in(reason, "indexedAt")
    post = child(view, "post")
    if (indexed := time_in(post or view, "indexedAt")) is None:
        return None
    created = time_in(child(post, "record"), "createdAt")
    return indexed if created is None else min(created, indexed)


@frozen(kw_only=True)
class UnreadArguments(PageArguments):
    """The arguments of a read of a feed that has a read position."""

    since: Annotated[
        str | None, arg("last_read for only the unread, an ISO time, or an age such as 24h.")
    ] = None
    mark_read: Annotated[
        bool | None,
        arg("Move your read position, final at the last page. Default: only with last_read."),
    ] = None

    def __attrs_post_init__(self) -> None:
        try:
            if self.since and not self.since_last_read:
                format_time(parse_past(self.since, now=0))
        except (ValueError, OverflowError):
            given = excerpt(self.since or "")
            problem = f"must be last_read, an ISO 8601 time or an age such as 24h, not {given}"
            raise invalid("since", problem) from None

    @property
    def since_last_read(self) -> bool:
        return re.sub("[-_ ]", "", self.since or "").lower() == "lastread"

    @property
    def moves_position(self) -> bool:
        return self.since_last_read if self.mark_read is None else self.mark_read


@frozen
class _TimedItem:
    """A view with its item key, the time it is listed under, and the page that it came on."""

    view: object
    key: str
    time: float
    page: PageCursor


@define
class UnreadReader(Generic[T]):
    """
    One read of the feed called `name`, whose items the service lists under `key`.

    `begins` finds in an answer the time at which a first position starts. Without it, that
    is the end of the newest page.
    """

    call: Call
    listing: Listing[T]
    arguments: UnreadArguments
    name: str
    fetch: Fetch
    key: str
    begins: Callable[[Json], float] | None = None
    first_answer: Json = field(factory=dict, init=False)

    async def page(self) -> UnreadPage[T]:
        call, arguments = self.call, self.arguments
        if not arguments.since and not arguments.mark_read:
            return await self._plain_page()
        positions = ReadPositions(call.runtime.database)
        reader = Reader(call.did, call.caller.grant.id, self.name)
        saved = await call.deadline.bound(positions.get(reader))
        if arguments.since:
            page, progress = await self._unread_page(saved)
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

    async def _plain_page(self) -> UnreadPage[T]:
        arguments = evolve(self.arguments, cursor=_split(self.arguments.cursor)[1])
        page, self.first_answer = await fetch_page(
            self.call, self.listing, arguments, self.fetch, self.key
        )
        return UnreadPage(**vars(page))

    def _plain_progress(self, page: UnreadPage[T], saved: ReadPosition | None) -> ReadProgress:
        place = PageCursor.parse(self.arguments.limit, _split(self.arguments.cursor)[1])
        entries = self._entries(self.first_answer, place)
        returned = [each for each in entries if each.key not in place.returned][: page.count]
        times = [each.time for each in returned]
        begins_here = saved is None and self.begins is None and not page.left_out
        return ReadProgress(
            {each.key: each.time for each in returned},
            None if self.arguments.cursor else max(times, default=None),
            # The next page may begin with an item of the very same time.
            -inf if begins_here or not page.cursor else nextafter(min(times, default=inf), inf),
        )

    async def _unread_page(self, saved: ReadPosition | None) -> tuple[UnreadPage[T], ReadProgress]:
        arguments = self.arguments
        top, cursor = _split(arguments.cursor)
        place = PageCursor.parse(MAX_PAGE, cursor)
        self.first_answer = await self.fetch(place.limit, place.cursor)
        if arguments.since_last_read:
            read = saved or self._first_position()
        else:
            time = parse_past(arguments.since or "", self.call.now())
            read = ReadPosition(time, nextafter(time, inf))

        entries, beyond = await self._scan(place, read)
        unread = _unread(entries, place, read)
        views = [each.view for each in unread[: arguments.limit]]
        items = await summaries(self.call, self.listing, views, arguments)
        returned, waiting = unread[: len(items)], unread[len(items) :]

        if cursor is None:
            top = max((each.time for each in entries), default=None)
        rest = _place_of(waiting[0], entries, returned, place) if waiting else beyond
        prefix = "" if top is None else f"new~{max(top, 0):.6f}~"
        page = UnreadPage(
            count=len(items),
            items=items,
            cursor=f"{prefix}{rest}" if rest else None,
            left_out=len(unread[: arguments.limit]) - len(items),
            since=_shown(read),
            new_total=len(unread),
            new_total_exact=beyond is None,
        )
        keys = {each.key: each.time for each in returned}
        return page, ReadProgress(keys, top, inf if rest else read.floor)

    async def _scan(
        self, start: PageCursor, read: ReadPosition
    ) -> tuple[list[_TimedItem], PageCursor | None]:
        """Entries down to the position, or else enough for a page and the place after them."""
        place, answer, visited = start, self.first_answer, {start.cursor}
        entries: list[_TimedItem] = []
        while True:
            entries += self._entries(answer, place)
            cursor = cursor_after(answer, place.cursor)
            if cursor is None or cursor in visited or (entries and entries[-1].time < read.floor):
                return entries, None
            place = PageCursor(MAX_PAGE, cursor)
            if (
                len(_unread(entries, start, read)) > self.arguments.limit
                or len(visited) == MAX_PAGES_SCANNED
                or self.call.deadline.remaining < _SPARE_SECONDS
            ):
                return entries, place
            visited.add(cursor)
            answer = await self.fetch(place.limit, cursor)

    def _entries(self, answer: Json, place: PageCursor) -> list[_TimedItem]:
        views = views_in(answer, self.key)
        times = [listed_at(view) for view in views]
        # An item without a time of its own takes that of the one above it.
        time = next((each for each in times if each is not None), self.call.now())
        entries = []
        for view, own in zip(views, times, strict=True):
            time = time if own is None else own
            entries.append(_TimedItem(view, item_key(view), time, place))
        return entries

    def _first_position(self) -> ReadPosition:
        if self.begins is not None:
            return ReadPosition.starting(self.begins(self.first_answer))
        limit = self.arguments.limit
        entries = self._entries(self.first_answer, PageCursor(limit, None))[:limit]
        return ReadPosition.starting(max(min((each.time for each in entries), default=0), 0))


_RUN = re.compile(r"new~([0-9]{1,12}\.[0-9]{1,9})~(.*)", re.DOTALL)


def _split(cursor: str | None) -> tuple[float | None, str | None]:
    """A run of reads from the top of a feed carries the top's time in front of its cursors."""
    run = _RUN.fullmatch(cursor or "")
    return (float(run[1]), run[2]) if run else (None, cursor)


def _unread(entries: list[_TimedItem], start: PageCursor, read: ReadPosition) -> list[_TimedItem]:
    distinct: dict[str, _TimedItem] = {}
    for each in entries:
        if each.time >= read.floor and not (
            each.key in read.returned or each.key in start.returned
        ):
            distinct.setdefault(each.key, each)
    return list(distinct.values())


def _place_of(
    waiting: _TimedItem, entries: list[_TimedItem], returned: list[_TimedItem], start: PageCursor
) -> PageCursor:
    keys = start.returned.union(each.key for each in returned)
    on_page = keys.intersection(each.key for each in entries if each.page is waiting.page)
    return PageCursor(waiting.page.limit, waiting.page.cursor, on_page)


def _shown(position: ReadPosition | None) -> str | None:
    return format_time(position.at) if position and position.at > 0 else None
