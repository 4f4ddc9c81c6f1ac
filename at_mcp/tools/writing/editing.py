"""Steps shared by the tools that change the account's own records."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError, Code, Refused, invalid
from at_mcp.records.writes import Record, Write, new_record
from at_mcp.syntax import AtUri, Json
from at_mcp.tools.kinds import about
from at_mcp.tools.writing.pictures import SMALL_PICTURE_BYTES, Picture, load_picture
from at_mcp.waiting import gather

Clearable = Annotated[str | None, about(clears=True)]


def record_uri(call: Call, text: object, collection: str) -> AtUri | None:
    """What a field of a record names, if that is a record in `collection`."""
    try:
        uri = AtUri.parse(text) if isinstance(text, str) else None
    except ValueError:
        return None
    return uri if uri and uri.key and uri.collection == call.network.nsid(collection) else None


def is_own(call: Call, text: object, collection: str) -> bool:
    uri = record_uri(call, text, collection)
    return uri is not None and uri.authority == call.did


def require_own(call: Call, argument: str, uri: str, code: Code = Code.invalid_arguments) -> None:
    if AtUri.parse(uri).authority != call.did:
        raise invalid(argument, "names another account's record, not one of yours", code)


def missing(uri: str, noun: str) -> CallError:
    return CallError(Code.not_found, f"There is no such {noun}.", uri=uri)


async def readable(call: Call, uri: str) -> Record | None:
    """None if the record is gone, or its author is, which a service calls a bad request."""
    try:
        return await Repository(call).get(uri)
    except Refused as refusal:
        if refusal.code is not Code.upstream_rejected or AtUri.parse(uri).authority == call.did:
            raise
        return None


async def required(call: Call, uri: str, noun: str) -> Record:
    if (record := await readable(call, uri)) is None:
        raise missing(uri, noun)
    return record


async def uploaded(call: Call, **pictures: Picture | None) -> Json:
    """The blob of each avatar or banner that is given. None is sent unless all are good."""
    given = {name: picture for name, picture in pictures.items() if picture}
    prepared = await gather(
        load_picture(call, picture, name, SMALL_PICTURE_BYTES) for name, picture in given.items()
    )
    blobs = await gather(call.upload(each.blob) for each in prepared)
    return dict(zip(given, blobs, strict=True))


@frozen
class Matching:
    """The account's records in `collection` that have `fields`, in a collection read whole."""

    call: Call
    collection: str
    fields: Json

    async def records(self) -> list[Record]:
        records = await Repository(self.call).all(self.call.network.nsid(self.collection))
        return [each for each in records if self.fields.items() <= each.value.items()]

    async def uris(self) -> list[str]:
        return [record.uri for record in await self.records()]

    async def ensure(self) -> tuple[Record, bool]:
        """One such record, and whether it was there already."""
        repository, collection = Repository(self.call), self.call.network.nsid(self.collection)
        record = new_record(collection, self.call.now(), **self.fields)
        write, found = Write(repository.uri(collection), record), list[Record]()

        async def plan() -> list[Write]:
            found.extend(await self.records())
            return [] if found else [write]

        await repository.transact(plan)
        return (found[0], True) if found else (write.record, False)

    async def delete(self) -> list[str]:
        return await Repository(self.call).delete_all(self.uris)
