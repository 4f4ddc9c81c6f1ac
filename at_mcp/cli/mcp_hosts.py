"""The applications that run MCP servers, and the configuration that each takes."""

import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from at_mcp.accounts.config import AccountConfig
from at_mcp.connect import is_exposed, parse_url
from at_mcp.endpoint.addresses import descriptor
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Format

# Several hosts show a model the structure and drop the text, and several cap how many tools
# all their servers may list together. These terms suit every one.
FORMAT: Format = "text"
TOOLS = "core"
TRANSPORTS = ("http", "stdio")
# A host shows a model `mcp__SERVER__TOOL`, of which some models take 64 characters.
LONGEST_SERVER_NAME = 30


@frozen
class McpHost:
    """
    An application that runs MCP servers, such as Claude Code, and `where` it is configured.

    `form` writes out a server's descriptor. The first of `transports` is the best.
    """

    where: str
    form: Callable[[Json], str]
    transports: tuple[str, ...] = TRANSPORTS


def stdio_descriptor(
    account: AccountConfig, url: str, token: str, ca_file: str | None = None
) -> Json:
    flags = ["--ca-file", ca_file] if ca_file else []
    flags += ["--allow-plain-http"] if is_exposed(parse_url(url)) else []
    return {
        "name": descriptor(account, url)["name"],
        # By its full path: a host does not start its servers with your shell's PATH.
        "command": str(Path(sys.executable).with_name("at_mcp-connect")),
        "args": ["--url", url, "--did", account.did, *flags],
        "env": {"AT_MCP_GRANT": token},
    }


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


ANY_CLIENT = McpHost("Give your MCP client this", client_configuration)
HOSTS = {
    "claude-code": McpHost("Run this in a shell", _claude_code),
    "claude-desktop": McpHost(
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), "
        "then quit and reopen Claude Desktop",
        client_configuration,
        transports=("stdio",),
    ),
    "codex": McpHost("Add this to ~/.codex/config.toml, then start Codex again", _codex),
    "cursor": McpHost("Merge this into ~/.cursor/mcp.json", _cursor),
    "vscode": McpHost(
        'Merge this into the mcp.json that the command "MCP: Open User Configuration" opens',
        _vscode,
    ),
}
