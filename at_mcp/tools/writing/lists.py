"""Steps shared by the tools for lists and for starter packs, each of which stands on a list."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from at_mcp.accounts.call import Call, OutcomeUnknown
from at_mcp.accounts.repository import Repository
from at_mcp.errors import invalid
from at_mcp.links import record_link
from at_mcp.quoting import excerpt
from at_mcp.records.lists import described, list_arguments
from at_mcp.records.writes import Write
from at_mcp.syntax import Json
from at_mcp.tools.writing.editing import missing, record_uri, required
from at_mcp.tools.writing.facets import facets_of
from at_mcp.tools.writing.receipts import EditReceipt, Receipt, RecordReceipt, edit_receipt
from at_mcp.views.text import Text, identifier, say

LIST, ITEM, PACK = "graph.list", "graph.listitem", "graph.starterpack"


@frozen(kw_only=True)
class Created(RecordReceipt):
    name: str
    web_url: str | None


@frozen(kw_only=True)
class Deleted(Receipt):
    uri: str
    deleted_count: int
    deleted: list[str]


def deletion_text(receipt: Deleted, arguments: object) -> Text:
    """A model has no use for the URI of each of a long list's items."""
    uri = identifier(receipt.uri)
    if receipt.unchanged:
        return say("Unchanged: you have nothing at {}. It may be deleted already.", uri)
    return say("Deleted {}. Records removed in all: {}.", uri, receipt.deleted_count)


@frozen
class Wording:
    """The name and description that a call gave. None keeps what a record has."""

    name: str | None
    description: str | None
    facets: list[Json] | None
    note: str

    @classmethod
    async def of(cls, call: Call, name: str | None, description: str | None) -> "Wording":
        description = description and description.strip()
        facets, unresolved = await facets_of(call, description or "")
        handles = ", ".join(map(excerpt, unresolved))
        note = f"These name no account, and stay plain text: {handles}." if handles else ""
        return cls(name, description, facets, note)

    def onto(self, record: Json) -> Json:
        return described(record, self.name, self.description, self.facets)


async def list_of(call: Call, argument: str, uri: str) -> str:
    """A list's own URI, or that of the list under a starter pack."""
    if not record_uri(call, uri, PACK):
        return uri
    pack = await required(call, uri, "starter pack")
    if (named := record_uri(call, pack.value.get("list"), LIST)) is None:
        raise invalid(argument, "is a starter pack that names no list")
    return await call.canonical(named)


async def create(call: Call, action: str, writes: list[Write], wording: Wording) -> Created:
    """One commit, whose last record is the one that was asked for."""
    try:
        record = (await Repository(call).apply(writes))[-1]
    except OutcomeUnknown as doubt:
        advice = "Look for that uri with get_record before you repeat this."
        raise OutcomeUnknown(doubt.cause, advice=advice, uri=writes[-1].uri) from None
    return Created(
        action=action,
        uri=record.uri,
        cid=record.cid,
        note=wording.note or None,
        name=record.value["name"],
        web_url=record_link(call.network, record.uri),
    )


async def update(
    call: Call, action: str, uri: str, wording: Wording, change: Callable[[Json], Json]
) -> EditReceipt:
    def changed(old: Json | None) -> Json:
        if old is None:
            raise missing(uri, "starter pack" if record_uri(call, uri, PACK) else "list")
        return change(wording.onto(old))

    edit = await Repository(call).edit(uri, changed)
    assert edit.before is not None and edit.after is not None
    before, after = list_arguments(edit.before.value), list_arguments(edit.after.value)
    return edit_receipt(action, edit.after, edit.unchanged, before, after, wording.note)


async def delete(
    call: Call, action: str, uri: str, find: Callable[[], Awaitable[list[str]]]
) -> Deleted:
    deleted = await Repository(call).delete_all(find)
    return Deleted(
        action=action,
        unchanged=not deleted,
        uri=uri,
        deleted_count=len(deleted),
        deleted=deleted,
    )
