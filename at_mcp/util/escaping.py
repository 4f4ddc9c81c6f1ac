"""Keeping other people's text from acting on whatever shows it."""

import json
import re

# Of an argument that a result gives back in a field, as it was sent.
MAX_ECHOED = 200
_MAX_CACHED = 10_000

# Characters that end a line, drive a terminal, reorder text or hide it, and halves of
# surrogate pairs. Joiners and variation selectors stay: emoji and many scripts need them.
_ACTIVE = (
    "\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"
)
_LOOKS_LIKE_A_QUOTE = (
    "\u02ba\u02dd\u02ee\u02f6\u05f2\u05f4\u1cd3\u201c-\u201f\u2033\u2036\u275d\u275e\u2e42"
    "\u3003\u301d-\u301f\uff02\U0001f676-\U0001f678"
)
_ACTIVE_CHARACTER = re.compile(f"[{_ACTIVE}]")
_UNSAFE_IN_QUOTES = re.compile(f'[{_ACTIVE}{_LOOKS_LIKE_A_QUOTE}"\\\\\n]')
_UNSAFE_RUN = re.compile(f"[{_ACTIVE}{_LOOKS_LIKE_A_QUOTE}]+")


class _Escapes(dict[int, str | int]):
    """A table for `str.translate`, which is ten times as fast as a call for each match."""

    def __init__(self, unsafe: re.Pattern[str]) -> None:
        self._unsafe = unsafe

    def __missing__(self, code: int) -> str | int:
        if len(self) > _MAX_CACHED:
            self.clear()
        self[code] = code
        if self._unsafe.match(chr(code)):
            self[code] = json.dumps(chr(code))[1:-1].replace("\x7f", "\\u007f")
        return self[code]

    def apply(self, text: str) -> str:
        return text.translate(self) if self._unsafe.search(text) else text


_DEFUSING, _QUOTING = _Escapes(_ACTIVE_CHARACTER), _Escapes(_UNSAFE_IN_QUOTES)


def defuse(text: str) -> str:
    """`text` with every active character but the line feed written as a JSON escape."""
    # No active character is printable, and asking that is far quicker than searching.
    return text if text.isprintable() else _DEFUSING.apply(text)


def quote(text: str) -> str:
    """`text` as one JSON string on one line, which nothing inside can seem to close."""
    return f'"{_QUOTING.apply(text)}"'


def count_unsafe(text: str) -> int:
    """How many of its characters are active, or look like a quotation mark."""
    return len(text) - len(_UNSAFE_RUN.sub("", text))


def excerpt(text: str, limit: int = 120) -> str:
    """The start of `text`, quoted, for a message that must stay short."""
    return quote(text[:limit]) + ("…" if len(text) > limit else "")


def json_line(value: object) -> str:
    """Compact JSON that is safe to show as it is."""
    return defuse(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
