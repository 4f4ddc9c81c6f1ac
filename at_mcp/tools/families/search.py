"""Searching for posts, accounts and feeds."""

from functools import partial

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import PageArguments
from at_mcp.tools.reading.judged import fetch_judged, read_judged
from at_mcp.tools.reading.paging import read_page
from at_mcp.tools.reading.post_search import PostSearch
from at_mcp.views.accounts import Profile
from at_mcp.views.curation import Feed
from at_mcp.views.curation_text import FEEDS
from at_mcp.views.listings import ACCOUNTS, POSTS
from at_mcp.views.pages import Page
from at_mcp.views.posts import Post


@Tool.read(
    core=True,
    text=POSTS.text,
    stubbed="The reference network has search V2 off, and its first version ignores filters.",
)
async def search_posts(call: Call, arguments: PostSearch) -> Page[Post]:
    """Find posts by a query, filters or both. A list matches any of its entries."""
    return await fetch_judged(call, POSTS, arguments, partial(arguments.fetch, call), "posts")


@frozen(kw_only=True)
class AccountSearch(PageArguments):
    query: str

    def __attrs_post_init__(self) -> None:
        if not self.words:
            raise invalid("query", "must not be blank")

    @property
    def words(self) -> str:
        return self.query.strip().removeprefix("@")


@Tool.read(core=True, text=ACCOUNTS.text)
async def search_actors(call: Call, arguments: AccountSearch) -> Page[Profile]:
    """Find accounts by handle, name or bio."""
    return await read_judged(
        call, ACCOUNTS, arguments, "actor.searchActors", "actors", q=arguments.words
    )


@frozen(kw_only=True)
class FeedSearch(PageArguments):
    query: str | None = None


@Tool.read(text=FEEDS.text)
async def search_feeds(call: Call, arguments: FeedSearch) -> Page[Feed]:
    """Find custom feeds to read with get_feed; with no query, the popular ones."""
    method, query = "unspecced.getPopularFeedGenerators", arguments.query
    return await read_page(call, FEEDS, arguments, method, "feeds", query=query and query.strip())
