"""What the tools that change a setting share."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import Change
from at_mcp.errors import invalid
from at_mcp.quoting import excerpt
from at_mcp.syntax import format_time, parse_time
from at_mcp.tools.writing.receipts import Receipt

T = TypeVar("T")
UNDO_WITH_PREVIOUS = "To undo, call again with the previous values."
NO_SWAP = "If another client changed the preferences at the same moment, its change is lost."


@frozen(kw_only=True)
class ChangeReceipt(Receipt, Generic[T]):
    previous: T
    now: T
    note: str | None

    @classmethod
    def of(cls, action: str, change: Change[T], *notes: str | None, **fields: Any) -> Self:
        """`notes` say how to undo the change and what else to know, if there was one."""
        return cls(
            action=action,
            unchanged=change.unchanged,
            previous=change.previous,
            now=change.now,
            note=None if change.unchanged else " ".join(filter(None, notes)),
            **fields,
        )


def id_maker(call: Call) -> Callable[[], str]:
    return lambda: call.identity.keys.next(call.now())


def checked_time(argument: str, text: str) -> str:
    """`text` as the protocol writes a time."""
    try:
        return format_time(parse_time(text))
    except (ValueError, OverflowError):
        problem = f"must be a time such as 2026-01-31T12:00:00Z, not {excerpt(text)}"
        raise invalid(argument, problem) from None
