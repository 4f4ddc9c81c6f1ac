"""Following, blocking and muting an account, and taking each back."""

from itertools import compress
from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.trail import Inverse
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import AtUri
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD, Actor, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import DeletionReceipt, Receipt, RecordReceipt
from at_mcp.tools.shared.editing import wait_until_visible
from at_mcp.tools.shared.relations import (
    Relations,
    ViewerState,
    viewer_state,
    viewer_state_if_known,
)

_NOT_SHOWN = "The network shows no such account just now, so check that it is the one you meant."


@frozen(kw_only=True)
class ActorArguments:
    actor: Actor


@frozen(kw_only=True)
class UndoArguments:
    actor: Actor | None = None
    uri: Annotated[
        str | None,
        arg(
            "Or your record's AT URI.",
            refers=(ACCOUNT, ANY_RECORD),
            code=Code.wrong_record_kind,
        ),
    ] = None

    def __attrs_post_init__(self) -> None:
        if not (self.actor or self.uri):
            raise invalid("actor", "is required, unless uri is given")


@frozen(kw_only=True)
class MuteArguments(ActorArguments):
    only_reposts: bool = False
    only_quotes: bool = False


@frozen(kw_only=True)
class RelationReceipt(RecordReceipt):
    actor: str


@frozen(kw_only=True)
class RelationUndone(DeletionReceipt):
    actor: str | None


@frozen(kw_only=True)
class MuteReceipt(Receipt):
    actor: str
    note: str | None


@Tool.write(core=True)
async def follow(call: WriteCall, arguments: ActorArguments) -> RelationReceipt:
    """Follow an account. Following it again changes nothing."""
    return await _relate(call, "follow", arguments.actor)


@Tool.manage(core=True)
async def unfollow(call: WriteCall, arguments: UndoArguments) -> RelationUndone:
    """Stop following an account."""
    return await _take_back(call, "follow", arguments)


@Tool.manage(core=True)
async def block(call: WriteCall, arguments: ActorArguments) -> RelationReceipt:
    """Block an account, so that neither of you sees or answers the other. Blocks are public."""
    return await _relate(call, "block", arguments.actor)


@Tool.manage(core=True)
async def unblock(call: WriteCall, arguments: UndoArguments) -> RelationUndone:
    """Lift your block of an account."""
    return await _take_back(call, "block", arguments)


@Tool.manage(core=True)
async def mute(call: WriteCall, arguments: MuteArguments) -> MuteReceipt:
    """
    Privately keep an account out of your feeds and notifications, or only its reposts, its quotes
    or both. Replaces your earlier mute of it.
    """
    did = await _someone_else(call, arguments.actor)
    if arguments.only_reposts or arguments.only_quotes:
        return await _mute_in_part(call, did, arguments)
    seen = await viewer_state_if_known(call, did)
    # Sent whatever the AppView says, since it may not have seen the latest unmute.
    await call.procedure(
        Method.appview("graph.muteActor"), {"actor": did}, inverse=_as_it_was(did, seen)
    )
    already = seen is not None and bool(seen.viewer.get("muted")) and not _muted_by_list(seen)
    return MuteReceipt(
        action="mute", unchanged=already, actor=did, note=None if seen else _NOT_SHOWN
    )


@Tool.manage(core=True)
async def unmute(call: WriteCall, arguments: ActorArguments) -> MuteReceipt:
    """Lift your mute of an account."""
    did = await call.resolve(arguments.actor)
    seen = await viewer_state_if_known(call, did)
    await call.procedure(
        Method.appview("graph.unmuteActor"), {"actor": did}, inverse=_as_it_was(did, seen)
    )
    mutes = ("muted", "mutedOnlyReposts", "mutedOnlyQuoteposts")
    return MuteReceipt(
        action="unmute",
        unchanged=seen is not None and not any(map(seen.viewer.get, mutes)),
        actor=did,
        note="A list still mutes them; see unmute_list." if seen and _muted_by_list(seen) else None,
    )


def _as_it_was(did: str, seen: ViewerState | None) -> Inverse | None:
    """The request that restores our own mute of an account, which a list's would hide."""
    if seen is None or _muted_by_list(seen):
        return None
    reposts, quotes = map(seen.viewer.get, ("mutedOnlyReposts", "mutedOnlyQuoteposts"))
    if reposts or quotes:
        parts = {"onlyReposts": bool(reposts), "onlyQuoteposts": bool(quotes)}
        return "graph.muteActor", {"actor": did, **parts}
    return "graph.muteActor" if seen.viewer.get("muted") else "graph.unmuteActor", {"actor": did}


async def _mute_in_part(call: WriteCall, did: str, arguments: MuteArguments) -> MuteReceipt:
    reposts, quotes = arguments.only_reposts, arguments.only_quotes
    wanted = {"mutedOnlyReposts": reposts, "mutedOnlyQuoteposts": quotes}

    def shows(state: ViewerState | None) -> bool:
        return state is not None and wanted.items() <= state.viewer.items()

    if (seen := await viewer_state(call, did)) is None:
        raise CallError(Code.not_found, "The network shows no such account just now.")
    # A service that knows these options always says how they stand. Another would mute everything.
    if not wanted.keys() <= seen.viewer.keys():
        raise CallError(
            Code.not_served,
            f"{call.network.label} cannot mute only reposts or quotes, so nothing was muted.",
            advice="To mute the whole account, leave out only_reposts and only_quotes.",
        )
    body = {"actor": did, "onlyReposts": reposts, "onlyQuoteposts": quotes}
    await call.procedure(Method.appview("graph.muteActor"), body, inverse=_as_it_was(did, seen))
    if _muted_by_list(seen):
        note = "A list still mutes all that they post; see unmute_list."
    elif not await wait_until_visible(call, lambda: viewer_state(call, did), shows):
        note = (
            "The service does not show this mute yet, and may have muted the whole account. "
            "Check with get_profile."
        )
    else:
        kinds = " and ".join(compress(("reposts", "quotes"), (reposts, quotes)))
        note = f"Only their {kinds} are muted."
    return MuteReceipt(action="mute", unchanged=shows(seen), actor=did, note=note)


def _muted_by_list(seen: ViewerState) -> bool:
    return bool(seen.viewer.get("mutedByList"))


_LEADS = {"follow": "following", "block": "blocking"}


def _relations(call: WriteCall, kind: str) -> Relations:
    namespaces = dict.fromkeys([call.network.graph_namespace, call.network.namespace])
    return Relations(call, tuple(f"{each}.graph.{kind}" for each in namespaces), _LEADS[kind])


async def _someone_else(call: Call, actor: str) -> str:
    if (did := await call.resolve(actor)) == call.did:
        raise invalid("actor", "is your own account")
    return did


async def _relate(call: WriteCall, kind: str, actor: str) -> RelationReceipt:
    relations, did = _relations(call, kind), await _someone_else(call, actor)
    seen = await viewer_state_if_known(call, did)
    existing = await relations.existing(did, seen)
    record = existing or await relations.make(did)
    note = None if seen else _NOT_SHOWN
    if kind == "follow" and seen and seen.blocked:
        note = "The follow has no effect while one of you blocks the other."
    return RelationReceipt(
        action=kind,
        unchanged=existing is not None,
        uri=record.uri,
        cid=record.cid,
        note=note,
        actor=did,
    )


async def _take_back(call: WriteCall, kind: str, arguments: UndoArguments) -> RelationUndone:
    relations, target = _relations(call, kind), arguments.uri or arguments.actor or ""
    if not target.startswith("at://"):
        target = await call.resolve(target)
    elif not relations.is_relation(target):
        problem = f"must name an account or your {kind} record"
        if kind == "block" and ".graph.list" in AtUri.parse(target).collection:
            problem += "; a block through a list is lifted with unblock_list"
        raise invalid("uri", problem, Code.wrong_record_kind)

    undone, note = await relations.undo(target), None
    seen = undone.viewer_state
    if undone.subject is None and not undone.deleted:
        note = f"That {kind} record is not there. To be sure that no other is, pass their handle."
    elif kind == "block" and seen and seen.viewer.get("blockingByList"):
        note = "A list still blocks them; see unblock_list."
    if arguments.uri and arguments.actor not in (None, arguments.uri, undone.subject):
        note = f"This went by uri, and actor was not used. {note or ''}".strip()
    return RelationUndone(
        action=f"un{kind}",
        unchanged=not undone.deleted,
        uri=next(iter(undone.deleted), None),
        note=note,
        deleted=undone.deleted,
        actor=undone.subject,
    )
