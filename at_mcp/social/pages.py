"""A page of anything, and how much of one fits in a result."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Generic, TypeAlias, TypeVar

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.errors import Unreadable
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, string
from at_mcp.social.labels import unmoderated_text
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
    `left_out` counts the items read that did not fit; `cursor` leads to them first.

    A page with more to say extends this: `Wider(**vars(page), more=...)`.
    """

    count: int
    items: list[Item[T]]
    cursor: str | None = None
    left_out: int = 0
    moderation_unread: str | UnsetType = UNSET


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
        self, items: Iterable[Item[T]], arguments: object = None, room: int = ROOM
    ) -> "Fitted[Item[T]]":
        """The leading items whose text fits in `room`; at least one, if there is any."""
        fitted: Fitted[Item[T]] = Fitted(room)
        for item in items:
            if not fitted.admit(item, self.shown(item, arguments)):
                break
        return fitted

    def items_text(self, items: Sequence[Item[T]], arguments: object = None) -> Text:
        texts = items.texts if isinstance(items, Fitted) else {}
        return join(
            "\n\n",
            [
                say("{}. {}", number, texts.get(id(item)) or self.shown(item, arguments))
                for number, item in enumerate(items, 1)
            ],
        )

    def text(self, page: Page[T], arguments: object = None) -> Text:
        """For a tool's `text` option."""
        body = self.items_text(page.items, arguments) or say("No {} here.", self.noun)
        return join("\n\n", [body, unmoderated_text(page.moderation_unread), _continuation(page)])


class Fitted(list[T]):
    """Items with the text made to measure them, which is half the cost of a read to make again."""

    def __init__(self, room: int = ROOM) -> None:
        self.texts: dict[int, Text] = {}
        self._room = room

    def admit(self, item: T, text: Text) -> bool:
        """Add `item` if its text fits, or if it is the first."""
        self._room -= len(text) + _NUMBERING
        if self._room < 0 and self:
            return False
        self.append(item)
        self.texts[id(item)] = text
        return True


def _continuation(page: Page[T]) -> Text | None:
    if page.cursor is None:
        return say("{} more did not fit; ask for fewer.", page.left_out) if page.left_out else None
    return lines(
        say("{} more did not fit; the cursor leads on from here.", page.left_out)
        if page.left_out
        else None,
        say("cursor: {}", identifier(page.cursor)),
    )
