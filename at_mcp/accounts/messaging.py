"""
Sending a direct message at most once, and within the account's limits.

A message shares the journal with posts, and a repeat is known as `publishing.py` says, but for
`KEY_LIFETIME` while it is unanswered. The service takes no key, so a second sending is a second
message. An entry therefore holds how the conversation stood just before the sending, and a repeat
looks for the message among those since:

    (none)    -> in doubt   saved in the account's turn, just before the sending
    in doubt  -> (none)     if that sending is refused
    in doubt  -> landed     on success, or when the message is read back
    in doubt  -> (none)     if it had no key, and after `DOUBT_LIFETIME` the revision is the same
    landed    -> answered   once the receipt has left

Absence proves nothing, since deleting a message or leaving takes it from our copy without trace.
The journal holds a digest of a message's text, and never the text.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import ceil
from typing import Self
from uuid import uuid4

from attrs import asdict, define, evolve, field, frozen

from at_mcp.accounts.conversations import (
    Conversation,
    find_conversation,
    has_written,
    history,
    open_conversation,
    read_conversation,
    sender_of,
)
from at_mcp.accounts.message_access import check_message_access
from at_mcp.accounts.publishing import (
    READ_BACK_SECONDS,
    SEND_SECONDS,
    check_key,
    intent_of,
    sole_attempt,
)
from at_mcp.accounts.writing import Charge, OutcomeUnknown, WriteCall
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.social.fields import child, required, string
from at_mcp.store.database import StateUnavailable, Work
from at_mcp.store.journal import (
    DOUBT_LIFETIME,
    Intent,
    Journal,
    JournalEntry,
    first_sending,
    sending_again,
)
from at_mcp.store.threads import ThreadPost

_SEND = Method.chat("convo.sendMessage")
Compose = Callable[[], Awaitable[Json]]


@frozen
class Recipient:
    """An account by its DID, a conversation by its id, or both. A group has only an id."""

    actor: str | None
    conversation: str | None

    @property
    def name(self) -> str:
        """The same however the caller named it."""
        return self.actor or f"conversation:{self.conversation}"


@frozen
class Sent:
    """A message that has landed; or, from a dry run, one with no `id` that would be sent."""

    to: Recipient
    id: str | None = None
    sent_at: str | None = None
    # Whether an earlier call sent it.
    unchanged: bool = False
    # As this call composed it.
    message: Json | None = None
    warning: str | None = None


@frozen(kw_only=True)
class _Noted:
    """A message's entry. The journal keeps it across upgrades, and reads some of it by name."""

    conversation: str
    actor: str | None
    # The conversation's revision, and its last message, before the sending.
    rev: str
    last: str | None
    words: str
    post: str | None
    reply_to: str | None
    at: float
    keyed: bool
    id: str | None = None
    sent_at: str | None = None

    @property
    def settles_at(self) -> float:
        return self.at + DOUBT_LIFETIME

    def as_sent(self, view: Json) -> Self:
        return evolve(self, id=required(view, "id"), sent_at=string(view, "sentAt"))

    def sent(self, message: Json | None = None) -> Sent:
        to = Recipient(self.actor, self.conversation)
        return Sent(to, self.id, self.sent_at, unchanged=message is None, message=message)


async def recipient_of(call: WriteCall, conversation: str) -> Recipient:
    """The journal is asked first, so that a repeat does not depend on the service."""
    if known := await Journal(call.runtime.database).message_in(call.did, conversation):
        return Recipient(known.contents["actor"], conversation)
    found = await read_conversation(call, conversation)
    return Recipient(found.actor, found.id)


async def send(
    call: WriteCall, to: Recipient, asked: Json, key: str | None, compose: Compose
) -> Sent:
    """Send what `compose` makes of all that was `asked`, unless this call repeats another."""
    async with sole_attempt(call, intent_of(call, _fingerprint(to, asked), key)) as intent:
        journal = Journal(call.runtime.database)
        earlier = await journal.earlier(intent, call.now())
        check_key(earlier, intent.fingerprint)
        attempt = _Attempt(call, journal, intent)
        sent = await attempt.repeat(earlier) if earlier else None
        if sent is None:
            _check_allowed(call)
            sent = await attempt.first(to, await compose())
    call.after_answer(attempt.answered)
    return sent


async def rehearse(
    call: WriteCall, to: Recipient, asked: Json, key: str | None, compose: Compose
) -> Sent:
    """As `send`, and it refuses what that would. It creates no conversation, and saves nothing."""
    intent, journal = intent_of(call, _fingerprint(to, asked), key), Journal(call.runtime.database)
    earlier = await journal.peek(intent, call.now())
    check_key(earlier, intent.fingerprint)
    if earlier and (noted := await _Attempt(call, journal, intent).settle(earlier)):
        return noted.sent()
    _check_allowed(call)
    message = await compose()
    conversation, welcome, _ = await _approach(call, to)
    warning = None
    if conversation is None and not welcome:
        reason = "That account does not take messages from this one."
        raise CallError(Code.message_refused, reason)
    if not welcome:
        warning = "That account would not let this one start a conversation now, so it may refuse."
    if conversation and conversation.locked:
        raise CallError(Code.message_refused, "The conversation is locked.", refusal="locked")
    to = Recipient(to.actor, conversation.id if conversation else None)
    return Sent(to, message=message, warning=warning)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _fingerprint(to: Recipient, asked: Json) -> str:
    """It may never change, and an argument counts only in a call that uses it."""
    return _digest({"message_to": to.name} | {name: it for name, it in asked.items() if it})


def _words(message: Json) -> str:
    """The service may tidy the spacing."""
    return _digest("".join(message["text"].split()))


def _attached(message: Json) -> tuple[str | None, str | None]:
    """The post that it shares and the message that it answers, whether as sent or as read."""
    answered = child(message, "replyTo")
    post = string(child(child(message, "embed"), "record"), "uri")
    return post, string(answered, "messageId") or string(answered, "id")


def _check_allowed(call: WriteCall) -> None:
    call.check_pause()
    check_message_access(call)


async def _approach(call: WriteCall, to: Recipient) -> tuple[Conversation | None, bool, Charge]:
    """
    Refuse a message that the limits do not allow, and change nothing.

    Returns the conversation if there is one, whether a new one would be welcome, and the cost.
    """
    conversation: Conversation | None
    if to.conversation is not None:
        conversation, welcome = await read_conversation(call, to.conversation), True
    else:
        conversation, welcome = await find_conversation(call, to.name)
    may_start = call.limits.messages == "start"
    starts = not await has_written(call, conversation, counting_us=may_start)
    _check_allowed(call)
    if starts and not may_start:
        reason = "messages is set to reply, and nobody has written to this account there."
        advice = "Nothing was sent; wait until they write."
        raise CallError(Code.limit_refused, reason, advice=advice, limit="messages")
    cost = Counter(messages_sent=1, conversations_started=int(starts))
    charge = Charge(cost, ThreadPost(to.name, uuid4().hex, to.name))
    await call.rehearse_charge(_SEND, charge)
    return conversation, welcome, charge


@define
class _Attempt:
    """One call's attempt to send a message. It is the write's `Journalled`."""

    _call: WriteCall
    _journal: Journal
    _intent: Intent
    _entry: int | None = field(default=None, init=False)
    _noted: _Noted = field(init=False)

    async def first(self, to: Recipient, message: Json) -> Sent:
        call = self._call
        async with call.turn(READ_BACK_SECONDS + SEND_SECONDS):
            _check_allowed(call)
            conversation, _, charge = await _approach(call, to)
            conversation = conversation or await open_conversation(call, to.name)
            post, reply_to = _attached(message)
            self._noted = _Noted(
                conversation=conversation.id,
                actor=to.actor,
                rev=conversation.rev,
                last=string(conversation.last, "id"),
                words=_words(message),
                post=post,
                reply_to=reply_to,
                at=call.now(),
                keyed=self._intent.key is not None,
            )
            try:
                noted = await self._send(message, charge)
            except OutcomeUnknown as doubt:
                noted = await self._after(doubt)
            except CallError:
                if self._entry is not None:
                    with suppress(StateUnavailable):
                        await self._journal.refused(self._entry)
                raise
            await self._landed(noted)
        return noted.sent(message)

    async def repeat(self, earlier: JournalEntry) -> Sent | None:
        """None if the earlier message never arrived, and is forgotten."""
        try:
            if noted := await self.settle(earlier):
                await self._landed(noted)
                return noted.sent()
        except CallError:
            with suppress(StateUnavailable):
                await self._journal.still_in_doubt(earlier.id, self._call.now())
            raise
        await self._journal.refused(earlier.id)
        self._entry = None
        return None

    async def settle(self, earlier: JournalEntry) -> _Noted | None:
        """The message if it arrived, or None if it may be sent afresh. A doubt is raised."""
        call = self._call
        self._entry, self._noted = earlier.id, _Noted(**earlier.contents)
        if earlier.landed:
            return self._noted
        # Only a reading that begins after this could not be overtaken by the message.
        overdue = call.now() >= self._noted.settles_at
        try:
            # In turn, so that another call's message of the same words is journalled as its own.
            async with call.turn():
                if noted := await self._read_back():
                    return noted
                if overdue and not self._noted.keyed:
                    conversation = await read_conversation(call, self._noted.conversation)
                    if conversation.rev == self._noted.rev:
                        return None
        except CallError as problem:
            raise self._unknown(problem, read=problem.code is Code.not_found) from None
        raise self._unknown(CallError(Code.not_found, "It was not found there."), read=True)

    def to_save(self) -> Work[int]:
        if self._entry is not None:
            # The PDS refused the token, and so passed nothing on.
            return sending_again(self._entry, self._call.now())
        return first_sending(self._intent, asdict(self._noted), [], self._call.now())

    def saved(self, entry: int) -> None:
        self._entry = entry

    async def answered(self) -> None:
        assert self._entry is not None
        await self._journal.answered(self._entry, self._call.now())

    async def _send(self, message: Json, charge: Charge) -> _Noted:
        _check_allowed(self._call)
        body = {"convoId": self._noted.conversation, "message": message}
        view = await self._call.procedure(
            _SEND, body, journalled=self, spare=READ_BACK_SECONDS, charge=charge
        )
        try:
            return self._noted.as_sent(view)
        except Unreadable as problem:
            raise OutcomeUnknown(problem) from None

    async def _after(self, doubt: OutcomeUnknown) -> _Noted:
        with suppress(CallError):
            if noted := await self._read_back():
                return noted
        raise self._unknown(doubt.cause) from None

    async def _read_back(self) -> _Noted | None:
        call, noted = self._call, self._noted
        taken = await self._journal.messages_landed(call.did, noted.conversation)
        async for view in history(call, noted.conversation):
            # A reaction may raise an old message's revision, so the last message is a bound too.
            if required(view, "id") == noted.last or required(view, "rev") <= noted.rev:
                break
            if (
                sender_of(view) == call.did
                and view["id"] not in taken
                and string(view, "text") is not None
                and _words(view) == noted.words
                and _attached(view) == (noted.post, noted.reply_to)
            ):
                return noted.as_sent(view)
        return None

    async def _landed(self, noted: _Noted) -> None:
        assert self._entry is not None
        # The message exists, and its receipt goes out even if the disk is full.
        with suppress(StateUnavailable):
            await self._journal.landed(self._entry, self._call.now(), asdict(noted))

    def _unknown(self, cause: CallError, read: bool = False) -> OutcomeUnknown:
        noted = self._noted
        advice = "Repeating this very call is safe: it looks for the message first."
        # A first key would only be taken for this message's own.
        afresh = "change its text" if self._intent.key is None else "use a new idempotency_key"
        if (left := ceil(noted.settles_at - self._call.now())) > 0:
            then = afresh if noted.keyed else "a repeat sends it, if nothing there has changed"
            advice += f" If it is still missing at {format_time(noted.settles_at)}, {then}."
        elif read:
            advice = (
                "It will not arrive now, but may have been delivered and then deleted from your "
                f"copy. Look with get_messages; to send it afresh, {afresh}."
            )
        return OutcomeUnknown(
            cause,
            advice=advice,
            conversation=noted.conversation,
            in_doubt_until=format_time(noted.settles_at) if left > 0 else None,
            retry_after=cause.details.get("retry_after"),
        )
