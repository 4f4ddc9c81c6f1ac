"""What an account is notified of, and how far it has looked."""

from contextlib import suppress
from typing import Annotated, Literal, get_args

from attrs import asdict, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.catching_up import caught_up
from at_mcp.accounts.preferences import Change
from at_mcp.errors import Unreadable, invalid
from at_mcp.syntax import Json, format_time
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import NoArguments, about
from at_mcp.tools.writing.changes import UNDO_WITH_PREVIOUS, ChangeReceipt, checked_time
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.views.preferences import setting_text
from at_mcp.views.text import Text, lines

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
    answer = await call.query("notification.getPreferences")
    return NotificationSettings(
        [_setting(reason, _stored(answer, reason)) for reason in get_args(Reason)]
    )


@frozen(kw_only=True)
class SettingArguments:
    reason: Reason
    include: Literal["all", "follows"] | None = None
    list: Annotated[bool | None, about("Show among notifications.")] = None
    push: Annotated[bool | None, about("Push to phones.")] = None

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
async def set_notification_setting(call: Call, arguments: SettingArguments) -> SettingReceipt:
    """Change the notifications for one reason. What you leave out is kept."""
    reason = arguments.reason

    async def read() -> Json:
        return _stored(await call.query("notification.getPreferences"), reason)

    before = await read()
    after = before | arguments.values
    if after != before:
        answer = await call.procedure("notification.putPreferencesV2", {_key(reason): after})
        with suppress(Unreadable):
            after = _stored(answer, reason)
        await caught_up(call, read, lambda found: found == after)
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
    seen_at: Annotated[str | None, about("An ISO 8601 time; now if left out.")] = None

    def __attrs_post_init__(self) -> None:
        if self.seen_at is not None:
            checked_time("seen_at", self.seen_at)


@frozen(kw_only=True)
class SeenReceipt(Receipt):
    seen_at: str
    note: str | None


@Tool.write(core=True)
async def update_seen(call: Call, arguments: SeenArguments) -> SeenReceipt:
    """Mark notifications up to a time as read."""
    seen_at = checked_time("seen_at", arguments.seen_at or format_time(call.now()))
    note = None
    # The service never moves it back, so nothing would be unread until that time.
    if seen_at > (now := format_time(call.now())):
        seen_at, note = now, f"{seen_at} is in the future, so the present time was used."
    await call.procedure("notification.updateSeen", {"seenAt": seen_at})
    return SeenReceipt(action="update_seen", seen_at=seen_at, note=note)
