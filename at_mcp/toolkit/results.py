"""An outcome as an MCP result. Its text alone is always enough to go on."""

from base64 import b64encode

import msgspec
from attrs import asdict

from at_mcp.errors import CallError, Code
from at_mcp.protocol.syntax import Json
from at_mcp.social.abridging import abridgements
from at_mcp.social.style import ENVELOPE_BYTES
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.toolkit.declaration import Pictures
from at_mcp.toolkit.invocation import Outcome
from at_mcp.toolkit.receipt_text import receipt_text
from at_mcp.util import codec
from at_mcp.util.escaping import json_line

# The message of an error already says these.
_SAID = ("message", "code", "problems", "argument", "upstream_message", "deleted")


def structured(outcome: Outcome) -> Json:
    fields = outcome.error.fields() if outcome.error else msgspec.to_builtins(outcome.result)
    if (warning := outcome.given.warning) and not outcome.error:
        fields["warning"] = " ".join(filter(None, (fields.get("warning"), warning)))
    asides = {"ignored": outcome.given.ignored, "resolved": outcome.given.resolved}
    return {**fields, **{name: value for name, value in asides.items() if value}}


def mcp_result(outcome: Outcome) -> Json:
    """
    Within the call's bound on bytes, if it has one.

    Handlers fit what they read. A read that is too large even so fails: `outcome` gets the error.
    A receipt or an error is abridged instead, since it must go on saying what happened.
    """
    result, bound = _whole(outcome), outcome.style.result_bytes
    if bound is None or (size := _size(result)) <= bound:
        return result
    if outcome.tool.read_only and outcome.error is None:
        # Nothing was shown, so no read position may move.
        outcome.caller.settle(False)
        reason = f"The result would take {size} bytes, and results are bounded to {bound}."
        outcome.error = CallError(Code.result_too_large, reason, bytes=size, result_bytes=bound)
        return mcp_result(outcome)
    verdict = "Dry run: this call published nothing." if outcome.dry_run else "Done."
    lead = f"{outcome.error.code.name}:" if outcome.error else verdict
    for fields in abridgements(structured(outcome)):
        text = f"{lead} Lists and long texts are cut to fit the bound.\n{json_line(fields)}"
        result["content"] = [{"type": "text", "text": text}]
        if "structuredContent" in result:
            result["structuredContent"] = fields
        if _size(result) <= bound:
            break
    return result


def _size(result: Json) -> int:
    return len(codec.encode(result)) + ENVELOPE_BYTES


def _whole(outcome: Outcome) -> Json:
    tool, error, style = outcome.tool, outcome.error, outcome.style
    render = (style.compact and tool.options.get("compact")) or tool.options.get("text")
    result: Json = {"isError": error is not None}
    if tool.result is not Pictures and (
        style.structured
        or tool.options.get("always_structured")
        or not (tool.read_only or style.compact)
    ):
        result["structuredContent"] = structured(outcome)

    images = []
    if error is not None:
        rest = {name: value for name, value in error.fields().items() if name not in _SAID}
        text = f"{error.code.name}: {error}\n{json_line(rest)}"
        if ignored := _ignored(outcome):
            text += f"\n{ignored}"
    elif tool.result is Pictures:
        text = lines(outcome.result.text, _asides(outcome))
        images = [
            {"type": "image", "data": b64encode(image.data).decode(), "mimeType": image.mime_type}
            for image in outcome.result.images
        ]
    elif outcome.dry_run:
        text = lines(tool.options["preview"](outcome.result, outcome.arguments), _asides(outcome))
    elif style.compact and not tool.read_only and "compact" not in tool.options:
        text = _receipt(outcome)
    elif render:
        text = lines(render(outcome.result, outcome.arguments), _asides(outcome))
    else:
        text = json_line(result.get("structuredContent") or structured(outcome))
    return result | {"content": [{"type": "text", "text": text}, *images]}


def _receipt(outcome: Outcome) -> Text:
    assert outcome.identity is not None
    network, given = outcome.identity.runtime.network, asdict(outcome.arguments)
    return receipt_text(network, outcome.tool.name, structured(outcome), given, outcome.quota)


def _asides(outcome: Outcome) -> Text:
    return lines(
        *(
            say("resolved {}: {}", each["argument"], identifier(each["value"]))
            for each in outcome.given.resolved
        ),
        _ignored(outcome),
    )


def _ignored(outcome: Outcome) -> Text | None:
    names = outcome.given.ignored
    return say("ignored arguments: {}", join(", ", map(identifier, names))) if names else None
