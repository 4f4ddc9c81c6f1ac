"""An event as the inbox shows it, with what has happened since it was saved."""

import json
from functools import cache

import attrs
import msgspec
from attrs import define, field
from msgspec import UNSET, UnsetType, inspect

from at_mcp.protocol.syntax import Json, format_time
from at_mcp.social.content import Content
from at_mcp.social.fields import string
from at_mcp.social.notifications import Notification
from at_mcp.social.posts import Post
from at_mcp.store.events import MESSAGE, REACTIONS

_type_info = cache(inspect.type_info)


@define(kw_only=True, slots=False)
class InboxEvent(Notification):
    """
    An event as the inbox shows it: a notification, with its id and the posts before it.

    `earlier` is oldest first. For a reply, it is empty if the posts could not be read.

    `answered` is the account's newest reply to it. A `deleted` post has no content. `unchecked`
    names what could not be learnt: answered, deleted, or author (whether muted or blocked).

    `reply_in_doubt` was sent with `ack`, and has not been seen to land.

    A direct message is `private`: not to be repeated in public. `message` is its own id.
    """

    id: str
    source: str | None = None
    thread_root_uri: str | None = None
    thread_parent_uri: str | None = None
    earlier: list[Post] = field(factory=list)
    answered: str | None = None
    deleted: bool | None = None
    unchecked: list[str] = field(factory=list)
    reply_in_doubt: str | UnsetType = UNSET
    private: bool | UnsetType = UNSET
    conversation: str | UnsetType = UNSET
    message: str | UnsetType = UNSET
    reply_to: str | UnsetType | None = UNSET
    sent_at: str | UnsetType | None = UNSET

    @property
    def is_message(self) -> bool:
        return self.reason == MESSAGE

    @property
    def is_post(self) -> bool:
        return not (self.is_reaction or self.is_message)

    @property
    def is_reaction(self) -> bool:
        return self.reason in REACTIONS

    @property
    def subject(self) -> str:
        return self.subject_post_uri or self.subject_uri or ""

    def checked(self, fact: str) -> None:
        self.unchecked = [each for each in self.unchecked if each != fact]

    def answer(self, uri: str) -> None:
        self.answered = uri
        self.checked("answered")

    def update_author(self, profile: Json) -> None:
        if string(profile, "did") != self.author_did:
            return
        saved = self.author_viewer
        self.read_author(profile)
        if self.author_viewer is UNSET:
            self.author_viewer = saved
        else:
            self.checked("author")

    def mark_present(self) -> None:
        self.deleted = False
        self.checked("deleted")

    def mark_deleted(self) -> None:
        nothing = Content(web_url=self.web_url)
        for name in attrs.fields_dict(Content):
            setattr(self, name, getattr(nothing, name))
        self.deleted = True
        self.checked("deleted")


def inbox_event_of(id: str, body: bytes) -> InboxEvent:
    """From what a webhook would have been sent, by either collector."""
    fields = json.loads(body)
    if "time_us" in fields:
        fields["reason"] = fields["kind"].removeprefix("inbound_")
        fields["indexed_at"] = format_time(fields["time_us"] / 1e6)
    return msgspec.convert(_with_nulls(fields | {"id": id}, _type_info(InboxEvent)), InboxEvent)


def _with_nulls(stored: object, declared: inspect.Type) -> object:
    """A view may have fields that a stored event has not. One with no default reads as null."""
    match declared, stored:
        case inspect.UnionType(types=types), list() | dict():
            for each in types:
                stored = _with_nulls(stored, each)
        case inspect.ListType(item_type=item), list(items):
            return [_with_nulls(each, item) for each in items]
        case inspect.DataclassType(fields=fields), dict(known):
            return {
                each.name: _with_nulls(known.get(each.name), each.type)
                for each in fields
                if each.required or each.name in known
            }
    return stored
