"""Every tool, and which of them a client is shown."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from attrs import frozen

from at_mcp.accounts.grants import Grant
from at_mcp.errors import invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Format
from at_mcp.toolkit.declaration import Family, Pictures, Tool
from at_mcp.toolkit.schemas import input_schema, output_schemas, with_warning
from at_mcp.util.escaping import excerpt


class OutOfScope(Exception):
    """A grant does not reach a tool. Each front says so in its own way."""

    def __init__(self, grant: Grant, tool: Tool) -> None:
        if tool.needs_messages and not grant.messages:
            reason = f"{tool.name} needs access to direct messages, which only the operator gives."
        elif grant.covers(tool.scope):
            reason = f"The operator has left {tool.name} out of this grant."
        else:
            reason = f"{tool.name} needs a {tool.scope} grant, and this one is {grant.scope}."
        super().__init__(reason)
        self.tool = tool


@frozen
class SideDoor:
    """With `argument`, or if not `when_given` without it, `tool` does the work of `leads_to`."""

    tool: str
    argument: str
    leads_to: str
    when_given: bool = True

    @property
    def rule(self) -> str:
        return f"{'cannot' if self.when_given else 'must'} be given"


SIDE_DOORS = (
    SideDoor("reply", "ack", "ack_inbox"),
    SideDoor("post_thread", "reply_to", "reply"),
    SideDoor("post_thread", "reply_to", "post", when_given=False),
    SideDoor("create_starter_pack", "actors", "add_to_list"),
)


class Catalogue:
    """The tools of the families that it is handed, by name and in their order."""

    def __init__(self, families: Iterable[Family]) -> None:
        self.families = list(families)
        self.tools = {tool.name: tool for family in self.families for tool in family.tools}
        self._entries = lru_cache(maxsize=64)(self._make_entries)
        core = [name for name, tool in self.tools.items() if tool.options.get("core")]
        self._sets = {"core": core, "full": list(self.tools)} | {
            family.name: [tool.name for tool in family.tools] for family in self.families
        }
        self._named = {name: {name} for name in self.tools} | {
            name: set(members) for name, members in (self._sets | {"default": core}).items()
        }

    def tool_set(self, names: str) -> list[Tool]:
        """`core`, `full`, families or tools, joined by commas. Raises `ValueError` for others."""
        wanted = names.lower().replace(",", " ").split()
        if unknown := set(wanted) - self._named.keys() if wanted else {names}:
            name = min(unknown)
            guess = "".join(f" (is it {n}?)" for n in get_close_matches(name, self._named, 1))
            known = ", ".join(self._sets)
            raise ValueError(f"{excerpt(name)} names no tool{guess}, and is not one of {known}")
        return [tool for name, tool in self.tools.items() if self._among(name, wanted)]

    def _among(self, tool: str, names: Iterable[str] | None) -> bool:
        return any(tool in self._named[name] for name in names or ())

    def abbreviated(self, tools: Iterable[str]) -> list[str]:
        """The same tools, with a set's name in place of all of its members."""
        left, sets = dict.fromkeys(tools), []
        for name, members in sorted(self._sets.items(), key=lambda each: -len(each[1])):
            if left.keys() >= set(members):
                sets.append(name)
                left = {tool: None for tool in left if tool not in members}
        return [*sets, *left]

    def permits(self, grant: Grant, tool: Tool) -> bool:
        """The one rule of who may be shown a tool, and call it."""
        return (
            grant.covers(tool.scope)
            and (grant.messages or not tool.needs_messages)
            and (grant.only is None or self._among(tool.name, grant.only))
            and not self._among(tool.name, grant.deny)
        )

    def check_scope(self, grant: Grant, tool: Tool) -> None:
        if not self.permits(grant, tool):
            raise OutOfScope(grant, tool)

    def shut_doors(self, grant: Grant, tool: Tool) -> list[SideDoor]:
        """A tool's plainest use is shut only by a denial: to name it in `only` is to allow that."""
        return [
            door
            for door in SIDE_DOORS
            if door.tool == tool.name
            and (
                not self.permits(grant, self.tools[door.leads_to])
                if door.when_given
                else self._among(door.leads_to, grant.deny)
            )
        ]

    def check_side_doors(self, grant: Grant, tool: Tool, arguments: object) -> None:
        for door in self.shut_doors(grant, tool):
            if bool(getattr(arguments, door.argument)) == door.when_given:
                raise invalid(door.argument, f"{door.rule}: this grant may not use {door.leads_to}")

    def shown(self, network: Network, grant: Grant, names: str) -> list[Tool]:
        """Those of the tool set `names` that the grant permits and the network serves."""
        return [
            tool
            for tool in self.tool_set(names)
            if self.permits(grant, tool) and tool.installed and tool.served_by(network)
        ]

    def listed(self, network: Network, grant: Grant, names: str) -> list[Tool]:
        """Those `shown`, and with access to messages their tools, whatever the tool set."""
        added = [name for name, tool in self.tools.items() if tool.needs_messages]
        return self.shown(network, grant, ",".join([names, *added]))

    def listing(
        self,
        network: Network,
        grant: Grant,
        format: Format,
        names: str,
        media_dir: Path | None = None,
    ) -> list[Json]:
        """The entries of `tools/list`, for the tool set `names`."""
        shown = tuple(tool.name for tool in self.listed(network, grant, names))
        return self._entries(network, format, shown, media_dir)

    def _make_entries(
        self, network: Network, format: Format, names: tuple[str, ...], media_dir: Path | None
    ) -> list[Json]:
        tools = [self.tools[name] for name in names]
        schemas = output_schemas({tool.result for tool in tools if format == "json"} - {Pictures})
        return [_entry(tool, network, media_dir, schemas.get(tool.result)) for tool in tools]


def _entry(
    tool: Tool, network: Network, media_dir: Path | None, output_schema: Json | None
) -> Json:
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
        "inputSchema": input_schema(tool.arguments, network, media_dir),
        "annotations": annotations,
    }
    if output_schema is not None:
        entry["outputSchema"] = output_schema
    return entry
