"""Jetstream's two wire formats. Past this module, nothing knows which one is spoken."""

import re
from collections.abc import KeysView, Sequence
from typing import Any, Protocol
from urllib.parse import urlencode, urlsplit

from attrs import frozen

from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.util import codec

_V2 = "network.bsky.jetstream.subscribeEvents"
_LARGEST = 2**63
_LATEST_US = parse_time("9999-01-01") * 1e6
_RECORD = re.compile(r'"record": ?\{')
_DID = re.compile("did:[a-zA-Z0-9._:%-]*+")


@frozen
class Frame:
    """One event on the stream. `commit` is unchecked, and None if it only moves the cursor."""

    cursor: int
    time_us: int
    did: Any
    commit: Any


@frozen
class Gap:
    """Word that the server no longer has the events at the cursor, and starts from its oldest."""


@frozen
class Notice:
    """The server's own name for an error or a remark."""

    name: str
    is_error: bool


class Wire(Protocol):
    """One version of Jetstream's protocol: how to subscribe, and how to read a message."""

    @property
    def subprotocols(self) -> Sequence[str]: ...

    @property
    def keeps_seconds(self) -> float | None:
        """How long events are kept, by a server that does not say when a cursor is too old."""

    def filters(self, collections: Sequence[str]) -> list[tuple[str, str]]:
        """Never by DID: what is done to an account is written in other people's repositories."""

    def read(self, message: Json) -> Frame | Gap | Notice | None:
        """None if it is malformed."""


class V1:
    """The first `Wire`, whose cursor is the time in microseconds."""

    subprotocols = ()
    keeps_seconds = 36 * 3600

    def filters(self, collections: Sequence[str]) -> list[tuple[str, str]]:
        return [("wantedCollections", collection) for collection in collections]

    def read(self, message: Json) -> Frame | None:
        time_us = message.get("time_us")
        if not isinstance(time_us, int):
            return None
        commit = message.get("commit") or {} if message.get("kind") == "commit" else None
        return Frame(time_us, time_us, message.get("did"), commit)


class V2:
    """
    The second `Wire`, whose cursor is the server's sequence number, or a time in microseconds.
    """

    subprotocols = ("xrpc.v1.json",)
    keeps_seconds = None

    def filters(self, collections: Sequence[str]) -> list[tuple[str, str]]:
        return [("kinds", "commit"), *(("collections", collection) for collection in collections)]

    def read(self, message: Json) -> Frame | Gap | Notice | None:
        match message:
            case {"payload": {"$type": kind, "seq": int(seq), "time": str(time)} as payload}:
                commit = payload if kind == f"{_V2}#commit" else None
                return Frame(seq, round(parse_time(time) * 1e6), payload.get("did"), commit)
            case {"payload": {"name": "OutdatedCursor"}}:
                return Gap()
            case {"payload": {"name": str(name)}}:
                return Notice(name, is_error=False)
            case {"$type": "error", "error": str(name)}:
                return Notice(name, is_error=True)
        return None


def wire_for(url: str) -> Wire:
    return V2() if urlsplit(url).path.rstrip("/").endswith(_V2) else V1()


def subscribe_url(url: str, collections: Sequence[str], cursor: int | None) -> str:
    parts = urlsplit(url)
    parameters = wire_for(url).filters(collections)
    if cursor is not None:
        parameters.append(("cursor", str(cursor)))
    query = "&".join(filter(None, (parts.query, urlencode(parameters))))
    return parts._replace(path=parts.path.rstrip("/") or "/subscribe", query=query).geturl()


def decode(wire: Wire, data: bytes) -> Frame | Gap | Notice | None:
    """None if it is malformed."""
    try:
        message = codec.decode(data)
        read = wire.read(message) if isinstance(message, dict) else None
    except (ValueError, OverflowError):
        return None
    if isinstance(read, Frame) and not (
        0 < read.cursor < _LARGEST and 0 < read.time_us < _LATEST_US
    ):
        return None
    return read


def only_concerns_others(data: bytes, dids: KeysView[str]) -> bool:
    """Whether it holds a record, and none of `dids` anywhere. It is far cheaper than `decode`."""
    text = data.decode("latin-1")
    # An escape could spell part of a DID.
    if ("\\" in text and "\\u00" in text) or not _RECORD.search(text):
        return False
    return dids.isdisjoint(_DID.findall(text))


def says_too_old(rejection: bytes) -> bool:
    return b"CursorTooOld" in rejection
