"""An inbox's events as a model reads them."""

from at_mcp.social.content_text import heading_text, post_reference
from at_mcp.social.notifications import notification_text
from at_mcp.social.pages import ROOM
from at_mcp.social.posts import brief_post_text
from at_mcp.social.text import Text, clipped, identifier, indented, join, lines, say
from at_mcp.tools.inbox.events import InboxEvent

_FACTS = {
    "answered": say("you have answered it"),
    "deleted": say("it was deleted"),
    "author": say("its author is now muted or blocked"),
}


def inbox_event_text(event: InboxEvent) -> Text:
    """Its id is never clipped away, or it could not be acknowledged."""
    label = say("id: {}", identifier(event.id))
    room = ROOM - len(label) - 1
    if event.is_reaction:
        reason, subject = identifier(event.reason), identifier(event.subject)
        line = say("{} from {} about {}", reason, heading_text(event), subject)
        return say("{} {}", label, clipped(join(" ", [line, _unchecked_text(event)]), room))
    body = lines(_earlier_text(event), notification_text(event), _since_text(event, compact=False))
    return lines(label, clipped(body, room))


def _since_text(event: InboxEvent, compact: bool) -> Text:
    answer = event.answered and post_reference(event.answered, compact=compact)
    doubt = event.reply_in_doubt and post_reference(event.reply_in_doubt, compact=compact)
    return lines(
        say("deleted since, so its content is withheld") if event.deleted else None,
        answer and say("you answered it: {}", answer),
        say("your reply {} may yet land; to be safe from a second, repeat that very call", doubt)
        if doubt and not answer
        else None,
        _unchecked_text(event),
    )


def _unchecked_text(event: InboxEvent) -> Text | None:
    facts = join(", or ", [_FACTS[fact] for fact in event.unchecked])
    return say("(could not check whether {})", facts) if facts else None


def _earlier_text(event: InboxEvent) -> Text | None:
    if not event.earlier:
        return say("(the posts before it could not be read)") if event.thread_parent_uri else None
    more = say(" (get_thread_chain reads from its start)") if event.earlier[0].reply_to else None
    return lines(
        join("", [say("earlier in the thread"), more, say(":")]),
        *(indented(brief_post_text(post)) for post in event.earlier),
    )
