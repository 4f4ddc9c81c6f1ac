"""What others do to the account, for an agent that runs no webhook."""

from contextlib import suppress
from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError
from at_mcp.inbound.inbox import Inbox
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


@frozen(kw_only=True)
class GetInboxArguments:
    limit: Annotated[int, about(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    wait_seconds: Annotated[
        int, about("If it is empty, wait for an event; cut to about 15.", minimum=0, maximum=3600)
    ] = 0


@frozen(kw_only=True)
class AckInboxArguments:
    ids: Annotated[list[str], about(maximum=1000)]


@frozen
class Events:
    items: list[InboxEvent]
    pending: int
    note: str | None = None


@frozen
class Remaining:
    pending: int
    note: str | None = None


def _events_text(events: Events, arguments: object) -> Text:
    if events.items:
        shown = len(events.items)
        summary = say("{} of {} pending. Give their ids to ack_inbox.", shown, events.pending)
    else:
        summary = say("No events here.")
    note = events.note and say("note: {}", events.note)
    return join("\n\n", [*map(inbox_event_text, events.items), summary, note])


@Tool.read(core=True, text=_events_text)
async def get_inbox(call: Call, arguments: GetInboxArguments) -> Events:
    """
    Mentions, replies, quotes, likes and reposts that you have not yet handled, oldest first.
    Each stays until you pass its id to ack_inbox.
    """
    if (inbox := _inbox_of(call)) is None:
        return Events([], 0, _ELSEWHERE)
    contents = await inbox.read(call, arguments.limit, arguments.wait_seconds)
    events = _fitting([inbox_event_of(parcel.id, parcel.body) for parcel in contents.parcels])
    # The events are worth having without their context, so a failure here is no error.
    with suppress(CallError):
        await call.deadline.within(_CONTEXT_SECONDS, _add_context(call, events))
    return Events(_fitting(events), contents.pending, contents.note)


@Tool.write(core=True, prepares=True)
async def ack_inbox(call: Call, arguments: AckInboxArguments) -> Remaining:
    """Remove events that you have handled from get_inbox. Repeating an id is harmless."""
    if (inbox := _inbox_of(call)) is None:
        return Remaining(0, _ELSEWHERE)
    return Remaining(await inbox.acknowledge(call, [id.strip() for id in arguments.ids]))


def _inbox_of(call: Call) -> Inbox | None:
    inbox: Inbox | None = call.identity.namedServices.get(Inbox.name)
    return inbox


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
