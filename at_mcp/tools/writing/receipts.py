"""What every write answers with."""

from attrs import frozen

from at_mcp.records.writes import Record
from at_mcp.syntax import Json


@frozen(kw_only=True)
class Receipt:
    """`action` is the tool's name. A tool's own receipt extends this with what it touched."""

    ok: bool = True
    action: str
    unchanged: bool = False


@frozen(kw_only=True)
class RecordReceipt(Receipt):
    """`uri` and `cid` are of the record written, or of the one that was already there."""

    uri: str | None = None
    cid: str | None = None
    note: str | None = None


@frozen(kw_only=True)
class DeletionReceipt(Receipt):
    uri: str | None
    note: str | None = None
    deleted: list[str]


@frozen(kw_only=True)
class EditReceipt(RecordReceipt):
    """`previous` and `now` hold what `changed`, in the form of the tool's own arguments."""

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
        notes.append("A replaced picture is deleted, so only its file can bring it back.")
    elif pictures:
        notes.append("A picture can be replaced here, but only the app removes one.")
    return EditReceipt(
        action=action,
        unchanged=unchanged,
        uri=record.uri if record else None,
        cid=record.cid if record else None,
        note=" ".join(filter(None, notes)) or None,
        changed=changed,
        previous={name: before[name] for name in changed if name in before},
        now={name: after[name] for name in changed if name in after},
    )
