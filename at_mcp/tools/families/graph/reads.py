"""Who follows, blocks and mutes whom."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import BATCH, Actor, PageArguments
from at_mcp.tools.reading.judged import read_judged
from at_mcp.tools.reading.lookups import AccountPageArguments
from at_mcp.tools.reading.paging import views_in
from at_mcp.views.accounts import Profile
from at_mcp.views.answers import string
from at_mcp.views.listings import ACCOUNTS
from at_mcp.views.pages import Page
from at_mcp.views.relationships import Relationship, relationship_of, relationship_text
from at_mcp.views.text import Text, join
from at_mcp.waiting import gather


@Tool.read(core=True, text=ACCOUNTS.text)
async def get_followers(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Who follows an account."""
    return await _around(call, arguments, "graph.getFollowers", "followers")


@Tool.read(core=True, text=ACCOUNTS.text)
async def get_follows(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Whom an account follows."""
    return await _around(call, arguments, "graph.getFollows", "follows")


@Tool.read(text=ACCOUNTS.text)
async def get_known_followers(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Those of an account's followers whom you follow: a way to size up a stranger."""
    return await _around(call, arguments, "graph.getKnownFollowers", "followers")


async def _around(
    call: Call, arguments: AccountPageArguments, method: str, key: str
) -> Page[Profile]:
    return await read_judged(call, ACCOUNTS, arguments, method, key, actor=arguments.actor)


@Tool.read(text=ACCOUNTS.text)
async def get_blocks(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts you have blocked. For blocked lists, use get_moderation_lists."""
    return await read_judged(call, ACCOUNTS, arguments, "graph.getBlocks", "blocks")


@Tool.read(text=ACCOUNTS.text)
async def get_mutes(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts you have muted. For muted lists, use get_moderation_lists."""
    return await read_judged(call, ACCOUNTS, arguments, "graph.getMutes", "mutes")


@frozen(kw_only=True)
class RelationshipsArguments:
    actor: Actor
    others: Annotated[list[Actor], BATCH]


@frozen(kw_only=True)
class Relationships:
    actor: str
    count: int
    items: list[Relationship]
    cursor: str | None = None


def _relationships_text(result: Relationships, arguments: RelationshipsArguments) -> Text:
    return join("\n\n", [relationship_text(arguments.actor, each) for each in result.items])


@Tool.read(text=_relationships_text)
async def get_relationships(call: Call, arguments: RelationshipsArguments) -> Relationships:
    """Whether an account and each of some others follow or block one another."""
    actor, others = await call.resolve(arguments.actor), list(dict.fromkeys(arguments.others))
    # The AppView resolves no handle in `others`, and calls each one not found.
    dids = await gather(_did_if_any(call, other) for other in others)
    views = {}
    if asked := list(dict.fromkeys(filter(None, dids))):
        answer = await call.query("graph.getRelationships", actor=actor, others=asked)
        for view in views_in(answer, "relationships"):
            if isinstance(view, dict) and (did := string(view, "did")):
                views[did] = view
            elif isinstance(view, dict) and view.get("notFound") is True:
                views[string(view, "actor") or ""] = {}
        if not views.keys() >= set(asked):
            raise Unreadable("The service's answer leaves out an account that was asked for.")
    items = [
        relationship_of(other, views[did] if did else {})
        for other, did in zip(others, dids, strict=True)
    ]
    return Relationships(actor=actor, count=len(items), items=items)


async def _did_if_any(call: Call, actor: str) -> str | None:
    try:
        return await call.resolve(actor)
    except CallError as error:
        if error.code is Code.handle_not_resolved:
            return None
        raise
