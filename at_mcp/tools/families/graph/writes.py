"""Following, blocking and muting accounts."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, invalid
from at_mcp.syntax import AtUri
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import ACCOUNT, ANY_RECORD, Actor, about
from at_mcp.tools.writing.marks import Marks
from at_mcp.tools.writing.receipts import DeletionReceipt, Receipt, RecordReceipt
from at_mcp.tools.writing.standing import Standing, standing_if_known

_LEADS = {"follow": "following", "block": "blocking"}
_NOT_SHOWN = "The network shows no such account just now, so check that it is the one you meant."


@frozen(kw_only=True)
class ActorArguments:
    actor: Actor


@frozen(kw_only=True)
class UndoArguments:
    uri: Annotated[
        str,
        about(
            "Their handle or DID, or your record's AT URI.",
            refers=(ACCOUNT, ANY_RECORD),
            code=Code.wrong_record_kind,
        ),
    ]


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
async def follow(call: Call, arguments: ActorArguments) -> RelationReceipt:
    """Follow an account. Following it again changes nothing."""
    return await _relate(call, "follow", arguments.actor)


@Tool.manage(core=True)
async def unfollow(call: Call, arguments: UndoArguments) -> RelationUndone:
    """Stop following an account."""
    return await _take_back(call, "follow", arguments.uri)


@Tool.manage(core=True)
async def block(call: Call, arguments: ActorArguments) -> RelationReceipt:
    """Block an account, so that neither of you sees or answers the other. Blocks are public."""
    return await _relate(call, "block", arguments.actor)


@Tool.manage(core=True)
async def unblock(call: Call, arguments: UndoArguments) -> RelationUndone:
    """Lift your block of an account."""
    return await _take_back(call, "block", arguments.uri)


@Tool.manage(core=True)
async def mute(call: Call, arguments: ActorArguments) -> MuteReceipt:
    """Privately keep an account out of your feeds and notifications."""
    did = await _someone_else(call, arguments.actor)
    seen = await standing_if_known(call, did)
    # Sent whatever the AppView says, since it may not have seen the latest unmute.
    await call.procedure("graph.muteActor", {"actor": did})
    already = seen is not None and bool(seen.viewer.get("muted")) and not _muted_by_list(seen)
    return MuteReceipt(
        action="mute", unchanged=already, actor=did, note=None if seen else _NOT_SHOWN
    )


@Tool.manage(core=True)
async def unmute(call: Call, arguments: ActorArguments) -> MuteReceipt:
    """Lift your mute of an account."""
    did = await call.resolve(arguments.actor)
    seen = await standing_if_known(call, did)
    await call.procedure("graph.unmuteActor", {"actor": did})
    mutes = ("muted", "mutedOnlyReposts", "mutedOnlyQuoteposts")
    return MuteReceipt(
        action="unmute",
        unchanged=seen is not None and not any(map(seen.viewer.get, mutes)),
        actor=did,
        note="A list still mutes them; see unmute_list." if seen and _muted_by_list(seen) else None,
    )


def _muted_by_list(seen: Standing) -> bool:
    return bool(seen.viewer.get("mutedByList"))


def _marks(call: Call, kind: str) -> Marks:
    namespaces = dict.fromkeys([call.network.graph_namespace, call.network.namespace])
    return Marks(call, tuple(f"{each}.graph.{kind}" for each in namespaces), _LEADS[kind])


async def _someone_else(call: Call, actor: str) -> str:
    if (did := await call.resolve(actor)) == call.did:
        raise invalid("actor", "is your own account")
    return did


async def _relate(call: Call, kind: str, actor: str) -> RelationReceipt:
    marks, did = _marks(call, kind), await _someone_else(call, actor)
    seen = await standing_if_known(call, did)
    existing = await marks.existing(did, seen)
    record = existing or await marks.make(did)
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


async def _take_back(call: Call, kind: str, target: str) -> RelationUndone:
    marks = _marks(call, kind)
    if not target.startswith("at://"):
        target = await call.resolve(target)
    elif not marks.is_mark(target):
        problem = f"must name an account or your {kind} record"
        if kind == "block" and ".graph.list" in AtUri.parse(target).collection:
            problem += "; a block through a list is lifted with unblock_list"
        raise invalid("uri", problem, Code.wrong_record_kind)

    undone, note = await marks.undo(target), None
    if undone.subject is None and not undone.deleted:
        note = f"That {kind} record is not there. To be sure that no other is, pass their handle."
    elif kind == "block" and undone.standing and undone.standing.viewer.get("blockingByList"):
        note = "A list still blocks them; see unblock_list."
    return RelationUndone(
        action=f"un{kind}",
        unchanged=not undone.deleted,
        uri=next(iter(undone.deleted), None),
        note=note,
        deleted=undone.deleted,
        actor=undone.subject,
    )
