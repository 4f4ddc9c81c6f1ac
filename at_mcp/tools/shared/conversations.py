"""How the tools name a conversation and a message, and finding one without creating it."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children, required
from at_mcp.toolkit.argument_types import ACCOUNT, arg
from at_mcp.toolkit.paging import cursor_after

_GET_CONVO = Method.chat("convo.getConvo")
# Unlike getConvoForMembers, it creates nothing.
GET_AVAILABILITY = Method.chat("convo.getConvoAvailability")
GET_MESSAGES = Method.chat("convo.getMessages")
_MESSAGES_SEARCHED, _PAGE = 1000, 100

ConversationId = Annotated[str, arg("A conversation's id.")]
MessageId = Annotated[str, arg("A message's id.")]


@frozen(kw_only=True)
class ConversationArguments:
    """The arguments that name a conversation: by its id, or by the other account in it."""

    conversation: ConversationId | None = None
    actor: Annotated[str | None, arg("Or the other account in it.", refers=(ACCOUNT,))] = None

    def __attrs_post_init__(self) -> None:
        if self.conversation is None and self.actor is None:
            raise invalid("conversation", "or actor is required")
        if self.conversation is not None and self.actor is not None:
            raise invalid("actor", "cannot be given with conversation")


async def find_conversation(call: Call, named: ConversationArguments) -> Json | None:
    """Its view, which has an `id`; None if there is none with that `actor` yet."""
    if named.actor is None:
        view = child(
            await call.query(_GET_CONVO, convoId=(named.conversation or "").strip()), "convo"
        )
    else:
        if (did := await call.resolve(named.actor)) == call.did:
            raise invalid("actor", "is this account; name the other one")
        if not (view := child(await call.query(GET_AVAILABILITY, members=[did]), "convo")):
            return None
    required(view, "id")
    return view


async def existing_conversation(call: Call, named: ConversationArguments) -> Json:
    if (view := await find_conversation(call, named)) is None:
        reason = "You have no conversation with that account."
        raise CallError(Code.not_found, reason, advice="List them with get_conversations.")
    return view


async def find_message(call: Call, conversation: str, message: str) -> Json | None:
    """Its view, if it is among the latest. The service has no way to ask for one by its id."""
    cursor = None
    for _ in range(_MESSAGES_SEARCHED // _PAGE):
        page = await call.query(GET_MESSAGES, convoId=conversation, limit=_PAGE, cursor=cursor)
        for view in children(page, "messages"):
            if view.get("id") == message.strip():
                return view
        if (cursor := cursor_after(page, cursor)) is None:
            break
    return None


async def existing_message(call: Call, conversation: str, message: str) -> Json:
    if (view := await find_message(call, conversation, message)) is None:
        reason = f"There is no such message among the conversation's latest {_MESSAGES_SEARCHED}."
        raise CallError(Code.not_found, reason, advice="Take its id from get_messages.")
    return view


def has_reacted(message: Json, did: str, emoji: str) -> bool:
    return any(
        each.get("value") == emoji and child(each, "sender").get("did") == did
        for each in children(message, "reactions")
    )
