"""Planning an undo, and running the steps of a plan that was confirmed."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ClassVar

from attrs import define, evolve, field

from at_mcp.accounts.call import OPERATOR, Call, Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.runtime import CALL_SECONDS
from at_mcp.accounts.trail import Summary
from at_mcp.accounts.writing import WriteCall
from at_mcp.admin.undo.private import SettingReversal
from at_mcp.admin.undo.records import RecordReversal
from at_mcp.admin.undo.reversal import Scene, Verdict
from at_mcp.admin.undo.steps import UNDO, Span, Step, select
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.protocol.syntax import AtUri, Json, parse_past
from at_mcp.social.reverting import Reverter
from at_mcp.store.activity import Activity
from at_mcp.util.deferreds import Deadline
from at_mcp.util.escaping import excerpt

Work = Callable[[Step, Any], Awaitable[Verdict]]
# One request starts steps for this long. Each step is a call, with a deadline of its own.
ROUND_SECONDS = 10
# A plan lists a collection in which it has more records to look at than this.
_READ_SINGLY = 10
# After these, the next step may still work.
_OF_ONE_STEP = (
    Code.upstream_rejected,
    Code.changed_meanwhile,
    Code.not_served,
    Code.not_found,
    Code.messages_not_permitted,
    Code.message_refused,
)
_PLANNED = Verdict("planned")


@define(eq=False)
class Undoing(WriteCall):
    """A call that takes one step back."""

    limited: ClassVar[bool] = False


async def undo(
    identity: IdentityService,
    id: int | None,
    since: str | None,
    grant: str | None,
    confirmed: str | None,
) -> Json:
    """The plan; or, given a plan's `plan` as `confirmed`, one round of those steps and no other."""
    name, clock = identity.account.id, identity.runtime.clock
    if (id is None) == (since is None) or (grant is not None and since is None):
        raise SetupError("Give either an id from the activity, or --since with or without --grant.")
    if identity.disconnected:
        raise CallError(
            Code.account_disconnected,
            f"{name} is disconnected, so nothing can be sent for it.",
            advice=f"To clean up while no grant can write, run: at-mcp pause {name}, "
            f"then at-mcp reconnect {name}, then undo.",
        )
    try:
        start = None if since is None else parse_past(since, clock.seconds())
    except (ValueError, OverflowError):
        raise SetupError(
            f"{excerpt(since or '')} is neither a time nor an age such as 2h."
        ) from None
    selecting = partial(select, Activity(identity.runtime.database), identity.did, id, start, grant)
    if confirmed is None:
        return await Undo(identity, await selecting()).plan()
    # Two at once would each unwind the same chain.
    async with identity.publishing_locks.hold(Deadline.after(clock, 2 * CALL_SECONDS), UNDO):
        return await Undo(identity, await selecting()).run(set(confirmed.split()))


@define
class Undo:
    """One pass over a span, newest first."""

    _identity: IdentityService
    _span: Span
    _scene: Scene = field(factory=Scene, init=False)
    _verdicts: dict[str, Verdict] = field(factory=dict, init=False)
    _operators: dict[str, list[Step]] = field(factory=lambda: defaultdict(list), init=False)
    _rows: dict[int, list[Step]] = field(factory=lambda: defaultdict(list), init=False)

    def __attrs_post_init__(self) -> None:
        for step in self._span.operators:
            if step.reversal:
                self._operators[step.reversal.place].append(step)
        for step in self._span.steps:
            self._rows[step.row.id].append(step)

    async def plan(self) -> Json:
        await self._read_ahead()
        for step in self._span.steps:
            verdict = await self._take(step, self._decide)
            if verdict.state == "planned" and step.reversal:
                place = step.reversal.place
                self._scene.assumed[place] = self._scene.written[place] = verdict.wanted
        return self._result(self._span.steps)

    async def run(self, confirmed: set[str]) -> Json:
        clock = self._identity.runtime.clock
        end = clock.seconds() + ROUND_SECONDS
        chosen = [step for step in self._span.steps if step.key in confirmed]
        places = {step.reversal.place for step in chosen if step.reversal}
        try:
            for step in self._span.steps:
                if step.key in confirmed:
                    await self._take(step, self._reverse, Undoing)
                elif step.reversal and step.reversal.place in places:
                    # Only to learn how the newer links of a chain stand.
                    await self._take(step, self._decide_in_turn, Undoing)
                else:
                    continue
                await self._close(step)
                if step.key in confirmed and clock.seconds() >= end:
                    break
        except CallError as problem:
            return self._result(chosen, problem)
        return self._result(chosen)

    async def _take(self, step: Step, work: Work, kind: type[Call] = Call) -> Verdict:
        if step.verdict:
            self._verdicts[step.key] = step.verdict
            return step.verdict
        try:
            verdict: Verdict = await self._identity.run(_caller(), partial(work, step), kind=kind)
        except CallError as problem:
            if problem.code not in _OF_ONE_STEP:
                raise
            verdict = Verdict("failed", problem.reason)
        if verdict.state == "done" and step.reversal:
            self._scene.written[step.reversal.place] = verdict.wanted
        self._verdicts[step.key] = verdict
        return verdict

    async def _decide(self, step: Step, call: Call) -> Verdict:
        assert step.reversal is not None
        theirs = self._scene.theirs[step.reversal.place]
        for later in self._operators_after(step):
            if later.reversal and later.row.tool != UNDO:
                later.reversal.claim(Reverter(theirs))
        reverter = Reverter(theirs, self._surely_applied(step))
        return await step.reversal.decide(call, self._scene, reverter)

    async def _decide_in_turn(self, step: Step, call: Undoing) -> Verdict:
        """So that a write still in flight is not taken for one that failed."""
        async with call.turn():
            return await self._decide(step, call)

    async def _reverse(self, step: Step, call: Undoing) -> Verdict:
        assert step.reversal is not None
        async with call.turn():
            if (verdict := await self._decide(step, call)).state != "planned":
                return verdict
            summaries = [Summary(text=step.caption)]
            try:
                await step.reversal.perform(call, verdict)
            except CallError as problem:
                await call.trail.end(problem.code.name, summaries)
                raise
            await call.trail.end("ok", summaries)
        if isinstance(step.reversal, SettingReversal):
            # The AppView may not show it by the next step.
            self._scene.assumed[step.reversal.place] = verdict.wanted
        return evolve(verdict, state="done")

    def _operators_after(self, step: Step) -> list[Step]:
        others = self._operators.get(step.reversal.place, []) if step.reversal else []
        return [each for each in others if each.row.id > step.row.id]

    def _surely_applied(self, step: Step) -> bool:
        """Whether the effect happened, and no interrupted undo may have reversed it."""
        # A row with no caption was cut off before it could say which step it took.
        rows = [each.row for each in self._operators_after(step) if each.row.tool == UNDO]
        tried = any(row.text in (step.caption, None) for row in rows)
        return step.row.effects[step.index].confirmed and not tried

    async def _close(self, step: Step) -> None:
        """
        After a row's last step, mark the row undone if nothing of it remains.

        One that a person has reversed stays open, since it shields their choice from older rows.
        """
        steps, runtime = self._rows[step.row.id], self._identity.runtime
        if step is not steps[-1] or step.verdict:
            return
        verdicts = [
            self._verdicts.get(each.key) or await self._take(each, self._decide) for each in steps
        ]
        ours = any(each.state == "done" for each in verdicts) or not self._surely_applied(step)
        if ours and all(each.state == "done" or each.moot for each in verdicts):
            activity = Activity(runtime.database)
            await activity.mark_undone(self._identity.did, step.row.id, runtime.clock.seconds())

    async def _read_ahead(self) -> None:
        """Hundreds of likes take a few requests this way. What is not found is read singly."""
        counts = Counter(
            AtUri.parse(step.reversal.place).collection
            for step in self._span.steps
            if isinstance(step.reversal, RecordReversal)
        )

        async def read(collection: str, call: Call) -> None:
            for record in await Repository(call).all(collection, counts[collection]):
                self._scene.assumed[record.uri] = record

        for collection, count in counts.items():
            if count > _READ_SINGLY:
                await self._identity.run(_caller(), partial(read, collection))

    def _result(self, steps: list[Step], problem: CallError | None = None) -> Json:
        described = [step.described(self._verdicts.get(step.key, _PLANNED)) for step in steps]
        planned = [each["step"] for each in described if each["state"] == "planned"]
        return {
            "steps": described,
            "plan": " ".join(planned),
            "remaining": len(planned),
            "problem": problem and problem.reason,
            "retry_after": problem and problem.details.get("retry_after"),
        }


def _caller() -> Caller:
    return Caller(Grant.trusted(OPERATOR))
