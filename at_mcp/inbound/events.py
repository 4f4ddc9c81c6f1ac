"""
An event, from a notification, a commit on the stream or a message: whom it is for, and its body.

An event is made from views, but has only the fields named here. Add one on purpose, with its
line in the manual; events already queued will lack it. Never remove or rename one.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec
from attrs import frozen

from at_mcp.errors import Unreadable
from at_mcp.inbound.frames import Frame
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import AtUri, Json, is_at_uri, is_did, is_record_key
from at_mcp.social.content import content_of, mentioned_dids, reply_uri
from at_mcp.social.fields import child, kind_of, string
from at_mcp.social.messages import message_of
from at_mcp.social.notifications import notification_of
from at_mcp.store.events import MESSAGE, POSTS, Event
from at_mcp.util import codec

POST = "feed.post"
COLLECTIONS = (POST, "feed.like", "feed.repost")
OWN = "own_repo"
# An event's kind is that of the first of these reasons that it has.
KINDS = {
    **{reason: f"inbound_{reason}" for reason in ("reply", "mention", "quote", "like", "repost")},
    OWN: "own_repo_commit",
}
# Each field's name, with its own fields if it is an object or a list of objects.
_Fields: TypeAlias = "dict[str, _Fields | None]"


def addressed(network: Network, author: str, collection: str, record: Json) -> dict[str, list[str]]:
    """Each DID that a commit concerns, with its reasons. `collection` has no namespace."""
    reasons = {author: [OWN]}
    subject = _repository(subject_uri(network, collection, record))
    if collection == POST:
        named = [
            *((did, "mention") for did in mentioned_dids(network, record)),
            (_repository(reply_uri(record, "parent")), "reply"),
            (_repository(reply_uri(record, "root")), "reply"),
            (subject, "quote"),
        ]
    else:
        named = [(subject, collection.removeprefix("feed."))]
    for did, reason in named:
        if did and reason not in (known := reasons.setdefault(did, [])):
            known.append(reason)
    return reasons


def subject_uri(network: Network, collection: str, record: Json) -> str | None:
    """What a record likes, reposts or quotes."""
    if collection != POST:
        return string(child(record, "subject"), "uri")
    embed = child(record, "embed")
    match kind_of(network, embed):
        case "embed.record":
            return string(child(embed, "record"), "uri")
        case "embed.recordWithMedia":
            return string(child(child(embed, "record"), "record"), "uri")
    return None


def _repository(uri: str | None) -> str | None:
    return uri.split("/", 3)[2] if uri and uri.startswith("at://") else None


def _fields(plain: str, **nested: _Fields) -> _Fields:
    return {**dict.fromkeys(plain.split()), **nested}


_LABEL = _fields("val src neg exp uri")
_AUTHORED = _fields(
    "uri cid created_at indexed_at author author_did display_name",
    labels=_LABEL,
    author_labels=_LABEL,
    author_verification=_fields("verified trusted_verifier"),
    author_status=_fields("live url title expires_at"),
    author_viewer=_fields(
        "following followed_by blocking blocking_by_list blocked_by muted muted_by_list"
    ),
)
_CONTENT = _fields(
    "text raw_text langs tags web_url embed_type unsupported_embed abridged",
    facets=_fields("type text uri did tag"),
    images=_fields("alt thumb fullsize blob_cid mime_type size availability"),
    link=_fields("uri title description thumb publication author published_at reading_minutes"),
    video=_fields("alt thumbnail playlist"),
)
_QUOTE = _fields(
    "status kind record_type nested_uri name description creator creator_did"
    " like_count repost_count reply_count quote_count"
)
_FROM_EITHER = _fields(
    "source kind matched_did inbound? subject_uri reply_parent_uri reply_root_uri"
    " thread_root_uri thread_parent_uri",
    network=_fields("name label"),
    quote=_AUTHORED | _CONTENT | _QUOTE,
)
_FROM_NOTIFICATIONS = _fields("reason subject_post_uri", starter_pack=_fields("uri name"))
_FROM_THE_STREAM = _fields("reasons did collection rkey operation time_us reply_parent_cid")
_EVENT = _AUTHORED | _CONTENT | _FROM_EITHER | _FROM_NOTIFICATIONS | _FROM_THE_STREAM
_FROM_CHAT = _fields("private conversation message reply_to sent_at deleted")
_EVENT |= _FROM_CHAT


def event_body(fields: Json) -> bytes:
    return codec.encode(_only(fields, _EVENT))


def _only(value: Any, fields: "_Fields | None") -> Any:
    if fields is None or value is None:
        return value
    if isinstance(value, list):
        return [_only(each, fields) for each in value]
    return {name: _only(each, fields[name]) for name, each in value.items() if name in fields}


def notification_event(
    network: Network, did: str, view: Json, at: float, bare: bool = False
) -> Event:
    """Raises `Unreadable`. A `bare` one has only its URI, reason and time, and is `abridged`."""
    if bare:
        view = {key: view.get(key) for key in ("uri", "reason", "indexedAt")}
    fields = msgspec.to_builtins(notification_of(network, view)) | (
        {"abridged": True} if bare else {}
    )
    fields["author_did"] = fields["author_did"] or AtUri.parse(fields["uri"]).authority
    fields |= {"source": "notifications", "kind": "inbound_notification"}
    return _event(network, did, [fields["reason"]], at, fields)


def message_event(network: Network, did: str, view: Json, now: float, bare: bool = False) -> Event:
    """Of a view that `in_context` has made. A `bare` one has no content, and is `abridged`."""
    if bare:
        sender = {"did": view["sender"]["did"]}
        view = {key: view.get(key) for key in ("$type", "id", "convoId")} | {"sender": sender}
    message = message_of(network, view)
    fields = msgspec.to_builtins(message) | {
        "source": "chat",
        "kind": "inbound_message",
        "reason": MESSAGE,
        # A message is no record and has no AT URI, but receivers deduplicate on this field.
        "uri": f"chat:{view['convoId']}/{view['id']}",
        "author_did": view["sender"]["did"],
        "message": message.id,
        "deleted": message.kind == "deleted",
    }
    return _event(network, did, [MESSAGE], now, fields | ({"abridged": True} if bare else {}))


@frozen
class StreamedCommit:
    """A stranger's change to a post, like or repost. `collection` has no namespace."""

    network: Network
    frame: Frame
    collection: str
    record: Json

    @classmethod
    def read(cls, network: Network, frame: Frame) -> "StreamedCommit | None":
        """None for another collection. Raises `Unreadable`."""
        commit = frame.commit
        if not (isinstance(commit, dict) and isinstance(commit.get("collection"), str)):
            raise Unreadable
        collection = network.local(commit["collection"])
        if collection not in COLLECTIONS or collection == commit["collection"]:
            return None
        record = {} if commit.get("operation") == "delete" else commit.get("record")
        if not (isinstance(record, dict) and isinstance(frame.did, str)):
            raise Unreadable
        return cls(network, frame, collection, record)

    def addressed(self) -> dict[str, list[str]]:
        return addressed(self.network, self.frame.did, self.collection, self.record)

    def event(self, did: str, reasons: list[str]) -> Event:
        """Raises `Unreadable`. The costly checks are here, since few commits get this far."""
        network, author, commit = self.network, self.frame.did, self.frame.commit
        key = string(commit, "rkey") or ""
        if not (is_did(author) and is_record_key(key)):
            raise Unreadable
        # Only a post has words; a like may not smuggle any in.
        post = self.record if self.collection == POST else {}
        text = string(post, "text")
        if post and (text is None or len(text.encode()) > network.post_bytes):
            raise Unreadable
        subject = subject_uri(network, self.collection, self.record)
        if self.collection != POST and subject is not None and not is_at_uri(subject):
            raise Unreadable
        uri = str(AtUri(author, commit["collection"], key))
        fields = msgspec.to_builtins(content_of(network, uri, post)) | {
            "source": "inbound",
            "kind": next(kind for reason, kind in KINDS.items() if reason in reasons),
            "reasons": reasons,
            "uri": uri,
            "cid": string(commit, "cid"),
            "did": author,
            "author_did": author,
            "collection": commit["collection"],
            "rkey": key,
            "operation": string(commit, "operation"),
            "time_us": self.frame.time_us,
            "subject_uri": subject,
            "reply_parent_uri": reply_uri(post, "parent"),
            "reply_parent_cid": string(child(child(post, "reply"), "parent"), "cid"),
            "reply_root_uri": reply_uri(post, "root"),
        }
        return _event(network, did, reasons, self.frame.time_us / 1e6, _known(fields))


def _event(network: Network, did: str, reasons: list[str], at: float, fields: Json) -> Event:
    fields |= {
        "matched_did": did,
        "inbound?": reasons != [OWN],
        "network": {"name": network.name, "label": network.label},
        **_thread(reasons, fields),
    }
    kind = fields.get("reason") or fields["kind"].removeprefix("inbound_")
    return Event(did, kind, fields["uri"], fields["author_did"], at, event_body(fields))


def _thread(reasons: Iterable[str], fields: Json) -> Json:
    """Where to read before answering. A post is not its own ancestor, whatever it says."""
    if not any(reason in POSTS for reason in reasons):
        return {}
    uri = fields["uri"]
    parent, root = (
        None if (declared := fields.get(key)) == uri else declared or None
        for key in ("reply_parent_uri", "reply_root_uri")
    )
    return _known({"thread_root_uri": root or parent or uri, "thread_parent_uri": parent})


def _known(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
