"""The conversation that led to a post, a page at a time from that post upward."""

from collections.abc import Awaitable, Callable
from heapq import nsmallest

from attrs import define, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.syntax import Json
from at_mcp.views.answers import child, string
from at_mcp.views.content import reply_uri
from at_mcp.views.moderation import unmarked_text
from at_mcp.views.pages import ROOM
from at_mcp.views.text import Text, identifier, join, say
from at_mcp.views.threads import Node, node_text, node_uri, reply_order

MAX_CHAIN = 100
MAX_REPLIES = 20
_MARGIN = len("Reply 20: \n\n")


@define(kw_only=True, slots=False)
class Link(Node):
    """`unresolved`: reading stopped before this post."""

    unresolved: bool = False


@define(kw_only=True)
class Chain:
    """`chain_omitted` counts the ancestors that were read and not returned; more may be above."""

    root_uri: str | None
    chain: list[Link]
    chain_omitted: int
    chain_truncated: bool
    chain_before: str | None
    replies: list[Link]
    replies_omitted: int
    moderation_unread: str | UnsetType = UNSET


@frozen
class Step:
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


Summarise = Callable[[Step], Awaitable[Link]]


async def chain_of(
    upward: list[Step],
    unread: str | None,
    root_uri: str | None,
    replies: list[Json],
    summarise: Summarise,
) -> Chain:
    """`upward` begins with the lowest post. `unread` is the one above its last, if any."""
    kept, room = await _fitting(upward[:MAX_CHAIN], ROOM, summarise)
    first = nsmallest(MAX_REPLIES, replies, key=reply_order)
    steps = [Step(node_uri(view), view) for view in first]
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


async def _fitting(steps: list[Step], room: int, summarise: Summarise) -> tuple[list[Link], int]:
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
            unmarked_text(chain.moderation_unread),
        ],
    )


def _link_text(link: Link) -> Text:
    if link.unresolved:
        return say("(not read; pass it as before to try again) {}", identifier(link.uri or ""))
    return node_text(link)
