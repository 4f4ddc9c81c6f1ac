"""Accounts and their profiles: summarised, and as a model reads them."""

from typing import Any, TypeVar

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.protocol.links import profile_link, short_reference
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    number,
    required,
    said,
    string,
)
from at_mcp.social.labels import Label, Moderation, labels_of, labels_text, moderation_text
from at_mcp.social.pages import Listing
from at_mcp.social.text import (
    Text,
    address,
    counted,
    identifier,
    join,
    lines,
    say,
    shortened,
    time_text,
)

T = TypeVar("T")
_NAME_LIMIT = 200
_DESCRIPTION_LIMIT = 3000


@define
class Verification:
    """Whether an account is verified, and whether it may verify others."""

    verified: bool
    trusted_verifier: bool


@define
class Status:
    """An account's live status."""

    live: bool
    url: str | None
    title: str | None
    expires_at: str | None


@define
class AccountViewer:
    """
    An account's viewer state: how it and the reader follow, mute or block each other.

    The strings are AT URIs: of a follow or block record, or of a list.
    """

    following: str | UnsetType = UNSET
    followed_by: str | UnsetType = UNSET
    blocking: str | UnsetType = UNSET
    blocking_by_list: str | UnsetType = UNSET
    blocked_by: bool | UnsetType = UNSET
    muted: bool | UnsetType = UNSET
    muted_by_list: str | UnsetType = UNSET
    muted_reposts: bool | UnsetType = UNSET
    muted_quotes: bool | UnsetType = UNSET


@define
class Known:
    """How many of the accounts that the reader follows did something, and a few by handle."""

    count: int
    handles: list[str]


@define(kw_only=True, slots=False)
class Byline:
    """Who wrote something."""

    author: str | None = None
    author_did: str | None = None
    display_name: str | None = None
    author_labels: list[Label] | None = None
    author_verification: Verification | None = None
    author_status: Status | None = None
    author_viewer: AccountViewer | UnsetType = UNSET

    def read_author(self, author: Json) -> None:
        self.author = string(author, "handle")
        self.author_did = string(author, "did")
        self.display_name = string(author, "displayName")
        self.author_labels = labels_of(author)
        self.author_verification = _verification(author)
        self.author_status = _status(author)
        self.author_viewer = account_viewer(author)


@define
class ProfileLink:
    """A link that an account shows on its profile."""

    url: str | None
    title: str | None


@define
class Subscription:
    """Whether the reader is notified of an account's posts and of its replies."""

    post: bool | None
    reply: bool | None


@define
class Named:
    """A list or starter pack that is only mentioned."""

    uri: str | None
    name: str | None


@define(kw_only=True)
class Profile:
    """An account as a read returns it."""

    did: str = ""
    handle: str | None = None
    web_url: str | None = None
    display_name: str | None = None
    description: str | None = None
    avatar: str | None = None
    banner: str | None = None
    followers: int | None = None
    follows: int | None = None
    posts: int | None = None
    labels: list[Label] | None = None
    pronouns: str | None = None
    website: str | None = None
    links: list[ProfileLink] | None = None
    created_at: str | None = None
    pinned_post: str | None = None
    verification: Verification | None = None
    status: Status | None = None
    labeler: bool | None = None
    lists: int | None = None
    feeds: int | None = None
    starter_packs: int | None = None
    messages_from: str | None = None
    subscriptions_from: str | None = None
    activity_subscription: Subscription | None = None
    joined_via: Named | None = None
    known_followers: Known | None = None
    viewer: AccountViewer | UnsetType = UNSET
    moderation: Moderation | UnsetType = UNSET
    abridged: bool | UnsetType = UNSET


ProfileT = TypeVar("ProfileT", bound=Profile)


def profile_of(network: Network, view: Json) -> Profile:
    """From any of the three profile views."""
    return profile_as(network, view, Profile)


@bounded
def profile_as(network: Network, view: Json, /, kind: type[ProfileT], **more: Any) -> ProfileT:
    """`more` holds the fields that `kind` adds."""
    did, handle = required(view, "did"), string(view, "handle")
    made, viewer = child(view, "associated"), child(view, "viewer")
    bell = child(viewer, "activitySubscription")
    links = [ProfileLink(string(it, "url"), string(it, "title")) for it in children(view, "links")]
    return kind(
        **more,
        did=did,
        handle=handle,
        web_url=profile_link(network, did, handle),
        display_name=string(view, "displayName"),
        description=string(view, "description"),
        avatar=string(view, "avatar"),
        banner=string(view, "banner"),
        followers=number(view, "followersCount"),
        follows=number(view, "followsCount"),
        posts=number(view, "postsCount"),
        labels=labels_of(view),
        pronouns=string(view, "pronouns"),
        website=string(view, "website"),
        links=links if "links" in view else None,
        created_at=string(view, "createdAt"),
        pinned_post=string(child(view, "pinnedPost"), "uri"),
        verification=_verification(view),
        status=_status(view),
        labeler=flag(made, "labeler"),
        lists=number(made, "lists"),
        feeds=number(made, "feedgens"),
        starter_packs=number(made, "starterPacks"),
        messages_from=string(child(made, "chat"), "allowIncoming"),
        subscriptions_from=string(child(made, "activitySubscription"), "allowSubscriptions"),
        activity_subscription=Subscription(flag(bell, "post"), flag(bell, "reply"))
        if bell
        else None,
        joined_via=named_pack(child(view, "joinedViaStarterPack")),
        known_followers=known(child(viewer, "knownFollowers"), "followers"),
        viewer=account_viewer(view),
    )


def account_viewer(account: Json) -> AccountViewer | UnsetType:
    if type(state := account.get("viewer")) is not dict:
        return UNSET
    viewer = AccountViewer(
        following=string(state, "following") or UNSET,
        followed_by=string(state, "followedBy") or UNSET,
        blocking=string(state, "blocking") or UNSET,
        blocked_by=said(flag(state, "blockedBy")),
        muted=said(flag(state, "muted")),
        muted_reposts=flag(state, "mutedOnlyReposts") or UNSET,
        muted_quotes=flag(state, "mutedOnlyQuoteposts") or UNSET,
    )
    if "blockingByList" in state or "mutedByList" in state:
        viewer.blocking_by_list = said(string(child(state, "blockingByList"), "uri"))
        viewer.muted_by_list = said(string(child(state, "mutedByList"), "uri"))
    return viewer


def known(view: Json, key: str) -> Known | None:
    if not view:
        return None
    handles = [handle for each in children(view, key) if (handle := string(each, "handle"))]
    return Known(number(view, "count") or len(handles), handles)


def named_pack(view: Json) -> Named | None:
    return Named(string(view, "uri"), string(child(view, "record"), "name")) if view else None


def _verification(account: Json) -> Verification | None:
    if not (state := child(account, "verification")):
        return None
    return Verification(
        state.get("verifiedStatus") == "valid", state.get("trustedVerifierStatus") == "valid"
    )


def _status(account: Json) -> Status | None:
    if not (status := child(account, "status")):
        return None
    card = child(child(status, "embed"), "external")
    live = (
        (string(status, "status") or "").endswith("#live")
        and flag(status, "isActive") is not False
        and not flag(status, "isDisabled")
    )
    return Status(live, string(card, "uri"), string(card, "title"), string(status, "expiresAt"))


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
    return with_badges(name, byline)


def display_name_text(byline: Byline) -> Text | None:
    """Nothing where it only repeats the handle."""
    name = byline.display_name
    return shortened(name, _NAME_LIMIT) if name and name != byline.author else None


def with_badges(name: Text, byline: Byline) -> Text:
    badges = [
        *_badges(byline.author_verification, byline.author_status),
        *_barriers(byline.author_viewer),
    ]
    if labels := labels_text(byline.author_labels):
        badges.append(say("account {}", labels))
    return say("{} [{}]", name, join("; ", badges)) if badges else name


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


def profile_text(profile: Profile, compact: bool = False) -> Text:
    pinned, did = profile.pinned_post, say("did: {}", identifier(profile.did))
    if pinned and compact:
        own = pinned.startswith(f"at://{profile.did}/")
        pinned = short_reference(pinned, profile.handle if own else None)
    name = account_name(profile.handle, profile.did, profile.display_name)
    badges = _badges(profile.verification, profile.status)
    if profile.labeler:
        badges.append(say("labeler"))
    return lines(
        say("{} [{}]", name, join("; ", badges)) if badges else name,
        join("; ", [*_follows(profile, compact), *_barriers(profile.viewer)]),
        moderation_text(profile.moderation) if profile.moderation else None,
        profile.pronouns and say("pronouns: {}", shortened(profile.pronouns, _NAME_LIMIT)),
        profile.description and say("bio: {}", shortened(profile.description, _DESCRIPTION_LIMIT)),
        labels_text(profile.labels),
        _counts(profile),
        say("followed by {}", known_text(profile.known_followers))
        if profile.known_followers
        else None,
        *_links(profile, compact),
        field_text(say("pinned post"), pinned),
        *(_particulars(profile, compact) if profile.posts is not None else ()),
        abridged_text(profile.abridged),
        did if compact else say("{} link: {}", did, address(profile.web_url or "")),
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
    if viewer.muted_reposts:
        barriers.append(say("you muted their reposts"))
    if viewer.muted_quotes:
        barriers.append(say("you muted their quotes"))
    return barriers


def _follows(profile: Profile, compact: bool) -> list[Text | None]:
    if isinstance(viewer := profile.viewer, UnsetType):
        return []
    bell, following = profile.activity_subscription, say("you follow them")
    return [
        following
        if compact and viewer.following
        else field_text(following, viewer.following or None),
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


def _links(profile: Profile, compact: bool) -> list[Text]:
    shown = [say("website: {}", address(profile.website))] if profile.website else []
    for link in profile.links or ():
        shown.append(say("links to: {}", _titled(link.url, link.title)))
    if (status := profile.status) and status.live:
        until = status.expires_at and say("until {}", time_text(status.expires_at, compact))
        shown.append(say("live: {}", join(" ", [_titled(status.url, status.title), until])))
    return shown


def _titled(url: str | None, title: str | None) -> Text:
    return join(" ", [address(url or ""), title and shortened(title, _NAME_LIMIT)])


def _particulars(profile: Profile, compact: bool) -> list[Text | None]:
    """What the app shows only on the profile's own page."""
    return [
        say("joined: {}", time_text(profile.created_at, compact)) if profile.created_at else None,
        say("joined via starter pack {}", named_text(profile.joined_via))
        if profile.joined_via
        else None,
        field_text(say("takes messages from"), profile.messages_from),
        field_text(say("takes subscriptions from"), profile.subscriptions_from),
    ]


ACCOUNTS = Listing(
    say("accounts"),
    profile_of,
    profile_text,
    render_compactly=lambda each, _: profile_text(each, compact=True),
)
