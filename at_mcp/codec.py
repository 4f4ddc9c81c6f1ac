"""
JSON that strangers had a hand in, to and from bytes.

Anyone can put half a surrogate pair in a post, or nest a field a thousand deep. msgspec, which is
over twice as fast as `json`, refuses both; yet one post must neither sink a page nor cost someone
else their mention.
"""

import json
import re
from typing import Any

import msgspec

SURROGATE = re.compile("[\ud800-\udfff]")

# Deeper than any chain of parents that we ask for.
_KEPT_DEPTH = 400
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)
# Enough for the largest record, and about a second's work.
_MAX_TOKENS = 2_000_000


def decode(data: bytes) -> Any:
    """What is nested too deep to parse reads as null. Raises `ValueError`."""
    try:
        return _parsed(data)
    except RecursionError:
        return _parsed(_shallow(data))


def encode(value: object) -> bytes:
    """Half a pair becomes `?`, since a strict reader would refuse it even as an escape."""
    try:
        # The hook is for `Text`, since msgspec takes no subclass of `str`.
        return msgspec.json.encode(value, enc_hook=str.__str__)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, enc_hook=str.__str__)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _parsed(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode(errors="replace"))


def _shallow(data: bytes) -> bytes:
    pieces, depth, resume_at = [], 0, 0
    for count, token in enumerate(_TOKEN.finditer(data)):
        if count > _MAX_TOKENS:
            raise ValueError("too deep and too long")
        if token[1]:
            if depth == _KEPT_DEPTH:
                pieces += [data[resume_at : token.start()], b"null"]
                resume_at = len(data)
            depth += 1
        elif token[2]:
            depth -= 1
            if depth == _KEPT_DEPTH:
                resume_at = token.end()
    return b"".join([*pieces, data[resume_at:]])
