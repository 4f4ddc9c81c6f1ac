"""
The one way to change anything on the network.

A write goes through these states:

    waiting  -> in turn   once it holds the account's write lock
    in turn  -> sent      if no rate limit is known to bind it, and its budgets and quota are taken
    sent     -> done      on success; or refused, with no effect; or `OutcomeUnknown`
    sent     -> in turn   for one retry, if our own PDS refused its token
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, Protocol

from attrs import Factory, define, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conduct import Conduct
from at_mcp.accounts.oversight import Overseer
from at_mcp.accounts.spending import cost_of
from at_mcp.accounts.trail import Inverse, Trail
from at_mcp.errors import CallError, Code, Indeterminate, Unreadable
from at_mcp.limits import Limits
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Write, record_cid
from at_mcp.protocol.syntax import Json
from at_mcp.social.preferences import PreferenceList
from at_mcp.store.budgets import Budgets
from at_mcp.store.database import StateUnavailable, Work
from at_mcp.store.quota import Quotas
from at_mcp.store.sessions import Tokens
from at_mcp.store.threads import ThreadPost, ThreadPosts
from at_mcp.util.deferreds import OutOfTime
from at_mcp.xrpc.client import Blob
from at_mcp.xrpc.streaming import FilePart

# Each record that is written to one of these spends a slot of the quota.
_PUBLISHED = ("feed.post", "feed.repost")
_UPLOAD = Method.pds("com.atproto.repo.uploadBlob")
_APPLY_WRITES = Method.pds("com.atproto.repo.applyWrites")


class OutcomeUnknown(CallError):
    """A write that was sent, and got no answer that settles whether it happened."""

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


class Journalled(Protocol):
    """A write's entry in the journal, which is saved with any quota that it takes."""

    def to_save(self) -> Work[int]: ...

    def saved(self, entry: int) -> None: ...


@frozen
class Charge:
    """What a message spends, which its request does not tell: budgets, and a place in a thread."""

    cost: Counter[str]
    place: ThreadPost


@frozen
class _Spent:
    """What one request took of the account's limits, which its refusal gives back."""

    budgets: dict[str, int]
    posts: list[ThreadPost]


@define(eq=False)
class WriteCall(Call):
    """A call that can write. Only the handler of a write tool is given one."""

    # Only the call that undoes others is free of the account's limits.
    limited: ClassVar[bool] = True

    trail: Trail = field(init=False, repr=False)
    _in_turn: bool = field(default=False, init=False)
    _conduct: Conduct = field(default=Factory(Conduct, takes_self=True), init=False, repr=False)
    # Within `counted_as`, what the request spends.
    _counted: Counter[str] | None = field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        self.trail = Trail(self.runtime, self.did, self.caller.grant)

    async def preferences(self) -> PreferenceList:
        saved = await super().preferences()
        self.trail.preferences = saved.entries
        return saved

    @property
    def limits(self) -> Limits:
        """Those that bind this call, as they are now."""
        if not self.limited:
            return Limits()
        return self.identity.account.limits_under(self.runtime.settings)

    async def catch_up(self, spare: float = 0) -> None:
        """Under at_mcp-stdio, read the daemon's pause and limits again."""
        if overseer := self.identity.namedServices.get(Overseer.name):
            await self.deadline.bound(overseer.look(), spare)

    @contextmanager
    def counted_as(self, writes: list[Write]) -> Iterator[None]:
        """The request sent within this spends what `writes` would, in place of its own cost."""
        self._counted = cost_of(_APPLY_WRITES, {"writes": [write.operation() for write in writes]})
        try:
            yield
        finally:
            self._counted = None

    async def upload(self, blob: Blob) -> Json:
        """A blob's reference. No one sees a blob until a record names it, so it needs no turn."""

        async def attempt(tokens: Tokens) -> Json:
            await self.catch_up()
            self.check_pause()
            self._check_rate_limit(_UPLOAD, blob, tokens)
            return await self._post(_UPLOAD, blob, tokens)

        answer = await self._authorized(_UPLOAD, attempt)
        if not isinstance(reference := answer.get("blob"), dict):
            raise Unreadable
        return reference

    async def upload_file(self, file: FilePart, mime_type: str) -> Json:
        """As `upload`, but streamed from the disk. Returns the PDS's whole answer."""

        async def attempt(tokens: Tokens) -> Json:
            await self.catch_up()
            self.check_pause()
            host, xrpc = self.identity.session.host(tokens.pds), self.runtime.xrpc
            sending = xrpc.attempt(host, _UPLOAD.name, {}, file, tokens.access, mime_type)
            answer, failure = await self.deadline.bound(sending)
            if failure is not None:
                raise failure
            return answer

        return await self._authorized(_UPLOAD, attempt)

    async def rehearse_upload(self, blob: Blob) -> Json:
        """The checks of `upload`, and a reference as long as the one that it would give."""
        self._check_rate_limit(_UPLOAD, blob, await self.ready())
        link = {"$link": record_cid({})}
        return {"$type": "blob", "ref": link, "mimeType": blob.mime_type, "size": len(blob.data)}

    async def check_conduct(self, writes: list[Write]) -> None:
        """Refuse now the posts that the limits would refuse in their turn."""
        body = {"writes": [write.operation() for write in writes]}
        await self._conduct.admit(self.limits, body, dry_run=True)

    async def rehearse_commit(self, writes: list[Write]) -> int:
        """The checks made before `writes` are sent, and the slots that they would take."""
        body = {"writes": [write.operation() for write in writes]}
        self._check_rate_limit(_APPLY_WRITES, body, await self.ready())
        await self._admit(_APPLY_WRITES, body, dry_run=True)
        quotas, slots = Quotas(self.runtime.database), self._slots(body)
        with needing_quota():
            await quotas.check(self.did, self.identity.quota, slots, self.now())
        return slots

    async def rehearse_charge(self, method: Method, charge: Charge) -> None:
        """The checks made before a request with this `charge` is sent."""
        self._check_rate_limit(method, {}, await self.ready())
        await self._admit(method, {}, charge, dry_run=True)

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
        method: Method,
        body: Json,
        *,
        journalled: Journalled | None = None,
        spare: float = 0,
        inverse: Inverse | None = None,
        charge: Charge | None = None,
    ) -> Json:
        """
        Write, in turn. Whatever `body` publishes is taken from the quota for each sending.

        What changes neither records nor preferences can be undone only if it gives its `inverse`.
        """
        self._check_served(method)

        async def attempt(tokens: Tokens) -> Json:
            await self.catch_up(spare)
            self.deadline.check(spare)
            self.check_pause()
            self._check_rate_limit(method, body, tokens)
            self.writing = True
            spent = await self._admit(method, body, charge)
            try:
                await self._reserve(body, journalled)
                send = partial(self._post, method, body, tokens, spare)
                answer = await self.trail.around(send, method, body, inverse, self.deadline)
            except (Indeterminate, Unreadable, OutOfTime) as doubt:
                raise OutcomeUnknown(doubt) from None
            except CallError:
                await self._refund(spent)
                raise
            self.changed = True
            return answer

        async with self.turn():
            self.check_pause()
            # Whatever this must look up, it does before the time left to send is judged.
            await self._conduct.admit(self.limits, body, dry_run=True)
            return await self._authorized(method, attempt)

    async def _admit(
        self, method: Method, body: Json, charge: Charge | None = None, dry_run: bool = False
    ) -> _Spent:
        """Apply the account's limits to a request that is about to go. Returns what it spent."""
        limits = self.limits
        cost = cost_of(method, body) if self._counted is None else self._counted
        cost = charge.cost if charge else cost
        if spent := {key: cost[key] for key in limits.budgets if cost[key]}:
            await Budgets(self.runtime.database).spend(self.did, limits, spent, self.now(), dry_run)
        try:
            if charge is None or (most := limits.replies_per_thread) is None:
                return _Spent(spent, await self._conduct.admit(limits, body, dry_run))
            counts, now = ThreadPosts(self.runtime.database), self.now()
            return _Spent(spent, await counts.count(self.did, [charge.place], most, now, dry_run))
        except CallError:
            if not dry_run:
                await self._refund(_Spent(spent, []))
            raise

    async def _refund(self, spent: _Spent) -> None:
        # The caller needs to hear of the refusal, and to stay spent errs on the safe side.
        with suppress(StateUnavailable):
            if spent.budgets:
                await Budgets(self.runtime.database).refund(self.did, spent.budgets)
            await self._conduct.refund(spent.posts)

    def _slots(self, body: Json) -> int:
        published = [self.network.nsid(collection) for collection in _PUBLISHED]
        return sum(
            write.get("collection") in published and ("record" in write or "value" in write)
            for write in body.get("writes", [body])
        )

    async def _reserve(self, body: Json, journalled: Journalled | None) -> None:
        if not (slots := self._slots(body)):
            if journalled is not None:
                journalled.saved(await self.runtime.database.transact(journalled.to_save()))
            return
        quotas, also = Quotas(self.runtime.database), journalled.to_save() if journalled else None
        with needing_quota():
            entry = await quotas.reserve(self.did, self.identity.quota, slots, self.now(), also)
        if journalled is not None and entry is not None:
            journalled.saved(entry)

    def _check_rate_limit(self, method: Method, body: Json | Blob, tokens: Tokens) -> None:
        host = self.identity.session.host(tokens.pds)
        self.runtime.xrpc.check_room(host, self.did, method.nsid(self.network), body)

    async def _post(
        self, method: Method, body: Json | Blob, tokens: Tokens, spare: float = 0
    ) -> Json:
        host, network = self.identity.session.host(tokens.pds), self.network
        headers = method.headers(network, tokens.pds)
        sending = self.runtime.xrpc.procedure(
            host, method.nsid(network), body, tokens.access, headers, self.did
        )
        return await self.deadline.bound(sending, spare)


@contextmanager
def needing_quota() -> Iterator[None]:
    """Without the state nothing can be published, and the caller is told so."""
    try:
        yield
    except StateUnavailable as error:
        raise CallError(Code.write_quota_unavailable, error.reason) from None
