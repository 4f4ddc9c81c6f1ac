"""
One account's tokens: loaded, refreshed, and only as a last resort logged in for.

    empty     -> renewing   when tokens are asked for. Saved ones that are not due need no request
    fresh     -> renewing   when they are asked for once due, or our PDS refuses them
    renewing  -> fresh      once the new tokens are saved
    renewing  -> refused    on a `LASTING` problem, such as a wrong password
    renewing  -> away       on an `AWAY` one: the account is moved, deactivated or suspended
    renewing  -> as before  on any other, such as an outage. Whoever next asks retries
    refused   -> empty      only when the operator acts (`try_again`)
    away      -> renewing   when tokens are asked for after a backoff, or after `hasten`

While it is refused or away, calls fail here with its `problem`, and no request is made. Its tokens
stay saved, but as due, so that a restart finds the same out with a refresh before any login.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from math import ceil, inf
from typing import Any

from attrs import define, evolve, field
from twisted.internet.defer import CancelledError, Deferred

from at_mcp.accounts.config import Credentials
from at_mcp.accounts.directory import LOOKUP_SECONDS, Presence, Whereabouts, host_at
from at_mcp.accounts.login import GET_SESSION, Login, StatusUnknown, check_did
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.errors import CallError, Code, CredentialRefused, Refused, UpstreamError
from at_mcp.store.sessions import Sessions, Tokens
from at_mcp.util.deferreds import Deadline, SingleFlight
from at_mcp.xrpc.client import Host, passed_on
from at_mcp.xrpc.rate_limits import HostLimits

# Trying again cannot mend these, and each try spends one of the day's few logins.
LASTING = (Code.account_authentication_failed, Code.account_identity_changed)
AWAY = (Code.account_moved, Code.account_deactivated, Code.account_suspended)
_SHORTEST_AWAY_PAUSE = 30
_LONGEST_AWAY_PAUSE = 900
# How long a host must fail before a move is suspected, and how often that is looked into.
_SUSPICION_SECONDS = 300
# Tokens that last longer, or name no expiry, would hide a revoked password for as long.
_PROOF_SECONDS = 2 * 3600
# The `renew_at` of tokens that something was found wrong with, and of those a move left behind.
_IN_DOUBT, _LEFT_BEHIND = 0, -1


def _stopped() -> CallError:
    return CallError(Code.account_runtime_unavailable, "The account was stopped meanwhile.")


@define
class Session:
    """
    One account's tokens, and the single flight that renews them.

    With no `did`, the first login decides who the account is. `name` is the account's in the
    accounts file. `went_away` is called when it is found `AWAY`.
    """

    _runtime: Runtime
    _credentials: Credentials
    _did: str | None = None
    name: str | None = None
    _went_away: Callable[[], object] = lambda: None
    tokens: Tokens | None = field(default=None, init=False)
    problem: CallError | None = field(default=None, init=False)
    logins: int = field(default=0, init=False)
    confirmed_at: float = field(default=-inf, init=False)
    _handle: str | None = field(default=None, init=False)
    _pds: str | None = field(default=None, init=False)
    _paced: bool = field(default=False, init=False)
    _permit: Deferred[None] | None = field(default=None, init=False)
    # A permit that is waited for before its renewal begins, and whether one has been given.
    _turn: Deferred[None] | None = field(default=None, init=False)
    _permitted: bool = field(default=False, init=False)
    _obtained_at: float = field(default=inf, init=False)
    _issued: int = field(default=0, init=False)
    _renewal: SingleFlight[Tokens] = field(factory=SingleFlight, init=False)
    _deadline: Deadline | None = field(default=None, init=False)
    _unsaved: Tokens | None = field(default=None, init=False)
    _closed: bool = field(default=False, init=False)
    _away: CallError | None = field(default=None, init=False)
    _perhaps_away: bool = field(default=False, init=False)
    _away_pause: float = field(default=0, init=False)
    _ask_again_at: float = field(default=-inf, init=False)
    _suspect_move_at: float = field(default=inf, init=False)
    _host_checked_at: float = field(default=-inf, init=False)

    @property
    def handle(self) -> str:
        """As the PDS last gave it."""
        return self._handle or self._credentials.handle

    @property
    def fresh(self) -> Tokens | None:
        """The tokens, unless they are due for renewal."""
        return None if self.tokens is None or self._due(self.tokens) else self.tokens

    @property
    def unproven(self) -> bool:
        """Whether the last renewal failed or was long ago, even if the tokens are not due."""
        return self.problem is not None or self._now() - self._obtained_at >= _PROOF_SECONDS

    @property
    def away_for(self) -> float | None:
        """While the account is away, the seconds until its host is asked again."""
        return None if self._away is None else max(self._ask_again_at - self._now(), 0)

    @property
    def refuses(self) -> bool:
        """Whether asking for tokens now would fail without a request."""
        return bool(self.away_for) or (self.problem is not None and self.problem.code in LASTING)

    @property
    def limits(self) -> HostLimits:
        """Those of the host that was last known to serve the account."""
        url = self._pds or self._credentials.service or self._runtime.network.pds
        return self._runtime.xrpc.limits(self.host(url))

    @property
    def queued(self) -> bool:
        return self._turn is not None

    async def queue_up(self, then: Callable[[], object]) -> bool:
        """
        If the first tokens would wait behind a crowd, wait for their permit and call `then`.

        Returns at once, with whether it will. A renewal that has begun takes several times the
        memory to wait, and thousands may be due at a start.
        """

        def applies() -> bool:
            begun = self.tokens or self.problem or self._permitted or self._renewal.running
            return self.limits.crowded and not (begun or self._closed)

        if not applies():
            return False
        saved = await Sessions(self._runtime.database).load(self._credentials.digest)
        if saved is not None:
            if not self._due(saved):
                return False
            self._pds = saved.pds
        if applies():
            self._turn = self.limits.permit().addBoth(self._take_turn, then)
        return self.queued

    def _take_turn(self, cancelled: object, then: Callable[[], object]) -> None:
        self._turn, self._permitted = None, not cancelled
        then()

    def _leave_queue(self) -> None:
        if self._turn is not None:
            self._turn.cancel()

    async def current(self, paced: bool = False) -> Tokens:
        return self.fresh or await self.renewed(self.tokens, paced)

    async def renewed(self, stale: Tokens | None, paced: bool = False) -> Tokens:
        """
        Tokens newer than `stale`. All who ask at once share one login or refresh.

        While all of those are `paced`, it waits for the host's permit. A call does not.
        """
        if self.problem is not None and self.problem.code in LASTING:
            raise self.problem.with_traceback(None)
        if self._away is not None and self._now() < self._ask_again_at:
            raise self._absence(self._away)
        if (tokens := self.fresh) is not None and tokens is not stale:
            return tokens
        self._paced = self._paced and paced
        renewal = self._renewal.join(lambda: self._renew(paced))
        if self._permit is not None and not paced:
            self._permit.cancel()
        self._leave_queue()
        return await renewal

    async def proven(self) -> Tokens:
        """Tokens that the service has just issued: saved ones may have been revoked since."""
        issued = self._issued
        tokens = await self.current()
        return tokens if self._issued > issued else await self.renewed(tokens)

    async def confirm_presence(self, deadline: Deadline) -> None:
        """Raises if the PDS says that the account is away, which most reads would not show."""
        if (tokens := self.fresh) is None:
            return
        self.confirmed_at = self._now()
        try:
            asking = self._verdict(self.host(tokens.pds), tokens, deadline)
            verdict = await deadline.within(LOOKUP_SECONDS, asking)
        except CallError:
            deadline.check()
            return
        if verdict is not None:
            await deadline.bound(self._distrust(tokens))

    def hasten(self) -> None:
        """If the account is away, let the next call ask its host without waiting."""
        self._ask_again_at = -inf

    def try_again(self) -> None:
        """The operator has acted, so even a lasting problem is retried."""
        self.hasten()
        self.problem, self._perhaps_away = self._away, False

    async def check_refusal(
        self, tokens: Tokens, refusal: UpstreamError, relayed: bool, deadline: Deadline
    ) -> None:
        """
        Returns if a request that met `refusal` needs only newer tokens; else raises its error.

        A PDS passes on another service's refusal with its status and words, so one that may have
        been `relayed` counts only if the PDS says the same about a request that it never relays.
        """
        about_token = isinstance(refusal, CredentialRefused)
        about_account = Presence.in_refusal(refusal) is not None
        if not about_token and not about_account:
            raise refusal
        verdict: CallError | None = refusal
        if relayed or not about_token:
            try:
                verdict = await self._verdict(self.host(tokens.pds), tokens, deadline)
            except CallError:
                if about_account:
                    raise passed_on(refusal) from None
                raise
        if verdict is None:
            if about_token and await self.follow_if_moved(tokens, deadline):
                return
            raise passed_on(refusal)
        if isinstance(verdict, CredentialRefused) and Presence.in_refusal(verdict) is None:
            return
        # A refresh gives the account's status. If it is active, and here, the refusal is final.
        if (await deadline.bound(self._distrust(tokens))).pds == tokens.pds:
            raise passed_on(refusal)

    async def follow_if_moved(self, tokens: Tokens, deadline: Deadline) -> bool:
        """
        Look into another service's refusal of what our PDS signed. True if there are new tokens.

        That is the only sign of a move which the old PDS has not been told of.
        """
        if 0 <= self._now() - self._host_checked_at < _SUSPICION_SECONDS:
            return False
        self._host_checked_at, runtime = self._now(), self._runtime
        whereabouts = Whereabouts(runtime.xrpc, runtime.network, tokens.did, deadline)
        if (named := await whereabouts.other_than(self.host(tokens.pds))) is None:
            return False
        if await self._verdict(named, tokens, deadline) is None:
            return False
        self._suspect_move_at = -inf
        await deadline.bound(self._distrust(tokens))
        return True

    def host(self, url: str) -> Host:
        return host_at(url, self._runtime.network, self._credentials.service)

    def close(self) -> None:
        self._closed = True
        self._leave_queue()
        if self._deadline is not None:
            self._deadline.abort()
        self._renewal.cancel()

    def _now(self) -> float:
        return self._runtime.clock.seconds()

    def _due(self, tokens: Tokens) -> bool:
        return tokens.renew_at is not None and tokens.renew_at <= self._now()

    async def _verdict(self, host: Host, tokens: Tokens, deadline: Deadline) -> CallError | None:
        """What `host` itself has against the token or the account, if anything."""
        asking = self._runtime.xrpc.query(host, GET_SESSION, {}, tokens.access)
        try:
            return Presence.in_answer(await deadline.bound(asking)).absence
        except CredentialRefused as refusal:
            return refusal
        except Refused as refusal:
            # To this request, a suspended account is one that cannot be found.
            if refusal.code is Code.upstream_rejected:
                return refusal
            raise

    async def _distrust(self, tokens: Tokens) -> Tokens:
        """Renew `tokens`, and let no call use them even if that fails."""
        if self.tokens is tokens:
            self.tokens = evolve(tokens, renew_at=_IN_DOUBT)
        return await self.renewed(tokens)

    def _absence(self, away: CallError) -> CallError:
        wait = max(ceil(self._ask_again_at - self._now()), 1)
        retry_after = wait if away.code.retry == "after" else None
        return CallError(away.code, away.reason, advice=away.advice, retry_after=retry_after)

    async def _renew(self, paced: bool) -> Tokens:
        if self._closed:
            raise _stopped()
        self._paced = paced
        try:
            tokens = await self._obtain(Sessions(self._runtime.database))
        except CancelledError:
            raise _stopped() from None
        except CallError as problem:
            if self._closed:
                raise _stopped() from None
            raise self._note(problem) from None
        self.tokens, self.problem, self._perhaps_away = tokens, None, False
        self._away, self._away_pause, self._suspect_move_at = None, 0, inf
        self._obtained_at = self._now()
        return tokens

    def _note(self, problem: CallError) -> CallError:
        """Returns the problem as callers are to hear it."""
        self._perhaps_away |= isinstance(problem, StatusUnknown)
        if problem.code in LASTING:
            self.tokens, self._away = None, None
        elif problem.code in AWAY:
            self.tokens, self._away = None, problem
        self._suspect_move_at = min(self._suspect_move_at, self._now() + _SUSPICION_SECONDS)
        if self._away is not None:
            # An outage says nothing new about an account that is away.
            pause = max(2 * self._away_pause, _SHORTEST_AWAY_PAUSE)
            self._away_pause = min(pause, _LONGEST_AWAY_PAUSE)
            self._ask_again_at = self._now() + self._away_pause
            problem = self._absence(self._away)
        self.problem = problem
        if self._away is not None:
            self._went_away()
        return problem

    async def _obtain(self, saved: Sessions) -> Tokens:
        if (old := self._unsaved) is not None:
            if not self._due(await self._save(saved, old)):
                return old
        elif (old := self.tokens) is None and (old := await saved.load(self._credentials.digest)):
            check_did(old.did, self._did)
            self._did, self._handle, self._pds = old.did, old.handle, old.pds
            if not self._due(old):
                return old
            if old.renew_at == _IN_DOUBT and self.problem is None:
                # What was wrong with them is not saved, and only a look-up would show a move.
                self._suspect_move_at = -inf
        await self._keep_pace()
        async with self._among_few():
            login = self._login(old)
            try:
                tokens = await login.run()
            except CallError as problem:
                ended = problem.code in (*AWAY, *LASTING)
                if login.latest is not None and (ended or login.latest is not old):
                    self.tokens = None
                    moved = problem.code is Code.account_moved or (login.was_moved and not ended)
                    renew_at = _LEFT_BEHIND if moved else _IN_DOUBT
                    await self._save(saved, evolve(login.latest, renew_at=renew_at))
                raise
            finally:
                self.logins += login.logged_in
        self._issued += 1
        return await self._save(saved, tokens)

    async def _keep_pace(self) -> None:
        if self._permitted:
            self._permitted = False
            return
        if not await self._wait_if_paced(self.limits.permit):
            self.limits.charge()

    @asynccontextmanager
    async def _among_few(self) -> AsyncIterator[None]:
        """A paced renewal is one of the few that its host is sent at once."""
        logins = self.limits.logins
        held = await self._wait_if_paced(logins.acquire)
        try:
            yield
        finally:
            if held:
                logins.release()

    async def _wait_if_paced(self, ask: Callable[[], Deferred[Any]]) -> bool:
        """False if a call needs the tokens, or comes to meanwhile."""
        if not self._paced:
            return False
        try:
            self._permit = ask()
            await self._permit
        except CancelledError:
            if self._closed:
                raise
            return False
        finally:
            self._permit = None
        return True

    def _login(self, old: Tokens | None) -> Login:
        now, away = self._now(), self._away
        moved = away is not None and away.code is Code.account_moved
        moved = moved or (old is not None and old.renew_at == _LEFT_BEHIND)
        if suspect := now >= self._suspect_move_at:
            self._suspect_move_at = now + _SUSPICION_SECONDS
        self._deadline = Deadline.after(self._runtime.clock, CALL_SECONDS)
        return Login(
            runtime=self._runtime,
            credentials=self._credentials,
            deadline=self._deadline,
            did=self._did,
            latest=old,
            name=self.name,
            was_away=away is not None or self._perhaps_away,
            was_moved=moved,
            may_have_moved=suspect or moved,
        )

    async def _save(self, saved: Sessions, tokens: Tokens) -> Tokens:
        # If the disk is full they wait here, so that no second login is spent on them.
        self._unsaved = tokens
        self._runtime.secrets.keep_tokens(tokens)
        self._did, self._handle, self._pds = tokens.did, tokens.handle, tokens.pds
        await saved.save(self._credentials.digest, tokens)
        self._unsaved = None
        return tokens
