"""An installation's state, as a command sees it."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from at_mcp.settings import Settings
from at_mcp.syntax import Json

T = TypeVar("T")
NO_DAEMON = "The daemon is not running. Start it with: at-mcp serve"


class State(Protocol):
    @property
    def live(self) -> bool:
        """Whether it is a daemon that answers."""

    async def ask(self, operation: str, /, **arguments: Any) -> Json: ...


def with_state(settings: Settings, work: Callable[[State], Awaitable[T]]) -> T:
    # Imported here, so that help and the commands that need only files start without Twisted.
    from twisted.logger import LogLevel

    from at_mcp.cli.logs import begin_logging
    from at_mcp.cli.process import run
    from at_mcp.cli.reaching import reach

    begin_logging(LogLevel.critical)
    return run(lambda reactor: reach(reactor, settings, work))
