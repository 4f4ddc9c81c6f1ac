"""Finding feeds, accounts and trends."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.discovery import feeds, suggestions

FAMILY = Family(
    "discovery",
    [
        feeds.get_feed_info,
        feeds.get_actor_feeds,
        feeds.save_feed,
        feeds.unsave_feed,
        feeds.feed_feedback,
        suggestions.get_suggested_feeds,
        suggestions.get_suggested_follows,
        suggestions.get_suggested_starter_packs,
        suggestions.get_trends,
    ],
)
