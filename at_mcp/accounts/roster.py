"""Keeps one `IdentityService` for each configured account, running unless it is disconnected."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from twisted.application.service import IService, MultiService
from twisted.internet.defer import Deferred, DeferredLock, ensureDeferred
from twisted.logger import Logger

from at_mcp.accounts.config import AccountConfig
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.store.database import StateUnavailable
from at_mcp.store.sessions import Disconnects, Pauses, Sessions
from at_mcp.util.deferreds import SingleFlight, gather
from at_mcp.util.escaping import excerpt

Children = Callable[[IdentityService], Iterable[IService]]
T = TypeVar("T")
# So many accounts are started or stopped in one turn of the reactor.
BATCH = 100


class Roster(MultiService):
    """
    The parent of every account's `IdentityService`.

    `children` makes the services that run beneath each account. `grown` is called whenever another
    `BATCH` of accounts has been added.
    """

    name = "roster"
    _log = Logger()

    def __init__(
        self,
        runtime: Runtime,
        accounts: list[AccountConfig],
        children: Children = lambda _: (),
        grown: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__()
        self.runtime = runtime
        self._initial = accounts
        self._children = children
        self._grown, self._added, self._adding = grown, 0, False
        self._identities: dict[str, IdentityService] = {}
        self._disconnects = Disconnects(runtime.database)
        self._pauses = Pauses(runtime.database)
        self._restored: set[str] = set()
        # Changes to the roster go one at a time. None waits for a login while it holds this.
        self._changing = DeferredLock()
        self._settling: SingleFlight[None] = SingleFlight()

    def startService(self) -> None:
        super().startService()
        ensureDeferred(self._begin()).addErrback(
            lambda failure: self._log.failure("The accounts could not be started.", failure)
        )

    async def _begin(self) -> None:
        try:
            await self.reconcile(self._initial)
        except StateUnavailable as problem:
            self._log.error(
                "No account was started; reload to try again. {why}", why=problem.reason
            )

    def stopService(self) -> Deferred[Any]:
        return ensureDeferred(self._stop())

    async def _stop(self) -> None:
        async with self._changing:
            self.running = False
            await gather(map(self._retire, list(self._identities.values())))
            self.runtime.locks.close()

    async def settled(self) -> None:
        """Returns once the change that is under way, if any, is over."""
        # All share one place in the lock's queue: thousands in a row would overflow the stack.
        await self._settling.join(lambda: self._changing.run(lambda: None))

    async def find(self, name: str) -> IdentityService | None:
        if name not in self._identities:
            # It may be just about to start.
            await self.settled()
        return self._identities.get(name)

    async def named(self, name: str) -> IdentityService:
        if (identity := await self.find(name)) is None:
            raise SetupError(f"No account is named {excerpt(name)}.", "not_found")
        return identity

    async def all(self) -> list[IdentityService]:
        """Waits for any that are being added."""
        if self._adding or not self._identities:
            await self.settled()
        return list(self._identities.values())

    @property
    def loaded(self) -> dict[str, AccountConfig]:
        return {name: identity.account for name, identity in self._identities.items()}

    async def in_batches(
        self, work: Callable[[Sequence[T]], Coroutine[Any, Any, object]], items: Sequence[T]
    ) -> None:
        """Do `work` for all the items at once, but let calls be served between beginnings."""
        begun = []
        for start in range(0, len(items), BATCH):
            if start:
                # Behind what the last batch asked of the state, so that no queue builds up there.
                with suppress(StateUnavailable):
                    await self.runtime.database.transact(lambda _: None)
            begun.append(ensureDeferred(work(items[start : start + BATCH])))
        await gather(begun)

    async def reconcile(self, accounts: list[AccountConfig]) -> None:
        """Run exactly these. One that is unchanged, or has only a new quota or limits, runs on."""
        await self._become(lambda: accounts)

    async def put(self, account: AccountConfig) -> None:
        """Run this one too, in place of any with its DID."""

        def accounts() -> list[AccountConfig]:
            present = [identity.account for identity in self._identities.values()]
            return [*(each for each in present if each.did != account.did), account]

        await self._become(accounts)

    async def _become(self, plan: Callable[[], list[AccountConfig]]) -> None:
        async with self._changing:
            accounts, sessions = plan(), Sessions(self.runtime.database)
            if not self._identities:
                # An account that is not running has tokens too.
                for tokens in await sessions.all():
                    self.runtime.secrets.keep_tokens(tokens)
            disconnected, pauses = await self._disconnects.all(), await self._pauses.all()
            self._restored = await self._pauses.restored()
            wanted = {account.id: account for account in accounts}
            outdated = []
            for name, identity in self._identities.items():
                old, new = identity.account, wanted.get(name)
                if new and (new is old or new.runs_as(old)):
                    identity.account = new
                else:
                    outdated.append(identity)
            await self.in_batches(lambda some: gather(map(self._retire, some)), outdated)
            stale = {each.account.credentials for each in outdated}
            if stale:
                stale -= {account.credentials for account in accounts}
            for identity in outdated:
                del self._identities[identity.account.id]

            async def add(some: Sequence[AccountConfig]) -> None:
                for account in some:
                    self._add(account, account.did in disconnected, pauses.get(account.did))
                if (added := self._added + len(some)) >= BATCH:
                    self._grown()
                self._added = added % BATCH

            self._adding = True
            try:
                await self.in_batches(add, [a for a in accounts if a.id not in self._identities])
            finally:
                self._adding = False
            try:
                await gather(sessions.forget(each.digest) for each in stale)
            except StateUnavailable as problem:
                # The change is made, so it must not be reported as refused.
                self._log.warn("Old sessions are still saved. {why}", why=problem.reason)

    async def disconnect(self, name: str) -> None:
        """Saved before the account stops, so no crash or late login can undo it."""
        await self.named(name)
        async with self._changing:
            identity = self._current(name)
            await self._disconnects.add(identity.did)
            identity.disconnected = True
            await self._retire(identity)
            self._add(identity.account, disconnected=True, paused_at=identity.paused_at)

    async def reconnect(self, name: str) -> None:
        """Raises `CallError`, and leaves the account as it was, if it cannot log in."""
        identity = await self.named(name)
        identity.session.try_again()
        await identity.session.proven()
        async with self._changing:
            if self._identities.get(name) is not identity:
                reason = "The account was changed or disconnected again while it logged in."
                raise CallError(Code.account_runtime_unavailable, reason)
            if identity.disconnected:
                await self._disconnects.remove(identity.did)
                identity.disconnected = False
                self._start(identity)

    async def set_paused(self, name: str, paused: bool) -> bool:
        """Pause or resume, once that is saved. Returns whether it changed anything."""
        await self.named(name)
        async with self._changing:
            identity, now = self._current(name), self.runtime.clock.seconds()
            if paused == (identity.paused_at is not None):
                return False
            did = identity.did
            await (self._pauses.add(did, now) if paused else self._pauses.remove(did))
            identity.paused_at = now if paused else None
            identity.restored = False
            self._restored.discard(did)
            return True

    def _current(self, name: str) -> IdentityService:
        if name not in self._identities:
            raise SetupError(f"The account {name} was removed meanwhile.")
        return self._identities[name]

    def _add(self, account: AccountConfig, disconnected: bool, paused_at: float | None) -> None:
        identity = IdentityService(self.runtime, account, disconnected, paused_at)
        identity.restored = account.did in self._restored
        self._identities[account.id] = identity
        self.runtime.secrets.keep_account(account)
        if not disconnected:
            self._start(identity)

    def _start(self, identity: IdentityService) -> None:
        for child in self._children(identity):
            child.setServiceParent(identity)
        identity.setServiceParent(self)

    async def _retire(self, identity: IdentityService) -> None:
        try:
            await identity.stopService()
        except Exception:
            self._log.failure("{name} failed as it stopped.", name=identity.name)
        if identity.parent is not None:
            identity.disownServiceParent()
