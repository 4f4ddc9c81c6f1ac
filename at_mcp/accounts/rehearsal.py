"""A dry run of publishing: every check that can be made without changing anything."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from at_mcp.accounts.publishing import Commit, Published, check_key, intent_of
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall, needing_quota
from at_mcp.store.journal import Journal
from at_mcp.store.quota import Quotas, QuotaUsage
from at_mcp.util.deferreds import gather


@frozen
class Rehearsal:
    """
    What `publish` would give, and the `slots` of the quota that it would take.

    `resends`: it would send again the records of an earlier call, which are in doubt.
    """

    published: Published
    resends: bool
    slots: int
    quota: QuotaUsage


async def rehearse(
    call: WriteCall,
    fingerprint: str,
    key: str | None,
    compose: Callable[[], Awaitable[Commit]],
    upload_again: Callable[[], Awaitable[object]],
) -> Rehearsal:
    """As `publish`, and it refuses what that would. Neither callable may upload anything."""
    database, quota = call.runtime.database, call.identity.quota
    await call.ready()
    with needing_quota():
        earlier = await Journal(database).peek(intent_of(call, fingerprint, key), call.now())
    check_key(earlier, fingerprint)
    if earlier is None:
        call.check_pause()
    commit = Commit.of(earlier) if earlier else await compose()
    records = [write.record for write in commit.writes]
    published = Published(records, commit.notes)
    if earlier is not None:
        found = await gather(Repository(call).get(record.uri) for record in records)
        if earlier.landed or any(found):
            gone = [record.uri for record, there in zip(records, found, strict=True) if not there]
            published = Published(records, commit.notes, unchanged=True, gone=frozenset(gone))
        else:
            call.check_pause()
            await upload_again()
            await gather(map(call.rehearse_upload, commit.blobs))
    slots = 0
    if not published.unchanged:
        # A real post would learn from its own refusal that the account is away.
        await call.identity.session.confirm_presence(call.deadline)
        slots = await call.rehearse_commit(commit.writes)
    with needing_quota():
        usage = await Quotas(database).usage(call.did, quota, call.now())
    return Rehearsal(published, earlier is not None and not published.unchanged, slots, usage)
