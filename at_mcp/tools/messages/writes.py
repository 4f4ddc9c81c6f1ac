"""Looking after conversations: accepting, marking read, reacting, muting, leaving and deleting."""

from typing import Annotated

import regex
from attrs import frozen

from at_mcp.accounts.conversations import Conversation, sender_of
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import count_graphemes
from at_mcp.social.messages import is_group
from at_mcp.toolkit.argument_types import arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.conversations import (
    ConversationArguments,
    MessageId,
    existing_conversation,
    existing_message,
    has_reacted,
)

_MUTING = {True: Method.chat("convo.muteConvo"), False: Method.chat("convo.unmuteConvo")}
_REACTING = {True: Method.chat("convo.addReaction"), False: Method.chat("convo.removeReaction")}
# A picture, a flag or a keycap.
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}\u20e3]")
_EMOJI_BYTES = 64


@frozen(kw_only=True)
class MarkReadArguments(ConversationArguments):
    message: Annotated[str | None, arg("The id of the last one read. Default: the newest.")] = None


@frozen(kw_only=True)
class MessageArguments(ConversationArguments):
    message: MessageId


@frozen(kw_only=True)
class ReactionArguments(MessageArguments):
    emoji: Annotated[str, arg("One emoji.")]

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        emoji = self.emoji.strip()
        if (
            len(emoji.encode()) > _EMOJI_BYTES
            or count_graphemes(emoji) != 1
            or not _EMOJI.search(emoji)
        ):
            raise invalid("emoji", "must be one emoji, such as 👍")


@frozen(kw_only=True)
class ConversationReceipt(Receipt):
    """`actor` is the other account, unless it is a group. It never holds a message's words."""

    conversation: str
    actor: str | None
    message: str | None
    note: str | None


def _receipt(
    call: WriteCall,
    action: str,
    found: Conversation,
    message: str | None = None,
    note: str | None = None,
) -> ConversationReceipt:
    return ConversationReceipt(
        action=action,
        unchanged=not call.changed,
        conversation=found.id,
        actor=found.actor,
        message=message,
        note=note if call.changed else None,
    )


@Tool.write(messages=True)
async def accept_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Accept a request for a conversation. To decline one, use leave_conversation."""
    found = await existing_conversation(call, arguments)
    if found.view.get("status") != "accepted":
        await call.procedure(Method.chat("convo.acceptConvo"), {"convoId": found.id})
    return _receipt(call, "accept_conversation", found)


@Tool.write(messages=True)
async def mark_conversation_read(
    call: WriteCall, arguments: MarkReadArguments
) -> ConversationReceipt:
    """Mark a conversation read. It cannot be marked unread again. The inbox is not affected."""
    found = await existing_conversation(call, arguments)
    message = arguments.message and arguments.message.strip()
    if found.view.get("unreadCount") != 0:
        body = {"convoId": found.id} | ({"messageId": message} if message else {})
        await call.procedure(Method.chat("convo.updateRead"), body)
    return _receipt(call, "mark_conversation_read", found, message)


@Tool.write(messages=True)
async def react_to_message(call: WriteCall, arguments: ReactionArguments) -> ConversationReceipt:
    """Put an emoji on a message. Everyone in the conversation sees it."""
    return await _react(call, "react_to_message", arguments, True)


@Tool.manage(messages=True)
async def unreact_to_message(call: WriteCall, arguments: ReactionArguments) -> ConversationReceipt:
    """Take your emoji off a message."""
    return await _react(call, "unreact_to_message", arguments, False)


async def _react(
    call: WriteCall, action: str, arguments: ReactionArguments, wanted: bool
) -> ConversationReceipt:
    found, emoji = await existing_conversation(call, arguments), arguments.emoji.strip()
    message = await existing_message(call, found.id, arguments.message)
    ours = sender_of(message) == call.did
    if wanted and ours and call.limits.messages == "reply":
        # Or it would be a way to call on someone who has never written.
        reason = "This account may only answer, so it reacts only to others' messages."
        raise CallError(Code.limit_refused, reason, limit="messages")
    if has_reacted(message, call.did, emoji) != wanted:
        body = {"convoId": found.id, "messageId": message["id"], "value": emoji}
        await call.procedure(_REACTING[wanted], body, inverse=(_REACTING[not wanted].name, body))
    return _receipt(call, action, found, message["id"])


@Tool.manage(messages=True)
async def mute_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Mute a conversation. Nobody is told, and its messages can still be read."""
    return await _mute(call, "mute_conversation", arguments, True)


@Tool.manage(messages=True)
async def unmute_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Unmute a conversation."""
    return await _mute(call, "unmute_conversation", arguments, False)


async def _mute(
    call: WriteCall, action: str, arguments: ConversationArguments, wanted: bool
) -> ConversationReceipt:
    found = await existing_conversation(call, arguments)
    if found.view.get("muted") is not wanted:
        body = {"convoId": found.id}
        await call.procedure(_MUTING[wanted], body, inverse=(_MUTING[not wanted].name, body))
    return _receipt(call, action, found)


@Tool.manage(messages=True)
async def leave_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Leave a conversation or a group, or decline a request. It cannot be undone."""
    found = await existing_conversation(call, arguments)
    await call.procedure(Method.chat("convo.leaveConvo"), {"convoId": found.id})
    note = None if is_group(found.view) else "They can write again, unless you block them."
    return _receipt(call, "leave_conversation", found, note=note)


@Tool.manage(messages=True)
async def delete_message(call: WriteCall, arguments: MessageArguments) -> ConversationReceipt:
    """Delete a message for yourself only. The others keep it: nothing takes a message back."""
    found, message = await existing_conversation(call, arguments), arguments.message.strip()
    body = {"convoId": found.id, "messageId": message}
    await call.procedure(Method.chat("convo.deleteMessageForSelf"), body)
    return _receipt(call, "delete_message", found, message, "The others can still read it.")
