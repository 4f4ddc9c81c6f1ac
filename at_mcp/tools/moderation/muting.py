"""Muting words and threads, and muting or blocking everyone on a moderation list."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import adjust_preferences
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Record, check_length
from at_mcp.protocol.syntax import format_time, parse_time
from at_mcp.social.content import reply_uri
from at_mcp.social.lists import LISTS, AccountList, has_purpose
from at_mcp.social.muted_words import TARGETS, MutedWord, mute, muted_words, sanitized, unmute
from at_mcp.social.pages import Page
from at_mcp.toolkit.argument_types import ListUri, PageArguments, PostUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import read_page
from at_mcp.toolkit.receipts import ChangeReceipt, DeletionReceipt, Receipt, RecordReceipt
from at_mcp.tools.shared.editing import (
    NO_SWAP,
    UNDO_WITH_PREVIOUS,
    Matching,
    checked_time,
    existing,
    id_maker,
    readable,
    record_uri,
    require_own,
)
from at_mcp.tools.shared.relations import subject_of, viewer_state_if_known

_LIST_BLOCK = "graph.listblock"


@frozen(kw_only=True)
class ModerationListsArguments(PageArguments):
    kind: Literal["muted", "blocked"]


@Tool.read(text=LISTS.text)
async def get_moderation_lists(
    call: Call, arguments: ModerationListsArguments
) -> Page[AccountList]:
    """The lists whose accounts you mute or block."""
    method = (
        Method.appview("graph.getListMutes")
        if arguments.kind == "muted"
        else Method.appview("graph.getListBlocks")
    )
    return await read_page(call, LISTS, arguments, method, "lists")


@frozen(kw_only=True)
class ModerationListArguments:
    uri: ListUri


@frozen(kw_only=True)
class UnblockArguments:
    uri: Annotated[
        str,
        arg(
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
async def mute_list(call: WriteCall, arguments: ModerationListArguments) -> ListMuted:
    """Privately mute everyone on a moderation list, including those added later."""
    uri = await _moderation_list(call, arguments.uri)
    was = await _send_mute(call, Method.appview("graph.muteActorList"), {"list": uri}, uri, "muted")
    return ListMuted(action="mute_list", unchanged=was is True, uri=uri, list=uri)


@Tool.manage()
async def unmute_list(call: WriteCall, arguments: ModerationListArguments) -> ListMuted:
    """Stop muting the accounts on a list."""
    uri = arguments.uri
    was = await _send_mute(
        call, Method.appview("graph.unmuteActorList"), {"list": uri}, uri, "muted"
    )
    return ListMuted(action="unmute_list", unchanged=was is False, uri=uri, list=uri)


@Tool.manage()
async def block_list(call: WriteCall, arguments: ModerationListArguments) -> ListBlocked:
    """Block everyone on a moderation list, including those added later. The block is public."""
    uri = await _moderation_list(call, arguments.uri)
    block, already = await Matching(call, _LIST_BLOCK, {"subject": uri}).ensure()
    return ListBlocked(
        action="block_list", unchanged=already, uri=block.uri, cid=block.cid, list=uri
    )


@Tool.manage()
async def unblock_list(call: WriteCall, arguments: UnblockArguments) -> ListUnblocked:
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
    if not has_purpose(call.network, (await existing(call, uri, "list")).value, "moderation"):
        raise invalid("uri", "is not a moderation list, the only kind that mutes or blocks")
    return uri


@frozen(kw_only=True)
class WordArguments:
    value: str

    def __attrs_post_init__(self) -> None:
        if not (word := sanitized(self.value)).strip():
            raise invalid("value", "must hold a word, tag or phrase")
        check_length("value", word, graphemes=1000, bytes=10_000)


_DAYS = {"24h": 1, "7d": 7, "30d": 30}


@frozen(kw_only=True)
class MuteWordArguments(WordArguments):
    tags_only: bool = False
    targets: Annotated[list[str] | None, arg("Instead of tags_only: tag, content.")] = None
    duration: Literal["24h", "7d", "30d", "forever"] = "forever"
    expires_at: Annotated[str | None, arg("Instead of duration: an ISO 8601 time.")] = None
    only_non_followed: bool = False

    @property
    def places(self) -> list[str]:
        if self.targets:
            return list(dict.fromkeys(target.strip().lower() for target in self.targets))
        return ["tag"] if self.tags_only else list(TARGETS)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not set(self.places) <= set(TARGETS):
            raise invalid("targets", f"may hold only {' and '.join(TARGETS)}")
        if self.tags_only and "content" in self.places:
            raise invalid("targets", "holds content, which tags_only rules out; give one of them")
        if self.expires_at is not None:
            checked_time("expires_at", self.expires_at)
            if self.duration in _DAYS:
                raise invalid("expires_at", "cannot be given with duration")

    def end(self, now: float) -> str | None:
        if self.duration in _DAYS:
            return format_time(now + _DAYS[self.duration] * 24 * 3600)
        if self.expires_at is None:
            return None
        if parse_time(self.expires_at) <= now:
            raise invalid("expires_at", f"has passed; it is now {format_time(now)}")
        return checked_time("expires_at", self.expires_at)


@frozen(kw_only=True)
class WordMuted(ChangeReceipt[list[MutedWord]]):
    value: str


@frozen(kw_only=True)
class WordUnmuted(WordMuted):
    removed: list[MutedWord]


@Tool.manage()
async def mute_word(call: WriteCall, arguments: MuteWordArguments) -> WordMuted:
    """Mute a word, tag or phrase, or change its mute. The app hides matches; reads here do not."""
    value, now = arguments.value, call.now()
    end = arguments.end(now)
    change = await adjust_preferences(
        call,
        lambda saved: muted_words(saved, now, value),
        lambda saved: mute(
            saved, value, arguments.places, arguments.only_non_followed, end, id_maker(call)
        ),
    )
    undo = UNDO_WITH_PREVIOUS if change.previous else "To undo, call unmute_word."
    return WordMuted.of("mute_word", change, undo, NO_SWAP, value=change.now[0].value)


@Tool.manage()
async def unmute_word(call: WriteCall, arguments: WordArguments) -> WordUnmuted:
    """Stop muting a word, tag or phrase. get_preferences lists them."""
    value, now = arguments.value, call.now()
    change = await adjust_preferences(
        call,
        lambda saved: muted_words(saved, now, value),
        lambda saved: unmute(saved, value, id_maker(call)),
    )
    undo = "To undo, call mute_word with the removed values."
    return WordUnmuted.of(
        "unmute_word", change, undo, NO_SWAP, value=sanitized(value), removed=change.previous
    )


@frozen(kw_only=True)
class MuteThreadArguments:
    uri: PostUri


@frozen(kw_only=True)
class ThreadMuted(Receipt):
    """
    The receipt for muting or unmuting a thread.

    `uri` is the thread's first post, by which a mute is kept.
    """

    uri: str
    note: str | None = None


@Tool.manage(core=True)
async def mute_thread(call: WriteCall, arguments: MuteThreadArguments) -> ThreadMuted:
    """Privately stop notifications from a whole thread, given any post in it."""
    root = await _root(call, await existing(call, arguments.uri, "post"))
    was = await _send_mute(
        call, Method.appview("graph.muteThread"), {"root": root}, arguments.uri, "threadMuted"
    )
    return ThreadMuted(action="mute_thread", unchanged=was is True, uri=root)


@Tool.manage()
async def unmute_thread(call: WriteCall, arguments: MuteThreadArguments) -> ThreadMuted:
    """Get notifications from a thread again, given any post in it."""
    post = await readable(call, arguments.uri)
    root = await _root(call, post) if post else arguments.uri
    was = await _send_mute(
        call, Method.appview("graph.unmuteThread"), {"root": root}, arguments.uri, "threadMuted"
    )
    note = "That post is gone, so it was taken for the thread's first. If it was not, name another."
    return ThreadMuted(
        action="unmute_thread", unchanged=was is False, uri=root, note=None if post else note
    )


async def _root(call: Call, post: Record) -> str:
    root = record_uri(call, reply_uri(post.value, "root"), "feed.post")
    return await call.canonical(root) if root else post.uri


async def _send_mute(
    call: WriteCall, method: Method, body: dict[str, str], shown: str, flag: str
) -> bool | None:
    """
    Mute or unmute. Returns what the view of `shown` said of `flag` before, if there was one.

    It is sent whatever the view says, since that may lag the last call.
    """
    seen = await viewer_state_if_known(call, shown)
    was = bool(seen.viewer.get(flag)) if seen else None
    restoring = f"graph.{'mute' if was else 'unmute'}{method.name.partition('mute')[2]}"
    await call.procedure(method, body, inverse=None if was is None else (restoring, body))
    return was
