"""A page of anything, and how much of one fits in a result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Generic, TypeAlias, TypeVar

from attrs import define, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.errors import Unreadable
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, clipped, identifier, join, lines, say

T = TypeVar("T")

MAX_TEXT = 40_000
# The rest is for what is said around the items: a heading, a cursor, resolved links.
ROOM = MAX_TEXT - 4000
_NUMBERING = len("100. \n\n")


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


@define
class Room:
    """The characters left in a result. Its first item always fits, so that paging moves on."""

    style: Style = PLAIN
    left: int = ROOM
    _empty: bool = field(default=True, init=False)

    def take(self, size: int) -> bool:
        """Whether `size` fits. If it does not, nothing is taken."""
        if size > self.left and not self._empty:
            return False
        self.left -= size
        self._empty = False
        return True

    def fill(
        self, items: Iterable[T], show: Callable[[T], Text], margin: int = 0
    ) -> Iterator[tuple[T, Text]]:
        """
        The leading items that fit, each with its text. `margin` is what is said beside each.

        It draws no item after the first that does not fit, so `items` may be costly to make.
        """
        for item in items:
            text = show(item)
            if not self.take(len(text) + margin):
                return
            yield item, text


class ShownItems(list[T]):
    """
    A page's items, with the `texts` that measured them, in the same order. Do not change it.

    To make the texts again would be half the cost of a read.
    """

    def __init__(self, shown: Iterable[tuple[T, Text]]) -> None:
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

    def summary(self, network: Network, view: object) -> Item[T]:
        if not isinstance(view, dict):
            return Malformed(True, None)
        try:
            return self.summarise(network, view)
        except Unreadable:
            return Malformed(True, string(child(view, "post") or view, "uri"))

    def shown(self, item: Item[T], arguments: object = None) -> Text:
        if isinstance(item, Malformed):
            return join(" ", [say("(unreadable item)"), item.uri and identifier(item.uri[:500])])
        brief = getattr(arguments, "detail", None) == "brief"
        render = self.render_briefly if brief and self.render_briefly else self.render
        return clipped(render(item), ROOM - _NUMBERING)

    def fit(
        self,
        items: Iterable[Item[T]],
        arguments: object = None,
        room: int = ROOM,
        style: Style = PLAIN,
    ) -> Iterator[tuple[Item[T], Text]]:
        """The leading items that fit in `room`, each with its text."""
        return Room(style, room).fill(items, lambda item: self.shown(item, arguments), _NUMBERING)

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
