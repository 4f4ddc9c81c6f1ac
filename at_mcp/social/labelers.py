"""Labelers: whose labels an account takes, what each defines, and its setting for each label."""

from functools import cached_property
from typing import Literal

from attrs import frozen
from msgspec import UNSET, Struct, UnsetType, field

from at_mcp.protocol.links import profile_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    number,
    required,
    string,
    strings,
)
from at_mcp.social.pages import Listing
from at_mcp.social.preferences import PreferenceList, field_of
from at_mcp.social.profiles import account_name, field_text
from at_mcp.social.text import (
    Text,
    address,
    counted,
    identifier,
    indented,
    join,
    lines,
    say,
    shortened,
)

Visibility = Literal["show", "warn", "hide"]

MAX_LABELERS = 20
# Any labeler may apply these, and one setting covers them all. Each has its default here.
GLOBAL_LABELS: dict[str, Visibility] = {
    "porn": "hide",
    "sexual": "warn",
    "graphic-media": "warn",
    "nudity": "show",
}
ADULT_LABELS = ("porn", "sexual", "graphic-media")
# The app writes these labels under both names, and the old one wins when it reads them.
_OLD_NAMES = {"porn": "nsfw", "sexual": "suggestive", "graphic-media": "gore"}
_VISIBILITIES: dict[str, Visibility] = {
    "ignore": "show",
    "show": "show",
    "warn": "warn",
    "hide": "hide",
}
_WORDS_LIMIT = 200


def subscriptions(saved: PreferenceList) -> list[str]:
    dids = [field_of(each, "did") for each in saved.get("labelersPref").get("labelers", ())]
    return list(dict.fromkeys(did for did in dids if isinstance(did, str) and is_did(did)))


def labelers(saved: PreferenceList) -> list[str]:
    """The network's own, which every account has, and then those subscribed to."""
    return list(dict.fromkeys([saved.network.labeler_did, *subscriptions(saved)]))


def set_subscribed(saved: PreferenceList, did: str, subscribed: bool) -> None:
    stored = saved.get("labelersPref").get("labelers", ())
    others = [each for each in stored if field_of(each, "did") != did]
    saved.update("labelersPref", {"labelers": [*others, {"did": did}] if subscribed else others})


def global_label(name: str) -> str | None:
    """The global label that has or had this name."""
    return next((label for label in GLOBAL_LABELS if name in _names(label, None)), None)


def read_visibility(stored: object, default: Visibility) -> Visibility:
    return _VISIBILITIES.get(str(stored), default)


def visibility(
    saved: PreferenceList, label: str, labeler: str | None, default: Visibility
) -> Visibility:
    for name in _names(label, labeler):
        entry = saved.get("contentLabelPref", label=name, labelerDid=labeler)
        default = read_visibility(entry.get("visibility"), default)
    return default


def set_visibility(
    saved: PreferenceList, label: str, labeler: str | None, wanted: Visibility
) -> None:
    fields = {"visibility": "ignore" if wanted == "show" else wanted}
    for name in _names(label, labeler):
        saved.update("contentLabelPref", fields, label=name, labelerDid=labeler)


def adult_content_enabled(saved: PreferenceList) -> bool:
    return bool(saved.get("adultContentPref").get("enabled"))


def _names(label: str, labeler: str | None) -> list[str]:
    return [label, _OLD_NAMES[label]] if labeler is None and label in _OLD_NAMES else [label]


class LabelDefinition(Struct, frozen=True, kw_only=True):
    """
    What a label means, and what the app does about it.

    `setting` is None unless the account takes this labeler's labels.
    """

    identifier: str
    name: str | None = None
    description: str | None = None
    severity: str | None = None
    blurs: str | None = None
    default: Visibility
    # Its public name is a keyword, and attrs cannot rename a field.
    is_global: bool = field(name="global")
    adult_only: bool
    setting: Visibility | None


@frozen(kw_only=True)
class Labeler:
    """
    A moderation service: its account, the labels it defines and the reports it takes.

    Where one of the last three lists is None, it takes reports of every such kind.
    """

    did: str
    handle: str | None
    display_name: str | None
    description: str | None
    web_url: str
    uri: str | None
    cid: str | None
    like_count: int | None
    like: str | None
    built_in: bool
    subscribed: bool
    label_values: list[str]
    labels: list[LabelDefinition]
    reason_types: list[str] | None
    subject_types: list[str] | None
    subject_collections: list[str] | None
    abridged: bool | UnsetType = UNSET

    @cached_property
    def own_labels(self) -> dict[str, LabelDefinition]:
        return {each.identifier: each for each in self.labels if not each.is_global}


@bounded
def labeler_of(network: Network, view: Json, saved: PreferenceList | None = None) -> Labeler:
    """Without `saved`, as an account with no preferences sees it."""
    saved = saved or PreferenceList(network, [])
    creator, policies = child(view, "creator"), child(view, "policies")
    did, handle = required(creator, "did"), string(creator, "handle")
    subscribed = did in labelers(saved)
    values = list(dict.fromkeys(strings(policies, "labelValues")))
    defined = {
        string(each, "identifier"): each
        for each in reversed(children(policies, "labelValueDefinitions"))
    }
    labels = []
    for value in values:
        # A label that starts with `!` does the same for everyone, whatever its definition.
        if value and value in defined and not value.startswith("!"):
            labels.append(_own_label(saved, did, subscribed, defined[value]))
        elif shared := global_label(value):
            labels.append(global_definition(saved, shared, subscribed))

    def accepted(key: str) -> list[str] | None:
        return strings(view, key) if isinstance(view.get(key), list) else None

    return Labeler(
        did=did,
        handle=handle,
        display_name=string(creator, "displayName"),
        description=string(creator, "description"),
        web_url=profile_link(network, did, handle),
        uri=string(view, "uri"),
        cid=string(view, "cid"),
        like_count=number(view, "likeCount"),
        like=string(child(view, "viewer"), "like"),
        built_in=did == network.labeler_did,
        subscribed=subscribed,
        label_values=values,
        labels=list(dict.fromkeys(labels)),
        reason_types=accepted("reasonTypes"),
        subject_types=accepted("subjectTypes"),
        subject_collections=accepted("subjectCollections"),
    )


def _own_label(saved: PreferenceList, did: str, subscribed: bool, defined: Json) -> LabelDefinition:
    label, locales = required(defined, "identifier"), children(defined, "locales")
    english = [each for each in locales if (string(each, "lang") or "").split("-")[0] == "en"]
    words = (english or locales or [{}])[0]
    default = read_visibility(defined.get("defaultSetting"), "warn")
    return LabelDefinition(
        identifier=label,
        name=string(words, "name"),
        description=string(words, "description"),
        severity=string(defined, "severity"),
        blurs=string(defined, "blurs"),
        default=default,
        is_global=False,
        adult_only=bool(flag(defined, "adultOnly")),
        setting=visibility(saved, label, did, default) if subscribed else None,
    )


def global_definition(
    saved: PreferenceList, label: str, subscribed: bool = True
) -> LabelDefinition:
    default = GLOBAL_LABELS[label]
    return LabelDefinition(
        identifier=label,
        default=default,
        is_global=True,
        adult_only=label in ADULT_LABELS,
        setting=visibility(saved, label, None, default) if subscribed else None,
    )


def _labeler_text(labeler: Labeler) -> Text:
    subscription = say("subscribed") if labeler.subscribed else say("not subscribed")
    return lines(
        say(
            "{} [{}]",
            account_name(labeler.handle, labeler.did, labeler.display_name),
            say("the network's own") if labeler.built_in else subscription,
        ),
        labeler.description and say("about: {}", shortened(labeler.description, _WORDS_LIMIT)),
        counted(labeler.like_count, "like", "likes"),
        field_text(say("your like"), labeler.like),
        say("did: {} link: {}", identifier(labeler.did), address(labeler.web_url)),
        field_text(say("uri"), labeler.uri),
        _accepted(say("takes reports on"), labeler.subject_types),
        _accepted(say("of records, only"), labeler.subject_collections),
        abridged_text(labeler.abridged),
        say("labels: {}", len(labeler.labels)),
        *(indented(_label_text(label)) for label in labeler.labels),
    )


def _accepted(heading: Text, kinds: list[str] | None) -> Text | None:
    if kinds is None:
        return None
    return say("{}: {}", heading, join(", ", map(identifier, kinds)) or say("none"))


def _label_text(label: LabelDefinition) -> Text:
    traits = [
        identifier(label.setting)
        if label.setting
        else say("default {}", identifier(label.default)),
        say("global") if label.is_global else None,
        say("hidden while adult content is off") if label.adult_only else None,
    ]
    return join(
        " ",
        [
            identifier(label.identifier),
            say("[{}]", join("; ", traits)),
            label.name and shortened(label.name, _WORDS_LIMIT),
            label.description and shortened(label.description, _WORDS_LIMIT),
        ],
    )


LABELERS = Listing(say("labelers"), labeler_of, _labeler_text)
