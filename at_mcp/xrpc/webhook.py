"""Posting one event to a receiver, with the headers of Standard Webhooks."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import field, frozen

from at_mcp.settings import bearer_token
from at_mcp.xrpc.http import AnswerLost, Http, NeverSent, Request

if TYPE_CHECKING:
    import standardwebhooks

_MAX_FILE_BYTES = 16 * 1024


class NotAccepted(Exception):
    """The event must be posted again. The message is one sentence, and holds no secret."""


@frozen
class Webhook:
    """Its files are read for every event, so that they can be rotated while it runs."""

    url: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    secret_file: Path | None = None

    async def post(self, http: Http, id: str, body: bytes, now: float) -> None:
        """Raises `NotAccepted` unless the receiver itself answers with a 2xx."""
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now)),
        }
        if token := self._token():
            headers["authorization"] = f"Bearer {token}"
        if self.secret_file is not None:
            moment = datetime.fromtimestamp(int(now), UTC)
            signatures = (signer.sign(id, moment, body) for signer in signers(self.secret_file))
            headers["webhook-signature"] = " ".join(signatures)
        try:
            status = (
                await http.send(Request("POST", self.url, headers, body, status_only=True))
            ).status
        except NeverSent as cause:
            raise NotAccepted(f"The receiver was not reached: {cause}.") from None
        except AnswerLost as cause:
            raise NotAccepted(f"The receiver failed: {cause}.") from None
        if not 200 <= status < 300:
            remark = ", a redirect, which is never followed" if 300 <= status < 400 else ""
            raise NotAccepted(f"The receiver answered with status {status}{remark}.")

    def _token(self) -> str | None:
        if self.token is not None or self.token_file is None:
            return self.token
        try:
            return bearer_token(_read(self.token_file, "token"))
        except ValueError:
            raise NotAccepted("The token file must hold one line of printable ASCII.") from None


def signers(secret_file: Path) -> list["standardwebhooks.Webhook"]:
    """One for each line, so that an old secret and a new one can overlap."""
    from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

    try:
        return [Webhook(secret) for secret in _read(secret_file, "secret").split() or [""]]
    except (ValueError, EmptyWebhookSecretError):
        raise NotAccepted("Each line of the secret file must be whsec_ and then base64.") from None


def _read(path: Path, kind: str) -> str:
    try:
        # A pipe with no writer would otherwise stop the reactor.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.read(descriptor, _MAX_FILE_BYTES).decode("utf-8-sig")
        finally:
            os.close(descriptor)
    except OSError as error:
        raise NotAccepted(f"The {kind} file cannot be read: {error.strerror}.") from None
