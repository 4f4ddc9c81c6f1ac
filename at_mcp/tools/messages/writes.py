"""Looking after conversations: accepting, marking read, reacting, muting, leaving and deleting."""

from typing import Annotated

import regex
from attrs import frozen

from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.records import count_graphemes
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children, string
from at_mcp.social.messages import by_did, is_group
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
    call: WriteCall, action: str, view: Json, message: str | None = None, note: str | None = None
) -> ConversationReceipt:
    others = [did for did in by_did(children(view, "members")) if did != call.did]
    return ConversationReceipt(
        action=action,
        unchanged=not call.changed,
        conversation=view["id"],
        actor=others[0] if others and not is_group(view) else None,
        message=message,
        note=note if call.changed else None,
    )


@Tool.write(messages=True)
async def accept_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Accept a request for a conversation. To decline one, use leave_conversation."""
    view = await existing_conversation(call, arguments)
    if view.get("status") != "accepted":
        await call.procedure(Method.chat("convo.acceptConvo"), {"convoId": view["id"]})
    return _receipt(call, "accept_conversation", view)


@Tool.write(messages=True)
async def mark_conversation_read(
    call: WriteCall, arguments: MarkReadArguments
) -> ConversationReceipt:
    """Mark a conversation read. It cannot be marked unread again. The inbox is not affected."""
    view = await existing_conversation(call, arguments)
    message = arguments.message and arguments.message.strip()
    if view.get("unreadCount") != 0:
        body = {"convoId": view["id"]} | ({"messageId": message} if message else {})
        await call.procedure(Method.chat("convo.updateRead"), body)
    return _receipt(call, "mark_conversation_read", view, message)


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
    view, emoji = await existing_conversation(call, arguments), arguments.emoji.strip()
    message = await existing_message(call, view["id"], arguments.message)
    ours = string(child(message, "sender"), "did") == call.did
    if wanted and ours and call.limits.messages == "reply":
        # Or it would be a way to call on someone who has never written.
        reason = "This account may only answer, so it reacts only to others' messages."
        raise CallError(Code.limit_refused, reason, limit="messages")
    if has_reacted(message, call.did, emoji) != wanted:
        body = {"convoId": view["id"], "messageId": message["id"], "value": emoji}
        await call.procedure(_REACTING[wanted], body, inverse=(_REACTING[not wanted].name, body))
    return _receipt(call, action, view, message["id"])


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
    view = await existing_conversation(call, arguments)
    if view.get("muted") is not wanted:
        body = {"convoId": view["id"]}
        await call.procedure(_MUTING[wanted], body, inverse=(_MUTING[not wanted].name, body))
    return _receipt(call, action, view)


@Tool.manage(messages=True)
async def leave_conversation(
    call: WriteCall, arguments: ConversationArguments
) -> ConversationReceipt:
    """Leave a conversation or a group, or decline a request. It cannot be undone."""
    view = await existing_conversation(call, arguments)
    await call.procedure(Method.chat("convo.leaveConvo"), {"convoId": view["id"]})
    note = None if is_group(view) else "They can write again, unless you block them."
    return _receipt(call, "leave_conversation", view, note=note)


@Tool.manage(messages=True)
async def delete_message(call: WriteCall, arguments: MessageArguments) -> ConversationReceipt:
    """Delete a message for yourself only. The others keep it: nothing takes a message back."""
    view, message = await existing_conversation(call, arguments), arguments.message.strip()
    body = {"convoId": view["id"], "messageId": message}
    await call.procedure(Method.chat("convo.deleteMessageForSelf"), body)
    return _receipt(call, "delete_message", view, message, "The others can still read it.")
