"""What an operator can see and do, and the ways in for that."""

from typing import Any, Protocol

from at_mcp.protocol.syntax import Json


class Backend(Protocol):
    """What runs a command's operations: the daemon or, with none running, the command itself."""

    @property
    def is_daemon(self) -> bool: ...

    async def ask(self, operation: str, /, **arguments: Any) -> Json: ...
