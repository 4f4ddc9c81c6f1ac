"""Lists, starter packs and custom feeds: summarised, and as a model reads them."""

import builtins

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.protocol.links import record_link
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
from at_mcp.social.labels import Label, labels_of, labels_text
from at_mcp.social.pages import Listing
from at_mcp.social.profiles import Profile, account_name, field_text, profile_as, profile_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, address, counted, identifier, join, lines, say, shortened

PURPOSES = {"curate": "curatelist", "moderation": "modlist", "reference": "referencelist"}
_NAME_LIMIT = 200
_DESCRIPTION_LIMIT = 3000


def purpose_token(network: Network, purpose: str) -> str:
    return network.nsid(f"graph.defs#{PURPOSES[purpose]}")


def has_purpose(network: Network, record: Json, purpose: str) -> bool:
    return record.get("purpose") == purpose_token(network, purpose)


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
    """A list's viewer state. The strings are the AT URIs of the reading account's own records."""

    muted: bool | UnsetType = UNSET
    blocked: str | UnsetType = UNSET
    opted_out: str | UnsetType = UNSET


@define(kw_only=True, slots=False)
class AccountList(Made):
    """
    A list of accounts.

    `member_item` is given only where the read asked about one account: None if it is not on.
    """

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
    """An account that is only named, without its profile."""

    did: str | None
    handle: str | None
    display_name: str | None


@define
class PackFeed:
    """A feed that a starter pack recommends."""

    uri: str | None
    display_name: str | None
    creator: str | None


@define(kw_only=True, slots=False)
class StarterPack(Made):
    """A starter pack: accounts and feeds that someone recommends to newcomers."""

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
    """A feed's viewer state. `like` is the AT URI of the reader's like."""

    like: str | UnsetType = UNSET


@define(kw_only=True, slots=False)
class Feed(Made):
    """
    A custom feed.

    `did` is its service's. Only a feed read alone has `is_online` and `is_valid`.
    """

    did: str | None
    display_name: str | None
    description: str | None
    avatar: str | None
    like_count: int | None
    accepts_interactions: bool | None
    is_online: bool | None = None
    is_valid: bool | None = None
    viewer: FeedViewer | UnsetType = UNSET


_PURPOSE_WORDS = {f"graph.defs#{token}": word for word, token in PURPOSES.items()}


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


_LIST_KINDS = {
    "curate": say("curation list"),
    "moderation": say("moderation list"),
    "reference": say("starter pack's list"),
}


def list_text(summary: AccountList) -> Text:
    kind = _LIST_KINDS.get(summary.purpose or "") or say("list")
    return _text(summary, kind, summary.name, summary.description, *_membership(summary))


def member_text(member: Member, style: Style = PLAIN) -> Text:
    return lines(
        profile_text(member, style.compact),
        say("asked to be left out") if member.opted_out else None,
        field_text(say("list item"), member.item_uri),
    )


def starter_pack_text(pack: StarterPack) -> Text:
    joined, lately = pack.joined_all_time_count, pack.joined_week_count or 0
    return _text(
        pack,
        say("starter pack"),
        pack.name,
        pack.description,
        *_membership(pack),
        say("including {}", mentions_text(pack.members_sample)) if pack.members_sample else None,
        field_text(say("its list"), pack.list),
        *map(_pack_feed_text, pack.feeds or ()),
        say("{} joined through it, {} this week", joined, lately) if joined else None,
    )


def feed_text(feed: Feed) -> Text:
    online = say("online") if feed.is_online else say("offline")
    states = [
        counted(feed.like_count, "like", "likes"),
        None if feed.is_online is None else online,
        say("its service does not declare it") if feed.is_valid is False else None,
        say("takes feedback") if feed.accepts_interactions else None,
        field_text(say("you liked it"), feed.viewer.like or None) if feed.viewer else None,
    ]
    return _text(feed, say("feed"), feed.display_name, feed.description, join("; ", states))


def mentions_text(accounts: list[Mention]) -> Text:
    return join(", ", [account_name(each.handle, each.did) for each in accounts])


def _text(
    made: Made, kind: Text, name: str | None, description: str | None, *particulars: Text | None
) -> Text:
    creator = account_name(made.creator, made.creator_did, made.creator_display_name)
    references = [
        field_text(say("uri"), made.uri),
        field_text(say("cid"), made.cid),
        made.web_url and say("link: {}", address(made.web_url)),
    ]
    return lines(
        say("{} {} by {}", kind, shortened(name or "", _NAME_LIMIT), creator),
        description and say("description: {}", shortened(description, _DESCRIPTION_LIMIT)),
        labels_text(made.labels),
        *particulars,
        abridged_text(made.abridged),
        join(" ", references),
    )


def _membership(summary: AccountList | StarterPack) -> list[Text | None]:
    shown = [None if summary.item_count is None else say("accounts: {}", summary.item_count)]
    if not isinstance(item := summary.member_item, UnsetType):
        shown.append(field_text(say("contains them"), item) or say("does not contain them"))
    if viewer := summary.viewer:
        shown += [
            say("you mute its accounts") if viewer.muted else None,
            field_text(say("you block its accounts"), viewer.blocked or None),
            field_text(say("you opted out"), viewer.opted_out or None),
        ]
    return shown


def _pack_feed_text(feed: PackFeed) -> Text:
    name = feed.display_name and shortened(feed.display_name, _NAME_LIMIT)
    return join(" ", [say("recommends the feed"), name, identifier(feed.uri or "")])


LISTS = Listing(say("lists"), list_of, list_text)
MEMBERS = Listing(say("accounts"), member_of, member_text, render_compactly=member_text)
STARTER_PACKS = Listing(say("starter packs"), starter_pack_of, starter_pack_text)
FEEDS = Listing(say("feeds"), feed_of, feed_text)
