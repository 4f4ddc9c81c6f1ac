"""Muting or blocking everyone on a moderation list."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import Code, invalid
from at_mcp.records.lists import has_purpose
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import ListUri, PageArguments, about
from at_mcp.tools.reading.paging import read_page
from at_mcp.tools.writing.editing import Matching, record_uri, require_own, required
from at_mcp.tools.writing.marks import subject_of
from at_mcp.tools.writing.receipts import DeletionReceipt, Receipt, RecordReceipt
from at_mcp.tools.writing.standing import send_mute
from at_mcp.views.curation import AccountList
from at_mcp.views.curation_text import LISTS
from at_mcp.views.pages import Page

_LIST_BLOCK = "graph.listblock"


@frozen(kw_only=True)
class ModerationListsArguments(PageArguments):
    kind: Literal["muted", "blocked"]


@Tool.read(text=LISTS.text)
async def get_moderation_lists(
    call: Call, arguments: ModerationListsArguments
) -> Page[AccountList]:
    """The lists whose accounts you mute or block."""
    method = "graph.getListMutes" if arguments.kind == "muted" else "graph.getListBlocks"
    return await read_page(call, LISTS, arguments, method, "lists")


@frozen(kw_only=True)
class ListArguments:
    uri: ListUri


@frozen(kw_only=True)
class UnblockArguments:
    uri: Annotated[
        str,
        about(
            "The list, or your block record.",
            refers=("graph.list", _LIST_BLOCK),
            code=Code.wrong_record_kind,
        ),
    ]


@frozen(kw_only=True)
class ListMuted(Receipt):
    uri: str
    list: str


@frozen(kw_only=True)
class ListBlocked(RecordReceipt):
    list: str


@frozen(kw_only=True)
class ListUnblocked(DeletionReceipt):
    list: str | None


@Tool.manage()
async def mute_list(call: Call, arguments: ListArguments) -> ListMuted:
    """Privately mute everyone on a moderation list, including those added later."""
    uri = await _moderation_list(call, arguments.uri)
    was = await send_mute(call, "graph.muteActorList", {"list": uri}, uri, "muted")
    return ListMuted(action="mute_list", unchanged=was is True, uri=uri, list=uri)


@Tool.manage()
async def unmute_list(call: Call, arguments: ListArguments) -> ListMuted:
    """Stop muting the accounts on a list."""
    uri = arguments.uri
    was = await send_mute(call, "graph.unmuteActorList", {"list": uri}, uri, "muted")
    return ListMuted(action="unmute_list", unchanged=was is False, uri=uri, list=uri)


@Tool.manage()
async def block_list(call: Call, arguments: ListArguments) -> ListBlocked:
    """Block everyone on a moderation list, including those added later. The block is public."""
    uri = await _moderation_list(call, arguments.uri)
    block, already = await Matching(call, _LIST_BLOCK, {"subject": uri}).ensure()
    return ListBlocked(
        action="block_list", unchanged=already, uri=block.uri, cid=block.cid, list=uri
    )


@Tool.manage()
async def unblock_list(call: Call, arguments: UnblockArguments) -> ListUnblocked:
    """Stop blocking the accounts on a list."""
    uri: str | None = arguments.uri
    if record_uri(call, uri, _LIST_BLOCK):
        require_own(call, "uri", arguments.uri, Code.wrong_record_kind)
        block = await Repository(call).get(arguments.uri)
        uri = subject_of(block) if block else None
    deleted = await Matching(call, _LIST_BLOCK, {"subject": uri}).delete() if uri else []
    return ListUnblocked(
        action="unblock_list",
        unchanged=not deleted,
        uri=next(iter(deleted), None),
        deleted=deleted,
        list=uri,
    )


async def _moderation_list(call: Call, uri: str) -> str:
    if not has_purpose(call.network, (await required(call, uri, "list")).value, "moderation"):
        raise invalid("uri", "is not a moderation list, the only kind that mutes or blocks")
    return uri
