"""Every tool, and which of them a client is shown."""

import pkgutil
from functools import cache, lru_cache
from importlib import import_module
from typing import get_args

from at_mcp.accounts.grants import Scope
from at_mcp.network import Network
from at_mcp.quoting import excerpt
from at_mcp.settings import Format
from at_mcp.syntax import Json
from at_mcp.tools import families
from at_mcp.tools.declaration import Pictures, Tool
from at_mcp.tools.schemas import input_schema, output_schemas

SCOPES: tuple[Scope, ...] = get_args(Scope)


@cache
def all_tools() -> dict[str, Tool]:
    return {
        each.name: each
        for module in pkgutil.walk_packages(families.__path__, f"{families.__name__}.")
        for each in vars(import_module(module.name)).values()
        if isinstance(each, Tool)
    }


def permits(scope: Scope, tool: Tool) -> bool:
    return SCOPES.index(tool.scope) <= SCOPES.index(scope)


@lru_cache(maxsize=64)
def tool_set(names: str) -> tuple[Tool, ...]:
    """`core`, `full` or families, joined by commas. Raises `ValueError` for any other name."""
    wanted = set(names.lower().replace(",", " ").split())
    tools = all_tools().values()
    known = ["core", "full", *dict.fromkeys(tool.family for tool in tools)]
    if unknown := wanted - {*known, "default"} if wanted else {names}:
        raise ValueError(f"{excerpt(min(unknown))} is not one of {', '.join(known)}")
    core = not wanted.isdisjoint(("core", "default"))
    return tuple(
        tool
        for tool in tools
        if "full" in wanted or tool.family in wanted or (core and tool.options.get("core"))
    )


@lru_cache(maxsize=64)
def listing(network: Network, scope: Scope, format: Format, names: str) -> list[Json]:
    tools = [
        tool
        for tool in tool_set(names)
        if permits(scope, tool) and network.serves(tool.options.get("needs", ""))
    ]
    structured = {tool.result for tool in tools if format == "json"} - {Pictures}
    schemas = output_schemas(structured)
    return [_entry(tool, network, schemas.get(tool.result)) for tool in tools]


def _entry(tool: Tool, network: Network, output_schema: Json | None) -> Json:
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
