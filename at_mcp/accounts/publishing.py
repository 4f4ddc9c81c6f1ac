"""
Idempotent publishing: a post is made at most once, however often its call is retried.

A commit's entry in the journal goes through these states:

    (none)    -> in doubt   saved with its quota, just before the first sending
    in doubt  -> (none)     if that sending is refused
    in doubt  -> landed     on success, when a key is read back, or before `delete_post`
    in doubt  -> in doubt   when a repeat finds no key, sends it again and learns nothing
    landed    -> answered   once the receipt has left
    answered  -> landed     when a repeat cannot read it back, and its caller is told to try again
    any       -> (none)     `KEY_LIFETIME` after it was last touched

An entry may name an inbox's event, which is acknowledged in the transaction that lands it. The
inbox reads back such an entry in doubt before it offers that event again.

A call repeats an entry that has its idempotency key. It also repeats one with its own grant and
fingerprint, if that is unanswered and was touched within `DOUBT_LIFETIME`, or was answered only
after this call arrived; but not if the two have different keys.

A commit's keys and records are journalled before it is sent. A PDS will not create a key
twice, so sending the very same commit again is harmless, and reading its keys back settles
whether it landed. Nothing here sends again unless the caller repeats its call.
"""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress

from attrs import define, evolve, field, frozen

from at_mcp.accounts.repository import Repository
from at_mcp.accounts.runtime import CALL_SECONDS
from at_mcp.accounts.writing import OutcomeUnknown, WriteCall, needing_quota
from at_mcp.errors import CallError, Code
from at_mcp.protocol.records import Record, Write
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.store.database import StateUnavailable, Work
from at_mcp.store.journal import (
    DOUBT_LIFETIME,
    KEY_LIFETIME,
    Intent,
    Journal,
    JournalEntry,
    first_sending,
    sending_again,
)
from at_mcp.util.deferreds import gather
from at_mcp.xrpc.client import Blob

MAX_KEY_BYTES = 512
READ_BACK_SECONDS = 3
# A publish that could not be given this long to be answered is not started.
SEND_SECONDS = 1


@frozen
class Commit:
    """
    The writes of one publishing call: posts, and their thread and post gates.

    `notes` is whatever else the receipt will need. `blobs` are those that a resend must upload
    again, and could not make from its arguments.
    """

    writes: list[Write]
    notes: Json = field(factory=dict)
    blobs: list[Blob] = field(factory=list)

    def contents(self) -> Json:
        contents = {"records": [[it.uri, it.value] for it in self.writes], "notes": self.notes}
        if self.blobs:
            contents["blobs"] = [[b64encode(it.data).decode(), it.mime_type] for it in self.blobs]
        return contents

    @classmethod
    def of(cls, entry: JournalEntry) -> "Commit":
        contents = entry.contents
        blobs = [Blob(b64decode(data), mime_type) for data, mime_type in contents.get("blobs", ())]
        return cls([Write(*each) for each in contents["records"]], contents["notes"], blobs)


@frozen
class Published:
    """A commit that has landed: its records, and the notes that were journalled with it."""

    records: list[Record]
    notes: Json
    # Whether an earlier call made it, and if so which of its records have since gone.
    unchanged: bool = False
    gone: frozenset[str] = frozenset()
    acknowledged: bool = False


async def publish(
    call: WriteCall,
    fingerprint: str,
    key: str | None,
    compose: Callable[[], Awaitable[Commit]],
    upload_again: Callable[[], Awaitable[object]],
    acknowledges: str | None = None,
) -> Published:
    """
    Send the commit that `compose` makes, unless this call repeats an earlier one.

    `fingerprint` is a digest of all that the caller asked to publish. `acknowledges` is the id of
    an inbox's event.
    """
    journal = Journal(call.runtime.database)
    async with sole_attempt(call, intent_of(call, fingerprint, key, acknowledges)) as intent:
        with needing_quota():
            earlier = await journal.earlier(intent, call.now())
        check_key(earlier, fingerprint)
        if earlier is None:
            call.check_pause()
            attempt = _Attempt(call, journal, intent, await compose())
            published = await attempt.first()
        else:
            attempt = _Attempt(call, journal, intent, Commit.of(earlier), earlier.id)
            published = await attempt.repeat(earlier, upload_again)
    call.after_answer(attempt.answered)
    return published


@asynccontextmanager
async def sole_attempt(call: WriteCall, intent: Intent) -> AsyncIterator[Intent]:
    """Wait for the calls that this one may repeat, and hold off those that may repeat it."""
    locks = call.identity.publishing_locks
    async with (
        nullcontext() if intent.key is None else locks.hold(call.deadline, intent.key),
        locks.hold(call.deadline, (intent.grant_id, intent.fingerprint)),
    ):
        if round(intent.arrived_at - call.now(), 3) > 0:
            # The clock went back as it waited, so a duplicate's receipt would seem to precede it.
            intent = evolve(intent, arrived_at=call.now() - CALL_SECONDS)
        yield intent


async def check_pause_unless_repeating(call: WriteCall, key: str | None) -> None:
    """
    Refuse a paused call at once, unless the journal holds a commit that it may repeat.

    Its fingerprint would tell, but that can take a look-up of the handles in its arguments.
    """
    if call.paused:
        with needing_quota():
            if await Journal(call.runtime.database).may_repeat(
                intent_of(call, "", key), call.now()
            ):
                return
        call.check_pause()


def intent_of(
    call: WriteCall, fingerprint: str, key: str | None, acknowledges: str | None = None
) -> Intent:
    arrived_at = call.deadline.at - CALL_SECONDS
    return Intent(call.did, call.caller.grant.id, key, fingerprint, arrived_at, acknowledges)


def check_key(earlier: JournalEntry | None, fingerprint: str) -> None:
    if earlier is not None and earlier.fingerprint != fingerprint:
        raise CallError(
            Code.idempotency_key_reused,
            "This idempotency_key was used in the last day with other arguments.",
            argument="idempotency_key",
        )


@define
class _Attempt:
    """
    One call's attempt to publish a commit at most once, as its first sending or as a retry.

    It is the write's `Journalled`, and so learns its entry's id just before the commit is sent.
    """

    _call: WriteCall
    _journal: Journal
    _intent: Intent
    _commit: Commit
    entry: int | None = None
    _found: dict[str, Record] = field(factory=dict, init=False)

    async def first(self) -> Published:
        if len(self._posts) > 1:
            # Learning that the account is away must not cost a whole thread's quota.
            await self._call.identity.session.confirm_presence(self._call.deadline)
        async with self._call.turn(READ_BACK_SECONDS + SEND_SECONDS):
            try:
                await self._send()
            except OutcomeUnknown as doubt:
                if not await self._arrived():
                    raise await self._unknown(doubt) from None
            except CallError:
                if self.entry is not None:
                    with suppress(StateUnavailable):
                        await self._journal.refused(self.entry)
                raise
            return await self._landed()

    async def repeat(
        self, earlier: JournalEntry, upload_again: Callable[[], Awaitable[object]]
    ) -> Published:
        try:
            if event := self._intent.acknowledges:
                with suppress(StateUnavailable):
                    await self._journal.will_acknowledge(earlier.id, event)
            if published := await self._read_back(earlier):
                return published
            self._call.check_pause()
            await self._call.check_conduct(self._commit.writes)
            await upload_again()
            await gather(map(self._call.upload, self._commit.blobs))
            async with self._call.turn(READ_BACK_SECONDS + SEND_SECONDS):
                # `delete_post` may have had its turn since we looked.
                earlier = await self._journal.get(earlier.id) or earlier
                if earlier.landed and (published := await self._read_back(earlier)):
                    return published
                return await self._resend()
        except CallError as problem:
            raise await self._unknown(problem) from None

    def to_save(self) -> Work[int]:
        if self.entry is not None:
            return sending_again(self.entry, self._call.now())
        uris = [write.uri for write in self._commit.writes]
        return first_sending(self._intent, self._commit.contents(), uris, self._call.now())

    def saved(self, entry: int) -> None:
        self.entry = entry

    async def answered(self) -> None:
        assert self.entry is not None
        await self._journal.answered(self.entry, self._call.now())

    @property
    def _posts(self) -> list[str]:
        collection = self._call.network.nsid("feed.post")
        uris = [write.uri for write in self._commit.writes]
        return [uri for uri in uris if AtUri.parse(uri).collection == collection]

    async def _resend(self) -> Published:
        try:
            await self._send()
        except CallError:
            # A key that exists is refused like any other fault, so look before saying more.
            if not await self._arrived():
                raise
        return await self._landed()

    async def _send(self) -> None:
        repository, writes = Repository(self._call), self._commit.writes
        if len(writes) == 1:
            made = [await repository.create(writes[0], self, READ_BACK_SECONDS)]
        else:
            made = await repository.apply(writes, self, READ_BACK_SECONDS)
        self._found = {record.uri: record for record in made}

    async def _missing(self, uris: list[str]) -> frozenset[str]:
        found = await gather(map(Repository(self._call).get, uris))
        self._found = {uri: each for uri, each in zip(uris, found, strict=True) if each}
        return frozenset(uris - self._found.keys())

    async def _arrived(self) -> bool:
        """A commit is all or nothing, so one record of it is proof. Absence proves nothing."""
        try:
            return not await self._missing(self._posts[:1])
        except CallError:
            return False

    async def _read_back(self, earlier: JournalEntry) -> Published | None:
        missing = await self._missing([write.uri for write in self._commit.writes])
        if earlier.landed or len(missing) < len(self._commit.writes):
            return await self._landed(unchanged=True, gone=missing)
        return None

    async def _landed(
        self, unchanged: bool = False, gone: frozenset[str] = frozenset()
    ) -> Published:
        assert self.entry is not None
        acknowledged = False
        # The post exists, and its receipt goes out even if the disk is full.
        with suppress(StateUnavailable):
            acknowledged = await self._journal.landed(self.entry, self._call.now())
        records = [self._found.get(each.uri) or each.record for each in self._commit.writes]
        return Published(records, self._commit.notes, unchanged, gone, acknowledged)

    async def _unknown(self, cause: CallError) -> CallError:
        assert self.entry is not None
        cause = cause.cause if isinstance(cause, OutcomeUnknown) else cause
        # A quota or a rate limit can put the repeat off for longer than a doubt is kept.
        # So can the operator, with no known end.
        held = cause.code in (Code.account_paused, Code.limit_refused)
        repeat_at = self._call.now() + cause.details.get("retry_after", KEY_LIFETIME if held else 0)
        with suppress(StateUnavailable):
            await self._journal.still_in_doubt(self.entry, repeat_at)
        details = {name: cause.details.get(name) for name in ("retry_after", "resets_at", "limit")}
        details["uri"] = self._posts[0]
        if held or cause.code is Code.write_quota_exhausted:
            when = "Once it is allowed" if held else "After the reset"
            advice = f"The first call may yet land. {when}, repeat this very call."
            return CallError(cause.code, cause.reason, advice=advice, outcome="unknown", **details)
        minutes = DOUBT_LIFETIME // 60
        how = "with the same idempotency_key" if self._intent.key else f"within {minutes} minutes"
        advice = f"Repeating this very call {how} is safe: it will not post twice."
        return OutcomeUnknown(cause, advice=advice, **details)
