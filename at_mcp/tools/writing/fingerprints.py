"""
A call's fingerprint: a digest of what it asks to have posted, by which a repeat is known.

The journal keeps fingerprints across upgrades, so a call's fingerprint may never change. The
names spelt out here are fixed. Any other argument counts only in a call that gives it a value.
"""

import hashlib
import json
from typing import Any

import msgspec
from attrs import fields

from at_mcp.syntax import Json
from at_mcp.tools.writing.parts import ReadyPart

# Each counts below under a fixed name, except the key, which the journal keeps for itself.
_OF_A_CALL = {"posts", "uri", "reply_to", "reply_rule", "idempotency_key"}
_OF_A_PART = {"text", "shorten_links", "langs", "labels", "quote", "quotes", "link", "images"}
_OF_A_LINK = {"url", "title", "description", "thumb"}
_OF_A_PICTURE = {"data", "path", "mime_type", "mimeType", "alt"}


def fingerprint(
    arguments: object, parts: list[ReadyPart], reply_to: str | None, reply_rule: list[str] | None
) -> str:
    asked = {
        "posts": [_part(part) for part in parts],
        "reply_to": reply_to,
        "reply_rule": reply_rule,
        **_others("arguments", arguments, _OF_A_CALL | _OF_A_PART),
    }
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()


def _part(ready: ReadyPart) -> Json:
    """A picture is its bytes, however they came."""
    part, link = ready.given, ready.given.link
    asked = {
        "text": part.text,
        "shorten_links": bool(part.shorten_links),
        "langs": part.languages,
        "labels": part.labels or [],
        "quote": part.quote,
        "quotes": part.quotes,
        "link": link and [link.address, link.title, link.description],
        "alts": [image.alt for image in part.images or ()],
        "pictures": [picture.digest for picture in ready.pictures],
        **_others("part", part, _OF_A_CALL | _OF_A_PART),
        **_others("link", link, _OF_A_LINK),
        **_others("thumb", link and link.thumb, _OF_A_PICTURE),
    }
    for n, image in enumerate(part.images or ()):
        asked |= _others(f"images[{n}]", image, _OF_A_PICTURE)
    return asked


def _others(place: str, given: Any, fixed: set[str]) -> Json:
    """Models fill in `false` or `[]` for what they mean to leave out, so that is no value."""
    others = {}
    for each in () if given is None else fields(type(given)):
        value, default = getattr(given, each.name), each.default
        if hasattr(default, "factory"):
            default = default.factory()
        if each.name not in fixed and value != default and (value or default):
            others[f"{place}.{each.name}"] = msgspec.to_builtins(value)
    return others
