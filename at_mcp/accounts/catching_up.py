"""
An AppView applies a write to drafts, bookmarks or notification settings after it has answered.

Until then it reads, and merges the next write into, what it had before. So a writer keeps
its turn until the write shows, and the call that follows builds on it.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from twisted.internet.task import deferLater

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError

T = TypeVar("T")
_LONGEST_WAIT_SECONDS = 2
_FIRST_PAUSE_SECONDS = 0.05


async def caught_up(
    call: Call, read: Callable[[], Awaitable[T]], shows: Callable[[T], object]
) -> T | None:
    """What `read` gives once it `shows` the write; None if that is slow. It never fails."""

    async def poll() -> T:
        pause = _FIRST_PAUSE_SECONDS
        while not shows(found := await read()):
            await deferLater(call.runtime.clock, pause)
            pause *= 2
        return found

    with suppress(CallError):
        return await call.deadline.within(_LONGEST_WAIT_SECONDS, poll())
    return None
