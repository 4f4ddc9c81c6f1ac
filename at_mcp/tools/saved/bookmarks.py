"""Private bookmarks, whose posts may since have been deleted or blocked."""

from collections.abc import Callable
from functools import partial

from attrs import define, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import WriteCall
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import abridged_text, bounded, child, children, required, string
from at_mcp.social.pages import Listing, Page
from at_mcp.social.posts import Post, absence_text, brief_post_text, post_status, post_text
from at_mcp.social.text import Text, identifier, lines, say
from at_mcp.toolkit.argument_types import PostUri
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import PostPageArguments
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.editing import existing, wait_until_visible
from at_mcp.tools.shared.moderation import read_moderated


@define(kw_only=True, slots=False)
class Bookmark(Post):
    bookmarked_at: str | None = None
    not_found: bool = False
    blocked: bool = False


@bounded
def bookmark_of(network: Network, view: Json) -> Bookmark:
    item = child(view, "item")
    status = post_status(network, item)
    bookmark = Bookmark(
        bookmarked_at=string(view, "createdAt"),
        not_found=status == "not_found",
        blocked=status == "blocked",
    )
    if bookmark.not_found or bookmark.blocked:
        bookmark.uri = required(item, "uri")
    else:
        bookmark.read_post(network, item)
    return bookmark


def _text(render: Callable[[Post], Text], bookmark: Bookmark) -> Text:
    if not (bookmark.not_found or bookmark.blocked):
        return render(bookmark)
    absence = absence_text("blocked" if bookmark.blocked else "not_found")
    line = say("a post ({}) uri: {}", absence, identifier(bookmark.uri or ""))
    return lines(line, abridged_text(bookmark.abridged))


BOOKMARKS = Listing(
    say("bookmarks"), bookmark_of, partial(_text, post_text), partial(_text, brief_post_text)
)


@Tool.read(text=BOOKMARKS.text)
async def get_bookmarks(call: Call, arguments: PostPageArguments) -> Page[Bookmark]:
    """The posts you bookmarked, latest first. Only you can see them."""
    return await read_moderated(
        call, BOOKMARKS, arguments, Method.appview("bookmark.getBookmarks"), "bookmarks"
    )


@frozen(kw_only=True)
class BookmarkArguments:
    uri: PostUri


@frozen(kw_only=True)
class BookmarkReceipt(Receipt):
    uri: str
    subject_uri: str


@Tool.write()
async def bookmark(call: WriteCall, arguments: BookmarkArguments) -> BookmarkReceipt:
    """Bookmark a post, privately. Undo with unbookmark."""
    uri = arguments.uri
    if not (unchanged := await _is_bookmarked(call, uri)):
        post = await existing(call, uri, "post")
        await call.procedure(Method.appview("bookmark.createBookmark"), post.reference)
        await wait_until_visible(call, lambda: _is_bookmarked(call, uri), bool)
    return BookmarkReceipt(action="bookmark", unchanged=unchanged, uri=uri, subject_uri=uri)


@Tool.manage()
async def unbookmark(call: WriteCall, arguments: BookmarkArguments) -> BookmarkReceipt:
    """Remove your bookmark of a post, even a deleted one. Undo with bookmark."""
    uri = arguments.uri
    if found := await _is_bookmarked(call, uri):
        await call.procedure(Method.appview("bookmark.deleteBookmark"), {"uri": uri})
        await wait_until_visible(call, lambda: _is_bookmarked(call, uri), lambda still: not still)
    return BookmarkReceipt(action="unbookmark", unchanged=not found, uri=uri, subject_uri=uri)


async def _is_bookmarked(call: Call, uri: str) -> bool:
    match await call.query(Method.appview("feed.getPosts"), uris=[uri]):
        case {"posts": [{"viewer": {"bookmarked": bool(bookmarked)}}]}:
            return bookmarked
    # A post that is deleted, blocked or not yet indexed has no view, but may have a bookmark.
    async for page in call.pages(Method.appview("bookmark.getBookmarks"), limit=100):
        if any(child(each, "subject").get("uri") == uri for each in children(page, "bookmarks")):
            return True
    return False
