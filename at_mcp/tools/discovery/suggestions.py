"""What the service suggests: feeds, accounts, starter packs and trends."""

from typing import Annotated, Literal

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import abridged_text, bounded, children, number, required, string
from at_mcp.social.lists import (
    FEEDS,
    STARTER_PACKS,
    Feed,
    Mention,
    StarterPack,
    mention_of,
    mentions_text,
)
from at_mcp.social.pages import ROOM, Item, Listing, Page
from at_mcp.social.profiles import ACCOUNTS, Profile, field_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, address, counted, join, lines, say, shortened, time_text
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, Actor, PageArguments, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import fetch_page, querying, views_in, whole_page
from at_mcp.tools.shared.moderation import read_moderated, whole_moderated

_WORDS_LIMIT = 500
# The `unspecced` methods for feeds, starter packs and trends give this many, and no cursor.
_MAX_SHORT_PAGE = 25
_ShortLimit = Annotated[int, arg(minimum=1, maximum=_MAX_SHORT_PAGE)]
_ASIDE_ROOM = ROOM // 4


@define(kw_only=True)
class Trend:
    """
    A topic that many are posting about.

    `link` is a path in the app; `web_url` is the same page in full.
    """

    topic: str | None
    display_name: str | None
    description: str | None
    link: str | None
    web_url: str | None
    started_at: str | None
    post_count: int | None
    status: str | None
    category: str | None
    actors: list[Mention] | None
    abridged: bool | UnsetType = UNSET


@bounded
def trend_of(network: Network, view: Json) -> Trend:
    """From a trend, or from a topic, which says less."""
    link = string(view, "link")
    return Trend(
        topic=required(view, "topic"),
        display_name=string(view, "displayName"),
        description=string(view, "description"),
        link=link,
        web_url=network.web + link if link and link.startswith("/") else None,
        started_at=string(view, "startedAt"),
        post_count=number(view, "postCount"),
        status=string(view, "status"),
        category=string(view, "category"),
        actors=[mention_of(each) for each in children(view, "actors")],
    )


def trend_text(trend: Trend, style: Style = PLAIN) -> Text:
    facts = [
        counted(trend.post_count, "post", "posts"),
        field_text(say("status"), trend.status),
        field_text(say("category"), trend.category),
        trend.started_at and say("since: {}", time_text(trend.started_at, style.compact)),
    ]
    return lines(
        shortened(trend.display_name or trend.topic or "", _WORDS_LIMIT),
        trend.description and say("description: {}", shortened(trend.description, _WORDS_LIMIT)),
        join("; ", facts),
        say("posting about it: {}", mentions_text(trend.actors)) if trend.actors else None,
        abridged_text(trend.abridged, is_record=False),
        trend.web_url and say("link: {}", address(trend.web_url)),
    )


TRENDS = Listing(say("trends"), trend_of, trend_text, render_compactly=trend_text)


@frozen(kw_only=True)
class SuggestedFeedsArguments(PageArguments):
    source: Annotated[
        Literal["default", "unspecced"], arg("unspecced is the app's Explore page.")
    ] = "default"

    def __attrs_post_init__(self) -> None:
        if self.source == "unspecced" and self.limit > _MAX_SHORT_PAGE:
            raise invalid("limit", f"must be at most {_MAX_SHORT_PAGE} with source unspecced")
        if self.source == "unspecced" and self.cursor:
            raise invalid("cursor", "works only with source default")


@define(kw_only=True, slots=False)
class SuggestedFeeds(Page[Feed]):
    app_pinned_feeds: list[Item[Feed]] | UnsetType = UNSET


def _suggested_feeds_text(page: SuggestedFeeds, arguments: SuggestedFeedsArguments) -> Text:
    pinned = FEEDS.items_text(page.app_pinned_feeds or [])
    aside = pinned and say("The app pins these for everyone:\n\n{}\n\nSuggested:", pinned)
    return join("\n\n", [aside, FEEDS.text(page)])


@Tool.read(text=_suggested_feeds_text, stubbed="The reference network lacks source unspecced.")
async def get_suggested_feeds(call: Call, arguments: SuggestedFeedsArguments) -> SuggestedFeeds:
    """Custom feeds that the service suggests, to read with get_feed."""
    room = ROOM - _ASIDE_ROOM
    if arguments.source == "unspecced":
        answer = await call.query(
            Method.appview("unspecced.getSuggestedFeeds"), limit=arguments.limit
        )
        page = await whole_page(call, FEEDS, answer, "feeds", room)
    else:
        fetch = querying(call, Method.appview("feed.getSuggestedFeeds"))
        page, _ = await fetch_page(call, FEEDS, arguments, fetch, "feeds", room)
    suggested = SuggestedFeeds(**vars(page))
    if call.network.pinned_feeds and not arguments.cursor:
        answer = await call.query(
            Method.appview("feed.getFeedGenerators"), feeds=call.network.pinned_feeds
        )
        pinned = await whole_page(call, FEEDS, answer, "feeds", _ASIDE_ROOM)
        suggested.app_pinned_feeds = pinned.items
    return suggested


@frozen(kw_only=True)
class SuggestedFollowsArguments(PageArguments):
    actor: Annotated[Actor | None, arg("Suggest accounts like this one.")] = None
    context: Annotated[
        Literal["browse", "discover", "explore", "general", "onboarding", "see_more"],
        arg("Which of the app's lists. Only browse has pages."),
    ] = "explore"
    category: Annotated[str | None, arg("An interest, such as art or science.")] = None

    def __attrs_post_init__(self) -> None:
        if self.actor and self.context != "explore":
            raise invalid("context", "cannot be given with actor")
        if self.category and (self.actor or self.context in ("browse", "discover")):
            raise invalid("category", "cannot be given with actor, or context browse or discover")
        if self.cursor and self.context != "browse":
            raise invalid("cursor", "works only with context browse")


_SUGGESTED_ACCOUNTS = {
    "explore": Method.appview("unspecced.getSuggestedUsersForExplore"),
    "discover": Method.appview("unspecced.getSuggestedUsersForDiscover"),
    "see_more": Method.appview("unspecced.getSuggestedUsersForSeeMore"),
    "onboarding": Method.appview("unspecced.getSuggestedOnboardingUsers"),
    "general": Method.appview("unspecced.getSuggestedUsers"),
}


@Tool.read(text=ACCOUNTS.text, stubbed="The reference network suggests no one.")
async def get_suggested_follows(call: Call, arguments: SuggestedFollowsArguments) -> Page[Profile]:
    """Accounts that the service suggests you follow."""
    if arguments.context == "browse":
        return await read_moderated(
            call, ACCOUNTS, arguments, Method.appview("actor.getSuggestions"), "actors"
        )
    if arguments.actor:
        answer = await call.query(
            Method.appview("graph.getSuggestedFollowsByActor"), actor=arguments.actor
        )
        answer = {"actors": views_in(answer, "suggestions")[: arguments.limit]}
    else:
        category = arguments.category and arguments.category.strip().lower()
        method = _SUGGESTED_ACCOUNTS[arguments.context]
        answer = await call.query(method, category=category, limit=arguments.limit)
    return await whole_moderated(call, ACCOUNTS, answer, "actors")


@frozen(kw_only=True)
class SuggestedPacksArguments:
    context: Literal["default", "onboarding"] = "default"
    limit: _ShortLimit = DEFAULT_PAGE


_SUGGESTED_PACKS = {
    "default": Method.appview("unspecced.getSuggestedStarterPacks"),
    "onboarding": Method.appview("unspecced.getOnboardingSuggestedStarterPacks"),
}


@Tool.read(text=STARTER_PACKS.text, stubbed="The reference network does not serve it.")
async def get_suggested_starter_packs(
    call: Call, arguments: SuggestedPacksArguments
) -> Page[StarterPack]:
    """Starter packs that the service suggests: ready-made sets of accounts to follow."""
    answer = await call.query(_SUGGESTED_PACKS[arguments.context], limit=arguments.limit)
    return await whole_page(call, STARTER_PACKS, answer, "starterPacks")


@frozen(kw_only=True)
class TrendsArguments:
    kind: Annotated[Literal["trends", "topics"], arg("topics gives names only.")] = "trends"
    limit: _ShortLimit = DEFAULT_PAGE


@define(kw_only=True, slots=False)
class Trends(Page[Trend]):
    suggested: list[Item[Trend]] | None = None


def _trends_text(page: Trends, arguments: TrendsArguments) -> Text:
    suggested = TRENDS.items_text(page.suggested or [])
    return join("\n\n", [TRENDS.text(page), suggested and say("Also suggested:\n\n{}", suggested)])


@Tool.read(
    text=_trends_text,
    needs="unspecced.getTrends",
    stubbed="The reference network does not serve it.",
)
async def get_trends(call: Call, arguments: TrendsArguments) -> Trends:
    """What is trending now. Where a trend links to a feed, get_feed reads its posts."""
    if arguments.kind == "trends":
        answer = await call.query(Method.appview("unspecced.getTrends"), limit=arguments.limit)
        return Trends(**vars(await whole_page(call, TRENDS, answer, "trends")))
    answer = await call.query(Method.appview("unspecced.getTrendingTopics"), limit=arguments.limit)
    topics = await whole_page(call, TRENDS, answer, "topics", ROOM - _ASIDE_ROOM)
    suggested = await whole_page(call, TRENDS, answer, "suggested", _ASIDE_ROOM)
    return Trends(**vars(topics), suggested=suggested.items)
