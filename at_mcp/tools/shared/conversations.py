"""How the tools name a conversation and a message, and finding one without creating it."""

from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conversations import (
    MESSAGES_SEARCHED,
    Conversation,
    find_conversation,
    find_message,
    read_conversation,
)
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children
from at_mcp.toolkit.argument_types import ACCOUNT, arg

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


async def named_conversation(call: Call, named: ConversationArguments) -> Conversation | None:
    """None if there is none with that `actor` yet."""
    if named.actor is None:
        return await read_conversation(call, (named.conversation or "").strip())
    if (did := await call.resolve(named.actor)) == call.did:
        raise invalid("actor", "is this account; name the other one")
    conversation, _ = await find_conversation(call, did)
    return conversation


async def existing_conversation(call: Call, named: ConversationArguments) -> Conversation:
    if (found := await named_conversation(call, named)) is None:
        reason = "You have no conversation with that account."
        raise CallError(Code.not_found, reason, advice="List them with get_conversations.")
    return found


async def existing_message(call: Call, conversation: str, message: str) -> Json:
    if (view := await find_message(call, conversation, message.strip())) is None:
        reason = f"There is no such message among the conversation's latest {MESSAGES_SEARCHED}."
        raise CallError(Code.not_found, reason, advice="Take its id from get_messages.")
    return view


def has_reacted(message: Json, did: str, emoji: str) -> bool:
    return any(
        each.get("value") == emoji and child(each, "sender").get("did") == did
        for each in children(message, "reactions")
    )
