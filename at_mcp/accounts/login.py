"""
Getting tokens from an account's host, and finding out why not.

A refresh token follows the DID document to a new host. The password goes only where the operator
sent it, and not even there while the account is known to be away.
"""

from math import ceil

from atproto_server.auth.jwt import get_jwt_payload
from atproto_server.exceptions import InvalidTokenError
from attrs import define, evolve, field
from twisted.logger import Logger

from at_mcp.accounts.config import Credentials
from at_mcp.accounts.directory import (
    RESOLVE_HANDLE,
    Presence,
    Whereabouts,
    find_service,
    host_at,
    pds_in,
)
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import CallError, Code, CredentialRefused, Refused, Unreadable
from at_mcp.protocol import syntax
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.sessions import Sessions, Tokens
from at_mcp.util.deferreds import Deadline
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Host

GET_SESSION = "com.atproto.server.getSession"
_RENEW_EARLY_SECONDS = 60
_OUTAGES = (Code.upstream_failed, Code.upstream_unavailable)


class Moved(CallError):
    """The account is at another host, where only a new app password will log in."""

    def __init__(self, host: Host, name: str | None) -> None:
        then = f"run: at-mcp update {name}" if name else "start this program again with that."
        super().__init__(
            Code.account_moved,
            f"The account has moved to {excerpt(host.url, 200)}, where its session does not work.",
            advice=f"The operator must make an app password there, then {then}",
        )


class StatusUnknown(Refused):
    """A refusal that may mean a wrong password, or an account that is away."""

    def __init__(self) -> None:
        reason = "The host refused this account or its password, and does not say which."
        super().__init__(Code.upstream_failed, reason)


def check_did(did: str, expected: str | None) -> None:
    if expected not in (None, did):
        reason = f"The credentials belong to {did}, not to {expected}."
        raise CallError(Code.account_identity_changed, reason)


def _declined(failure: CallError) -> bool:
    """Whether the host itself said no, as it would again."""
    return isinstance(failure, CredentialRefused) or failure.code is Code.upstream_rejected


@define(kw_only=True)
class Login:
    """
    One attempt at new tokens: by refreshing `latest`, or failing that with the password.

    `latest` is then the newest that were issued, whether or not the attempt succeeded.
    """

    runtime: Runtime
    credentials: Credentials
    deadline: Deadline
    did: str | None
    latest: Tokens | None
    # The account's name in the accounts file, if it is in one.
    name: str | None
    # Whether it was last found moved, deactivated or suspended, or may have been.
    was_away: bool
    was_moved: bool
    # Whether its host has failed for long enough, or been contradicted, to suspect a move.
    may_have_moved: bool
    logged_in: bool = field(default=False, init=False)
    _log = Logger()

    async def run(self) -> Tokens:
        if self.latest is not None and (tokens := await self._refresh(self.latest)):
            return tokens
        return await self._log_in()

    @property
    def _whereabouts(self) -> Whereabouts:
        assert self.did is not None
        return Whereabouts(self.runtime.xrpc, self.runtime.network, self.did, self.deadline)

    @property
    def _saved(self) -> Sessions:
        return Sessions(self.runtime.database)

    def _host(self, url: str) -> Host:
        return host_at(url, self.runtime.network, self.credentials.service)

    async def _refresh(self, old: Tokens) -> Tokens | None:
        """None if the session has ended, and nothing speaks against a login."""
        host = self._host(old.pds)
        try:
            answer = await self._refresh_at(host, old)
        except CallError as failure:
            if not _declined(failure):
                suspect = self.may_have_moved and failure.code in _OUTAGES
                if suspect and (tokens := await self._follow(host, old, left=False)):
                    return tokens
                raise
            status = Presence.in_refusal(failure) or await self._whereabouts.status_at(host)
            if status.absence or status is Presence.not_hosted:
                return await self._inactive(host, old, status)
            if isinstance(failure, CredentialRefused):
                return None
            raise
        return await self._accept(answer, host)

    async def _refresh_at(self, host: Host, old: Tokens) -> Json:
        method = "com.atproto.server.refreshSession"
        return await self.deadline.bound(
            self.runtime.xrpc.procedure(host, method, None, old.refresh)
        )

    async def _accept(self, answer: Json, host: Host) -> Tokens:
        """The tokens in `host`'s answer, once it is clear where they work."""
        tokens, status = self._read(answer, host), Presence.in_answer(answer)
        if status.absence:
            followed = await self._inactive(host, tokens, status)
            assert followed is not None
            return followed
        # A host's copy of the DID document can be old, so on a doubt the directory is asked.
        named = self._host(pds_in(answer.get("didDoc")) or host.url)
        if named != host and not await self._refuses(named, tokens):
            return evolve(tokens, pds=named.url)
        if named != host or self.may_have_moved:
            return await self._follow(host, tokens, left=named != host) or tokens
        return tokens

    async def _refuses(self, host: Host, tokens: Tokens) -> bool:
        try:
            await self.deadline.bound(self.runtime.xrpc.query(host, GET_SESSION, {}, tokens.access))
        except CallError as failure:
            self.deadline.check()
            return isinstance(failure, CredentialRefused)
        return False

    async def _inactive(self, host: Host, tokens: Tokens, status: Presence) -> Tokens | None:
        """A migration leaves the account deactivated at its old host, and in time deleted."""
        followed = await self._follow(host, tokens, left=True)
        if followed is None and (absence := status.absence):
            raise absence
        return followed

    async def _follow(self, host: Host, old: Tokens, left: bool) -> Tokens | None:
        """
        Tokens from the PDS in the DID document, unless that is `host`.

        `left` is whether `host` itself has said that the account is not active there.
        """
        if (new := await self._whereabouts.other_than(host, surely=self.was_moved)) is None:
            return None
        try:
            answer = await self._refresh_at(new, old)
        except CallError as failure:
            self.deadline.check()
            if (status := Presence.in_refusal(failure)) and (absence := status.absence):
                raise absence from None
            if left or _declined(failure):
                raise Moved(new, self.name) from None
            raise
        if self.credentials.service is None:
            await self._saved.keep_first_host(self.credentials.digest, host.url)
        tokens = self._read(answer, new)
        self._log.info("Followed {did} to {host}.", did=tokens.did, host=new.url)
        if absence := Presence.in_answer(answer).absence:
            raise absence
        return tokens

    async def _log_in(self) -> Tokens:
        handle, clock = self.credentials.handle, self.runtime.clock
        until, now = await self._saved.held_until(handle), clock.seconds()
        if until > now:
            raise CallError(
                Code.upstream_rate_limited,
                f"The service allows this account no login until {format_time(until)}.",
                retry_after=ceil(until - now),
                resets_at=format_time(until),
            )
        host = await self._password_host()
        if self.was_away:
            await self._check_present(host)
        self.deadline.check()
        body = {"identifier": self.did or handle, "password": self.credentials.password}
        try:
            answer = await self.deadline.bound(
                self.runtime.xrpc.procedure(host, "com.atproto.server.createSession", body)
            )
        except CallError as failure:
            if failure.code is Code.upstream_rate_limited:
                await self._saved.hold(handle, clock.seconds() + failure.details["retry_after"])
            elif isinstance(failure, CredentialRefused):
                await self._explain_refusal(host, failure)
            elif self.may_have_moved and failure.code in _OUTAGES and self.did is not None:
                found = await self._whereabouts.seen_from(host)
                if isinstance(found, Host):
                    raise Moved(found, self.name) from None
            raise
        self.logged_in = True
        tokens = await self._accept(answer, host)
        self._log.info("Logged in as {did}.", did=tokens.did)
        return tokens

    async def _password_host(self) -> Host:
        """The operator's choice. Where that was left to a look-up, what the first one found."""
        if self.credentials.service is not None:
            return Host(self.credentials.service)
        if self.latest is not None:
            first = await self._saved.first_host(self.credentials.digest)
            return self._host(first or self.latest.pds)
        xrpc, network = self.runtime.xrpc, self.runtime.network
        actor = self.did or self.credentials.handle
        return await self.deadline.bound(find_service(xrpc, network, actor))

    async def _check_present(self, host: Host) -> None:
        if self.did is None:
            return
        found = await self._whereabouts.seen_from(host)
        if isinstance(found, Host):
            raise Moved(found, self.name)
        if absence := found.absence:
            raise absence
        if found is Presence.unreachable:
            raise StatusUnknown

    async def _explain_refusal(self, host: Host, refusal: CallError) -> None:
        """A suspended account's app password, or a departed one's, is refused like a wrong one."""
        await self._check_present(host)
        if (status := Presence.in_refusal(refusal)) and (absence := status.absence):
            raise absence
        if self.did is None or not syntax.is_handle(handle := self.credentials.handle):
            return
        lookup = self.runtime.xrpc.query(host, RESOLVE_HANDLE, {"handle": handle})
        try:
            owner = (await self.deadline.bound(lookup)).get("did")
        except CallError:
            return
        if isinstance(owner, str) and syntax.is_did(owner) and owner != self.did:
            raise CallError(
                Code.account_identity_changed,
                f"The password is not that of {self.did}, and @{handle} is {owner}: "
                "the credentials may belong to that account.",
            )

    def _read(self, answer: Json, host: Host) -> Tokens:
        match answer:
            case {
                "did": str(did),
                "handle": str(handle),
                "accessJwt": str(access),
                "refreshJwt": str(refresh),
            } if syntax.is_did(did) and syntax.is_handle(handle):
                check_did(did, self.did)
                renew_at = self._renewal_time(access)
                self.did = did
                self.latest = Tokens(did, handle, host.url, access, refresh, renew_at)
                return self.latest
        raise Unreadable("The service's answer to a login could not be read.")

    def _renewal_time(self, access: str) -> float | None:
        try:
            claims = get_jwt_payload(access)
        except (InvalidTokenError, ValueError):
            return None
        if claims.exp is None or claims.iat is None:
            return None
        # Counted from now, since the service's clock need not agree with ours.
        lifetime = max(claims.exp - claims.iat, 2 * _RENEW_EARLY_SECONDS)
        return float(self.runtime.clock.seconds() + lifetime - _RENEW_EARLY_SECONDS)


def reaches_messages(access: str) -> bool:
    """False only for a token that says it came from an app password without that access."""
    try:
        return get_jwt_payload(access).scope != "com.atproto.appPass"
    except (InvalidTokenError, ValueError):
        return True
