"""What others do to the account, for an agent that runs no webhook."""

import json
import re
from functools import cache
from typing import Annotated

import msgspec
from attrs import define, field, frozen
from msgspec import inspect

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.inbound.inbox import Inbox
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.social.content_text import heading_text
from at_mcp.social.fields import child, children, kind_of, string
from at_mcp.social.notifications import Notification, notification_text
from at_mcp.social.pages import ROOM, Room
from at_mcp.social.posts import Post, brief_post_text, post_of
from at_mcp.social.style import Style
from at_mcp.social.text import Text, clipped, identifier, indented, join, lines, say
from at_mcp.store.outbox import POSTS, REACTIONS, Queue, StoredEvent
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, MAX_BATCH, MAX_PAGE, arg
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import excerpt

EARLIER_POSTS = 3
_REACTIONS = ("like", "repost")
_type_info = cache(inspect.type_info)
_CONTEXT_SECONDS = 3
_ELSEWHERE = "This account's events go to a webhook, so it has no inbox."


@define(kw_only=True, slots=False)
class InboxEvent(Notification):
    """
    An event as the inbox shows it: a notification, with its id and the posts before it.

    `earlier` is oldest first. For a reply, it is empty if the posts could not be read.
    """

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
    return msgspec.convert(_with_nulls(fields | {"id": id}, _type_info(InboxEvent)), InboxEvent)


def _with_nulls(stored: object, declared: inspect.Type) -> object:
    """A view may have fields that a stored event has not. One with no default reads as null."""
    match declared, stored:
        case inspect.UnionType(types=types), list() | dict():
            for each in types:
                stored = _with_nulls(stored, each)
        case inspect.ListType(item_type=item), list(items):
            return [_with_nulls(each, item) for each in items]
        case inspect.DataclassType(fields=fields), dict(known):
            return {
                each.name: _with_nulls(known.get(each.name), each.type)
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


_KINDS = ", ".join(Queue.all.value)
_SPELLINGS = {
    **{kind + ending: (kind,) for kind in Queue.all.value for ending in ("", "s")},
    "replies": ("reply",),
    "posts": POSTS,
    "reactions": REACTIONS,
    "all": Queue.all.value,
}


def _kinds(given: list[str]) -> list[str]:
    """In any case, singular or plural, and several to a string."""
    words = re.findall(r"[^\s,|]+", " ".join(given).lower())
    if unknown := [word for word in words if word not in _SPELLINGS]:
        raise invalid("kinds", f"has {excerpt(unknown[0])}, which is not one of {_KINDS}")
    return sorted({kind for word in words for kind in _SPELLINGS[word]})


@frozen(kw_only=True)
class GetInboxArguments:
    limit: Annotated[int, arg(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    wait_seconds: Annotated[
        int, arg("If it is empty, wait for an event; cut to about 15.", minimum=0, maximum=3600)
    ] = 0
    kinds: Annotated[list[str], arg(f"Only these: {_KINDS}.")] = field(
        factory=list, converter=_kinds
    )


@frozen(kw_only=True)
class AckInboxArguments:
    ids: Annotated[list[str], arg(maximum=1000)]


@frozen
class Events:
    """
    What one read of the inbox returns.

    `pending` counts saved events of every kind, and `matching` those of the kinds asked for.
    """

    items: list[InboxEvent]
    pending: int
    note: str | None = None
    matching: int = 0
    more_upstream: bool = False


@frozen
class Remaining:
    """What an acknowledgement leaves in the inbox."""

    pending: int
    note: str | None = None


def _events_text(events: Events, arguments: object) -> Text:
    if events.items:
        shown = len(events.items)
        summary = say("{} of {} pending. Give their ids to ack_inbox.", shown, events.matching)
    else:
        summary = say("No events here.")
    others = events.pending - events.matching
    rest = [
        say("{} of other kinds are pending.", others) if others else None,
        say("More wait upstream, and come as you make room.") if events.more_upstream else None,
    ]
    note = events.note and say("note: {}", events.note)
    return join("\n\n", [*map(inbox_event_text, events.items), join(" ", [summary, *rest]), note])


@Tool.read(core=True, offline=True, text=_events_text)
async def get_inbox(call: Call, arguments: GetInboxArguments) -> Events:
    """
    Mentions, replies, quotes, likes and reposts that you have not yet handled, oldest first.
    Posts get the places before reactions. Each stays until you pass its id to ack_inbox.
    """
    if (inbox := _inbox_of(call)) is None:
        return Events([], 0, _ELSEWHERE)
    found, note = await inbox.read(call, arguments.limit, arguments.kinds, arguments.wait_seconds)
    read = [(stored, _event_of(inbox, stored)) for stored in found.events]
    # One that cannot be shown is named, so that it can be looked up and acknowledged.
    events = _fitting(
        call.style,
        [
            event or InboxEvent(id=stored.id, reason=stored.kind, uri=stored.uri)
            for stored, event in read
        ],
    )
    if unshown := [f"{stored.id} ({stored.uri})" for stored, event in read if event is None]:
        note = (
            f"{note or ''} The server failed to show the content of {', '.join(unshown)}.".strip()
        )
    # The events are worth having without their context, so a failure here is no error.
    with inbox.surviving():
        await call.deadline.within(_CONTEXT_SECONDS, _add_context(call, events))
    # Posts came first until here, so that it is reactions that are left out for want of room.
    places = {stored.id: stored.place for stored in found.events}
    events = sorted(_fitting(call.style, events), key=lambda event: places[event.id])
    return Events(events, found.pending, note, found.matching, found.behind)


@Tool.write(core=True, offline=True, prepares=True)
async def ack_inbox(call: WriteCall, arguments: AckInboxArguments) -> Remaining:
    """Remove events that you have handled from get_inbox. Repeating an id is harmless."""
    if (inbox := _inbox_of(call)) is None:
        return Remaining(0, _ELSEWHERE)
    return Remaining(await inbox.acknowledge(call, [id.strip() for id in arguments.ids]))


def _inbox_of(call: Call) -> Inbox | None:
    inbox: Inbox | None = call.identity.namedServices.get(Inbox.name)
    return inbox


def _event_of(inbox: Inbox, stored: StoredEvent) -> InboxEvent | None:
    with inbox.surviving():
        event = inbox_event_of(stored.id, stored.body)
        inbox_event_text(event)
        return event
    return None


def _fitting(style: Style, events: list[InboxEvent]) -> list[InboxEvent]:
    return [event for event, _ in Room(style).fill(events, inbox_event_text)]


async def _add_context(call: Call, events: list[InboxEvent]) -> None:
    async def add_earlier(parent: str) -> None:
        answer = await call.query(
            Method.appview("feed.getPostThread"),
            uri=parent,
            depth=0,
            parentHeight=EARLIER_POSTS - 1,
        )
        earlier = leading_to(call.network, child(answer, "thread"))
        for event in events:
            if event.thread_parent_uri == parent:
                event.earlier = earlier

    async def add_authors(dids: list[str]) -> None:
        for profile in children(
            await call.query(Method.appview("actor.getProfiles"), actors=dids), "profiles"
        ):
            for event in events:
                if event.author_did == string(profile, "did"):
                    event.read_author(profile)

    parents = dict.fromkeys(filter(None, (event.thread_parent_uri for event in events)))
    # The stream knows an author only by DID.
    unnamed = list(dict.fromkeys(e.author_did for e in events if e.author_did and not e.author))
    batches = (unnamed[start : start + MAX_BATCH] for start in range(0, len(unnamed), MAX_BATCH))
    await gather([*map(add_earlier, parents), *map(add_authors, batches)])


FAMILY = Family("inbox", [get_inbox, ack_inbox])
