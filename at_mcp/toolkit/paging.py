"""
Paged reads, cut between items to fit a result, with a cursor that skips none of them.

    @Tool.read(text=ACCOUNTS.text)
    async def get_mutes(call: Call, arguments: PageArguments) -> Page[Profile]:
        return await read_page(call, ACCOUNTS, arguments, Method.appview("graph.getMutes"), "mutes")
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable, Iterable
from hashlib import blake2s
from typing import Annotated, Literal, TypeVar

from attrs import define, field, frozen
from twisted.internet.task import deferLater

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, string
from at_mcp.social.pages import ROOM, Item, Listing, Page, ShownItems
from at_mcp.toolkit.argument_types import PageArguments, arg

T = TypeVar("T")
# Reads one page, given a limit and the service's cursor.
Fetch = Callable[[int, str | None], Awaitable[Json]]

Detail = Annotated[
    Literal["full", "brief"],
    arg("brief cuts text, and drops counts, names, your likes and card links."),
]

_KEY_LENGTH = 8
_MIDPAGE = re.compile(rf"rest~([1-9][0-9]?)~((?:[\w-]{{{_KEY_LENGTH}}})*)~(.*)", re.DOTALL)


@frozen(kw_only=True)
class PostPageArguments(PageArguments):
    """The arguments of a read that returns a page of posts."""

    detail: Detail = "full"


@frozen
class PageCursor:
    """
    A page of the service's, and the item keys of what was already returned from it.

    Item keys, unlike an offset, stay right when items come, go or move between two reads.
    """

    limit: int
    cursor: str | None
    returned: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, limit: int, cursor: str | None) -> "PageCursor":
        if not (ours := _MIDPAGE.fullmatch(cursor or "")):
            return cls(limit, cursor)
        item_keys = re.findall("." * _KEY_LENGTH, ours[2])
        return cls(int(ours[1]), ours[3] or None, frozenset(item_keys))

    def __str__(self) -> str:
        return f"rest~{self.limit}~{''.join(sorted(self.returned))}~{self.cursor or ''}"


def item_key(view: object) -> str:
    """A short name for an item, which stays the same as its counts change."""
    name: object = view
    if isinstance(view, dict):
        wrapped = (child(view, key) for key in ("post", "subject", "actor", "list", "starterPack"))
        names = [each.get(key) for each in (view, *wrapped) for key in ("uri", "did", "id")]
        if any(names):
            # Each repost of a post is an item, and so is a group of notifications that grew.
            reposted = child(view, "reason").get("indexedAt")
            name = names, reposted, string(view, "reason"), view.get("count")
    return urlsafe_b64encode(blake2s(ascii(name).encode(), digest_size=6).digest()).decode()


def views_in(answer: Json, key: str) -> list[object]:
    if not isinstance(views := answer.get(key), list):
        raise Unreadable
    return views


def cursor_after(answer: Json, cursor: str | None) -> str | None:
    """A cursor that is empty, or is the one just sent, leads nowhere."""
    following = string(answer, "cursor")
    return following if following and following != cursor else None


async def summaries(
    call: Call, listing: Listing[T], views: list[object], arguments: object = None, room: int = ROOM
) -> ShownItems[Item[T]]:
    """Of the leading views, for as long as their text fits. The rest are not looked at."""
    style = call.style
    items = (listing.summary(call.network, view) for view in views)
    return ShownItems(await Pause(call).collect(listing.fit(items, arguments, room, style)), style)


async def read_page(
    call: Call,
    listing: Listing[T],
    arguments: PageArguments,
    method: Method,
    key: str,
    /,
    **parameters: object,
) -> Page[T]:
    """A page of the list that `method` answers with under `key`."""
    page, _ = await fetch_page(call, listing, arguments, querying(call, method, **parameters), key)
    return page


def querying(call: Call, method: Method, /, **parameters: object) -> Fetch:
    return lambda limit, cursor: call.query(method, **parameters, limit=limit, cursor=cursor)


async def fetch_page(
    call: Call,
    listing: Listing[T],
    arguments: PageArguments,
    fetch: Fetch,
    key: str,
    room: int = ROOM,
) -> tuple[Page[T], Json]:
    """The page and the service's whole answer. Give less `room` to fit a long heading too."""
    place = PageCursor.parse(arguments.limit, arguments.cursor)
    try:
        answer = await fetch(place.limit, place.cursor)
    except CallError as error:
        if not place.cursor or error.code is not Code.upstream_unavailable:
            raise
        # An AppView answers a cursor that it cannot read as it does an outage.
        advice = "Call again later; or, if the cursor is not from the previous page, leave it out."
        raise CallError(error.code, error.reason, advice=advice, **error.details) from None
    views = waiting = views_in(answer, key)
    if place.returned:
        waiting = [view for view in views if item_key(view) not in place.returned]
    items = await summaries(call, listing, waiting[: arguments.limit], arguments, room)
    page = Page(count=len(items), items=items, left_out=len(waiting) - len(items))
    if not page.left_out:
        page.cursor = cursor_after(answer, place.cursor)
        return page, answer

    returned = [item_key(view) for view in waiting[: len(items)]]
    if not place.returned and len(views) <= place.limit:
        page.cursor = await _cursor_of_short_page(fetch, key, place, returned, answer)
    if page.cursor is None:
        earlier = place.returned.intersection(map(item_key, views))
        page.cursor = str(PageCursor(place.limit, place.cursor, earlier.union(returned)))
    return page, answer


async def _cursor_of_short_page(
    fetch: Fetch, key: str, place: PageCursor, returned: list[str], whole: Json
) -> str | None:
    """The service's own cursor for just after `returned`, if asking for fewer yields one."""
    try:
        answer = await fetch(len(returned), place.cursor)
        same_items = [item_key(view) for view in views_in(answer, key)] == returned
    except CallError:
        return None
    cursor = cursor_after(answer, place.cursor)
    # A feed that trims its page but not its cursor would skip the rest.
    return cursor if same_items and cursor != whole.get("cursor") else None


async def whole_page(
    call: Call, listing: Listing[T], answer: Json, key: str, room: int = ROOM
) -> Page[T]:
    """For a method that has no cursor, such as a batch."""
    views = views_in(answer, key)
    items = await summaries(call, listing, views, room=room)
    return Page(count=len(items), items=items, left_out=len(views) - len(items))


# An ordinary page is done within one turn.
_TURN_SECONDS = 0.01
# With no delay it would run again before the reactor had looked at its sockets.
_REST_SECONDS = 0.001


@define
class Pause:
    """A turn for others, to await between pieces of work. It waits only after a long stretch."""

    _call: Call
    _since: float = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._since = self._call.runtime.clock.seconds()

    async def __call__(self) -> None:
        clock = self._call.runtime.clock
        if clock.seconds() - self._since > _TURN_SECONDS:
            await self._call.deadline.bound(deferLater(clock, _REST_SECONDS))
            self._since = clock.seconds()

    async def collect(self, work: Iterable[T]) -> list[T]:
        """All that a lazy iterable yields, with a pause after each."""
        done = []
        for each in work:
            done.append(each)
            await self()
        return done
