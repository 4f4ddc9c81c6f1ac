"""What an account keeps privately for later: bookmarks, and drafts of posts and threads."""

from functools import partial
from typing import Annotated

from attrs import define, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import OutcomeUnknown, WriteCall
from at_mcp.errors import CallError, Code, Unreadable, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import Json
from at_mcp.social.content_text import absence_text, post_reference
from at_mcp.social.fields import abridged_text, bounded, child, children, required, string, strings
from at_mcp.social.gates import quotes_word, reply_words
from at_mcp.social.pages import Listing, Page
from at_mcp.social.posts import Post, brief_post_text, post_status, post_text
from at_mcp.social.profiles import field_text
from at_mcp.social.style import PLAIN, Style
from at_mcp.social.text import Text, address, counted, fenced, join, lines, say, time_text
from at_mcp.toolkit.argument_types import PageArguments, PostUri, arg
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.toolkit.paging import PostPageArguments, read_page
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.editing import existing, wait_until_visible
from at_mcp.tools.shared.moderation import read_moderated
from at_mcp.tools.shared.relations import viewer_state_if_known


@define(kw_only=True, slots=False)
class Bookmark(Post):
    """A bookmarked post, which may since have been deleted or blocked."""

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


def _bookmark_text(bookmark: Bookmark, style: Style = PLAIN) -> Text:
    if not (bookmark.not_found or bookmark.blocked):
        render = brief_post_text if style.brief else post_text
        return render(bookmark, compact=style.compact)
    absence = absence_text("blocked" if bookmark.blocked else "not_found")
    line = say("a post ({}) uri: {}", absence, post_reference(bookmark.uri, compact=style.compact))
    return lines(line, abridged_text(bookmark.abridged))


BOOKMARKS = Listing(
    say("bookmarks"),
    bookmark_of,
    _bookmark_text,
    partial(_bookmark_text, style=Style(brief=True)),
    _bookmark_text,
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
        await call.procedure(
            Method.appview("bookmark.createBookmark"),
            post.reference,
            inverse=("bookmark.deleteBookmark", {"uri": uri}),
        )
        await wait_until_visible(call, lambda: _is_bookmarked(call, uri), bool)
    return BookmarkReceipt(action="bookmark", unchanged=unchanged, uri=uri, subject_uri=uri)


@Tool.manage()
async def unbookmark(call: WriteCall, arguments: BookmarkArguments) -> BookmarkReceipt:
    """Remove your bookmark of a post, even a deleted one. Undo with bookmark."""
    uri = arguments.uri
    if found := await _is_bookmarked(call, uri):
        seen = await viewer_state_if_known(call, uri)
        inverse = ("bookmark.createBookmark", {"uri": uri, "cid": seen.cid}) if seen else None
        await call.procedure(
            Method.appview("bookmark.deleteBookmark"), {"uri": uri}, inverse=inverse
        )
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


@frozen
class DraftFile:
    """A picture or video, whose file stays on the device that chose it."""

    alt: str | None


@frozen(kw_only=True)
class DraftPost:
    text: str
    images: list[DraftFile]
    videos: list[DraftFile]
    link: str | None
    quote: str | None


@frozen(kw_only=True)
class Draft:
    """An unpublished post or thread. `text` is that of the first of `posts`."""

    id: str = ""
    text: str = ""
    posts: list[DraftPost] = field(factory=list)
    langs: list[str] = field(factory=list)
    reply_rule: list[str] | None = None
    quotes: str | None = None
    device_name: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    abridged: bool | UnsetType = UNSET


@bounded
def draft_of(network: Network, view: Json) -> Draft:
    draft = child(view, "draft")
    posts = [_draft_post(each) for each in children(draft, "posts")]
    return Draft(
        id=required(view, "id"),
        text=posts[0].text if posts else "",
        posts=posts,
        langs=strings(draft, "langs"),
        reply_rule=reply_words(network, draft.get("threadgateAllow")),
        quotes=quotes_word(network, draft.get("postgateEmbeddingRules")),
        device_name=string(draft, "deviceName"),
        created_at=string(view, "createdAt"),
        updated_at=string(view, "updatedAt"),
    )


def _draft_post(post: Json) -> DraftPost:
    pictures = children(post, "embedImages") + children(child(post, "embedGallery"), "items")
    card = next(iter(children(post, "embedExternals")), {})
    quoted = next(iter(children(post, "embedRecords")), {})
    return DraftPost(
        text=string(post, "text") or "",
        images=[DraftFile(string(each, "alt")) for each in pictures],
        videos=[DraftFile(string(each, "alt")) for each in children(post, "embedVideos")],
        link=string(card, "uri"),
        quote=string(child(quoted, "record"), "uri"),
    )


def _draft_text(draft: Draft, style: Style = PLAIN) -> Text:
    saved = draft.updated_at and say("saved: {}", time_text(draft.updated_at, style.compact))
    return lines(
        join(" ", [field_text(say("id"), draft.id), saved]),
        join("\nthen:\n", [_draft_post_text(post, style) for post in draft.posts]),
        abridged_text(draft.abridged, is_record=False),
    )


def _draft_post_text(post: DraftPost, style: Style) -> Text:
    media = [
        counted(len(post.images), "picture", "pictures"),
        counted(len(post.videos), "video", "videos"),
    ]
    return lines(
        fenced(post.text),
        join(", ", media),
        post.link and say("link: {}", address(post.link)),
        post.quote and say("quotes: {}", post_reference(post.quote, compact=style.compact)),
    )


DRAFTS = Listing(say("drafts"), draft_of, _draft_text, render_compactly=_draft_text)


@Tool.read(text=DRAFTS.text)
async def get_drafts(call: Call, arguments: PageArguments) -> Page[Draft]:
    """Your private drafts, last saved first."""
    return await read_page(call, DRAFTS, arguments, Method.appview("draft.getDrafts"), "drafts")


@frozen(kw_only=True)
class SaveDraftArguments:
    text: str
    id: Annotated[str | None, arg("A draft whose first post's text to replace.")] = None

    def __attrs_post_init__(self) -> None:
        if self.id is None and not self.text.strip():
            raise invalid("text", "is blank")
        check_length("text", self.text, graphemes=1000, bytes=10_000)


@frozen(kw_only=True)
class DeleteDraftArguments:
    id: str


@frozen(kw_only=True)
class DraftReceipt(Receipt):
    """
    The receipt for saving or deleting a draft.

    `draft` is as it was saved, or as it was before it was deleted.
    """

    id: str
    draft: Draft
    note: str | None


@frozen(kw_only=True)
class SavedDraftReceipt(DraftReceipt):
    previous: str | None


@Tool.write(repeats=True)
async def save_draft(call: WriteCall, arguments: SaveDraftArguments) -> SavedDraftReceipt:
    """Save a private draft, which publishes nothing and may be longer than a post."""
    text, previous = arguments.text, None
    if arguments.id is None:
        view, note = await _create_draft(call, text), "To undo, call delete_draft."
    else:
        view = await _existing_draft(call, arguments.id)
        note = "To undo, call again with previous as the text."
        # Not from its summary, which may be abridged.
        first, *_ = children(child(view, "draft"), "posts") or [{}]
        previous = string(first, "text") or ""
        if previous != text:
            view = await _replace_text(call, view, text)
    return SavedDraftReceipt(
        action="save_draft",
        unchanged=previous == text,
        id=view["id"],
        draft=draft_of(call.network, view),
        previous=previous,
        note=None if previous == text else note,
    )


@Tool.manage()
async def delete_draft(call: WriteCall, arguments: DeleteDraftArguments) -> DraftReceipt:
    """Delete a draft. The result holds what it said."""
    view = await _existing_draft(call, arguments.id)
    draft = draft_of(call.network, view)
    inverse = "draft.createDraft", {"draft": child(view, "draft")}
    await call.procedure(Method.appview("draft.deleteDraft"), {"id": draft.id}, inverse=inverse)
    await wait_until_visible(call, lambda: _find_draft(call, draft.id), lambda found: not found)
    note = "save_draft can bring its text back, under a new id."
    return DraftReceipt(action="delete_draft", id=draft.id, draft=draft, note=note)


async def _create_draft(call: WriteCall, text: str) -> Json:
    draft = {"posts": [{"text": text}]}
    if not (
        key := string(
            await call.procedure(Method.appview("draft.createDraft"), {"draft": draft}), "id"
        )
    ):
        raise OutcomeUnknown(Unreadable(), advice="Look for it with get_drafts.")
    return await _as_saved(call, {"id": key, "draft": draft})


async def _replace_text(call: WriteCall, view: Json, text: str) -> Json:
    draft = child(view, "draft")
    first, *rest = children(draft, "posts") or [{}]
    edited = {"id": view["id"], "draft": draft | {"posts": [first | {"text": text}, *rest]}}
    inverse = "draft.updateDraft", {"draft": edited | {"draft": draft}}
    await call.procedure(Method.appview("draft.updateDraft"), {"draft": edited}, inverse=inverse)
    return await _as_saved(call, edited)


async def _as_saved(call: Call, sent: Json) -> Json:
    """The service's view of what was sent, which adds the times, if that comes soon."""
    view = await wait_until_visible(
        call,
        lambda: _find_draft(call, sent["id"]),
        lambda found: found.get("draft") == sent["draft"],
    )
    return view or sent


async def _existing_draft(call: Call, key: str) -> Json:
    """The service would accept a change to a draft that is not there, and do nothing."""
    if not (view := await _find_draft(call, key.strip())):
        raise CallError(Code.draft_not_found, "The account has no such draft.", id=key[:100])
    return view


async def _find_draft(call: Call, key: str) -> Json:
    async for page in call.pages(Method.appview("draft.getDrafts"), limit=100):
        for view in children(page, "drafts"):
            if view.get("id") == key:
                return view
    return {}


FAMILY = Family(
    "saved",
    [get_bookmarks, bookmark, unbookmark, get_drafts, save_draft, delete_draft],
)
