"""
Likes, reposts, follows and blocks: records of which an account should have one a subject.

An account may have a hundred thousand, and its PDS cannot search them. So the AppView is
asked for the old one, and the newest are read for any that the AppView has yet to see.
"""

from collections.abc import Awaitable, Callable
from math import inf

from attrs import frozen

from at_mcp.accounts.call import Call, OutcomeUnknown
from at_mcp.accounts.repository import Repository
from at_mcp.errors import Code
from at_mcp.records.writes import Record, Write, new_record
from at_mcp.syntax import AtUri, is_at_uri, is_did
from at_mcp.tools.writing.editing import require_own
from at_mcp.tools.writing.standing import Standing, standing_if_known
from at_mcp.waiting import gather

_SEARCHED_BEFORE_MAKING = 100
_SEARCHED_FOR_DUPLICATES = 1000


@frozen
class Undone:
    """`subject` is None when the call named a record that is gone."""

    subject: str | None
    deleted: list[str]
    standing: Standing | None


@frozen
class Marks:
    """One kind of mark. New ones go in the first of `collections`; `lead` is its viewer field."""

    call: Call
    collections: tuple[str, ...]
    lead: str

    async def existing(self, subject: str, seen: Standing | None) -> Record | None:
        return next(iter(await self._find(subject, seen, _SEARCHED_BEFORE_MAKING)), None)

    async def make(
        self, subject: object, create: Callable[[Write], Awaitable[Record]] | None = None
    ) -> Record:
        repository, collection = Repository(self.call), self.collections[0]
        record = new_record(collection, self.call.now(), subject=subject)
        write = Write(repository.uri(collection), record)
        try:
            return await (create or repository.create)(write)
        except OutcomeUnknown as doubt:
            advice = "Repeating this call is safe: it looks for the record first."
            raise OutcomeUnknown(doubt.cause, advice=advice, uri=write.uri) from None

    def is_mark(self, uri: str) -> bool:
        return uri.startswith("at://") and AtUri.parse(uri).collection in self.collections

    async def undo(self, target: str) -> Undone:
        """Delete every mark on one subject. `target` is that subject, or one of the marks."""
        if by_mark := self.is_mark(target):
            require_own(self.call, "uri", target, Code.wrong_record_kind)
        repository, subject, seen = Repository(self.call), None if by_mark else target, None

        async def find() -> list[str]:
            nonlocal subject, seen
            found = []
            if by_mark and (mark := await repository.get(target)):
                found, subject = [mark], subject_of(mark)
            if subject is not None:
                seen = await standing_if_known(self.call, subject)
                found += await self._find(subject, seen, _SEARCHED_FOR_DUPLICATES)
                if not found and not _gives_leads(seen):
                    found = await self._find(subject, seen, inf)
            return list(dict.fromkeys(record.uri for record in found))

        deleted = await repository.delete_all(find)
        return Undone(subject, deleted, seen)

    async def _find(self, subject: str, seen: Standing | None, enough: float) -> list[Record]:
        repository = Repository(self.call)
        listed = await gather(repository.all(each, enough) for each in self.collections)
        records = {record.uri: record for each in listed for record in each}
        lead = seen.viewer.get(self.lead) if seen else None
        own = tuple(f"at://{self.call.did}/{each}/" for each in self.collections)
        unread = isinstance(lead, str) and lead.startswith(own) and lead not in records
        if unread and (record := await repository.get(str(lead))):
            records[record.uri] = record
        return [record for record in records.values() if subject_of(record) == subject]


def _gives_leads(seen: Standing | None) -> bool:
    """A deleted post has no view, and a view hides a follow while either blocks the other."""
    return seen is not None and not seen.blocked


def subject_of(record: Record) -> str | None:
    """The DID or AT URI that a record is about, if it names one."""
    match record.value.get("subject"):
        case str(subject) | {"uri": str(subject)} if is_did(subject) or is_at_uri(subject):
            return subject
    return None
