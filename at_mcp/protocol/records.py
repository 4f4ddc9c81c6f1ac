"""Records as a PDS holds them: their CIDs, the limits on their text, and the writes of a commit."""

import hashlib
from base64 import b64decode
from typing import Any

import libipld
import regex
from attrs import frozen

from at_mcp.errors import Code, invalid
from at_mcp.protocol.syntax import AtUri, Json, format_time

# Version 1, DAG-CBOR, then a 32-byte SHA-256 multihash.
_PREFIX = b"\x01\x71\x12\x20"
_GRAPHEME = regex.compile(r"\X")
_FLAG = regex.compile(r"\p{Regional_Indicator}{2}")
# Before the combining marks, only a line's end is more than one character.
_MAY_JOIN = regex.compile("[^\x00-\u02ff]")
# Counting more characters than this would hold up every other call.
_MAX_COUNTED = 500_000


def record_cid(record: Json) -> str:
    encoded = libipld.encode_dag_cbor(_with_links(record))
    return libipld.encode_cid(_PREFIX + hashlib.sha256(encoded).digest())


def is_cid(text: str) -> bool:
    """Whether a PDS takes `text` as a CID, which it does only in the usual spelling."""
    try:
        return libipld.encode_cid(text) == text
    except ValueError:
        return False


def _with_links(value: Any) -> Any:
    """libipld writes a link wherever it finds a CID's bytes."""
    if isinstance(value, list):
        return [_with_links(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$link"}:
        return libipld.decode_multibase(value["$link"])[1]
    if value.keys() == {"$bytes"}:
        return b64decode(value["$bytes"] + "==")
    return {key: _with_links(item) for key, item in value.items()}


def count_graphemes(text: str) -> int:
    if text.isascii() or not _MAY_JOIN.search(text):
        return len(text) - text.count("\r\n")
    # A flag joins its neighbours as a letter does, and `\X` is quadratic in a run of flags.
    return len(_GRAPHEME.findall(_FLAG.sub("a", text)))


def excess(text: str, graphemes: int | None = None, bytes: int | None = None) -> str | None:
    """By how much `text` is over a limit, as the rest of a sentence; None if it fits."""
    countable = bytes is None or len(text) <= max(bytes, _MAX_COUNTED)
    if graphemes is not None and len(text) > graphemes and countable:
        count = count_graphemes(text)
        if count > graphemes:
            return f"has {count} graphemes, {count - graphemes} over the limit of {graphemes}"
    if bytes is not None and (size := len(text.encode())) > bytes:
        return f"has {size} bytes of UTF-8, {size - bytes} over the limit of {bytes}"
    return None


def check_length(
    argument: str,
    text: str | None,
    graphemes: int | None = None,
    bytes: int | None = None,
    code: Code = Code.invalid_arguments,
) -> None:
    """Refuse `argument` if its text is over a lexicon's `maxGraphemes` or `maxLength`."""
    if text is not None and (problem := excess(text, graphemes, bytes)):
        raise invalid(argument, problem, code)


def new_record(collection: str, now: float, **fields: object) -> Json:
    """A record made now. Fields that are None are left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    return {"$type": collection, **given, "createdAt": format_time(now)}


def revised(record: Json, **fields: object) -> Json:
    """`record` with `fields` set. None keeps what is there, and an empty value removes it."""
    record = dict(record)
    for name, value in fields.items():
        if value:
            record[name] = value
        elif value is not None and record.get(name):
            del record[name]
    return record


@frozen
class Record:
    """A record as a repository holds it."""

    uri: str
    cid: str
    value: Json

    @property
    def reference(self) -> Json:
        """The strong reference by which another record names this version of it."""
        return {"uri": self.uri, "cid": self.cid}


@frozen
class Write:
    """
    One change in a commit.

    Create `value` at `uri`; put it over what is there if `replaces`; delete if it is None.
    """

    uri: str
    value: Json | None
    replaces: bool = False

    @property
    def record(self) -> Record:
        assert self.value is not None
        return Record(self.uri, record_cid(self.value), self.value)

    def operation(self) -> Json:
        """Its entry in `applyWrites`."""
        uri = AtUri.parse(self.uri)
        kind = "delete" if self.value is None else "update" if self.replaces else "create"
        return {
            "$type": f"com.atproto.repo.applyWrites#{kind}",
            "collection": uri.collection,
            "rkey": uri.key,
            **({} if self.value is None else {"value": self.value}),
        }


def picture_cid(record: Json, field: str) -> str | None:
    match record.get(field):
        case {"ref": {"$link": str(cid)}} | {"cid": str(cid)}:
            return cid
    return None
