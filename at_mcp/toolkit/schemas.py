"""JSON Schemas, plain enough for every host: no references, and no unions in an input."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT, UNSET, inspect

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.toolkit.argument_types import Shape, shape_of, shape_of_annotation

_SCALARS: dict[type, str] = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.DictType: "object",
}
_STRING = {"type": "string"}
# What any result may carry, and what a failed call carries instead of its result.
_BESIDE_ANY_RESULT = {
    "ignored": {"type": "array", "items": _STRING},
    "resolved": {"type": "array", "items": {"type": "object"}},
}
_ERROR = {"required": ["code", "message", "retry"]}


def input_schema(arguments: type, network: Network, media_dir: Path | None = None) -> Json:
    """A description may name `{network}`'s attributes, and `{media_dir}`."""
    return _input(shape_of_annotation(arguments), network, str(media_dir or "the media directory"))


def _input(shape: Shape, network: Network, media_dir: str) -> Json:
    [declared] = shape.choices
    bounds = {"minimum": "minimum", "maximum": "maximum"}
    schema: Json
    match declared:
        case inspect.DataclassType(fields=fields):
            properties = {}
            for each, inner in shape.fields:
                if network.serves(inner.rules.get("needs", "")):
                    properties[each.name] = _input(inner, network, media_dir)
                    if each.default not in (NODEFAULT, None) and each.default != ():
                        properties[each.name]["default"] = each.default
            schema = {"type": "object", "properties": properties}
            if required := [each.name for each in fields if each.required]:
                schema["required"] = required
        case inspect.CollectionType(item_type=item):
            schema = {"type": "array", "items": _input(shape_of(item), network, media_dir)}
            bounds = {"minimum": "minItems", "maximum": "maxItems"}
        case inspect.LiteralType(values=values):
            schema = {"type": "string", "enum": list(values)}
        case _:
            schema = {"type": _SCALARS[type(declared)]}
    schema |= {bounds[rule]: value for rule, value in shape.rules.items() if rule in bounds}
    if shape.description:
        schema["description"] = shape.description.format(network=network, media_dir=media_dir)
    return schema


def output_schemas(results: Collection[Any]) -> dict[Any, Json]:
    """All at once, so that the types which they share are inspected once."""
    shapes = map(shape_of, inspect.multi_type_info(results))
    return dict(zip(results, map(_result, shapes), strict=True))


def with_warning(schema: Json) -> Json:
    """Any write may warn of the arguments that it ignored."""
    return schema | {"properties": {"warning": _STRING} | schema["properties"]}


def _result(shape: Shape) -> Json:
    """It admits a failed call too, since clients check those against it."""
    successes = [_output(choice, ()) for choice in shape.choices]
    if len(successes) > 1:
        return {"type": "object", "properties": _BESIDE_ANY_RESULT, "anyOf": [*successes, _ERROR]}
    [success] = successes
    return {
        "type": "object",
        "properties": {**success["properties"], **_BESIDE_ANY_RESULT, "code": _STRING},
        "anyOf": [{"required": success.get("required", [])}, _ERROR],
    }


def _output_choices(declared: inspect.Type, within: tuple[type, ...]) -> Json:
    shape = shape_of(declared)
    choices = [_output(choice, within) for choice in shape.choices]
    if len(choices) > 1:
        return {"anyOf": choices + [{"type": "null"}] * shape.nullable}
    [schema] = choices
    if shape.nullable and "type" in schema:
        schema["type"] = [schema["type"], "null"]
        if "enum" in schema:
            schema["enum"].append(None)
    return schema


def _output(declared: inspect.Type, within: tuple[type, ...]) -> Json:
    match declared:
        case inspect.DataclassType(cls=cls) if cls in within:
            # A shape that holds itself is spelt out once.
            return {"type": "object"}
        case (
            inspect.DataclassType(cls=cls, fields=fields)
            | inspect.StructType(cls=cls, fields=fields)
        ):
            inner = (*within, cls)
            schema: Json = {
                "type": "object",
                "properties": {
                    each.encode_name: _output_choices(each.type, inner) for each in fields
                },
            }
            if required := [each.encode_name for each in fields if _always_known(each)]:
                schema["required"] = required
            return schema
        case inspect.CollectionType(item_type=item):
            return {"type": "array", "items": _output_choices(item, within)}
        case inspect.LiteralType(values=values):
            return {"type": "string", "enum": list(values)}
        case inspect.AnyType():
            return {}
    return {"type": _SCALARS[type(declared)]}


def _always_known(field: inspect.Field) -> bool:
    return field.required and field.default is not UNSET and not shape_of(field.type).nullable
