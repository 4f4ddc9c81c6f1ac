"""Who follows, blocks and mutes whom, and doing so."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.graph import reads, writes

FAMILY = Family(
    "graph",
    [
        reads.get_followers,
        reads.get_follows,
        reads.get_known_followers,
        reads.get_blocks,
        reads.get_mutes,
        reads.get_relationships,
        writes.follow,
        writes.unfollow,
        writes.block,
        writes.unblock,
        writes.mute,
        writes.unmute,
    ],
)
