"""Looking up particular things, which may not be there: records, accounts and mentions."""

from collections.abc import Awaitable, Iterable
from typing import TypeVar

from attrs import define, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Refused
from at_mcp.social.pages import Listing, Page
from at_mcp.social.text import Text, identifier, join, say
from at_mcp.toolkit.argument_types import Actor, PageArguments
from at_mcp.util.deferreds import gather

T = TypeVar("T")
_LOOKUPS_AT_ONCE = 16


@frozen(kw_only=True)
class AccountPageArguments(PageArguments):
    actor: Actor


@define(kw_only=True, slots=False)
class Batch(Page[T]):
    """Things read by their names, and the names that found nothing."""

    not_found: list[str]


def batch_text(listing: Listing[T], batch: Batch[T]) -> Text:
    missing = join(" ", map(identifier, batch.not_found))
    return join("\n\n", [listing.text(batch), missing and say("Not found: {}", missing)])


def nothing_at(uri: str) -> CallError:
    return CallError(Code.not_found, f"Nothing was found at {uri}.", uri=uri)


async def found(uri: str, reading: Awaitable[T]) -> T:
    """The result of `reading`, where a service's word that `uri` is missing is `not_found`."""
    try:
        return await reading
    except Refused as refusal:
        # An AppView names such an error only `InvalidRequest`.
        said = refusal.details.get("upstream_message", "").lower()
        if refusal.code is Code.upstream_rejected and ("not found" in said or "not find" in said):
            raise nothing_at(uri) from None
        raise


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
