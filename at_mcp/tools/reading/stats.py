"""How the account's own posts have done."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from typing import Annotated

from attrs import define, fields, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.protocol.links import record_link
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, format_time, parse_past
from at_mcp.social.content import Counts, reply_uri
from at_mcp.social.content_text import counts_text, post_reference
from at_mcp.social.fields import child, required, string
from at_mcp.social.pages import Room
from at_mcp.social.text import Text, identifier, join, lines, say, shortened, time_text
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, MAX_PAGE, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import cursor_after, views_in
from at_mcp.toolkit.unread import listed_at
from at_mcp.util.escaping import excerpt

MAX_PAGES_COUNTED = 10
_POSTS_PER_PAGE = 100
_OPENING_LIMIT = 80
_COUNTS = [each.name for each in fields(Counts)]


@frozen(kw_only=True)
class StatsArguments:
    since: Annotated[str, arg("An ISO 8601 time, or an age such as 24h.")] = "7d"
    limit: Annotated[int, arg("To list, of each kind.", minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    cursor: Annotated[str | None, arg("From the previous page.")] = None

    def __attrs_post_init__(self) -> None:
        try:
            format_time(parse_past(self.since, now=0))
        except (ValueError, OverflowError):
            problem = f"must be an ISO 8601 time or an age such as 7d, not {excerpt(self.since)}"
            raise invalid("since", problem) from None


@define(kw_only=True, slots=False)
class CountedPost(Counts):
    """One of the account's posts. `opening` is the start of its text."""

    uri: str
    web_url: str | None
    author: str | None
    author_did: str | None
    posted_at: str
    reply_to: str | None
    opening: str

    @property
    def reactions(self) -> int:
        return sum(getattr(self, name) or 0 for name in _COUNTS)


@define(kw_only=True, slots=False)
class Tally(Counts):
    """
    The totals of `count` posts, and the leading ones, by the sum of their counts.

    `best` is the URI of the first, unless none had a reaction. `most_liked` may be another,
    and need not be among `items`.
    """

    count: int
    best: str | None
    most_liked: CountedPost | None
    items: list[CountedPost]

    @classmethod
    def of(cls, ranked: list[CountedPost]) -> "Tally":
        totals = {name: sum(getattr(each, name) or 0 for each in ranked) for name in _COUNTS}
        best = ranked[0].uri if ranked and ranked[0].reactions else None
        liked = (each for each in ranked if each.like_count)
        most_liked = max(liked, key=lambda post: post.like_count or 0, default=None)
        return cls(count=len(ranked), best=best, most_liked=most_liked, items=[], **totals)


@frozen(kw_only=True)
class PostStats:
    """The account's posts back to `looked_back_to`, which is `since` unless there is a `cursor`."""

    since: str
    looked_back_to: str
    posts: Tally
    replies: Tally
    cursor: str | None


def _counted(call: Call, view: Json, time: float) -> CountedPost:
    uri, record = required(view, "uri"), child(view, "record")
    handle = string(child(view, "author"), "handle")
    post = CountedPost(
        uri=uri,
        web_url=record_link(call.network, uri, handle),
        author=handle,
        author_did=string(child(view, "author"), "did"),
        posted_at=format_time(time),
        reply_to=reply_uri(record, "parent"),
        # With a character to spare, so that the text can show that there is more.
        opening=(string(record, "text") or "")[: _OPENING_LIMIT + 1],
    )
    post.read_counts(view)
    return post


async def _own_posts(
    call: Call, since: float, cursor: str | None
) -> tuple[list[CountedPost], float, str | None]:
    """The posts, newest first; the time that they go back to; and a cursor, if it fell short."""
    posts, reached = dict[str, CountedPost](), call.now()
    for _ in range(MAX_PAGES_COUNTED):
        answer = await call.query(
            Method.appview("feed.getAuthorFeed"),
            actor=call.did,
            limit=_POSTS_PER_PAGE,
            cursor=cursor,
        )
        for item, time in _timed(answer):
            reached = min(reached, time)
            if time >= since and "reason" not in item:
                post = _counted(call, child(item, "post"), time)
                posts[post.uri] = post
        if (cursor := cursor_after(answer, cursor)) is None or reached < since:
            return list(posts.values()), since, None
    return list(posts.values()), reached, cursor


def _timed(answer: Json) -> Iterator[tuple[Json, float]]:
    for item in views_in(answer, "feed"):
        if isinstance(item, dict) and (time := listed_at(item)) is not None:
            yield item, time


def _row(post: CountedPost, compact: bool) -> Text:
    return say(
        "{} {} {}: {}",
        post_reference(post.uri, post.author, compact),
        time_text(post.posted_at, compact),
        shortened(post.opening, _OPENING_LIMIT),
        counts_text(post) or say("no reactions"),
    )


def _tally_text(name: Text, tally: Tally, compact: bool) -> Text:
    if not tally.count:
        return say("{}: none.", name)
    totals, unlisted = counts_text(tally), tally.count - len(tally.items)
    return lines(
        say("{}: {}, with {} in all. Best first, by the sum of counts:", name, tally.count, totals)
        if totals
        else say("{}: {}, with no reactions.", name, tally.count),
        *(_row(each, compact) for each in tally.items),
        say("{} more are in the totals; get_author_feed has them.", unlisted) if unlisted else None,
        _most_liked_text(tally.most_liked, compact) if tally.most_liked else None,
    )


def _most_liked_text(post: CountedPost, compact: bool) -> Text:
    reference = post_reference(post.uri, post.author, compact)
    return say("Most liked: {}, with {}.", reference, post.like_count or 0)


def _text(stats: PostStats, arguments: StatsArguments, compact: bool = False) -> Text:
    return join(
        "\n\n",
        [
            say("Counted back to {}.", time_text(stats.looked_back_to, compact)),
            _tally_text(say("Posts"), stats.posts, compact),
            _tally_text(say("Replies"), stats.replies, compact),
            stats.cursor
            and say(
                "Older posts are not counted. For their totals, pass since: {} cursor: {}",
                identifier(stats.since),
                identifier(stats.cursor),
            ),
        ],
    )


@Tool.read(core=True, text=_text, compact=partial(_text, compact=True))
async def get_post_stats(call: Call, arguments: StatsArguments) -> PostStats:
    """How your own posts did: counts, best first, totals and the most liked. Replies are apart."""
    if (since := parse_past(arguments.since, call.now())) > call.now():
        raise invalid("since", f"is in the future; it is now {format_time(call.now())}")
    found, reached, cursor = await _own_posts(call, since, arguments.cursor)
    found.sort(key=lambda post: -post.reactions)
    ranked = (
        [each for each in found if not each.reply_to],
        [each for each in found if each.reply_to],
    )
    posts, replies = map(Tally.of, ranked)
    # By turns, so that neither kind takes all the room.
    leading = filter(None, chain(*zip_longest(*(kind[: arguments.limit] for kind in ranked))))
    for post, _ in Room(call.style).fill(leading, partial(_row, compact=call.style.compact), 1):
        (replies if post.reply_to else posts).items.append(post)
    return PostStats(
        since=format_time(since),
        looked_back_to=format_time(reached),
        posts=posts,
        replies=replies,
        cursor=cursor,
    )
