"""Arguments as models send them, checked and converted by their declared types."""

import json
import re
from itertools import islice
from typing import Any

from attrs import define, field, frozen
from msgspec import inspect

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.toolkit.argument_types import ArgumentRules, Shape, shape_of, shape_of_annotation
from at_mcp.toolkit.references import NotAnActor, Reference, read_reference
from at_mcp.util.codec import SURROGATE
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import MAX_ECHOED

MAX_LIST_ITEMS = 1000
# Of all a call's strings that are not `long`. Working through more would hold up every account.
MAX_CHARACTERS = 100_000
# Of all its lists, which nest.
MAX_ENTRIES = 20_000
# Of all the JSON that it gives within strings, counted as commas and opening brackets.
MAX_ENCODED_VALUES = 100_000
_MAX_REPORTED = 20
_OPENS = re.compile(r"\s*+[\[{]")


@frozen
class _Object:
    """An object to be built once the references in it are resolved."""

    cls: type
    values: Json


@frozen
class _Problem:
    """What is wrong with the argument at `path`."""

    path: str
    message: str
    code: Code
    details: Json


@define
class Arguments:
    """
    One call's arguments, on their way from JSON to the tool's own class.

    `Arguments.read` checks all that can be checked here; `resolve` asks the network.
    """

    _network: Network
    ignored: list[str] = field(factory=list, init=False)
    resolved: list[Json] = field(factory=list, init=False)
    _references: dict[str, Reference] = field(factory=dict, init=False)
    _problems: list[_Problem] = field(factory=list, init=False)
    _characters: int = field(default=0, init=False)
    _entries: int = field(default=0, init=False)
    _encoded_entries: int = field(default=0, init=False)
    _top: Any = field(default=None, init=False)

    def read(self, declared: type, given: object) -> None:
        self._top = self._value(shape_of_annotation(declared), given or {}, "")
        if self._problems:
            raise self._refusal()
        # Rules that span arguments live in their class, and need no request either.
        _built(self._top, {each: str(each.target) for each in self._references.values()})

    async def resolve(self, call: Call) -> Any:
        references = list(dict.fromkeys(self._references.values()))
        found = await gather(each.resolved(call) for each in references)
        values = dict(zip(references, found, strict=True))
        self.resolved = [
            {"argument": path, "link": reference.link, "value": values[reference]}
            for path, reference in self._references.items()
            if reference.link
        ]
        return _built(self._top, values)

    def _value(self, shape: Shape, given: Any, path: str, code: Code | None = None) -> Any:
        [declared] = shape.choices
        rules = shape.rules
        code = rules.get("code", code)
        try:
            match declared:
                case inspect.StrType():
                    return self._string(given, rules, path)
                case inspect.LiteralType(values=choices):
                    return _choice(self._counted(given), choices)
                case inspect.BoolType():
                    return _boolean(self._counted(given))
                case inspect.IntType():
                    return _integer(self._counted(given), rules)
                case inspect.CollectionType(item_type=item):
                    return self._list(shape_of(item), given, rules, path, code)
                case inspect.DataclassType(cls=cls):
                    return _Object(cls, self._fields(shape, given, path, code))
        except NotAnActor as problem:
            handle = str(given)[:MAX_ECHOED]
            self._note(path, str(problem), code or Code.handle_not_resolved, handle=handle)
        except ValueError as problem:
            self._note(path, str(problem), code)
        return None

    def _counted(self, given: object) -> object:
        if isinstance(given, str):
            self._characters += len(given)
            if self._characters > MAX_CHARACTERS:
                raise ValueError(f"takes the call's arguments past {MAX_CHARACTERS:,} characters")
        return given

    def _structure(self, given: object) -> object:
        """A list or an object may come as JSON in a string, which may hold a picture."""
        if not (isinstance(given, str) and _OPENS.match(given)):
            return given
        self._encoded_entries += sum(map(given.count, ",[{"))
        if self._encoded_entries > MAX_ENCODED_VALUES:
            raise ValueError(f"is a string of over {MAX_ENCODED_VALUES:,} values; give it as JSON")
        return _decoded(given)

    def _string(self, given: object, rules: ArgumentRules, path: str) -> Reference | str:
        if type(given) is int:
            given = str(given)
        if not isinstance(given, str):
            raise ValueError("must be a string")
        if not rules.get("long"):
            self._counted(given)
        if not given.isascii() and SURROGATE.search(given):
            raise ValueError("holds half of a surrogate pair, which is no character")
        if "refers" not in rules:
            return given
        reference = read_reference(given, rules, self._network)
        if isinstance(reference, Reference):
            self._references[path] = reference
        return reference

    def _list(
        self, item: Shape, given: object, rules: ArgumentRules, path: str, code: Code | None
    ) -> list[Any]:
        if isinstance(parsed := self._structure(given), list):
            given = parsed
        items = given if isinstance(given, list) else [given]
        least, most = rules.get("minimum", 0), rules.get("maximum", MAX_LIST_ITEMS)
        if not least <= len(items) <= most:
            if rules.get("batch"):
                code = Code.batch_too_large if items else Code.empty_batch
            self._note(path, f"must have {least} to {most} entries, not {len(items)}", code)
            return []
        self._entries += len(items)
        if self._entries > MAX_ENTRIES:
            raise ValueError(f"takes the call's lists past {MAX_ENTRIES:,} entries")
        return [self._value(item, each, f"{path}[{n}]", code) for n, each in enumerate(items)]

    def _fields(self, whole: Shape, given: Any, path: str, code: Code | None) -> Json:
        if not isinstance(given := self._structure(given), dict):
            raise ValueError("must be an object")
        prefix, values = f"{path}." if path else "", {}
        for each, shape in whole.fields:
            value = given.get(each.name)
            if value is not None and (each.required or not _left_out(shape, value)):
                values[each.name] = self._value(shape, value, prefix + each.name, code)
            elif each.required:
                self._note(prefix + each.name, _required(shape), code)
        known = {each.name for each, _ in whole.fields}
        unknown = ((prefix + name)[:MAX_ECHOED] for name in given if name not in known)
        self.ignored += islice(unknown, _MAX_REPORTED - len(self.ignored))
        return values

    def _note(self, path: str, message: str, code: Code | None, **details: object) -> None:
        code = code or Code.invalid_arguments
        self._problems.append(_Problem(path or "arguments", message, code, details))

    def _refusal(self) -> CallError:
        problems = self._problems[:_MAX_REPORTED]
        reason = "; ".join(f"{problem.path} {problem.message}" for problem in problems)
        alike = len({problem.code for problem in problems}) == 1
        return CallError(
            problems[0].code if alike else Code.invalid_arguments,
            f"{reason}.",
            argument=problems[0].path,
            problems=[{"path": each.path, "message": each.message} for each in problems],
            **problems[0].details,
        )


def _required(shape: Shape) -> str:
    if isinstance(declared := shape.choices[0], inspect.LiteralType):
        return f"is required, and {_one_of(declared.values)}"
    return "is required"


def _one_of(choices: tuple[Any, ...]) -> str:
    return f"must be one of {', '.join(choices)}"


def _built(value: Any, references: dict[Reference, str]) -> Any:
    match value:
        case _Object(cls=cls, values=values):
            return cls(**{name: _built(each, references) for name, each in values.items()})
        case list():
            return [_built(each, references) for each in value]
        case Reference():
            return references[value]
    return value


def _decoded(given: object) -> object:
    """What a string holds, if it holds JSON. Only for arguments that are not strings."""
    if isinstance(given, str):
        try:
            return json.loads(given)
        except (ValueError, RecursionError):
            pass
    return given


def _left_out(shape: Shape, given: object) -> bool:
    if isinstance(given, dict) and isinstance(shape.choices[0], inspect.DataclassType):
        return all(
            each is None or (isinstance(each, str) and not each.strip()) for each in given.values()
        )
    if not isinstance(given, str):
        return False
    if isinstance(shape.choices[0], inspect.StrType):
        return not given.strip() and not shape.rules.get("clears")
    return given.strip() in ("", "null")


def _choice(given: object, choices: tuple[Any, ...]) -> str:
    def loosely(text: str) -> str:
        return re.sub("[-_ ]", "", text.strip().lower())

    for choice in choices:
        if isinstance(given, str) and loosely(given) == loosely(choice):
            return str(choice)
    raise ValueError(_one_of(choices))


def _boolean(given: object) -> bool:
    value = _decoded(given.lower()) if isinstance(given, str) else given
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _integer(given: object, rules: ArgumentRules) -> int:
    value = _decoded(given)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    least, most = rules["minimum"], rules["maximum"]
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"must be a whole number from {least} to {most}")
    return value
