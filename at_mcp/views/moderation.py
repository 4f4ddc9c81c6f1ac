"""What the app would do with a post or an account, and why. Reads mark this and hide nothing."""

import builtins
from typing import Literal

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.views.text import Text, identifier, join, lines, say, shortened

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


@frozen(kw_only=True)
class Cause:
    """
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
    """The gravest cause is first. `in_thread` is show_more_replies, left_out or under_left_out."""

    causes: list[Cause]
    in_thread: str | UnsetType = UNSET


def moderation_text(moderation: Moderation) -> Text:
    """Mutes and blocks are left out, since the account's name already carries them."""
    reasons: dict[Effect, list[Text]] = {}
    for cause in moderation.causes:
        if cause.label or cause.words:
            reasons.setdefault(cause.effect, []).append(_reason(cause))
    return lines(*(say("{}: {}", _EFFECTS[key], join("; ", why)) for key, why in reasons.items()))


def unmarked_text(why: str | UnsetType) -> Text | None:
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
