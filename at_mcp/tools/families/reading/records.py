"""Reading a record as its repository holds it."""

from typing import Annotated, Any

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.quoting import json_line
from at_mcp.syntax import Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import RecordUri, about
from at_mcp.tools.reading.lookups import found, nothing_at
from at_mcp.views.pages import ROOM
from at_mcp.views.text import Text, fenced_start, identifier, lines, say

# Some clients cannot parse a result that is nested much deeper.
_MAX_DEPTH = 64


@frozen(kw_only=True)
class RecordArguments:
    uri: Annotated[RecordUri, about(any_key=True)]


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
    """Anyone's record of any kind, as raw JSON. For what the other reads do not show."""
    if (record := await found(arguments.uri, Repository(call).get(arguments.uri))) is None:
        raise nothing_at(arguments.uri)
    return StoredRecord(record.uri, record.cid, _cut(record.value, _MAX_DEPTH))


def _cut(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return "(nested too deep to show)"
    if isinstance(value, list):
        return [_cut(each, depth - 1) for each in value]
    return {key: _cut(each, depth - 1) for key, each in value.items()}
