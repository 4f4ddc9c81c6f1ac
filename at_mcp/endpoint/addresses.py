"""Where the daemon listens, and how a client is told so."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from at_mcp.accounts.config import AccountConfig
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Settings
from at_mcp.util.files import private_directory
from at_mcp.util.listeners import Listener, host_name, parse_hosts, parse_listeners

INTERFACE = "127.0.0.1"
LOOPBACK_HOSTS = frozenset({INTERFACE, "localhost", "[::1]"})
DID_HEADERS = ("x-at-mcp-account-did", "x-kite-account-did")
# How this machine reaches a listener on every interface.
_LOCALLY = {"": INTERFACE, "0.0.0.0": INTERFACE, "::": "[::1]"}
# macOS allows 104 bytes, and Linux 108.
_LONGEST_SOCKET_PATH = 100


def mcp_url(port: int) -> str:
    return f"http://{INTERFACE}:{port}/mcp"


def on_loopback(port: int) -> Listener:
    return Listener("tcp", {"port": str(port), "interface": INTERFACE})


def listeners_of(settings: Settings) -> list[Listener]:
    return parse_listeners(settings.listen) if settings.listen else [on_loopback(settings.port)]


def url_of(settings: Settings, listener: Listener, bound: tuple[str, int] | None = None) -> str:
    """Where a client finds `listener`. For systemd's, only the address that is `bound` tells."""
    if listener.kind == "unix":
        return f"unix:{listener.parameters['address']}"
    host = listener.interface or (bound[0] if bound else "")
    port = bound[1] if bound else listener.parameters["port"]
    host = _LOCALLY.get(host, f"[{host}]" if ":" in host else host)
    if not listener.secure:
        return f"http://{host}:{port}/mcp"
    # A certificate is for a name.
    names = [*parse_hosts(settings.allowed_hosts or ""), host]
    return f"https://{'localhost' if names[0] in LOOPBACK_HOSTS else names[0]}:{port}/mcp"


def best_url(urls: Sequence[str]) -> str:
    """The first that any client can use, which a Unix socket's is not."""
    return min(urls, key=lambda url: url.startswith("unix:"))


def hosts_of(settings: Settings, urls: Sequence[str]) -> frozenset[str]:
    """The names that the endpoint answers to: loopback's, the allowed ones, and those in `urls`."""
    own = (host_name(url.split("/")[2]) for url in urls if url.startswith("http"))
    return LOOPBACK_HOSTS.union(parse_hosts(settings.allowed_hosts or ""), filter(None, own))


def descriptor(account: AccountConfig, url: str, token: str | None = None) -> Json:
    """What an MCP client needs to act as `account`, but for the grant if none is given."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    headers[DID_HEADERS[0]] = account.did
    return {
        "name": f"at_mcp-{account.id}",
        "type": "http",
        "url": url,
        "headers": [{"name": name, "value": value} for name, value in headers.items()],
    }


def operator_socket(state_dir: Path) -> Path:
    """In the state directory, unless that would make its path too long to bind."""
    path = state_dir.resolve() / "operator.sock"
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        return path
    # Not TMPDIR: the daemon and a shell need not agree on that.
    directory = Path("/tmp").resolve() / f"at-mcp-{os.getuid()}"
    private_directory(directory)
    if directory.stat().st_uid != os.getuid():
        raise SetupError(f"{directory} is another user's. Use a shorter AT_MCP_STATE_DIR.")
    return directory / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.sock"
