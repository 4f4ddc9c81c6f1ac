"""The text of docs/tools.md, derived from the tools' declarations."""

import json
from collections.abc import Iterable, Iterator, Sequence

from at_mcp.errors import Code
from at_mcp.protocol.network import BUILT_IN, Network, load_network
from at_mcp.protocol.syntax import Json
from at_mcp.toolkit.catalogue import Catalogue
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.schemas import input_schema

_INTRODUCTION = """\
# Tools

`make docs` writes this page from the tools' declarations. Limits are Bluesky's.
[hosts.md](hosts.md) covers result formats and how arguments are read.

Each tool names the least scope that may call it: `read`, `write` or `manage`. Those marked
**quota** spend the write quota. Required arguments are in **bold**. A tool marked **stubbed** is
tested, wholly or in part, against a stub and not against Bluesky's reference servers."""
_SETS = """\
## Tool sets

A grant's `--tools`, or else `AT_MCP_TOOLS`, picks what is listed: `full` (the default), or any of
these joined by commas. An unlisted tool can still be called within the grant's scope."""
_ERRORS = """\
## Error codes

A failed call is a result with `isError`, whose text starts with its code. `retry` says whether
to repeat the call."""


def page(catalogue: Catalogue) -> str:
    networks = [load_network(name) for name in BUILT_IN]
    families = {family.name: family.tools for family in catalogue.families}
    sets = [
        ("`core`", _names(catalogue.tool_set("core"))),
        *((f"[`{name}`](#{name})", _names(members)) for name, members in families.items()),
    ]
    blocks = [_INTRODUCTION, _SETS, _table(("Set", "Tools"), sets)]
    for name, members in families.items():
        blocks += [f"## {name}", *(_tool(tool, networks) for tool in members)]
    codes = [(f"`{code.name}`", f"`{code.retry}`", code.advice) for code in Code]
    return "\n\n".join([*blocks, _ERRORS, _table(("Code", "Retry", "Advice"), codes)]) + "\n"


def _names(tools: Iterable[Tool]) -> str:
    return ", ".join(f"`{tool.name}`" for tool in tools)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _tool(tool: Tool, networks: list[Network]) -> str:
    traits = [f"`{tool.scope}`"]
    if tool.publishes:
        traits.append("**quota**")
    if tool.needs_messages:
        traits.append("`--messages`")
    serving = [each for each in networks if tool.served_by(each)]
    traits += [f"not on {each.label}" for each in networks if each not in serving]
    network = serving[0]
    words = [f"({', '.join(traits)})", tool.summary.format(network=network)]
    if "stubbed" in tool.options:
        words.append(f"**stubbed:** {tool.options['stubbed']}")
    arguments = "\n".join(_arguments(input_schema(tool.arguments, network), ""))
    return f"### {tool.name}\n\n{' '.join(words)}\n\n{arguments}".rstrip()


def _arguments(schema: Json, indent: str) -> Iterator[str]:
    for name, each in schema.get("properties", {}).items():
        shown = f"**`{name}`**" if name in schema.get("required", ()) else f"`{name}`"
        description = f": {each['description']}" if "description" in each else ""
        yield f"{indent}- {shown} ({_kind(each)}){description}"
        yield from _arguments(each.get("items", each), indent + "  ")


def _kind(schema: Json) -> str:
    kind: str = schema["type"]
    if "enum" in schema:
        kind = " / ".join(f"`{value}`" for value in schema["enum"])
    elif "items" in schema:
        kind = f"list of {_kind(schema['items'])}"
        if "maxItems" in schema:
            kind += f"; {schema.get('minItems', 0)}-{schema['maxItems']} entries"
    elif "maximum" in schema:
        kind = f"{schema['minimum']}-{schema['maximum']}"
    if "default" in schema:
        kind += f"; default `{json.dumps(schema['default'])}`"
    return kind
