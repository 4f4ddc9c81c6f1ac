"""Accounts as a model reads them."""

from msgspec import UnsetType

from at_mcp.views.accounts import (
    AccountViewer,
    Byline,
    Known,
    Label,
    Named,
    Profile,
    Status,
    Verification,
)
from at_mcp.views.bounds import abridged_text
from at_mcp.views.moderation import moderation_text
from at_mcp.views.text import Text, address, counted, identifier, join, lines, say, shortened

_NAME_LIMIT = 200
_DESCRIPTION_LIMIT = 3000


def account_name(handle: str | None, did: str | None, display_name: str | None = None) -> Text:
    """The handle leads, since anyone can take any display name."""
    if handle and handle != "handle.invalid":
        name = say("@{}", identifier(handle))
    else:
        name = identifier(did) if did else say("someone unknown")
    return say("{} {}", name, shortened(display_name, _NAME_LIMIT)) if display_name else name


def byline_text(byline: Byline, brief: bool = False) -> Text:
    """An author, with their badges, their labels and any block or mute."""
    name = account_name(byline.author, byline.author_did, None if brief else byline.display_name)
    marks = [
        *_badges(byline.author_verification, byline.author_status),
        *_barriers(byline.author_viewer),
    ]
    if labels := labels_text(byline.author_labels):
        marks.append(say("account {}", labels))
    return say("{} [{}]", name, join("; ", marks)) if marks else name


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


def known_text(known: Known) -> Text:
    names = join(", ", [account_name(handle, None) for handle in known.handles])
    return (
        say("{} you follow ({})", known.count, names)
        if names
        else say("{} you follow", known.count)
    )


def named_text(named: Named) -> Text:
    return join(" ", [shortened(named.name or "", _NAME_LIMIT), identifier(named.uri or "")])


def field_text(name: Text, value: str | None) -> Text | None:
    """`name: identifier`, or nothing where there is no value."""
    return say("{}: {}", name, identifier(value)) if value else None


def profile_text(profile: Profile) -> Text:
    name = account_name(profile.handle, profile.did, profile.display_name)
    badges = _badges(profile.verification, profile.status)
    if profile.labeler:
        badges.append(say("labeler"))
    return lines(
        say("{} [{}]", name, join("; ", badges)) if badges else name,
        join("; ", [*_follows(profile), *_barriers(profile.viewer)]),
        moderation_text(profile.moderation) if profile.moderation else None,
        profile.pronouns and say("pronouns: {}", shortened(profile.pronouns, _NAME_LIMIT)),
        profile.description and say("bio: {}", shortened(profile.description, _DESCRIPTION_LIMIT)),
        labels_text(profile.labels),
        _counts(profile),
        say("followed by {}", known_text(profile.known_followers))
        if profile.known_followers
        else None,
        *_links(profile),
        field_text(say("pinned post"), profile.pinned_post),
        *(_particulars(profile) if profile.posts is not None else ()),
        abridged_text(profile.abridged),
        say("did: {} link: {}", identifier(profile.did), address(profile.web_url or "")),
    )


def _badges(verification: Verification | None, status: Status | None) -> list[Text]:
    badges = []
    if verification and verification.trusted_verifier:
        badges.append(say("trusted verifier"))
    if verification and verification.verified:
        badges.append(say("verified"))
    if status and status.live:
        badges.append(say("live"))
    return badges


def _barriers(viewer: AccountViewer | UnsetType) -> list[Text]:
    if isinstance(viewer, UnsetType):
        return []
    barriers = []
    if viewer.blocking_by_list:
        barriers.append(say("you block them by list {}", identifier(viewer.blocking_by_list)))
    # Blocked only by a list, `blocking` repeats that list.
    if viewer.blocking and viewer.blocking != viewer.blocking_by_list:
        barriers.append(say("you block them: {}", identifier(viewer.blocking)))
    if viewer.blocked_by:
        barriers.append(say("blocks you"))
    if viewer.muted_by_list:
        barriers.append(say("you muted them by list {}", identifier(viewer.muted_by_list)))
    elif viewer.muted:
        barriers.append(say("you muted them"))
    return barriers


def _follows(profile: Profile) -> list[Text | None]:
    if isinstance(viewer := profile.viewer, UnsetType):
        return []
    bell = profile.activity_subscription
    return [
        field_text(say("you follow them"), viewer.following or None),
        say("follows you") if viewer.followed_by else None,
        say("you subscribe to their posts") if bell and bell.post else None,
        say("you subscribe to their replies") if bell and bell.reply else None,
    ]


def _counts(profile: Profile) -> Text:
    return join(
        ", ",
        [
            None if profile.followers is None else say("followers: {}", profile.followers),
            None if profile.follows is None else say("follows: {}", profile.follows),
            None if profile.posts is None else say("posts: {}", profile.posts),
            counted(profile.lists, "list", "lists"),
            counted(profile.feeds, "feed", "feeds"),
            counted(profile.starter_packs, "starter pack", "starter packs"),
        ],
    )


def _links(profile: Profile) -> list[Text]:
    shown = [say("website: {}", address(profile.website))] if profile.website else []
    for link in profile.links or ():
        shown.append(say("links to: {}", _titled(link.url, link.title)))
    if (status := profile.status) and status.live:
        until = status.expires_at and say("until {}", identifier(status.expires_at))
        shown.append(say("live: {}", join(" ", [_titled(status.url, status.title), until])))
    return shown


def _titled(url: str | None, title: str | None) -> Text:
    return join(" ", [address(url or ""), title and shortened(title, _NAME_LIMIT)])


def _particulars(profile: Profile) -> list[Text | None]:
    """What the app shows only on the profile's own page."""
    return [
        field_text(say("joined"), profile.created_at),
        say("joined via starter pack {}", named_text(profile.joined_via))
        if profile.joined_via
        else None,
        field_text(say("takes messages from"), profile.messages_from),
        field_text(say("takes subscriptions from"), profile.subscriptions_from),
    ]
