"""Limits on text, counted as a PDS counts them."""

import regex

from at_mcp.errors import Code, invalid

_GRAPHEME = regex.compile(r"\X")
_FLAG = regex.compile(r"\p{Regional_Indicator}{2}")
# Before the combining marks, only a line's end is more than one character.
_MAY_JOIN = regex.compile("[^\x00-\u02ff]")
# Counting more characters than this would hold up every other call.
_MAX_COUNTED = 500_000


def count_graphemes(text: str) -> int:
    if text.isascii() or not _MAY_JOIN.search(text):
        return len(text) - text.count("\r\n")
    # A flag joins its neighbours as a letter does, and `\X` is quadratic in a run of flags.
    return len(_GRAPHEME.findall(_FLAG.sub("a", text)))


def excess(text: str, graphemes: int | None = None, bytes: int | None = None) -> str | None:
    """By how much `text` is over a limit, as the rest of a sentence; None if it fits."""
    countable = bytes is None or len(text) <= max(bytes, _MAX_COUNTED)
    if graphemes is not None and len(text) > graphemes and countable:
        count = count_graphemes(text)
        if count > graphemes:
            return f"has {count} graphemes, {count - graphemes} over the limit of {graphemes}"
    if bytes is not None and (size := len(text.encode())) > bytes:
        return f"has {size} bytes of UTF-8, {size - bytes} over the limit of {bytes}"
    return None


def check_length(
    argument: str,
    text: str | None,
    graphemes: int | None = None,
    bytes: int | None = None,
    code: Code = Code.invalid_arguments,
) -> None:
    """Refuse `argument` if its text is over a lexicon's `maxGraphemes` or `maxLength`."""
    if text is not None and (problem := excess(text, graphemes, bytes)):
        raise invalid(argument, problem, code)
