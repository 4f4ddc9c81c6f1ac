"""
The account's relations (like, repost, follow and block records): finding, making and undoing one.

The AppView lags the account's repository, so what it says is a lead and never proof.

An account may have a hundred thousand, and its PDS cannot search them. So the AppView is
asked for the old one, and the newest are read for any that the AppView has yet to see.
"""

from math import inf

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import OutcomeUnknown, WriteCall
from at_mcp.errors import Code, UpstreamError
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Record, Write, new_record
from at_mcp.protocol.syntax import AtUri, Json, is_at_uri, is_did
from at_mcp.tools.shared.editing import require_own
from at_mcp.util.deferreds import OutOfTime, gather

_PATIENCE_SECONDS = 5
_SEARCHED_BEFORE_MAKING = 100
_SEARCHED_FOR_DUPLICATES = 1000


@frozen
class ViewerState:
    """
    This account's viewer state towards a record or another account, as the AppView has it.

    `viewer` is the view's own field of that name: `like`, `following`, `muted` and so on.
    """

    cid: str | None
    viewer: Json

    @property
    def blocked(self) -> bool:
        """Of an account: whether either blocks the other."""
        return bool(self.viewer.get("blocking") or self.viewer.get("blockedBy"))


async def viewer_state(call: Call, subject: str) -> ViewerState | None:
    """Towards a DID or a record. None if the AppView shows no such thing."""
    match await _views(call, subject):
        case [dict(view), *_]:
            cid, viewer = view.get("cid"), view.get("viewer")
            return ViewerState(
                cid if isinstance(cid, str) else None, viewer if isinstance(viewer, dict) else {}
            )
    return None


async def viewer_state_if_known(call: Call, subject: str) -> ViewerState | None:
    """For a write that needs no AppView, and so should neither fail nor stall with it."""
    try:
        return await call.deadline.within(_PATIENCE_SECONDS, viewer_state(call, subject))
    except (UpstreamError, OutOfTime):
        return None


async def _views(call: Call, subject: str) -> object:
    if subject.startswith("did:"):
        return (await call.query(Method.appview("actor.getProfiles"), actors=[subject])).get(
            "profiles"
        )
    uri = AtUri.parse(subject)
    match call.network.local(uri.collection):
        case "feed.post":
            return (await call.query(Method.appview("feed.getPosts"), uris=[subject])).get("posts")
        case "feed.generator":
            return (
                await call.query(Method.appview("feed.getFeedGenerators"), feeds=[subject])
            ).get("feeds")
        case "labeler.service":
            return (
                await call.query(Method.appview("labeler.getServices"), dids=[uri.authority])
            ).get("views")
        case "graph.list":
            return [
                (await call.query(Method.appview("graph.getList"), list=subject, limit=1)).get(
                    "list"
                )
            ]
    return None


@frozen
class Undone:
    """
    The relations that an undo deleted.

    `subject` is None when the call named a record that is gone.
    """

    subject: str | None
    deleted: list[str]
    viewer_state: ViewerState | None


@frozen
class Relations:
    """
    The account's relations of one kind, such as its likes.

    New ones go in the first of `collections`. `lead` is the field of a viewer state that names one.
    """

    call: WriteCall
    collections: tuple[str, ...]
    lead: str

    async def existing(self, subject: str, seen: ViewerState | None) -> Record | None:
        return next(iter(await self._find(subject, seen, _SEARCHED_BEFORE_MAKING)), None)

    async def make(self, subject: object) -> Record:
        repository, collection = Repository(self.call), self.collections[0]
        record = new_record(collection, self.call.now(), subject=subject)
        write = Write(repository.uri(collection), record)
        try:
            return await repository.create(write)
        except OutcomeUnknown as doubt:
            advice = "Repeating this call is safe: it looks for the record first."
            raise OutcomeUnknown(doubt.cause, advice=advice, uri=write.uri) from None

    def is_relation(self, uri: str) -> bool:
        return uri.startswith("at://") and AtUri.parse(uri).collection in self.collections

    async def undo(self, target: str) -> Undone:
        """Delete every relation to one subject. `target` is that subject, or one of them."""
        if by_record := self.is_relation(target):
            require_own(self.call, "uri", target, Code.wrong_record_kind)
        repository, subject, seen = Repository(self.call), None if by_record else target, None

        async def find() -> list[str]:
            nonlocal subject, seen
            found = []
            if by_record and (relation := await repository.get(target)):
                found, subject = [relation], subject_of(relation)
            if subject is not None:
                seen = await viewer_state_if_known(self.call, subject)
                found += await self._find(subject, seen, _SEARCHED_FOR_DUPLICATES)
                if not found and not _gives_leads(seen):
                    found = await self._find(subject, seen, inf)
            return list(dict.fromkeys(record.uri for record in found))

        deleted = await repository.delete_all(find)
        return Undone(subject, deleted, seen)

    async def _find(self, subject: str, seen: ViewerState | None, enough: float) -> list[Record]:
        repository = Repository(self.call)
        listed = await gather(repository.all(each, enough) for each in self.collections)
        records = {record.uri: record for each in listed for record in each}
        lead = seen.viewer.get(self.lead) if seen else None
        own = tuple(f"at://{self.call.did}/{each}/" for each in self.collections)
        unlisted = isinstance(lead, str) and lead.startswith(own) and lead not in records
        if unlisted and (record := await repository.get(str(lead))):
            records[record.uri] = record
        return [record for record in records.values() if subject_of(record) == subject]


def _gives_leads(seen: ViewerState | None) -> bool:
    """A deleted post has no view, and a view hides a follow while either blocks the other."""
    return seen is not None and not seen.blocked


def subject_of(record: Record) -> str | None:
    """The DID or AT URI that a record is about, if it names one."""
    match record.value.get("subject"):
        case str(subject) | {"uri": str(subject)} if is_did(subject) or is_at_uri(subject):
            return subject
    return None
