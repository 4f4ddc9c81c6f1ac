"""The facets of a text, with its mentions looked up."""

from collections.abc import Iterable

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.records.richtext import RichText
from at_mcp.syntax import Json
from at_mcp.waiting import gather

_LOOKUPS_AT_ONCE = 16


async def find_accounts(call: Call, handles: Iterable[str]) -> dict[str, str]:
    """
    The DID of each handle that has one.

    An outage fails the call: a record cannot be given the mention that it missed.
    """
    waiting, dids = list(dict.fromkeys(handles)), {}

    async def look_up() -> None:
        while waiting:
            handle = waiting.pop()
            try:
                dids[handle] = await call.resolve(handle)
            except CallError as problem:
                if problem.code is not Code.handle_not_resolved:
                    raise

    await gather(look_up() for _ in range(_LOOKUPS_AT_ONCE))
    return dids


async def facets_of(call: Call, text: str) -> tuple[list[Json] | None, list[str]]:
    """A description's facets, None if it has none, and the handles that stay plain text."""
    rich = RichText.of(text)
    dids = await find_accounts(call, rich.handles)
    return rich.facets(call.network, dids), [each for each in rich.handles if each not in dids]
