"""Direct messages."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.messages import reads, sending, writes

FAMILY = Family(
    "messages",
    [
        reads.get_conversations,
        reads.get_messages,
        sending.send_message,
        writes.accept_conversation,
        writes.mark_conversation_read,
        writes.react_to_message,
        writes.unreact_to_message,
        writes.mute_conversation,
        writes.unmute_conversation,
        writes.leave_conversation,
        writes.delete_message,
    ],
)
