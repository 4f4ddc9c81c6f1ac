"""Fillers: what a model gives for an argument that it means to leave out."""

import json
import re
from contextlib import suppress

from msgspec import inspect

from at_mcp.toolkit.argument_types import Shape, shape_of

# Arguments of these names hold anyone's words, and `null` is a word.
_FREE_TEXT = re.compile(
    "text|alt|title|description|(display_)?name|pronouns|details|query|value|.*tags"
)
_BLANK = re.compile(r"\s*+")
_NULL = re.compile(r"\s*+null\s*+", re.IGNORECASE)
# No filler is larger, so nothing larger is searched.
_MAX_PARTS = 50
_MAX_ENCODED = 2000


def decoded(given: object) -> object:
    """What a string holds, if it holds JSON. Only for arguments that are not strings."""
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            return json.loads(given)
    return given


def is_filler(name: str, shape: Shape, given: object) -> bool:
    """
    Whether `given` says nothing, as the value of the optional argument `name`.

    `[]` for a list says something, as `""` does where it clears. So does `false` for a choice or
    a list of words, where it could mean "allow none".
    """
    [declared] = shape.choices
    if isinstance(given, str):
        if _BLANK.fullmatch(given):
            return not (shape.rules.get("clears") and isinstance(declared, inspect.StrType))
        if isinstance(declared, inspect.StrType):
            return _is_null(given) and not _FREE_TEXT.fullmatch(name)
        if len(given) <= _MAX_ENCODED:
            given = None if _is_null(given) else decoded(given)
    match declared, given:
        case _, None:
            return True
        case _, list() | dict() if len(given) > _MAX_PARTS:
            return False
        case inspect.CollectionType(item_type=item), _:
            entries, inner = given if isinstance(given, list) else [given], shape_of(item)
            return bool(entries) and all(
                is_filler_entry(name, shape, inner, each) for each in entries
            )
        case inspect.DataclassType(), dict():
            shapes = {each.name: inner for each, inner in shape.fields}
            # Beside nothing but fillers, an empty list is one too.
            return all(
                is_filler(key, shapes[key], value) or _is_null(value) or value == []
                if key in shapes
                else _is_empty(value)
                for key, value in given.items()
            )
        case inspect.IntType(), int() | float():
            return given == 0 and shape.rules["minimum"] > 0
        case inspect.StrType() | inspect.DataclassType(), False:
            return True
    return given in ([], {})


def is_filler_entry(name: str, whole: Shape, item: Shape, given: object) -> bool:
    """The same, of one entry in a list."""
    if given is False:
        return isinstance(item.choices[0], inspect.DataclassType)
    if whole.rules.get("clears") and isinstance(given, str) and _BLANK.fullmatch(given):
        return False
    return is_filler(name, item, given)


def _is_null(given: object) -> bool:
    return isinstance(given, str) and _NULL.fullmatch(given) is not None


def _is_empty(given: object) -> bool:
    return not given or _is_null(given) or (isinstance(given, str) and given.isspace())
