"""An event in an inbox, with the posts that came before it."""

import json
from functools import cache

import msgspec
from attrs import define, field
from msgspec import inspect

from at_mcp.network import Network
from at_mcp.syntax import Json, format_time
from at_mcp.views.answers import child, kind_of
from at_mcp.views.notification_text import notification_text
from at_mcp.views.notifications import Notification
from at_mcp.views.pages import ROOM
from at_mcp.views.post_text import brief_post_text, heading_text
from at_mcp.views.posts import Post, post_of
from at_mcp.views.text import Text, clipped, identifier, indented, join, lines, say

EARLIER_POSTS = 3
_REACTIONS = ("like", "repost")
_type_info = cache(inspect.type_info)


@define(kw_only=True, slots=False)
class InboxEvent(Notification):
    """`earlier` is oldest first. For a reply, it is empty if the posts could not be read."""

    id: str
    thread_root_uri: str | None = None
    thread_parent_uri: str | None = None
    earlier: list[Post] = field(factory=list)


def inbox_event_of(id: str, body: bytes) -> InboxEvent:
    """From what a webhook would have been sent, by either collector."""
    fields = json.loads(body)
    if "time_us" in fields:
        fields["reason"] = fields["kind"].removeprefix("inbound_")
        fields["indexed_at"] = format_time(fields["time_us"] / 1e6)
    return msgspec.convert(_completed(fields | {"id": id}, _type_info(InboxEvent)), InboxEvent)


def _completed(stored: object, declared: inspect.Type) -> object:
    """A view may have fields that a stored event has not. One with no default reads as null."""
    match declared, stored:
        case inspect.UnionType(types=types), list() | dict():
            for each in types:
                stored = _completed(stored, each)
        case inspect.ListType(item_type=item), list(items):
            return [_completed(each, item) for each in items]
        case inspect.DataclassType(fields=fields), dict(known):
            return {
                each.name: _completed(known.get(each.name), each.type)
                for each in fields
                if each.required or each.name in known
            }
    return stored


def leading_to(network: Network, thread: Json) -> list[Post]:
    """A thread's post and those above it that can be seen, oldest first."""
    posts: list[Post] = []
    while kind_of(network, thread) == "feed.defs#threadViewPost" and len(posts) < EARLIER_POSTS:
        posts.insert(0, post_of(network, child(thread, "post")))
        thread = child(thread, "parent")
    return posts


def inbox_event_text(event: InboxEvent) -> Text:
    """Its id is never clipped away, or it could not be acknowledged."""
    label = say("id: {}", identifier(event.id))
    room = ROOM - len(label) - 1
    if event.reason in _REACTIONS:
        subject = identifier(event.subject_post_uri or event.subject_uri or "")
        reason = identifier(event.reason)
        line = say("{} from {} about {}", reason, heading_text(event), subject)
        return say("{} {}", label, clipped(line, room))
    return lines(label, clipped(lines(_earlier_text(event), notification_text(event)), room))


def _earlier_text(event: InboxEvent) -> Text | None:
    if not event.earlier:
        return say("(the posts before it could not be read)") if event.thread_parent_uri else None
    more = say(" (get_thread_chain reads from its start)") if event.earlier[0].reply_to else None
    return lines(
        join("", [say("earlier in the thread"), more, say(":")]),
        *(indented(brief_post_text(post)) for post in event.earlier),
    )
