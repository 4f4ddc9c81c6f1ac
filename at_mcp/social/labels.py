"""Labels, and notes on what the app would do with a post or an account. Reads hide nothing."""

import builtins
from typing import Literal

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import children, flag, said, string
from at_mcp.social.text import Text, identifier, join, lines, say, shortened

Effect = Literal["hide", "cover", "cover_media", "alert", "inform"]

_WORDS_SHOWN = 3
_WORDS_LIMIT = 60
_EFFECTS: dict[Effect, Text] = {
    "hide": say("the app hides this"),
    "cover": say("the app covers this"),
    "cover_media": say("the app covers its pictures"),
    "alert": say("the app warns"),
    "inform": say("the app notes"),
}


@define
class Label:
    """A label as the service gives it. `src` made it, and `neg` takes it back."""

    val: str
    src: str | UnsetType = UNSET
    neg: bool | UnsetType = UNSET
    exp: str | UnsetType = UNSET
    uri: str | UnsetType = UNSET


def labels_of(view: Json) -> list[Label] | None:
    if "labels" not in view:
        return None
    return [
        Label(
            value,
            said(string(label, "src")),
            said(flag(label, "neg")),
            said(string(label, "exp")),
            said(string(label, "uri")),
        )
        for label in children(view, "labels")
        if (value := string(label, "val"))
    ]


def labels_text(labels: list[Label] | None) -> Text | None:
    if not labels:
        return None
    values = dict.fromkeys(_label_text(label) for label in labels if label.neg is not True)
    return say("labels: {}", join(", ", values)) if values else None


def _label_text(label: Label) -> Text:
    """Anyone can give themselves any label, such as `verified`."""
    subject = (label.uri or "").removeprefix("at://").partition("/")[0]
    value = identifier(label.val)
    return say("{} (self)", value) if label.src == subject else value


def self_labels(values: list[str]) -> Json | None:
    labels = [{"val": value} for value in dict.fromkeys(values)]
    return {"$type": "com.atproto.label.defs#selfLabels", "values": labels} if labels else None


@frozen(kw_only=True)
class Cause:
    """
    One reason for a moderation note.

    `type` is label, muted_word, muted, blocking or blocked_by.

    `on` is post, author, quoted_post, quoted_author, account or profile.
    """

    type: str
    effect: Effect
    on: str
    no_override: bool | UnsetType = UNSET
    label: str | UnsetType = UNSET
    label_name: str | UnsetType = UNSET
    setting: str | UnsetType = UNSET
    labeler: str | UnsetType = UNSET
    labeler_handle: str | UnsetType = UNSET
    self_label: bool | UnsetType = UNSET
    words: builtins.list[str] | UnsetType = UNSET
    list: str | UnsetType = UNSET


@define
class Moderation:
    """
    A moderation note: what the app would do with a post or an account, and why.

    The gravest cause is first. `in_thread` is show_more_replies, left_out or under_left_out.
    """

    causes: list[Cause]
    in_thread: str | UnsetType = UNSET


def moderation_text(moderation: Moderation) -> Text:
    """Mutes and blocks are left out, since the account's name already carries them."""
    reasons: dict[Effect, list[Text]] = {}
    for cause in moderation.causes:
        if cause.label or cause.words:
            reasons.setdefault(cause.effect, []).append(_reason(cause))
    return lines(*(say("{}: {}", _EFFECTS[key], join("; ", why)) for key, why in reasons.items()))


def unmoderated_text(why: str | UnsetType) -> Text | None:
    return say("Muted words and label settings were not checked: {}", why) if why else None


def _reason(cause: Cause) -> Text:
    if cause.words:
        words = [shortened(word, _WORDS_LIMIT) for word in cause.words[:_WORDS_SHOWN]]
        return say("you muted {}", join(", ", words))
    labeler = cause.labeler_handle or cause.labeler
    return join(
        " ",
        [
            say("{} labelled {}", identifier(cause.on), identifier(cause.label or "")),
            shortened(cause.label_name, _WORDS_LIMIT) if cause.label_name else None,
            say("by {}", identifier(labeler)) if labeler else None,
        ],
    )
