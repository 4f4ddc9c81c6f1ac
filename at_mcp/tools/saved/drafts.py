"""Private drafts: posts and threads that an account keeps unpublished."""

from typing import Annotated

from attrs import field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import OutcomeUnknown, WriteCall
from at_mcp.errors import CallError, Code, Unreadable, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import abridged_text, bounded, child, children, required, string, strings
from at_mcp.social.gates import quotes_word, reply_words
from at_mcp.social.pages import Listing, Page
from at_mcp.social.profiles import field_text
from at_mcp.social.text import Text, address, counted, fenced, join, lines, say
from at_mcp.toolkit.argument_types import PageArguments, about
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import read_page
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.editing import wait_until_visible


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
    """`text` is that of the first of `posts`."""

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
    posts = [_post(each) for each in children(draft, "posts")]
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


def _post(post: Json) -> DraftPost:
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


def _draft_text(draft: Draft) -> Text:
    heading = [field_text(say("id"), draft.id), field_text(say("saved"), draft.updated_at)]
    return lines(
        join(" ", heading),
        join("\nthen:\n", map(_post_text, draft.posts)),
        abridged_text(draft.abridged, is_record=False),
    )


def _post_text(post: DraftPost) -> Text:
    media = [
        counted(len(post.images), "picture", "pictures"),
        counted(len(post.videos), "video", "videos"),
    ]
    return lines(
        fenced(post.text),
        join(", ", media),
        post.link and say("link: {}", address(post.link)),
        field_text(say("quotes"), post.quote),
    )


DRAFTS = Listing(say("drafts"), draft_of, _draft_text)


@Tool.read(text=DRAFTS.text)
async def get_drafts(call: Call, arguments: PageArguments) -> Page[Draft]:
    """Your private drafts, last saved first."""
    return await read_page(call, DRAFTS, arguments, Method.appview("draft.getDrafts"), "drafts")


@frozen(kw_only=True)
class SaveDraftArguments:
    text: str
    id: Annotated[str | None, about("A draft whose first post's text to replace.")] = None

    def __attrs_post_init__(self) -> None:
        if self.id is None and not self.text.strip():
            raise invalid("text", "is blank")
        check_length("text", self.text, graphemes=1000, bytes=10_000)


@frozen(kw_only=True)
class DeleteDraftArguments:
    id: str


@frozen(kw_only=True)
class DraftReceipt(Receipt):
    """`draft` is as it was saved, or as it was before it was deleted."""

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
        view, note = await _create(call, text), "To undo, call delete_draft."
    else:
        view = await _existing(call, arguments.id)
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
    draft = draft_of(call.network, await _existing(call, arguments.id))
    await call.procedure(Method.appview("draft.deleteDraft"), {"id": draft.id})
    await wait_until_visible(call, lambda: _find(call, draft.id), lambda found: not found)
    note = "save_draft can bring its text back, under a new id."
    return DraftReceipt(action="delete_draft", id=draft.id, draft=draft, note=note)


async def _create(call: WriteCall, text: str) -> Json:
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
    await call.procedure(Method.appview("draft.updateDraft"), {"draft": edited})
    return await _as_saved(call, edited)


async def _as_saved(call: Call, sent: Json) -> Json:
    """The service's view of what was sent, which adds the times, if that comes soon."""
    view = await wait_until_visible(
        call, lambda: _find(call, sent["id"]), lambda found: found.get("draft") == sent["draft"]
    )
    return view or sent


async def _existing(call: Call, key: str) -> Json:
    """The service would accept a change to a draft that is not there, and do nothing."""
    if not (view := await _find(call, key.strip())):
        raise CallError(Code.draft_not_found, "The account has no such draft.", id=key[:100])
    return view


async def _find(call: Call, key: str) -> Json:
    async for page in call.pages(Method.appview("draft.getDrafts"), limit=100):
        for view in children(page, "drafts"):
            if view.get("id") == key:
                return view
    return {}
