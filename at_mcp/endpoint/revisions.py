"""
Which era of MCP an HTTP request is of, and whether its headers agree with its body.

`mcp.shared.inbound` judges the same, but to import it loads the SDK's whole web stack.
"""

import re
from base64 import b64encode

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY, jsonrpc
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from twisted.web.server import Request

from at_mcp.endpoint.admission import header_values
from at_mcp.endpoint.dispatch import RpcError, check_modern_version, claimed_version
from at_mcp.protocol.syntax import Json

_VERSION, _METHOD, _NAME = _HEADERS = "mcp-protocol-version", "mcp-method", "mcp-name"
_ENVELOPE = PROTOCOL_VERSION_META_KEY, CLIENT_CAPABILITIES_META_KEY
# The parameter that each of these methods repeats in the name's header.
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_ENCODED = re.compile(r"=\?base64\?.*\?=")


def check_revision(request: Request, message: object) -> bool:
    """Whether the request is of the stateless era. Raises `RpcError` if it breaks its rules."""
    given = {name: values for name in _HEADERS if (values := header_values(request, name))}
    headers = {name: values[-1] for name, values in given.items()}
    version = headers.get(_VERSION)
    if claimed_version(message) is None and version in (None, *HANDSHAKE_PROTOCOL_VERSIONS):
        return False
    if not isinstance(message, dict) or not isinstance(message.get("method"), str):
        raise RpcError(jsonrpc.INVALID_REQUEST, "This is not one JSON-RPC 2.0 request.")
    for name, values in given.items():
        if len(values) > 1:
            raise RpcError(jsonrpc.HEADER_MISMATCH, f"{name} was sent twice.")
    if "id" in message:
        _check_agreement(headers, message)
    if version is not None:
        check_modern_version(version)
    return True


def _check_agreement(headers: dict[str, str], request: Json) -> None:
    match request:
        case {"params": {"_meta": dict(meta)} as params} if meta.keys() >= {*_ENVELOPE}:
            pass
        case _:
            problem = f"params._meta must be an object with {' and '.join(_ENVELOPE)}."
            raise RpcError(jsonrpc.INVALID_PARAMS, problem)
    expected = {_VERSION: [meta[PROTOCOL_VERSION_META_KEY]], _METHOD: [request["method"]]}
    if (key := _NAMED_BY.get(request["method"])) and (name := params.get(key)) is not None:
        expected[_NAME] = _spellings(name) if isinstance(name, str) else []
    for header, values in expected.items():
        if header not in headers or headers[header] not in values:
            raise RpcError(jsonrpc.HEADER_MISMATCH, f"{header} does not match the request's body.")


def _spellings(name: str) -> list[str]:
    """A header may carry any name in base64, and must if the name looks like that already."""
    encoded = f"=?base64?{b64encode(name.encode(errors='surrogatepass')).decode()}?="
    return [encoded] if _ENCODED.fullmatch(name) else [name, encoded]
