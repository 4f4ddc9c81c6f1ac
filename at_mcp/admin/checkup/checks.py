"""
What one step of a checkup may say.

It goes into public bug reports, so each field is a number or a word from our own source. There is
no field for an error's message, which may quote a handle, an address or someone's text.
"""

from enum import Enum
from typing import Literal, Self, get_args

from attrs import frozen

from at_mcp.errors import CallError, Code

Verdict = Literal["ok", "skip", "warn", "FAIL"]
# A service may put anything in an error's name, so only these are repeated.
ServiceError = Literal[
    "AuthMissing",
    "AuthenticationRequired",
    "BadQueryString",
    "BlockedActor",
    "BlockedByActor",
    "ExpiredToken",
    "Forbidden",
    "InternalServerError",
    "InvalidRequest",
    "InvalidToken",
    "MethodNotImplemented",
    "NotFound",
    "RateLimitExceeded",
    "RecordNotFound",
    "UnknownFeed",
    "UpstreamFailure",
    "UpstreamTimeout",
    "XRPCNotSupported",
]
# The service works, but does not offer this, or not to this account.
_WARNINGS = (Code.upstream_not_implemented, Code.video_refused)


class Note(Enum):
    """Why a step was skipped, or what was wrong, where no error code says it."""

    has_effects = "calling it has effects"
    not_served = "the network does not offer it"
    turned_off = "it is turned off"
    no_input = "no earlier answer had input for it"
    off_schema = "the answer does not fit its schema"
    unreadable = "some items could not be read"
    unmoderated = "moderation settings could not be read"
    no_pictures = "none of the post's pictures could be fetched"
    no_card = "the service gave no usable card in time"
    partial_card = "the card lacks its words or its picture"
    no_stream = "the connection failed or was closed"
    silent_stream = "it connected, but no event came in time"


@frozen
class Check:
    """How one step went. `schema_path` is a place in our schema, not in the answer."""

    verdict: Verdict
    note: Note | None = None
    code: str | None = None
    http_status: int | None = None
    service_error: ServiceError | None = None
    schema_path: str | None = None
    items: int | None = None
    unreadable: int | None = None
    milliseconds: int | None = None

    @classmethod
    def of_error(cls, error: CallError) -> Self:
        status, name = error.details.get("http_status"), error.details.get("service_error")
        return cls(
            "warn" if error.code in _WARNINGS else "FAIL",
            code=error.code.name,
            http_status=status if isinstance(status, int) else None,
            service_error=name if name in get_args(ServiceError) else None,
        )
