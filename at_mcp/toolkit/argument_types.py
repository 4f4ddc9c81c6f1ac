"""The types in which tools declare their arguments, and how a declaration is read."""

from functools import cache, cached_property
from typing import Annotated, Any, TypedDict, Unpack, cast

from attrs import frozen
from msgspec import Meta, inspect

from at_mcp.errors import Code
from at_mcp.social.gates import MAX_REPLY_RULES, REPLY_WORDS

MAX_PAGE = 50
DEFAULT_PAGE = 20
MAX_BATCH = 25

# What an argument may refer to, beside collections such as `feed.post`.
ACCOUNT = "account"
ANY_RECORD = "record"
LIKEABLE = ("feed.post", "feed.generator", "labeler.service")


class ArgumentRules(TypedDict, total=False):
    """What `arg` may declare of an argument, beyond its type."""

    minimum: int  # Of a number, or of a list's length.
    maximum: int
    code: Code  # For any problem with this argument, instead of `invalid_arguments`.
    batch: bool  # Too few is `empty_batch`, and too many `batch_too_large`.
    clears: bool  # An empty string, alone or in a list, is a value and no filler.
    needs: str  # A method; on a network that does not serve it, the argument is not listed.
    refers: tuple[str, ...]  # The handler gets a handle, a DID, or an AT URI in DID form.
    words: tuple[str, ...]  # Plain words that may stand in place of such a reference.
    long: bool  # Its length has a check of its own, or costs little.
    hint: str  # Said after the problem, if it is missing or of the wrong type.
    any_key: bool  # A post's key need not be a TID.


def arg(description: str | None = None, **rules: Unpack[ArgumentRules]) -> Meta:
    """For `Annotated`. The schema, the checks and the reference page all derive from it."""
    return Meta(description=description, extra=dict(rules))


Actor = Annotated[str, arg("Handle, DID or profile link.", refers=(ACCOUNT,))]
PostUri = Annotated[str, arg("The post's AT URI or link.", refers=("feed.post",))]
ListUri = Annotated[str, arg("The list's AT URI or link.", refers=("graph.list",))]
FeedUri = Annotated[str, arg("The feed's AT URI or link.", refers=("feed.generator",))]
StarterPackUri = Annotated[
    str, arg("The starter pack's AT URI or link.", refers=("graph.starterpack",))
]
RecordUri = Annotated[str, arg("An AT URI or link.", refers=(ANY_RECORD,))]
LikeableUri = Annotated[str, arg("AT URI or link.", refers=LIKEABLE)]
# The class that has such an argument calls `check_reply_rule`.
ReplyRule = Annotated[
    list[Annotated[str, arg(refers=("graph.list",), words=REPLY_WORDS)]],
    arg(
        "Who may reply: everyone, nobody, or any of mentioned, following, followers, list URIs. "
        "An empty list means nobody.",
        maximum=MAX_REPLY_RULES,
    ),
]
BATCH = arg(minimum=1, maximum=MAX_BATCH, batch=True)


@frozen(kw_only=True)
class NoArguments:
    """The arguments of a tool that takes none."""


@frozen(kw_only=True)
class PageArguments:
    """The arguments of a read that returns a page."""

    limit: Annotated[int, arg(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    cursor: Annotated[str | None, arg("From the previous page.")] = None


@frozen
class Shape:
    """
    An argument's declared type, unwrapped.

    One of `choices` (usually the only one), or null if `nullable`.
    """

    choices: tuple[inspect.Type, ...]
    nullable: bool
    description: str | None
    rules: ArgumentRules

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
        rules = inner.rules | cast(ArgumentRules, declared.extra or {})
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
