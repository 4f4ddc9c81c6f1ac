"""Noting every write and every failure, in the log and in the account's activity."""

from attrs import frozen
from twisted.logger import Logger, LogLevel

from at_mcp.accounts.runtime import Runtime
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.activity import Activity, ActivityRow
from at_mcp.toolkit.invocation import Outcome
from at_mcp.toolkit.results import structured
from at_mcp.util.escaping import defuse

_SUBJECTS = ("uri", "actor", "subject", "list", "feed", "id")
_TEXT_KEPT = 500


@frozen
class Audit:
    """An observer of outcomes. A read or dry run is noted only if it fails, and only in the log."""

    _runtime: Runtime
    _log = Logger()

    def __call__(self, outcome: Outcome) -> None:
        identity, tool = outcome.identity, outcome.tool
        if identity is None or (outcome.changes_nothing and outcome.error is None):
            return
        fields = structured(outcome)
        rows = [self._row(outcome, each) for each in fields.get("posts") or [fields]]
        self._log.emit(
            LogLevel.warn if outcome.error else LogLevel.info,
            "{name}: {tool} by {grant}: {outcome}{subject}",
            name=identity.name,
            tool=f"a dry run of {tool.name}" if outcome.dry_run else tool.name,
            grant=defuse(outcome.caller.grant.id),
            outcome=rows[0].outcome,
            subject=f" {rows[0].subject}" if rows[0].subject else "",
        )
        if outcome.changes_nothing:
            return
        activity = Activity(self._runtime.database)
        saving = [activity.record(identity.did, rows)]
        if tool.name == "delete_post" and outcome.error is None and rows[0].subject:
            saving.append(activity.unpublish(identity.did, rows[0].subject))
        for each in saving:
            each.addErrback(lambda why: self._log.warn("Activity: {why}", why=why.value))

    def _row(self, outcome: Outcome, fields: Json) -> ActivityRow:
        named = [fields.get("uri"), *(getattr(outcome.arguments, key, None) for key in _SUBJECTS)]
        subject = next((each for each in named if isinstance(each, str)), None)
        verdict = "unchanged" if fields.get("unchanged") else "ok"
        verdict = outcome.error.code.name if outcome.error else verdict
        text = fields.get("text") if outcome.tool.publishes and verdict == "ok" else None
        return ActivityRow(
            at=format_time(self._runtime.clock.seconds()),
            grant_id=outcome.caller.grant.id,
            tool=outcome.tool.name,
            outcome=verdict,
            subject=subject and defuse(subject[:_TEXT_KEPT]).replace("\n", " "),
            text=text and text[:_TEXT_KEPT],
            public=bool(text),
        )
