"""Letting other calls run in the middle of a long read."""

from attrs import define, field
from twisted.internet.task import deferLater

from at_mcp.accounts.call import Call

_TURN_SECONDS = 0.005
# With no delay it would run again before the reactor had looked at its sockets.
_REST_SECONDS = 0.001


@define
class Pause:
    """Await it between pieces of work. It waits only once they have had the reactor for a while."""

    _call: Call
    _since: float = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._since = self._call.runtime.clock.seconds()

    async def __call__(self) -> None:
        clock = self._call.runtime.clock
        if clock.seconds() - self._since > _TURN_SECONDS:
            await self._call.deadline.bound(deferLater(clock, _REST_SECONDS))
            self._since = clock.seconds()
