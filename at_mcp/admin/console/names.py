"""How the console names accounts and records: by handle where that can be learned, with a link."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from attrs import field, frozen
from twisted.web.template import Flattenable, Tag, tags

from at_mcp.accounts.call import Call
from at_mcp.accounts.profiles import batches, read_profiles
from at_mcp.admin.console.layout import Visit, faint, theirs
from at_mcp.errors import CallError
from at_mcp.protocol.links import handle_or_did, is_post, profile_link, record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import is_did, is_handle
from at_mcp.social.fields import string
from at_mcp.util.deferreds import Deadline, gather

# The page is needed most when the network is at fault, so it waits no longer for handles.
_PATIENCE_SECONDS = 2


@frozen
class Names:
    """What the things on one page are called. A link keeps its DID, as a handle can change."""

    network: Network
    _handles: Mapping[str, str | None] = field(factory=dict)

    def of(self, thing: str) -> Flattenable:
        """An account or a record, linked to its page if it has one. Anything else is quoted."""
        if is_did(thing) or is_handle(thing):
            return outward(self._account(thing), profile_link(self.network, thing))
        if thing.startswith("at://") and (link := record_link(self.network, thing)):
            return [
                outward("a post" if is_post(thing) else "a page", link),
                faint(" by ", theirs(self._account(_actor(thing)))),
            ]
        return tags.q(theirs(thing))

    def _account(self, actor: str) -> str:
        name = handle_or_did(actor, self._handles.get(actor))
        return f"@{name}" if is_handle(name) else name


async def look_up(visit: Visit, name: str, things: Iterable[str | None]) -> Names:
    """Names for `things`, with as many handles as the account `name` can learn in time."""
    identity = await visit.operations.roster.named(name)
    handles: dict[str, str | None] = {identity.did: identity.handle}
    dids = sorted(set(filter(is_did, map(_actor, filter(None, things)))) - handles.keys())

    async def read(call: Call, batch: list[str]) -> None:
        for did, profile in (await read_profiles(call, batch)).items():
            handles[did] = string(profile, "handle")

    async def read_all(call: Call) -> None:
        await gather(read(call, batch) for batch in batches(dids))

    # Looking at a page must not spend one of the day's few logins.
    if dids and identity.ready and identity.session.fresh:
        deadline = Deadline.after(identity.runtime.clock, _PATIENCE_SECONDS)
        with suppress(CallError):
            await identity.run(visit.operations.new_caller(), read_all, deadline)
    return Names(visit.network, handles)


def outward(words: str, link: str) -> Tag:
    return tags.a(theirs(words), href=link, rel="noreferrer")


def _actor(thing: str) -> str:
    return thing.split("/")[2] if thing.startswith("at://") else thing
