"""Reading notifications. Nothing here changes what the account has seen."""

from typing import Annotated, Any, Literal

from attrs import define, frozen

from at_mcp.accounts.call import Call, not_served
from at_mcp.errors import Unreadable, invalid
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import NoArguments, about
from at_mcp.tools.reading.news import NewsArguments, NewsRead
from at_mcp.tools.reading.paging import querying
from at_mcp.views.answers import number, string
from at_mcp.views.listings import NOTIFICATIONS
from at_mcp.views.news import NewsPage, news_text, time_in
from at_mcp.views.notification_groups import GROUPS, NotificationGroup, with_related_views
from at_mcp.views.pages import Listing
from at_mcp.views.text import Text

_GROUPED = "notification.getGroupedNotifications"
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


@frozen(kw_only=True)
class NotificationArguments(NewsArguments):
    reasons: list[Reason] | None = None
    grouped: Annotated[bool | None, about("As the app groups them.", needs=_GROUPED)] = None
    feed: Annotated[
        Literal["all", "people-i-follow", "followers", "conversations", "activity"],
        about("A tab of the grouped view.", needs=_GROUPED),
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
class NotificationPage(NewsPage[NotificationGroup]):
    seen_at: str | None


def _text(page: NotificationPage, arguments: NotificationArguments) -> Text:
    return news_text(arguments.listing, page, arguments)


def _seen_time(answer: Json) -> float:
    return time_in(answer, "seenAt") or 0


@Tool.read(
    core=True, text=_text, stubbed="The reference network does not serve grouped notifications."
)
async def get_notifications(call: Call, arguments: NotificationArguments) -> NotificationPage:
    """Mentions, replies, quotes, likes and follows, newest first. Does not mark them seen."""

    async def groups(limit: int, cursor: str | None) -> Json:
        answer = await call.query(_GROUPED, feed=arguments.feed, limit=limit, cursor=cursor)
        return with_related_views(answer)

    if not arguments.in_groups:
        reasons = sorted(set(arguments.reasons or ()))
        name, key = " ".join(["notifications", *reasons]), "notifications"
        fetch = querying(call, "notification.listNotifications", reasons=reasons)
    elif call.network.serves(_GROUPED):
        name, key, fetch = f"groups {arguments.feed}", "groups", groups
    else:
        raise not_served(call.network, _GROUPED, "Leave out grouped and feed; filter with reasons.")
    read = NewsRead(call, arguments.listing, arguments, name, fetch, key, _seen_time)
    page = await read.page()
    return NotificationPage(**vars(page), seen_at=string(read.first_answer, "seenAt"))


@frozen
class UnreadCount:
    count: int


@Tool.read(core=True, always_structured=True)
async def get_unread_count(call: Call, arguments: NoArguments) -> UnreadCount:
    """How many notifications have come since update_seen."""
    if (count := number(await call.query("notification.getUnreadCount"), "count")) is None:
        raise Unreadable
    return UnreadCount(count)
