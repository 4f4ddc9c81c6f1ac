"""An outcome as an MCP result. Its text alone is always enough to go on."""

from base64 import b64encode

import msgspec

from at_mcp.protocol.syntax import Json
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.toolkit.declaration import Pictures
from at_mcp.toolkit.invocation import Outcome
from at_mcp.util.escaping import json_line

# The message of an error already says these.
_SAID = ("message", "code", "problems", "argument", "upstream_message", "deleted")


def structured(outcome: Outcome) -> Json:
    fields = outcome.error.fields() if outcome.error else msgspec.to_builtins(outcome.result)
    asides = {"ignored": outcome.given.ignored, "resolved": outcome.given.resolved}
    return {**fields, **{name: value for name, value in asides.items() if value}}


def mcp_result(outcome: Outcome) -> Json:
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
    elif render:
        text = lines(render(outcome.result, outcome.arguments), _asides(outcome))
    else:
        text = json_line(result.get("structuredContent") or structured(outcome))
    return result | {"content": [{"type": "text", "text": text}, *images]}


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
