"""Custom feeds: looking them up, keeping them at hand, and telling them what to show."""

from typing import Annotated, Literal

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import adjust_preferences
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Code, Refused, Unreadable, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import is_did
from at_mcp.social.fields import child, children, flag, required, string
from at_mcp.social.lists import FEEDS, Feed, checked_feed_of
from at_mcp.social.pages import ROOM, Page
from at_mcp.social.preferences import FOLLOWING, SavedFeed, save, saved_feed, unsave
from at_mcp.toolkit.argument_types import BATCH, FeedUri, PostUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import read_page, whole_page
from at_mcp.toolkit.receipts import ChangeReceipt, Receipt
from at_mcp.tools.shared.editing import NO_SWAP, UNDO_WITH_PREVIOUS, id_maker, missing, readable
from at_mcp.tools.shared.lookups import AccountPageArguments, Batch, batch_text

_CHECKED_FEEDS = evolve(FEEDS, summarise=checked_feed_of)
_EVENTS = {"show_more": "feed.defs#requestMore", "show_less": "feed.defs#requestLess"}


@frozen(kw_only=True)
class FeedInfoArguments:
    uris: Annotated[list[FeedUri], BATCH]


@Tool.read(text=lambda batch, _: batch_text(FEEDS, batch))
async def get_feed_info(call: Call, arguments: FeedInfoArguments) -> Batch[Feed]:
    """What custom feeds are and who made them; for one alone, also whether it is online."""
    uris = list(dict.fromkeys(arguments.uris))
    if len(uris) == 1:
        try:
            answer = await call.query(Method.appview("feed.getFeedGenerator"), feed=uris[0])
            return Batch(
                count=1, items=[_CHECKED_FEEDS.summary(call.network, answer)], not_found=[]
            )
        except Refused as refusal:
            # This refuses a missing feed and one whose service is gone; the batch tells which.
            if refusal.code is not Code.upstream_rejected:
                raise
    answer = await call.query(Method.appview("feed.getFeedGenerators"), feeds=uris)
    page = await whole_page(call, FEEDS, answer, "feeds", room=ROOM - len(" ".join(uris)))
    known = {string(view, "uri") for view in children(answer, "feeds")}
    return Batch(**vars(page), not_found=[uri for uri in uris if uri not in known])


@Tool.read(text=FEEDS.text)
async def get_actor_feeds(call: Call, arguments: AccountPageArguments) -> Page[Feed]:
    """The custom feeds that an account made. For its posts, use get_author_feed."""
    return await read_page(
        call, FEEDS, arguments, Method.appview("feed.getActorFeeds"), "feeds", actor=arguments.actor
    )


@frozen(kw_only=True)
class UnsaveArguments:
    uri: Annotated[
        str,
        arg(
            "A feed's or list's AT URI or link.",
            refers=("feed.generator", "graph.list"),
            words=(FOLLOWING,),
        ),
    ]


@frozen(kw_only=True)
class SaveArguments(UnsaveArguments):
    pinned: Annotated[bool | None, arg("Show as a home tab.")] = None


@frozen(kw_only=True)
class FeedReceipt(ChangeReceipt[SavedFeed | None]):
    uri: str
    pinned: bool


@Tool.write()
async def save_feed(call: WriteCall, arguments: SaveArguments) -> FeedReceipt:
    """Save, pin or unpin a feed or list. Can overwrite another client's simultaneous change."""
    uri = arguments.uri
    gone = uri != FOLLOWING and await readable(call, uri) is None
    if gone and not saved_feed(await call.preferences(), uri):
        raise missing(uri, "feed or list")
    change = await adjust_preferences(
        call,
        lambda saved: saved_feed(saved, uri),
        lambda saved: save(saved, uri, arguments.pinned, id_maker(call)),
    )
    undo = UNDO_WITH_PREVIOUS if change.previous else "To undo, call unsave_feed."
    pinned = change.now is not None and change.now.pinned
    return FeedReceipt.of("save_feed", change, undo, NO_SWAP, uri=uri, pinned=pinned)


@Tool.manage()
async def unsave_feed(call: WriteCall, arguments: UnsaveArguments) -> FeedReceipt:
    """Remove a saved feed or list. Can overwrite another client's simultaneous change."""
    uri = arguments.uri
    change = await adjust_preferences(
        call, lambda saved: saved_feed(saved, uri), lambda saved: unsave(saved, uri, id_maker(call))
    )
    undo = "To undo, call save_feed with the previous value of pinned."
    return FeedReceipt.of("unsave_feed", change, undo, NO_SWAP, uri=uri, pinned=False)


@frozen(kw_only=True)
class FeedbackArguments:
    feed: FeedUri
    uri: PostUri
    kind: Literal["show_more", "show_less"]
    feed_context: str | None = None
    req_id: str | None = None

    def __attrs_post_init__(self) -> None:
        check_length("feed_context", self.feed_context, bytes=2000)
        check_length("req_id", self.req_id, bytes=100)


@frozen(kw_only=True)
class FeedbackReceipt(Receipt):
    uri: str
    subject_uri: str
    kind: str


@Tool.write(
    repeats=True,
    needs="feed.sendInteractions",
    stubbed="The reference network's feed generator does not take interactions.",
)
async def feed_feedback(call: WriteCall, arguments: FeedbackArguments) -> FeedbackReceipt:
    """
    Ask a feed for more or fewer posts like one it showed.
    Pass on the post's feed_context and req_id from get_feed.
    """
    view = child(
        await call.query(Method.appview("feed.getFeedGenerator"), feed=arguments.feed), "view"
    )
    if not is_did(service := required(view, "did")):
        raise Unreadable
    if not flag(view, "acceptsInteractions"):
        raise invalid("feed", "does not take feedback")
    interaction = {
        "item": arguments.uri,
        "event": call.network.nsid(_EVENTS[arguments.kind]),
        "feedContext": arguments.feed_context,
        "reqId": arguments.req_id,
    }
    given = {key: value for key, value in interaction.items() if value is not None}
    await call.procedure(
        Method.appview("feed.sendInteractions").via(f"{service}#bsky_fg"),
        {"feed": arguments.feed, "interactions": [given]},
    )
    return FeedbackReceipt(
        action="feed_feedback", uri=arguments.feed, subject_uri=arguments.uri, kind=arguments.kind
    )
