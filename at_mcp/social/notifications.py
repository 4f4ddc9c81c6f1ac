"""A notification, with the bare record of what was done: summarised, and as a model reads it."""

from attrs import define, evolve

from at_mcp.errors import Unreadable
from at_mcp.protocol.links import record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, is_at_uri
from at_mcp.social.content import Authored, Content, reply_uri
from at_mcp.social.content_text import (
    content_lines,
    handles_of,
    heading_text,
    reference_among,
    reference_text,
)
from at_mcp.social.fields import bounded, child, flag, required, string
from at_mcp.social.labels import labels_text
from at_mcp.social.pages import Listing
from at_mcp.social.profiles import Named, named_pack, named_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, identifier, lines, say


@define(kw_only=True, slots=False)
class Notification(Content, Authored):
    """
    Something that another account did to this one.

    `subject_post_uri` is the post liked or reposted, even where `subject_uri` is a repost.
    """

    reason: str = ""
    subject_uri: str | None = None
    subject_post_uri: str | None = None
    reply_parent_uri: str | None = None
    reply_root_uri: str | None = None
    is_read: bool | None = None
    starter_pack: Named | None = None


def notification_of(network: Network, view: Json) -> Notification:
    """Raises `Unreadable` unless it has a `uri` and a `reason`, and one can tell whose it is."""
    if f"/{network.nsid('feed.post')}/" not in required(view, "uri"):
        # Only a post has words; a like may not smuggle any in.
        record = child(view, "record")
        subject = {"uri": string(child(record, "subject"), "uri")}
        view = view | {"record": {"subject": subject, "createdAt": string(record, "createdAt")}}
    notification = _notification_of(network, view)
    if not (notification.author_did or is_at_uri(notification.uri or "")):
        raise Unreadable
    return notification


@bounded
def _notification_of(network: Network, view: Json) -> Notification:
    record = child(view, "record")
    subject = string(child(record, "subject"), "uri") or ""
    notification = Notification(
        reason=required(view, "reason"),
        subject_uri=string(view, "reasonSubject"),
        subject_post_uri=subject if f"/{network.nsid('feed.post')}/" in subject else None,
        reply_parent_uri=reply_uri(record, "parent"),
        reply_root_uri=reply_uri(record, "root"),
        is_read=flag(view, "isRead"),
        starter_pack=named_pack(child(view, "starterPack")),
    )
    notification.read_view(view, record)
    notification.read_content(network, record, {})
    notification.web_url = record_link(network, required(view, "uri"), notification.author)
    return notification


def notification_text(notification: Notification, style: Style = PLAIN) -> Text:
    compact, handles = style.compact, {**style.handles, **handles_of(notification)}

    def named(uri: str) -> Text:
        return reference_among(uri, handles, compact)

    parent, root = notification.reply_parent_uri, notification.reply_root_uri
    subject = notification.subject_post_uri or notification.subject_uri
    quoted = notification.quote and notification.quote.uri
    said = (parent, root, quoted) if compact else (parent,)
    pack = notification.starter_pack
    return lines(
        say(
            "{} from {}",
            reason_text(notification.reason, notification.is_read),
            heading_text(notification, compact=compact),
        ),
        say("about {}", named(subject)) if subject and subject not in said else None,
        parent and say("reply to {}", named(parent)),
        say("thread root: {}", named(root)) if root and root != parent else None,
        say("starter pack: {}", named_text(pack)) if pack else None,
        *content_lines(notification, compact=compact),
        labels_text(notification.labels),
        # No tool takes another account's like or follow record.
        reference_text(notification, notification.web_url)
        if notification.web_url and not compact
        else None,
    )


def compact_notification_text(notification: Notification, style: Style = PLAIN) -> Text:
    return notification_text(notification, evolve(style, compact=True))


def reason_text(reason: str, is_read: bool | None) -> Text:
    return say("unread {}", identifier(reason)) if is_read is False else identifier(reason)


NOTIFICATIONS = Listing(
    say("notifications"),
    notification_of,
    notification_text,
    render_compactly=compact_notification_text,
)
