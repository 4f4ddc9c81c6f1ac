"""The app's settings screens."""

from functools import partial
from typing import Annotated, Literal

from attrs import asdict, fields_dict, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.message_access import check_chat_service
from at_mcp.accounts.preferences import Change, adjust_preferences
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.social.gates import Quotes, check_reply_rule
from at_mcp.social.labelers import GLOBAL_LABELS, labelers, visibility
from at_mcp.social.muted_words import MutedWord, muted_words
from at_mcp.social.pages import ROOM
from at_mcp.social.preferences import (
    SCREENS,
    ActivitySubscriptions,
    AdultContent,
    Discoverable,
    HomeFeed,
    InteractionDefaults,
    Interests,
    Messages,
    PreferenceList,
    PreferenceScreen,
    RecordScreen,
    SavedFeed,
    Threads,
    VerificationBadges,
    declared_adult,
    saved_feeds,
)
from at_mcp.social.text import Text, clipped, identifier, indented, join, lines, say, time_text
from at_mcp.toolkit.argument_types import NoArguments, ReplyRule, arg
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.toolkit.receipts import ChangeReceipt
from at_mcp.tools.shared.editing import NO_SWAP, UNDO_WITH_PREVIOUS, setting_text, setting_value
from at_mcp.util.deferreds import gather

_MAX_INTERESTS = 100
_Senders = Annotated[Literal["all", "following", "none"] | None, arg(needs=Messages.collection)]


@frozen
class AdultContentStatus:
    enabled: bool
    birth_date_set: bool
    declared_over_18: bool


@frozen(kw_only=True)
class PreferencesSummary:
    home_feed: HomeFeed
    threads: Threads
    interaction_defaults: InteractionDefaults
    adult_content: AdultContentStatus
    interests: Interests
    verification: VerificationBadges
    discoverable: Discoverable
    activity_subscriptions: ActivitySubscriptions
    messages: Messages | None
    muted_words: list[MutedWord]
    labelers: list[str]
    content_labels: dict[str, str]
    saved_feeds: list[SavedFeed]
    app_pinned_feeds: list[SavedFeed]


def preferences_summary(
    saved: PreferenceList, discoverable: Json, subscriptions: Json, messages: Json, now: float
) -> PreferencesSummary:
    """`discoverable`, `subscriptions` and `messages` are the settings that are records."""
    adult = declared_adult(saved)
    return PreferencesSummary(
        home_feed=HomeFeed.of(saved),
        threads=Threads.of(saved),
        interaction_defaults=InteractionDefaults.of(saved),
        adult_content=AdultContentStatus(
            AdultContent.of(saved).enabled, adult is not None, bool(adult)
        ),
        interests=Interests.of(saved),
        verification=VerificationBadges.of(saved),
        discoverable=Discoverable.read(saved.network, discoverable),
        activity_subscriptions=ActivitySubscriptions.read(saved.network, subscriptions),
        messages=Messages.read(saved.network, messages) if saved.network.chat_did else None,
        muted_words=muted_words(saved, now),
        labelers=labelers(saved),
        content_labels={
            label: visibility(saved, label, None, default)
            for label, default in GLOBAL_LABELS.items()
        },
        saved_feeds=saved_feeds(saved),
        app_pinned_feeds=[SavedFeed("feed", uri, True) for uri in saved.network.pinned_feeds],
    )


def preferences_text(summary: PreferencesSummary, _: object, compact: bool = False) -> Text:
    return lines(
        *(
            setting_text(kind, asdict(screen))
            for kind in SCREENS
            if (screen := getattr(summary, kind))
        ),
        setting_text("content_labels", summary.content_labels),
        say("labelers: {}", setting_value(summary.labelers)),
        _section(say("saved_feeds"), [_feed(feed) for feed in summary.saved_feeds]),
        _section(say("app_pinned_feeds"), [_feed(feed) for feed in summary.app_pinned_feeds])
        if summary.app_pinned_feeds
        else None,
        _section(say("muted_words"), [_word(word, compact) for word in summary.muted_words]),
    )


def _section(heading: Text, rows: list[Text]) -> Text:
    body = clipped(lines(*map(indented, rows)), ROOM // 3)
    return lines(say("{}: {}", heading, len(rows)), body)


def _feed(feed: SavedFeed) -> Text:
    pinned = say("(pinned)") if feed.pinned else None
    return join(" ", [identifier(feed.type), identifier(feed.value), pinned])


def _word(word: MutedWord, compact: bool) -> Text:
    return join(
        ", ",
        [
            say("{}", word.value),
            say("tags only") if word.tags_only else None,
            say("only from accounts not followed") if word.only_non_followed else None,
            word.expires_at and say("until {}", time_text(word.expires_at, compact)),
            say("expired") if word.expired else None,
        ],
    )


@Tool.read(text=preferences_text, compact=partial(preferences_text, compact=True))
async def get_preferences(call: Call, arguments: NoArguments) -> PreferencesSummary:
    """
    Your settings, saved feeds, muted words, labelers and label settings.
    The app applies the filters among them; reads here do not.
    """

    async def declared(screen: type[RecordScreen]) -> Json:
        if not call.network.serves(screen.nsid(call.network)):
            return {}
        record = await Repository(call).get(_uri(call, screen))
        return record.value if record else {}

    saved = await call.preferences()
    screens = Discoverable, ActivitySubscriptions, Messages
    discoverable, subscriptions, messages = await gather(map(declared, screens))
    return preferences_summary(saved, discoverable, subscriptions, messages, call.now())


@frozen(kw_only=True)
class SetPreferenceArguments:
    kind: Literal[
        "activity_subscriptions",
        "adult_content",
        "discoverable",
        "home_feed",
        "interaction_defaults",
        "interests",
        "messages",
        "threads",
        "verification",
    ]
    hide_replies: bool | None = None
    hide_reposts: bool | None = None
    hide_quotes: bool | None = None
    saved_feed_samples: bool | None = None
    tree_view: bool | None = None
    enabled: bool | None = None
    hide_badges: bool | None = None
    hide_from_recommendations: bool | None = None
    sort: Literal["top", "oldest", "newest"] | None = None
    reply_rule: ReplyRule | None = None
    quotes: Quotes | None = None
    tags: Annotated[
        list[str] | None, arg("All your interests, such as art or tech; [] for none.", clears=True)
    ] = None
    allow: Literal["followers", "mutuals", "none"] | None = None
    allow_incoming: _Senders = None
    allow_group_invites: _Senders = None

    @property
    def values(self) -> Json:
        return asdict(self, filter=lambda field, value: field.name != "kind" and value is not None)

    def __attrs_post_init__(self) -> None:
        own = fields_dict(SCREENS[self.kind])
        for name in self.values:
            if name not in own:
                [kind] = [kind for kind, screen in SCREENS.items() if name in fields_dict(screen)]
                raise invalid(name, f"belongs to kind {kind}; {self.kind} takes {', '.join(own)}")
        if not self.values:
            raise invalid("kind", f"{self.kind} needs {' or '.join(own)}")
        check_reply_rule(self.reply_rule)
        if len(tags := self.tags or ()) > _MAX_INTERESTS:
            raise invalid("tags", f"must have at most {_MAX_INTERESTS} entries, not {len(tags)}")
        for index, tag in enumerate(tags):
            check_length(f"tags[{index}]", tag, graphemes=64, bytes=640)


@frozen(kw_only=True)
class PreferenceReceipt(ChangeReceipt[Json]):
    kind: str
    changed: list[str]


@Tool.manage()
async def set_preference(call: WriteCall, arguments: SetPreferenceArguments) -> PreferenceReceipt:
    """
    Change one kind of setting. Give only fields that get_preferences lists under that kind;
    the rest are kept. Can overwrite another client's simultaneous change.
    """
    screen = SCREENS[arguments.kind]
    if screen is Messages:
        check_chat_service(call.network)
    if issubclass(screen, RecordScreen):
        change, caveat = await _set_record(call, screen, arguments.values), None
    else:
        change, caveat = await _set_entry(call, screen, arguments.values), NO_SWAP
    return PreferenceReceipt.of(
        "set_preference",
        change,
        UNDO_WITH_PREVIOUS,
        caveat,
        kind=arguments.kind,
        changed=[name for name, value in change.now.items() if value != change.previous[name]],
    )


async def _set_entry(call: WriteCall, screen: type[PreferenceScreen], values: Json) -> Change[Json]:
    stored = screen.stored(call.network, values)
    if screen is Interests:
        stored["updatedAt"] = format_time(call.now())

    def change(saved: PreferenceList) -> None:
        if values.get("enabled") and not declared_adult(saved):
            problem = "cannot be true: the account has no birth date that makes it 18 or over"
            raise invalid("enabled", problem)
        saved.update(screen.kind, stored, **screen.which)

    return await adjust_preferences(call, lambda saved: asdict(screen.of(saved)), change)


async def _set_record(call: WriteCall, screen: type[RecordScreen], values: Json) -> Change[Json]:
    network = call.network

    def shown(record: Json | None) -> Json:
        return asdict(screen.read(network, record or {}))

    def change(old: Json | None) -> Json | None:
        new = screen.blank(network) | (old or {})
        new |= screen.stored(network, values)
        return old if shown(new) == shown(old) else new

    edit = await Repository(call).edit(_uri(call, screen), change)
    return Change(
        *(shown(record.value if record else None) for record in (edit.before, edit.after))
    )


def _uri(call: Call, screen: type[RecordScreen]) -> str:
    return Repository(call).uri(screen.nsid(call.network), "self")


FAMILY = Family("settings", [get_preferences, set_preference])
