"""Finding a conversation, and what is in it. Only `open_conversation` creates anything."""

from collections.abc import AsyncIterator
from typing import Self

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json, is_did
from at_mcp.social.fields import child, children, required, string
from at_mcp.social.messages import is_group, is_locked

_GET = Method.chat("convo.getConvo")
_AVAILABILITY = Method.chat("convo.getConvoAvailability")
_GET_OR_CREATE = Method.chat("convo.getConvoForMembers")
GET_MESSAGES = Method.chat("convo.getMessages")
_PAGE = 100
# Others decide how long a history is.
MAX_PAGES = 20
MESSAGES_SEARCHED = MAX_PAGES * _PAGE


@frozen
class Conversation:
    """As it stood when it was read. `actor` is the other member, unless it is a group."""

    id: str
    rev: str
    actor: str | None
    view: Json

    @classmethod
    def of(cls, call: Call, view: Json) -> Self:
        members = (string(each, "did") or "" for each in children(view, "members"))
        others = (did for did in members if did != call.did and is_did(did))
        actor = None if is_group(view) else next(others, None)
        return cls(required(view, "id"), required(view, "rev"), actor, view)

    @property
    def last(self) -> Json:
        return child(self.view, "lastMessage")

    @property
    def locked(self) -> bool:
        return is_locked(self.view)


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


async def history(call: Call, conversation: str) -> AsyncIterator[Json]:
    """Its latest `MESSAGES_SEARCHED` messages, newest first."""
    pages = 0
    async for page in call.pages(GET_MESSAGES, convoId=conversation, limit=_PAGE):
        if not isinstance(page.get("messages"), list):
            raise Unreadable
        for message in children(page, "messages"):
            yield message
        if (pages := pages + 1) == MAX_PAGES:
            return


async def find_message(call: Call, conversation: str, id: str) -> Json | None:
    """Its view, if it is among the latest. The service has no way to ask for one by its id."""
    async for message in history(call, conversation):
        if message.get("id") == id:
            return message
    return None


async def has_written(call: Call, conversation: Conversation | None, counting_us: bool) -> bool:
    """Whether it holds a message from someone else or, `counting_us`, from anyone."""
    if conversation is None:
        return False
    ignored = (None,) if counting_us else (None, call.did)
    if sender_of(conversation.last) not in ignored:
        return True
    async for message in history(call, conversation.id):
        if sender_of(message) not in ignored:
            return True
    return False
