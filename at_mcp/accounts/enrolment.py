"""From credentials to a running account, and the other logins that an operator asks for."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from heapq import nsmallest
from typing import Any

from atproto_server.auth.jwt import get_jwt_payload
from atproto_server.exceptions import InvalidTokenError
from attrs import define, evolve, field

from at_mcp.accounts.call import Call, Caller
from at_mcp.accounts.config import AccountConfig, Credentials
from at_mcp.accounts.directory import LOOKUP_SECONDS, Presence, Whereabouts, find_service, pds_of
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.accounts.session import LASTING, Session
from at_mcp.errors import CallError, SetupError, Unreadable, UpstreamError
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Settings
from at_mcp.store.sessions import Sessions
from at_mcp.util.deferreds import Deadline, SingleFlight, gather
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Host, Xrpc
from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.http import PooledHttp

# What a PDS gives for an account whose handle it cannot confirm.
_NO_HANDLE = "handle.invalid"
_NO_METHOD = (301, 302, 307, 308, 404, 405, 501)
# Whether a token of this scope came from the account's own password.
_FROM_MAIN_PASSWORD = {
    "com.atproto.access": True,
    "com.atproto.appPass": False,
    "com.atproto.appPassPrivileged": False,
}
_CONFIRMED_AT_ONCE, _CONFIRM_SECONDS = 20, 2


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


@contextmanager
def _expecting_a_pds(credentials: Credentials) -> Iterator[None]:
    """An AppView, a relay or a web site has no login, and each says so in its own way."""
    try:
        yield
    except UpstreamError as error:
        no_login = isinstance(error, Unreadable) or error.details.get("http_status") in _NO_METHOD
        if not (no_login and credentials.service):
            raise
        raise CallError(
            error.code,
            f"{excerpt(credentials.service, 200)} is no PDS: it does not answer a login.",
            advice="Give the account's PDS as the service, or give none to have it looked up.",
            **error.details,
        ) from None


async def enrol(
    runtime: Runtime, name: str, credentials: Credentials, expected_did: str | None = None
) -> AccountConfig:
    """Log in, and save the session so that the account starts without another login."""
    if credentials.service is None:
        deadline = Deadline.after(runtime.clock, CALL_SECONDS)
        host = await deadline.bound(
            find_service(runtime.xrpc, runtime.network, expected_did or credentials.handle)
        )
        credentials = evolve(credentials, service=host.url)
    with _expecting_a_pds(credentials):
        tokens = await Session(runtime, credentials, expected_did).proven()
    renamed = expected_did is not None and tokens.handle not in (credentials.handle, _NO_HANDLE)
    # An email address logs in too, but must not be shown as the account's handle.
    if renamed or "@" in credentials.handle:
        sessions, given = Sessions(runtime.database), credentials
        credentials = evolve(credentials, handle=tokens.handle)
        await sessions.save(credentials.digest, tokens)
        await sessions.forget(given.digest)
    return AccountConfig(name, tokens.did, credentials)


async def new_host(
    reactor: Any,
    settings: Settings,
    account: AccountConfig,
    found_moved: Callable[[], Awaitable[bool]],
) -> str | None:
    """
    The PDS that the account has left its service for. `found_moved` asks its session.

    Raises `SetupError` if that is unclear, since one host's password must not reach the other.
    """
    http, network = PooledHttp(reactor, Route.of(settings)), settings.network
    deadline = Deadline.after(reactor, CALL_SECONDS)
    whereabouts = Whereabouts(Xrpc(http, reactor), network, account.did, deadline)
    service = Host(account.credentials.service or network.pds)

    async def look_up() -> str | None:
        if isinstance(found := await whereabouts.seen_from(service), Host):
            return found.url
        try:
            lookup = pds_of(whereabouts.xrpc, network, account.did)
            named = await deadline.within(LOOKUP_SECONDS, lookup)
        except CallError:
            named = None
        if named is not None and named.url == service.url:
            return None
        if found in (Presence.active, Presence.withheld):
            # It is a login server or a private name, or else a PDS that was not told of the move.
            if not await found_moved():
                return None
            if named is not None:
                return named.url
        seen = f"names {excerpt(named.url, 200)}" if named else "cannot be read"
        raise SetupError(
            f"It is not clear that {account.id} is still at {service.url}, and its DID document "
            f"{seen}. This password was sent nowhere. Try again, or name a host with --service."
        )

    try:
        # The look-up itself would take Ctrl-C for an outage, and carry on.
        return await SingleFlight[str | None]().join(look_up)
    finally:
        await http.stopService()


def _from_main_password(access: str) -> bool | None:
    try:
        return _FROM_MAIN_PASSWORD.get(get_jwt_payload(access).scope or "")
    except (InvalidTokenError, ValueError):
        return None


async def examine(identity: IdentityService, caller: Caller) -> Json:
    """
    Prove the account's login with its PDS.

    Gives how far our clock is ahead of that one's, and whether the password is the account's own.
    Each is None if the PDS does not say.
    """

    async def probe(call: Call) -> Json:
        identity.session.hasten()
        await call.ready()
        # An access token works for hours after its app password is revoked.
        session = identity.session
        tokens = await call.deadline.bound(session.proven())
        theirs = await call.deadline.bound(call.runtime.xrpc.time_at(session.host(tokens.pds)))
        return {
            "clock_ahead": None if theirs is None else call.now() - theirs,
            "main_password": _from_main_password(tokens.access),
        }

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


async def confirm_some(identities: Iterable[IdentityService], caller: Caller) -> None:
    """Ask whether a few ready accounts are still active: those asked about longest ago."""

    async def confirm(identity: IdentityService) -> None:
        deadline = Deadline.after(identity.runtime.clock, _CONFIRM_SECONDS)
        with suppress(CallError):
            await identity.run(
                caller, lambda _: identity.session.confirm_presence(deadline), deadline
            )

    ready = (each for each in identities if each.ready)
    await gather(
        map(confirm, nsmallest(_CONFIRMED_AT_ONCE, ready, lambda each: each.session.confirmed_at))
    )


@define
class StandaloneAccount:
    """
    An account that is in no accounts file, as for at_mcp-stdio or an embedding program.

    It logs in and joins the roster when it is first used. `options` are of its `AccountConfig`.
    """

    _roster: Roster
    _credentials: Credentials
    _options: Json = field(factory=dict)
    _session: Session = field(init=False)
    _identity: IdentityService | None = field(default=None, init=False)
    _starting: SingleFlight[IdentityService] = field(factory=SingleFlight, init=False)

    def __attrs_post_init__(self) -> None:
        self._session = Session(self._roster.runtime, self._credentials)

    async def identity(self) -> IdentityService:
        if self._identity is None:
            return await self._starting.join(self._start)
        if not self._identity.running:
            # A disconnect puts another in its place.
            current = await self._roster.find(self._identity.account.id)
            if current is not None and current.account.credentials == self._credentials:
                self._identity, current.session.name = current, None
        return self._identity

    async def _start(self) -> IdentityService:
        with _expecting_a_pds(self._credentials):
            tokens = await self._session.current()
        account = AccountConfig(tokens.handle, tokens.did, self._credentials, **self._options)
        await self._roster.put(account)
        self._identity = await self._roster.named(tokens.handle)
        self._identity.session.name = None
        self._identity.session.logins += self._session.logins
        return self._identity
