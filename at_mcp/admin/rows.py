"""Each account's status, from local state alone."""

from collections.abc import AsyncIterator

from attrs import asdict

from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.roster import Roster
from at_mcp.admin.limits import limits_of
from at_mcp.admin.trouble import trouble_of
from at_mcp.inbound.hub import Inbound
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.quota import Quotas, QuotaUsage

# Calls are served between batches, while the store's thread reads the next.
BATCH = 250


async def read_rows(
    roster: Roster, inbound: Inbound, identities: list[IdentityService]
) -> AsyncIterator[list[Json]]:
    """A row for each of `identities`, in order, in three transactions for each batch."""
    runtime = roster.runtime
    for start in range(0, len(identities), BATCH):
        batch = identities[start : start + BATCH]
        quotas = {each.did: each.quota for each in batch}
        usages = await Quotas(runtime.database).usages(quotas, runtime.clock.seconds())
        limits = await limits_of(runtime, [each.account for each in batch])
        yield [
            _row(identity, usages[identity.did], events) | limits[identity.did]
            for identity, events in zip(batch, await inbound.statuses(batch), strict=True)
        ]


def _row(identity: IdentityService, usage: QuotaUsage, inbound: Json) -> Json:
    problem = identity.problem if identity.running else None
    row = {
        "id": identity.account.id,
        "handle": identity.handle,
        "did": identity.did,
        "running": bool(identity.running),
        "ready": identity.ready,
        "disconnected": identity.disconnected,
        **pause_of(identity),
        "restored": identity.restored,
        "problem": problem and {"code": problem.code.name, "message": str(problem)},
        "login_count": identity.session.logins,
        "write_quota": asdict(usage),
        "delivery": inbound.pop("delivery"),
        "inbound": inbound,
    }
    return {**row, "trouble": trouble_of(row)}


def pause_of(identity: IdentityService) -> Json:
    since = identity.paused_at
    return {"paused": since is not None, "paused_at": None if since is None else format_time(since)}
