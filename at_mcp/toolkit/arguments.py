"""Arguments as models send them, checked and converted by their declared types."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from attrs import define, field, frozen
from msgspec import inspect

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, tidy_actor
from at_mcp.toolkit.argument_types import ArgumentRules, Shape, shape_of, shape_of_annotation
from at_mcp.toolkit.fillers import decoded, is_filler, is_filler_entry
from at_mcp.toolkit.judging import Judge, advice, is_wrapper, plain
from at_mcp.toolkit.references import NotAnActor, Reference, read_reference
from at_mcp.toolkit.wishes import ACCOUNT
from at_mcp.util.codec import SURROGATE
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import MAX_ECHOED, defuse, excerpt

MAX_LIST_ITEMS = 1000
# Of all a call's strings that are not `long`. Working through more would hold up every account.
MAX_CHARACTERS = 100_000
# Of all its lists, which nest.
MAX_ENTRIES = 20_000
# Of all the JSON that it gives within strings, counted as commas and opening brackets.
MAX_ENCODED_VALUES = 100_000
# Of all its objects: names that are not spelt as the tool declares them.
MAX_UNKNOWN = 2000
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


@frozen
class _Place:
    """An object among the arguments: the names that it takes, and what it was given for them."""

    prefix: str
    shapes: dict[str, Shape]
    given: Json

    def misplaced(self, key: str, value: object) -> str | None:
        """The path of the argument that `key` spells, if `value` would have changed it."""
        for name, shape in self.shapes.items():
            if plain(name) == plain(key) and not is_filler(name, shape, value):
                unset = value in (False, "false", self.given.get(name))
                return None if unset else self.prefix + name
        return None

    @property
    def is_attachment(self) -> bool:
        """Whatever is nested, and is no part of a thread, is a picture, a video or a link."""
        return bool(self.prefix) and "text" not in self.shapes

    @property
    def paths(self) -> dict[str, str]:
        paths = {name: self.prefix + name for name in self.shapes}
        if "video" in self.given:
            paths["alt"] = f"{paths['video']}.alt"
        return paths | ({"images": paths["thumb"]} if "thumb" in paths else {})


@define
class Arguments:
    """
    One call's arguments, on their way from JSON to the tool's own class.

    `Arguments.read` checks all that can be checked here; `resolve` asks the network. A write's
    arguments have a `judge`, for those that are unknown.
    """

    _network: Network
    _judge: Judge | None = None
    ignored: list[str] = field(factory=list, init=False)
    resolved: list[Json] = field(factory=list, init=False)
    # The words that it took, by path: all that a call could send or record of what it was given.
    texts: dict[str, str] = field(factory=dict, init=False)
    _references: dict[str, Reference] = field(factory=dict, init=False)
    _problems: list[_Problem] = field(factory=list, init=False)
    _characters: int = field(default=0, init=False)
    _entries: int = field(default=0, init=False)
    _encoded_entries: int = field(default=0, init=False)
    _unknown: int = field(default=0, init=False)
    _accounts: Json = field(factory=dict, init=False)
    _paths: dict[str, str] = field(factory=dict, init=False)
    # Where each entry that moved up, in place of a filler, was given.
    _moved: dict[str, str] = field(factory=dict, init=False)
    _top: Any = field(default=None, init=False)

    @property
    def warning(self) -> str | None:
        """What a write's receipt says of `ignored`."""
        if not (self._judge and self.ignored):
            return None
        names = ", ".join(map(excerpt, self.ignored))
        return f"Ignored, since this tool has no such argument: {names}."

    def read(self, declared: type, given: object) -> Any:
        """Returns them with their references still as given."""
        self._paths = _paths_in(declared)
        self._top = self._value(shape_of_annotation(declared), given or {}, "")
        if self._problems:
            raise self._refusal()
        # Rules that span arguments live in their class, and need no request either.
        return _built(self._top, {each: str(each.target) for each in self._references.values()})

    def check_account(self, names: Iterable[str | None]) -> None:
        """Refuse a write that asks to be made as an account which has none of these names."""
        own = {tidy_actor(name) for name in names if name}
        for path, named in self._accounts.items():
            if not (isinstance(named, str) and tidy_actor(named[:MAX_ECHOED]) in own):
                raise invalid(path, advice(ACCOUNT, {}))

    def as_given(self, error: CallError) -> CallError:
        """A tool counts a list's entries without their fillers, and its caller with them."""
        argument = str(error.details.get("argument"))
        kept = next(filter(argument.startswith, self._moved), None)
        if kept is None or self._problems:
            return error
        path = argument.replace(kept, self._moved[kept], 1)
        details = error.details | {"argument": path}
        if problems := details.get("problems"):
            details["problems"] = [each | {"path": path} for each in problems]
        reason = error.reason.replace(argument, path, 1)
        return CallError(error.code, reason, advice=error.advice, **details)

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
                    return self._list(shape, shape_of(item), given, path, code)
                case inspect.DataclassType(cls=cls):
                    return _Object(cls, self._fields(shape, given, path, code))
        except NotAnActor as problem:
            handle = str(given)[:MAX_ECHOED]
            self._note(path, str(problem), code or Code.handle_not_resolved, handle=handle)
        except ValueError as problem:
            self._note(path, _hinted(str(problem), shape), code)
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
        return decoded(given)

    def _string(self, given: object, rules: ArgumentRules, path: str) -> Reference | str:
        if type(given) is int:
            given = str(given)
        if not isinstance(given, str):
            raise ValueError("must be a string")
        if not rules.get("long"):
            self._counted(given)
        # A picture's data holds no words, but might be given some by mistake.
        self.texts[path] = given[:MAX_ECHOED] if path.endswith(".data") else given
        if not given.isascii() and SURROGATE.search(given):
            raise ValueError("holds half of a surrogate pair, which is no character")
        if "refers" not in rules:
            return given
        reference = read_reference(given, rules, self._network)
        if isinstance(reference, Reference):
            self._references[path] = reference
        return reference

    def _list(
        self, whole: Shape, item: Shape, given: object, path: str, code: Code | None
    ) -> list[Any]:
        if isinstance(parsed := self._structure(given), list):
            given = parsed
        entries = given if isinstance(given, list) else [given]
        rules, name = whole.rules, path.rpartition(".")[2]
        least, most = rules.get("minimum", 0), rules.get("maximum", MAX_LIST_ITEMS)
        if len(entries) > MAX_LIST_ITEMS:
            return self._miscounted(len(entries), rules, path, code)
        self._entries += len(entries)
        if self._entries > MAX_ENTRIES:
            raise ValueError(f"takes the call's lists past {MAX_ENTRIES:,} entries")
        items = dict(enumerate(entries))
        # A thread's empty part is a mistake: without it, less is published than was meant.
        if not (least and isinstance(item.choices[0], inspect.DataclassType)):
            meant = {n: v for n, v in items.items() if not is_filler_entry(name, whole, item, v)}
            items = meant or items
        if not least <= len(items) <= most:
            return self._miscounted(len(items), rules, path, code)
        self._moved |= {f"{path}[{to}]": f"{path}[{n}]" for to, n in enumerate(items) if to != n}
        return [self._value(item, each, f"{path}[{n}]", code) for n, each in items.items()]

    def _miscounted(
        self, count: int, rules: ArgumentRules, path: str, code: Code | None
    ) -> list[Any]:
        least, most = rules.get("minimum", 0), rules.get("maximum", MAX_LIST_ITEMS)
        if rules.get("batch"):
            code = Code.batch_too_large if count else Code.empty_batch
        self._note(path, f"must have {least} to {most} entries, not {count}", code)
        return []

    def _fields(self, whole: Shape, given: Any, path: str, code: Code | None) -> Json:
        if not isinstance(given := self._structure(given), dict):
            raise ValueError("must be an object")
        prefix, values, beside = f"{path}." if path else "", {}, {}
        spelt, unknown = self._sorted(whole, given)
        for each, shape in whole.fields:
            name = each.name
            found = [given[key] for key in spelt[name] if given[key] is not None]
            meant = [value for value in found if not is_filler(name, shape, value)]
            if any(not _alike(shape, meant[0], other) for other in meant[1:]):
                spellings = " and ".join(map(excerpt, spelt[name][:2]))
                self._note(prefix + name, f"is given as {spellings}, which differ; give one", None)
            elif meant or (each.required and found):
                beside[name] = (meant or found)[0]
                values[name] = self._value(shape, beside[name], prefix + name, code)
            elif each.required:
                self._note(prefix + name, _hinted(_required(shape), shape), code)
        if unknown:
            place = _Place(prefix, {each.name: shape for each, shape in whole.fields}, beside)
            for name in unknown:
                if not self._refuses(name, given[name], place):
                    room = _MAX_REPORTED - len(self.ignored)
                    self.ignored += [(prefix + name)[:MAX_ECHOED]][:room]
        return values

    def _sorted(self, whole: Shape, given: Json) -> tuple[dict[str, list[str]], list[str]]:
        """The keys of `given` that spell each field's name, and those that spell none."""
        spelt: dict[str, list[str]] = {each.name: [] for each, _ in whole.fields}
        self._count_unknown(len(given) - sum(name in given for name in spelt))
        fields, unknown = {plain(name): name for name in reversed(spelt)}, list[str]()
        for key in given:
            name = key if key in spelt else fields.get(plain(key))
            (spelt[name] if name else unknown).append(key)
        return spelt, unknown

    def _count_unknown(self, count: int) -> None:
        self._unknown += count
        if count and self._unknown > MAX_UNKNOWN:
            raise ValueError(f"takes the call past {MAX_UNKNOWN:,} unknown names")

    def _refuses(self, name: str, value: object, place: _Place) -> bool:
        """Notes a problem for each wish in an unknown argument."""
        if self._judge is None:
            return False
        asked, before = [(place.prefix, name, value)], len(self._problems)
        wraps = is_wrapper(name)
        if isinstance(inner := self._structure(value) if wraps else value, dict):
            self._count_unknown(len(inner))
            # Any other object only describes something, but a dry run is meant wherever it is.
            within = f"{place.prefix}{name[:MAX_ECHOED]}."
            asked += [(within, key, inner[key]) for key in inner if wraps or plain(key) == "dryrun"]
        for prefix, key, each in asked:
            path = defuse((prefix + key)[:MAX_ECHOED])
            if wish := self._judge.wish(key, each, place.given, place.is_attachment):
                if wish.what == ACCOUNT.what:
                    self._accounts[path] = each
                else:
                    self._note(path, advice(wish, self._paths | place.paths, bool(prefix)), None)
            elif known := place.misplaced(key, each):
                level = "" if place.prefix else ", at the top level"
                self._note(path, f"is misplaced, so nothing was done: use {known}{level}", None)
        return len(self._problems) > before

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


def _hinted(problem: str, shape: Shape) -> str:
    return f"{problem}: {hint}" if (hint := shape.rules.get("hint")) else problem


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


@cache
def _paths_in(declared: type) -> dict[str, str]:
    """Where each of a tool's arguments is, by its name. The outermost of a name counts."""
    paths: dict[str, str] = {}
    shapes = [("", shape_of_annotation(declared))]
    for path, shape in shapes:
        if isinstance(kind := shape.choices[0], inspect.CollectionType):
            path, shape = f"{path}[n]", shape_of(kind.item_type)
        if isinstance(shape.choices[0], inspect.DataclassType):
            for each, inner in shape.fields:
                shapes.append((f"{path}.{each.name}".lstrip("."), inner))
                paths.setdefault(each.name, shapes[-1][0])
    return paths


def _alike(shape: Shape, one: object, other: object) -> bool:
    if isinstance(shape.choices[0], inspect.BoolType | inspect.IntType):
        return str(one).lower() == str(other).lower()
    return one == other


def _choice(given: object, choices: tuple[Any, ...]) -> str:
    def loosely(text: str) -> str:
        return re.sub("[-_ ]", "", text.strip().lower())

    for choice in choices:
        if isinstance(given, str) and loosely(given) == loosely(choice):
            return str(choice)
    raise ValueError(_one_of(choices))


def _boolean(given: object) -> bool:
    value = decoded(given.lower()) if isinstance(given, str) else given
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _integer(given: object, rules: ArgumentRules) -> int:
    value = decoded(given)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    least, most = rules["minimum"], rules["maximum"]
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"must be a whole number from {least} to {most}")
    return value
