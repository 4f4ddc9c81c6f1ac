"""Delivering an account's events to its webhook: in order, one by one, retried until accepted."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING, Any

from attrs import field, frozen
from msgspec import UNSET
from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.logger import Logger

from at_mcp.accounts.config import AccountConfig, Callback, Receiver
from at_mcp.accounts.identity import IdentityService
from at_mcp.errors import SetupError
from at_mcp.settings import Settings, bearer_token
from at_mcp.store.database import StateUnavailable
from at_mcp.store.events import KINDS, Queue, StoredEvent
from at_mcp.store.outbox import Outbox
from at_mcp.util.deferreds import Backoff, Deadline, OutOfTime, SingleFlight
from at_mcp.util.files import read_secret
from at_mcp.xrpc.http import AnswerLost, Http, NeverSent, Request

if TYPE_CHECKING:
    import standardwebhooks

DELIVERY_SECONDS = 10


class NotAccepted(Exception):
    """The event must be posted again. The message is one sentence, and holds no secret."""


@frozen
class Webhook:
    """
    A receiver's URL, with the token and the secrets that sign what is posted to it.

    Its files are read for every event, so that they can be rotated while it runs.
    """

    url: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    secret_file: Path | None = None
    seconds = DELIVERY_SECONDS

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


@frozen
class LocalReceiver:
    """An embedding program's callback, in a webhook's place. To return is to accept."""

    _callback: Callback

    @property
    def seconds(self) -> float:
        return self._callback.seconds

    async def post(self, http: Http, id: str, body: bytes, now: float) -> None:
        # Apart from us: a callback that catches its cancellation has not accepted the event.
        calling = SingleFlight[None]()
        try:
            await calling.join(lambda: self._call(body))
        finally:
            calling.cancel()

    async def _call(self, body: bytes) -> None:
        try:
            await self._callback.function(json.loads(body))
        except Exception as error:
            # Not its words, which may quote a direct message or a secret.
            frame = extract_tb(error.__traceback__)[-1]
            where = f"{frame.filename}:{frame.lineno}"
            raise NotAccepted(f"The callback raised {type(error).__name__} at {where}.") from None


def signers(secret_file: Path) -> list["standardwebhooks.Webhook"]:
    """One for each line, so that an old secret and a new one can overlap."""
    from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

    try:
        return [Webhook(secret) for secret in _read(secret_file, "secret").split() or [""]]
    except (ValueError, EmptyWebhookSecretError):
        raise NotAccepted("Each line of the secret file must be whsec_ and then base64.") from None


def _read(path: Path, kind: str) -> str:
    try:
        return read_secret(path)
    except OSError as error:
        raise NotAccepted(f"The {kind} file cannot be read: {error.strerror}.") from None


def uses_inbox(settings: Settings, account: AccountConfig) -> bool:
    return account.delivery is UNSET and settings.delivery_url is None


def messages_on(settings: Settings, account: AccountConfig) -> bool:
    return (
        settings.network.chat_did is not None and account.limits_under(settings).messages != "off"
    )


def webhook_for(settings: Settings, account: AccountConfig) -> Webhook | LocalReceiver | None:
    if isinstance(account.delivery, Callback):
        return LocalReceiver(account.delivery)
    secret_file = settings.delivery_secret_file
    if isinstance(own := account.delivery, Receiver):
        return Webhook(own.url, None, Path(own.token_file), secret_file)
    if own is None or settings.delivery_url is None:
        return None
    return Webhook(
        settings.delivery_url, settings.delivery_token, settings.delivery_token_file, secret_file
    )


def check_delivery(settings: Settings, accounts: list[AccountConfig]) -> None:
    """Raises `SetupError` for an arrangement that could never deliver as it says."""
    with_own = [account.id for account in accounts if isinstance(account.delivery, Receiver)]
    if settings.delivery_url and with_own:
        raise SetupError(
            f"AT_MCP_DELIVERY_URL is set, and {with_own[0]} has a receiver of its own. "
            "Use one receiver for all accounts, or one for each."
        )
    if (settings.delivery_url or with_own) and not (settings.notifications or settings.jetstream):
        receiver = "AT_MCP_DELIVERY_URL is set" if not with_own else f"{with_own[0]} has a receiver"
        raise SetupError(
            f"{receiver}, but nothing collects events for it (delivery_bridge_unready). "
            "Set AT_MCP_NOTIFICATIONS=1 or AT_MCP_JETSTREAM=1."
        )
    if settings.delivery_secret_file is not None:
        try:
            signers(settings.delivery_secret_file)
        except NotAccepted as problem:
            raise SetupError(f"AT_MCP_DELIVERY_SECRET_FILE: {problem}") from None


class Lane(Service):
    """
    The service that delivers one account's events in order, and retries with backoff.

    An idle lane has no timer. It needs no session, so it delivers while a login fails. `emptied` is
    called when it has nothing left. `problem` is a failure that is not the receiver's.
    """

    name = "lane"
    _queue = Queue.all
    _log = Logger()

    def __init__(
        self,
        identity: IdentityService,
        outbox: Outbox,
        webhook: Webhook | LocalReceiver,
        emptied: Callable[[], object],
    ) -> None:
        self.problem: str | None = None
        self._emptied = emptied
        self._account = identity.account
        self._identity = identity
        self._runtime = identity.runtime
        self._outbox = outbox
        self._webhook = webhook
        self._backoff = Backoff(self._runtime.clock, self._attempt)
        self._posting: Deadline | None = None
        # Accepted by the receiver, and not yet removed from the outbox.
        self._accepted: list[str] = []
        self._attempting = self._woken = self._hurried = False
        self._last_complaint: str | None = None

    def startService(self) -> None:
        super().startService()
        self.wake()

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        stopped = self._backoff.stop()
        if self._posting is not None:
            self._posting.abort()
        return stopped

    def wake(self) -> None:
        """There is a new event. It does not shorten the pause after a failure."""
        self._woken = True
        if self.running and not self._backoff.running:
            self._backoff.start()

    def retry(self) -> None:
        """Try now, or as soon as the attempt in flight has failed."""
        if self._attempting:
            self._hurried = True
        else:
            self._backoff.stop()
        self.wake()

    async def _attempt(self) -> float | None:
        self._attempting = True
        try:
            drained = await self._drain()
            self.problem = None
            return None if drained else 0
        except StateUnavailable as problem:
            self.problem = problem.reason
            self._complain(problem.reason)
        except Exception:
            self._log.failure("Delivery for {name} failed unexpectedly.", name=self._account.id)
            self.problem = "Delivery failed unexpectedly; the log has the cause."
        finally:
            self._attempting = False
        return 0

    async def _drain(self) -> bool:
        """False if an event was not accepted, or is withheld."""
        while self.running or self._accepted:
            self._woken = self._hurried = False
            events, _ = await self._outbox.take(self._account.did, 1, self._accepted, [self._queue])
            delivered, self._accepted = bool(self._accepted), []
            if delivered and not events:
                self._emptied()
            if not self.running or not (events or self._woken):
                break
            if events and (self._identity.restored or not self._open):
                # Nothing says when a limit changes, so it looks again after a pause.
                return False
            if events and not self._chosen(events[0]):
                self._accepted = [events[0].id]
            elif events and not await self._deliver(events[0]) and not self._hurried:
                return False
        return True

    @property
    def _open(self) -> bool:
        return True

    def _chosen(self, event: StoredEvent) -> bool:
        """The stream's event has one kind, and may have several reasons."""
        chosen = self._account.events
        if event.kind in chosen or event.kind not in KINDS:
            return True
        return any(reason in chosen for reason in json.loads(event.body).get("reasons", ()))

    async def _deliver(self, event: StoredEvent) -> bool:
        clock = self._runtime.clock
        self._posting = Deadline.after(clock, self._webhook.seconds)
        try:
            await self._posting.bound(
                self._webhook.post(self._runtime.http, event.id, event.body, clock.seconds())
            )
        except NotAccepted as refusal:
            reason = str(refusal)
        except OutOfTime:
            reason = f"The receiver did not answer within {self._webhook.seconds} seconds."
        else:
            self._accepted, self._last_complaint, self.problem = [event.id], None, None
            self._backoff.reset()
            return True
        if self.running:
            self._complain(reason)
            await self._outbox.failed(self._account.did, event.id, reason, clock.seconds())
        return False

    def _complain(self, reason: str) -> None:
        if reason != self._last_complaint:
            self._last_complaint = reason
            self._log.warn("Delivery for {name} stalled. {why}", name=self._account.id, why=reason)


class MessageLane(Lane):
    """Messages go apart, so that a receiver that refuses them still gets the rest."""

    name = "message lane"
    _queue = Queue.messages

    @property
    def _open(self) -> bool:
        return messages_on(self._runtime.settings, self._identity.account)
