"""MCP itself, in both its eras, whatever carries the messages. It keeps no sessions."""

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn, get_args

import mcp_types
from attrs import define, evolve, field
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
    jsonrpc,
)
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)
from twisted.logger import Logger

from at_mcp import __version__
from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant, IssuedGrant
from at_mcp.endpoint.instructions import instructions
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Format
from at_mcp.toolkit.catalogue import OutOfScope
from at_mcp.toolkit.invocation import FindIdentity, Toolbox
from at_mcp.toolkit.results import mcp_result
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import excerpt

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
SERVER_INFO = {"name": "at_mcp", "title": "at-mcp", "version": __version__}
CAPABILITIES: Json = {"tools": {}}

# The parameters of each method. `mcp_types.methods` has such a table, but loading it would add a
# fifth to the time that at_mcp-stdio takes to start.
_Methods = dict[str, type[mcp_types.RequestParams]]
_TOOL_METHODS: _Methods = {
    "tools/list": mcp_types.PaginatedRequestParams,
    "tools/call": mcp_types.CallToolRequestParams,
}
_MODERN_METHODS: _Methods = {**_TOOL_METHODS, "server/discover": mcp_types.RequestParams}
_HANDSHAKE_METHODS: _Methods = {
    **_TOOL_METHODS,
    "initialize": mcp_types.InitializeRequestParams,
    "ping": mcp_types.RequestParams,
    "logging/setLevel": mcp_types.SetLevelRequestParams,
}

# What a client may be shown depends on its grant, so no cache may share it.
_CACHE_HINTS = {"ttlMs": 60_000, "cacheScope": "private"}


class RpcError(Exception):
    """
    A JSON-RPC error: the request was at fault, or we were. A tool's failure is a result instead.
    """

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def reply(self, request_id: object = None) -> Json:
        error = {"code": self.code, "message": str(self)}
        data = {} if self.data is None else {"data": self.data}
        return {"jsonrpc": "2.0", "id": request_id, "error": error | data}


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(constant)


_STRICT = json.JSONDecoder(parse_constant=_refuse_constant)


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


def check_modern_version(version: object) -> None:
    if not isinstance(version, str):
        raise RpcError(jsonrpc.INVALID_PARAMS, "The protocol version must be a string.")
    if version not in MODERN_PROTOCOL_VERSIONS:
        known = {"supported": list(MODERN_PROTOCOL_VERSIONS), "requested": version}
        raise RpcError(jsonrpc.UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", known)


@define
class Dispatcher:
    """
    The answerer of JSON-RPC messages, for the HTTP front and the stdio front alike.

    All that it keeps is the requests in flight, so that they can be cancelled.
    """

    _toolbox: Toolbox
    _in_flight: dict[tuple[str, object], list[Caller]] = field(factory=dict, init=False)
    _log = Logger()

    def check_scopes(self, grant: Grant, body: object) -> None:
        """Raises `OutOfScope` if any call in `body` is, before any of a batch has started."""
        for message in body if isinstance(body, list) else [body]:
            match message:
                case {"method": "tools/call", "params": {"name": str(name)}}:
                    if tool := self._toolbox.catalogue.tools.get(name):
                        self._toolbox.catalogue.check_scope(grant, tool)

    async def answer_all(
        self, body: object, find_identity: FindIdentity, new_caller: Callable[[], Caller]
    ) -> Json | list[Json] | None:
        """
        The reply to a message or a batch of them; None if none is due.

        The front must settle each caller that it makes, once it has written the reply or failed to.
        """
        if not isinstance(body, list):
            return await self._answer(body, find_identity, new_caller())
        if not 1 <= len(body) <= MAX_BATCH_MESSAGES or any(map(claimed_version, body)):
            problem = f"A batch holds 1 to {MAX_BATCH_MESSAGES} messages of a handshake revision."
            return RpcError(jsonrpc.INVALID_REQUEST, problem).reply()
        replies = await gather(self._answer(each, find_identity, new_caller()) for each in body)
        return [reply for reply in replies if reply is not None] or None

    async def _answer(
        self, message: object, find_identity: FindIdentity, caller: Caller
    ) -> Json | None:
        request_id = id_of(message)
        try:
            match message:
                case {"jsonrpc": "2.0", "method": str(method), **rest} if "id" not in rest:
                    self._notified(method, rest.get("params"), caller.grant.id)
                    return None
                case {"jsonrpc": "2.0", "method": str(method), **rest} if request_id is not None:
                    params, version = rest.get("params"), claimed_version(message)
                    self._make_cancellable((caller.grant.id, request_id), caller)
                    result = await self._request(method, params, version, find_identity, caller)
                    return {"jsonrpc": "2.0", "id": request_id, "result": result}
                case {"jsonrpc": "2.0", **rest} if "method" not in rest and (
                    "result" in rest or "error" in rest
                ):
                    return None
            raise RpcError(jsonrpc.INVALID_REQUEST, "This is not a JSON-RPC 2.0 request.")
        except RpcError as error:
            return error.reply(request_id)
        except OutOfScope as refusal:
            # Only over stdio, which has no status to refuse with.
            why = {"code": "out_of_scope"}
            return RpcError(jsonrpc.INVALID_PARAMS, str(refusal), why).reply(request_id)
        except Exception:
            self._log.failure("A request failed unexpectedly.")
            caller.settle(False)
            problem = "The server failed. If this was a write, it may have happened."
            return RpcError(jsonrpc.INTERNAL_ERROR, problem).reply(request_id)

    def _make_cancellable(self, request: tuple[str, object], caller: Caller) -> None:
        """Until its answer has left: a client ignores the answer to what it has cancelled."""
        self._in_flight.setdefault(request, []).append(caller)

        def forget(answered: bool) -> bool:
            self._in_flight[request].remove(caller)
            if not self._in_flight[request]:
                del self._in_flight[request]
            return answered

        caller.answered.addCallback(forget)

    def _notified(self, method: str, params: object, grant_id: str) -> None:
        match method, params:
            case "notifications/cancelled", {"requestId": str(request_id) | int(request_id)}:
                for caller in list(self._in_flight.get((grant_id, request_id), ())):
                    caller.leave()

    async def _request(
        self, method: str, params: Any, version: object, find_identity: FindIdentity, caller: Caller
    ) -> Json:
        modern = version is not None
        if modern:
            check_modern_version(version)
        _validate(method, modern, params)
        grant = await self._in_effect(caller.grant, find_identity)
        result: Json
        match method:
            case "initialize":
                asked = params["protocolVersion"]
                agreed = asked if asked in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION
                result = {"protocolVersion": agreed, "serverInfo": SERVER_INFO}
                result |= self._introduction(grant)
            case "server/discover":
                result = {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS)}
                result |= self._introduction(grant)
            case "ping" | "logging/setLevel":
                result = {}
            case "tools/list":
                result = {"tools": self._listing(grant)}
            case "tools/call":
                result = await self._call(
                    params["name"], params.get("arguments"), find_identity, caller
                )
        if not modern:
            return result
        hints = {} if method == "tools/call" else _CACHE_HINTS
        meta = {SERVER_INFO_META_KEY: SERVER_INFO}
        return {**result, **hints, "resultType": "complete", "_meta": meta}

    async def _in_effect(self, grant: Grant, find_identity: FindIdentity) -> Grant:
        """The grant, less its access to messages while the account has them off."""
        if not grant.messages:
            return grant
        settings = self._toolbox.runtime.settings
        # Over stdio the limits are the settings', and to find the account is to log in.
        limits = settings.limits
        if isinstance(grant, IssuedGrant):
            limits = (await find_identity()).account.limits_under(settings)
        return evolve(grant, messages=limits.messages != "off")

    def _format(self, grant: Grant) -> Format:
        return grant.format or self._toolbox.runtime.settings.format

    def _introduction(self, grant: Grant) -> Json:
        settings, catalogue = self._toolbox.runtime.settings, self._toolbox.catalogue
        told = instructions(catalogue, settings.network, grant, grant.tools or settings.tools)
        return {"capabilities": CAPABILITIES, "instructions": told}

    def _listing(self, grant: Grant) -> list[Json]:
        settings, catalogue = self._toolbox.runtime.settings, self._toolbox.catalogue
        names = grant.tools or settings.tools
        return catalogue.listing(
            settings.network, grant, self._format(grant), names, settings.media_dir
        )

    async def _call(
        self, name: str, given: object, find_identity: FindIdentity, caller: Caller
    ) -> Json:
        if (tool := self._toolbox.catalogue.tools.get(name)) is None:
            raise RpcError(jsonrpc.INVALID_PARAMS, f"Unknown tool: {excerpt(name)}")
        if tool.read_only and isinstance(given, dict):
            given, format = _take_format(given, self._format(caller.grant))
            caller.grant = evolve(caller.grant, format=format)
        outcome = await self._toolbox.invoke(tool, given, find_identity, caller)
        return mcp_result(outcome)


def _take_format(given: Json, granted: Format) -> tuple[Json, Format]:
    """
    A read's own arguments, and the format that its unlisted `format` argument leads to.

    That never removes structure: a client that was shown an output schema rejects a result that
    has none.
    """
    asked: Any = given.get("format") or ""
    if isinstance(asked, str):
        asked = asked.strip().lower() or granted
    if asked not in get_args(Format):
        return given, granted
    own = {name: value for name, value in given.items() if name != "format"}
    return own, granted if granted == "json" else asked


def _validate(method: str, modern: bool, params: object) -> None:
    if not isinstance(params, dict | None):
        raise RpcError(jsonrpc.INVALID_PARAMS, "params must be an object.")
    if (shape := (_MODERN_METHODS if modern else _HANDSHAKE_METHODS).get(method)) is None:
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"Method not found: {excerpt(method)}")
    # A tool's arguments are its own to judge, more leniently and with better words.
    envelope = {name: each for name, each in (params or {}).items() if name != "arguments"}
    try:
        shape.model_validate(envelope, by_name=False)
        if modern:
            claimed = envelope["_meta"].get(CLIENT_CAPABILITIES_META_KEY)
            mcp_types.ClientCapabilities.model_validate(claimed, by_name=False)
    except ValueError:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"Invalid params for {method}.") from None
