"""Feeds, threads, pictures, raw records and the account's own history."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.reading import exchanges, feeds, images, records, stats, threads

FAMILY = Family(
    "reading",
    [
        feeds.get_timeline,
        feeds.get_author_feed,
        feeds.get_list_feed,
        feeds.get_feed,
        feeds.get_actor_likes,
        feeds.get_quotes,
        feeds.get_posts,
        exchanges.get_exchanges,
        stats.get_post_stats,
        images.get_post_images,
        records.get_record,
        threads.get_thread,
        threads.get_thread_chain,
    ],
)
