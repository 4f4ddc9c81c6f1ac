"""The logins that an operator asks for: a new account's, a check, and another try."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from attrs import evolve

from at_mcp.accounts.call import Call, Caller
from at_mcp.accounts.config import Account, Credentials
from at_mcp.accounts.directory import find_service
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.accounts.session import LASTING, Session
from at_mcp.accounts.whereabouts import Whereabouts
from at_mcp.errors import CallError
from at_mcp.settings import Settings
from at_mcp.store.sessions import Sessions
from at_mcp.waiting import Deadline, Shared, gather
from at_mcp.xrpc.client import Host, Xrpc
from at_mcp.xrpc.http import PooledHttp
from at_mcp.xrpc.tls import Trust

# What a PDS gives for an account whose handle it cannot confirm.
_NO_HANDLE = "handle.invalid"


def named_in(settings: Settings) -> dict[str, Credentials]:
    """The accounts that the environment describes, by the names they are given."""
    candidates = {
        "default": (settings.handle, settings.app_password, settings.service),
        "second": (settings.handle_2, settings.app_password_2, settings.service_2),
    }
    return {
        name: Credentials(handle, password, service)
        for name, (handle, password, service) in candidates.items()
        if handle and password
    }


async def enrol(
    runtime: Runtime, name: str, credentials: Credentials, expected_did: str | None = None
) -> Account:
    """Log in, and save the session so that the account starts without another login."""
    if credentials.service is None:
        deadline = Deadline.after(runtime.clock, CALL_SECONDS)
        host = await deadline.bound(
            find_service(runtime.xrpc, runtime.network, expected_did or credentials.handle)
        )
        credentials = evolve(credentials, service=host.url)
    tokens = await Session(runtime, credentials, expected_did).proven()
    renamed = expected_did is not None and tokens.handle not in (credentials.handle, _NO_HANDLE)
    # An email address logs in too, but must not be shown as the account's handle.
    if renamed or "@" in credentials.handle:
        sessions, given = Sessions(runtime.database), credentials
        credentials = evolve(credentials, handle=tokens.handle)
        await sessions.save(credentials.digest, tokens)
        await sessions.forget(given.digest)
    return Account(name, tokens.did, credentials)


async def new_host(reactor: Any, settings: Settings, account: Account, moved: bool) -> str | None:
    """The PDS that the account has left its service for. `moved` if it is known to have left."""
    http, network = PooledHttp(reactor, Trust(settings.trust_file)), settings.network
    deadline = Deadline.after(reactor, CALL_SECONDS)
    whereabouts = Whereabouts(Xrpc(http, reactor), network, account.did, deadline)
    service = Host(account.credentials.service or network.pds)
    look_up = whereabouts.other_than if moved else whereabouts.seen_from
    try:
        # The look-up itself would take Ctrl-C for an outage, and carry on.
        found = await Shared[object]().join(lambda: look_up(service))
    finally:
        await http.stopService()
    return found.url if isinstance(found, Host) else None


async def examine(identity: IdentityService, caller: Caller) -> float | None:
    """Prove the account's login with its PDS. Returns how far our clock is ahead of that one's."""

    async def probe(call: Call) -> float | None:
        identity.session.hasten()
        await call.ready()
        # An access token works for hours after its app password is revoked.
        session = identity.session
        host = session.host((await call.deadline.bound(session.proven())).pds)
        theirs = await call.deadline.bound(call.runtime.xrpc.time_at(host))
        return None if theirs is None else call.now() - theirs

    try:
        await identity.session.limits.permit(urgent=True)
        return await identity.run(caller, probe)
    except CallError as error:
        if error.code not in LASTING:
            raise
        mend = f"Make a new app password, then run: at-mcp update {identity.name}"
        raise CallError(error.code, error.reason, advice=mend) from None


async def try_again(identities: Iterable[IdentityService]) -> None:
    """Returns once each that is running but not ready has logged in, or failed to."""

    async def log_in(identity: IdentityService) -> None:
        identity.session.try_again()
        with suppress(CallError):
            await identity.tokens(paced=True)

    await gather(log_in(each) for each in identities if each.running and not each.ready)
