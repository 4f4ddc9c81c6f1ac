"""Reporting an account or a record to a moderation service."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.records.reports import OWN_SERVICE_ONLY, Reason, reason_type
from at_mcp.records.text import check_length
from at_mcp.syntax import AtUri, Json
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import ACCOUNT, ANY_RECORD, Actor, about
from at_mcp.tools.reading.labelers import subscribed_labeler
from at_mcp.tools.writing.editing import required
from at_mcp.tools.writing.receipts import Receipt
from at_mcp.views.answers import number, string
from at_mcp.views.labelers import Labeler


@frozen(kw_only=True)
class ReportArguments:
    subject: Annotated[str, about("A handle, DID, AT URI or link.", refers=(ACCOUNT, ANY_RECORD))]
    reason: Reason
    details: str | None = None
    labeler: Annotated[
        Actor | None, about("One you subscribe to, instead of the network's own.")
    ] = None

    def __attrs_post_init__(self) -> None:
        check_length("details", self.details, graphemes=2000, bytes=20_000)


@frozen(kw_only=True)
class ReportReceipt(Receipt):
    id: int | None
    labeler: str
    labeler_handle: str | None
    subject: str
    reason: str
    reason_type: str
    created_at: str | None


@Tool.write(repeats=True)
async def report(call: Call, arguments: ReportArguments) -> ReportReceipt:
    """Report an account, post, list or feed to moderators. A report cannot be withdrawn."""
    saved = await call.identity.preferences.current(call)
    labeler = await subscribed_labeler(call, saved, arguments.labeler or call.network.labeler_did)
    if arguments.reason in OWN_SERVICE_ONLY and not labeler.built_in:
        raise invalid("labeler", "must be left out: this reason goes to the network's own service")
    subject = await _subject(call, labeler, arguments.subject)
    if (sent := reason_type(arguments.reason, labeler.reason_types)) is None:
        raise invalid("reason", "is not one that this moderation service takes reports for")

    body = {"reasonType": sent, "subject": subject, "modTool": {"name": "at-mcp"}}
    answer = await call.procedure(
        "com.atproto.moderation.createReport",
        body | ({"reason": arguments.details} if arguments.details else {}),
        service=f"{labeler.did}#atproto_labeler",
    )
    return ReportReceipt(
        action="report",
        id=number(answer, "id"),
        labeler=labeler.did,
        labeler_handle=labeler.handle,
        subject=subject.get("uri") or subject["did"],
        reason=arguments.reason,
        reason_type=sent,
        created_at=string(answer, "createdAt"),
    )


async def _subject(call: Call, labeler: Labeler, given: str) -> Json:
    kind = "record" if given.startswith("at://") else "account"
    if not _admits(labeler.subject_types, kind):
        raise invalid("subject", f"is refused: this moderation service takes no reports on {kind}s")
    if kind == "account":
        return {"$type": "com.atproto.admin.defs#repoRef", "did": await call.resolve(given)}
    if not _admits(labeler.subject_collections, AtUri.parse(given).collection):
        raise invalid("subject", "is a kind of record that this service takes no reports on")
    record = await required(call, given, "record to report")
    return {"$type": "com.atproto.repo.strongRef", **record.reference}


def _admits(accepted: list[str] | None, kind: str) -> bool:
    return accepted is None or kind in accepted
