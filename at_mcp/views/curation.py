"""What accounts make for others to browse: lists, starter packs and feeds."""

import builtins

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.links import record_link
from at_mcp.network import Network
from at_mcp.records.lists import PURPOSES
from at_mcp.syntax import Json
from at_mcp.views.accounts import Label, Profile, labels_of, profile_as, said
from at_mcp.views.answers import child, children, flag, number, required, string
from at_mcp.views.bounds import bounded

_PURPOSE_WORDS = {f"graph.defs#{token}": word for word, token in PURPOSES.items()}


@define(kw_only=True, slots=False)
class Made:
    """A record that has a page of its own, and the account that made it."""

    uri: str | None
    cid: str | None
    web_url: str | None
    creator: str | None
    creator_did: str | None
    creator_display_name: str | None
    indexed_at: str | None
    labels: list[Label] | None
    abridged: bool | UnsetType = UNSET


@define
class ListViewer:
    """The strings are the AT URIs of the reading account's own records."""

    muted: bool | UnsetType = UNSET
    blocked: str | UnsetType = UNSET
    opted_out: str | UnsetType = UNSET


@define(kw_only=True, slots=False)
class AccountList(Made):
    """`member_item` is given only where the read asked about one account: None if it is not on."""

    name: str | None
    purpose: str | None
    description: str | None
    avatar: str | None
    item_count: int | None
    viewer: ListViewer | UnsetType = UNSET
    member_item: str | UnsetType | None = UNSET


@define(kw_only=True)
class Member(Profile):
    """An account, and the record that puts it on a list."""

    item_uri: str | None
    opted_out: bool | None


@define
class Mention:
    did: str | None
    handle: str | None
    display_name: str | None


@define
class PackFeed:
    uri: str | None
    display_name: str | None
    creator: str | None


@define(kw_only=True, slots=False)
class StarterPack(Made):
    name: str | None
    description: str | None
    created_at: str | None
    item_count: int | None
    joined_week_count: int | None
    joined_all_time_count: int | None
    feeds: builtins.list[PackFeed] | None
    members_sample: builtins.list[Mention] | None
    list: str | None
    viewer: ListViewer | UnsetType = UNSET
    member_item: str | UnsetType | None = UNSET


@define
class FeedViewer:
    like: str | UnsetType = UNSET


@define(kw_only=True, slots=False)
class Feed(Made):
    """`did` is its service's. Only a feed read alone has `is_online` and `is_valid`."""

    did: str | None
    display_name: str | None
    description: str | None
    avatar: str | None
    like_count: int | None
    accepts_interactions: bool | None
    is_online: bool | None = None
    is_valid: bool | None = None
    viewer: FeedViewer | UnsetType = UNSET


@bounded
def list_of(network: Network, view: Json) -> AccountList:
    purpose = string(view, "purpose")
    return AccountList(
        **_made(network, view),
        name=string(view, "name"),
        purpose=_PURPOSE_WORDS.get(network.local(purpose or ""), purpose),
        description=string(view, "description"),
        avatar=string(view, "avatar"),
        item_count=number(view, "listItemCount"),
        viewer=_list_viewer(view),
    )


@bounded
def list_with_membership_of(network: Network, view: Json) -> AccountList:
    summary = list_of(network, child(view, "list"))
    summary.member_item = string(child(view, "listItem"), "uri")
    return summary


@bounded
def member_of(network: Network, item: Json) -> Member:
    return profile_as(
        network,
        child(item, "subject"),
        Member,
        item_uri=required(item, "uri"),
        opted_out=flag(item, "subjectOptedOut"),
    )


@bounded
def starter_pack_of(network: Network, view: Json) -> StarterPack:
    """From the full view or the basic one, which has no sample and names its feeds only by URI."""
    record, members = child(view, "record"), child(view, "list")
    sample = [mention_of(child(item, "subject")) for item in children(view, "listItemsSample")]
    return StarterPack(
        **_made(network, view),
        name=string(record, "name"),
        description=string(record, "description"),
        created_at=string(record, "createdAt"),
        item_count=number(members or view, "listItemCount"),
        joined_week_count=number(view, "joinedWeekCount"),
        joined_all_time_count=number(view, "joinedAllTimeCount"),
        feeds=[_pack_feed(feed) for feed in children(view if "feeds" in view else record, "feeds")],
        members_sample=sample if "listItemsSample" in view else None,
        list=string(members, "uri") or string(record, "list"),
        viewer=_list_viewer(members),
    )


@bounded
def starter_pack_with_membership_of(network: Network, view: Json) -> StarterPack:
    summary = starter_pack_of(network, child(view, "starterPack"))
    summary.member_item = string(child(view, "listItem"), "uri")
    return summary


@bounded
def feed_of(network: Network, view: Json) -> Feed:
    like = said(string(child(view, "viewer"), "like"))
    return Feed(
        **_made(network, view),
        did=string(view, "did"),
        display_name=string(view, "displayName"),
        description=string(view, "description"),
        avatar=string(view, "avatar"),
        like_count=number(view, "likeCount"),
        accepts_interactions=flag(view, "acceptsInteractions"),
        viewer=FeedViewer(like) if "viewer" in view else UNSET,
    )


def checked_feed_of(network: Network, answer: Json) -> Feed:
    """From the answer about one feed, which also tells of its service."""
    feed = feed_of(network, child(answer, "view"))
    feed.is_online, feed.is_valid = flag(answer, "isOnline"), flag(answer, "isValid")
    return feed


def mention_of(account: Json) -> Mention:
    return Mention(
        string(account, "did"), string(account, "handle"), string(account, "displayName")
    )


def _made(network: Network, view: Json) -> Json:
    uri, creator = required(view, "uri"), mention_of(child(view, "creator"))
    return vars(
        Made(
            uri=uri,
            cid=string(view, "cid"),
            web_url=record_link(network, uri),
            creator=creator.handle,
            creator_did=creator.did,
            creator_display_name=creator.display_name,
            indexed_at=string(view, "indexedAt"),
            labels=labels_of(view),
        )
    )


def _list_viewer(view: Json) -> ListViewer | UnsetType:
    if "viewer" not in view:
        return UNSET
    state = child(view, "viewer")
    return ListViewer(
        said(flag(state, "muted")),
        said(string(state, "blocked")),
        said(string(state, "referenceListOptOut")),
    )


def _pack_feed(view: Json) -> PackFeed:
    creator = string(child(view, "creator"), "handle")
    return PackFeed(string(view, "uri"), string(view, "displayName"), creator)
