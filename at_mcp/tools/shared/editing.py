"""Steps shared by the tools that change the account's own records and settings."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, TypeVar

from attrs import frozen
from twisted.internet.task import deferLater

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, Refused, invalid
from at_mcp.protocol.records import Record, Write, new_record
from at_mcp.protocol.syntax import AtUri, Json, format_time, parse_time
from at_mcp.social.text import Text, identifier, join, say
from at_mcp.toolkit.argument_types import arg
from at_mcp.tools.shared.pictures import SMALL_PICTURE_BYTES, Picture, load_picture
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import excerpt

Clearable = Annotated[str | None, arg(clears=True)]
T = TypeVar("T")
UNDO_WITH_PREVIOUS = "To undo, call again with the previous values."
NO_SWAP = "If another client changed the preferences at the same moment, its change is lost."
_LONGEST_WAIT_SECONDS = 2
_FIRST_PAUSE_SECONDS = 0.05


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


async def existing(call: Call, uri: str, noun: str) -> Record:
    if (record := await readable(call, uri)) is None:
        raise missing(uri, noun)
    return record


async def uploaded(call: WriteCall, **pictures: Picture | None) -> Json:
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

    call: WriteCall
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


def id_maker(call: Call) -> Callable[[], str]:
    return lambda: call.identity.keys.next(call.now())


def checked_time(argument: str, text: str) -> str:
    """`text` as the protocol writes a time."""
    try:
        return format_time(parse_time(text))
    except (ValueError, OverflowError):
        problem = f"must be a time such as 2026-01-31T12:00:00Z, not {excerpt(text)}"
        raise invalid(argument, problem) from None


def setting_text(name: str, values: Json) -> Text:
    """One line, in the names and values that the tool which changes it takes."""
    pairs = [
        say("{}={}", identifier(key), setting_value(value))
        for key, value in values.items()
        if value is not None
    ]
    return say("{}: {}", identifier(name), join(" ", pairs))


def setting_value(value: object) -> Text:
    if isinstance(value, list):
        return say("[{}]", join(", ", map(setting_value, value)))
    return identifier(str(value).lower() if isinstance(value, bool) else str(value))


async def wait_until_visible(
    call: Call, read: Callable[[], Awaitable[T]], shows: Callable[[T], object]
) -> T | None:
    """
    What `read` gives once it `shows` the write; None if that is slow. It never fails.

    An AppView applies a write to drafts, bookmarks or notification settings after it has answered.
    Until then it reads, and merges the next write into, what it had before. So a writer keeps
    its turn until the write shows, and the call that follows builds on it.
    """

    async def poll() -> T:
        pause = _FIRST_PAUSE_SECONDS
        while not shows(found := await read()):
            await deferLater(call.runtime.clock, pause)
            pause *= 2
        return found

    with suppress(CallError):
        return await call.deadline.within(_LONGEST_WAIT_SECONDS, poll())
    return None
