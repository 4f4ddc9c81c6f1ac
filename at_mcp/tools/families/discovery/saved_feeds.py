"""Keeping feeds at hand, and telling them what to show."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Unreadable, invalid
from at_mcp.records.saved_feeds import FOLLOWING, SavedFeed, save, saved_feed, unsave
from at_mcp.records.text import check_length
from at_mcp.syntax import is_did
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import FeedUri, PostUri, about
from at_mcp.tools.writing.changes import NO_SWAP, UNDO_WITH_PREVIOUS, ChangeReceipt, id_maker
from at_mcp.tools.writing.editing import missing, readable
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.views.answers import child, flag, required

_EVENTS = {"show_more": "feed.defs#requestMore", "show_less": "feed.defs#requestLess"}


@frozen(kw_only=True)
class UnsaveArguments:
    uri: Annotated[
        str,
        about(
            "A feed's or list's AT URI or link.",
            refers=("feed.generator", "graph.list"),
            words=(FOLLOWING,),
        ),
    ]


@frozen(kw_only=True)
class SaveArguments(UnsaveArguments):
    pinned: Annotated[bool | None, about("Show as a home tab.")] = None


@frozen(kw_only=True)
class FeedReceipt(ChangeReceipt[SavedFeed | None]):
    uri: str
    pinned: bool


@Tool.write()
async def save_feed(call: Call, arguments: SaveArguments) -> FeedReceipt:
    """Save, pin or unpin a feed or list. Can overwrite another client's simultaneous change."""
    uri, preferences = arguments.uri, call.identity.preferences
    gone = uri != FOLLOWING and await readable(call, uri) is None
    if gone and not saved_feed(await preferences.current(call), uri):
        raise missing(uri, "feed or list")
    change = await preferences.adjust(
        call,
        lambda saved: saved_feed(saved, uri),
        lambda saved: save(saved, uri, arguments.pinned, id_maker(call)),
    )
    undo = UNDO_WITH_PREVIOUS if change.previous else "To undo, call unsave_feed."
    pinned = change.now is not None and change.now.pinned
    return FeedReceipt.of("save_feed", change, undo, NO_SWAP, uri=uri, pinned=pinned)


@Tool.manage()
async def unsave_feed(call: Call, arguments: UnsaveArguments) -> FeedReceipt:
    """Remove a saved feed or list. Can overwrite another client's simultaneous change."""
    uri = arguments.uri
    change = await call.identity.preferences.adjust(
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
async def feed_feedback(call: Call, arguments: FeedbackArguments) -> FeedbackReceipt:
    """
    Ask a feed for more or fewer posts like one it showed.
    Pass on the post's feed_context and req_id from get_feed.
    """
    view = child(await call.query("feed.getFeedGenerator", feed=arguments.feed), "view")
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
        "feed.sendInteractions",
        {"feed": arguments.feed, "interactions": [given]},
        service=f"{service}#bsky_fg",
    )
    return FeedbackReceipt(
        action="feed_feedback", uri=arguments.feed, subject_uri=arguments.uri, kind=arguments.kind
    )
