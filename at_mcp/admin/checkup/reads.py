"""Calling each read tool with input from earlier answers, and judging what it returns."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from attrs import evolve, fields, has
from msgspec import inspect
from twisted.internet.defer import succeed

from at_mcp.accounts.call import Caller
from at_mcp.accounts.identity import IdentityService
from at_mcp.admin.checkup.checks import Check, Note
from at_mcp.protocol.syntax import Json, is_at_uri, is_did
from at_mcp.social.lists import AccountList, Feed, StarterPack
from at_mcp.social.messages import Conversation
from at_mcp.social.pages import Malformed
from at_mcp.social.posts import Post
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD, Shape, shape_of, shape_of_annotation
from at_mcp.toolkit.catalogue import Catalogue
from at_mcp.toolkit.declaration import Pictures, Tool
from at_mcp.toolkit.invocation import Outcome, Toolbox
from at_mcp.toolkit.results import mcp_result, structured
from at_mcp.toolkit.schemas import output_schemas

# A value for each kind of input that has been found. Most kinds are what an argument `refers` to.
Inputs = dict[str, str]

WITH_EFFECTS = ("get_inbox", "get_invite_codes")
_WORDS, _OTHER, _PICTURED, _CONVERSATION = "words", "other account", "pictured post", "conversation"
_RECORDS = {
    Post: "feed.post",
    Feed: "feed.generator",
    AccountList: "graph.list",
    StarterPack: "graph.starterpack",
}
# Where a tool needs more, or something narrower, than its required arguments declare.
_NEEDS = {
    "get_exchanges": {"actor": _OTHER},
    "get_messages": {"conversation": _CONVERSATION},
    "get_post_images": {"uri": _PICTURED},
    "search_posts": {"query": _WORDS},
}


def read_tools(catalogue: Catalogue) -> list[Tool]:
    """Those that need nothing from an earlier answer come first."""
    reads = [tool for tool in catalogue.tools.values() if tool.read_only]
    return sorted(reads, key=lambda tool: _arguments(tool, _known_at_first("")) is None)


def _known_at_first(did: str) -> Inputs:
    return {ACCOUNT: did, _WORDS: "news"}


def _arguments(tool: Tool, inputs: Inputs) -> Json | None:
    """None if there is no input for one of them."""
    needs = _NEEDS.get(tool.name, {})
    given = {
        field.name: _value(shape, inputs)
        for field, shape in shape_of_annotation(tool.arguments).fields
        if field.required
    } | {name: inputs.get(kind) for name, kind in needs.items()}
    return None if None in given.values() else given


def _value(shape: Shape, inputs: Inputs) -> object:
    match shape.choices[0]:
        case inspect.CollectionType(item_type=item):
            one = _value(shape_of(item), inputs)
            return None if one is None else [one]
        case inspect.LiteralType(values=values):
            return values[0]
    kinds = shape.rules.get("refers", (_WORDS,))
    return next((inputs[kind] for kind in kinds if kind in inputs), None)


async def try_read(
    toolbox: Toolbox, identity: IdentityService, caller: Caller, tool: Tool, inputs: Inputs
) -> Check:
    """It adds what the answer holds to `inputs`."""
    if tool.name in WITH_EFFECTS:
        return Check("skip", Note.has_effects)
    if not (tool.served_by(identity.runtime.network) and tool.installed):
        return Check("skip", Note.not_served)
    if not toolbox.catalogue.permits(caller.grant, tool):
        return Check("skip", Note.turned_off)
    if (arguments := _arguments(tool, inputs | _known_at_first(identity.did))) is None:
        return Check("skip", Note.no_input)
    outcome = await toolbox.invoke(tool, arguments, lambda: succeed(identity), caller)
    # Wording it for a model is part of the call, and can fail too.
    mcp_result(outcome)
    if outcome.error:
        return Check.of_error(outcome.error)
    for summary in _within(outcome.result):
        for kind, value in _inputs_in(summary, identity.did):
            inputs.setdefault(kind, value)
    return _judge(outcome)


def _judge(outcome: Outcome) -> Check:
    # Imported here, since it is slow to load and nothing else needs it.
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    result, declared = outcome.result, outcome.tool.result
    if declared is Pictures:
        shown = len(result.images)
        return Check("ok", items=shown) if shown else Check("FAIL", Note.no_pictures)
    items = getattr(result, "items", None)
    check = Check("ok", items=len(items) if isinstance(items, list) else None)
    validator = Draft202012Validator(output_schemas([declared])[declared])
    if fault := best_match(validator.iter_errors(structured(outcome))):
        path = "/".join(map(str, fault.absolute_schema_path))
        return evolve(check, verdict="FAIL", note=Note.off_schema, schema_path=path)
    if unreadable := sum(isinstance(each, Malformed) for each in _within(result)):
        return evolve(check, verdict="FAIL", note=Note.unreadable, unreadable=unreadable)
    if getattr(result, "moderation_unread", None):
        return evolve(check, verdict="FAIL", note=Note.unmoderated)
    return check


def _within(result: object) -> Iterator[Any]:
    """Its summaries, outermost first. Raw JSON is passed over: a stranger may have written it."""
    waiting: deque[Any] = deque([result])
    while waiting:
        if isinstance(each := waiting.popleft(), list):
            waiting += each
        elif has(each.__class__):
            yield each
            waiting += [getattr(each, field.name) for field in fields(each.__class__)]


def _inputs_in(summary: Any, own_did: str) -> Iterator[tuple[str, str]]:
    for cls, kind in _RECORDS.items():
        if isinstance(summary, cls) and is_at_uri(uri := getattr(summary, "uri", None) or ""):
            yield kind, uri
            if isinstance(summary, Post):
                yield ANY_RECORD, uri
                if summary.images:
                    yield _PICTURED, uri
    if isinstance(summary, Post) and summary.author_did != own_did:
        if summary.author_did and is_did(summary.author_did):
            yield _OTHER, summary.author_did
    elif isinstance(summary, Conversation) and summary.id:
        yield _CONVERSATION, summary.id
