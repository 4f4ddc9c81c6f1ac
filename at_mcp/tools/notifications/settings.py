"""What an account is notified of, whose posts it subscribes to, and how far it has looked."""

from contextlib import suppress
from typing import Annotated, Literal, get_args

from attrs import asdict, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import Change
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Unreadable, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.social.fields import child, children
from at_mcp.social.pages import Page
from at_mcp.social.profiles import ACCOUNTS, Profile
from at_mcp.social.text import Text, lines
from at_mcp.toolkit.argument_types import Actor, NoArguments, PageArguments, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import ChangeReceipt, Receipt
from at_mcp.tools.shared.editing import (
    UNDO_WITH_PREVIOUS,
    checked_time,
    setting_text,
    wait_until_visible,
)
from at_mcp.tools.shared.moderation import read_moderated

Reason = Literal[
    "like",
    "follow",
    "reply",
    "mention",
    "quote",
    "repost",
    "subscribed_post",
    "like_via_repost",
    "repost_via_repost",
    "starterpack_joined",
    "verified",
    "unverified",
]
_FROM_ANYONE = ("subscribed_post", "starterpack_joined", "verified", "unverified")


@frozen
class NotificationSetting:
    reason: str
    include: str | None
    list: bool
    push: bool

    @property
    def values(self) -> Json:
        return asdict(
            self, filter=lambda field, value: field.name != "reason" and value is not None
        )


@frozen
class NotificationSettings:
    settings: list[NotificationSetting]


def _key(reason: str) -> str:
    first, *rest = reason.split("_")
    return first + "".join(map(str.title, rest))


def _stored(answer: Json, reason: str) -> Json:
    """One reason's setting, over the service's defaults."""
    if not isinstance(settings := answer.get("preferences"), dict):
        raise Unreadable
    stored = settings.get(_key(reason))
    defaults = {"list": True, "push": True} | ({} if reason in _FROM_ANYONE else {"include": "all"})
    return defaults | (stored if isinstance(stored, dict) else {})


def _setting(reason: str, stored: Json) -> NotificationSetting:
    include = None if reason in _FROM_ANYONE else str(stored["include"])
    return NotificationSetting(reason, include, bool(stored["list"]), bool(stored["push"]))


def _settings_text(result: NotificationSettings, _: object) -> Text:
    return lines(*(setting_text(each.reason, each.values) for each in result.settings))


@Tool.read(text=_settings_text)
async def get_notification_settings(call: Call, arguments: NoArguments) -> NotificationSettings:
    """For each kind of notification: from whom it comes, and whether it is listed or pushed."""
    answer = await call.query(Method.appview("notification.getPreferences"))
    return NotificationSettings(
        [_setting(reason, _stored(answer, reason)) for reason in get_args(Reason)]
    )


@frozen(kw_only=True)
class SettingArguments:
    reason: Reason
    include: Literal["all", "follows"] | None = None
    list: Annotated[bool | None, arg("Show among notifications.")] = None
    push: Annotated[bool | None, arg("Push to phones.")] = None

    @property
    def values(self) -> Json:
        given = {"include": self.include, "list": self.list, "push": self.push}
        return {name: value for name, value in given.items() if value is not None}

    def __attrs_post_init__(self) -> None:
        if not self.values:
            raise invalid("reason", "needs include, list or push beside it")
        if self.include and self.reason in _FROM_ANYONE:
            raise invalid("include", f"does not apply to {self.reason}; give only list or push")


@frozen(kw_only=True)
class SettingReceipt(ChangeReceipt[Json]):
    reason: str
    changed: list[str]


@Tool.manage()
async def set_notification_setting(call: WriteCall, arguments: SettingArguments) -> SettingReceipt:
    """Change the notifications for one reason. What you leave out is kept."""
    reason = arguments.reason

    async def read() -> Json:
        return _stored(await call.query(Method.appview("notification.getPreferences")), reason)

    before = await read()
    after = before | arguments.values
    if after != before:
        put, key = Method.appview("notification.putPreferencesV2"), _key(reason)
        answer = await call.procedure(put, {key: after}, inverse=(put.name, {key: before}))
        with suppress(Unreadable):
            after = _stored(answer, reason)
        await wait_until_visible(call, read, lambda found: found == after)
    previous, now = _setting(reason, before).values, _setting(reason, after).values
    return SettingReceipt.of(
        "set_notification_setting",
        Change(previous, now),
        UNDO_WITH_PREVIOUS,
        reason=reason,
        changed=[name for name in now if now[name] != previous[name]],
    )


@frozen(kw_only=True)
class SeenArguments:
    seen_at: Annotated[str | None, arg("An ISO 8601 time; now if left out.")] = None

    def __attrs_post_init__(self) -> None:
        if self.seen_at is not None:
            checked_time("seen_at", self.seen_at)


@frozen(kw_only=True)
class SeenReceipt(Receipt):
    seen_at: str
    note: str | None


@Tool.write(core=True)
async def update_seen(call: WriteCall, arguments: SeenArguments) -> SeenReceipt:
    """Mark notifications up to a time as read."""
    seen_at = checked_time("seen_at", arguments.seen_at or format_time(call.now()))
    note = None
    # The service never moves it back, so nothing would be unread until that time.
    if seen_at > (now := format_time(call.now())):
        seen_at, note = now, f"{seen_at} is in the future, so the present time was used."
    await call.procedure(Method.appview("notification.updateSeen"), {"seenAt": seen_at})
    return SeenReceipt(action="update_seen", seen_at=seen_at, note=note)


@Tool.read(text=ACCOUNTS.text)
async def get_activity_subscriptions(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts whose new posts notify you, as set by subscribe_to_activity."""
    method = Method.appview("notification.listActivitySubscriptions")
    return await read_moderated(call, ACCOUNTS, arguments, method, "subscriptions")


@frozen
class SubscriptionChoice:
    posts: bool
    replies: bool


_NO_SUBSCRIPTION = SubscriptionChoice(False, False)


@frozen(kw_only=True)
class SubscribeArguments:
    actor: Actor
    posts: bool
    replies: bool


@frozen(kw_only=True)
class SubscriptionReceipt(ChangeReceipt[SubscriptionChoice | None]):
    """
    The receipt for a subscription to an account's posts.

    `previous` is unknown for a subscription that its subject had stopped allowing.
    """

    actor: str
    handle: str


@Tool.manage()
async def subscribe_to_activity(
    call: WriteCall, arguments: SubscribeArguments
) -> SubscriptionReceipt:
    """
    Be notified when an account posts or replies; most allow only their followers.
    Both false unsubscribes.
    """
    did, wanted = (
        await call.resolve(arguments.actor),
        SubscriptionChoice(arguments.posts, arguments.replies),
    )
    if did == call.did:
        raise invalid("actor", "is this account, which cannot subscribe to itself")
    profile = await call.query(Method.appview("actor.getProfile"), actor=did)
    previous: SubscriptionChoice | None = _subscription(profile)
    if obstacle := _obstacle(profile):
        if wanted != _NO_SUBSCRIPTION:
            raise invalid("actor", obstacle)
        # The profile hides a subscription that is not allowed, and it would wake again.
        if await _is_listed(call, did):
            previous = None
    if previous != wanted:
        put = Method.appview("notification.putActivitySubscription")

        def body(choice: SubscriptionChoice) -> Json:
            kinds = {"post": choice.posts, "reply": choice.replies}
            return {"subject": did, "activitySubscription": kinds}

        inverse = (put.name, body(previous)) if previous else None
        await call.procedure(put, body(wanted), inverse=inverse)
        await wait_until_visible(
            call,
            lambda: call.query(Method.appview("actor.getProfile"), actor=did),
            lambda found: _subscription(found) == wanted,
        )
    return SubscriptionReceipt.of(
        "subscribe_to_activity",
        Change(previous, wanted),
        UNDO_WITH_PREVIOUS if previous else "The account no longer allowed this subscription.",
        actor=did,
        handle=str(profile.get("handle", did)),
    )


def _subscription(profile: Json) -> SubscriptionChoice:
    match profile:
        case {"viewer": {"activitySubscription": {"post": bool(posts), "reply": bool(replies)}}}:
            return SubscriptionChoice(posts, replies)
    return _NO_SUBSCRIPTION


def _obstacle(profile: Json) -> str | None:
    """Why this account may not subscribe to `profile`, as the rest of a sentence."""
    declared = child(child(profile, "associated"), "activitySubscription")
    follows = child(profile, "viewer").get("following")
    mutual = follows and child(profile, "viewer").get("followedBy")
    match declared.get("allowSubscriptions"):
        case "followers" | None:
            return None if follows else "lets only followers subscribe; follow it first"
        case "mutuals":
            return None if mutual else "lets only followers whom it follows subscribe"
    return "lets no one subscribe"


async def _is_listed(call: Call, did: str) -> bool:
    pages = call.pages(Method.appview("notification.listActivitySubscriptions"), limit=100)
    return did in [
        each.get("did") async for page in pages for each in children(page, "subscriptions")
    ]
