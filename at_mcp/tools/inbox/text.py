"""An inbox's events as a model reads them."""

from collections.abc import Sequence

from attrs import evolve, fields_dict, frozen

from at_mcp.social.content import Content
from at_mcp.social.content_text import handles_of, heading_text, reference_among
from at_mcp.social.labels import labels_text
from at_mcp.social.messages import Message, message_text
from at_mcp.social.notifications import notification_text
from at_mcp.social.pages import ROOM
from at_mcp.social.posts import brief_post_text
from at_mcp.social.profiles import Byline, byline_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, clipped, identifier, indented, join, lines, minute, say
from at_mcp.tools.inbox.events import InboxEvent

_FACTS = {
    "answered": say("you have answered it"),
    "deleted": say("it was deleted"),
    "author": say("its author is now muted or blocked"),
}
_DONE = {"like": say("liked"), "repost": say("reposted")}


@frozen
class Layout:
    """
    The texts of some events that are shown together, in that order.

    In the compact format a post is given as context only if it is not above already. `_first`
    has the place of the event that first shows each post.
    """

    _style: Style
    _places: dict[str, int]
    _first: dict[str | None, int]

    @classmethod
    def of(cls, events: Sequence[InboxEvent], style: Style) -> "Layout":
        first: dict[str | None, int] = {}
        for place, event in enumerate(events if style.compact else ()):
            for uri in (*(post.uri for post in event.earlier), event.uri):
                first.setdefault(uri, place)
        return cls(style, {event.id: place for place, event in enumerate(events)}, first)

    def text(self, event: InboxEvent) -> Text:
        place = self._places[event.id]
        above = [post.uri for post in event.earlier if self._first.get(post.uri, place) < place]
        return inbox_event_text(event, self._style, above)


def events_texts(events: Sequence[InboxEvent], style: Style) -> list[Text]:
    """Reactions that share an id share a line, which is no longer than theirs would be."""
    layout, by_id = Layout.of(events, style), dict[str, list[InboxEvent]]()
    for event in events:
        by_id.setdefault(event.id, []).append(event)
    return [
        _folded_text(fold, style) if fold[1:] else layout.text(fold[0]) for fold in by_id.values()
    ]


def inbox_event_text(
    event: InboxEvent, style: Style = PLAIN, above: Sequence[str | None] = ()
) -> Text:
    """Its id is never clipped away, or it could not be acknowledged."""
    if event.is_reaction and style.compact:
        return _folded_text([event], style)
    label = say("id: {}", identifier(event.id))
    room = ROOM - len(label) - 1
    if event.is_message:
        return lines(label, clipped(_message_text(event, style), room))
    if event.is_reaction:
        reason, subject = identifier(event.reason), identifier(event.subject)
        line = say("{} from {} about {}", reason, heading_text(event), subject)
        return say("{} {}", label, clipped(join(" ", [line, _unchecked_text(event)]), room))
    style = evolve(style, handles={**style.handles, **handles_of(*event.earlier)})
    earlier = _earlier_text(event, style, above)
    body = lines(earlier, notification_text(event, style), _since_text(event, style))
    return lines(label, clipped(body, room))


def _message_text(event: InboxEvent, style: Style) -> Text:
    message = Message(
        id=event.message or None,
        kind="deleted" if event.deleted else "message",
        sent_at=event.sent_at or None,
        reply_to=event.reply_to or None,
        **{name: getattr(event, name) for name in fields_dict(Content) | fields_dict(Byline)},
    )
    return lines(
        message_text(message, style.compact),
        say("conversation: {}", identifier(event.conversation or "")),
        _unchecked_text(event),
    )


def _folded_text(reactions: Sequence[InboxEvent], style: Style) -> Text:
    """Reactions to one post, with the time of the last."""
    done = []
    for reason, verb in _DONE.items():
        people = [
            join(" ", [byline_text(each), labels_text(each.labels)])
            for each in reactions
            if each.reason == reason
        ]
        done.append(say("{} by {}", verb, join(", ", people)) if people else None)
    last = max(each.indexed_at or "" for each in reactions)
    unchecked = any(each.unchecked for each in reactions)
    line = join(
        " ",
        [
            reference_among(reactions[0].subject, style.handles),
            join("; ", done),
            last and minute(last),
            say("(could not check for new mutes or blocks)") if unchecked else None,
        ],
    )
    label = say("id: {}", identifier(reactions[0].id))
    return say("{} {}", label, clipped(line, ROOM - len(label) - 1))


def _since_text(event: InboxEvent, style: Style) -> Text:
    def named(uri: str) -> Text:
        return reference_among(uri, style.handles, style.compact)

    answer, doubt = event.answered, event.reply_in_doubt
    return lines(
        say("deleted since, so its content is withheld") if event.deleted else None,
        say("you answered it: {}", named(answer)) if answer else None,
        say("your reply {} may yet land: repeat that very call, and write no other", named(doubt))
        if doubt and doubt != answer
        else None,
        _unchecked_text(event),
    )


def _unchecked_text(event: InboxEvent) -> Text | None:
    facts = join(", or ", [_FACTS[fact] for fact in event.unchecked])
    return say("(could not check whether {})", facts) if facts else None


def _earlier_text(event: InboxEvent, style: Style, above: Sequence[str | None]) -> Text | None:
    if not event.earlier:
        return say("(the posts before it could not be read)") if event.thread_parent_uri else None
    if len(above) == len(event.earlier):
        return None
    more = say(" (get_thread_chain reads from its start)") if event.earlier[0].reply_to else None
    posts = [
        say("{} (above)", reference_among(post.uri, style.handles))
        if post.uri in above
        else brief_post_text(post, style.compact)
        for post in event.earlier
    ]
    return lines(join("", [say("earlier in the thread"), more, say(":")]), *map(indented, posts))
