"""One account's tokens: loaded, refreshed, and only as a last resort logged in for."""

from math import ceil

from atproto_server.auth.jwt import get_jwt_payload
from atproto_server.exceptions import InvalidTokenError
from attrs import define, field
from twisted.internet.defer import CancelledError
from twisted.logger import Logger

from at_mcp import syntax
from at_mcp.accounts.config import Credentials
from at_mcp.accounts.directory import find_service, host_at, pds_in
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.errors import CallError, Code, CredentialRefused, Refused, Unreadable
from at_mcp.store.sessions import Sessions, Tokens
from at_mcp.syntax import Json, format_time
from at_mcp.waiting import Deadline, Shared
from at_mcp.xrpc.client import Host

_RENEW_EARLY_SECONDS = 60
# Trying again cannot mend these, and each try spends the day's allowance of logins.
LASTING = (Code.account_authentication_failed, Code.account_identity_changed)


def _stopped() -> CallError:
    return CallError(Code.account_runtime_unavailable, "The account was stopped meanwhile.")


@define
class Session:
    """With no `expected_did`, the first login decides who the account is."""

    _runtime: Runtime
    _credentials: Credentials
    _expected_did: str | None = None
    tokens: Tokens | None = field(default=None, init=False)
    problem: CallError | None = field(default=None, init=False)
    logins: int = field(default=0, init=False)
    _issued: int = field(default=0, init=False)
    _renewal: Shared[Tokens] = field(factory=Shared, init=False)
    _unsaved: Tokens | None = field(default=None, init=False)
    _closed: bool = field(default=False, init=False)
    _log = Logger()

    @property
    def fresh(self) -> Tokens | None:
        """The tokens, unless they are due for renewal."""
        return None if self.tokens is None or self._due(self.tokens) else self.tokens

    async def current(self) -> Tokens:
        return self.fresh or await self.renewed(self.tokens)

    async def renewed(self, stale: Tokens | None) -> Tokens:
        """Tokens newer than `stale`. All who ask at once share one login or refresh."""
        if self.problem is not None and self.problem.code in LASTING:
            raise self.problem.with_traceback(None)
        if self.tokens is not None and self.tokens is not stale:
            return self.tokens
        return await self._renewal.join(self._renew)

    async def proven(self) -> Tokens:
        """Tokens that the service has just issued: saved ones may have been revoked since."""
        issued = self._issued
        tokens = await self.current()
        return tokens if self._issued > issued else await self.renewed(tokens)

    def host(self, url: str) -> Host:
        return host_at(url, self._runtime, self._credentials.service)

    def close(self) -> None:
        self._closed = True
        self._renewal.cancel()

    def _due(self, tokens: Tokens) -> bool:
        return tokens.renew_at is not None and tokens.renew_at <= self._runtime.clock.seconds()

    async def _renew(self) -> Tokens:
        try:
            tokens = await self._obtain(Sessions(self._runtime.database))
        except CancelledError:
            raise _stopped() from None
        except CallError as problem:
            if self._closed:
                raise _stopped() from None
            self.problem = problem
            if problem.code in LASTING:
                self.tokens = None
            raise
        self.tokens, self.problem, self._expected_did = tokens, None, tokens.did
        return tokens

    async def _obtain(self, saved: Sessions) -> Tokens:
        key = self._credentials.digest
        if self._unsaved is not None:
            return await self._save(saved, self._unsaved)
        old = self.tokens
        if old is None and (old := await saved.load(key)) and not self._due(self._verified(old)):
            return old
        async with self._runtime.logins:
            deadline = Deadline.after(self._runtime.clock, CALL_SECONDS)
            tokens = await deadline.bound(self._refresh(old)) if old else None
            if tokens is None:
                if old:
                    self.tokens = None
                    await saved.forget(key)
                tokens = await deadline.bound(self._log_in(saved))
        self._issued += 1
        return await self._save(saved, tokens)

    async def _save(self, saved: Sessions, tokens: Tokens) -> Tokens:
        # If the disk is full they wait here, so that no second login is spent on them.
        self._unsaved = tokens
        await saved.save(self._credentials.digest, tokens)
        self._unsaved = None
        return tokens

    async def _refresh(self, old: Tokens) -> Tokens | None:
        try:
            answer = await self._runtime.xrpc.procedure(
                self.host(old.pds), "com.atproto.server.refreshSession", None, old.refresh
            )
        except CredentialRefused:
            return None
        return self._tokens(answer, old.pds)

    async def _log_in(self, saved: Sessions) -> Tokens:
        handle, service = self._credentials.handle, self._credentials.service
        until, now = await saved.held_until(handle), self._runtime.clock.seconds()
        if until > now:
            raise CallError(
                Code.upstream_rate_limited,
                f"The service allows this account no login until {format_time(until)}.",
                retry_after=ceil(until - now),
                resets_at=format_time(until),
            )
        host = Host(service) if service else await find_service(self._runtime, handle)
        body = {"identifier": handle, "password": self._credentials.password}
        try:
            answer = await self._runtime.xrpc.procedure(
                host, "com.atproto.server.createSession", body
            )
        except Refused as refusal:
            if refusal.code is Code.upstream_rate_limited:
                wait = refusal.details["retry_after"]
                await saved.hold(handle, self._runtime.clock.seconds() + wait)
            raise
        self.logins += 1
        tokens = self._tokens(answer, host.url)
        self._log.info("Logged in as {did}.", did=tokens.did)
        return tokens

    def _tokens(self, answer: Json, asked: str) -> Tokens:
        match answer:
            case {
                "did": str(did),
                "handle": str(handle),
                "accessJwt": str(access),
                "refreshJwt": str(refresh),
            } if syntax.is_did(did) and syntax.is_handle(handle):
                pds = pds_in(answer.get("didDoc")) or asked
                self.host(pds)
                return self._verified(
                    Tokens(did, handle, pds, access, refresh, self._renewal_time(access))
                )
        raise Unreadable("The service's answer to a login could not be read.")

    def _verified(self, tokens: Tokens) -> Tokens:
        if self._expected_did not in (None, tokens.did):
            raise CallError(
                Code.account_identity_changed,
                f"The credentials belong to {tokens.did}, not to {self._expected_did}.",
            )
        return tokens

    def _renewal_time(self, access: str) -> float | None:
        try:
            claims = get_jwt_payload(access)
        except (InvalidTokenError, ValueError):
            return None
        if claims.exp is None or claims.iat is None:
            return None
        # Counted from now, since the service's clock need not agree with ours.
        lifetime = max(claims.exp - claims.iat, 2 * _RENEW_EARLY_SECONDS)
        return float(self._runtime.clock.seconds() + lifetime - _RENEW_EARLY_SECONDS)
