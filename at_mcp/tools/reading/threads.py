"""The two ways to read a thread: around a post, and up from it a page at a time."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from itertools import takewhile
from typing import Annotated

from attrs import define, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable, UpstreamError, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.content import reply_uri
from at_mcp.social.fields import child, children, number, said, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import ROOM
from at_mcp.social.text import Text, identifier, join, say
from at_mcp.toolkit.argument_types import PostUri, about
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import Pause
from at_mcp.tools.reading.thread_tree import (
    DEFAULT_BREADTH,
    Extent,
    Node,
    Thread,
    ThreadBuilder,
    hidden_in,
    node_of,
    node_text,
    node_uri,
    place_replies,
    reply_order,
    thread_text,
)
from at_mcp.tools.shared.moderation import PATIENCE_SECONDS, ModeratedRead

MAX_CHAIN = 100
MAX_REPLIES = 20
_MARGIN = len("Reply 20: \n\n")
PARENT_HEIGHT = 2
DEFAULT_DEPTH = 2
# Parents arrive nested in one another, so many more would overflow the JSON parser's stack.
_WALK_HEIGHT = 300
_MAX_WALK_READS = 4
_CURSOR = re.compile(r"0|[0-9]{4}\S*~\S+")


@define(kw_only=True, slots=False)
class ChainPost(Node):
    """`unresolved`: reading stopped before this post."""

    unresolved: bool = False


@define(kw_only=True)
class Chain:
    """`chain_omitted` counts the ancestors that were read and not returned; more may be above."""

    root_uri: str | None
    chain: list[ChainPost]
    chain_omitted: int
    chain_truncated: bool
    chain_before: str | None
    replies: list[ChainPost]
    replies_omitted: int
    moderation_unread: str | UnsetType = UNSET


@frozen
class ChainStep:
    """A post that a walk has met. It is summarised only if it is to be shown."""

    uri: str | None
    view: Json = field(factory=dict)
    not_found: bool = False

    @property
    def reply_to(self) -> str | None:
        """None for a post that cannot be read."""
        post = child(self.view, "post")
        readable = string(post, "uri") and string(child(post, "author"), "did")
        return reply_uri(child(post, "record"), "parent") if readable else None


Summarise = Callable[[ChainStep], Awaitable[ChainPost]]


async def chain_of(
    upward: list[ChainStep],
    unread: str | None,
    root_uri: str | None,
    replies: list[Json],
    summarise: Summarise,
) -> Chain:
    """`upward` begins with the lowest post. `unread` is the one above its last, if any."""
    kept, room = await _fitting(upward[:MAX_CHAIN], ROOM, summarise)
    first = nsmallest(MAX_REPLIES, replies, key=reply_order)
    steps = [ChainStep(node_uri(view), view) for view in first]
    shown, _ = await _fitting(steps, room, summarise)
    highest = kept[-1]
    at_root = highest.present and upward[len(kept) - 1].reply_to is None
    return Chain(
        root_uri=highest.uri if at_root else root_uri,
        chain=kept[::-1],
        chain_omitted=len(upward) - len(kept),
        chain_truncated=not at_root,
        chain_before=upward[len(kept)].uri if len(kept) < len(upward) else unread,
        replies=shown,
        replies_omitted=len(replies) - len(shown),
    )


async def _fitting(
    steps: list[ChainStep], room: int, summarise: Summarise
) -> tuple[list[ChainPost], int]:
    kept = []
    for step in steps:
        link = await summarise(step)
        if (size := len(_link_text(link)) + _MARGIN) > room:
            break
        kept.append(link)
        room -= size
    return kept, room


def chain_text(chain: Chain) -> Text:
    root = identifier((chain.root_uri or "")[:500])
    if chain.chain_before:
        heading = say(
            "Oldest first. Earlier posts are left out; to read them, call again with before: {}",
            identifier(chain.chain_before),
        )
    elif chain.chain_truncated and chain.root_uri:
        heading = say("Oldest first. The chain breaks off short of its root, {}", root)
    elif chain.chain_truncated:
        heading = say("Oldest first. The chain breaks off short of its root.")
    else:
        heading = say("Oldest first, from the thread's root.")
    return join(
        "\n\n",
        [
            heading,
            *(say("{}. {}", n, _link_text(link)) for n, link in enumerate(chain.chain, 1)),
            *(say("Reply {}: {}", n, _link_text(link)) for n, link in enumerate(chain.replies, 1)),
            say("Replies left out: {}. get_thread pages through all.", chain.replies_omitted)
            if chain.replies_omitted
            else None,
            unmoderated_text(chain.moderation_unread),
        ],
    )


def _link_text(link: ChainPost) -> Text:
    if link.unresolved:
        return say("(not read; pass it as before to try again) {}", identifier(link.uri or ""))
    return node_text(link)


@frozen(kw_only=True)
class ThreadArguments:
    uri: PostUri
    include_hidden: Annotated[bool | None, about("Also the replies the app tucks away.")] = None
    depth: Annotated[
        int | None,
        about(
            f"Levels of replies; {DEFAULT_DEPTH} if left out. Also reads all parents.",
            minimum=0,
            maximum=20,
        ),
    ] = None
    breadth: Annotated[
        int | None,
        about(f"Replies under each reply; {DEFAULT_BREADTH} if left out.", minimum=0, maximum=100),
    ] = None
    cursor: Annotated[str | None, about("For more direct replies.")] = None

    def __attrs_post_init__(self) -> None:
        if self.cursor and not _CURSOR.fullmatch(self.cursor):
            raise invalid("cursor", "must be one that get_thread gave")

    @property
    def extent(self) -> Extent:
        height = PARENT_HEIGHT if self.depth is None else MAX_CHAIN
        return Extent(
            parent_height=0 if self.cursor else height,
            depth=DEFAULT_DEPTH if self.depth is None else self.depth,
            replies=DEFAULT_BREADTH if self.breadth is None else None,
            breadth=DEFAULT_BREADTH if self.breadth is None else self.breadth,
        )


@Tool.read(core=True, text=lambda top, arguments: thread_text(top, bool(arguments.cursor)))
async def get_thread(call: Call, arguments: ThreadArguments) -> Thread:
    """A post with its replies and nearest parents. For all that led to it: get_thread_chain."""
    uri, extent, judging = arguments.uri, arguments.extent, ModeratedRead(call)
    answer = await judging.learn(await _read(call, uri, extent.parent_height, extent.depth))
    numbering = await _numbering(call, uri, child(answer, "thread"), extent.depth)

    def annotate(node: Node) -> None:
        judging.mark(node, "alone" if node.uri == uri else "thread")
        if numbers := numbering.get(node.uri):
            node.op_thread_index = said(number(numbers, "opThreadPostIndex"))
            node.op_thread_count = said(number(numbers, "opThreadPostCount"))

    builder = ThreadBuilder(call.network, call.did, answer, extent, Pause(call), annotate=annotate)
    unread = None
    if arguments.include_hidden:
        try:
            others = await call.query(Method.appview("unspecced.getPostThreadOtherV2"), anchor=uri)
            builder.others = children(await judging.learn(others), "thread")
        except CallError as problem:
            unread = f"{problem.code.name}: {problem.reason}"
    thread = await builder.build(arguments.cursor)
    thread.hidden_replies_unread, thread.moderation_unread = said(unread), judging.unread
    place_replies(thread)
    return thread


async def _numbering(call: Call, uri: str, view: Json, depth: int) -> dict[str | None, Json]:
    """Only the newer method numbers an author's run of posts, so it is asked where one may be."""

    def author(view: Json) -> str | None:
        return string(child(child(view, "post"), "author"), "did")

    neighbours = [child(view, "parent"), *children(view, "replies")]
    if author(view) and author(view) in map(author, neighbours):
        asking = call.query(
            Method.appview("unspecced.getPostThreadV2"), anchor=uri, below=depth, branchingFactor=1
        )
        with suppress(CallError):
            items = children(await call.deadline.within(PATIENCE_SECONDS, asking), "thread")
            return {string(item, "uri"): child(item, "value") for item in items}
    return {}


async def _read(call: Call, uri: str, height: int, depth: int) -> Json:
    try:
        answer = await call.query(
            Method.appview("feed.getPostThread"), uri=uri, parentHeight=height, depth=depth
        )
    except UpstreamError as problem:
        if problem.name != "NotFound":
            raise
        answer = {"thread": {"notFound": True}}
    if not (thread := child(answer, "thread")):
        raise Unreadable
    if thread.get("notFound"):
        raise CallError(Code.not_found, "There is no such post.", uri=uri)
    return answer


@frozen(kw_only=True)
class ChainArguments:
    uri: PostUri
    before: Annotated[
        PostUri | None,
        about("A page's chain_before, to read further up.", code=Code.invalid_before, any_key=True),
    ] = None
    include_replies: bool = True


@define
class _Walk:
    """Up from a post, until the root, a gap, a post already met, or more than a page."""

    judging: ModeratedRead
    asked_for: str
    unread: str | None
    links: list[ChainStep] = field(factory=list)
    replies: list[Json] = field(factory=list)
    hidden: set[str] = field(factory=set)
    root_uri: str | None = None
    circular: bool = False

    async def run(self, depth: int = 0) -> "_Walk":
        # The service may stop short of the height asked for.
        for _ in range(_MAX_WALK_READS):
            if self.unread is None or len(self.links) >= MAX_CHAIN:
                break
            uri, self.unread = self.unread, None
            try:
                answer = await _read(
                    self.judging.call, uri, _WALK_HEIGHT, 0 if self.links else depth
                )
                self._climb(await self.judging.learn(answer))
            except CallError as problem:
                gone = problem.code is Code.not_found
                if not gone and not self.links:
                    raise
                self.links.append(ChainStep(uri, not_found=gone))
        return self

    def _climb(self, answer: Json) -> None:
        view = child(answer, "thread")
        self.hidden |= hidden_in(answer)
        if not self.links:
            self.root_uri = reply_uri(child(child(view, "post"), "record"), "root")
            self.replies = children(view, "replies")
        met = {link.uri for link in self.links}
        while view and not self.circular:
            link = ChainStep(node_uri(view), view)
            self.links.append(link)
            met.add(link.uri)
            self.circular = link.reply_to is not None and link.reply_to in met
            self.unread = None if self.circular else link.reply_to
            view = child(view, "parent")

    async def summarise(self, pause: Pause, step: ChainStep) -> ChainPost:
        if not step.view:
            return ChainPost(uri=step.uri, not_found=step.not_found, unresolved=not step.not_found)
        await pause()
        call = self.judging.call
        link = node_of(call.network, step.view, ChainPost, call.did, self.hidden)
        return self.judging.mark(link, "alone" if link.uri == self.asked_for else "thread")


@Tool.read(core=True, text=lambda chain, _: chain_text(chain))
async def get_thread_chain(call: Call, arguments: ChainArguments) -> Chain:
    """The conversation from its root down to a post, and that post's replies. Use before reply."""
    uri, before, judging = arguments.uri, arguments.before, ModeratedRead(call)
    walk = await _Walk(judging, uri, before or uri).run(
        int(arguments.include_replies and not before)
    )
    links = walk.links
    if before and walk.circular:
        # Going round would come to the posts of earlier pages.
        lower = [link.uri for link in (await _Walk(judging, uri, uri).run()).links]
        returned = set(takewhile(lambda each: each != before, lower))
        links = [links[0], *takewhile(lambda link: link.uri not in returned, links[1:])]
    met = {link.uri for link in links}
    replies = [reply for reply in walk.replies if node_uri(reply) not in met]
    summarise = partial(walk.summarise, Pause(call))
    chain = await chain_of(links, walk.unread, walk.root_uri, replies, summarise)
    if not before and chain.chain[-1].not_found:
        raise CallError(Code.not_found, "There is no such post.", uri=uri)
    chain.moderation_unread = judging.unread
    return chain
