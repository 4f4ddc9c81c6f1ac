"""What many accounts are posting about."""

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.network import Network
from at_mcp.syntax import Json
from at_mcp.views.account_text import field_text
from at_mcp.views.answers import children, number, required, string
from at_mcp.views.bounds import abridged_text, bounded
from at_mcp.views.curation import Mention, mention_of
from at_mcp.views.curation_text import mentions_text
from at_mcp.views.pages import Listing
from at_mcp.views.text import Text, address, counted, join, lines, say, shortened

_WORDS_LIMIT = 500


@define(kw_only=True)
class Trend:
    """`link` is a path in the app; `web_url` is the same page in full."""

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


def trend_text(trend: Trend) -> Text:
    facts = [
        counted(trend.post_count, "post", "posts"),
        field_text(say("status"), trend.status),
        field_text(say("category"), trend.category),
        field_text(say("since"), trend.started_at),
    ]
    return lines(
        shortened(trend.display_name or trend.topic or "", _WORDS_LIMIT),
        trend.description and say("description: {}", shortened(trend.description, _WORDS_LIMIT)),
        join("; ", facts),
        say("posting about it: {}", mentions_text(trend.actors)) if trend.actors else None,
        abridged_text(trend.abridged, is_record=False),
        trend.web_url and say("link: {}", address(trend.web_url)),
    )


TRENDS = Listing(say("trends"), trend_of, trend_text)
