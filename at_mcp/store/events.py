"""An event as a value: its kinds, the queues that they share, and its id."""

import hashlib
from enum import Enum

from attrs import field, frozen

POSTS = ("mention", "reply", "quote")
REACTIONS = ("like", "repost")
MESSAGE = "message"


class Queue(Enum):
    """The kinds of event that share room, and a place in the notifications or the chat log."""

    all = (*POSTS, *REACTIONS)
    posts = POSTS
    reactions = REACTIONS
    messages = (MESSAGE,)

    def holds(self, kind: str) -> bool:
        if kind == MESSAGE or self is Queue.messages:
            return kind in self.value
        return self is Queue.all or (kind in REACTIONS) == (self is Queue.reactions)


INBOX_QUEUES = (Queue.posts, Queue.reactions)
KINDS = (*Queue.all.value, MESSAGE)


def event_id(did: str, uri: str) -> str:
    """The same from either collector, on every attempt and in every installation."""
    return "ev_" + hashlib.sha256(f"{did} {uri}".encode()).hexdigest()[:16]


@frozen
class Event:
    """
    Something that was done to an account, as a collector offers it.

    `did` is its recipient, `at` when it happened, and `body` the JSON that is delivered.
    """

    did: str
    kind: str
    uri: str
    author_did: str
    at: float
    body: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return event_id(self.did, self.uri)


@frozen
class StoredEvent:
    """A pending event, as a consumer is handed it. `place` is its order of arrival."""

    id: str
    body: bytes = field(repr=False)
    kind: str
    uri: str
    place: int
