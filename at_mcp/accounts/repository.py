"""Records: reading anyone's, and changing the account's own over the version that was read."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from itertools import zip_longest
from math import inf
from typing import Generic, TypeVar

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import Journalled, WriteCall
from at_mcp.errors import CallError, Code, Refused, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import Record, Write
from at_mcp.protocol.syntax import AtUri, Json

CallT = TypeVar("CallT", bound=Call, covariant=True)
MAX_WRITES_PER_COMMIT = 200
_RECORDS_PER_PAGE = 100
_LIST_RECORDS = Method.pds("com.atproto.repo.listRecords")


@frozen
class Edit:
    """One record before an edit and after it. None means that there was none, or is none."""

    before: Record | None
    after: Record | None

    @property
    def unchanged(self) -> bool:
        return self.before is self.after


@frozen
class Repository(Generic[CallT]):
    """
    The account's repository, which only a `WriteCall` can change. Collections are full NSIDs.

    Others' records come through our PDS, never from theirs.
    """

    call: CallT

    def uri(self, collection: str, key: str | None = None) -> str:
        """Where one of the account's records is; with no `key`, where a new one will be."""
        key = key or self.call.identity.keys.next(self.call.now())
        return str(AtUri(self.call.did, collection, key))

    async def get(self, uri: str) -> Record | None:
        try:
            answer = await self.call.query(
                Method.pds("com.atproto.repo.getRecord", may_relay=True), **_address(uri)
            )
        except Refused as refusal:
            if refusal.name == "RecordNotFound":
                return None
            raise
        return self._read(answer)

    async def all(self, collection: str, enough: float = inf) -> list[Record]:
        """The account's records in `collection`, newest first. It stops once it has `enough`."""
        records: list[Record] = []
        pages = self.call.pages(
            _LIST_RECORDS,
            repo=self.call.did,
            collection=collection,
            limit=_RECORDS_PER_PAGE,
        )
        async for page in pages:
            records += map(self._read, page.get("records") or ())
            if len(records) >= enough:
                break
        return records

    async def page(self, collection: str, cursor: str | None) -> tuple[list[Record], str | None]:
        """One page of those records, and the cursor of the next."""
        answer = await self.call.query(
            _LIST_RECORDS,
            repo=self.call.did,
            collection=collection,
            limit=_RECORDS_PER_PAGE,
            cursor=cursor or None,
        )
        if not isinstance(records := answer.get("records"), list):
            raise Unreadable
        following = answer.get("cursor")
        goes_on = isinstance(following, str) and following not in ("", cursor)
        return list(map(self._read, records)), following if goes_on else None

    async def create(
        self: "Repository[WriteCall]",
        write: Write,
        journalled: Journalled | None = None,
        spare: float = 0,
    ) -> Record:
        answer = await self.call.procedure(
            Method.pds("com.atproto.repo.createRecord"),
            {**_address(write.uri), "record": write.value},
            journalled=journalled,
            spare=spare,
        )
        return _made(write, answer)

    async def delete(self: "Repository[WriteCall]", uri: str) -> bool:
        """Succeeds whether or not the record is there. True if the PDS says that it was."""
        answer = await self.call.procedure(
            Method.pds("com.atproto.repo.deleteRecord"), _address(uri)
        )
        return bool(answer.get("commit"))

    async def apply(
        self: "Repository[WriteCall]",
        writes: list[Write],
        journalled: Journalled | None = None,
        spare: float = 0,
    ) -> list[Record]:
        """One commit: all of `writes` or none. Returns the records that it leaves."""
        answer = await self.call.procedure(
            Method.pds("com.atproto.repo.applyWrites"),
            self._commit(writes),
            journalled=journalled,
            spare=spare,
        )
        results = answer.get("results")
        told = zip_longest(writes, results[: len(writes)] if isinstance(results, list) else [])
        return [_made(write, result) for write, result in told if write.value is not None]

    async def edit(
        self: "Repository[WriteCall]", uri: str, change: Callable[[Json | None], Json | None]
    ) -> Edit:
        """
        Write what `change` makes of a copy of one record, unless it changed meanwhile.

        None stands for no record, on both sides. If nothing differs, nothing is written.
        """
        async with self.call.turn():
            before = await self.get(uri)
            old = before.value if before else None
            new = change(deepcopy(old))
            return Edit(before, before) if new == old else await self.swap(uri, before, new)

    async def swap(
        self: "Repository[WriteCall]", uri: str, before: Record | None, new: Json | None
    ) -> Edit:
        """Write `new` over exactly the version `before`."""
        body = {**_address(uri), "swapRecord": before.cid if before else None}
        if new is None:
            await self._swap("deleteRecord", body)
            return Edit(before, None)
        answer = await self._swap("putRecord", body | {"record": new})
        return Edit(before, Record(uri, str(answer.get("cid")), new))

    async def transact(
        self: "Repository[WriteCall]", plan: Callable[[], Awaitable[list[Write]]]
    ) -> list[Write]:
        """Commit the writes that `plan` decides on, unless the repository moved as it read."""
        async with self.call.turn():
            head = await self._head()
            if writes := await plan():
                await self._commit_over(head, writes)
            return writes

    async def delete_all(
        self: "Repository[WriteCall]", find: Callable[[], Awaitable[list[str]]]
    ) -> list[str]:
        """
        As `transact`, for the records that `find` names, in as many commits as they need.

        They go in order, so name last the record by which a second call would find the rest.
        """
        async with self.call.turn():
            head: str | None = await self._head()
            uris = await find()
            writes = [Write(uri, None) for uri in uris]
            for done in range(0, len(uris), MAX_WRITES_PER_COMMIT):
                batch = writes[done : done + MAX_WRITES_PER_COMMIT]
                try:
                    # The first commit spends for all, so that no budget stops it half way.
                    with self.call.counted_as([] if done else writes):
                        head = await self._commit_over(head or await self._head(), batch)
                except CallError as problem:
                    if not done:
                        raise
                    raise CallError(
                        Code.partially_written,
                        f"{done} of {len(uris)} records were deleted, and then it stopped. "
                        f"{problem.reason}",
                        retry_after=problem.details.get("retry_after"),
                        deleted=uris[:done],
                    ) from None
            return uris

    def _read(self, answer: object) -> Record:
        record = _record(answer)
        if isinstance(self.call, WriteCall):
            self.call.trail.saw(record)
        return record

    async def _head(self) -> str:
        answer = await self.call.query(
            Method.pds("com.atproto.sync.getLatestCommit"), did=self.call.did
        )
        if not isinstance(cid := answer.get("cid"), str):
            raise Unreadable
        return cid

    async def _commit_over(
        self: "Repository[WriteCall]", head: str, writes: list[Write]
    ) -> str | None:
        """Returns the new head, which a PDS need not say."""
        match await self._swap("applyWrites", self._commit(writes) | {"swapCommit": head}):
            case {"commit": {"cid": str(cid)}}:
                return cid
        return None

    def _commit(self, writes: list[Write]) -> Json:
        return {"repo": self.call.did, "writes": [write.operation() for write in writes]}

    async def _swap(self: "Repository[WriteCall]", method: str, body: Json) -> Json:
        try:
            return await self.call.procedure(Method.pds(f"com.atproto.repo.{method}"), body)
        except Refused as refusal:
            if refusal.name == "InvalidSwap":
                reason = "Another client changed the account's records while this call read them."
                raise CallError(Code.changed_meanwhile, reason) from None
            raise


def _address(uri: str) -> Json:
    parts = AtUri.parse(uri)
    return {"repo": parts.authority, "collection": parts.collection, "rkey": parts.key}


def _made(write: Write, result: object) -> Record:
    match result, write.value:
        case {"cid": str(cid)}, dict(value):
            return Record(write.uri, cid, value)
    return write.record


def _record(answer: object) -> Record:
    match answer:
        case {"uri": str(uri), "cid": str(cid), "value": dict(value)}:
            return Record(uri, cid, value)
    raise Unreadable("The service's answer holds no record.")
