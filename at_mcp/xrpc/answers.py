"""What an XRPC answer means: its body, or one of the kinds of failure."""

from collections.abc import Iterable

from at_mcp import codec
from at_mcp.errors import Code, CredentialRefused, Indeterminate, Refused, Unreadable, UpstreamError
from at_mcp.quoting import excerpt
from at_mcp.syntax import Json, format_time
from at_mcp.xrpc.http import Answer
from at_mcp.xrpc.rate_limits import seconds_to_wait

_MAX_MESSAGE_CHARACTERS = 500


def body_of(answer: Answer) -> Json:
    try:
        body = codec.decode(answer.body or b"{}")
    except ValueError:
        raise Unreadable from None
    if not isinstance(body, dict):
        raise Unreadable
    return body


def failure_of(answer: Answer, secrets: Iterable[str | None], now: float) -> UpstreamError:
    try:
        body = body_of(answer)
    except Unreadable:
        body = {}
    hidden = list(filter(None, secrets))
    name, message = (_redacted(body.get(key), hidden) for key in ("error", "message"))
    status = answer.status
    said = _said(message or name)
    details: Json = {"http_status": status, "service_error": name, "upstream_message": message}

    # "Bad token scope" means that the token is good, and the method closed to it.
    if status == 401 or (
        name in ("ExpiredToken", "InvalidToken") and not (message or "").startswith("Bad token")
    ):
        reason = f"The service refused the account's credentials{said}."
        return CredentialRefused(Code.account_authentication_failed, reason, **details)
    if status == 429:
        wait = seconds_to_wait(answer.headers, now)
        resets_at = format_time(now + wait)
        reason = f"The service is limiting requests until {resets_at}, {wait} seconds from now."
        return Refused(
            Code.upstream_rate_limited, reason, retry_after=wait, resets_at=resets_at, **details
        )
    if status == 501:
        reason = f"The service does not implement this{said}."
        return Refused(Code.upstream_not_implemented, reason, **details)
    if 400 <= status < 500:
        return Refused(Code.upstream_rejected, f"The service refused this{said}.", **details)
    reason = f"The service answered with status {status}{said}."
    return Indeterminate(Code.upstream_unavailable, reason, **details)


def passed_on(refusal: UpstreamError) -> UpstreamError:
    """`refusal`, once it is known to be no verdict on our credentials."""
    if not isinstance(refusal, CredentialRefused):
        return refusal
    said = _said(refusal.details.get("upstream_message") or refusal.name)
    return Refused(
        Code.upstream_rejected,
        f"The service refused this{said}, though the account's session is good.",
        **refusal.details,
    )


def _said(words: str | None) -> str:
    return f" ({excerpt(words, 200)})" if words else ""


def _redacted(value: object, secrets: list[str]) -> str | None:
    """A service may quote our request back at us."""
    if not isinstance(value, str):
        return None
    for secret in secrets:
        value = value.replace(secret, "[secret]")
    return value[:_MAX_MESSAGE_CHARACTERS]
