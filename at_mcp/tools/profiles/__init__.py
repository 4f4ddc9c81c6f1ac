"""Anyone's profile, and the account's own."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.profiles import reads, writes

FAMILY = Family(
    "profiles",
    [
        reads.get_profile,
        reads.get_profiles,
        writes.set_status,
        writes.update_profile,
        writes.pin_post,
        writes.unpin_post,
    ],
)
