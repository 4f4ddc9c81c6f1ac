"""What surrounds a post: its parents and replies, as many as fit, and how a model reads them."""

from bisect import bisect_right
from collections import deque
from collections.abc import Awaitable, Callable, Container
from functools import partial
from typing import TypeVar

from attrs import Factory, define, field
from msgspec import UNSET, UnsetType

from at_mcp.errors import Unreadable
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.content_text import absence_text, handles_of, post_reference, reference_among
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    kind_of,
    string,
    strings,
)
from at_mcp.social.labels import Moderation, unmoderated_text
from at_mcp.social.pages import ROOM, Room
from at_mcp.social.posts import Post, brief_post_text, post_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, clipped, identifier, join, lines, say

DEFAULT_BREADTH = 20
# For the post asked for, on pages after the first.
RECAP_LIMIT = 1500
_POST_LIMIT = ROOM - RECAP_LIMIT - 500


@define(kw_only=True, slots=False)
class Node(Post):
    """
    A place in a thread. Where its post cannot be shown, it has a `uri` and says why.

    The `op_thread` fields number the run of posts with which the thread's author began it.
    """

    is_self: bool | None = None
    not_found: bool = False
    blocked: bool = False
    unreadable: bool | UnsetType = UNSET
    hidden_by_threadgate: bool | UnsetType = UNSET
    op_thread_index: int | UnsetType = UNSET
    op_thread_count: int | UnsetType = UNSET

    def read_node(self, network: Network, view: Json, reader: str, hidden: Container[str]) -> None:
        kind = kind_of(network, view)
        self.not_found = kind == "feed.defs#notFoundPost"
        self.blocked = kind == "feed.defs#blockedPost"
        if self.not_found or self.blocked:
            self.uri = string(view, "uri")
            self.read_author(child(view, "author"))
            return
        try:
            self.read_post(network, child(view, "post"))
        except Unreadable:
            self.uri, self.unreadable = self.uri or string(view, "uri"), True
            return
        self.is_self = self.author_did == reader
        self.hidden_by_threadgate = (self.uri or "") in hidden

    @property
    def present(self) -> bool:
        return self.is_self is not None


NodeT = TypeVar("NodeT", bound=Node)


def node_of(
    network: Network, view: Json, kind: type[NodeT], reader: str, hidden: Container[str]
) -> NodeT:
    """From one place in a thread's view, without the posts above and below it."""
    own: Json = {key: view[key] for key in ("$type", "uri", "author", "post") if key in view}
    try:
        return _node_of(network, own, kind, reader, hidden)
    except Unreadable:
        return kind(uri=node_uri(view), unreadable=True)


@bounded
def _node_of(
    network: Network, view: Json, kind: type[NodeT], reader: str, hidden: Container[str]
) -> NodeT:
    node = kind()
    node.read_node(network, view, reader, hidden)
    return node


def node_uri(view: Json) -> str | None:
    return string(child(view, "post"), "uri") or string(view, "uri")


def node_text(node: Node, compact: bool = False) -> Text:
    if not node.present:
        status = "not_found" if node.not_found else "blocked" if node.blocked else ""
        line = say(
            "({}) {}",
            absence_text(status),
            post_reference((node.uri or "")[:500], node.author, compact),
        )
        return lines(line, abridged_text(node.abridged))
    return join(
        " ",
        [
            say("(you)") if node.is_self else None,
            say("(hidden by the thread's author)") if node.hidden_by_threadgate else None,
            say("({} of {})", node.op_thread_index, node.op_thread_count)
            if node.op_thread_index and node.op_thread_count
            else None,
            clipped(post_text(node, in_thread=True, compact=compact), _POST_LIMIT),
        ],
    )


def hidden_in(answer: Json) -> set[str]:
    return set(strings(child(child(answer, "threadgate"), "record"), "hiddenReplies"))


def reply_order(view: Json) -> str:
    """Oldest first, so that a reply that arrives between two reads shifts none of the others."""
    post = child(view, "post")
    return f"{string(post, 'indexedAt') or '9999'}~{string(post or view, 'uri')}"


@define
class Extent:
    """
    How much of a thread to read.

    `replies` bounds the direct replies, if anything does, and `breadth` those under a reply.
    """

    parent_height: int
    depth: int
    replies: int | None
    breadth: int = DEFAULT_BREADTH
    sort: str = "oldest"


@define(kw_only=True, slots=False)
class Thread(Node):
    """
    A post with the parents and replies around it.

    `left_out`: the app tucks this reply away. Only the top post has the fields from `context` on.
    `replies_cut` counts those of `replies_omitted` that were asked for and did not fit.
    """

    type: str | None = None
    parent: "Thread | None" = None
    parent_omitted: bool = False
    replies: "list[Thread]" = field(factory=list)
    replies_omitted: int = 0
    muted_by_viewer: bool | UnsetType = UNSET
    left_out: bool | UnsetType = UNSET
    context: Extent | UnsetType = UNSET
    cursor: str | UnsetType | None = UNSET
    hidden_replies: "list[Thread] | UnsetType" = UNSET
    hidden_replies_omitted: int | UnsetType = UNSET
    hidden_replies_unread: str | UnsetType = UNSET
    other_replies: bool | UnsetType = UNSET
    replies_cut: int | UnsetType = UNSET
    moderation_unread: str | UnsetType = UNSET


# Beside each post: its number, a word on its place and a line on the replies left out.
_MARGIN = 100
_CUT_MARGIN = 60


@define
class ThreadBuilder:
    """Takes the posts nearest the one asked for first, for as long as their text fits."""

    network: Network
    reader: str
    answer: Json
    extent: Extent
    # Awaited before each post is summarised, so that others may have a turn.
    pause: Callable[[], Awaitable[None]]
    # The replies that the app tucks away, if they were read.
    others: list[Json] | None = None
    # Adds to each post what the answer does not say, before its text is measured.
    annotate: Callable[[Node], object] = lambda node: None
    style: Style = PLAIN
    _hidden: set[str] = field(factory=set, init=False)
    _room: Room = field(default=Factory(lambda self: Room(self.style), takes_self=True), init=False)
    _nodes: dict[str | None, Thread] = field(factory=dict, init=False)

    async def build(self, cursor: str | None) -> Thread:
        view, self._hidden = child(self.answer, "thread"), hidden_in(self.answer)
        top = await self._node(view)
        top.context, top.cursor = self.extent, None
        if cursor is None:
            top = self._room.first(top, self._text)
            await self._add_parents(top, view)
        else:
            top = self._room.heading(top, partial(_recap, compact=self.style.compact), RECAP_LIMIT)
        self._nodes[top.uri] = top
        replies = sorted(children(view, "replies"), key=reply_order)
        waiting = replies[bisect_right(replies, cursor or "", key=reply_order) :]
        await self.pause()
        most = self.extent.replies if self.extent.depth else 0
        level = await self._add_replies(top, view, waiting, most)
        top.replies_cut = len(waiting[:most]) - len(level)
        top.other_replies = bool(self.others) or any(map(self._tucked_away, replies))
        if waiting and top.replies_omitted and most != 0:
            top.cursor = reply_order(level[-1][1]) if level else cursor or "0"
        await self._descend(level)
        if self.others is not None:
            await self._add_others(top, self.others, listed=cursor is not None)
        return top

    async def _descend(self, level: list[tuple[Thread, Json]]) -> None:
        deeper = deque((node, view, 1) for node, view in level)
        while deeper:
            node, view, depth = deeper.popleft()
            replies = children(view, "replies")
            if depth >= self.extent.depth:
                node.replies_omitted = max(len(replies), node.reply_count or 0)
            else:
                replies.sort(key=reply_order)
                added = await self._add_replies(node, view, replies, self.extent.breadth)
                deeper += [(*each, depth + 1) for each in added]

    def _tucked_away(self, view: Json) -> bool:
        post = child(view, "post")
        muted = flag(child(child(post, "author"), "viewer"), "muted")
        return muted or string(post, "uri") in self._hidden

    async def _node(self, view: Json) -> Thread:
        await self.pause()
        node = node_of(self.network, view, Thread, self.reader, self._hidden)
        node.type = string(view, "$type")
        self.annotate(node)
        return node

    def _text(self, node: Thread) -> Text:
        return node_text(node, self.style.compact)

    async def _fitted(self, view: Json) -> Thread | None:
        node, margin = await self._node(view), _MARGIN
        if node.reply_count:
            margin += _CUT_MARGIN + len(node.uri or "")
        if (placed := self._room.place(node, self._text, margin)) is None:
            return None
        self._nodes[node.uri] = placed[0]
        return placed[0]

    async def _add_parents(self, node: Thread, view: Json) -> None:
        for _ in range(self.extent.parent_height):
            if not (view := child(view, "parent")):
                break
            if (parent := await self._fitted(view)) is None:
                break
            node.parent, node = parent, parent
        node.parent_omitted = node.reply_to is not None

    async def _add_replies(
        self, node: Thread, view: Json, replies: list[Json], most: int | None
    ) -> list[tuple[Thread, Json]]:
        for each in replies[:most]:
            if (reply := await self._fitted(each)) is None:
                break
            node.replies.append(reply)
        # Where the service stopped descending, it lists no replies but still counts them.
        known = len(replies) if "replies" in view else node.reply_count or 0
        node.replies_omitted = known - len(node.replies)
        return list(zip(node.replies, replies, strict=False))

    async def _add_others(self, top: Thread, others: list[Json], listed: bool) -> None:
        """`listed`: the first page has those that stand nowhere on this one."""
        top.hidden_replies, top.hidden_replies_omitted = [], 0
        for item in others:
            value = child(item, "value")
            if (node := self._nodes.get(string(item, "uri"))) is None:
                if listed:
                    continue
                if (node := await self._fitted(item | value)) is None:
                    top.hidden_replies_omitted += 1
                    continue
                top.hidden_replies.append(node)
            node.left_out = True
            node.muted_by_viewer = bool(flag(value, "mutedByViewer"))
            node.hidden_by_threadgate = node.hidden_by_threadgate or bool(
                flag(value, "hiddenByThreadgate")
            )


def place_replies(node: Thread, under: str | None = None, top: bool = True) -> None:
    """Say where the app's thread puts each reply that it moves out of the main run."""
    for reply in node.replies:
        causes = reply.moderation.causes if reply.moderation else []
        covered = any(cause.effect == "cover" for cause in causes)
        if under in ("left_out", "under_left_out"):
            place: str | None = "under_left_out"
        elif (covered or reply.hidden_by_threadgate) and not reply.is_self:
            place = "show_more_replies" if top else "left_out"
        else:
            place = under
        if place and reply.present and not reply.left_out:
            reply.moderation = Moderation(causes, place)
        place_replies(reply, place, top=False)


def _recap(top: Thread, compact: bool) -> Text:
    return clipped(brief_post_text(top, compact), RECAP_LIMIT)


def thread_text(top: Thread, continued: bool, compact: bool = False) -> Text:
    """`continued`: an earlier page showed the post and its parents."""
    above: list[Text] = []
    highest = top
    while highest.parent:
        highest = highest.parent
        above.insert(0, say("Parent {}: {}", len(above) + 1, node_text(highest, compact)))
    if highest.parent_omitted:
        uri = reference_among(highest.reply_to, handles_of(top, highest), compact)
        above.insert(0, say("Earlier posts are left out; get_thread_chain reads from {}", uri))
    post = _recap(top, compact) if continued else node_text(top, compact)
    return join(
        "\n\n",
        [
            *above,
            lines(say("This post: {}", post), None if top.cursor else _cut(top, compact)),
            *_replies(top, None, compact),
            *(
                say("Hidden reply: {}", _reply_text(each, compact))
                for each in top.hidden_replies or ()
            ),
            say("{} more hidden replies did not fit.", top.hidden_replies_omitted)
            if top.hidden_replies_omitted
            else None,
            say("The hidden replies could not be read: {}", top.hidden_replies_unread)
            if top.hidden_replies_unread
            else None,
            unmoderated_text(top.moderation_unread),
            say(
                "Direct replies left out: {}. cursor: {}",
                top.replies_omitted,
                identifier(top.cursor),
            )
            if top.cursor
            else None,
        ],
    )


def _replies(node: Thread, path: Text | None, compact: bool) -> list[Text]:
    shown = []
    for number, reply in enumerate(node.replies, 1):
        own = join(".", [path, number])
        shown += [
            lines(say("Reply {}: {}", own, _reply_text(reply, compact)), _cut(reply, compact))
        ]
        shown += _replies(reply, own, compact)
    return shown


def _reply_text(reply: Thread, compact: bool) -> Text:
    text = node_text(reply, compact)
    if reply.muted_by_viewer:
        return say("(you muted its author) {}", text)
    if reply.left_out and not reply.hidden_by_threadgate:
        return say("(the app leaves this out) {}", text)
    return text


def _cut(node: Thread, compact: bool) -> Text | None:
    if not node.replies_omitted:
        return None
    if compact:
        return say(
            "Replies left out: {}. get_thread on this post reads them.", node.replies_omitted
        )
    uri = identifier(node.uri or "")
    return say("Replies left out: {}. Continue with get_thread on {}", node.replies_omitted, uri)
