"""
Text for a model, in which nobody else's words can pass for ours.

Only the functions here make a `Text`. Our own words enter as the literal template of `say`.
Any plain string that reaches `say`, `join` or `lines` is taken to be someone else's, and is
quoted; so forgetting to quote something is safe.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import LiteralString
from urllib.parse import quote as percent_encode

from at_mcp.util.escaping import defuse, excerpt, quote

_IDENTIFIER = re.compile(r"[a-zA-Z0-9!][a-zA-Z0-9._:/%~+=!#-]*")
_SECONDS = re.compile(r"(?<=T\d\d:\d\d):\d\d(?:\.\d+)?")
_USUAL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", re.ASCII)
_ADDRESS_PUNCTUATION = "%/:?#@!$&*+,;=~"
_PLAIN_ADDRESS = re.compile(f"[-._a-zA-Z0-9{_ADDRESS_PUNCTUATION}]*")
_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


class Text(str):
    """Rendered text. Every `str` operation on it gives back a plain, untrusted `str`."""

    __slots__ = ()

    def __new__(cls, *_: object) -> "Text":
        raise TypeError("only the renderers make a Text")


Value = Text | str | int

_made: Callable[[str], Text] = partial(str.__new__, Text)


def _shown(value: Value) -> str:
    if isinstance(value, Text):
        return value
    return str(value) if isinstance(value, int) else quote(str(value))


def say(template: LiteralString, *values: Value) -> Text:
    """Our words, with each `{}` filled by a value. A test holds `template` to a literal."""
    # `str.format` takes over twice as long with a subclass, and a page says hundreds of things.
    pieces, place = [*_pieces(template)], 1
    if len(pieces) != 2 * len(values) + 1:
        raise ValueError(f"{len(values)} values do not fill {template!r}")
    for value in values:
        pieces[place] = value if type(value) is Text else _shown(value)
        place += 2
    return _made("".join(pieces))


@cache
def _pieces(template: str) -> list[str]:
    return re.split("({})", template)


def join(separator: LiteralString, values: Iterable[Value | None]) -> Text:
    """The values that are neither None nor empty, with our `separator` between them."""
    shown = [
        value if type(value) is Text else _shown(value) for value in values if value or value == 0
    ]
    return _made(separator.join(shown))


def lines(*values: Value | None) -> Text:
    return join("\n", values)


def indented(text: Text, levels: int = 1) -> Text:
    margin = "  " * levels
    return _made(margin + _shown(text).replace("\n", "\n" + margin))


def fenced(body: str) -> Text:
    """A post's text: every line of it, however it was broken, after `> `."""
    if body.isprintable():
        return _made("> " + body)
    return _made("> " + defuse(_LINE_BREAK.sub("\n> ", body)))


def identifier(value: str) -> Text:
    """A handle, DID, URI, label or cursor: bare if it is nothing else, otherwise quoted."""
    return _made(value if _IDENTIFIER.fullmatch(value) else quote(value))


def minute(time: str) -> Text:
    """An ISO 8601 time without its seconds."""
    if _USUAL_TIME.fullmatch(time):
        return _made(time[:16] + "Z")
    return identifier(_SECONDS.sub("", time, count=1))


def time_text(time: str, compact: bool) -> Text:
    return minute(time) if compact else identifier(time)


def address(url: str) -> Text:
    """A web address, encoded so that it cannot end a line, a quote or a bracket."""
    if _PLAIN_ADDRESS.fullmatch(url):
        return _made(url)
    return _made(percent_encode(url, safe=_ADDRESS_PUNCTUATION, errors="replace"))


def shortened(words: str, limit: int) -> Text:
    """Someone's words, quoted, with an ellipsis outside the quotes if there were more."""
    return _made(excerpt(words, limit))


def counted(count: int | None, one: LiteralString, many: LiteralString) -> Text | None:
    """`3 likes`; nothing for none."""
    return _made(f"{count:d} {one if count == 1 else many}") if count else None


def fenced_start(body: str, limit: int) -> tuple[Text, int]:
    """As much of a post's text as fits in `limit` once fenced, and how much of it is left."""
    kept = min(len(body), limit)
    while len(text := fenced(body[:kept])) > limit:
        kept = kept * limit // len(text)
    return text, len(body) - kept


def clipped(text: Text, limit: int) -> Text:
    """`text` within `limit`, by leaving out its longest lines. No line is ever cut open."""
    if len(text) <= limit:
        return text
    note = "(lines too long to show are left out)"
    rows = _shown(text).split("\n")
    room, kept = limit - len(note), set()
    for number in sorted(range(len(rows)), key=lambda number: len(rows[number])):
        if (room := room - len(rows[number]) - 1) < 0:
            break
        kept.add(number)
    return _made("\n".join([*(rows[number] for number in sorted(kept)), note]))
