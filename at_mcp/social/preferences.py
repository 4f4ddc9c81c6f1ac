"""An account's preferences, read and changed as the app's library does, screen by screen."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from attrs import field, fields, frozen

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social import gates

# An entry that lacks these is passed over.
_REQUIRED: dict[str, dict[str, type]] = {
    "adultContentPref": {"enabled": bool},
    "contentLabelPref": {"label": str, "visibility": str},
    "interestsPref": {"tags": list},
    "labelersPref": {"labelers": list},
    "mutedWordsPref": {"items": list},
    "savedFeedsPref": {"saved": list, "pinned": list},
    "savedFeedsPrefV2": {"items": list},
}
# Entries of these kinds add up. Of any other kind, the last one counts.
_CUMULATIVE = ("interestsPref", "threadViewPref")
_Convert = Callable[[Network, Any], Any]
FOLLOWING = "following"
_KIND = "savedFeedsPrefV2"
_OLD_KIND = "savedFeedsPref"


@frozen
class PreferenceList:
    """
    An account's private preferences: a list of entries, each of a kind.

    A kind is a name such as `labelersPref`. `which` tells apart entries of one kind.
    """

    network: Network
    entries: list[Json]

    def get(self, kind: str, **which: str | None) -> Json:
        """The entry that is in force; empty if there is none."""
        valid = [
            entry
            for entry in self.entries
            if self._is(entry, kind, which)
            and all(isinstance(entry.get(key), of) for key, of in _REQUIRED.get(kind, {}).items())
        ]
        counted = valid if kind in _CUMULATIVE else valid[-1:]
        return {key: value for entry in counted for key, value in entry.items()}

    def update(self, kind: str, fields: Json, **which: str | None) -> None:
        """Set `fields`, and keep the others. The entry goes last, and is then the only one."""
        changes = {"$type": self._type(kind), **which, **fields}
        entry = amended(self.get(kind, **which), changes)
        self.entries[:] = [each for each in self.entries if not self._is(each, kind, which)]
        self.entries.append(entry)

    def _type(self, kind: str) -> str:
        return self.network.nsid(f"actor.defs#{kind}")

    def _is(self, entry: Json, kind: str, which: Json) -> bool:
        return entry.get("$type") == self._type(kind) and all(
            entry.get(key) == value for key, value in which.items()
        )


def amended(entry: Json, changes: Json) -> Json:
    """`entry` with `changes`, of which None removes a field."""
    merged = entry | changes
    return {key: value for key, value in merged.items() if value is not None or key not in changes}


def field_of(item: object, key: str) -> object:
    """For the items of a list that another client wrote, which may be anything."""
    return item.get(key) if isinstance(item, dict) else None


def _stored_as(
    key: str,
    read: _Convert = lambda _, stored: bool(stored),
    write: _Convert = lambda _, value: value,
) -> Json:
    return {"key": key, "read": read, "write": write}


@frozen
class Screen:
    """A group of settings that the app shows together."""

    @classmethod
    def read(cls, network: Network, stored: Json) -> Self:
        """As the app shows it: what is not stored has its default."""
        return cls(
            *(
                each.metadata["read"](network, stored.get(each.metadata["key"]))
                for each in fields(cls)
            )
        )

    @classmethod
    def stored(cls, network: Network, values: Json) -> Json:
        """The fields to store for `values`. None removes one."""
        return {
            each.metadata["key"]: each.metadata["write"](network, values[each.name])
            for each in fields(cls)
            if each.name in values
        }


@frozen
class PreferenceScreen(Screen):
    """A screen that is kept as an entry of the private preferences."""

    kind: ClassVar[str]
    which: ClassVar[dict[str, str]] = {}

    @classmethod
    def of(cls, saved: PreferenceList) -> Self:
        return cls.read(saved.network, saved.get(cls.kind, **cls.which))


@frozen
class RecordScreen(Screen):
    """A screen that is kept as a public record, whose key is `self`."""

    collection: ClassVar[str]

    @classmethod
    def nsid(cls, network: Network) -> str:
        return network.nsid(cls.collection)

    @classmethod
    def blank(cls, network: Network) -> Json:
        """The least record that its lexicon allows."""
        return {"$type": cls.nsid(network)}


@frozen
class HomeFeed(PreferenceScreen):
    """What the app leaves out of the timeline."""

    kind = "feedViewPref"
    which: ClassVar[dict[str, str]] = {"feed": "home"}
    hide_replies: bool = field(metadata=_stored_as("hideReplies"))
    hide_reposts: bool = field(metadata=_stored_as("hideReposts"))
    hide_quotes: bool = field(metadata=_stored_as("hideQuotePosts"))
    saved_feed_samples: bool = field(metadata=_stored_as("lab_mergeFeedEnabled"))


@frozen
class Threads(PreferenceScreen):
    """How the app sorts and lays out replies."""

    kind = "threadViewPref"
    sort: str = field(
        metadata=_stored_as("sort", lambda _, sort: sort if sort in ("oldest", "newest") else "top")
    )
    tree_view: bool = field(metadata=_stored_as("lab_treeViewEnabled"))


@frozen
class InteractionDefaults(PreferenceScreen):
    """Who may answer or quote a new post that does not say."""

    kind = "postInteractionSettingsPref"
    reply_rule: list[str] = field(
        metadata=_stored_as("threadgateAllowRules", gates.reply_words, gates.allow_rules)
    )
    quotes: str = field(
        metadata=_stored_as("postgateEmbeddingRules", gates.quotes_word, gates.embedding_rules)
    )


@frozen
class AdultContent(PreferenceScreen):
    """Whether the app may show adult content."""

    kind = "adultContentPref"
    enabled: bool = field(metadata=_stored_as("enabled"))


@frozen
class Interests(PreferenceScreen):
    """The topics from which suggestions are made."""

    kind = "interestsPref"
    tags: list[str] = field(
        metadata=_stored_as(
            "tags",
            lambda _, tags: [tag for tag in tags or () if isinstance(tag, str)],
            lambda _, tags: list(dict.fromkeys(tag.strip() for tag in tags if tag.strip())),
        )
    )


@frozen
class VerificationBadges(PreferenceScreen):
    """Whether the app hides verification badges."""

    kind = "verificationPrefs"
    hide_badges: bool = field(metadata=_stored_as("hideBadges"))


@frozen
class Discoverable(RecordScreen):
    """Whether the account is kept out of recommendations."""

    collection = "actor.contentVisibilityDeclaration"
    hide_from_recommendations: bool = field(
        metadata=_stored_as("hideFromAlgorithmicRecommendations")
    )


@frozen
class ActivitySubscriptions(RecordScreen):
    """Who may ask to be notified of the account's posts."""

    collection = "notification.declaration"
    allow: str = field(
        metadata=_stored_as("allowSubscriptions", lambda _, allow: str(allow or "followers"))
    )


@frozen
class Messages(RecordScreen):
    """Who may write to the account, and who may add it to a group."""

    collection = "chat.bsky.actor.declaration"
    allow_incoming: str = field(metadata=_stored_as("allowIncoming", lambda _, who: str(who)))
    allow_group_invites: str = field(
        metadata=_stored_as("allowGroupInvites", lambda _, who: str(who))
    )

    @classmethod
    def nsid(cls, network: Network) -> str:
        return cls.collection

    @classmethod
    def blank(cls, network: Network) -> Json:
        return super().blank(network) | {"allowIncoming": "following"}

    @classmethod
    def read(cls, network: Network, stored: Json) -> Self:
        stored = cls.blank(network) | stored
        return super().read(network, {"allowGroupInvites": stored["allowIncoming"]} | stored)


SCREENS: dict[str, type[PreferenceScreen] | type[RecordScreen]] = {
    "activity_subscriptions": ActivitySubscriptions,
    "adult_content": AdultContent,
    "discoverable": Discoverable,
    "home_feed": HomeFeed,
    "interaction_defaults": InteractionDefaults,
    "interests": Interests,
    "messages": Messages,
    "threads": Threads,
    "verification": VerificationBadges,
}


def declared_adult(saved: PreferenceList) -> bool | None:
    """None without a birth date. The PDS works this out; an app password never sees the date."""
    age = saved.get("declaredAgePref")
    return age.get("isOverAge18") is True if age else None


@frozen
class SavedFeed:
    """
    A feed that the account keeps at hand.

    `value` is a feed's or a list's URI, or `following`.
    """

    type: str
    value: str
    pinned: bool


def saved_feeds(saved: PreferenceList) -> list[SavedFeed]:
    return [
        SavedFeed(str(item.get("type")), item["value"], bool(item.get("pinned")))
        for item in _items(saved)
        if isinstance(field_of(item, "value"), str)
    ]


def saved_feed(saved: PreferenceList, value: str) -> SavedFeed | None:
    return next((feed for feed in saved_feeds(saved) if feed.value == value), None)


def save(saved: PreferenceList, value: str, pinned: bool | None, new_id: Callable[[], str]) -> None:
    """With `pinned` None, a saved feed stays as it is, and a new one is not pinned."""
    items = _items(saved)
    if saved_feed(saved, value) is None:
        items.append(_item(saved, value, False))
    for item in items:
        if pinned is not None and field_of(item, "value") == value:
            item["pinned"] = pinned
    _store(saved, items, new_id)


def unsave(saved: PreferenceList, value: str, new_id: Callable[[], str]) -> None:
    _store(saved, [item for item in _items(saved) if field_of(item, "value") != value], new_id)


def _items(saved: PreferenceList) -> list[Json]:
    if current := saved.get(_KIND):
        return list(current["items"])
    # What the app starts an account with, and brings over from the first version.
    old = saved.get(_OLD_KIND)
    pinned = [FOLLOWING, *_strings(old, "pinned")]
    values = dict.fromkeys([*pinned, *_strings(old, "saved")])
    items = [_item(saved, value, value in pinned) for value in values]
    return [item for item in items if item["type"]]


_TYPES = {"feed.generator": "feed", "graph.list": "list"}


def _item(saved: PreferenceList, value: str, pinned: bool) -> Json:
    collection = saved.network.local("".join(value.split("/")[3:4]))
    kind = "timeline" if value == FOLLOWING else _TYPES.get(collection)
    return {"type": kind, "value": value, "pinned": pinned}


def _store(saved: PreferenceList, items: list[Json], new_id: Callable[[], str]) -> None:
    for item in items:
        if isinstance(item, dict) and "id" not in item:
            item["id"] = new_id()
    saved.update(_KIND, {"items": sorted(items, key=lambda item: not field_of(item, "pinned"))})
    # Old clients read the first version, so the app adds to that too. It never removes from it.
    if old := saved.get(_OLD_KIND):
        feeds = [feed for feed in saved_feeds(saved) if feed.type in _TYPES.values()]
        every = [*_strings(old, "saved"), *(feed.value for feed in feeds)]
        pinned = [*_strings(old, "pinned"), *(feed.value for feed in feeds if feed.pinned)]
        saved.update(
            _OLD_KIND, {"saved": list(dict.fromkeys(every)), "pinned": list(dict.fromkeys(pinned))}
        )


def _strings(entry: Json, key: str) -> list[str]:
    return [each for each in entry.get(key, ()) if isinstance(each, str)]
