"""What an operator can see and do, and the ways in for that."""

from typing import Any, Protocol

from at_mcp.protocol.syntax import Json


class Backend(Protocol):
    @property
    def live(self) -> bool:
        """Whether it is a daemon that answers."""

    async def ask(self, operation: str, /, **arguments: Any) -> Json: ...
