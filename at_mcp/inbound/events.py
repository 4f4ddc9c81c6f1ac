"""An event as a receiver gets it, from a notification or from a commit on the stream."""

from collections.abc import Iterable

import msgspec
from attrs import frozen

from at_mcp.errors import Unreadable
from at_mcp.inbound.body import event_body
from at_mcp.inbound.matching import COLLECTIONS, KINDS, OWN, POST, addressed, subject_uri
from at_mcp.inbound.wire import Frame
from at_mcp.network import Network
from at_mcp.store.outbox import Event
from at_mcp.syntax import AtUri, Json, is_at_uri, is_did, is_record_key
from at_mcp.views.answers import child, string
from at_mcp.views.content import content_of, reply_uri
from at_mcp.views.notifications import notification_of

_WITH_A_THREAD = ("mention", "reply", "quote")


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


@frozen
class Commit:
    """A stranger's change to a post, like or repost. `collection` has no namespace."""

    network: Network
    frame: Frame
    collection: str
    record: Json

    @classmethod
    def read(cls, network: Network, frame: Frame) -> "Commit | None":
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
    if not any(reason in _WITH_A_THREAD for reason in reasons):
        return {}
    uri = fields["uri"]
    parent, root = (
        None if (declared := fields.get(key)) == uri else declared or None
        for key in ("reply_parent_uri", "reply_root_uri")
    )
    return _known({"thread_root_uri": root or parent or uri, "thread_parent_uri": parent})


def _known(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
