"""The records that a new post answers or quotes, read before anything is reserved."""

from typing import Any

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError, Code, Refused, Unreadable, UpstreamError, invalid
from at_mcp.records.cids import is_cid
from at_mcp.records.gates import quotes_word
from at_mcp.records.posts import POSTGATE, THREADGATE, Gate
from at_mcp.records.writes import Record
from at_mcp.syntax import AtUri, Json
from at_mcp.tools.writing.editing import is_own, record_uri
from at_mcp.tools.writing.standing import standing_if_known
from at_mcp.waiting import gather

_REFUSALS = (Code.upstream_rejected, Code.upstream_not_implemented)


@frozen
class _Seen:
    record: Record
    # What the AppView lets this account do with it; None if the AppView did not show it.
    viewer: Json | None


async def reply_references(call: Call, uri: str) -> Json:
    """The `reply` field of an answer to `uri`, if the account may answer it."""
    parent = await _look(call, uri)
    root = await _root(call, parent.record)
    if parent.viewer is None:
        blocked, closed = await gather([_blocked(call, uri), _replies_off(call, root["uri"])])
    else:
        blocked, closed = False, bool(parent.viewer.get("replyDisabled"))
    if blocked:
        raise CallError(Code.reply_disabled, "A block stands between you and its author.", uri=uri)
    if closed:
        reason = "The thread's author has limited who may reply, and you may not."
        raise CallError(Code.reply_disabled, reason, uri=uri)
    return {"root": root, "parent": parent.record.reference}


async def quote_reference(call: Call, uri: str, argument: str) -> Json:
    """A quote that no reader would be shown is refused."""
    quoted = await _look(call, uri)
    if quoted.viewer is None:
        blocked, closed = await gather([_blocked(call, uri), _quotes_off(call, uri)])
    else:
        blocked, closed = False, bool(quoted.viewer.get("embeddingDisabled"))
    if blocked:
        raise invalid(argument, "cannot be quoted: a block stands between you and its author")
    if closed:
        raise invalid(argument, "is a post whose author has turned quoting off")
    return quoted.record.reference


async def read_record(call: Call, uri: str) -> Record:
    """An outage keeps its own code, since it says nothing of the record."""
    try:
        record = await Repository(call).get(uri)
    except Unreadable as problem:
        raise _unreadable(uri, "unusable_answer", problem.reason) from None
    except Refused as refusal:
        if refusal.code not in _REFUSALS:
            raise
        said = {name: refusal.details.get(name) for name in ("service_error", "upstream_message")}
        raise _unreadable(uri, "refused", refusal.reason, **said) from None
    if record is None:
        raise _unreadable(uri, "not_found", "It was deleted, or never existed.")
    return Record(uri, record.cid, record.value)


async def _look(call: Call, uri: str) -> _Seen:
    """One request, unless the record is too new for the AppView or is not a post."""
    if record_uri(call, uri, "feed.post"):
        try:
            views = (await call.query("feed.getPosts", uris=[uri])).get("posts")
        except Refused as refusal:
            if refusal.code not in _REFUSALS:
                raise
            views = None
        match views:
            case [{"cid": str(cid), "record": dict(value), **view}]:
                viewer = view.get("viewer")
                return _Seen(Record(uri, cid, value), viewer if isinstance(viewer, dict) else {})
    return _Seen(await read_record(call, uri), None)


async def _root(call: Call, parent: Record) -> Json:
    match parent.value.get("reply"):
        case None:
            return parent.reference
        case {"root": {"uri": str(uri), "cid": str(cid)}} if is_cid(cid):
            try:
                root = AtUri.parse(uri)
            except ValueError:
                root = None
            if root is not None and root.key:
                return {"uri": await call.canonical(root), "cid": cid}
    raise _unreadable(parent.uri, "unusable_answer", "It names its thread in a malformed way.")


async def _blocked(call: Call, uri: str) -> bool:
    """The AppView leaves out a post across a block, just as it does one that it has not seen."""
    author = AtUri.parse(uri).authority
    seen = None if author == call.did else await standing_if_known(call, author)
    return seen is not None and seen.blocked


async def _replies_off(call: Call, root: str) -> bool:
    """Whether no one may reply. Only the AppView can weigh any finer rule."""
    return await _rules(call, THREADGATE, root) == []


async def _quotes_off(call: Call, uri: str) -> bool:
    return quotes_word(call.network, await _rules(call, POSTGATE, uri)) == "disabled"


async def _rules(call: Call, gate: Gate, post: str) -> object:
    """Those that bind this account, if they can be read. A gate never binds its own author."""
    if not record_uri(call, post, "feed.post") or is_own(call, post, "feed.post"):
        return None
    try:
        record = await Repository(call).get(gate.uri(call.network, post))
    except UpstreamError:
        return None
    return record.value.get(gate.rules) if record else None


def _unreadable(uri: str, cause: str, why: str, **details: Any) -> CallError:
    reason = f"The record at {uri} could not be read. {why}"
    return CallError(Code.referenced_record_unreadable, reason, uri=uri, cause=cause, **details)
