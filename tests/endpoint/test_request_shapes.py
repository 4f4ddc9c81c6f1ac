"""The dispatcher judges a request as the protocol's own table of methods does."""

from itertools import product

import pytest
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY, jsonrpc
from mcp_types.methods import validate_client_request
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from at_mcp.endpoint.dispatch import RpcError, _validate

METHODS = ("initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "tools/call")
CLIENT = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
PARAMS = [
    *({}, {"cursor": "a"}, {"cursor": 5}, {"name": "post"}, {"name": 5}),
    *({"level": "debug"}, {"level": "loud"}, {"protocolVersion": "1"}),
    *(CLIENT | {key: "1"} for key in ("protocolVersion", "protocol_version")),
]
CLAIM = {PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION}
METAS = [
    *(None, {"progressToken": 1}, {"progressToken": []}, CLAIM),
    *(CLAIM | {CLIENT_CAPABILITIES_META_KEY: each} for each in ({}, {"roots": {}}, 5, None)),
]


def verdict(validate, *arguments):
    try:
        validate(*arguments)
    except RpcError as error:
        return error.code
    except KeyError:
        return jsonrpc.METHOD_NOT_FOUND
    except ValueError:
        return jsonrpc.INVALID_PARAMS
    return None


@pytest.mark.parametrize("method", [*METHODS, "nonsense"])
def test_a_request_is_judged_as_the_protocol_s_table_would(method):
    for params, meta in product(PARAMS, METAS):
        params = params | ({"_meta": meta} if meta else {})
        modern = PROTOCOL_VERSION_META_KEY in (meta or {})
        version = LATEST_MODERN_VERSION if modern else LATEST_HANDSHAKE_VERSION

        expected = verdict(validate_client_request, method, version, params)

        assert verdict(_validate, method, modern, params) == expected, params
