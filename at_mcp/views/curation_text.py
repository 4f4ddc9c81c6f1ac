"""Lists, starter packs and feeds as a model reads them."""

from msgspec import UnsetType

from at_mcp.views.account_text import account_name, field_text, labels_text, profile_text
from at_mcp.views.bounds import abridged_text
from at_mcp.views.curation import (
    AccountList,
    Feed,
    Made,
    Member,
    Mention,
    PackFeed,
    StarterPack,
    feed_of,
    list_of,
    member_of,
    starter_pack_of,
)
from at_mcp.views.pages import Listing
from at_mcp.views.text import Text, address, counted, identifier, join, lines, say, shortened

_NAME_LIMIT = 200
_DESCRIPTION_LIMIT = 3000
_LIST_KINDS = {
    "curate": say("curation list"),
    "moderation": say("moderation list"),
    "reference": say("starter pack's list"),
}


def list_text(summary: AccountList) -> Text:
    kind = _LIST_KINDS.get(summary.purpose or "") or say("list")
    return _text(summary, kind, summary.name, summary.description, *_membership(summary))


def member_text(member: Member) -> Text:
    return lines(
        profile_text(member),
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
        *map(_pack_feed, pack.feeds or ()),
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


def _pack_feed(feed: PackFeed) -> Text:
    name = feed.display_name and shortened(feed.display_name, _NAME_LIMIT)
    return join(" ", [say("recommends the feed"), name, identifier(feed.uri or "")])


LISTS = Listing(say("lists"), list_of, list_text)
MEMBERS = Listing(say("accounts"), member_of, member_text)
STARTER_PACKS = Listing(say("starter packs"), starter_pack_of, starter_pack_text)
FEEDS = Listing(say("feeds"), feed_of, feed_text)
