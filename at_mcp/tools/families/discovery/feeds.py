"""Looking custom feeds up."""

from typing import Annotated

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, Refused
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import BATCH, FeedUri
from at_mcp.tools.reading.lookups import AccountPageArguments, Batch, batch_text
from at_mcp.tools.reading.paging import read_page, whole_page
from at_mcp.views.answers import children, string
from at_mcp.views.curation import Feed, checked_feed_of
from at_mcp.views.curation_text import FEEDS
from at_mcp.views.pages import ROOM, Page

_CHECKED_FEEDS = evolve(FEEDS, summarise=checked_feed_of)


@frozen(kw_only=True)
class FeedInfoArguments:
    uris: Annotated[list[FeedUri], BATCH]


@Tool.read(text=lambda batch, _: batch_text(FEEDS, batch))
async def get_feed_info(call: Call, arguments: FeedInfoArguments) -> Batch[Feed]:
    """What custom feeds are and who made them; for one alone, also whether it is online."""
    uris = list(dict.fromkeys(arguments.uris))
    if len(uris) == 1:
        try:
            answer = await call.query("feed.getFeedGenerator", feed=uris[0])
            return Batch(
                count=1, items=[_CHECKED_FEEDS.summary(call.network, answer)], not_found=[]
            )
        except Refused as refusal:
            # This refuses a missing feed and one whose service is gone; the batch tells which.
            if refusal.code is not Code.upstream_rejected:
                raise
    answer = await call.query("feed.getFeedGenerators", feeds=uris)
    page = await whole_page(call, FEEDS, answer, "feeds", room=ROOM - len(" ".join(uris)))
    known = {string(view, "uri") for view in children(answer, "feeds")}
    return Batch(**vars(page), not_found=[uri for uri in uris if uri not in known])


@Tool.read(text=FEEDS.text)
async def get_actor_feeds(call: Call, arguments: AccountPageArguments) -> Page[Feed]:
    """The custom feeds that an account made. For its posts, use get_author_feed."""
    return await read_page(
        call, FEEDS, arguments, "feed.getActorFeeds", "feeds", actor=arguments.actor
    )
