"""What every write answers with."""

from typing import Any, Generic, Self, TypeVar

from attrs import frozen
from twisted.internet.defer import Deferred

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import Change
from at_mcp.errors import CallError
from at_mcp.protocol.records import Record
from at_mcp.protocol.syntax import Json
from at_mcp.store.quota import Quotas, QuotaUsage

T = TypeVar("T")
_QUOTA_SECONDS = 1


@frozen(kw_only=True)
class Receipt:
    """
    A write's result.

    `action` is the tool's name. A tool's own receipt extends this with what it touched.
    """

    ok: bool = True
    action: str
    unchanged: bool = False


@frozen(kw_only=True)
class RecordReceipt(Receipt):
    """
    The receipt for making a record.

    `uri` and `cid` are of the record written, or of the one that was already there.
    """

    uri: str | None = None
    cid: str | None = None
    note: str | None = None


@frozen(kw_only=True)
class DeletionReceipt(Receipt):
    """The receipt for deleting records. `deleted` has their AT URIs."""

    uri: str | None
    note: str | None = None
    deleted: list[str]


@frozen(kw_only=True)
class EditReceipt(RecordReceipt):
    """
    The receipt for changing some fields of a record.

    `previous` and `now` hold what `changed`, in the form of the tool's own arguments.
    """

    warning: str | None = None
    changed: list[str]
    previous: Json
    now: Json


def edit_receipt(
    action: str, record: Record | None, unchanged: bool, before: Json, after: Json, note: str = ""
) -> EditReceipt:
    """`before` and `after` are the arguments that would give the record as it was, and is."""
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    pictures = [name for name in changed if name.endswith("_cid")]
    notes = [note]
    if changed != pictures:
        notes.append(f"To undo, call {action} with the values in previous.")
    if any(map(before.get, pictures)):
        notes.append(
            "A replaced or removed picture is deleted, so only its file can bring it back."
        )
    elif pictures and action == "update_profile":
        notes.append("Take a picture off again by naming it in remove.")
    elif pictures:
        notes.append("A picture can be replaced here, but only the app removes one.")
    warning = None
    if emptied := [name for name in changed if before.get(name) and after.get(name) in ("", [])]:
        warning = (
            f"An empty value removes a field, so these are gone: {', '.join(emptied)}. To restore "
            f"them, call {action} with their values in previous. To keep a field, leave it out."
        )
    return EditReceipt(
        warning=warning,
        action=action,
        unchanged=unchanged,
        uri=record.uri if record else None,
        cid=record.cid if record else None,
        note=" ".join(filter(None, notes)) or None,
        changed=changed,
        previous={name: before[name] for name in changed if name in before},
        now={name: after[name] for name in changed if name in after},
    )


@frozen(kw_only=True)
class ChangeReceipt(Receipt, Generic[T]):
    """The receipt for changing a setting, with its value before and after."""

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


async def quota_if_known(call: Call) -> QuotaUsage | None:
    """For a write that has succeeded, and so must neither fail nor stall with the disk."""
    # A wait on the state cannot be cut, but a wait on this can.
    usage: Deferred[QuotaUsage] = Deferred()
    try:
        quotas = Quotas(call.runtime.database)
        quotas.usage(call.did, call.identity.quota, call.now()).chainDeferred(usage)
        return await call.deadline.within(_QUOTA_SECONDS, usage)
    except CallError:
        return None
