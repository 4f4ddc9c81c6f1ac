"""A call, which reads as an account. Whatever it waits for, it waits within one deadline."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from typing import Any, Protocol, Self, TypeVar
from urllib.parse import urlsplit

from attrs import define, evolve, field
from twisted.internet.defer import Deferred, DeferredLock

from at_mcp.accounts.config import AccountConfig
from at_mcp.accounts.directory import RESOLVE_HANDLE, resolved_did, unresolved
from at_mcp.accounts.grants import Grant, IssuedGrant
from at_mcp.accounts.login import reaches_messages
from at_mcp.accounts.runtime import Runtime
from at_mcp.accounts.session import Session
from at_mcp.accounts.shown import ShownPosts
from at_mcp.errors import CallError, Code, CredentialRefused, Refused, Unreadable, UpstreamError
from at_mcp.protocol import syntax
from at_mcp.protocol.methods import Method, Route
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import AtUri, Json, KeyMaker
from at_mcp.social.labelers import MAX_LABELERS, subscriptions
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.style import Style
from at_mcp.store.quota import Quota
from at_mcp.store.sessions import Tokens
from at_mcp.util.deferreds import Deadline, KeyedLock, SingleFlight
from at_mcp.xrpc import chat
from at_mcp.xrpc.client import Host

T = TypeVar("T")
OPERATOR = "operator"
MAX_PAGES = 1000
_LABELERS_MAX_AGE = 300
# Polling reads them again only after both, so that it adds little to a sweep at any interval.
_LABELERS_MAX_AGE_IN_BACKGROUND, _LABELERS_USES_IN_BACKGROUND = 3600, 85
_LABELERS_WAIT_SECONDS = 3
_GET_PREFERENCES = Method.preferences("actor.getPreferences")
_DESCRIBE_SERVER = Method.pds("com.atproto.server.describeServer")
_GET_SERVICE_AUTH = Method.pds("com.atproto.server.getServiceAuth")


@define(eq=False)
class Caller:
    """
    Who asked for one call, and under which grant.

    `gone` is set once they stop listening. `answered` is the front's word on whether they got the
    call's result: True once it has left this process for them, False if it never will.
    """

    grant: Grant
    gone: bool = False
    # Nobody waits for it, as with a poll.
    background: bool = False
    answered: Deferred[bool] = field(
        factory=lambda: Deferred(lambda answered: answered.callback(False)), init=False
    )

    @property
    def operator(self) -> bool:
        """No entry in the grants file can pass for the operator, whatever its id."""
        return self.grant.id == OPERATOR and not isinstance(self.grant, IssuedGrant)

    def settle(self, answered: bool) -> None:
        """Only the first call has an effect."""
        if not self.answered.called:
            self.answered.callback(answered and not self.gone)

    def leave(self) -> None:
        self.gone = True
        self.settle(False)

    @contextmanager
    def answering(self) -> Iterator[Self]:
        """For a front in this process, whose answer is to return."""
        try:
            yield self
            self.settle(True)
        finally:
            self.settle(False)


@define
class PreferenceCache:
    """
    A cache of an account's preferences, which every read and every post needs.

    `edits` counts our own writes, so that a reading which one overtook is not cached.
    """

    entries: list[Json] = field(factory=list)
    read_at: float = -inf
    edits: int = 0
    background_uses_left: int = 0
    reading: SingleFlight[PreferenceList] = field(factory=SingleFlight)

    def invalidate(self) -> None:
        self.edits += 1
        self.read_at = -inf
        # A reading in flight may have been answered before the write.
        self.reading = SingleFlight()


class Identity(Protocol):
    """What a call may use of the `IdentityService` that runs it."""

    account: AccountConfig
    did: str
    runtime: Runtime
    session: Session
    preference_cache: PreferenceCache
    shown: ShownPosts
    write_lock: DeferredLock
    publishing_locks: KeyedLock
    keys: KeyMaker
    paused_at: float | None

    @property
    def namedServices(self) -> Mapping[str, Any]: ...

    @property
    def quota(self) -> Quota: ...

    @property
    def ready(self) -> bool: ...

    @property
    def problem(self) -> CallError | None: ...

    async def tokens(self) -> Tokens: ...

    def run(self, caller: Caller, work: Callable[["Call"], Awaitable[T]]) -> Deferred[T]: ...


@define(eq=False)
class Call:
    """One caller's use of an account, within one deadline. It can read; a `WriteCall` can write."""

    identity: Identity
    caller: Caller
    deadline: Deadline
    # Once set, stopping the account lets this call finish.
    writing: bool = field(default=False, init=False)
    # Once set, no failure of this call may say that nothing changed.
    changed: bool = field(default=False, init=False)
    on_answer: list[Callable[[], Awaitable[object]]] = field(factory=list, init=False)

    @property
    def did(self) -> str:
        return self.identity.did

    @property
    def runtime(self) -> Runtime:
        return self.identity.runtime

    @property
    def network(self) -> Network:
        return self.runtime.network

    @property
    def style(self) -> Style:
        style = self.caller.grant.style(self.runtime.settings)
        return evolve(style, handles={self.did: self.identity.session.handle})

    def now(self) -> float:
        return self.runtime.clock.seconds()

    @property
    def paused(self) -> bool:
        """Whether a pause binds this caller."""
        return self.identity.paused_at is not None and not self.caller.operator

    def check_pause(self) -> None:
        if self.paused:
            raise CallError(Code.account_paused, "The operator has paused this account's writes.")

    def after_answer(self, action: Callable[[], Awaitable[object]]) -> None:
        """Do this only if the call succeeds and its caller has been sent the result."""
        self.on_answer.append(action)

    async def ready(self) -> Tokens:
        self.deadline.check()
        if self.identity.ready and (tokens := self.identity.session.fresh):
            return tokens
        return await self.deadline.bound(self.identity.tokens())

    async def query(self, method: Method, /, **parameters: object) -> Json:
        """Read. A parameter that is None is left out, and a list is repeated."""
        self._check_served(method)
        nsid, headers = method.nsid(self.network), {}
        if method.route is Route.appview:
            headers["atproto-accept-labelers"] = await self._labelers_header()
            if self.runtime.settings.appview_reads == "direct":
                return await self._query_appview(nsid, parameters, headers)

        def attempt(tokens: Tokens) -> Awaitable[Json]:
            host = self.identity.session.host(tokens.pds)
            routed = headers | method.headers(self.network, tokens.pds)
            asking = self.runtime.xrpc.query(host, nsid, parameters, tokens.access, routed)
            return self.deadline.bound(asking)

        return await self._authorized(method, attempt, reading=True)

    async def pages(self, method: Method, /, **parameters: object) -> AsyncIterator[Json]:
        """Each page of a read, until its cursor is missing or repeats. An empty one is no end."""
        seen = {parameters.get("cursor")}
        for _ in range(MAX_PAGES):
            page = await self.query(method, **parameters)
            yield page
            cursor = page.get("cursor")
            if not cursor or not isinstance(cursor, str) or cursor in seen:
                return
            seen.add(cursor)
            parameters["cursor"] = cursor
        raise Unreadable(f"The service's answer goes on past {MAX_PAGES} pages.")

    async def resolve(self, actor: str) -> str:
        """The DID of a handle or DID."""
        if syntax.is_did(actor):
            return actor
        if not syntax.is_handle(actor):
            raise unresolved(actor)
        xrpc, appview = self.runtime.xrpc, Host(self.network.appview_url)
        return await resolved_did(
            actor,
            lambda: self.query(Method.pds(RESOLVE_HANDLE, may_relay=True), handle=actor),
            lambda: self.deadline.bound(xrpc.query(appview, RESOLVE_HANDLE, {"handle": actor})),
        )

    async def canonical(self, uri: AtUri) -> str:
        """`uri` with a DID for its authority, the only form that an AppView matches."""
        return str(evolve(uri, authority=await self.resolve(uri.authority)))

    async def preferences(self) -> PreferenceList:
        """As the service holds them now. Do not change what comes back."""
        cache = self.identity.preference_cache
        edits, asked_at = cache.edits, self.now()
        entries = (await self.query(_GET_PREFERENCES)).get("preferences")
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise Unreadable("The account's preferences could not be read.")
        if edits == cache.edits:
            cache.entries, cache.read_at = entries, asked_at
            cache.background_uses_left = _LABELERS_USES_IN_BACKGROUND
        return PreferenceList(self.network, entries)

    async def recent_preferences(self, max_age: float, patience: float = inf) -> PreferenceList:
        """As they were at most `max_age` seconds ago, our own edits included."""
        identity, cache = self.identity, self.identity.preference_cache
        if 0 <= self.now() - cache.read_at < max_age:
            return PreferenceList(self.network, cache.entries)
        if self.caller.background:
            identity.session.limits.charge()
        # In a call of its own, since others may share it and outlast this one.
        reading = cache.reading.join(
            lambda: identity.run(Caller(self.caller.grant), Call.preferences)
        )
        return await self.deadline.within(patience, reading)

    async def service_token(
        self, nsid: str, audience: str | None, seconds: int | None = None
    ) -> str:
        """For one method of `audience`, or of our own PDS. It lasts a minute, or `seconds`."""
        pds, expiry = (await self.ready()).pds, None
        if seconds is not None:
            # The PDS judges it by its own clock, which ours need not match.
            asking = self.runtime.xrpc.time_at(self.identity.session.host(pds))
            try:
                told = await self.deadline.bound(asking)
            except UpstreamError:
                told = None
            expiry = int(told or self.now()) + seconds
        if audience is None:
            # The address at which we reach it need not be the name by which it knows itself.
            named = (await self.query(_DESCRIBE_SERVER)).get("did")
            audience = named if isinstance(named, str) else f"did:web:{urlsplit(pds).hostname}"
        answer = await self.query(_GET_SERVICE_AUTH, aud=audience, lxm=nsid, exp=expiry)
        if not isinstance(token := answer.get("token"), str):
            raise Unreadable
        return token

    async def _labelers_header(self) -> str:
        """The `atproto-accept-labelers` header. A read goes on if they cannot be learnt."""
        await self.ready()
        cache, max_age = self.identity.preference_cache, float(_LABELERS_MAX_AGE)
        if self.caller.background:
            max_age = inf if cache.background_uses_left > 0 else _LABELERS_MAX_AGE_IN_BACKGROUND
            cache.background_uses_left -= 1
        try:
            saved = await self.recent_preferences(max_age, _LABELERS_WAIT_SECONDS)
        except CallError:
            saved = PreferenceList(self.network, cache.entries)
        own = self.network.labeler_did
        others = [did for did in subscriptions(saved) if did != own]
        return ",".join([f"{own};redact", *others[:MAX_LABELERS]])

    async def _authorized(
        self, method: Method, attempt: Callable[[Tokens], Awaitable[Json]], reading: bool = False
    ) -> Json:
        if method.route is not Route.chat:
            return await self._attempt(method, attempt)
        # A PDS would refuse such a token only the older of the chat methods.
        if not reaches_messages((await self.ready()).access):
            raise chat.not_permitted()
        try:
            return await self._attempt(method, attempt, again_after_401=reading)
        except Refused as refusal:
            raise chat.named(refusal) from None

    async def _attempt(
        self,
        method: Method,
        attempt: Callable[[Tokens], Awaitable[Json]],
        again_after_401: bool = True,
    ) -> Json:
        """Make `attempt`, and once more only if our own PDS has refused its token."""
        relayed = method.may_be_relayed
        session, tokens = self.identity.session, await self.ready()
        try:
            return await attempt(tokens)
        except (Refused, CredentialRefused) as refusal:
            await session.check_refusal(tokens, refusal, relayed, self.deadline)
            # It may have been the other service's, even though our token has lapsed since.
            final = not again_after_401 and refusal.details.get("http_status") == 401
        if self.caller.background:
            # Its permit covered neither asking the PDS why, nor a second attempt.
            session.limits.charge(2)
        tokens = await self.deadline.bound(session.renewed(tokens))
        if final:
            reason = "The request was refused, and the account's session has been renewed since."
            raise Refused(Code.upstream_failed, reason, advice="Nothing changed; call again.")
        try:
            return await attempt(tokens)
        except (Refused, CredentialRefused) as refusal:
            await session.check_refusal(tokens, refusal, relayed, self.deadline)
            raise

    async def _query_appview(self, nsid: str, parameters: Json, headers: dict[str, str]) -> Json:
        token = await self.service_token(nsid, self.network.appview_did)
        appview = Host(self.network.appview_url)
        try:
            asking = self.runtime.xrpc.query(appview, nsid, parameters, token, headers)
            return await self.deadline.bound(asking)
        except CredentialRefused as refusal:
            # The session is good, or the PDS would have issued no token.
            await self.identity.session.follow_if_moved(await self.ready(), self.deadline)
            raise Refused(
                Code.upstream_rejected,
                "The AppView refused the token that the account's PDS issued for it.",
                advice="The operator must check appview_did, or unset AT_MCP_APPVIEW_READS.",
                **refusal.details,
            ) from None

    def _check_served(self, method: Method) -> None:
        if not self.network.serves(method.name):
            raise _not_served(self.network, method.nsid(self.network))


def not_served(network: Network, name: str, advice: str = "") -> CallError:
    """For a method or a record type, named without the network's namespace."""
    return _not_served(network, network.nsid(name), advice)


def _not_served(network: Network, nsid: str, advice: str = "") -> CallError:
    reason = f"{network.label} does not serve {nsid}."
    return CallError(Code.not_served, reason, advice=advice, method=nsid)
