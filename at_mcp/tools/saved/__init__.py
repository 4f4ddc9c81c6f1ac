"""Bookmarks and drafts."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.saved import bookmarks, drafts

FAMILY = Family(
    "saved",
    [
        bookmarks.get_bookmarks,
        bookmarks.bookmark,
        bookmarks.unbookmark,
        drafts.get_drafts,
        drafts.save_draft,
        drafts.delete_draft,
    ],
)
