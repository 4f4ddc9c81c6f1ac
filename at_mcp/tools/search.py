"""Searching for posts, accounts and feeds."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import excess
from at_mcp.protocol.syntax import (
    Json,
    format_time,
    is_age,
    is_did,
    is_handle,
    is_language,
    parse_past,
    parse_time,
    tidy_language,
)
from at_mcp.social.detection import TAG_BYTES, TAG_GRAPHEMES
from at_mcp.social.lists import FEEDS, Feed
from at_mcp.social.pages import Page
from at_mcp.social.posts import POSTS, Post
from at_mcp.social.profiles import ACCOUNTS, Profile
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD, PageArguments, arg
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.toolkit.paging import PostPageArguments, read_page
from at_mcp.tools.shared.moderation import fetch_moderated, read_moderated
from at_mcp.util.escaping import excerpt

# The same as `Actor`, `PostUri` and `RecordUri`, less descriptions that would repeat nine times.
_Account = Annotated[str, arg(refers=(ACCOUNT,))]
_Record = Annotated[str, arg(refers=(ANY_RECORD,))]
_Post = Annotated[str, arg(refers=("feed.post",))]


def _time(text: str) -> str:
    try:
        return text if is_age(text) else format_time(parse_time(text))
    except (ValueError, OverflowError):
        raise ValueError(
            "a date, time or age such as 2026-01-31, 2026-01-31T08:00:00Z or 24h"
        ) from None


def _language(text: str) -> str:
    if not is_language(tag := tidy_language(text)):
        raise ValueError("a language code such as en or pt-BR")
    return tag


def _domain(text: str) -> str:
    domain = re.split("[/?#]", re.sub("^https?://", "", text.lower()))[0]
    try:
        domain = domain.encode("idna").decode()
    except UnicodeError:
        domain = ""
    if not is_handle(domain):
        raise ValueError("a domain such as example.com")
    return domain


def _url(text: str) -> str:
    if re.fullmatch(r"https?://\S+", text, re.IGNORECASE):
        return text
    if is_handle(re.split("[/?#]", text)[0]) and not re.search(r"\s", text):
        return f"https://{text}"
    raise ValueError("a web address")


def _hashtag(text: str) -> str:
    tag = text.lstrip("#\uff03")
    if not tag or excess(tag, TAG_GRAPHEMES, TAG_BYTES):
        raise ValueError(f"a hashtag of at most {TAG_GRAPHEMES} characters")
    return tag


@frozen
class _Filter:
    """An argument's names in `searchPostsV2` and, if it has one there, in `searchPosts`."""

    second: str
    first: str | None = None
    tidy: Callable[[str], str] = str


_FILTERS = {
    "query": _Filter("query", "q"),
    "author": _Filter("authors", "author"),
    "mentions": _Filter("mentions", "mentions"),
    "since": _Filter("since", "since", _time),
    "until": _Filter("until", "until", _time),
    "lang": _Filter("languages", "lang", _language),
    "domains": _Filter("domains", "domain", _domain),
    "urls": _Filter("urls", "url", _url),
    "hashtags": _Filter("hashtags", "tag", _hashtag),
    "embeds": _Filter("embeddedAtUris"),
    "reply_to": _Filter("replyParentUri"),
    "thread_root": _Filter("threadRootUri"),
    "has_media": _Filter("hasMedia"),
    "has_video": _Filter("hasVideo"),
    "following": _Filter("following"),
    "exclude_authors": _Filter("excludeAuthors"),
    "exclude_mentions": _Filter("excludeMentions"),
    "exclude_langs": _Filter("excludeLanguages", tidy=_language),
    "exclude_domains": _Filter("excludeDomains", tidy=_domain),
    "exclude_urls": _Filter("excludeUrls", tidy=_url),
    "exclude_hashtags": _Filter("excludeHashtags", tidy=_hashtag),
    "exclude_embeds": _Filter("excludeEmbeddedAtUris"),
}


@frozen(kw_only=True)
class PostSearch(PostPageArguments):
    query: str | None = None
    sort: Annotated[Literal["latest", "top"], arg(code=Code.invalid_search_sort)] = "latest"
    author: _Account | None = None
    mentions: _Account | None = None
    since: Annotated[str | None, arg("ISO date or time, or an age such as 24h; until too.")] = None
    until: str | None = None
    all_time: Annotated[bool, arg("false searches only recent posts.")] = True
    lang: Annotated[str | None, arg("Such as en.")] = None
    query_language: Annotated[str | None, arg("Hint: ja, zh, ko, th or ar.")] = None
    replies: Literal["exclude", "only"] | None = None
    reply_to: Annotated[_Post | None, arg("A post's URI.")] = None
    thread_root: _Post | None = None
    domains: list[str] | None = None
    urls: list[str] | None = None
    hashtags: list[str] | None = None
    embeds: Annotated[list[_Record] | None, arg("URIs of quoted records.")] = None
    has_media: bool | None = None
    has_video: bool | None = None
    following: Annotated[bool | None, arg("Only accounts you follow.")] = None
    exclude_authors: list[_Account] | None = None
    exclude_mentions: list[_Account] | None = None
    exclude_langs: list[str] | None = None
    exclude_domains: list[str] | None = None
    exclude_urls: list[str] | None = None
    exclude_hashtags: list[str] | None = None
    exclude_embeds: list[_Record] | None = None

    def __attrs_post_init__(self) -> None:
        if not (filters := self._filters()) and not self.replies:
            raise invalid("query", "or at least one filter is required")
        if self._ages():
            return  # Their order is checked once `fetch` has made times of them.
        if "since" in filters and "until" in filters and filters["since"] >= filters["until"]:
            raise invalid("until", "must be later than since", Code.invalid_search_filter)

    async def fetch(self, call: Call, limit: int, cursor: str | None) -> Json:
        if ages := self._ages():
            times: Json = {name: format_time(parse_past(ages[name], call.now())) for name in ages}
            return await evolve(self, **times).fetch(call, limit, cursor)
        page = {"limit": limit, "cursor": cursor}
        try:
            return await call.query(
                Method.appview("feed.searchPostsV2"), **self._for_second_version(), **page
            )
        except CallError as refusal:
            if not _means_no_second_version(refusal):
                raise
            if needs := self._beyond_first_version():
                raise CallError(
                    refusal.code,
                    "This service does not offer search V2, and the first version cannot search "
                    f"with {', '.join(needs)}.",
                    advice="Change the search, and call again.",
                    **refusal.details,
                ) from None
        return await call.query(
            Method.appview("feed.searchPosts"), **self._for_first_version(), **page
        )

    def _ages(self) -> dict[str, str]:
        bounds = {"since": self.since, "until": self.until}
        return {name: text for name, text in bounds.items() if text and is_age(text)}

    def _filters(self) -> dict[str, list[str]]:
        """Those that narrow the search, by argument, each as a list of well-formed values."""
        filters = {}
        for name in _FILTERS:
            given = getattr(self, name)
            values = ["true"] if given is True else [given] if isinstance(given, str) else given
            if tidied := [_tidied(name, text) for each in values or () if (text := each.strip())]:
                filters[name] = list(dict.fromkeys(tidied))
        return filters

    def _for_second_version(self) -> Json:
        return {_FILTERS[name].second: values for name, values in self._filters().items()} | {
            "sort": "recent" if self.sort == "latest" else self.sort,
            "allTime": self.all_time,
            "excludeReplies": self.replies == "exclude" or None,
            "repliesOnly": self.replies == "only" or None,
            "queryLanguage": self.query_language and self.query_language.strip().lower(),
        }

    def _for_first_version(self) -> Json:
        filters = {str(_FILTERS[name].first): values for name, values in self._filters().items()}
        # It needs a `q`, and some services heed an author only there: `from:HANDLE`, or a DID.
        authors = [each if is_did(each) else f"from:{each}" for each in filters.get("author", ())]
        words = [*filters.get("q", ()), *authors]
        return filters | {"q": " ".join(words), "sort": self.sort}

    def _beyond_first_version(self) -> list[str]:
        # It takes one domain and one URL, and wants all of several tags where V2 wants any.
        needs = [
            name if _FILTERS[name].first is None else f"several {name}"
            for name, values in self._filters().items()
            if _FILTERS[name].first is None or len(values) > 1
        ]
        others = {
            "replies": self.replies,
            "all_time: false": not self.all_time,
            "filters alone, without a query or an author": not (self.query or self.author),
        }
        return needs + [name for name, asked in others.items() if asked]


def _tidied(name: str, text: str) -> str:
    try:
        return _FILTERS[name].tidy(text)
    except ValueError as wanted:
        problem = f"takes {wanted}, not {excerpt(text)}"
        raise invalid(name, problem, Code.invalid_search_filter) from None


def _means_no_second_version(refusal: CallError) -> bool:
    return refusal.code in (Code.upstream_not_implemented, Code.not_served) or (
        "v2 is not enabled" in refusal.details.get("upstream_message", "").lower()
    )


@Tool.read(
    core=True,
    text=POSTS.text,
    stubbed="The reference network has search V2 off, and its first version ignores filters.",
)
async def search_posts(call: Call, arguments: PostSearch) -> Page[Post]:
    """Find posts by a query, filters or both. A list matches any of its entries."""
    return await fetch_moderated(call, POSTS, arguments, partial(arguments.fetch, call), "posts")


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
    return await read_moderated(
        call, ACCOUNTS, arguments, Method.appview("actor.searchActors"), "actors", q=arguments.words
    )


@frozen(kw_only=True)
class FeedSearch(PageArguments):
    query: str | None = None


@Tool.read(text=FEEDS.text)
async def search_feeds(call: Call, arguments: FeedSearch) -> Page[Feed]:
    """Find custom feeds to read with get_feed; with no query, the popular ones."""
    method, query = Method.appview("unspecced.getPopularFeedGenerators"), arguments.query
    return await read_page(call, FEEDS, arguments, method, "feeds", query=query and query.strip())


FAMILY = Family("search", [search_posts, search_actors, search_feeds])
