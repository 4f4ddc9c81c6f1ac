"""Private bookmarks."""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.catching_up import caught_up
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import PostUri
from at_mcp.tools.reading.judged import read_judged
from at_mcp.tools.reading.paging import PostPageArguments
from at_mcp.tools.writing.editing import required
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.views.answers import child, children
from at_mcp.views.bookmarks import BOOKMARKS, Bookmark
from at_mcp.views.pages import Page


@Tool.read(text=BOOKMARKS.text)
async def get_bookmarks(call: Call, arguments: PostPageArguments) -> Page[Bookmark]:
    """The posts you bookmarked, latest first. Only you can see them."""
    return await read_judged(call, BOOKMARKS, arguments, "bookmark.getBookmarks", "bookmarks")


@frozen(kw_only=True)
class BookmarkArguments:
    uri: PostUri


@frozen(kw_only=True)
class BookmarkReceipt(Receipt):
    uri: str
    subject_uri: str


@Tool.write()
async def bookmark(call: Call, arguments: BookmarkArguments) -> BookmarkReceipt:
    """Bookmark a post, privately. Undo with unbookmark."""
    uri = arguments.uri
    if not (unchanged := await _is_bookmarked(call, uri)):
        post = await required(call, uri, "post")
        await call.procedure("bookmark.createBookmark", post.reference)
        await caught_up(call, lambda: _is_bookmarked(call, uri), bool)
    return BookmarkReceipt(action="bookmark", unchanged=unchanged, uri=uri, subject_uri=uri)


@Tool.manage()
async def unbookmark(call: Call, arguments: BookmarkArguments) -> BookmarkReceipt:
    """Remove your bookmark of a post, even a deleted one. Undo with bookmark."""
    uri = arguments.uri
    if found := await _is_bookmarked(call, uri):
        await call.procedure("bookmark.deleteBookmark", {"uri": uri})
        await caught_up(call, lambda: _is_bookmarked(call, uri), lambda still: not still)
    return BookmarkReceipt(action="unbookmark", unchanged=not found, uri=uri, subject_uri=uri)


async def _is_bookmarked(call: Call, uri: str) -> bool:
    match await call.query("feed.getPosts", uris=[uri]):
        case {"posts": [{"viewer": {"bookmarked": bool(bookmarked)}}]}:
            return bookmarked
    # A post that is deleted, blocked or not yet indexed has no view, but may have a bookmark.
    async for page in call.pages("bookmark.getBookmarks", limit=100):
        if any(child(each, "subject").get("uri") == uri for each in children(page, "bookmarks")):
            return True
    return False
