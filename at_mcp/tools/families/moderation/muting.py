"""Muting a thread, and muting or blocking everyone on a moderation list."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import Code, invalid
from at_mcp.records.lists import has_purpose
from at_mcp.records.writes import Record
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import ListUri, PageArguments, PostUri, about
from at_mcp.tools.reading.paging import read_page
from at_mcp.tools.writing.editing import Matching, readable, record_uri, require_own, required
from at_mcp.tools.writing.marks import subject_of
from at_mcp.tools.writing.receipts import DeletionReceipt, Receipt, RecordReceipt
from at_mcp.tools.writing.standing import standing_if_known
from at_mcp.views.content import reply_uri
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
class ThreadArguments:
    uri: PostUri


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


@frozen(kw_only=True)
class ThreadMuted(Receipt):
    """`uri` is the thread's first post, by which a mute is kept."""

    uri: str
    note: str | None = None


@Tool.manage()
async def mute_list(call: Call, arguments: ListArguments) -> ListMuted:
    """Privately mute everyone on a moderation list, including those added later."""
    uri = await _moderation_list(call, arguments.uri)
    was = await _send(call, "graph.muteActorList", {"list": uri}, uri, "muted")
    return ListMuted(action="mute_list", unchanged=was is True, uri=uri, list=uri)


@Tool.manage()
async def unmute_list(call: Call, arguments: ListArguments) -> ListMuted:
    """Stop muting the accounts on a list."""
    uri = arguments.uri
    was = await _send(call, "graph.unmuteActorList", {"list": uri}, uri, "muted")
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


@Tool.manage()
async def mute_thread(call: Call, arguments: ThreadArguments) -> ThreadMuted:
    """Privately stop notifications from a whole thread, given any post in it."""
    root = await _root(call, await required(call, arguments.uri, "post"))
    was = await _send(call, "graph.muteThread", {"root": root}, arguments.uri, "threadMuted")
    return ThreadMuted(action="mute_thread", unchanged=was is True, uri=root)


@Tool.manage()
async def unmute_thread(call: Call, arguments: ThreadArguments) -> ThreadMuted:
    """Get notifications from a thread again, given any post in it."""
    post = await readable(call, arguments.uri)
    root = await _root(call, post) if post else arguments.uri
    was = await _send(call, "graph.unmuteThread", {"root": root}, arguments.uri, "threadMuted")
    note = "That post is gone, so it was taken for the thread's first. If it was not, name another."
    return ThreadMuted(
        action="unmute_thread", unchanged=was is False, uri=root, note=None if post else note
    )


async def _moderation_list(call: Call, uri: str) -> str:
    if not has_purpose(call.network, (await required(call, uri, "list")).value, "moderation"):
        raise invalid("uri", "is not a moderation list, the only kind that mutes or blocks")
    return uri


async def _root(call: Call, post: Record) -> str:
    root = record_uri(call, reply_uri(post.value, "root"), "feed.post")
    return await call.canonical(root) if root else post.uri


async def _send(
    call: Call, method: str, body: dict[str, str], shown: str, flag: str
) -> bool | None:
    """
    Mute or unmute. Returns what the view of `shown` said of `flag` before, if there was one.

    It is sent whatever the view says, since that may lag the last call.
    """
    seen = await standing_if_known(call, shown)
    await call.procedure(method, body)
    return bool(seen.viewer.get(flag)) if seen else None
