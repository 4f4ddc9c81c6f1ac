"""Private drafts."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call, OutcomeUnknown
from at_mcp.accounts.catching_up import caught_up
from at_mcp.errors import CallError, Code, Unreadable, invalid
from at_mcp.records.text import check_length
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import PageArguments, about
from at_mcp.tools.reading.paging import read_page
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.views.answers import child, children, string
from at_mcp.views.drafts import DRAFTS, Draft, draft_of
from at_mcp.views.pages import Page


@Tool.read(text=DRAFTS.text)
async def get_drafts(call: Call, arguments: PageArguments) -> Page[Draft]:
    """Your private drafts, last saved first."""
    return await read_page(call, DRAFTS, arguments, "draft.getDrafts", "drafts")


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
async def save_draft(call: Call, arguments: SaveDraftArguments) -> SavedDraftReceipt:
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
async def delete_draft(call: Call, arguments: DeleteDraftArguments) -> DraftReceipt:
    """Delete a draft. The result holds what it said."""
    draft = draft_of(call.network, await _existing(call, arguments.id))
    await call.procedure("draft.deleteDraft", {"id": draft.id})
    await caught_up(call, lambda: _find(call, draft.id), lambda found: not found)
    note = "save_draft can bring its text back, under a new id."
    return DraftReceipt(action="delete_draft", id=draft.id, draft=draft, note=note)


async def _create(call: Call, text: str) -> Json:
    draft = {"posts": [{"text": text}]}
    if not (key := string(await call.procedure("draft.createDraft", {"draft": draft}), "id")):
        raise OutcomeUnknown(Unreadable(), advice="Look for it with get_drafts.")
    return await _as_saved(call, {"id": key, "draft": draft})


async def _replace_text(call: Call, view: Json, text: str) -> Json:
    draft = child(view, "draft")
    first, *rest = children(draft, "posts") or [{}]
    edited = {"id": view["id"], "draft": draft | {"posts": [first | {"text": text}, *rest]}}
    await call.procedure("draft.updateDraft", {"draft": edited})
    return await _as_saved(call, edited)


async def _as_saved(call: Call, sent: Json) -> Json:
    """The service's view of what was sent, which adds the times, if that comes soon."""
    view = await caught_up(
        call, lambda: _find(call, sent["id"]), lambda found: found.get("draft") == sent["draft"]
    )
    return view or sent


async def _existing(call: Call, key: str) -> Json:
    """The service would accept a change to a draft that is not there, and do nothing."""
    if not (view := await _find(call, key.strip())):
        raise CallError(Code.draft_not_found, "The account has no such draft.", id=key[:100])
    return view


async def _find(call: Call, key: str) -> Json:
    async for page in call.pages("draft.getDrafts", limit=100):
        for view in children(page, "drafts"):
            if view.get("id") == key:
                return view
    return {}
