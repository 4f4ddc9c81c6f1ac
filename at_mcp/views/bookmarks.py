"""Bookmarked posts, which may since have been deleted or blocked."""

from collections.abc import Callable
from functools import partial

from attrs import define

from at_mcp.network import Network
from at_mcp.syntax import Json
from at_mcp.views.answers import child, required, string
from at_mcp.views.bounds import abridged_text, bounded
from at_mcp.views.pages import Listing
from at_mcp.views.post_text import absence_text, brief_post_text, post_text
from at_mcp.views.posts import Post, post_status
from at_mcp.views.text import Text, identifier, lines, say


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
