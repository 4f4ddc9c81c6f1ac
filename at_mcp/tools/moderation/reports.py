"""Reporting an account, a record or a direct message to a moderation service."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conversations import GET_MESSAGES
from at_mcp.accounts.message_access import check_message_access
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.social.fields import child, number, string
from at_mcp.social.labelers import Labeler
from at_mcp.social.messages import DEFS
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD, Actor, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.conversations import (
    ConversationArguments,
    existing_conversation,
    existing_message,
)
from at_mcp.tools.shared.editing import existing
from at_mcp.tools.shared.moderation import subscribed_labeler

Reason = Literal[
    "misleading_spam",
    "misleading_scam",
    "misleading_bot",
    "misleading_impersonation",
    "misleading_elections",
    "misleading_other",
    "sexual_unlabeled",
    "sexual_abuse_content",
    "sexual_ncii",
    "sexual_deepfake",
    "sexual_animal",
    "sexual_other",
    "harassment_troll",
    "harassment_targeted",
    "harassment_hate_speech",
    "harassment_doxxing",
    "harassment_other",
    "violence_animal",
    "violence_threats",
    "violence_graphic_content",
    "violence_glorification",
    "violence_extremist_content",
    "violence_trafficking",
    "violence_other",
    "child_safety_csam",
    "child_safety_groom",
    "child_safety_privacy",
    "child_safety_harassment",
    "child_safety_other",
    "self_harm_content",
    "self_harm_ed",
    "self_harm_stunts",
    "self_harm_substances",
    "self_harm_other",
    "rule_site_security",
    "rule_prohibited_sales",
    "rule_ban_evasion",
    "rule_other",
    "other",
    "misleading",
    "rude",
    "sexual",
    "spam",
    "violation",
]

# The app sends these to the network's own moderation service alone.
OWN_SERVICE_ONLY = (
    "child_safety_csam",
    "child_safety_groom",
    "child_safety_other",
    "violence_extremist_content",
)
# The protocol's first reasons, each with the finer one that stands for it now.
_FINER: dict[str, Reason] = {
    "misleading": "misleading_other",
    "rude": "harassment_other",
    "sexual": "sexual_unlabeled",
    "spam": "misleading_spam",
    "violation": "rule_other",
}
# And back, by how the finer reason starts. All the rest are violations.
_COARSER = {
    "misleading_spam": "Spam",
    "misleading": "Misleading",
    "harassment": "Rude",
    "sexual": "Sexual",
    "other": "Other",
}
_ACRONYMS = ("csam", "ed", "ncii")


def reason_type(reason: Reason, accepted: list[str] | None) -> str | None:
    """What to send a service that takes `accepted` (None: anything); None if it takes no such."""
    reason = _FINER.get(reason, reason)
    words = [word.upper() if word in _ACRONYMS else word.title() for word in reason.split("_")]
    coarse = next((old for start, old in _COARSER.items() if reason.startswith(start)), "Violation")
    choices = (
        "tools.ozone.report.defs#reason" + "".join(words),
        "com.atproto.moderation.defs#reason" + coarse,
    )
    return next((each for each in choices if accepted is None or each in accepted), None)


@frozen(kw_only=True)
class ReportArguments:
    subject: Annotated[str, arg("A handle, DID, AT URI or link.", refers=(ACCOUNT, ANY_RECORD))]
    reason: Reason
    details: str | None = None
    labeler: Annotated[Actor | None, arg("One you subscribe to, instead of the network's own.")] = (
        None
    )
    message: Annotated[str | None, arg("Id of subject's message.", needs=GET_MESSAGES.name)] = None
    conversation: Annotated[str | None, arg("Its group.", needs=GET_MESSAGES.name)] = None

    def __attrs_post_init__(self) -> None:
        if self.conversation and not self.message:
            raise invalid("message", "is required with conversation")
        check_length("details", self.details, graphemes=2000, bytes=20_000)


@frozen(kw_only=True)
class ReportReceipt(Receipt):
    id: int | None
    labeler: str
    labeler_handle: str | None
    subject: str
    message: str | None
    reason: str
    reason_type: str
    created_at: str | None


@Tool.write(core=True, repeats=True)
async def report(call: WriteCall, arguments: ReportArguments) -> ReportReceipt:
    """Report an account, post, list or feed to moderators. A report cannot be withdrawn."""
    if arguments.message:
        check_message_access(call)
    saved = await call.preferences()
    labeler = await subscribed_labeler(call, saved, arguments.labeler or call.network.labeler_did)
    if arguments.reason in OWN_SERVICE_ONLY and not labeler.built_in:
        raise invalid("labeler", "must be left out: this reason goes to the network's own service")
    if arguments.message:
        subject = await _message(call, labeler, arguments, arguments.message)
    else:
        subject = await _subject(call, labeler, arguments.subject)
    if (sent := reason_type(arguments.reason, labeler.reason_types)) is None:
        raise invalid("reason", "is not one that this moderation service takes reports for")

    body = {"reasonType": sent, "subject": subject, "modTool": {"name": "at-mcp"}}
    answer = await call.procedure(
        Method.pds("com.atproto.moderation.createReport").via(f"{labeler.did}#atproto_labeler"),
        body | ({"reason": arguments.details} if arguments.details else {}),
    )
    return ReportReceipt(
        action="report",
        id=number(answer, "id"),
        labeler=labeler.did,
        labeler_handle=labeler.handle,
        subject=subject.get("uri") or subject["did"],
        message=subject.get("messageId"),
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
    record = await existing(call, given, "record to report")
    return {"$type": "com.atproto.repo.strongRef", **record.reference}


async def _message(call: Call, labeler: Labeler, arguments: ReportArguments, key: str) -> Json:
    if not labeler.built_in:
        raise invalid("labeler", "must be left out: a message goes to the network's own service")
    if arguments.subject.startswith("at://"):
        raise invalid("subject", "must be the account that sent the message")
    did, group = await call.resolve(arguments.subject), arguments.conversation
    named = ConversationArguments(conversation=group, actor=None if group else did)
    conversation = (await existing_conversation(call, named)).id
    message = await existing_message(call, conversation, key)
    if child(message, "sender").get("did") != did:
        raise invalid("subject", "did not send that message")
    reference = {"did": did, "convoId": conversation, "messageId": message["id"]}
    return {"$type": f"{DEFS}messageRef", **reference}


def _admits(accepted: list[str] | None, kind: str) -> bool:
    return accepted is None or kind in accepted
