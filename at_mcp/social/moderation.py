"""Deciding what the app would do with a post or an account, from the reader's own settings."""

from collections.abc import Iterator
from typing import Literal

from attrs import define, evolve, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.social.content import Quote
from at_mcp.social.fields import said
from at_mcp.social.labelers import (
    GLOBAL_LABELS,
    LabelDefinition,
    Labeler,
    Visibility,
    adult_content_enabled,
    global_definition,
    labelers,
)
from at_mcp.social.labels import Cause, Effect, Label, Moderation
from at_mcp.social.muted_words import MutedWord, words_in
from at_mcp.social.posts import Post
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.profiles import AccountViewer, Profile
from at_mcp.util import codec

# Only a list leaves things out. A thread covers them instead, and a profile shows its own posts.
Place = Literal["list", "thread", "own_feed", "alone"]

_BADGES: dict[str | None, Effect] = {"alert": "alert", "inform": "inform"}
_GRAVITY: list[Effect] = ["hide", "cover", "cover_media", "alert", "inform"]
# A labeler's orders, which no setting changes.
_ORDERS: dict[str, Visibility] = {"!hide": "hide", "!warn": "warn"}


@frozen
class _UnplacedCause:
    """A cause, before its place is considered. `leaves_out`: a list would not show it."""

    cause: Cause
    effect: Effect | None
    leaves_out: bool

    def placed(self, place: Place) -> Cause | None:
        if self.leaves_out and place == "list":
            return evolve(self.cause, effect="hide")
        if self.cause.on.startswith("quoted"):
            # The quote is covered, not the post around it.
            return None
        effect: Effect | None = "cover" if self.leaves_out and place == "thread" else self.effect
        return effect and evolve(self.cause, effect=effect)


@define
class Moderator:
    """
    Writes moderation notes by one reader's settings.

    `labelers` need hold only those whose labels it will meet.
    """

    reader: str
    saved: PreferenceList
    muted_words: list[MutedWord]
    labelers: dict[str, Labeler] = field(factory=dict)

    def annotate(self, item: Post | Profile, place: Place) -> None:
        if isinstance(item, Profile):
            unplaced = self._on_account(item, place)
        else:
            unplaced = self._on_post(item, place)
        placed = (cause for each in unplaced if (cause := each.placed(place)))
        if causes := list({codec.encode(cause): cause for cause in placed}.values()):
            causes.sort(key=lambda cause: (not cause.no_override, _GRAVITY.index(cause.effect)))
            item.moderation = Moderation(causes)

    def _on_account(self, account: Profile, place: Place) -> Iterator[_UnplacedCause]:
        for kind, through in _barriers(account.viewer):
            in_list: Effect = "inform" if kind == "muted" else "cover"
            effect: Effect = "alert" if place == "alone" else in_list
            yield _UnplacedCause(
                Cause(type=kind, effect=effect, on="account", list=through), effect, True
            )
        for label in account.labels or ():
            on = "profile" if _on_profile(label) else "account"
            yield from self._labelled(label, on, account.did, account.did, place)

    def _on_post(self, post: Post, place: Place) -> Iterator[_UnplacedCause]:
        quote, own = post.quote, post.author_did == self.reader
        yield from self._on_content(post, "", post, place)
        if quote and quote.author_did:
            yield from self._on_content(quote, "quoted_", post, place)
        if self.muted_words and not own:
            words = words_in(post, post, self.muted_words)
            if words := words or (quote and words_in(quote, quote, self.muted_words)) or []:
                cause = Cause(type="muted_word", effect="cover", on="post", words=words)
                yield _UnplacedCause(cause, "cover", True)

    def _on_content(
        self, content: Post | Quote, prefix: str, post: Post, place: Place
    ) -> Iterator[_UnplacedCause]:
        author, shown_as = content.author_did, post.author_did
        for label in content.labels or ():
            yield from self._labelled(label, f"{prefix}post", author, shown_as, place)
        for label in content.author_labels or ():
            if not _on_profile(label):
                yield from self._labelled(label, f"{prefix}author", author, shown_as, place)
        for kind, through in _barriers(content.author_viewer) if shown_as != self.reader else ():
            if kind != "muted" or place != "own_feed":
                effect: Effect = "inform" if kind == "muted" and place == "alone" else "cover"
                cause = Cause(
                    type=kind,
                    effect=effect,
                    on=f"{prefix}author",
                    no_override=kind != "muted" or UNSET,
                    list=through,
                )
                yield _UnplacedCause(cause, effect, True)

    def _labelled(
        self, label: Label, on: str, subject: str | None, shown_as: str | None, place: Place
    ) -> Iterator[_UnplacedCause]:
        """`subject` bears the label, within a post or profile of `shown_as`."""
        by_self, own = label.src == subject, shown_as == self.reader
        if label.neg or not (meaning := self._meaning(label, by_self)):
            return
        barred = meaning.adult_only and not adult_content_enabled(self.saved)
        if (setting := "hide" if barred else meaning.setting) not in ("hide", "warn"):
            return
        labeler = self.labelers.get(label.src or "")
        cause = Cause(
            type="label",
            effect="inform",
            on=on,
            no_override=((barred or label.val == "!hide") and not own) or UNSET,
            label=label.val,
            label_name=said(meaning.name),
            setting=said(setting),
            labeler=UNSET if by_self else label.src,
            labeler_handle=said(labeler.handle) if labeler and not by_self else UNSET,
            self_label=by_self or UNSET,
        )
        leaves_out = setting == "hide" and on != "profile" and not own
        yield _UnplacedCause(cause, _effect(meaning, on, place), leaves_out)

    def _meaning(self, label: Label, by_self: bool) -> LabelDefinition | None:
        if not by_self:
            if label.src not in labelers(self.saved):
                return None
            if order := _ORDERS.get(label.val):
                return LabelDefinition(
                    identifier=label.val,
                    blurs="all",
                    default=order,
                    setting=order,
                    is_global=False,
                    adult_only=False,
                )
            labeler = self.labelers.get(label.src or "")
            if labeler and (defined := labeler.own_labels.get(label.val)):
                return defined
        name = "graphic-media" if label.val == "gore" else label.val
        return global_definition(self.saved, name) if name in GLOBAL_LABELS else None


def _effect(meaning: LabelDefinition, on: str, place: Place) -> Effect | None:
    blurs, badge = "media" if meaning.is_global else meaning.blurs, _BADGES.get(meaning.severity)
    if on in ("account", "profile"):
        if blurs == "all" and on == "account":
            return "cover"
        return badge or ("cover_media" if blurs in ("all", "media") else None)
    if blurs == "media":
        return "cover_media" if on == "post" else None
    if blurs == "all" or (blurs == "content" and (meaning.adult_only or place != "alone")):
        return "cover"
    return badge


def _on_profile(label: Label) -> bool:
    return (label.uri or "").endswith(".actor.profile/self")


def _barriers(viewer: AccountViewer | UnsetType) -> Iterator[tuple[str, str | UnsetType]]:
    """Each with the list that it comes through, if it does."""
    if viewer:
        if viewer.blocking:
            yield "blocking", viewer.blocking_by_list
        if viewer.blocked_by:
            yield "blocked_by", UNSET
        if viewer.muted:
            yield "muted", viewer.muted_by_list
