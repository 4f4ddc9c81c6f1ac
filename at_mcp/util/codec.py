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

# The hook is for `Text`, since msgspec takes no subclass of `str`.
_ENCODER = msgspec.json.Encoder(enc_hook=str.__str__)

# Deeper than any chain of parents that we ask for.
_KEPT_DEPTH = 400
_BRACKET = re.compile(rb"[\[\]]")
_SQUARED = bytes.maketrans(b"{}", b"[]")
_STRIDE = 256
# Of those near that depth: enough for the largest record, and about half a second's work.
_MAX_BRACKETS = 2_000_000


def decode(data: bytes) -> Any:
    """What is nested too deep to parse reads as null. Raises `ValueError`."""
    try:
        return _parsed(data)
    except RecursionError:
        return _parsed(_shallow(data))


def encode(value: object) -> bytes:
    """Half a pair becomes `?`, since a strict reader would refuse it even as an escape."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, enc_hook=str.__str__)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _parsed(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode(errors="replace"))


def _shallow(data: bytes) -> bytes:
    outline = _outline(data)
    pieces, depth, resume_at, examined = [], 0, 0, 0
    for start in range(0, len(data), _STRIDE):
        stretch = outline[start : start + _STRIDE]
        opened, closed = stretch.count(b"["), stretch.count(b"]")
        if depth + opened <= _KEPT_DEPTH or depth - closed > _KEPT_DEPTH:
            depth += opened - closed
            continue
        if (examined := examined + opened + closed) > _MAX_BRACKETS:
            raise ValueError("too deep and too long")
        for bracket in _BRACKET.finditer(stretch):
            if bracket[0] == b"[":
                if depth == _KEPT_DEPTH:
                    pieces += [data[resume_at : start + bracket.start()], b"null"]
                    resume_at = len(data)
                depth += 1
            else:
                depth -= 1
                if depth == _KEPT_DEPTH:
                    resume_at = start + bracket.end()
    return b"".join([*pieces, data[resume_at:]])


def _outline(data: bytes) -> bytes:
    """As long as `data`, with every string blanked and every bracket square."""
    for quiet in (b"\\\\", b'\\"', b'""'):
        data = data.replace(quiet, b"  ")
    parts = data.translate(_SQUARED).split(b'"')
    parts[1::2] = map(bytes, map(len, parts[1::2]))
    return b" ".join(parts)
