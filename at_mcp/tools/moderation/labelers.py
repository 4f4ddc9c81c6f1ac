"""Whose labels an account takes, and what the app does with them."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.preferences import adjust_preferences
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.social.labelers import (
    GLOBAL_LABELS,
    LABELERS,
    MAX_LABELERS,
    LabelDefinition,
    Labeler,
    Visibility,
    adult_content_enabled,
    global_definition,
    global_label,
    labelers,
    set_subscribed,
    set_visibility,
    visibility,
)
from at_mcp.social.pages import NUMBERING, Room
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.toolkit.argument_types import ACCOUNT, MAX_BATCH, Actor, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import ChangeReceipt
from at_mcp.tools.shared.editing import NO_SWAP
from at_mcp.tools.shared.moderation import named_labeler, read_labelers, subscribed_labeler
from at_mcp.util.deferreds import gather


@frozen(kw_only=True)
class LabelersArguments:
    actors: Annotated[
        list[Annotated[str, arg(refers=(ACCOUNT,))]] | None,
        arg("Handles or DIDs; your own labelers if left out.", maximum=MAX_BATCH, batch=True),
    ] = None


@frozen(kw_only=True)
class Labelers:
    """The labelers that were asked for. `missing` run no labeler; `remaining` did not fit."""

    count: int
    items: list[Labeler]
    missing: list[str]
    remaining: list[str]


def _labelers_text(result: Labelers, _: object) -> Text:
    missing, remaining = (
        join(", ", map(identifier, dids)) for dids in (result.missing, result.remaining)
    )
    return lines(
        LABELERS.items_text(result.items),
        missing and say("not labelers: {}", missing),
        remaining and say("These did not fit; pass them as actors: {}", remaining),
    )


@Tool.read(text=_labelers_text)
async def get_labelers(call: Call, arguments: LabelersArguments) -> Labelers:
    """Moderation services, with the labels that each applies and your setting for each label."""
    saved = await call.preferences()
    asked = await gather(map(call.resolve, arguments.actors or labelers(saved)))
    dids = list(dict.fromkeys(asked))
    found = await read_labelers(call, saved, dids)
    known = [labeler.did for labeler in found]
    shown = [each for each, _ in Room(call.style).fill(found, LABELERS.shown, NUMBERING)]
    return Labelers(
        count=len(shown),
        items=shown,
        missing=[did for did in dids if did not in known],
        remaining=known[len(shown) :],
    )


@frozen(kw_only=True)
class LabelerArguments:
    actor: Actor


@frozen(kw_only=True)
class LabelerReceipt(ChangeReceipt[bool]):
    actor: str
    handle: str | None = None


@Tool.manage()
async def subscribe_labeler(call: WriteCall, arguments: LabelerArguments) -> LabelerReceipt:
    """Take a labeler's labels: reads then carry them, and you can report to it."""
    did = await call.resolve(arguments.actor)
    labeler = await named_labeler(call, PreferenceList(call.network, []), "actor", did)

    def subscribe(saved: PreferenceList) -> None:
        if did not in labelers(saved) and len(labelers(saved)) >= MAX_LABELERS:
            problem = f"would pass the limit of {MAX_LABELERS} labelers; unsubscribe from one first"
            raise invalid("actor", problem)
        set_subscribed(saved, did, True)

    change = await adjust_preferences(call, lambda saved: did in labelers(saved), subscribe)
    undo = "To undo, call unsubscribe_labeler."
    return LabelerReceipt.of(
        "subscribe_labeler", change, undo, NO_SWAP, actor=did, handle=labeler.handle
    )


@Tool.manage()
async def unsubscribe_labeler(call: WriteCall, arguments: LabelerArguments) -> LabelerReceipt:
    """Stop taking a labeler's labels. Your settings for them are kept."""
    did = await call.resolve(arguments.actor)
    if did == call.network.labeler_did:
        raise invalid("actor", "is the network's own moderation service, which every account has")
    change = await adjust_preferences(
        call, lambda saved: did in labelers(saved), lambda saved: set_subscribed(saved, did, False)
    )
    undo = "To undo, call subscribe_labeler."
    return LabelerReceipt.of("unsubscribe_labeler", change, undo, NO_SWAP, actor=did)


@frozen(kw_only=True)
class VisibilityArguments:
    label: Annotated[str, arg(f"{', '.join(GLOBAL_LABELS)}, or one from get_labelers.")]
    visibility: Visibility
    labeler: Annotated[Actor | None, arg("The labeler that defines it, if several do.")] = None


@frozen(kw_only=True)
class VisibilityReceipt(ChangeReceipt[Visibility]):
    """The receipt for a label's setting. `labeler` is None for a global label."""

    label: str
    labeler: str | None


@Tool.manage()
async def set_label_visibility(
    call: WriteCall, arguments: VisibilityArguments
) -> VisibilityReceipt:
    """Choose what the app does with content that carries a label. Reads here still return it."""
    saved = await call.preferences()
    did, label = await _definition(call, saved, arguments.label.strip(), arguments.labeler)
    change = await adjust_preferences(
        call,
        lambda saved: visibility(saved, label.identifier, did, label.default),
        lambda saved: set_visibility(saved, label.identifier, did, arguments.visibility),
    )
    overruled = label.adult_only and not adult_content_enabled(saved)
    return VisibilityReceipt.of(
        "set_label_visibility",
        change,
        "While adult content is off, the app hides this label anyway." if overruled else None,
        "To undo, call again with previous as the visibility.",
        NO_SWAP,
        label=label.identifier,
        labeler=did,
    )


async def _definition(
    call: Call, saved: PreferenceList, name: str, actor: str | None
) -> tuple[str | None, LabelDefinition]:
    """The label that `name` means, and whose it is."""
    shared = global_label(name.lower())
    if actor is not None:
        candidates = [await subscribed_labeler(call, saved, actor)]
    elif shared:
        candidates = []
    else:
        candidates = await read_labelers(call, saved, labelers(saved))
    found = {
        labeler.did: label
        for labeler in candidates
        for label in labeler.labels
        if label.identifier in (name, name.lower()) and not label.is_global
    }
    if len(found) > 1:
        raise invalid("labeler", f"is needed, since {' and '.join(found)} each define this label")
    if found:
        return found.popitem()
    if shared and actor is None:
        return None, global_definition(saved, shared)
    if shared:
        raise invalid("labeler", f"must be left out: one setting of {shared} covers every labeler")
    whose = "that labeler" if actor else "any of this account's labelers"
    raise invalid("label", f"is not defined by {whose}; get_labelers lists their labels")
