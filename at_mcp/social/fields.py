"""
Reading the fields of a service's JSON, much of which strangers wrote, at a bounded cost.

A value of the wrong type reads as absent, so a summary always matches its schema.

Nearly every view keeps to that by itself. One that does not, such as thousands of empty objects
or characters that each need an escape, is summarised from an abridged copy, and says so.
"""

import re
from collections.abc import Callable, Iterator
from functools import wraps
from sys import maxsize
from typing import Any, Concatenate, ParamSpec, TypeVar

from attrs import define, evolve
from msgspec import UNSET, UnsetType

from at_mcp.errors import Unreadable
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.text import Text, address, say
from at_mcp.util import codec
from at_mcp.util.codec import SURROGATE
from at_mcp.util.escaping import count_unsafe

P = ParamSpec("P")
T = TypeVar("T")

_FACTOR = 4
# The rest of the 4 KB is for what is added later: moderation notes, or an event's own fields.
_SPARE = 3000

_STRING = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_REFERENCE = re.compile(f'(?:uri|did)":{_STRING}')
_ADDRESS = re.compile(f'(?:url|link|website)":{_STRING}')
_INERT = bytes(range(127)).translate(None, b"\\,")
_NOT_PUNCTUATION = bytes(range(256)).translate(None, b"{,")
# The most that showing adds: to a character as an escape, and to an entry of a list as words.
_ESCAPE, _ENTRY = 10, 12


def string(source: Json, key: str) -> str | None:
    value = source.get(key)
    if type(value) is not str:
        return None
    return value if value.isascii() or value.isprintable() else SURROGATE.sub("\ufffd", value)


def required(source: Json, key: str) -> str:
    """A string without which the item means nothing."""
    if not (value := string(source, key)):
        raise Unreadable
    return value


def number(source: Json, key: str) -> int | None:
    value = source.get(key)
    return value if type(value) is int else None


def flag(source: Json, key: str) -> bool | None:
    value = source.get(key)
    return value if type(value) is bool else None


def child(source: Json, key: str) -> Json:
    """The object under `key`, or an empty one."""
    value = source.get(key)
    return value if type(value) is dict else {}


def children(source: Json, key: str) -> list[Json]:
    values = source.get(key)
    return (
        [each for each in values if type(each) is dict] if values and type(values) is list else []
    )


def strings(source: Json, key: str) -> list[str]:
    values = source.get(key)
    if type(values) is not list:
        return []
    return [
        each if each.isascii() else SURROGATE.sub("\ufffd", each)
        for each in values
        if type(each) is str
    ]


def said(value: T | None) -> T | UnsetType:
    """Leave out what the service did not say, which is not the same as no."""
    return UNSET if value is None else value


def entries(holder: object, field: str, key: str) -> list[Json]:
    """The objects in a list that have a string at `key`. Any client may have written it."""
    items = holder.get(field) if isinstance(holder, dict) else None
    return [
        each
        for each in (items if isinstance(items, list) else ())
        if isinstance(each, dict) and isinstance(each.get(key), str)
    ]


def kind_of(network: Network, source: Json) -> str:
    """An object's `$type` without the network's namespace, as in `embed.images#view`."""
    return network.local(string(source, "$type") or "").removesuffix("#main")


def bounded(
    summarise: Callable[Concatenate[Network, Json, P], T],
) -> Callable[Concatenate[Network, Json, P], T]:
    """For a function whose summary has the field `abridged`. Raises `Unreadable` if none fits."""

    @wraps(summarise)
    def within(network: Network, view: Json, /, *more: P.args, **named: P.kwargs) -> T:
        try:
            source, readable = codec.encode(view), True
        except RecursionError:
            source, readable = codec.encode(_Abridger(maxsize, maxsize).copy(view)), False
        room = _FACTOR * len(source) + _SPARE
        for copy in _copies(view, whole=readable and not _crowded(source)):
            summary: Any = summarise(network, copy, *more, **named)
            if _fits(summary, room):
                fitted: T = summary if copy is view else evolve(summary, abridged=True)
                return fitted
        raise Unreadable

    return within


def abridged_text(abridged: bool | UnsetType, is_record: bool = True) -> Text | None:
    if not abridged:
        return None
    advice = say("; get_record reads the whole record") if is_record else say("")
    return say("(outsized, so parts are left out{})", advice)


def _crowded(source: bytes) -> bool:
    """So many tiny entries that summarising them all, only to find out, would be slow."""
    most = 200 + len(source) // 16
    # One pass, which counts too many, clears nearly every view.
    if len(source.translate(None, _NOT_PUNCTUATION)) <= most:
        return False
    return source.count(b"{") + source.count(b'",') > most


def _fits(summary: object, room: int) -> bool:
    """By an estimate that neither its JSON, nor its text, nor an event made of it can exceed."""
    data = codec.encode(summary)
    # One pass, which counts too many, clears nearly every summary.
    if 3 * (len(data) + max(_ESCAPE, _ENTRY) * len(data.translate(None, _INERT))) <= room:
        return True
    if (size := len(data) + _ENTRY * data.count(b'",')) > room:
        return False
    text = data.decode()
    # A URI or DID may be shown three times, or percent-encoded.
    references, addresses = ("".join(each.findall(text)) for each in (_REFERENCE, _ADDRESS))
    size += _growth(text) + 2 * (len(references.encode()) + _growth(references))
    return size + len(address(addresses)) - len(addresses.encode()) <= room


def _growth(json: str) -> int:
    return 2 * json.count("\\") + _ESCAPE * count_unsafe(json)


# Entries in a list and characters in a string, for each copy in turn until one fits.
_ABRIDGEMENTS = ((200, maxsize), (20, maxsize), (20, 3000), (20, 500), (4, 100), (0, 0))


def _copies(view: Json, whole: bool) -> Iterator[Json]:
    """Ever smaller, beginning with `view` itself if `whole` or if there is nothing to cut."""
    if whole:
        yield view
    for entries, characters in _ABRIDGEMENTS:
        if (copy := _Abridger(entries, characters).copy(view)) != view:
            yield (view := copy)
        elif not whole:
            yield view
        whole = True


_LABELS_KEPT = 100
# Deeper than anything that is read.
_DEPTH_KEPT = 16
# Only words may be cut short. Half an address would name something else.
_WORDS = ("text", "alt", "title", "description", "name", "displayName", "pronouns")
_IDENTIFIER = re.compile(r"[a-zA-Z0-9._:/%~+#-]{0,1000}")


@define
class _Abridger:
    """
    Copies a view with its lists and strings cut short.

    A list shares its `entries` with the lists within it, or they would multiply.
    """

    entries: int
    characters: int
    _left: int | None = None

    def copy(self, value: Any, key: str = "", depth: int = 0) -> Any:
        if type(value) is str:
            if len(value) <= self.characters or _IDENTIFIER.fullmatch(value):
                return value
            return f"{value[: self.characters]}…" if key in _WORDS else None
        if type(value) not in (dict, list):
            return value
        if depth == _DEPTH_KEPT:
            return None
        if type(value) is dict:
            return {name: self.copy(each, name, depth + 1) for name, each in value.items()}
        return self._list(value, key, depth + 1)

    def _list(self, values: list[Any], key: str, depth: int) -> list[Any]:
        outer = self._left
        if apart := outer is None or key == "labels":
            # Or making a post outsized would be a way to shed its labels.
            self._left = max(self.entries, _LABELS_KEPT) if key == "labels" else self.entries
        kept = []
        for each in values:
            if not self._left:
                break
            self._left -= 1
            kept.append(self.copy(each, "", depth))
        if apart:
            self._left = outer
        return kept
