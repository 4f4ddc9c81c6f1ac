"""A post's extra tags: those that its record carries and its text does not show."""

import re

from at_mcp.errors import invalid
from at_mcp.protocol.records import check_length
from at_mcp.util.escaping import excerpt

MAX_TAGS = 8
_SIGNS = "#\N{FULLWIDTH NUMBER SIGN}"
_BETWEEN = re.compile(rf",|\s(?=[{_SIGNS}])")


def extra_tags(given: list[str] | None, text: str, argument: str) -> list[str]:
    """Each once, without its sign, and less those that `text` holds."""
    if not given:
        return []
    written = {word[1:].rstrip(".,:;!?") for word in text.lower().split() if word[0] in _SIGNS}
    tags: dict[str, str] = {}
    for piece in _BETWEEN.split(",".join(given)):
        tag = piece.strip().lstrip(_SIGNS).strip()
        if tag and tag.lower() not in written:
            tags.setdefault(tag.lower(), tag)
    if len(tags) > MAX_TAGS:
        raise invalid(argument, f"may be {MAX_TAGS} at most")
    for tag in tags.values():
        check_length(argument, tag, 64, 640)
        if len(tag.split()) > 1:
            raise invalid(argument, f"takes single words, not {excerpt(tag)}")
    return list(tags.values())
