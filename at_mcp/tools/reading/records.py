"""Reading a record as its repository holds it."""

from typing import Annotated, Any

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.directory import Presence
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError, Code, Refused
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.social.pages import ROOM
from at_mcp.social.text import Text, fenced_start, identifier, lines, say
from at_mcp.toolkit.argument_types import RecordUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.tools.shared.lookups import found, nothing_at
from at_mcp.util.escaping import json_line

# Some clients cannot parse a result that is nested much deeper.
_MAX_DEPTH = 64
# A PDS asks the AppView for the records of accounts that it does not host. It has only these.
_INDEXED = {
    *("actor.profile", "actor.status", "labeler.service", "notification.declaration"),
    *(
        "feed.generator",
        "feed.like",
        "feed.post",
        "feed.postgate",
        "feed.repost",
        "feed.threadgate",
    ),
    *("graph.block", "graph.follow", "graph.list", "graph.listitem", "graph.starterpack"),
    *("chat.bsky.actor.declaration", "com.germnetwork.declaration"),
}


@frozen(kw_only=True)
class RecordArguments:
    uri: Annotated[RecordUri, arg(any_key=True)]


@frozen
class StoredRecord:
    uri: str
    cid: str
    value: Json


def _record_text(record: StoredRecord, arguments: RecordArguments) -> Text:
    value, left = fenced_start(json_line(record.value), ROOM)
    rest = say('({} more characters; with format: "json", value holds them all)', left)
    return lines(
        say("uri: {} cid: {}", identifier(record.uri), identifier(record.cid)),
        value,
        rest if left else None,
    )


@Tool.read(text=_record_text)
async def get_record(call: Call, arguments: RecordArguments) -> StoredRecord:
    """A record as raw JSON. From an account on another PDS, only this app's kinds of record."""
    if (record := await found(arguments.uri, Repository(call).get(arguments.uri))) is None:
        if await _within_reach(call, AtUri.parse(arguments.uri)):
            raise nothing_at(arguments.uri)
        raise CallError(
            Code.not_served,
            f"{arguments.uri} cannot be read from here: its account is not active on this PDS, "
            "and the AppView keeps no records of that kind.",
            advice="It may well exist.",
            uri=arguments.uri,
        )
    return StoredRecord(record.uri, record.cid, _cut(record.value, _MAX_DEPTH))


async def _within_reach(call: Call, uri: AtUri) -> bool:
    """Whether the record would have been found, were it there."""
    if uri.authority == call.did or call.network.local(uri.collection) in _INDEXED:
        return True
    try:
        answer = await call.query(Method.pds("com.atproto.sync.getRepoStatus"), did=uri.authority)
    except Refused as refusal:
        if Presence.in_refusal(refusal) is None:
            raise
        return False
    return Presence.in_answer(answer) is Presence.active


def _cut(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return "(nested too deep to show)"
    if isinstance(value, list):
        return [_cut(each, depth - 1) for each in value]
    return {key: _cut(each, depth - 1) for key, each in value.items()}
