"""Ever smaller copies of a summary or a receipt, for when it alone is over a bound on bytes."""

from collections.abc import Iterator
from copy import copy
from typing import Any, TypeVar

from attrs import fields, has

T = TypeVar("T")

# Entries in a list and characters in a string, for each copy in turn.
_STEPS = ((20, 3000), (20, 1000), (10, 600), (6, 300), (4, 150), (2, 60), (1, 20), (0, 0))
# Only words may be cut short. Half an address would name something else, so a long one goes.
_WORDS = frozenset(
    ("text", "raw_text", "alt", "title", "description", "name", "display_name", "pronouns")
) | {"message", "upstream_message", "warning", "note"}
_ADDRESS_KEPT = 300
# Or making a post outsized would be a way to shed its labels, or to seem checked.
_MARKS = frozenset(("labels", "author_labels", "causes", "unchecked"))
_MARKS_KEPT = 5


def abridgements(value: T) -> Iterator[T]:
    """Each says that it is `abridged`, where it has such a field or is a dictionary."""
    for entries, characters in _STEPS:
        smaller = _cut(value, "", entries, characters)
        if isinstance(smaller, dict):
            smaller["abridged"] = True
        elif hasattr(smaller, "abridged"):
            object.__setattr__(smaller, "abridged", True)
        yield smaller


def _cut(value: Any, name: str, entries: int, characters: int) -> Any:
    if type(value) is str:
        if name in _WORDS:
            return value if len(value) <= characters else f"{value[:characters]}…"
        return value if len(value) <= max(characters, _ADDRESS_KEPT) else "…"
    if isinstance(value, list | tuple):
        kept = max(entries, _MARKS_KEPT) if name in _MARKS else entries
        return [_cut(each, name, entries, characters) for each in value[:kept]]
    if isinstance(value, dict):
        return {key: _cut(each, key, entries, characters) for key, each in value.items()}
    if not has(type(value)):
        return value
    smaller = copy(value)
    for each in fields(type(value)):
        part = _cut(getattr(value, each.name), each.name, entries, characters)
        object.__setattr__(smaller, each.name, part)
    return smaller
