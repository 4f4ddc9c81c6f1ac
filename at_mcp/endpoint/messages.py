"""JSON-RPC messages: their limits, reading one, and refusing one."""

import json
import re
from typing import Any, NoReturn

from mcp_types import PROTOCOL_VERSION_META_KEY, jsonrpc

from at_mcp.syntax import Json

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_BATCH_MESSAGES = 50
# Parsing more would hold up every account. No commit that a PDS takes has room for as many.
MAX_VALUES = 1_000_000
TOO_LARGE = (
    f"A request may be {MAX_MESSAGE_BYTES // 2**20} MB. Give large pictures by path, not as data."
)

# Of a message that is not parsed, this much of each end is searched for its id.
END_BYTES = 1024
# Clients write a request's id before its params or after them, beside its other plain members.
_MEMBER = rb'\s*"\w+"\s*:\s*"[^"]*"\s*'
_ID = rb'\s*"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[ !#-\[\]-~]*")\s*'
_ID_FIRST = re.compile(rb"\s*\{(?:%b,)*%b[,}]" % (_MEMBER, _ID))
_ID_LAST = re.compile(rb",%b(?:,%b)*\}\s*\Z" % (_ID, _MEMBER))


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def reply(self, request_id: object = None) -> Json:
        error = {"code": self.code, "message": str(self)}
        data = {} if self.data is None else {"data": self.data}
        return {"jsonrpc": "2.0", "id": request_id, "error": error | data}


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT = json.JSONDecoder(parse_constant=_refuse)


def decode(body: bytes) -> Any:
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise RpcError(jsonrpc.INVALID_REQUEST, f"A request may hold {MAX_VALUES:,} values.")
    try:
        return _STRICT.decode(body.decode("utf-8-sig", "surrogatepass"))
    except (ValueError, RecursionError):
        raise RpcError(jsonrpc.PARSE_ERROR, "The message is not JSON, or nests too deep.") from None


def id_of(message: object) -> str | int | None:
    found = message.get("id") if isinstance(message, dict) else None
    return found if type(found) in (str, int) else None


def id_in_unparsed(line: bytes) -> object:
    """Of a request that cannot be parsed. Refused without it, its client would wait for ever."""
    found = _ID_FIRST.match(line[:END_BYTES]) or _ID_LAST.search(line[-END_BYTES:])
    return found and json.loads(found[1])


def claimed_version(message: object) -> object:
    """The revision in a message's `_meta`, which only the stateless era puts there."""
    match message:
        case {"params": {"_meta": dict(meta)}}:
            return meta.get(PROTOCOL_VERSION_META_KEY)
    return None
