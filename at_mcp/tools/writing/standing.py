"""
How the account stands towards a post, a list or another account, as the AppView has it.

The AppView lags the account's repository, so what it says is a lead and never proof.
"""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import UpstreamError
from at_mcp.syntax import AtUri, Json
from at_mcp.waiting import OutOfTime

_PATIENCE_SECONDS = 5


@frozen
class Standing:
    """`viewer` is the view's own field of that name: `like`, `following`, `muted` and so on."""

    cid: str | None
    viewer: Json

    @property
    def blocked(self) -> bool:
        """Of an account: whether either blocks the other."""
        return bool(self.viewer.get("blocking") or self.viewer.get("blockedBy"))


async def standing(call: Call, subject: str) -> Standing | None:
    """Towards a DID or a record. None if the AppView shows no such thing."""
    match await _views(call, subject):
        case [dict(view), *_]:
            cid, viewer = view.get("cid"), view.get("viewer")
            return Standing(
                cid if isinstance(cid, str) else None, viewer if isinstance(viewer, dict) else {}
            )
    return None


async def standing_if_known(call: Call, subject: str) -> Standing | None:
    """For a write that needs no AppView, and so should neither fail nor stall with it."""
    try:
        return await call.deadline.within(_PATIENCE_SECONDS, standing(call, subject))
    except (UpstreamError, OutOfTime):
        return None


async def send_mute(
    call: Call, method: str, body: dict[str, str], shown: str, flag: str
) -> bool | None:
    """
    Mute or unmute. Returns what the view of `shown` said of `flag` before, if there was one.

    It is sent whatever the view says, since that may lag the last call.
    """
    seen = await standing_if_known(call, shown)
    await call.procedure(method, body)
    return bool(seen.viewer.get(flag)) if seen else None


async def _views(call: Call, subject: str) -> object:
    if subject.startswith("did:"):
        return (await call.query("actor.getProfiles", actors=[subject])).get("profiles")
    uri = AtUri.parse(subject)
    match call.network.local(uri.collection):
        case "feed.post":
            return (await call.query("feed.getPosts", uris=[subject])).get("posts")
        case "feed.generator":
            return (await call.query("feed.getFeedGenerators", feeds=[subject])).get("feeds")
        case "labeler.service":
            return (await call.query("labeler.getServices", dids=[uri.authority])).get("views")
        case "graph.list":
            return [(await call.query("graph.getList", list=subject, limit=1)).get("list")]
    return None
