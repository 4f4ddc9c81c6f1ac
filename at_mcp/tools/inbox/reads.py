"""Reading the inbox, and acknowledging its events."""

from contextlib import nullcontext
from typing import Annotated

from attrs import evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.config import event_kinds
from at_mcp.accounts.message_access import check_message_access, discreetly
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.inbound.inbox import Inbox, inbox_of
from at_mcp.protocol.links import record_link
from at_mcp.social.pages import Room
from at_mcp.social.style import Style
from at_mcp.social.text import Text, join, say
from at_mcp.store.events import KINDS, MESSAGE, StoredEvent
from at_mcp.store.inbox import InboxNotes
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, MAX_PAGE, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.tools.inbox.checks import Checks
from at_mcp.tools.inbox.events import InboxEvent, inbox_event_of
from at_mcp.tools.inbox.text import Layout, events_texts, inbox_event_text

_CHECK_SECONDS = 3
# The most events that a note names.
_NAMED = 5
_ELSEWHERE = "This account's events go to a webhook, so it has no inbox."


def _kinds(given: list[str]) -> list[str]:
    try:
        kinds = event_kinds(given, all=KINDS)
    except ValueError as error:
        raise invalid("kinds", str(error)) from None
    # Every kind is every kind that the caller may see.
    return [] if kinds == KINDS else list(kinds)


@frozen(kw_only=True)
class GetInboxArguments:
    limit: Annotated[int, arg(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    wait_seconds: Annotated[
        int, arg("If it is empty, wait for an event; cut to about 15.", minimum=0, maximum=3600)
    ] = 0
    kinds: Annotated[list[str], arg(f"Only these: {', '.join(KINDS)}.")] = field(
        factory=list, converter=_kinds
    )


@frozen(kw_only=True)
class AckInboxArguments:
    ids: Annotated[list[str], arg(maximum=1000)]


class _Shown(list[InboxEvent]):
    """Events, with their texts in the call's style."""

    def __init__(self, events: list[InboxEvent], style: Style) -> None:
        super().__init__(events)
        self.texts = events_texts(events, style)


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
    assert isinstance(events.items, _Shown)
    if events.items:
        shown, entries = len(events.items), len(events.items.texts)
        count = say("{} of {} pending", shown, events.matching)
        if entries < shown:
            noun = say("entry") if entries == 1 else say("entries")
            count = say("{} events, in {} {}", count, entries, noun)
        summary = say("{}. Give their ids to ack_inbox.", count)
    else:
        summary = say("No events here.")
    others = events.pending - events.matching
    rest = [
        say("{} of other kinds are pending.", others) if others else None,
        say("More wait upstream, and come as you make room.") if events.more_upstream else None,
    ]
    note = events.note and say("note: {}", events.note)
    return join("\n\n", [*events.items.texts, join(" ", [summary, *rest]), note])


@Tool.read(core=True, offline=True, text=_events_text)
async def get_inbox(call: Call, arguments: GetInboxArguments) -> Events:
    """
    Mentions, replies, quotes, likes and reposts that you have not yet handled, oldest first.
    Follows are only in get_notifications.
    Posts get the places before reactions. Each stays until you pass its id to ack_inbox,
    or reply with ack. A post says if you have answered it, or it was deleted.
    """
    if MESSAGE in arguments.kinds:
        check_message_access(call)
    if (inbox := inbox_of(call)) is None:
        return Events(_Shown([], call.style), 0, _ELSEWHERE)
    style, limit, kinds = call.style, arguments.limit, arguments.kinds
    while True:
        found, note = await inbox.read(call, limit, kinds, arguments.wait_seconds)
        read = [(stored, _event_of(inbox, stored, style)) for stored in found.events]
        events = [event or _bare(call, stored) for stored, event in read]
        events = events[: len(_fitting(style, events))]
        landed = await _check(call, inbox, events)
        events = [event for event in events if event.id not in landed]
        if events or not landed:
            break
    if unshown := [stored.id for stored, event in read if event is None]:
        which = ", ".join(unshown[:_NAMED]) + (" and others" if unshown[_NAMED:] else "")
        note = f"{note or ''} The server failed to show the content of {which}.".strip()
    # Posts came first until here, so that it is reactions that are left out for want of room.
    places = {stored.id: stored.place for stored in found.events}
    events = sorted(_fitting(style, events), key=lambda event: places[event.id])
    if style.compact:
        with inbox.surviving():
            await _fold(call, events)
    pending, matching = found.pending - len(landed), found.matching - len(landed)
    return Events(_Shown(events, style), pending, note, matching, found.behind)


@Tool.write(core=True, offline=True, prepares=True)
async def ack_inbox(call: WriteCall, arguments: AckInboxArguments) -> Remaining:
    """Remove events that you have handled from get_inbox. Repeating an id is harmless."""
    if (inbox := inbox_of(call)) is None:
        return Remaining(0, _ELSEWHERE)
    return Remaining(await inbox.acknowledge(call, [id.strip() for id in arguments.ids]))


def _event_of(inbox: Inbox, stored: StoredEvent, style: Style) -> InboxEvent | None:
    with inbox.surviving(), discreetly() if stored.kind == MESSAGE else nullcontext():
        event = inbox_event_of(stored.id, stored.body)
        inbox_event_text(event, style)
        return event
    return None


def _bare(call: Call, stored: StoredEvent) -> InboxEvent:
    """One that cannot be shown is named, so that it can be looked up and acknowledged."""
    if stored.kind == MESSAGE:
        conversation, _, message = stored.uri.removeprefix("chat:").rpartition("/")
        named = InboxEvent(id=stored.id, reason=MESSAGE, uri=stored.uri, abridged=True)
        return evolve(named, private=True, conversation=conversation, message=message)
    link = record_link(call.network, stored.uri)
    return InboxEvent(id=stored.id, reason=stored.kind, uri=stored.uri, web_url=link, abridged=True)


async def _check(call: Call, inbox: Inbox, events: list[InboxEvent]) -> set[str]:
    """The ids of those that turn out to be acknowledged. The rest are worth having unchecked."""
    checks = Checks(call, events)
    with inbox.surviving():
        await call.deadline.within(_CHECK_SECONDS, checks.run())
    return checks.landed


async def _fold(call: Call, events: list[InboxEvent]) -> None:
    """Give the reactions to each post one id, once what it stands for is saved."""
    by_post: dict[str, list[InboxEvent]] = {}
    for event in events:
        if event.is_reaction and event.subject:
            by_post.setdefault(event.subject, []).append(event)
    members = {post: [each.id for each in fold] for post, fold in by_post.items() if fold[1:]}
    if members:
        ids = await InboxNotes(call.runtime.database).fold(call.did, members.values())
        for post, id in zip(members, ids, strict=True):
            for event in by_post[post]:
                event.id = id


def _fitting(style: Style, events: list[InboxEvent]) -> list[InboxEvent]:
    if events:
        # If the first must be abridged, the context that it loses is not above the others.
        first = Room(style).first(events[0], lambda event: inbox_event_text(event, style))
        events = [first, *events[1:]]
    return [event for event, _ in Room(style).fill(events, Layout.of(events, style).text)]
