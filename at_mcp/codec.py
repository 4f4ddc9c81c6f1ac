"""
JSON as bytes, on the paths where its cost counts.

msgspec is several times as fast as `json`, but refuses half a surrogate pair. Anyone can put one
in a post, and that must neither sink a page nor cost someone their mention.
"""

import json
import re
from typing import Any

import msgspec

SURROGATE = re.compile("[\ud800-\udfff]")


def decode(data: bytes) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode(errors="replace"))


def encode(value: object) -> bytes:
    """Half a pair becomes `?`, since a strict reader would refuse it even as an escape."""
    try:
        # The hook is for `Text`, since msgspec takes no subclass of `str`.
        return msgspec.json.encode(value, enc_hook=str.__str__)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, enc_hook=str.__str__)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
