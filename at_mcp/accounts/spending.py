"""
What a write spends of the account's budgets.

It is read from the request that is about to be sent, so no tool declares it and none can omit it.
"""

from collections import Counter

from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import CHAT
from at_mcp.protocol.syntax import Json

# Collections are named without a namespace, since a network may share another's graph.
_MAKING = {"feed.like": "likes", "graph.follow": "follows", "graph.listitem": "list_additions"}
_PROFILE = {"actor.profile", "actor.status", "actor.link"}
# Taking back a like or a follow; lifting a rule from a post; and what counts as a profile edit.
_FREE_TO_DELETE = {"feed.like", "graph.follow", "feed.threadgate", "feed.postgate", *_PROFILE}
_HOLDERS = {"graph.list", "graph.starterpack"}
_CALLING = {
    "com.atproto.moderation.createReport": "reports",
    "draft.deleteDraft": "deletes",
    f"{CHAT}.convo.leaveConvo": "deletes",
    f"{CHAT}.convo.deleteMessageForSelf": "deletes",
}


def cost_of(method: Method, body: Json) -> Counter[str]:
    """How much of each budget, by its key."""
    if method.name in _CALLING:
        return Counter([_CALLING[method.name]])
    made, deleted = list[str](), list[str]()
    for write in body.get("writes", [body]):
        if isinstance(collection := write.get("collection"), str):
            kind = ".".join(collection.split(".")[-2:])
            (made if "record" in write or "value" in write else deleted).append(kind)
    cost = Counter(_MAKING[kind] for kind in made if kind in _MAKING)
    cost["profile_edits"] = int(not _PROFILE.isdisjoint([*made, *deleted]))
    gone = Counter(kind for kind in deleted if kind not in _FREE_TO_DELETE)
    # A list goes with its members, and a pack with its list, as one thing.
    if holders := max(gone.pop(kind, 0) for kind in _HOLDERS):
        gone["graph.listitem"] = holders
    cost["deletes"] = gone.total()
    return +cost
