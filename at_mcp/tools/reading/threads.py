"""The two ways to read a thread: around a post, and up from it a page at a time."""

import re
from collections.abc import Callable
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
from at_mcp.social.content_text import handles_of, post_reference, reference_among
from at_mcp.social.fields import child, children, number, said, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import Room
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, join, say
from at_mcp.toolkit.argument_types import PostUri, arg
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
_CURSOR = re.compile(r"0|[0-9]{4}\S*~\S+")


@define(kw_only=True, slots=False)
class ChainPost(Node):
    """A post in a chain. `unresolved`: reading stopped before this post."""

    unresolved: bool = False


@define(kw_only=True)
class Chain:
    """
    The posts from a thread's root down to one post, and that post's replies.

    `chain_omitted` counts the ancestors that were read and not returned; more may be above.
    """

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


async def chain_of(
    upward: list[ChainStep],
    next_uri: str | None,
    root_uri: str | None,
    replies: list[Json],
    summarise: Callable[[ChainStep], ChainPost],
    pause: Pause,
    style: Style = PLAIN,
) -> Chain:
    """`upward` begins with the lowest post. `next_uri` is the one above its last, if any."""
    room, show = Room(style), partial(_chain_post_text, compact=style.compact)

    async def fitting(steps: list[ChainStep]) -> list[ChainPost]:
        posts = room.fill(map(summarise, steps), show, _MARGIN)
        return [post for post, _ in await pause.collect(posts)]

    kept = await fitting(upward[:MAX_CHAIN])
    first = nsmallest(MAX_REPLIES, replies, key=reply_order)
    shown = await fitting([ChainStep(node_uri(view), view) for view in first])
    highest = kept[-1]
    at_root = highest.present and upward[len(kept) - 1].reply_to is None
    return Chain(
        root_uri=highest.uri if at_root else root_uri,
        chain=kept[::-1],
        chain_omitted=len(upward) - len(kept),
        chain_truncated=not at_root,
        chain_before=upward[len(kept)].uri if len(kept) < len(upward) else next_uri,
        replies=shown,
        replies_omitted=len(replies) - len(shown),
    )


def chain_text(chain: Chain, compact: bool = False) -> Text:
    handles = handles_of(*chain.chain)
    root = reference_among((chain.root_uri or "")[:500], handles, compact)
    if chain.chain_before:
        heading = say(
            "Oldest first. Earlier posts are left out; to read them, call again with before: {}",
            reference_among(chain.chain_before, handles, compact),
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
            *(
                say("{}. {}", n, _chain_post_text(post, compact))
                for n, post in enumerate(chain.chain, 1)
            ),
            *(
                say("Reply {}: {}", n, _chain_post_text(post, compact))
                for n, post in enumerate(chain.replies, 1)
            ),
            say("Replies left out: {}. get_thread pages through all.", chain.replies_omitted)
            if chain.replies_omitted
            else None,
            unmoderated_text(chain.moderation_unread),
        ],
    )


def _chain_post_text(post: ChainPost, compact: bool) -> Text:
    if post.unresolved:
        return say(
            "(not read; pass it as before to try again) {}",
            post_reference(post.uri, compact=compact),
        )
    return node_text(post, compact)


@frozen(kw_only=True)
class ThreadArguments:
    uri: PostUri
    include_hidden: Annotated[bool | None, arg("Also the replies the app tucks away.")] = None
    depth: Annotated[
        int | None,
        arg(
            f"Levels of replies; {DEFAULT_DEPTH} if left out. Also reads all parents.",
            minimum=0,
            maximum=20,
        ),
    ] = None
    breadth: Annotated[
        int | None,
        arg(f"Replies under each reply; {DEFAULT_BREADTH} if left out.", minimum=0, maximum=100),
    ] = None
    cursor: Annotated[str | None, arg("For more direct replies.")] = None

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


def _thread_text(top: Thread, arguments: ThreadArguments, compact: bool = False) -> Text:
    return thread_text(top, bool(arguments.cursor), compact)


@Tool.read(core=True, text=_thread_text, compact=partial(_thread_text, compact=True))
async def get_thread(call: Call, arguments: ThreadArguments) -> Thread:
    """A post with its replies and nearest parents. For all that led to it: get_thread_chain."""
    uri, extent, moderation = arguments.uri, arguments.extent, ModeratedRead(call)
    answer = await moderation.learn(await _read(call, uri, extent.parent_height, extent.depth))
    numbering = await _numbering(call, uri, child(answer, "thread"), extent.depth)

    def annotate(node: Node) -> None:
        moderation.annotate(node, "alone" if node.uri == uri else "thread")
        if numbers := numbering.get(node.uri):
            node.op_thread_index = said(number(numbers, "opThreadPostIndex"))
            node.op_thread_count = said(number(numbers, "opThreadPostCount"))

    builder = ThreadBuilder(
        call.network, call.did, answer, extent, Pause(call), annotate=annotate, style=call.style
    )
    failure = None
    if arguments.include_hidden:
        try:
            others = await call.query(Method.appview("unspecced.getPostThreadOtherV2"), anchor=uri)
            builder.others = children(await moderation.learn(others), "thread")
        except CallError as problem:
            failure = f"{problem.code.name}: {problem.reason}"
    thread = await builder.build(arguments.cursor)
    thread.hidden_replies_unread, thread.moderation_unread = said(failure), moderation.failure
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
        arg("A page's chain_before, to read further up.", code=Code.invalid_before, any_key=True),
    ] = None
    include_replies: bool = True


# Parents arrive nested in one another, so many more would overflow the JSON parser's stack.
_WALK_HEIGHT = 300
_MAX_WALK_READS = 4


@define
class _Walk:
    """A walk up from a post, until the root, a gap, a post already met, or more than a page."""

    moderation: ModeratedRead
    asked_for: str
    next_uri: str | None
    steps: list[ChainStep] = field(factory=list)
    replies: list[Json] = field(factory=list)
    hidden: set[str] = field(factory=set)
    root_uri: str | None = None
    circular: bool = False

    async def run(self, depth: int = 0) -> "_Walk":
        # The service may stop short of the height asked for.
        for _ in range(_MAX_WALK_READS):
            if self.next_uri is None or len(self.steps) >= MAX_CHAIN:
                break
            uri, self.next_uri = self.next_uri, None
            try:
                answer = await _read(
                    self.moderation.call, uri, _WALK_HEIGHT, 0 if self.steps else depth
                )
                self._climb(await self.moderation.learn(answer))
            except CallError as problem:
                gone = problem.code is Code.not_found
                if not gone and not self.steps:
                    raise
                self.steps.append(ChainStep(uri, not_found=gone))
        return self

    def _climb(self, answer: Json) -> None:
        view = child(answer, "thread")
        self.hidden |= hidden_in(answer)
        if not self.steps:
            self.root_uri = reply_uri(child(child(view, "post"), "record"), "root")
            self.replies = children(view, "replies")
        met = {step.uri for step in self.steps}
        while view and not self.circular:
            step = ChainStep(node_uri(view), view)
            self.steps.append(step)
            met.add(step.uri)
            self.circular = step.reply_to is not None and step.reply_to in met
            self.next_uri = None if self.circular else step.reply_to
            view = child(view, "parent")

    def summarise(self, step: ChainStep) -> ChainPost:
        if not step.view:
            return ChainPost(uri=step.uri, not_found=step.not_found, unresolved=not step.not_found)
        call = self.moderation.call
        post = node_of(call.network, step.view, ChainPost, call.did, self.hidden)
        return self.moderation.annotate(post, "alone" if post.uri == self.asked_for else "thread")


@Tool.read(
    core=True,
    text=lambda chain, _: chain_text(chain),
    compact=lambda chain, _: chain_text(chain, compact=True),
)
async def get_thread_chain(call: Call, arguments: ChainArguments) -> Chain:
    """The conversation from its root down to a post, and that post's replies. Use before reply."""
    uri, before, moderation = arguments.uri, arguments.before, ModeratedRead(call)
    walk = await _Walk(moderation, uri, before or uri).run(
        int(arguments.include_replies and not before)
    )
    steps = walk.steps
    if before and walk.circular:
        # Going round would come to the posts of earlier pages.
        lower = [step.uri for step in (await _Walk(moderation, uri, uri).run()).steps]
        returned = set(takewhile(lambda each: each != before, lower))
        steps = [steps[0], *takewhile(lambda step: step.uri not in returned, steps[1:])]
    met = {step.uri for step in steps}
    replies = [reply for reply in walk.replies if node_uri(reply) not in met]
    chain = await chain_of(
        steps, walk.next_uri, walk.root_uri, replies, walk.summarise, Pause(call), call.style
    )
    if not before and chain.chain[-1].not_found:
        raise CallError(Code.not_found, "There is no such post.", uri=uri)
    chain.moderation_unread = moderation.failure
    return chain
