"""Noting every write and every failure, in the log and in the account's activity."""

import re

from attrs import frozen
from twisted.logger import Logger, LogLevel

from at_mcp.accounts.runtime import Runtime
from at_mcp.accounts.trail import Summary, Trail
from at_mcp.protocol.syntax import Json, is_did, is_handle, tidy_actor
from at_mcp.store.activity import Activity
from at_mcp.toolkit.invocation import Outcome
from at_mcp.toolkit.results import structured
from at_mcp.util.escaping import defuse

_SUBJECTS = ("uri", "actor", "subject", "list", "feed", "id")
_TARGETS = ("reply_to", "quote", *_SUBJECTS, "value", "name")
_TEXTS = ("text", "description", "reason")
_CHAT_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_NAME_KEPT, _TEXT_KEPT = 500, 3000


@frozen
class Audit:
    """An observer of outcomes. A read or dry run is noted only if it fails, and only in the log."""

    _runtime: Runtime
    _log = Logger()

    def __call__(self, outcome: Outcome) -> None:
        identity, tool, grant = outcome.identity, outcome.tool, outcome.caller.grant
        if identity is None or (outcome.changes_nothing and outcome.error is None):
            return
        fields = structured(outcome)
        summaries = [_summary(outcome, each) for each in fields.get("posts") or [fields]]
        verdict, subject = _verdict(outcome, fields), summaries[0].subject
        if verdict == "unchanged" and tool.options.get("polled"):
            return
        self._log.emit(
            LogLevel.warn if outcome.error else LogLevel.info,
            "{name}: {tool} by {grant}: {outcome}{subject}",
            name=identity.name,
            tool=f"a dry run of {tool.name}" if outcome.dry_run else tool.name,
            grant=defuse(grant.id),
            outcome=verdict,
            subject=f" {subject}" if subject else "",
        )
        if outcome.changes_nothing:
            return
        trail = outcome.trail or Trail(self._runtime, identity.did, grant, tool.name)
        trail.end(verdict, summaries)
        if tool.name == "delete_post" and verdict == "unchanged" and subject:
            # Another client deleted it first.
            hiding = Activity(self._runtime.database).unpublish(identity.did, subject)
            hiding.addErrback(lambda why: self._log.warn("Activity: {why}", why=why.value))


def _verdict(outcome: Outcome, fields: Json) -> str:
    if outcome.error:
        return outcome.error.code.name
    return "unchanged" if fields.get("unchanged") else "ok"


def _summary(outcome: Outcome, fields: Json) -> Summary:
    if not outcome.free_of_secrets:
        return Summary()
    given = outcome.given.texts

    def named(keys: tuple[str, ...], first: object = None) -> str | None:
        resolved = (getattr(outcome.arguments, key, None) for key in keys)
        names = [first, *resolved, *map(given.get, keys)]
        name = next((each for each in names if isinstance(each, str) and each), None)
        return name and defuse(name[:_NAME_KEPT]).replace("\n", " ")

    verdict = _verdict(outcome, fields)
    published = fields.get("text") if outcome.tool.publishes and verdict == "ok" else None
    asked = [text for path, text in given.items() if path.rpartition(".")[2] in _TEXTS]
    text = published or ("" if verdict == "unchanged" else "\n\n".join(asked))
    if outcome.private:
        return _private_summary(outcome, fields, text[:_TEXT_KEPT] or None)
    subject, target = named(_SUBJECTS, fields.get("uri")), named(_TARGETS)
    return Summary(subject, target, text[:_TEXT_KEPT] or None, public=bool(published))


def _private_summary(outcome: Outcome, fields: Json, text: str | None) -> Summary:
    """A refused call may have its words in any argument, so only what is a name is kept as one."""

    def named(key: str) -> str:
        names = (
            fields.get(key),
            getattr(outcome.arguments, key, None),
            outcome.given.texts.get(key),
        )
        return next((each.strip() for each in names if isinstance(each, str)), "")

    actor, conversation = tidy_actor(named("actor")), named("conversation")
    # One word would pass for an id, so the service must have known it.
    known = _CHAT_ID.fullmatch(conversation) and (
        outcome.error is None or (outcome.trail and outcome.trail.correspondent)
    )
    return Summary(
        subject=conversation if known else None,
        target=actor if is_did(actor) or is_handle(actor) else None,
        private_text=text,
    )
