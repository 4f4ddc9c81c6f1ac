"""From a handle to its DID, and from a DID to its PDS."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from atproto_core.did_doc import DidDocument

from at_mcp import syntax
from at_mcp.errors import CallError, Code, CredentialRefused, Refused, Unreadable
from at_mcp.network import Network
from at_mcp.quoting import excerpt
from at_mcp.syntax import Json
from at_mcp.xrpc.client import Host, Xrpc

RESOLVE_HANDLE = "com.atproto.identity.resolveHandle"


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
