"""The account itself."""

from contextlib import suppress

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError
from at_mcp.store.quota import Quota, Usage
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import NoArguments

_LOGIN_WAIT_SECONDS = 3


@frozen
class PostLimits:
    graphemes: int
    bytes: int


@frozen
class NetworkSummary:
    name: str
    label: str
    namespace: str
    post_limits: PostLimits


@frozen
class IdentityStatus:
    logged_in: bool
    did: str
    handle: str
    login_count: int
    write_quota: Usage
    network: NetworkSummary
    problem: str | None


@Tool.read(core=True, local=True, always_structured=True)
async def identity_status(call: Call, arguments: NoArguments) -> IdentityStatus:
    """Which account you are, whether it is logged in, and how much write quota is left."""
    identity, network = call.identity, call.network
    if not identity.ready:
        # A login that is under way is worth a short wait.
        with suppress(CallError):
            await call.deadline.within(_LOGIN_WAIT_SECONDS, call.ready())
    problem = identity.problem
    return IdentityStatus(
        logged_in=identity.ready,
        did=call.did,
        handle=identity.handle,
        login_count=identity.session.logins,
        write_quota=await Quota(call.runtime.database).usage(
            call.did, identity.allowance, call.now()
        ),
        network=NetworkSummary(
            network.name,
            network.label,
            network.namespace,
            PostLimits(network.post_graphemes, network.post_bytes),
        ),
        problem=f"{problem.code.name}: {problem}" if problem else None,
    )
