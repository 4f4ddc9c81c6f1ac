"""The common MCP hosts, and the form in which each takes a server."""

import json
import shlex
from collections.abc import Callable

from attrs import frozen

from at_mcp.settings import Format
from at_mcp.syntax import Json

# Several hosts show a model the structure and drop the text, and several cap how many tools
# all their servers may list together. These terms suit every one.
FORMAT: Format = "text"
TOOLS = "core"
TRANSPORTS = ("http", "stdio")
# A host shows a model `mcp__SERVER__TOOL`, of which some models take 64 characters.
LONGEST_SERVER_NAME = 30


@frozen
class Host:
    """`form` writes out a server's descriptor. The first of `transports` is the best."""

    where: str
    form: Callable[[Json], str]
    transports: tuple[str, ...] = TRANSPORTS


def _server(mcp: Json) -> Json:
    server = {key: value for key, value in mcp.items() if key != "name"}
    if "headers" in server:
        server["headers"] = {header["name"]: header["value"] for header in mcp["headers"]}
    return server


def client_configuration(mcp: Json) -> str:
    """The `mcpServers` form that most clients take."""
    return json.dumps({"mcpServers": {mcp["name"]: _server(mcp)}}, indent=2)


def _claude_code(mcp: Json) -> str:
    # --env and --header each take every word up to the next option, so the name follows neither.
    words = ["claude", "mcp", "add"]
    if "url" in mcp:
        words += ["--transport", "http", "--scope", "user", mcp["name"], mcp["url"]]
        for header in mcp["headers"]:
            words += ["--header", f"{header['name']}: {header['value']}"]
    else:
        for name, value in mcp["env"].items():
            words += ["--env", f"{name}={value}"]
        words += ["--transport", "stdio", "--scope", "user", mcp["name"]]
        words += ["--", mcp["command"], *mcp["args"]]
    return shlex.join(words)


def _codex(mcp: Json) -> str:
    server = _server(mcp)
    if "url" in server:
        server = {"url": server["url"], "http_headers": server["headers"]}
    settings = (f"{key} = {_toml(value)}" for key, value in server.items())
    return "\n".join([f"[mcp_servers.{mcp['name']}]", *settings])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _cursor(mcp: Json) -> str:
    if "url" in mcp:
        return client_configuration({key: value for key, value in mcp.items() if key != "type"})
    return client_configuration({"type": "stdio", **mcp})


def _vscode(mcp: Json) -> str:
    return json.dumps({"servers": {mcp["name"]: {"type": "stdio", **_server(mcp)}}}, indent=2)


ANY_CLIENT = Host("Give your MCP client this", client_configuration)
HOSTS = {
    "claude-code": Host("Run this in a shell", _claude_code),
    "claude-desktop": Host(
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), "
        "then quit and reopen Claude Desktop",
        client_configuration,
        transports=("stdio",),
    ),
    "codex": Host("Add this to ~/.codex/config.toml, then start Codex again", _codex),
    "cursor": Host("Merge this into ~/.cursor/mcp.json", _cursor),
    "vscode": Host(
        'Merge this into the mcp.json that the command "MCP: Open User Configuration" opens',
        _vscode,
    ),
}
