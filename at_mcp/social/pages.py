"""A page of anything, and how much of one fits in a result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from math import inf
from typing import TYPE_CHECKING, Annotated, Generic, TypeAlias, TypeVar

from attrs import define, evolve, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.errors import Unreadable
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.abridging import abridgements
from at_mcp.social.fields import child, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.style import ENVELOPE_BYTES, PLAIN, Style
from at_mcp.social.text import Text, clipped, identifier, join, lines, say
from at_mcp.util import codec

T = TypeVar("T")

MAX_TEXT = 40_000
# The rest is for what is said around the items: a heading, a cursor, resolved links.
ROOM = MAX_TEXT - 4000
# The same under a bound on bytes, for the text and again for the structure.
_AROUND_BYTES = 1000
NUMBERING = len("100. \n\n")


@define
class Malformed:
    """Stands where the service sent something that cannot be read."""

    unreadable: bool
    uri: str | None


if TYPE_CHECKING:
    Item: TypeAlias = T | Malformed
else:
    # msgspec describes no union of classes, so `Malformed` must fit the schema of `T`.
    Item = Annotated[T, Malformed]


@define(kw_only=True, slots=False)
class Page(Generic[T]):
    """
    Some of a list's items, and the way to the rest.

    `left_out` counts the items read that did not fit; `cursor` leads to them first.

    A page with more to say extends this: `Wider(**vars(page), more=...)`.
    """

    count: int
    items: list[Item[T]]
    cursor: str | None = None
    left_out: int = 0
    moderation_unread: str | UnsetType = UNSET

    @property
    def style(self) -> Style:
        """The one in which its items were fitted."""
        return self.items.style if isinstance(self.items, ShownItems) else PLAIN


@define
class Room:
    """
    The characters left in a result, and its bytes if the `style` bounds them.

    Its first item always fits, so that paging moves on: abridged, if the bytes ask for that.
    """

    style: Style = PLAIN
    left: int = ROOM
    _empty: bool = field(default=True, init=False)
    _bytes_left: float = field(default=inf, init=False)
    _bytes_for_first: float = field(default=inf, init=False)

    def __attrs_post_init__(self) -> None:
        if bound := self.style.result_bytes:
            whole = bound - ENVELOPE_BYTES - self._copies * _AROUND_BYTES
            # What was kept back from `ROOM` is kept back here too, but never nearly all of it.
            share, rest = whole * self.left / ROOM, whole - self._copies * (ROOM - self.left)
            self._bytes_left = max(min(share, rest), share / 2)
            self._bytes_for_first = max(self._bytes_left, whole / 2)

    def place(self, item: T, show: Callable[[T], Text], margin: int = 0) -> tuple[T, Text] | None:
        """The item as it fits, with its text; if it does not, nothing is taken."""
        if self._empty:
            item, text, size = self._within(item, show, margin, self._bytes_for_first)
        else:
            size = self._bytes(item, text := show(item), margin)
            if len(text) + margin > self.left or size > self._bytes_left:
                return None
        self.left -= len(text) + margin
        self._bytes_left -= size
        self._empty = False
        return item, text

    def first(self, item: T, show: Callable[[T], Text]) -> T:
        """For the item that a result is about, before any other is placed."""
        placed = self.place(item, show)
        assert placed is not None
        return placed[0]

    def heading(self, item: T, show: Callable[[T], Text], characters: int) -> T:
        """For what stands above the items on every page. It leaves room for the first."""
        item, _, size = self._within(item, show, 0, self._bytes_for_first / 2)
        self.left -= characters
        self._bytes_left -= size
        self._bytes_for_first -= size
        return item

    def fill(
        self, items: Iterable[T], show: Callable[[T], Text], margin: int = 0
    ) -> Iterator[tuple[T, Text]]:
        """
        The leading items that fit, each with its text. `margin` is what is said beside each.

        It draws no item after the first that does not fit, so `items` may be costly to make.
        """
        for item in items:
            if (placed := self.place(item, show, margin)) is None:
                return
            yield placed

    @property
    def _copies(self) -> int:
        return 2 if self.style.structured else 1

    def _within(
        self, item: T, show: Callable[[T], Text], margin: int, most: float
    ) -> tuple[T, Text, int]:
        for each in chain([item], abridgements(item)):
            if (size := self._bytes(each, text := show(each), margin)) <= most:
                break
        return each, text, size

    def _bytes(self, item: object, text: Text, margin: int) -> int:
        if self.style.result_bytes is None:
            return 0
        sent = [text, item] if self.style.structured else text
        return len(codec.encode(sent)) + self._copies * margin


class ShownItems(list[T]):
    """
    A page's items, with the `texts` that measured them, in the same order. Do not change it.

    To make the texts again would be half the cost of a read.
    """

    def __init__(self, shown: Iterable[tuple[T, Text]], style: Style = PLAIN) -> None:
        self.style = style
        self.texts: list[Text] = []
        for item, text in shown:
            self.append(item)
            self.texts.append(text)


@frozen
class Listing(Generic[T]):
    """
    One kind of item: its plural noun, how to summarise one and how to show one.

    Every field of `T` must be nullable or have a default, since `Malformed` may stand for one.
    """

    noun: Text
    summarise: Callable[[Network, Json], T]
    render: Callable[[T], Text]
    render_briefly: Callable[[T], Text] | None = None
    render_compactly: Callable[[T, Style], Text] | None = None

    def summary(self, network: Network, view: object) -> Item[T]:
        if not isinstance(view, dict):
            return Malformed(True, None)
        try:
            return self.summarise(network, view)
        except Unreadable:
            return Malformed(True, string(child(view, "post") or view, "uri"))

    def shown(self, item: Item[T], arguments: object = None, style: Style = PLAIN) -> Text:
        if isinstance(item, Malformed):
            return join(" ", [say("(unreadable item)"), item.uri and identifier(item.uri[:500])])
        brief = getattr(arguments, "detail", None) == "brief"
        if style.compact and self.render_compactly:
            style = style if style.brief == brief else evolve(style, brief=brief)
            return clipped(self.render_compactly(item, style), ROOM - NUMBERING)
        render = self.render_briefly if brief and self.render_briefly else self.render
        return clipped(render(item), ROOM - NUMBERING)

    def fit(
        self,
        items: Iterable[Item[T]],
        arguments: object = None,
        room: int = ROOM,
        style: Style = PLAIN,
    ) -> Iterator[tuple[Item[T], Text]]:
        """The leading items that fit in `room`, each with its text."""
        return Room(style, room).fill(
            items, lambda item: self.shown(item, arguments, style), NUMBERING
        )

    def items_text(self, items: Sequence[Item[T]], arguments: object = None) -> Text:
        if isinstance(items, ShownItems):
            texts = items.texts
        else:
            texts = [self.shown(item, arguments) for item in items]
        return join("\n\n", [say("{}. {}", number, text) for number, text in enumerate(texts, 1)])

    def text(self, page: Page[T], arguments: object = None) -> Text:
        """For a tool's `text` option."""
        body = self.items_text(page.items, arguments) or say("No {} here.", self.noun)
        return join("\n\n", [body, unmoderated_text(page.moderation_unread), _continuation(page)])


def _continuation(page: Page[T]) -> Text | None:
    if page.cursor is None:
        return say("{} more did not fit; ask for fewer.", page.left_out) if page.left_out else None
    return lines(
        say("{} more did not fit; the cursor leads on from here.", page.left_out)
        if page.left_out
        else None,
        say("cursor: {}", identifier(page.cursor)),
    )
