"""Starter packs: the account's own, and being left out of anyone's."""

from typing import Annotated

from attrs import asdict, frozen

from at_mcp.accounts.repository import MAX_WRITES_PER_COMMIT, Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.records import Write, new_record
from at_mcp.social.lists import has_purpose, purpose_token
from at_mcp.toolkit.argument_types import Actor, FeedUri, StarterPackUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import DeletionReceipt, EditReceipt
from at_mcp.tools.lists.records import (
    ITEM,
    LIST,
    PACK,
    Created,
    Deleted,
    Wording,
    as_list_name,
    check_texts,
    create,
    delete,
    deletion_text,
    list_of,
    member_dids,
    update,
    with_feeds,
)
from at_mcp.tools.shared.editing import Clearable, Matching, existing, is_own, require_own

# The pack and its list take the rest of the one commit.
_MAX_FIRST_MEMBERS = MAX_WRITES_PER_COMMIT - 2
Feeds = Annotated[list[FeedUri] | None, arg(maximum=3)]


@frozen(kw_only=True)
class CreatePackArguments:
    name: Annotated[str, arg("At most 50 characters.")]
    description: str | None = None
    actors: Annotated[list[Actor] | None, arg(maximum=_MAX_FIRST_MEMBERS)] = None
    feeds: Feeds = None

    def __attrs_post_init__(self) -> None:
        check_texts(self.name, self.description, of_pack=True)


@frozen(kw_only=True)
class UpdatePackArguments:
    uri: StarterPackUri
    name: str | None = None
    description: Clearable = None
    feeds: Feeds = None

    def __attrs_post_init__(self) -> None:
        if (self.name, self.description, self.feeds) == (None, None, None):
            raise invalid("arguments", "must include a name, a description or feeds")
        check_texts(self.name, self.description, of_pack=True)


@frozen(kw_only=True)
class DeletePackArguments:
    uri: StarterPackUri


@frozen(kw_only=True)
class OptOutArguments:
    list: Annotated[str, arg("The starter pack, or its list.", refers=(PACK, LIST))]
    opted_out: bool


@frozen(kw_only=True)
class PackCreated(Created):
    list: str


@frozen(kw_only=True)
class OptOutReceipt(DeletionReceipt):
    list: str
    opted_out: bool


@Tool.write(prepares=True, repeats=True)
async def create_starter_pack(call: WriteCall, arguments: CreatePackArguments) -> PackCreated:
    """Make a public starter pack: accounts and feeds that a newcomer can follow at once."""
    network, repository = call.network, Repository(call)
    members = await member_dids(call, arguments.actors or [])
    wording = await Wording.of(call, arguments.name, arguments.description)

    def new(collection: str, **fields: object) -> Write:
        nsid = network.nsid(collection)
        return Write(repository.uri(nsid), new_record(nsid, call.now(), **fields))

    name, purpose = as_list_name(arguments.name.strip()), purpose_token(network, "reference")
    holder = new(LIST, name=name, purpose=purpose)
    items = [new(ITEM, subject=did, list=holder.uri) for did in members]
    pack = new(PACK, **with_feeds(wording.onto({"list": holder.uri}), arguments.feeds))
    created = await create(call, "create_starter_pack", [holder, *items, pack], wording)
    return PackCreated(**asdict(created), list=holder.uri)


@Tool.write(prepares=True)
async def update_starter_pack(call: WriteCall, arguments: UpdatePackArguments) -> EditReceipt:
    """
    Change one of your starter packs. What you leave out is kept; an empty description removes it.
    feeds replaces them all, so [] removes them.
    For its accounts, use add_to_list and remove_from_list.
    """
    uri, feeds = arguments.uri, arguments.feeds
    require_own(call, "uri", uri)
    wording = await Wording.of(call, arguments.name, arguments.description)
    return await update(
        call, "update_starter_pack", uri, wording, lambda pack: with_feeds(pack, feeds)
    )


@Tool.manage(text=deletion_text)
async def delete_starter_pack(call: WriteCall, arguments: DeletePackArguments) -> Deleted:
    """Delete one of your starter packs, with its list of accounts. You cannot undo that."""
    uri, repository = arguments.uri, Repository(call)
    require_own(call, "uri", uri)

    async def find() -> list[str]:
        if (pack := await repository.get(uri)) is None:
            return []
        # Another client may have built the pack on a list that has a life of its own.
        named = str(pack.value.get("list"))
        users = Matching(call, PACK, {"list": named})
        if not is_own(call, named, LIST) or await users.uris() != [uri]:
            return [uri]
        holder = await repository.get(named)
        if holder and not has_purpose(call.network, holder.value, "reference"):
            return [uri]
        items = await Matching(call, ITEM, {"list": named}).uris()
        return [*items, named, uri] if holder else [*items, uri]

    return await delete(call, "delete_starter_pack", uri, find)


@Tool.write()
async def set_list_opt_out(call: WriteCall, arguments: OptOutArguments) -> OptOutReceipt:
    """Ask to be left out of someone's starter pack, or take that back. The request is public."""
    uri = await list_of(call, "list", arguments.list)
    opt_outs = Matching(call, "graph.referencelistoptout", {"subject": uri})
    if arguments.opted_out:
        if not has_purpose(call.network, (await existing(call, uri, "list")).value, "reference"):
            raise invalid("list", "is not a starter pack's list, the only kind one can opt out of")
        record, unchanged = await opt_outs.ensure()
        touched, deleted = [record.uri], []
    else:
        touched = deleted = await opt_outs.delete()
        unchanged = not deleted
    return OptOutReceipt(
        action="set_list_opt_out",
        unchanged=unchanged,
        uri=next(iter(touched), None),
        deleted=deleted,
        list=uri,
        opted_out=arguments.opted_out,
    )
