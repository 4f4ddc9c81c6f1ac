"""Content identifiers, computed here so that records can name each other before they exist."""

import hashlib
from base64 import b64decode
from typing import Any

import libipld

from at_mcp.syntax import Json

# Version 1, DAG-CBOR, then a 32-byte SHA-256 multihash.
_PREFIX = b"\x01\x71\x12\x20"


def record_cid(record: Json) -> str:
    encoded = libipld.encode_dag_cbor(_with_links(record))
    return libipld.encode_cid(_PREFIX + hashlib.sha256(encoded).digest())


def is_cid(text: str) -> bool:
    """Whether a PDS takes `text` as a CID, which it does only in the usual spelling."""
    try:
        return libipld.encode_cid(text) == text
    except ValueError:
        return False


def _with_links(value: Any) -> Any:
    """libipld writes a link wherever it finds a CID's bytes."""
    if isinstance(value, list):
        return [_with_links(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$link"}:
        return libipld.decode_multibase(value["$link"])[1]
    if value.keys() == {"$bytes"}:
        return b64decode(value["$bytes"] + "==")
    return {key: _with_links(item) for key, item in value.items()}
