"""One call's use of an account. Whatever it waits for, it waits within one deadline."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Self

from attrs import define, evolve, field
from twisted.internet.defer import Deferred

from at_mcp import syntax
from at_mcp.accounts.directory import RESOLVE_HANDLE, resolved_did, unresolved
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import CallError, Code, CredentialRefused, Indeterminate, Refused, Unreadable
from at_mcp.network import Network
from at_mcp.store.sessions import Tokens
from at_mcp.syntax import AtUri, Json
from at_mcp.waiting import Deadline, OutOfTime
from at_mcp.xrpc.client import Blob, Host

if TYPE_CHECKING:
    from at_mcp.accounts.identity import IdentityService

MAX_PAGES = 1000
_UPLOAD = "com.atproto.repo.uploadBlob"
_PREFERENCE_METHODS = ("actor.getPreferences", "actor.putPreferences")
# A PDS answers these itself, but for `getRecord`, which it may pass on to the AppView.
_PDS_METHODS = ("com.atproto.repo.", "com.atproto.server.", "com.atproto.sync.")


@define(eq=False)
class Caller:
    """
    Who asked for one call: a grant's id, or a word such as `operator`.

    `gone` is set once they stop listening. `answered` is the front's word on whether they got the
    call's result: True once it has left this process for them, False if it never will.
    """

    name: str
    gone: bool = False
    # Nobody waits for it, as with a poll.
    background: bool = False
    answered: Deferred[bool] = field(
        factory=lambda: Deferred(lambda answered: answered.callback(False)), init=False
    )

    def settle(self, answered: bool) -> None:
        """The first word stands."""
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


class OutcomeUnknown(CallError):
    def __init__(self, cause: CallError, *, advice: str = "", **details: Any) -> None:
        super().__init__(
            Code.write_outcome_unknown,
            f"The write was sent, and may have happened. {cause.reason}",
            advice=advice,
            outcome="unknown",
            http_status=cause.details.get("http_status"),
            **details,
        )
        self.cause = cause


@define(eq=False)
class Call:
    """Methods are named without the network's namespace, as in `feed.getTimeline`."""

    identity: "IdentityService"
    caller: Caller
    deadline: Deadline
    # Once set, stopping the account lets this call finish.
    writing: bool = field(default=False, init=False)
    # Once set, no failure of this call may say that nothing changed.
    changed: bool = field(default=False, init=False)
    on_answer: list[Callable[[], Awaitable[object]]] = field(factory=list, init=False)
    _in_turn: bool = field(default=False, init=False)

    @property
    def did(self) -> str:
        return self.identity.did

    @property
    def runtime(self) -> Runtime:
        return self.identity.runtime

    @property
    def network(self) -> Network:
        return self.runtime.network

    def now(self) -> float:
        return self.runtime.clock.seconds()

    def after_answer(self, action: Callable[[], Awaitable[object]]) -> None:
        """Do this only if the call succeeds and its caller has been sent the result."""
        self.on_answer.append(action)

    async def ready(self) -> Tokens:
        self.deadline.check()
        if self.identity.ready and (tokens := self.identity.session.fresh):
            return tokens
        return await self.deadline.bound(self.identity.tokens())

    async def query(self, method: str, /, **parameters: object) -> Json:
        """Read. A parameter that is None is left out, and a list is repeated."""
        nsid, xrpc, host = self._served(method), self.runtime.xrpc, self.identity.session.host
        headers = {}
        if for_appview := nsid != method and method not in _PREFERENCE_METHODS:
            headers["atproto-accept-labelers"] = await self.identity.preferences.labelers(self)
        if for_appview and self.runtime.settings.appview_reads == "direct":
            return await self._query_appview(nsid, parameters, headers)
        return await self._authorized(
            lambda tokens: self.deadline.bound(
                xrpc.query(
                    host(tokens.pds),
                    nsid,
                    parameters,
                    tokens.access,
                    headers | self._route(method, tokens),
                )
            ),
            _may_be_relayed(nsid),
        )

    async def pages(self, method: str, /, **parameters: object) -> AsyncIterator[Json]:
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
            lambda: self.query(RESOLVE_HANDLE, handle=actor),
            lambda: self.deadline.bound(xrpc.query(appview, RESOLVE_HANDLE, {"handle": actor})),
        )

    async def canonical(self, uri: AtUri) -> str:
        """`uri` with a DID for its authority, the only form that an AppView matches."""
        return str(evolve(uri, authority=await self.resolve(uri.authority)))

    async def upload(self, blob: Blob) -> Json:
        """A blob's reference. No one sees a blob until a record names it, so it needs no turn."""

        def attempt(tokens: Tokens) -> Awaitable[Json]:
            self._check_room(_UPLOAD, blob, tokens)
            return self._post(_UPLOAD, blob, tokens, {})

        answer = await self._authorized(attempt, relayed=False)
        if not isinstance(reference := answer.get("blob"), dict):
            raise Unreadable
        return reference

    @asynccontextmanager
    async def turn(self, spare: float = 0) -> AsyncIterator[None]:
        """Be the account's only writer, after those who asked first."""
        if self._in_turn:
            yield
            return
        async with self.deadline.holding(self.identity.write_lock, spare):
            self._in_turn = True
            try:
                yield
            finally:
                self._in_turn = False

    async def procedure(
        self,
        method: str,
        body: Json,
        *,
        service: str | None = None,
        before_each_attempt: Callable[[], Awaitable[object]] | None = None,
        spare: float = 0,
    ) -> Json:
        """
        Write, in turn. It is sent again only after our own PDS has refused its token.

        `service` is a `DID#id` for the PDS to pass it on to, instead of the AppView.
        """
        nsid = self._served(method)

        async def attempt(tokens: Tokens) -> Json:
            self.deadline.check(spare)
            self._check_room(nsid, body, tokens)
            self.writing = True
            if before_each_attempt is not None:
                await before_each_attempt()
            headers = {"atproto-proxy": service} if service else self._route(method, tokens)
            try:
                answer = await self._post(nsid, body, tokens, headers, spare)
            except (Indeterminate, Unreadable, OutOfTime) as doubt:
                raise OutcomeUnknown(doubt) from None
            self.changed = True
            return answer

        async with self.turn():
            return await self._authorized(attempt, bool(service) or _may_be_relayed(nsid))

    def _check_room(self, nsid: str, body: Json | Blob, tokens: Tokens) -> None:
        self.runtime.xrpc.check_room(self.identity.session.host(tokens.pds), self.did, nsid, body)

    async def _post(
        self, nsid: str, body: Json | Blob, tokens: Tokens, headers: Json, spare: float = 0
    ) -> Json:
        host = self.identity.session.host(tokens.pds)
        sending = self.runtime.xrpc.procedure(host, nsid, body, tokens.access, headers, self.did)
        return await self.deadline.bound(sending, spare)

    async def _authorized(
        self, attempt: Callable[[Tokens], Awaitable[Json]], relayed: bool
    ) -> Json:
        session, tokens = self.identity.session, await self.ready()
        try:
            return await attempt(tokens)
        except (Refused, CredentialRefused) as refusal:
            await session.judge(tokens, refusal, relayed, self.deadline)
        tokens = await self.deadline.bound(session.renewed(tokens))
        try:
            return await attempt(tokens)
        except (Refused, CredentialRefused) as refusal:
            await session.judge(tokens, refusal, relayed, self.deadline)
            raise

    async def _query_appview(self, nsid: str, parameters: Json, headers: dict[str, str]) -> Json:
        # Given no `exp`, the PDS allows a minute by its own clock, which ours need not match.
        answer = await self.query(
            "com.atproto.server.getServiceAuth", aud=self.network.appview_did, lxm=nsid
        )
        if not isinstance(token := answer.get("token"), str):
            raise Unreadable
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

    def _served(self, method: str) -> str:
        nsid = self.network.nsid(method)
        if not self.network.serves(method):
            raise not_served(self.network, method)
        return nsid

    def _route(self, method: str, tokens: Tokens) -> dict[str, str]:
        network = self.network
        kept_by_pds = method in _PREFERENCE_METHODS and not (
            network.appview_keeps_preferences and tokens.pds != network.pds
        )
        if kept_by_pds or network.nsid(method) == method:
            return {}
        return {"atproto-proxy": f"{network.appview_did}#bsky_appview"}


def _may_be_relayed(nsid: str) -> bool:
    return not nsid.startswith(_PDS_METHODS) or nsid == "com.atproto.repo.getRecord"


def not_served(network: Network, method: str, advice: str = "") -> CallError:
    nsid = network.nsid(method)
    reason = f"{network.label} does not serve {nsid}."
    return CallError(Code.not_served, reason, advice=advice, method=nsid)
