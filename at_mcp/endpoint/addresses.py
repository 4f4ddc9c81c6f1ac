"""Where the daemon listens, and how a client is told so."""

import hashlib
import os
from pathlib import Path

from at_mcp.accounts.config import AccountConfig
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.util.files import private_directory

INTERFACE = "127.0.0.1"
DID_HEADERS = ("x-at-mcp-account-did", "x-kite-account-did")
# macOS allows 104 bytes, and Linux 108.
_LONGEST_SOCKET_PATH = 100


def mcp_url(port: int) -> str:
    return f"http://{INTERFACE}:{port}/mcp"


def descriptor(account: AccountConfig, port: int, token: str | None = None) -> Json:
    """What an MCP client needs to act as `account`, but for the grant if none is given."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    headers[DID_HEADERS[0]] = account.did
    return {
        "name": f"at_mcp-{account.id}",
        "type": "http",
        "url": mcp_url(port),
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
