"""The records of lists and starter packs, and the steps that write both kinds."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.directory import unresolved
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import OutcomeUnknown, WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.links import record_link
from at_mcp.protocol.records import Write, check_length, picture_cid, revised
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.fields import entries
from at_mcp.social.richtext import RichText
from at_mcp.social.text import Text, identifier, say
from at_mcp.toolkit.receipts import EditReceipt, Receipt, RecordReceipt, edit_receipt
from at_mcp.tools.shared.editing import existing, missing, record_uri
from at_mcp.tools.shared.lookups import find_accounts
from at_mcp.util.escaping import excerpt

LIST_NAME_BYTES = 64
LIST, ITEM, PACK = "graph.list", "graph.listitem", "graph.starterpack"


def check_texts(name: str | None, description: str | None, of_pack: bool = False) -> None:
    if name is not None:
        if not name.strip():
            raise invalid("name", "must not be blank")
        check_length("name", name.strip(), *((50, 500) if of_pack else (None, LIST_NAME_BYTES)))
    check_length("description", description and description.strip(), 300, 3000)


def as_list_name(pack_name: str) -> str:
    """A pack's name may be longer than that of its list, which no one sees."""
    return pack_name.encode()[:LIST_NAME_BYTES].decode(errors="ignore")


def described(
    record: Json, name: str | None, description: str | None, facets: list[Json] | None
) -> Json:
    """Facets are byte ranges in one description, so they come and go with it."""
    record = revised(record, name=name and name.strip())
    if description is None or description == record.get("description"):
        return record
    return revised(record, description=description, descriptionFacets=facets or [])


def with_feeds(pack: Json, feeds: list[str] | None) -> Json:
    """The app stores more than a feed's URI, and a feed that stays keeps that."""
    if feeds is None:
        return pack
    stored = {each["uri"]: each for each in entries(pack, "feeds", "uri")}
    return revised(pack, feeds=[stored.get(uri, {"uri": uri}) for uri in dict.fromkeys(feeds)])


def list_arguments(record: Json) -> Json:
    """Of a list or a starter pack."""
    return {
        "name": record.get("name"),
        "description": record.get("description") or "",
        "avatar_cid": picture_cid(record, "avatar"),
        "feeds": [each["uri"] for each in entries(record, "feeds", "uri")],
    }


@frozen(kw_only=True)
class Created(RecordReceipt):
    """The receipt for a new list or starter pack."""

    name: str
    web_url: str | None


@frozen(kw_only=True)
class Deleted(Receipt):
    """The receipt for deleting a list or starter pack."""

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
        facets, unknown = await _facets_of(call, description or "")
        handles = ", ".join(map(excerpt, unknown))
        note = f"These name no account, and stay plain text: {handles}." if handles else ""
        return cls(name, description, facets, note)

    def onto(self, record: Json) -> Json:
        return described(record, self.name, self.description, self.facets)


async def list_of(call: Call, argument: str, uri: str) -> str:
    """A list's own URI, or that of the list under a starter pack."""
    if not record_uri(call, uri, PACK):
        return uri
    pack = await existing(call, uri, "starter pack")
    if (named := record_uri(call, pack.value.get("list"), LIST)) is None:
        raise invalid(argument, "is a starter pack that names no list")
    return await call.canonical(named)


async def member_dids(call: Call, actors: list[str]) -> list[str]:
    """Each account once, in the order given."""
    handles = [actor for actor in actors if not is_did(actor)]
    dids = await find_accounts(call, handles)
    for handle in handles:
        if handle not in dids:
            raise unresolved(handle)
    return list(dict.fromkeys(dids.get(actor, actor) for actor in actors))


async def create(call: WriteCall, action: str, writes: list[Write], wording: Wording) -> Created:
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
    call: WriteCall, action: str, uri: str, wording: Wording, change: Callable[[Json], Json]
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
    call: WriteCall, action: str, uri: str, find: Callable[[], Awaitable[list[str]]]
) -> Deleted:
    deleted = await Repository(call).delete_all(find)
    return Deleted(
        action=action,
        unchanged=not deleted,
        uri=uri,
        deleted_count=len(deleted),
        deleted=deleted,
    )


async def _facets_of(call: Call, text: str) -> tuple[list[Json] | None, list[str]]:
    """A description's facets, None if it has none, and the handles that stay plain text."""
    rich = RichText.of(text)
    dids = await find_accounts(call, rich.handles)
    return rich.facets(call.network, dids), [each for each in rich.handles if each not in dids]
