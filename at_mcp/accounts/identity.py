"""The service that owns one account: its session, its order of writes, and its calls."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, DeferredList, DeferredLock, ensureDeferred, fail
from twisted.logger import Logger

from at_mcp.accounts.call import Call, Caller, PreferenceCache
from at_mcp.accounts.config import AccountConfig
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.accounts.session import LASTING, Session
from at_mcp.accounts.shown import ShownPosts
from at_mcp.errors import CallError, Code
from at_mcp.protocol.syntax import KeyMaker
from at_mcp.store.quota import Quota
from at_mcp.store.sessions import Tokens
from at_mcp.util.deferreds import Backoff, Deadline, KeyedLock

T = TypeVar("T")
MAX_CALLS_AT_ONCE = 1000
_LONGEST_LOGIN_PAUSE = 300
# How long a stop waits for a caller to take its answer.
_LAST_ANSWER_SECONDS = 2
_ADMITS_CHANGE = (Code.write_outcome_unknown, Code.partially_written)


class IdentityService(MultiService):
    """
    The running owner of one account: its session, its write lock and its calls in progress.

    It knows no tool. Its children, such as the poller and a delivery lane, are given to it.
    """

    _log = Logger()

    def __init__(
        self,
        runtime: Runtime,
        account: AccountConfig,
        disconnected: bool = False,
        paused_at: float | None = None,
    ) -> None:
        super().__init__()
        self.name = account.id
        self.runtime = runtime
        self.account = account
        self.did = account.did
        self.disconnected = disconnected
        self.paused_at = paused_at
        # From a restore until it is resumed, no grant is served and no event is delivered.
        self.restored = False
        self.session = Session(
            runtime, account.credentials, account.did, account.id, self.keep_logging_in
        )
        self.write_lock = DeferredLock()
        self.preference_cache = PreferenceCache()
        self.shown = ShownPosts()
        # Overlapping calls to publish the same thing go one after another.
        self.publishing_locks = KeyedLock()
        self.keys = KeyMaker(runtime.random)
        self._calls: dict[Call, Deferred[None]] = {}
        self._answering: set[Caller] = set()
        self._owns_account = False
        self._lock_problem: CallError | None = None
        self._logging_in = Backoff(
            runtime.clock, self._log_in, longest=_LONGEST_LOGIN_PAUSE, work=f"{self.name}'s login"
        )

    @property
    def quota(self) -> Quota:
        own, settings = self.account.write_quota, self.runtime.settings
        return Quota(
            own.limit or settings.write_limit, own.window_seconds or settings.write_window_seconds
        )

    @property
    def handle(self) -> str:
        return self.session.handle

    @property
    def ready(self) -> bool:
        return bool(self.running and self._owns_account and self.session.tokens)

    @property
    def problem(self) -> CallError | None:
        """Why the account is not ready, where that is known."""
        if self.disconnected:
            return CallError(Code.account_disconnected, "The operator disconnected this account.")
        if not self.running:
            return CallError(Code.account_runtime_unavailable, "The account is not running.")
        if self._lock_problem is not None:
            return self._lock_problem
        if (fault := self._logging_in.fault) and not self.ready:
            return CallError(Code.failed, fault)
        return self.session.problem

    async def tokens(self, paced: bool = False) -> Tokens:
        self._claim_account()
        return await self.session.current(paced)

    def _claim_account(self) -> None:
        if self.running and not self._owns_account:
            self._lock_problem = self._take_lock()
            self._owns_account = self._lock_problem is None
        if not self._owns_account:
            assert self.problem is not None
            raise self.problem.with_traceback(None)

    def run(
        self,
        caller: Caller,
        work: Callable[[Any], Awaitable[T]],
        deadline: Deadline | None = None,
        kind: type[Call] = Call,
    ) -> Deferred[T]:
        """
        Do `work` as this account, with a call of this `kind`. It fails only with a `CallError`.

        The account owns the work: cancelling the result does not reach it, so a write that
        has started always ends in its own time.
        """
        if not self.running:
            return fail(self.problem)
        if len(self._calls) >= MAX_CALLS_AT_ONCE:
            reason = f"The account already has {MAX_CALLS_AT_ONCE} calls in progress."
            return fail(CallError(Code.too_many_calls, reason, retry_after=CALL_SECONDS))
        call = kind(self, caller, deadline or Deadline.after(self.runtime.clock, CALL_SECONDS))
        result: Deferred[T] = Deferred()
        self._calls[call] = Deferred()
        ensureDeferred(self._own(call, work, result))
        return result

    def startService(self) -> None:
        super().startService()
        self._logging_in.start()

    def stopService(self) -> Deferred[None]:
        return ensureDeferred(self._stop())

    async def _stop(self) -> None:
        stopping = [super().stopService()] if self.running else []
        for call in list(self._calls):
            if not call.writing:
                call.deadline.abort()
        for caller in list(self._answering):
            caller.answered.addTimeout(_LAST_ANSWER_SECONDS, self.runtime.clock)
        await DeferredList([*stopping, *self._calls.values()])
        logged_in = self._logging_in.stop()
        self.session.close()
        await logged_in
        if self._owns_account:
            self._owns_account = False
            self.runtime.locks.release(self.did)

    def _take_lock(self) -> CallError | None:
        """Why this process may not run the account, if it may not."""
        try:
            if self.runtime.locks.acquire(self.did):
                return None
            reason = "Another at-mcp process, a daemon or at_mcp-stdio, is running this account."
            advice = "Stop that one, or connect through the daemon with at_mcp-connect."
        except OSError as error:
            reason = f"accounts.lock in the state directory cannot be used: {error.strerror}."
            advice = "Tell the operator. It is tried again by itself."
        return CallError(Code.account_runtime_unavailable, reason, advice=advice)

    @property
    def needs_renewal(self) -> bool:
        """Whether its tokens are due or unproven, with nothing in the background seeing to it."""
        if not self.running or self._is_logging_in or self.session.refuses:
            return False
        return self.session.unproven or self.session.fresh is None

    def keep_logging_in(self) -> None:
        """Get working tokens in the background, at the host's pace."""
        if self.running and not self._is_logging_in:
            self._logging_in.start()

    @property
    def _is_logging_in(self) -> bool:
        return self._logging_in.running or self.session.queued

    async def _log_in(self) -> float | None:
        try:
            self._claim_account()
            if await self.session.queue_up(self.keep_logging_in):
                return None
            tokens = await self.tokens(paced=True)
            if self.session.unproven:
                await self.session.renewed(tokens, paced=True)
        except CallError as problem:
            if self.running:
                self._log.warn("{name} is not ready: {problem}", name=self.name, problem=problem)
            if problem.code not in LASTING:
                return self.session.away_for or float(problem.details.get("retry_after", 0))
        return None

    async def _own(
        self, call: Call, work: Callable[[Call], Awaitable[Any]], result: Deferred[Any]
    ) -> None:
        try:
            try:
                value = await work(call)
            except Exception as error:
                result.errback(self._explain(call, error))
                return
            result.callback(value)
            if call.on_answer and await self._answered(call.caller):
                for action in call.on_answer:
                    await action()
        except CallError as problem:
            self._log.warn("{name}, after a call: {problem}", name=self.name, problem=problem)
        except Exception:
            self._log.failure("{name} failed unexpectedly after a call.", name=self.name)
        finally:
            self._calls.pop(call).callback(None)

    async def _answered(self, caller: Caller) -> bool:
        if not self.running:
            caller.answered.addTimeout(_LAST_ANSWER_SECONDS, self.runtime.clock)
        self._answering.add(caller)
        try:
            return await caller.answered
        finally:
            self._answering.discard(caller)

    def _explain(self, call: Call, error: Exception) -> CallError:
        if not isinstance(error, CallError):
            self._log.failure("A call by {name} failed unexpectedly.", name=self.name)
            if call.writing:
                reason = "The server failed after it began to write."
                return CallError(Code.write_outcome_unknown, reason, outcome="unknown")
            return CallError(Code.failed, "The server failed unexpectedly.")
        if call.changed and error.code not in _ADMITS_CHANGE:
            return CallError(Code.partially_written, f"Only part was written. {error.reason}")
        return error
