"""Running one tool: from the arguments as given to the outcome."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from attrs import define, evolve, field, frozen
from twisted.internet.defer import Deferred, ensureDeferred

from at_mcp.accounts.call import Call, Caller, not_served
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.message_access import check_chat_service, check_message_access, discreetly
from at_mcp.accounts.publishing import check_pause_unless_repeating
from at_mcp.accounts.runtime import CALL_SECONDS, Runtime
from at_mcp.accounts.trail import Trail
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code
from at_mcp.social.style import PLAIN, Style
from at_mcp.store.quota import QuotaUsage
from at_mcp.toolkit.arguments import Arguments
from at_mcp.toolkit.catalogue import Catalogue
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.judging import Judge
from at_mcp.toolkit.receipts import quota_if_known
from at_mcp.toolkit.references import remember_shown
from at_mcp.util.deferreds import Deadline

FindIdentity = Callable[[], Awaitable[IdentityService]]
# Past its deadline, a call may still have to save how it ended.
_GRACE_SECONDS = 2


@define
class Outcome:
    """How one call ended: with either `result` or `error`."""

    tool: Tool
    caller: Caller
    given: Arguments
    identity: IdentityService | None = None
    arguments: Any = None
    result: Any = None
    error: CallError | None = None
    seconds: float = 0
    style: Style = PLAIN
    quota: QuotaUsage | None = None
    dry_run: bool = False
    # Until this is known, nothing that was given may be recorded.
    free_of_secrets: bool = False
    trail: Trail | None = None

    @property
    def changes_nothing(self) -> bool:
        return self.tool.read_only or self.dry_run

    @property
    def private(self) -> bool:
        """Whether it is about direct messages, as a report may be."""
        named = self.given.texts.keys() & {"message", "conversation"}
        return self.tool.needs_messages or bool(named)


@frozen
class Toolbox:
    """
    Runs the catalogue's tools, for every front.

    `observers` hear of every outcome, whether or not its caller still listens.
    """

    runtime: Runtime
    catalogue: Catalogue
    observers: list[Callable[[Outcome], None]] = field(factory=list)

    async def invoke(
        self, tool: Tool, given: object, find_identity: FindIdentity, caller: Caller
    ) -> Outcome:
        """
        Raises `OutOfScope`. Any other failure is the outcome's.

        It answers in time even if the disk does not, since a wait on the state cannot be cut.
        Cancelling it notes that the caller has gone, and no more.
        """
        self.catalogue.check_scope(caller.grant, tool)
        clock, network = self.runtime.clock, self.runtime.network
        judge = None if tool.read_only else Judge(tool.name, network, clock.seconds())
        outcome = Outcome(tool, caller, Arguments(network, judge))
        outcome.style = caller.grant.style(self.runtime.settings)
        answer: Deferred[Outcome] = Deferred(lambda _: caller.leave())

        def give_up() -> None:
            caller.settle(False)
            answer.callback(evolve(outcome, error=_overdue(outcome)))

        def begin_grace() -> None:
            # Counted apart, so that a machine that slept through the deadline has it too.
            timers.append(clock.callLater(_GRACE_SECONDS, give_up))

        timers = [clock.callLater(CALL_SECONDS, begin_grace)]
        ensureDeferred(self._run(outcome, given, find_identity)).addBoth(
            lambda ended: None if answer.called else answer.callback(ended)
        )
        try:
            return await answer
        finally:
            if timers[-1].active():
                timers[-1].cancel()

    async def _run(self, outcome: Outcome, given: object, find_identity: FindIdentity) -> Outcome:
        clock, network = self.runtime.clock, self.runtime.network
        secrets = self.runtime.secrets
        tool, caller, started = outcome.tool, outcome.caller, clock.seconds()
        well_formed = False
        try:
            if not network.serves(needs := tool.options.get("needs", "")):
                refusal = not_served(network, needs)
                code = tool.options.get("unserved", refusal.code)
                raise CallError(code, refusal.reason, **refusal.details)
            if tool.needs_messages:
                check_chat_service(network)
            if not tool.installed:
                reason = f"{tool.name} needs a package that is not installed."
                raise CallError(Code.not_served, reason, advice="The operator must run doctor.")
            try:
                unresolved = outcome.given.read(tool.arguments, given)
            except CallError:
                # Its message may quote an argument.
                await secrets.check(outcome.given.texts)
                raise
            self.catalogue.check_side_doors(caller.grant, tool, unresolved)
            outcome.dry_run = bool(getattr(unresolved, "dry_run", False))
            deadline = Deadline(clock, started + CALL_SECONDS)
            well_formed = True
            outcome.identity = identity = await find_identity()
            if not tool.read_only:
                await deadline.bound(secrets.read_files(identity.account))
            await secrets.check(outcome.given.texts)
            outcome.free_of_secrets = True
            outcome.given.check_account((identity.name, identity.did, identity.handle))
            kind = Call if tool.read_only else WriteCall
            handle = partial(_handle, outcome=outcome, unresolved=unresolved)
            outcome.result = await (
                handle(kind(identity, caller, deadline))
                if tool.options.get("local")
                else identity.run(caller, handle, deadline, kind)
            )
        except CallError as error:
            outcome.error = outcome.given.as_given(error)
            if not (well_formed or tool.read_only or _asks_for_dry_run(given)):
                # The refusal belongs in its activity.
                with suppress(CallError):
                    outcome.identity = await find_identity()
        outcome.seconds = clock.seconds() - started
        for observe in self.observers:
            observe(outcome)
        return outcome


async def _handle(call: Call, outcome: Outcome, unresolved: Any) -> Any:
    tool = outcome.tool
    if isinstance(call, WriteCall):
        outcome.trail, call.trail.tool = call.trail, tool.name
    if tool.needs_messages:
        check_message_access(call)
    if isinstance(call, WriteCall):
        if hasattr(unresolved, "idempotency_key"):
            await check_pause_unless_repeating(call, unresolved.idempotency_key)
        else:
            call.check_pause()
    async with AsyncExitStack() as held:
        if outcome.private:
            held.enter_context(discreetly())
        if isinstance(call, WriteCall) and not tool.options.get("prepares"):
            await held.enter_async_context(call.turn())
            call.check_pause()
            if tool.needs_messages:
                check_message_access(call)
        if not (tool.options.get("local") or tool.options.get("offline")):
            await call.ready()
        outcome.arguments = await outcome.given.resolve(call)
        result = await tool.handler(call, outcome.arguments)
    if tool.read_only:
        remember_shown(call, result)
    elif outcome.style.compact and not outcome.dry_run:
        outcome.quota = await quota_if_known(call)
    return result


def _asks_for_dry_run(given: object) -> bool:
    """For arguments that could not be read."""
    return isinstance(given, dict) and any(
        (str(name).lower().replace("_", ""), str(value).strip().lower()) == ("dryrun", "true")
        for name, value in given.items()
        if isinstance(value, bool | str)
    )


def _overdue(outcome: Outcome) -> CallError:
    reason = "The call ran out of time, perhaps because the server's disk is not answering."
    if outcome.changes_nothing:
        return CallError(Code.call_deadline_exceeded, reason)
    return CallError(Code.write_outcome_unknown, reason, outcome="unknown")
