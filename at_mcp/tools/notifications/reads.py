"""Reading notifications, singly or grouped as in the app. Nothing here marks one seen."""

import re
from typing import Annotated, Any, Literal

from attrs import define, frozen
from msgspec import UNSET

from at_mcp.accounts.call import Call, not_served
from at_mcp.errors import Unreadable, invalid
from at_mcp.protocol.links import record_link
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.content import reply_uri
from at_mcp.social.content_text import post_reference
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    number,
    required,
    string,
)
from at_mcp.social.notifications import NOTIFICATIONS, Notification, notification_text, reason_text
from at_mcp.social.pages import Listing
from at_mcp.social.posts import post_of, post_status
from at_mcp.social.profiles import Byline, Named, account_name, byline_text, named_pack, named_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, join, lines, say, shortened, time_text
from at_mcp.toolkit.argument_types import NoArguments, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import querying
from at_mcp.toolkit.unread import UnreadArguments, UnreadPage, UnreadReader, time_in, unread_text

_KIND = re.compile(r".*#(?:multiPost|generator)?(\w+?)(?:Group|Notification)")
_WITH_A_POST = ("reply", "quote", "mention")
# The service sends views for no more than this many of a group's members.
_MAX_MEMBERS = 10
_EXCERPT_LIMIT = 300
_GROUPED = Method.appview("notification.getGroupedNotifications")
Reason = Literal[
    "mention",
    "reply",
    "quote",
    "like",
    "repost",
    "follow",
    "like-via-repost",
    "repost-via-repost",
    "subscribed-post",
    "starterpack-joined",
    "verified",
    "unverified",
    "contact-match",
]


@define
class Subject:
    """A post or feed that a group is about. `text` is a post's, or a feed's name."""

    uri: str
    author: str | None
    text: str | None


@define(kw_only=True, slots=False)
class NotificationGroup(Notification):
    """
    Notifications that the app shows as one.

    A reply, quote or mention is a group of one, with the post's own fields.
    """

    count: int | None = None
    actors: list[Byline] | None = None
    subjects: list[Subject] | None = None


def with_related_views(answer: Json) -> Json:
    """The answer, with each group holding those of the shared views that it names."""
    related = {
        string(view, "uri") or string(view, "did"): view
        for view in children(answer, "relatedViews")
    }
    for group in children(answer, "groups"):
        names = _named(child(group, "kind"), "actor", "post", "generator", "starterPack")
        group["related"] = {name: related[name] for name in names if name in related}
    return answer


def _named(kind: Json, *keys: str) -> list[str]:
    members = [kind, *children(kind, "items")[:_MAX_MEMBERS]]
    values = (string(member, key) for member in members for key in keys)
    return list(dict.fromkeys(value for value in values if value))


@bounded
def group_of(network: Network, view: Json) -> NotificationGroup:
    kind, related = child(view, "kind"), child(view, "related")
    group = NotificationGroup(
        reason=_reason(required(kind, "$type")),
        count=number(view, "count"),
        is_read=flag(view, "isRead"),
        actors=[_actor(child(related, did) or {"did": did}) for did in _named(kind, "actor")],
        subjects=[],
    )
    post = child(related, string(kind, "post") or "")
    if group.reason in _WITH_A_POST and post_status(network, post) == "available":
        record = child(post, "record")
        group.read_view(post, record)
        group.read_content(network, record, child(post, "embed"))
        group.web_url = record_link(network, required(post, "uri"), group.author)
        group.reply_parent_uri = reply_uri(record, "parent")
        group.reply_root_uri = reply_uri(record, "root")
    else:
        uris = _named(kind, "post", "generator")
        subjects = [_subject(network, uri, child(related, uri)) for uri in uris]
        group.subjects = [subject for subject, _ in subjects]
        group.abridged = any(abridged for _, abridged in subjects) or UNSET
        group.subject_uri = uris[0] if uris else None
    for uri in _named(kind, "starterPack")[:1]:
        group.starter_pack = named_pack(child(related, uri)) or Named(uri, None)
    group.indexed_at = string(view, "indexedAt")
    return group


def group_text(group: NotificationGroup, style: Style = PLAIN) -> Text:
    if group.uri:
        return notification_text(group, style)
    actors = join(", ", map(byline_text, group.actors or ()))
    pack = group.starter_pack
    heading = [
        reason_text(group.reason, group.is_read),
        say("({} in all)", group.count) if group.count and group.count > 1 else None,
        actors and say("from {}", actors),
        group.indexed_at and time_text(group.indexed_at, style.compact),
    ]
    return lines(
        join(" ", heading),
        *(_subject_text(each, style.compact) for each in group.subjects or ()),
        say("starter pack: {}", named_text(pack)) if pack else None,
        abridged_text(group.abridged),
    )


def _reason(kind: str) -> str:
    """`#multiPostLikeViaRepostGroup` is `like-via-repost`, as a single notification has it."""
    if not (match := _KIND.fullmatch(kind)):
        return "unsupported"
    words = re.sub("(?<=[a-z])(?=[A-Z])", "-", match[1]).lower()
    return words.replace("starter-pack", "starterpack")


def _actor(view: Json) -> Byline:
    actor = Byline()
    actor.read_author(view)
    return actor


def _subject(network: Network, uri: str, view: Json) -> tuple[Subject, bool]:
    """And whether it is abridged."""
    if post_status(network, view) != "available":
        creator = string(child(view, "creator"), "handle")
        return Subject(uri, creator, string(view, "displayName")), False
    post = post_of(network, view)
    return Subject(uri, post.author, post.text), bool(post.abridged)


def _subject_text(subject: Subject, compact: bool) -> Text:
    reference = post_reference(subject.uri, subject.author, compact)
    author = None if reference.startswith(f"{subject.author}/") else subject.author
    return join(
        " ",
        [
            say("about {}", reference),
            author and say("by {}", account_name(author, None)),
            subject.text and shortened(subject.text, _EXCERPT_LIMIT),
        ],
    )


GROUPS = Listing(say("notifications"), group_of, group_text, render_compactly=group_text)


@frozen(kw_only=True)
class NotificationArguments(UnreadArguments):
    reasons: list[Reason] | None = None
    grouped: Annotated[bool | None, arg("As the app groups them.", needs=_GROUPED.name)] = None
    feed: Annotated[
        Literal["all", "people-i-follow", "followers", "conversations", "activity"],
        arg("A tab of the grouped view.", needs=_GROUPED.name),
    ] = "all"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.feed != "all" and self.grouped is False:
            raise invalid("feed", "applies only to grouped notifications; filter with reasons")
        if self.reasons and self.in_groups:
            raise invalid("reasons", "does not apply to grouped notifications; filter with feed")

    @property
    def in_groups(self) -> bool:
        return self.grouped or self.feed != "all"

    @property
    def listing(self) -> Listing[Any]:
        return GROUPS if self.in_groups else NOTIFICATIONS


@define(kw_only=True, slots=False)
class NotificationsRead(UnreadPage[NotificationGroup]):
    seen_at: str | None


def _text(page: NotificationsRead, arguments: NotificationArguments) -> Text:
    return unread_text(arguments.listing, page, arguments)


def _seen_time(answer: Json) -> float:
    return time_in(answer, "seenAt") or 0


@Tool.read(
    core=True, text=_text, stubbed="The reference network does not serve grouped notifications."
)
async def get_notifications(call: Call, arguments: NotificationArguments) -> NotificationsRead:
    """Mentions, replies, quotes, likes and follows, newest first. Does not mark them seen."""

    async def groups(limit: int, cursor: str | None) -> Json:
        answer = await call.query(_GROUPED, feed=arguments.feed, limit=limit, cursor=cursor)
        return with_related_views(answer)

    if not arguments.in_groups:
        reasons = sorted(set(arguments.reasons or ()))
        name, key = " ".join(["notifications", *reasons]), "notifications"
        fetch = querying(call, Method.appview("notification.listNotifications"), reasons=reasons)
    elif call.network.serves(_GROUPED.name):
        name, key, fetch = f"groups {arguments.feed}", "groups", groups
    else:
        raise not_served(
            call.network, _GROUPED.name, "Leave out grouped and feed; filter with reasons."
        )
    read = UnreadReader(call, arguments.listing, arguments, name, fetch, key, _seen_time)
    page = await read.page()
    return NotificationsRead(**vars(page), seen_at=string(read.first_answer, "seenAt"))


@frozen
class UnreadCount:
    count: int


@Tool.read(core=True, always_structured=True)
async def get_unread_count(call: Call, arguments: NoArguments) -> UnreadCount:
    """How many notifications have come since update_seen."""
    if (
        count := number(await call.query(Method.appview("notification.getUnreadCount")), "count")
    ) is None:
        raise Unreadable
    return UnreadCount(count)
