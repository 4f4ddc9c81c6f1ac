"""
Following Jetstream: one live connection for all accounts, and a replay for each that fell behind.

Every connection starts from a saved position, which never passes an event that was not saved with
it. So whatever goes wrong (a full disk, a crash), the cure is the same: drop the connection and
all that it brought, and connect again. A webhook's lane is in one of three states:

    live       -> waiting     at an event that it has no room for. That position is saved for it,
                              and the live connection goes on for the others.
    waiting    -> replaying   once it is half empty: a connection of its own starts from there
    replaying  -> waiting     if it fills again
    replaying  -> live        at the last event that the live connection passed over

An inbox that fills is left to its poller.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from twisted.internet.defer import Deferred, DeferredList, succeed

from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import Runtime
from at_mcp.inbound.follower import Follower, StreamSubscription
from at_mcp.store.stream import EnqueueResult, Streamed, StreamPosition, StreamProgress
from at_mcp.xrpc.endpoints import Route

# After this long without a frame, a stream has caught up.
_QUIET_SECONDS = 5


class Jetstream(Follower):
    """The live connection."""

    name = "jetstream"

    def __init__(
        self, reactor: Any, runtime: Runtime, route: Route, store: StreamProgress, url: str
    ) -> None:
        super().__init__(reactor, runtime, route, store, url, {})
        self._replays: dict[str, Replay] = {}
        self.settled: Callable[[], Awaitable[object]] = lambda: succeed(None)

    @property
    def paused_by(self) -> list[str]:
        """The accounts that it has left behind."""
        subscriptions = (
            self._subscription(did) for did, each in self._replays.items() if each.active
        )
        return [subscription.identity.account.id for subscription in subscriptions if subscription]

    @property
    def problem(self) -> str | None:
        problems = (
            each for follower in (self, *self._replays.values()) for each in follower.problems
        )
        return " ".join(dict.fromkeys(problems)) or None

    @property
    def lag_seconds(self) -> float | None:
        if self._position is None:
            return None
        now = self._clock.seconds()
        if self.connected and now - self._heard_at > _QUIET_SECONDS:
            return 0
        return max((self._heard_at if self.connected else now) - self._position.time_us / 1e6, 0)

    def subscribe(
        self, identity: IdentityService, arrived: Callable[[], object]
    ) -> StreamSubscription:
        return StreamSubscription(self._subscriptions, identity, arrived, self._join, self.settled)

    def _join(self, did: str) -> None:
        self._begin()
        self._replay(self._replays.keys() & {did})

    def startService(self) -> None:
        super().startService()
        self._begin()

    def stopService(self) -> Deferred[Any]:
        replays = [replay.stopService() for replay in self._replays.values()]
        return DeferredList([super().stopService(), *replays])

    def _begin(self) -> None:
        if self.running and self._subscriptions and not self._backoff.running:
            self._backoff.start()

    async def _run(self) -> bool:
        # Reading before the accounts have started would carry the cursor past their events.
        await self.settled()
        self._replay(await self._store.behind())
        if (saved := await self._store.position()) is not None:
            await self._follow(self._resume(saved))
        else:
            # So that nothing is lost if the first connection fails, or the process does.
            self._position = StreamPosition("", 0, int(self._clock.seconds() * 1e6))
            await self._accept([], self._position)
            await self._follow(None)
        return True

    async def _accept(self, batch: list[Streamed], position: StreamPosition) -> EnqueueResult:
        result = await self._store.accept_live(batch, position, self._clock.seconds())
        for name in {self._subscriptions[did].identity.name for did in result.behind}:
            if name not in self.paused_by:
                self._log.warn("Jetstream leaves {name} until its lane has room.", name=name)
        self._replay(result.behind)
        return result

    def _replay(self, dids: Iterable[str]) -> None:
        for did in dids:
            if did not in self._replays:
                self._replays[did] = Replay(self, did)
            if self.running and not self._replays[did].active:
                self._replays[did].startService()


class Replay(Follower):
    """A connection that brings one webhook's lane the events that the live one passed over."""

    def __init__(self, live: Jetstream, did: str) -> None:
        super().__init__(
            live._reactor, live._runtime, live._route, live._store, live._url, live._subscriptions
        )
        self._did = did

    @property
    def active(self) -> bool:
        return self._backoff.running

    def startService(self) -> None:
        super().startService()
        self._backoff.start()

    def _subscription(self, did: str) -> StreamSubscription | None:
        # Also once the account has stopped: the position must not pass an event unmatched.
        return self._subscriptions[did] if did == self._did else None

    async def _run(self) -> bool:
        saved = await self._store.position(self._did)
        subscription = super()._subscription(self._did)
        if saved is None or subscription is None or subscription.for_inbox:
            self._trouble = None
            return False
        if (await self._store.outbox.state(self._did)).full:
            self._backoff.reset()
        else:
            await self._follow(self._resume(saved))
        return True

    async def _accept(self, batch: list[Streamed], position: StreamPosition) -> EnqueueResult:
        return await self._store.accept_replayed(self._did, batch, position, self._clock.seconds())

    def _ends(self, result: EnqueueResult) -> bool:
        return bool(result.behind) or result.caught_up or super()._subscription(self._did) is None
