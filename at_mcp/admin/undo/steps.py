"""Which rows of the activity an undo is about, and the steps that their effects make."""

from collections.abc import Iterator

from attrs import evolve, frozen

from at_mcp.accounts.call import OPERATOR
from at_mcp.admin.undo.private import DRAFT, REACTION, PreferencesReversal, SettingReversal, why_not
from at_mcp.admin.undo.records import RecordReversal, is_new_posts_gate
from at_mcp.admin.undo.reversal import Reversal, Verdict
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.store.activity import Activity, ActivityRow, Selection
from at_mcp.store.effects import PreferencesEffect, ProcedureEffect, RecordEffect
from at_mcp.util.escaping import excerpt

UNDO = "undo"


@frozen
class Step:
    """One effect of a row, with its `reversal`, or a `verdict` that needs no request."""

    row: ActivityRow
    index: int = 0
    reversal: Reversal | None = None
    verdict: Verdict | None = None

    @property
    def key(self) -> str:
        return f"{self.row.id}.{self.index}"

    @property
    def caption(self) -> str:
        """The text of the row that taking this step adds to the activity."""
        return f"undoes {self.key}"

    def described(self, verdict: Verdict) -> Json:
        row, reversal = self.row, self.reversal
        return {
            "id": row.id,
            "step": self.key,
            "at": row.at,
            "grant": row.grant_id,
            "tool": row.tool,
            "action": reversal.action if reversal else "take it back",
            "subject": reversal.subject if reversal else row.target or row.subject,
            "text": row.text,
            "state": verdict.state,
            "reason": verdict.reason,
        }


@frozen
class Span:
    """The `steps` that were asked for, and the `operators` own since the oldest. Newest first."""

    steps: list[Step]
    operators: list[Step]


async def select(
    activity: Activity, did: str, id: int | None, since: float | None, grant: str | None
) -> Span:
    if grant is not None and not await activity.select(did, Selection(grant=grant), 1):
        raise SetupError(f"No grant with the id or label {excerpt(grant, 12)} is in the activity.")
    selection = Selection(id=id, since=since, grant=grant, only_writes=id is None)
    rows = await activity.select(did, selection)
    if id is not None and not rows:
        raise SetupError(f"The activity has no id {id}. List the ids with: at-mcp activity NAME")
    if id is not None and (reason := _why_skipped(rows[0])):
        return Span([Step(rows[0], verdict=Verdict("left", reason))], [])
    if not (rows := [row for row in rows if not _why_skipped(row)]):
        return Span([], [])
    oldest = min(parse_time(row.at) for row in rows)
    theirs = await activity.select(did, Selection(since=oldest, grant=OPERATOR))
    return Span(
        _without_detours([step for row in rows for step in _steps(row)]),
        [step for row in theirs if row.grant_id == OPERATOR for step in _steps(row)],
    )


def _why_skipped(row: ActivityRow) -> str | None:
    if row.grant_id == OPERATOR:
        return "That was an undo." if row.tool == UNDO else "The operator made that call."
    if row.undone_at:
        return f"It was undone at {row.undone_at}."
    if row.outcome == "unchanged" or not (row.effects or row.kind or row.outcome == "ok"):
        return "That call changed nothing."
    return None


def _steps(row: ActivityRow) -> Iterator[Step]:
    if not row.effects:
        yield Step(row, verdict=Verdict("impossible", "The activity holds no way back from it."))
    records = [each for each in row.effects if isinstance(each, RecordEffect)]
    for index, effect in reversed(list(enumerate(row.effects))):
        match effect:
            case RecordEffect() if not is_new_posts_gate(effect, records):
                yield Step(row, index, RecordReversal(effect, records))
            case PreferencesEffect():
                yield Step(row, index, PreferencesReversal(effect))
            case ProcedureEffect() if reversal := SettingReversal.of(effect):
                yield Step(row, index, reversal)
            case ProcedureEffect():
                yield Step(row, index, verdict=Verdict("impossible", why_not(effect)))


def _without_detours(steps: list[Step]) -> list[Step]:
    """What was both made and deleted is not made again, which would notify its subject anew."""
    made: set[str] = set()
    first_drafts: dict[str, SettingReversal] = {}
    direct = []
    for step in reversed(steps):
        deletes = False
        match reversal := step.reversal:
            case RecordReversal(is_slot=False, effect=effect):
                deletes = effect.action == "delete"
                if effect.action == "create":
                    made.add(effect.uri)
            case SettingReversal() if reversal.setting is REACTION:
                if not (deletes := reversal.after is None):
                    made.add(reversal.place)
            case SettingReversal() if reversal.setting is DRAFT:
                deletes = reversal.after is None
                first = first_drafts.setdefault(reversal.place, reversal)
                if first.before is None:
                    made.add(reversal.place)
                elif deletes:
                    # It comes back under a new id, which the older edits could not find.
                    step = evolve(step, reversal=evolve(reversal, body={"draft": first.before}))
        if deletes and reversal and reversal.place in made:
            step = evolve(step, verdict=Verdict("left", "Its making is undone too.", moot=True))
        direct.append(step)
    return direct[::-1]
