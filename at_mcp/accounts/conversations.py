"""What sending must learn of a conversation: whom it is with, who has written, and what arrived."""

from collections.abc import AsyncIterator
from typing import Self

from attrs import define, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.fields import child, children, required, string

_GET = Method.chat("convo.getConvo")
_AVAILABILITY = Method.chat("convo.getConvoAvailability")
_GET_OR_CREATE = Method.chat("convo.getConvoForMembers")
_GET_MESSAGES = Method.chat("convo.getMessages")
_PAGE = 100
# Others decide how long a history is.
MAX_PAGES = 20


@frozen
class Conversation:
    """As it stood when it was read. `actor` is the other member, unless it is a group."""

    id: str
    rev: str
    actor: str | None
    last: Json
    locked: bool

    @classmethod
    def of(cls, call: Call, view: Json) -> Self:
        kind, actor = child(view, "kind"), None
        if not (string(kind, "$type") or "").endswith("#groupConvo"):
            members = (required(each, "did") for each in children(view, "members"))
            actor = next((did for did in members if did != call.did and is_did(did)), None)
        locked = string(kind, "lockStatus") not in (None, "unlocked")
        id, rev = required(view, "id"), required(view, "rev")
        return cls(id, rev, actor, child(view, "lastMessage"), locked)


async def read_conversation(call: Call, id: str) -> Conversation:
    return Conversation.of(call, child(await call.query(_GET, convoId=id), "convo"))


async def find_conversation(call: Call, did: str) -> tuple[Conversation | None, bool]:
    """The one with this account, if there is one, and whether it takes messages from ours."""
    answer = await call.query(_AVAILABILITY, members=[did])
    view = child(answer, "convo")
    return Conversation.of(call, view) if view else None, answer.get("canChat") is not False


async def open_conversation(call: Call, did: str) -> Conversation:
    """It is a query, but creates the conversation. Its refusal says why the other side declines."""
    return Conversation.of(call, child(await call.query(_GET_OR_CREATE, members=[did]), "convo"))


def sender_of(message: Json) -> str | None:
    """A system message has none."""
    return string(child(message, "sender"), "did")


@define
class History:
    """A conversation's messages, newest first. `cut` is set if they go on past `MAX_PAGES`."""

    _call: Call
    _id: str
    cut: bool = field(default=False, init=False)

    async def __aiter__(self) -> AsyncIterator[Json]:
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._call.query(
                _GET_MESSAGES, convoId=self._id, limit=_PAGE, cursor=cursor
            )
            if not isinstance(page.get("messages"), list):
                raise Unreadable
            for message in children(page, "messages"):
                yield message
            if not (cursor := string(page, "cursor")):
                return
        self.cut = True


async def has_written(call: Call, conversation: Conversation | None, counting_us: bool) -> bool:
    """Whether it holds a message from someone else or, `counting_us`, from anyone."""
    if conversation is None:
        return False
    ignored = (None,) if counting_us else (None, call.did)
    if sender_of(conversation.last) not in ignored:
        return True
    async for message in History(call, conversation.id):
        if sender_of(message) not in ignored:
            return True
    return False
