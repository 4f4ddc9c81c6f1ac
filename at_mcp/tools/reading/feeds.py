"""Feeds, and posts by their URIs."""

from functools import partial
from typing import Annotated, Literal

from attrs import define, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, Refused
from at_mcp.protocol.methods import Method
from at_mcp.social.content_text import post_reference
from at_mcp.social.fields import children, string
from at_mcp.social.labels import unmoderated_text
from at_mcp.social.pages import ROOM, Page
from at_mcp.social.posts import FEED_POSTS, POSTS, Post
from at_mcp.social.text import Text, join, say
from at_mcp.toolkit.argument_types import BATCH, Actor, FeedUri, ListUri, PostUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import Detail, PostPageArguments, querying
from at_mcp.toolkit.unread import UnreadArguments, UnreadPage, UnreadReader, unread_text
from at_mcp.tools.shared.lookups import Batch
from at_mcp.tools.shared.moderation import ModeratedRead, read_moderated, whole_moderated


@frozen(kw_only=True)
class TimelineArguments(UnreadArguments):
    detail: Detail = "full"


@frozen(kw_only=True)
class AuthorFeedArguments(TimelineArguments):
    actor: Annotated[Actor | None, arg("Handle, DID or profile link. Default: you.")] = None
    filter: Literal[
        "posts_with_replies",
        "posts_no_replies",
        "posts_and_author_threads",
        "posts_with_media",
        "posts_with_video",
    ] = "posts_with_replies"


@frozen(kw_only=True)
class ListFeedArguments(TimelineArguments):
    list: ListUri


@frozen(kw_only=True)
class FeedArguments(PostPageArguments):
    feed: FeedUri


@frozen(kw_only=True)
class ActorLikesArguments(PostPageArguments):
    actor: Actor


@frozen(kw_only=True)
class QuotesArguments(PostPageArguments):
    uri: PostUri


_feed_text = partial(unread_text, FEED_POSTS)


async def _newest_first(
    call: Call, arguments: UnreadArguments, method: Method, **subject: str
) -> UnreadPage[Post]:
    name, fetch = " ".join([method.name, *subject.values()]), querying(call, method, **subject)
    moderation = ModeratedRead(call, owner=subject.get("actor"))
    listing = moderation.annotating(FEED_POSTS)
    page = await UnreadReader(
        call, listing, arguments, name, moderation.learning(fetch), "feed"
    ).page()
    page.moderation_unread = moderation.failure
    return page


@Tool.read(core=True, text=_feed_text)
async def get_timeline(call: Call, arguments: TimelineArguments) -> UnreadPage[Post]:
    """Posts from the accounts you follow, newest first."""
    return await _newest_first(call, arguments, Method.appview("feed.getTimeline"))


@Tool.read(core=True, text=_feed_text)
async def get_author_feed(call: Call, arguments: AuthorFeedArguments) -> UnreadPage[Post]:
    """One account's posts, replies and reposts, newest first."""
    actor = arguments.actor or call.did
    if arguments.since_last_read or arguments.mark_read:
        # One position, by whichever name the account is asked for.
        actor = await call.resolve(actor)
    # Each filter has a position of its own. The whole feed's is stored with no filter named.
    narrowed = {} if arguments.filter == "posts_with_replies" else {"filter": arguments.filter}
    return await _newest_first(
        call, arguments, Method.appview("feed.getAuthorFeed"), actor=actor, **narrowed
    )


@Tool.read(text=_feed_text)
async def get_list_feed(call: Call, arguments: ListFeedArguments) -> UnreadPage[Post]:
    """Posts by the members of a list, newest first."""
    return await _newest_first(
        call, arguments, Method.appview("feed.getListFeed"), list=arguments.list
    )


@Tool.read(core=True, text=FEED_POSTS.text)
async def get_feed(call: Call, arguments: FeedArguments) -> Page[Post]:
    """Posts from a custom feed, in the order it chooses."""
    return await read_moderated(
        call, FEED_POSTS, arguments, Method.appview("feed.getFeed"), "feed", feed=arguments.feed
    )


@Tool.read(text=FEED_POSTS.text)
async def get_actor_likes(call: Call, arguments: ActorLikesArguments) -> Page[Post]:
    """Posts that an account liked. The service shows only your own likes."""
    try:
        return await read_moderated(
            call,
            FEED_POSTS,
            arguments,
            Method.appview("feed.getActorLikes"),
            "feed",
            actor=arguments.actor,
        )
    except Refused as refusal:
        # Asked for anyone else's, the service says that there is no such profile.
        if refusal.code is Code.upstream_rejected:
            advice = "The service shows only your own likes."
            raise Refused(refusal.code, refusal.reason, advice=advice, **refusal.details) from None
        raise


@Tool.read(text=POSTS.text)
async def get_quotes(call: Call, arguments: QuotesArguments) -> Page[Post]:
    """Posts that quote a post."""
    return await read_moderated(
        call, POSTS, arguments, Method.appview("feed.getQuotes"), "posts", uri=arguments.uri
    )


@frozen(kw_only=True)
class PostsArguments:
    uris: Annotated[list[PostUri], BATCH]


@define(kw_only=True, slots=False)
class PostBatch(Batch[Post]):
    """Posts read by their URIs, and the URIs of those that did not fit."""

    left_out_uris: list[str]


def _batch_text(batch: PostBatch, arguments: PostsArguments) -> Text:
    missing, left_out = (
        join(" ", [post_reference(uri, compact=batch.style.compact) for uri in uris])
        for uris in (batch.not_found, batch.left_out_uris)
    )
    return join(
        "\n\n",
        [
            POSTS.items_text(batch.items),
            unmoderated_text(batch.moderation_unread),
            missing and say("Deleted, blocked or not found: {}", missing),
            left_out and say("These did not fit; ask for them again: {}", left_out),
        ],
    )


@Tool.read(core=True, text=_batch_text)
async def get_posts(call: Call, arguments: PostsArguments) -> PostBatch:
    """Particular posts in full, without their threads."""
    uris = list(dict.fromkeys(arguments.uris))
    answer = await call.query(Method.appview("feed.getPosts"), uris=uris)
    page = await whole_moderated(call, POSTS, answer, "posts", room=ROOM - len(" ".join(uris)))
    found = [string(view, "uri") for view in children(answer, "posts")]
    returned = [item.uri for item in page.items]
    return PostBatch(
        **vars(page),
        not_found=[uri for uri in uris if uri not in found],
        left_out_uris=[uri for uri in uris if uri in found and uri not in returned],
    )
