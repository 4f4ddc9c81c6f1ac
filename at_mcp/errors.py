"""How things fail: the codes that clients branch on, and the kinds of upstream failure."""

from enum import Enum, unique
from typing import Any, Literal

Retry = Literal["now", "after", "change_argument", "check_first", "no", "unknown"]
SetupCode = Literal[
    "failed", "duplicate_id", "duplicate_did", "not_found", "config_busy", "config_insecure"
]


class SetupError(Exception):
    """Something the operator must mend. The message names it and holds no secret."""

    def __init__(self, message: str, code: SetupCode = "failed") -> None:
        super().__init__(message)
        self.code = code


@unique
class Code(Enum):
    """Why a call failed, whether to repeat it, and what to do next. Never rename one."""

    def __init__(self, retry: Retry, advice: str) -> None:
        self.retry = retry
        self.advice = advice

    invalid_arguments = "change_argument", "Correct the arguments and call again."
    empty_batch = "change_argument", "Give at least one entry."
    batch_too_large = "change_argument", "Split the batch."
    invalid_before = "change_argument", "Pass the chain_before of an earlier page."
    invalid_search_sort = "change_argument", "Sort by latest or top."
    invalid_search_filter = "change_argument", "Correct the filter and search again."
    post_text_too_long = "change_argument", "Shorten it, or use post_thread."
    invalid_post_text = "change_argument", "Send well-formed Unicode text."
    invalid_image = "change_argument", "Correct the pictures and call again."
    invalid_video = "change_argument", "Give a whole MP4, MOV, WebM or animated GIF file."
    video_not_ready = "after", "Nothing was published; wait for it with upload_video."
    video_refused = "no", "The video was not uploaded; tell the operator."
    media_dir_unset = (
        "change_argument",
        "Have the operator set AT_MCP_MEDIA_DIR to a directory and restart the server.",
    )
    media_path_refused = "change_argument", "Name a regular file inside the media directory."
    media_too_large = "change_argument", "Use a smaller picture."
    handle_not_resolved = "change_argument", "Check its spelling, or use the account's DID."
    referenced_record_unreadable = "change_argument", "Check that it still exists."
    subject_cid_unknown = "change_argument", "Check the uri, or give the cid."
    subject_cid_mismatch = "change_argument", "Read it again, or leave the cid out."
    reply_disabled = "no", "Respect the author's choice."
    wrong_record_kind = "change_argument", "Pass the kind of record that this tool undoes."
    not_found = "no", "It may have been deleted."
    post_not_found = "no", "The post may have been deleted."
    draft_not_found = "change_argument", "List the drafts with get_drafts."
    changed_meanwhile = "now", "Nothing was written; call again."
    partially_written = "now", "Call again to finish."
    idempotency_key_reused = "change_argument", "Use a new key for a new post or message."
    saved_settings_unreadable = "now", "Call again, or give reply_rule and quotes yourself."
    secret_in_text = "change_argument", "Nothing was sent. Leave it out, and tell the operator."
    messages_not_permitted = (
        "no",
        "The operator must make one in the app, under Settings, Privacy and security, App "
        "passwords, with access to direct messages allowed, and give it to `at-mcp update`.",
    )
    message_refused = "no", "Nothing was sent or spent. Respect the other side's choice."
    not_served = "no", "Use another tool."
    membership_not_supported = "no", "Only delve has memberships."
    invite_codes_not_supported = "no", "Only delve has invite codes."
    write_quota_exhausted = "after", "Nothing was published; wait for the reset."
    write_quota_unavailable = "after", "Nothing was published; tell the operator."
    budget_exhausted = "after", "Nothing changed; wait for the reset."
    limit_refused = "no", "Nothing changed; the operator set this limit, so keep to it."
    write_outcome_unknown = "check_first", "Check whether it happened before you repeat it."
    call_deadline_exceeded = "now", "Nothing changed, so calling again is safe."
    result_too_large = "change_argument", "Ask for less, or have the operator raise the bound."
    too_many_calls = "after", "Nothing changed; wait for earlier calls to finish."
    state_unavailable = "after", "Tell the operator."
    not_connected = "no", "The operator must supply a handle and an app password."
    account_disconnected = "no", "Only the operator can reconnect it."
    account_paused = "no", "Only the operator can resume it. Reading still works."
    account_identity_changed = "no", "The operator must check the account's credentials."
    account_runtime_unavailable = "after", "Nothing changed; call again shortly."
    account_authentication_failed = "no", "The operator must supply a valid app password."
    account_moved = "no", "The operator must supply an app password for its new host."
    account_deactivated = "after", "Nothing changed; it works again once its owner reactivates it."
    account_suspended = "after", "Nothing changed; it works again once its host lifts that."
    upstream_not_implemented = "no", "Nothing changed; use another tool."
    upstream_rate_limited = "after", "Wait until then."
    upstream_unavailable = "after", "Call again later."
    upstream_rejected = "change_argument", "Nothing changed; check the arguments."
    upstream_failed = "after", "Call again in a while."
    response_unreadable = "no", "Repeating the call will not help."
    failed = "unknown", "Tell the operator, whose log has the cause."


class CallError(Exception):
    """
    A failed call.

    `reason` is one sentence in our own words; anyone else's must be quoted in it.
    `details` become fields of the structured error.
    """

    def __init__(self, code: Code, reason: str, *, advice: str = "", **details: Any) -> None:
        self.advice = advice or code.advice
        super().__init__(f"{reason} {self.advice}")
        self.code = code
        self.reason = reason
        self.details = {name: value for name, value in details.items() if value is not None}

    def fields(self) -> dict[str, Any]:
        basics = {"code": self.code.name, "message": str(self), "retry": self.code.retry}
        return basics | self.details


def invalid(
    argument: str, problem: str, code: Code = Code.invalid_arguments, advice: str = ""
) -> CallError:
    """Refuse one argument. `problem` continues a sentence that starts with its name."""
    return CallError(
        code,
        f"{argument} {problem}.",
        advice=advice,
        argument=argument,
        problems=[{"path": argument, "message": problem}],
    )


class UpstreamError(CallError):
    """A request to a service failed. Only `xrpc` decides which of the four kinds it is."""

    @property
    def name(self) -> str | None:
        """The service's own name for the error, such as `RecordNotFound`."""
        return self.details.get("service_error")


class Refused(UpstreamError):
    """The request had no effect: the service declined it, or it never left."""


class CredentialRefused(UpstreamError):
    """The service declined the token or password, so the request had no effect."""


class Indeterminate(UpstreamError):
    """The request may have had its effect, or may yet."""


class Unreadable(UpstreamError):
    """The service answered with success, in a form that we cannot read."""

    def __init__(self, reason: str = "The service's answer could not be read.") -> None:
        super().__init__(Code.response_unreadable, reason)
