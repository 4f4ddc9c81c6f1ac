"""Reads of particular things, which may not be there."""

from collections.abc import Awaitable
from typing import TypeVar

from attrs import define, frozen

from at_mcp.errors import CallError, Code, Refused
from at_mcp.tools.kinds import Actor, PageArguments
from at_mcp.views.pages import Listing, Page
from at_mcp.views.text import Text, identifier, join, say

T = TypeVar("T")


@frozen(kw_only=True)
class AccountPageArguments(PageArguments):
    actor: Actor


@define(kw_only=True, slots=False)
class Batch(Page[T]):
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
