"""Every tool, and which of them a client is shown."""

from collections.abc import Iterable
from functools import lru_cache

from at_mcp.accounts.grants import Grant
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Format
from at_mcp.toolkit.declaration import Family, Pictures, Tool
from at_mcp.toolkit.schemas import input_schema, output_schemas, with_warning
from at_mcp.util.escaping import excerpt


class OutOfScope(Exception):
    """A grant does not reach a tool. Each front says so in its own way."""

    def __init__(self, grant: Grant, tool: Tool) -> None:
        super().__init__(f"{tool.name} needs a {tool.scope} grant, and this one is {grant.scope}.")
        self.tool = tool


def permits(grant: Grant, tool: Tool) -> bool:
    """The one rule of who may be shown a tool, and call it."""
    return grant.covers(tool.scope)


def check_scope(grant: Grant, tool: Tool) -> None:
    if not permits(grant, tool):
        raise OutOfScope(grant, tool)


class Catalogue:
    """The tools of the families that it is handed, by name and in their order."""

    def __init__(self, families: Iterable[Family]) -> None:
        self.families = list(families)
        self.tools = {tool.name: tool for family in self.families for tool in family.tools}
        self._entries = lru_cache(maxsize=64)(self._make_entries)

    def tool_set(self, names: str) -> list[Tool]:
        """`core`, `full` or families, joined by commas. Raises `ValueError` for any other name."""
        wanted = set(names.lower().replace(",", " ").split())
        known = ["core", "full", *(family.name for family in self.families)]
        if unknown := wanted - {*known, "default"} if wanted else {names}:
            raise ValueError(f"{excerpt(min(unknown))} is not one of {', '.join(known)}")
        core = not wanted.isdisjoint(("core", "default"))
        return [
            tool
            for family in self.families
            for tool in family.tools
            if "full" in wanted or family.name in wanted or (core and tool.options.get("core"))
        ]

    def shown(self, network: Network, grant: Grant, names: str) -> list[Tool]:
        """Those of the tool set `names` that the grant permits and the network serves."""
        return [
            tool
            for tool in self.tool_set(names)
            if permits(grant, tool) and network.serves(tool.options.get("needs", ""))
        ]

    def listing(self, network: Network, grant: Grant, format: Format, names: str) -> list[Json]:
        """The entries of `tools/list`, for the tool set `names`."""
        shown = tuple(tool.name for tool in self.shown(network, grant, names))
        return self._entries(network, format, shown)

    def _make_entries(self, network: Network, format: Format, names: tuple[str, ...]) -> list[Json]:
        tools = [self.tools[name] for name in names]
        schemas = output_schemas({tool.result for tool in tools if format == "json"} - {Pictures})
        return [_entry(tool, network, schemas.get(tool.result)) for tool in tools]


def _entry(tool: Tool, network: Network, output_schema: Json | None) -> Json:
    if output_schema and not tool.read_only:
        output_schema = with_warning(output_schema)
    annotations = {
        "readOnlyHint": tool.read_only,
        "destructiveHint": tool.destructive,
        "idempotentHint": not tool.options.get("repeats"),
        "openWorldHint": not tool.options.get("local"),
    }
    if not tool.read_only:
        annotations |= dict.fromkeys(("at_mcp/publicWrite", "kite/publicWrite"), tool.publishes)
    entry = {
        "name": tool.name,
        "title": tool.title,
        "description": tool.description.format(network=network),
        "inputSchema": input_schema(tool.arguments, network),
        "annotations": annotations,
    }
    if output_schema is not None:
        entry["outputSchema"] = output_schema
    return entry
