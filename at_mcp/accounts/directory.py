"""Finding an account: from its handle to its DID, to its PDS, to whether it is active there."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto
from urllib.parse import unquote

from atproto_core.did_doc import DidDocument
from attrs import frozen

from at_mcp.errors import CallError, Code, CredentialRefused, Refused, Unreadable
from at_mcp.protocol import syntax
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.util.deferreds import Deadline
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Host, Xrpc

RESOLVE_HANDLE = "com.atproto.identity.resolveHandle"
LOOKUP_SECONDS = 5


def unresolved(handle: str) -> CallError:
    return CallError(
        Code.handle_not_resolved, f"No account has the handle {excerpt(handle)}.", handle=handle
    )


async def resolved_did(
    handle: str, ask_pds: Callable[[], Awaitable[Json]], ask_appview: Callable[[], Awaitable[Json]]
) -> str:
    """
    The DID of `handle`. An outage is not taken for a wrong handle.

    A PDS asks the AppView about handles that are not its own, and whatever goes wrong there, it
    answers that it cannot resolve them. So that answer is put to the AppView itself.
    """
    for ask in (ask_pds, ask_appview):
        try:
            did = (await ask()).get("did")
        except (Refused, CredentialRefused) as refusal:
            if refusal.name in ("HandleNotFound", "InvalidHandle"):
                break
            if refusal.name == "InvalidRequest":
                continue
            if refusal.code is Code.upstream_rejected or ask is ask_appview:
                reason = f"The handle {excerpt(handle)} could not be looked up."
                raise Refused(Code.upstream_unavailable, reason, **refusal.details) from None
            raise
        if not isinstance(did, str) or not syntax.is_did(did):
            raise Unreadable
        return did
    raise unresolved(handle)


def pds_in(document: object) -> str | None:
    if not isinstance(document, dict):
        return None
    try:
        endpoint = DidDocument.from_dict(document).get_pds_endpoint()
        return syntax.service_url(endpoint) if endpoint else None
    except (ValueError, TypeError):
        return None


def host_at(url: str, network: Network, service: str | None) -> Host:
    """How far to trust a URL that came in an answer to an account hosted at `service`."""
    chosen = [network.pds, *filter(None, [service])]
    if url in chosen:
        return Host(url)
    return Host.from_stranger(url, loopback_allowed=any(map(syntax.is_loopback, chosen)))


async def find_service(xrpc: Xrpc, network: Network, handle: str) -> Host:
    """The PDS that hosts `handle`."""
    if "@" in handle:
        # An email address logs in too, but cannot be looked up.
        return Host(network.pds)
    if not syntax.is_actor(handle):
        raise unresolved(handle)
    if syntax.is_did(handle):
        return await pds_of(xrpc, network, handle)
    did = await resolved_did(
        handle,
        lambda: xrpc.query(Host(network.pds), RESOLVE_HANDLE, {"handle": handle}),
        lambda: xrpc.query(Host(network.appview_url), RESOLVE_HANDLE, {"handle": handle}),
    )
    return await pds_of(xrpc, network, did)


async def pds_of(xrpc: Xrpc, network: Network, did: str) -> Host:
    """The PDS that its DID document names."""
    if did.startswith("did:web:"):
        site = unquote(did.removeprefix("did:web:"))
        scheme = "http" if syntax.is_loopback(f"http://{site}") else "https"
        source = host_at(f"{scheme}://{site}/.well-known/did.json", network, None)
    else:
        source = Host(f"{network.plc}/{did}")
    document = await xrpc.document(source)
    if document.get("id") != did or (pds := pds_in(document)) is None:
        raise Unreadable(f"The DID document of {did} names no usable PDS.")
    return host_at(pds, network, None)


class Presence(Enum):
    """What one host says of an account."""

    active = auto()
    deactivated = auto()
    suspended = auto()
    not_hosted = auto()
    # It answered, but not the question. A login server in front of several PDSes may do that.
    withheld = auto()
    unreachable = auto()

    @classmethod
    def in_answer(cls, answer: Json) -> "Presence":
        """A session, or a repository's status."""
        if answer.get("active") is not False:
            return cls.active
        if answer.get("status") in (None, "deactivated"):
            return cls.deactivated
        if answer["status"] in ("takendown", "suspended"):
            return cls.suspended
        # Any other, such as `throttled`, is about its firehose and does not stop it.
        return cls.not_hosted if answer["status"] == "deleted" else cls.active

    @classmethod
    def in_refusal(cls, refusal: CallError) -> "Presence | None":
        """It need not be our own account that a refusal is about."""
        if refusal.details.get("upstream_message", "").startswith("Could not find repo"):
            return cls.not_hosted
        return _NAMED.get(refusal.details.get("service_error", ""))

    @property
    def absence(self) -> CallError | None:
        if self is Presence.deactivated:
            return CallError(Code.account_deactivated, "The account is deactivated.")
        if self is Presence.suspended:
            return CallError(Code.account_suspended, "The account's host has suspended it.")
        return None


_NAMED = {
    "AccountDeactivated": Presence.deactivated,
    "RepoDeactivated": Presence.deactivated,
    "AccountTakedown": Presence.suspended,
    "RepoTakendown": Presence.suspended,
    "RepoSuspended": Presence.suspended,
    "AccountNotFound": Presence.not_hosted,
    "RepoNotFound": Presence.not_hosted,
}


@frozen
class Whereabouts:
    """
    Look-ups of where one DID is hosted. As a rule they fail only once the deadline has passed.
    """

    xrpc: Xrpc
    network: Network
    did: str
    deadline: Deadline

    async def other_than(self, host: Host, surely: bool = False) -> Host | None:
        """The PDS in the DID document, if it is another. An outage is a no, unless `surely`."""
        try:
            lookup = pds_of(self.xrpc, self.network, self.did)
            named = await self.deadline.within(LOOKUP_SECONDS, lookup)
        except CallError:
            self.deadline.check()
            if surely:
                raise
            return None
        return None if named.url == host.url else named

    async def status_at(self, host: Host) -> Presence:
        lookup = self.xrpc.query(host, "com.atproto.sync.getRepoStatus", {"did": self.did})
        try:
            return Presence.in_answer(await self.deadline.within(LOOKUP_SECONDS, lookup))
        except CallError as failure:
            self.deadline.check()
            if isinstance(failure, Refused) and (status := Presence.in_refusal(failure)):
                return status
            passing = isinstance(failure, Unreadable) or failure.code.retry in ("now", "after")
            return Presence.unreachable if passing else Presence.withheld

    async def seen_from(self, service: Host) -> Host | Presence:
        """
        The host that the account has left `service` for, or else its status.

        That the DID document names another host is not enough: `service` may be a login server,
        or a private name for the same PDS.
        """
        status = await self.status_at(service)
        if status is Presence.active or (named := await self.other_than(service)) is None:
            return status
        if (there := await self.status_at(named)) is not Presence.active:
            return there if there.absence else status
        # The network's own login server may be down while its PDSes are up.
        outage = status is Presence.unreachable and service.url == self.network.pds
        return there if outage or status is Presence.withheld else named
