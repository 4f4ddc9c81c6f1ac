"""The account's own lists, and who is on them."""

import builtins
from typing import Annotated, Literal

from attrs import asdict, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.records import Record, Write, new_record, revised
from at_mcp.social.lists import purpose_token
from at_mcp.toolkit.argument_types import Actor, ListUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import DeletionReceipt, EditReceipt, RecordReceipt
from at_mcp.tools.lists.records import (
    ITEM,
    LIST,
    LIST_NAME_BYTES,
    PACK,
    Created,
    Deleted,
    Wording,
    check_texts,
    create,
    delete,
    deletion_text,
    list_of,
    member_dids,
    update,
)
from at_mcp.tools.shared.editing import Clearable, Matching, existing, require_own, uploaded
from at_mcp.tools.shared.pictures import Picture

Actors = Annotated[list[Actor] | None, arg("Several at once.", maximum=100)]


@frozen(kw_only=True)
class CreateListArguments:
    name: Annotated[str, arg(f"At most {LIST_NAME_BYTES} bytes.")]
    purpose: Literal["curate", "moderation"]
    description: str | None = None
    avatar: Picture | None = None

    def __attrs_post_init__(self) -> None:
        check_texts(self.name, self.description)


@frozen(kw_only=True)
class UpdateListArguments:
    uri: ListUri
    name: str | None = None
    description: Clearable = None
    avatar: Picture | None = None

    def __attrs_post_init__(self) -> None:
        if (self.name, self.description, self.avatar) == (None, None, None):
            raise invalid("arguments", "must include a name, a description or an avatar")
        check_texts(self.name, self.description)


@frozen(kw_only=True)
class DeleteListArguments:
    uri: ListUri


@frozen(kw_only=True)
class MemberArguments:
    list: Annotated[str, arg("AT URI or link.", refers=(LIST, PACK))]
    actor: Actor | None = None
    actors: Actors = None

    def __attrs_post_init__(self) -> None:
        if not (self.actor or self.actors):
            raise invalid("actor", "is required, unless actors is given")


@frozen(kw_only=True)
class ListCreated(Created):
    purpose: str


@frozen(kw_only=True)
class MemberAdded(RecordReceipt):
    """`actor`, `uri` and `cid` are of the first account. `already_on` has DIDs."""

    added_count: int
    already_on: builtins.list[str]
    list: str
    actor: str


@frozen(kw_only=True)
class MemberRemoved(DeletionReceipt):
    """`actor` is the first account. `not_on` has DIDs."""

    removed_count: int
    not_on: builtins.list[str]
    list: str
    actor: str


@Tool.write(prepares=True, repeats=True)
async def create_list(call: WriteCall, arguments: CreateListArguments) -> ListCreated:
    """Make a public list of accounts: curate to read as a feed, moderation to mute or block."""
    avatar = await uploaded(call, avatar=arguments.avatar)
    wording = await Wording.of(call, arguments.name, arguments.description)
    collection, purpose = call.network.nsid(LIST), purpose_token(call.network, arguments.purpose)
    record = wording.onto(new_record(collection, call.now(), purpose=purpose, **avatar))
    write = Write(Repository(call).uri(collection), record)
    created = await create(call, "create_list", [write], wording)
    return ListCreated(**asdict(created), purpose=arguments.purpose)


@Tool.write(prepares=True)
async def update_list(call: WriteCall, arguments: UpdateListArguments) -> EditReceipt:
    """Change one of your lists. What you leave out is kept; an empty description removes it."""
    require_own(call, "uri", arguments.uri)
    avatar = await uploaded(call, avatar=arguments.avatar)
    wording = await Wording.of(call, arguments.name, arguments.description)
    return await update(
        call, "update_list", arguments.uri, wording, lambda record: revised(record, **avatar)
    )


@Tool.manage(text=deletion_text)
async def delete_list(call: WriteCall, arguments: DeleteListArguments) -> Deleted:
    """Delete one of your lists, with its memberships. You cannot undo that."""
    uri = arguments.uri
    require_own(call, "uri", uri)

    async def find() -> list[str]:
        if packs := await Matching(call, PACK, {"list": uri}).uris():
            raise invalid("uri", f"is a starter pack's list; use delete_starter_pack on {packs[0]}")
        items = await Matching(call, ITEM, {"list": uri}).uris()
        return [*items, uri] if await Repository(call).get(uri) else items

    return await delete(call, "delete_list", uri, find)


@Tool.write()
async def add_to_list(call: WriteCall, arguments: MemberArguments) -> MemberAdded:
    """Put accounts on one of your lists or starter packs, all or none. Anyone can see who."""
    uri, dids = await _membership(call, arguments)
    await existing(call, uri, "list")
    repository, collection = Repository(call), call.network.nsid(ITEM)
    there: dict[str, Record] = {}

    async def plan() -> list[Write]:
        for item in await _items(call, uri, dids):
            there.setdefault(item.value["subject"], item)
        return [
            Write(
                repository.uri(collection),
                new_record(collection, call.now(), subject=did, list=uri),
            )
            for did in dids
            if did not in there
        ]

    added = await repository.transact(plan)
    first = there.get(dids[0]) or added[0].record
    return MemberAdded(
        action="add_to_list",
        unchanged=not added,
        uri=first.uri,
        cid=first.cid,
        added_count=len(added),
        already_on=[did for did in dids if did in there],
        list=uri,
        actor=dids[0],
    )


@Tool.manage()
async def remove_from_list(call: WriteCall, arguments: MemberArguments) -> MemberRemoved:
    """Take accounts off one of your lists or starter packs."""
    uri, dids = await _membership(call, arguments)
    removed: set[str] = set()

    async def find() -> list[str]:
        items = await _items(call, uri, dids)
        removed.update(item.value["subject"] for item in items)
        return [item.uri for item in items]

    deleted = await Repository(call).delete_all(find)
    if not deleted:
        await existing(call, uri, "list")
    return MemberRemoved(
        action="remove_from_list",
        unchanged=not deleted,
        uri=next(iter(deleted), None),
        deleted=deleted,
        removed_count=len(removed),
        not_on=[did for did in dids if did not in removed],
        list=uri,
        actor=dids[0],
    )


async def _membership(call: Call, arguments: MemberArguments) -> tuple[str, list[str]]:
    require_own(call, "list", arguments.list)
    uri = await list_of(call, "list", arguments.list)
    require_own(call, "list", uri)
    actors = filter(None, [arguments.actor, *(arguments.actors or ())])
    return uri, await member_dids(call, list(actors))


async def _items(call: WriteCall, uri: str, dids: list[str]) -> list[Record]:
    """The records that put any of `dids` on the list."""
    items = await Matching(call, ITEM, {"list": uri}).records()
    return [item for item in items if item.value.get("subject") in dids]
