"""The app's settings screens."""

from typing import Annotated, Literal

from attrs import asdict, fields_dict, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import Change
from at_mcp.accounts.repository import Repository
from at_mcp.errors import invalid
from at_mcp.records.app_settings import (
    SCREENS,
    ActivitySubscriptions,
    Discoverable,
    Interests,
    PreferenceScreen,
    RecordScreen,
    declared_adult,
)
from at_mcp.records.gates import Quotes, check_reply_rule
from at_mcp.records.preferences import PreferenceList
from at_mcp.records.text import check_length
from at_mcp.syntax import Json, format_time
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import NoArguments, ReplyRule, about
from at_mcp.tools.writing.changes import NO_SWAP, UNDO_WITH_PREVIOUS, ChangeReceipt
from at_mcp.views.preferences import PreferencesSummary, preferences_summary, preferences_text
from at_mcp.waiting import gather

_MAX_INTERESTS = 100


@Tool.read(text=preferences_text)
async def get_preferences(call: Call, arguments: NoArguments) -> PreferencesSummary:
    """
    Your settings, saved feeds, muted words, labelers and label settings.
    The app applies the filters among them; reads here do not.
    """

    async def declared(screen: type[RecordScreen]) -> Json:
        record = await Repository(call).get(_uri(call, screen))
        return record.value if record else {}

    saved = await call.identity.preferences.current(call)
    discoverable, subscriptions = await gather(map(declared, (Discoverable, ActivitySubscriptions)))
    return preferences_summary(saved, discoverable, subscriptions, call.now())


@frozen(kw_only=True)
class SetPreferenceArguments:
    kind: Literal[
        "activity_subscriptions",
        "adult_content",
        "discoverable",
        "home_feed",
        "interaction_defaults",
        "interests",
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
    tags: Annotated[list[str] | None, about("All your interests, such as art or tech.")] = None
    allow: Literal["followers", "mutuals", "none"] | None = None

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
async def set_preference(call: Call, arguments: SetPreferenceArguments) -> PreferenceReceipt:
    """
    Change one kind of setting. Give only fields that get_preferences lists under that kind;
    the rest are kept. Can overwrite another client's simultaneous change.
    """
    screen = SCREENS[arguments.kind]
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


async def _set_entry(call: Call, screen: type[PreferenceScreen], values: Json) -> Change[Json]:
    stored = screen.stored(call.network, values)
    if screen is Interests:
        stored["updatedAt"] = format_time(call.now())

    def change(saved: PreferenceList) -> None:
        if values.get("enabled") and not declared_adult(saved):
            problem = "cannot be true: the account has no birth date that makes it 18 or over"
            raise invalid("enabled", problem)
        saved.update(screen.kind, stored, **screen.which)

    return await call.identity.preferences.adjust(
        call, lambda saved: asdict(screen.of(saved)), change
    )


async def _set_record(call: Call, screen: type[RecordScreen], values: Json) -> Change[Json]:
    network = call.network

    def shown(record: Json | None) -> Json:
        return asdict(screen.read(network, record or {}))

    def change(old: Json | None) -> Json | None:
        new = {"$type": network.nsid(screen.collection), **(old or {})}
        new |= screen.stored(network, values)
        return old if shown(new) == shown(old) else new

    edit = await Repository(call).edit(_uri(call, screen), change)
    return Change(
        *(shown(record.value if record else None) for record in (edit.before, edit.after))
    )


def _uri(call: Call, screen: type[RecordScreen]) -> str:
    return Repository(call).uri(call.network.nsid(screen.collection), "self")
