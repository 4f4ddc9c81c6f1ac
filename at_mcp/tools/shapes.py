"""A declared type, with its wrappers taken off: what schemas and checks both start from."""

from functools import cache, cached_property
from typing import Any, cast

from attrs import frozen
from msgspec import inspect

from at_mcp.tools.kinds import Rules


@frozen
class Shape:
    """One of `choices` (usually the only one), or null if `nullable`."""

    choices: tuple[inspect.Type, ...]
    nullable: bool
    description: str | None
    rules: Rules

    @cached_property
    def fields(self) -> list[tuple[inspect.Field, "Shape"]]:
        """Of an object."""
        [declared] = self.choices
        assert isinstance(declared, inspect.DataclassType)
        return [(each, shape_of(each.type)) for each in declared.fields]


@cache
def shape_of_annotation(annotation: Any) -> Shape:
    return shape_of(inspect.type_info(annotation))


def shape_of(declared: inspect.Type) -> Shape:
    """What is said further out wins over what an alias inside says."""
    if isinstance(declared, inspect.Metadata):
        inner = shape_of(declared.type)
        description = (declared.extra_json_schema or {}).get("description")
        rules = inner.rules | cast(Rules, declared.extra or {})
        return Shape(inner.choices, inner.nullable, description or inner.description, rules)
    if isinstance(declared, inspect.UnionType):
        members = [shape_of(each) for each in declared.types if each != inspect.NoneType()]
        return Shape(
            tuple(choice for member in members for choice in member.choices),
            declared.includes_none,
            members[0].description,
            members[0].rules,
        )
    return Shape((declared,), False, None, {})
