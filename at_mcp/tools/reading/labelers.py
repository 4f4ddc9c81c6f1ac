"""Looking labelers up, for the tools that read them, set their labels or report to them."""

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.records.preferences import PreferenceList
from at_mcp.views.answers import child, children
from at_mcp.views.labelers import Labeler, labeler_of


async def read_labelers(call: Call, saved: PreferenceList, dids: list[str]) -> list[Labeler]:
    """In the order asked for. An account that runs no labeler is left out."""
    answer = await call.query("labeler.getServices", dids=dids, detailed=True)
    views = {str(child(view, "creator").get("did")): view for view in children(answer, "views")}
    return [labeler_of(call.network, views[did], saved) for did in dids if did in views]


async def named_labeler(call: Call, saved: PreferenceList, argument: str, did: str) -> Labeler:
    if not (found := await read_labelers(call, saved, [did])):
        raise invalid(argument, "names an account that runs no labeler")
    return found[0]


async def subscribed_labeler(call: Call, saved: PreferenceList, actor: str) -> Labeler:
    """For a `labeler` argument."""
    labeler = await named_labeler(call, saved, "labeler", await call.resolve(actor))
    if not labeler.subscribed:
        raise invalid("labeler", "is not one of this account's; call subscribe_labeler first")
    return labeler
