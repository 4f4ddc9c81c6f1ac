"""Reading the inbox, and acknowledging its events."""

import re
from typing import Annotated

from attrs import field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.inbound.inbox import Inbox, inbox_of
from at_mcp.social.pages import Room
from at_mcp.social.style import Style
from at_mcp.social.text import Text, join, say
from at_mcp.store.outbox import POSTS, REACTIONS, Queue, StoredEvent
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, MAX_PAGE, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.tools.inbox.checks import Checks
from at_mcp.tools.inbox.events import InboxEvent, inbox_event_of
from at_mcp.tools.inbox.text import inbox_event_text
from at_mcp.util.escaping import excerpt

_CHECK_SECONDS = 3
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
    Posts get the places before reactions. Each stays until you pass its id to ack_inbox,
    or reply with ack. A post says if you have answered it, or it was deleted.
    """
    if (inbox := inbox_of(call)) is None:
        return Events([], 0, _ELSEWHERE)
    while True:
        found, note = await inbox.read(
            call, arguments.limit, arguments.kinds, arguments.wait_seconds
        )
        read = [(stored, _event_of(inbox, stored)) for stored in found.events]
        # One that cannot be shown is named, so that it can be looked up and acknowledged.
        events = [
            event or InboxEvent(id=stored.id, reason=stored.kind, uri=stored.uri)
            for stored, event in read
        ]
        events = events[: len(_fitting(call.style, events))]
        landed = await _check(call, inbox, events)
        events = [event for event in events if event.id not in landed]
        if events or not landed:
            break
    if unshown := [f"{stored.id} ({stored.uri})" for stored, event in read if event is None]:
        note = (
            f"{note or ''} The server failed to show the content of {', '.join(unshown)}.".strip()
        )
    # Posts came first until here, so that it is reactions that are left out for want of room.
    places = {stored.id: stored.place for stored in found.events}
    events = sorted(_fitting(call.style, events), key=lambda event: places[event.id])
    gone = len(landed)
    return Events(events, found.pending - gone, note, found.matching - gone, found.behind)


@Tool.write(core=True, offline=True, prepares=True)
async def ack_inbox(call: WriteCall, arguments: AckInboxArguments) -> Remaining:
    """Remove events that you have handled from get_inbox. Repeating an id is harmless."""
    if (inbox := inbox_of(call)) is None:
        return Remaining(0, _ELSEWHERE)
    return Remaining(await inbox.acknowledge(call, [id.strip() for id in arguments.ids]))


def _event_of(inbox: Inbox, stored: StoredEvent) -> InboxEvent | None:
    with inbox.surviving():
        event = inbox_event_of(stored.id, stored.body)
        inbox_event_text(event)
        return event
    return None


async def _check(call: Call, inbox: Inbox, events: list[InboxEvent]) -> set[str]:
    """The ids of those that turn out to be acknowledged. The rest are worth having unchecked."""
    checks = Checks(call, events)
    with inbox.surviving():
        await call.deadline.within(_CHECK_SECONDS, checks.run())
    return checks.landed


def _fitting(style: Style, events: list[InboxEvent]) -> list[InboxEvent]:
    return [event for event, _ in Room(style).fill(events, inbox_event_text)]
