"""Who follows, blocks and mutes whom."""

from typing import Annotated

from attrs import define, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.fields import string
from at_mcp.social.pages import Page
from at_mcp.social.profiles import ACCOUNTS, Profile, account_name, field_text
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.toolkit.argument_types import BATCH, Actor, PageArguments
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import views_in
from at_mcp.tools.shared.lookups import AccountPageArguments
from at_mcp.tools.shared.moderation import read_moderated
from at_mcp.util.deferreds import gather


@define(kw_only=True)
class Relationship:
    """
    The follows and blocks between one account and another.

    `actor` is the other account as it was asked for. The rest are the AT URIs of records.
    """

    actor: str
    did: str | None
    not_found: bool
    following: str | None
    followed_by: str | None
    blocking: str | None
    blocked_by: str | None
    blocking_by_list: str | None
    blocked_by_list: str | None


def relationship_of(actor: str, view: Json) -> Relationship:
    """`view` is empty where the service knows no such account."""
    return Relationship(
        actor=actor,
        did=string(view, "did"),
        not_found=not view,
        following=string(view, "following"),
        followed_by=string(view, "followedBy"),
        blocking=string(view, "blocking"),
        blocked_by=string(view, "blockedBy"),
        blocking_by_list=string(view, "blockingByList"),
        blocked_by_list=string(view, "blockedByList"),
    )


def relationship_text(actor: str, other: Relationship) -> Text:
    one, two = _name(actor), _name(other.actor)
    if other.not_found:
        return say("{}: no such account", two)
    ties = lines(
        field_text(say("{} follows them", one), other.following),
        field_text(say("they follow {}", one), other.followed_by),
        field_text(say("{} blocks them", one), other.blocking),
        field_text(say("they block {}", one), other.blocked_by),
        field_text(say("{} blocks them by list", one), other.blocking_by_list),
        field_text(say("they block {} by list", one), other.blocked_by_list),
    )
    did = None if other.did == other.actor else identifier(other.did or "")
    return lines(join(" ", [two, did]), ties or say("no follow or block either way"))


def _name(actor: str) -> Text:
    return account_name(None if is_did(actor) else actor, actor)


@Tool.read(core=True, text=ACCOUNTS.text)
async def get_followers(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Who follows an account."""
    return await _around(call, arguments, Method.appview("graph.getFollowers"), "followers")


@Tool.read(core=True, text=ACCOUNTS.text)
async def get_follows(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Whom an account follows. One not marked "follows you" (followed_by) does not follow you."""
    return await _around(call, arguments, Method.appview("graph.getFollows"), "follows")


@Tool.read(text=ACCOUNTS.text)
async def get_known_followers(call: Call, arguments: AccountPageArguments) -> Page[Profile]:
    """Those of an account's followers whom you follow: a way to size up a stranger."""
    return await _around(call, arguments, Method.appview("graph.getKnownFollowers"), "followers")


async def _around(
    call: Call, arguments: AccountPageArguments, method: Method, key: str
) -> Page[Profile]:
    return await read_moderated(call, ACCOUNTS, arguments, method, key, actor=arguments.actor)


@Tool.read(text=ACCOUNTS.text)
async def get_blocks(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts you have blocked. For blocked lists, use get_moderation_lists."""
    return await read_moderated(
        call, ACCOUNTS, arguments, Method.appview("graph.getBlocks"), "blocks"
    )


@Tool.read(text=ACCOUNTS.text)
async def get_mutes(call: Call, arguments: PageArguments) -> Page[Profile]:
    """The accounts you have muted wholly. For muted lists, use get_moderation_lists."""
    return await read_moderated(
        call, ACCOUNTS, arguments, Method.appview("graph.getMutes"), "mutes"
    )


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
        answer = await call.query(
            Method.appview("graph.getRelationships"), actor=actor, others=asked
        )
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
