"""What others do to the account, for an agent that runs no webhook."""

import re
from typing import Annotated

from attrs import field, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.inbound.inbox import Inbox
from at_mcp.quoting import excerpt
from at_mcp.store.outbox import POSTS, REACTIONS, Parcel, Queue
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import DEFAULT_PAGE, MAX_BATCH, MAX_PAGE, about
from at_mcp.views.answers import child, children, string
from at_mcp.views.inbox import (
    EARLIER_POSTS,
    InboxEvent,
    inbox_event_of,
    inbox_event_text,
    leading_to,
)
from at_mcp.views.pages import ROOM
from at_mcp.views.text import Text, join, say
from at_mcp.waiting import gather

_CONTEXT_SECONDS = 3
_ELSEWHERE = "This account's events go to a webhook, so it has no inbox."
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
    limit: Annotated[int, about(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    wait_seconds: Annotated[
        int, about("If it is empty, wait for an event; cut to about 15.", minimum=0, maximum=3600)
    ] = 0
    kinds: Annotated[list[str], about(f"Only these: {_KINDS}.")] = field(
        factory=list, converter=_kinds
    )


@frozen(kw_only=True)
class AckInboxArguments:
    ids: Annotated[list[str], about(maximum=1000)]


@frozen
class Events:
    """`pending` counts saved events of every kind, and `matching` those of the kinds asked for."""

    items: list[InboxEvent]
    pending: int
    note: str | None = None
    matching: int = 0
    more_upstream: bool = False


@frozen
class Remaining:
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
    read = [(parcel, _event_of(inbox, parcel)) for parcel in found.parcels]
    # One that cannot be shown is named, so that it can be looked up and acknowledged.
    events = _fitting(
        [
            event or InboxEvent(id=parcel.id, reason=parcel.kind, uri=parcel.uri)
            for parcel, event in read
        ]
    )
    if unshown := [f"{parcel.id} ({parcel.uri})" for parcel, event in read if event is None]:
        note = (
            f"{note or ''} The server failed to show the content of {', '.join(unshown)}.".strip()
        )
    # The events are worth having without their context, so a failure here is no error.
    with inbox.surviving():
        await call.deadline.within(_CONTEXT_SECONDS, _add_context(call, events))
    # Posts came first until here, so that it is reactions that are left out for want of room.
    places = {parcel.id: parcel.place for parcel in found.parcels}
    events = sorted(_fitting(events), key=lambda event: places[event.id])
    return Events(events, found.pending, note, found.matching, found.behind)


@Tool.write(core=True, offline=True, prepares=True)
async def ack_inbox(call: Call, arguments: AckInboxArguments) -> Remaining:
    """Remove events that you have handled from get_inbox. Repeating an id is harmless."""
    if (inbox := _inbox_of(call)) is None:
        return Remaining(0, _ELSEWHERE)
    return Remaining(await inbox.acknowledge(call, [id.strip() for id in arguments.ids]))


def _inbox_of(call: Call) -> Inbox | None:
    inbox: Inbox | None = call.identity.namedServices.get(Inbox.name)
    return inbox


def _event_of(inbox: Inbox, parcel: Parcel) -> InboxEvent | None:
    with inbox.surviving():
        event = inbox_event_of(parcel.id, parcel.body)
        inbox_event_text(event)
        return event
    return None


def _fitting(events: list[InboxEvent]) -> list[InboxEvent]:
    room = ROOM
    for count, event in enumerate(events):
        room -= len(inbox_event_text(event))
        if room < 0:
            return events[:count]
    return events


async def _add_context(call: Call, events: list[InboxEvent]) -> None:
    async def add_earlier(parent: str) -> None:
        answer = await call.query(
            "feed.getPostThread", uri=parent, depth=0, parentHeight=EARLIER_POSTS - 1
        )
        earlier = leading_to(call.network, child(answer, "thread"))
        for event in events:
            if event.thread_parent_uri == parent:
                event.earlier = earlier

    async def add_authors(dids: list[str]) -> None:
        for profile in children(await call.query("actor.getProfiles", actors=dids), "profiles"):
            for event in events:
                if event.author_did == string(profile, "did"):
                    event.read_author(profile)

    parents = dict.fromkeys(filter(None, (event.thread_parent_uri for event in events)))
    # The stream knows an author only by DID.
    unnamed = list(dict.fromkeys(e.author_did for e in events if e.author_did and not e.author))
    batches = (unnamed[start : start + MAX_BATCH] for start in range(0, len(unnamed), MAX_BATCH))
    await gather([*map(add_earlier, parents), *map(add_authors, batches)])
