"""What the service suggests: feeds, accounts, starter packs and trends."""

from typing import Annotated, Literal

from attrs import define, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import DEFAULT_PAGE, Actor, PageArguments, about
from at_mcp.tools.reading.judged import read_judged, whole_judged
from at_mcp.tools.reading.paging import fetch_page, querying, views_in, whole_page
from at_mcp.views.accounts import Profile
from at_mcp.views.curation import Feed, StarterPack
from at_mcp.views.curation_text import FEEDS, STARTER_PACKS
from at_mcp.views.listings import ACCOUNTS
from at_mcp.views.pages import ROOM, Item, Page
from at_mcp.views.text import Text, join, say
from at_mcp.views.trends import TRENDS, Trend

# The `unspecced` methods for feeds, starter packs and trends give this many, and no cursor.
_MAX_SHORT_PAGE = 25
_ShortLimit = Annotated[int, about(minimum=1, maximum=_MAX_SHORT_PAGE)]
_ASIDE_ROOM = ROOM // 4
_SUGGESTED_ACCOUNTS = {
    "explore": "unspecced.getSuggestedUsersForExplore",
    "discover": "unspecced.getSuggestedUsersForDiscover",
    "see_more": "unspecced.getSuggestedUsersForSeeMore",
    "onboarding": "unspecced.getSuggestedOnboardingUsers",
    "general": "unspecced.getSuggestedUsers",
}
_SUGGESTED_PACKS = {
    "default": "unspecced.getSuggestedStarterPacks",
    "onboarding": "unspecced.getOnboardingSuggestedStarterPacks",
}


@frozen(kw_only=True)
class SuggestedFeedsArguments(PageArguments):
    source: Annotated[
        Literal["default", "unspecced"], about("unspecced is the app's Explore page.")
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
        answer = await call.query("unspecced.getSuggestedFeeds", limit=arguments.limit)
        page = await whole_page(call, FEEDS, answer, "feeds", room)
    else:
        fetch = querying(call, "feed.getSuggestedFeeds")
        page, _ = await fetch_page(call, FEEDS, arguments, fetch, "feeds", room)
    suggested = SuggestedFeeds(**vars(page))
    if call.network.pinned_feeds and not arguments.cursor:
        answer = await call.query("feed.getFeedGenerators", feeds=call.network.pinned_feeds)
        pinned = await whole_page(call, FEEDS, answer, "feeds", _ASIDE_ROOM)
        suggested.app_pinned_feeds = pinned.items
    return suggested


@frozen(kw_only=True)
class SuggestedFollowsArguments(PageArguments):
    actor: Annotated[Actor | None, about("Suggest accounts like this one.")] = None
    context: Annotated[
        Literal["browse", "discover", "explore", "general", "onboarding", "see_more"],
        about("Which of the app's lists. Only browse has pages."),
    ] = "explore"
    category: Annotated[str | None, about("An interest, such as art or science.")] = None

    def __attrs_post_init__(self) -> None:
        if self.actor and self.context != "explore":
            raise invalid("context", "cannot be given with actor")
        if self.category and (self.actor or self.context in ("browse", "discover")):
            raise invalid("category", "cannot be given with actor, or context browse or discover")
        if self.cursor and self.context != "browse":
            raise invalid("cursor", "works only with context browse")


@Tool.read(text=ACCOUNTS.text, stubbed="The reference network suggests no one.")
async def get_suggested_follows(call: Call, arguments: SuggestedFollowsArguments) -> Page[Profile]:
    """Accounts that the service suggests you follow."""
    if arguments.context == "browse":
        return await read_judged(call, ACCOUNTS, arguments, "actor.getSuggestions", "actors")
    if arguments.actor:
        answer = await call.query("graph.getSuggestedFollowsByActor", actor=arguments.actor)
        answer = {"actors": views_in(answer, "suggestions")[: arguments.limit]}
    else:
        category = arguments.category and arguments.category.strip().lower()
        method = _SUGGESTED_ACCOUNTS[arguments.context]
        answer = await call.query(method, category=category, limit=arguments.limit)
    return await whole_judged(call, ACCOUNTS, answer, "actors")


@frozen(kw_only=True)
class SuggestedPacksArguments:
    context: Literal["default", "onboarding"] = "default"
    limit: _ShortLimit = DEFAULT_PAGE


@Tool.read(text=STARTER_PACKS.text, stubbed="The reference network does not serve it.")
async def get_suggested_starter_packs(
    call: Call, arguments: SuggestedPacksArguments
) -> Page[StarterPack]:
    """Starter packs that the service suggests: ready-made sets of accounts to follow."""
    answer = await call.query(_SUGGESTED_PACKS[arguments.context], limit=arguments.limit)
    return await whole_page(call, STARTER_PACKS, answer, "starterPacks")


@frozen(kw_only=True)
class TrendsArguments:
    kind: Annotated[Literal["trends", "topics"], about("topics gives names only.")] = "trends"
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
        answer = await call.query("unspecced.getTrends", limit=arguments.limit)
        return Trends(**vars(await whole_page(call, TRENDS, answer, "trends")))
    answer = await call.query("unspecced.getTrendingTopics", limit=arguments.limit)
    topics = await whole_page(call, TRENDS, answer, "topics", ROOM - _ASIDE_ROOM)
    suggested = await whole_page(call, TRENDS, answer, "suggested", _ASIDE_ROOM)
    return Trends(**vars(topics), suggested=suggested.items)
