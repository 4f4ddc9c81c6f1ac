"""Reading lists and starter packs."""

from typing import Annotated, Literal

from attrs import define, evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.protocol.methods import Method
from at_mcp.social.fields import child
from at_mcp.social.lists import (
    LISTS,
    MEMBERS,
    PURPOSES,
    STARTER_PACKS,
    AccountList,
    Member,
    StarterPack,
    list_of,
    list_text,
    list_with_membership_of,
    starter_pack_of,
    starter_pack_with_membership_of,
)
from at_mcp.social.pages import ROOM, Page, Room
from at_mcp.social.text import Text, clipped, join
from at_mcp.toolkit.argument_types import Actor, ListUri, PageArguments, StarterPackUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import fetch_page, querying, read_page
from at_mcp.tools.shared.lookups import found

_HEADING_ROOM = 5000
_LISTS_WITH_MEMBERSHIP = evolve(LISTS, summarise=list_with_membership_of)
_PACKS_WITH_MEMBERSHIP = evolve(STARTER_PACKS, summarise=starter_pack_with_membership_of)


@frozen(kw_only=True)
class ListArguments(PageArguments):
    uri: ListUri


@define(kw_only=True, slots=False)
class ListPage(Page[Member]):
    list: AccountList


def _list_page_text(page: ListPage, arguments: ListArguments) -> Text:
    return join("\n\n", [clipped(list_text(page.list), _HEADING_ROOM), MEMBERS.text(page)])


@Tool.read(text=_list_page_text)
async def get_list(call: Call, arguments: ListArguments) -> ListPage:
    """A list and the accounts on it. For their posts, use get_list_feed."""
    fetch = querying(call, Method.appview("graph.getList"), list=arguments.uri)
    page, answer = await found(
        arguments.uri, fetch_page(call, MEMBERS, arguments, fetch, "items", ROOM - _HEADING_ROOM)
    )
    about = list_of(call.network, child(answer, "list"))
    return ListPage(**vars(page), list=Room(call.style).heading(about, list_text, _HEADING_ROOM))


@frozen(kw_only=True)
class MakerArguments(PageArguments):
    actor: Annotated[Actor | None, arg("Who made them; you, if left out.")] = None
    contains: Annotated[
        Actor | None, arg("An account: says of each of your own whether it holds them.")
    ] = None

    async def check_own(self, call: Call) -> None:
        if self.actor and await call.resolve(self.actor) != call.did:
            raise invalid("contains", "works only on your own; leave out actor")


@frozen(kw_only=True)
class ListsArguments(MakerArguments):
    purpose: Literal["curate", "moderation"] | None = None


@Tool.read(text=LISTS.text)
async def get_lists(call: Call, arguments: ListsArguments) -> Page[AccountList]:
    """The curation and moderation lists that an account made."""
    if arguments.contains:
        await arguments.check_own(call)
        listing, method = _LISTS_WITH_MEMBERSHIP, Method.appview("graph.getListsWithMembership")
        key, actor = "listsWithMembership", await call.resolve(arguments.contains)
    else:
        listing, method, key, actor = (
            LISTS,
            Method.appview("graph.getLists"),
            "lists",
            arguments.actor or call.did,
        )
    purposes = arguments.purpose and PURPOSES[arguments.purpose]
    return await read_page(call, listing, arguments, method, key, actor=actor, purposes=purposes)


@frozen(kw_only=True)
class StarterPackArguments:
    uri: StarterPackUri


@Tool.read(text=STARTER_PACKS.shown)
async def get_starter_pack(call: Call, arguments: StarterPackArguments) -> StarterPack:
    """A starter pack, its feeds and some of its accounts. get_list on its list reads them all."""
    uri = arguments.uri
    answer = await found(uri, call.query(Method.appview("graph.getStarterPack"), starterPack=uri))
    pack = starter_pack_of(call.network, child(answer, "starterPack"))
    return Room(call.style).first(pack, STARTER_PACKS.shown)


@frozen(kw_only=True)
class StarterPacksArguments(MakerArguments):
    query: Annotated[str | None, arg("Searches everyone's instead.")] = None

    def __attrs_post_init__(self) -> None:
        if self.query and (self.actor or self.contains):
            raise invalid("query", "cannot be given with actor or contains")


@Tool.read(text=STARTER_PACKS.text)
async def get_starter_packs(call: Call, arguments: StarterPacksArguments) -> Page[StarterPack]:
    """The starter packs that an account made, or those that match a query."""
    listing, key = STARTER_PACKS, "starterPacks"
    if arguments.query:
        method, parameters = (
            Method.appview("graph.searchStarterPacksV2"),
            {"q": arguments.query.strip()},
        )
    elif arguments.contains:
        await arguments.check_own(call)
        listing, key = _PACKS_WITH_MEMBERSHIP, "starterPacksWithMembership"
        method = Method.appview("graph.getStarterPacksWithMembership")
        parameters = {"actor": await call.resolve(arguments.contains)}
    else:
        method, parameters = (
            Method.appview("graph.getActorStarterPacks"),
            {"actor": arguments.actor or call.did},
        )
    return await read_page(call, listing, arguments, method, key, **parameters)
