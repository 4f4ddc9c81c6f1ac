"""Accounts: their profiles, labels and badges, and how they stand with the reading account."""

from typing import Any, TypeVar

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.links import profile_link
from at_mcp.network import Network
from at_mcp.syntax import Json
from at_mcp.views.answers import child, children, flag, number, required, string
from at_mcp.views.bounds import bounded
from at_mcp.views.moderation import Moderation

T = TypeVar("T")


def said(value: T | None) -> T | UnsetType:
    """Leave out what the service did not say, which is not the same as no."""
    return UNSET if value is None else value


@define
class Label:
    val: str
    src: str | UnsetType = UNSET
    neg: bool | UnsetType = UNSET
    exp: str | UnsetType = UNSET
    uri: str | UnsetType = UNSET


@define
class Verification:
    verified: bool
    trusted_verifier: bool


@define
class Status:
    live: bool
    url: str | None
    title: str | None
    expires_at: str | None


@define
class AccountViewer:
    """The strings are AT URIs: of a follow or block record, or of a list."""

    following: str | UnsetType = UNSET
    followed_by: str | UnsetType = UNSET
    blocking: str | UnsetType = UNSET
    blocking_by_list: str | UnsetType = UNSET
    blocked_by: bool | UnsetType = UNSET
    muted: bool | UnsetType = UNSET
    muted_by_list: str | UnsetType = UNSET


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
    url: str | None
    title: str | None


@define
class Subscription:
    post: bool | None
    reply: bool | None


@define
class Named:
    """A list or starter pack that is only mentioned."""

    uri: str | None
    name: str | None


@define(kw_only=True)
class Profile:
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


def account_viewer(account: Json) -> AccountViewer | UnsetType:
    if type(state := account.get("viewer")) is not dict:
        return UNSET
    viewer = AccountViewer(
        following=string(state, "following") or UNSET,
        followed_by=string(state, "followedBy") or UNSET,
        blocking=string(state, "blocking") or UNSET,
        blocked_by=said(flag(state, "blockedBy")),
        muted=said(flag(state, "muted")),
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
