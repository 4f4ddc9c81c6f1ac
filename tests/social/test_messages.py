"""What a stranger can put in a message or a conversation."""

from at_mcp.protocol.network import load_network
from at_mcp.social.messages import PRIVATE, conversation_of, conversation_text, message_text
from at_mcp.util import codec


def test_a_crowded_conversation_is_summarised_small_and_stays_marked():
    people = [{"did": f"did:plc:{n}", "handle": f"p{n}.example.com"} for n in range(100)]
    reactions = [{"value": "\n", "sender": each} for each in people * 5]
    last = {"id": "1\n2", "text": "a\u2028b", "sender": people[1], "reactions": reactions}
    view = {"id": "c", "members": people, "lastMessage": last}

    conversation = conversation_of(load_network("bluesky"), view, "did:plc:0")

    assert (len(conversation.members), conversation.member_count) == (10, 100)
    assert len(codec.encode(conversation)) < 5000 and PRIVATE in conversation_text(conversation)
    heading, *body, reacted = message_text(conversation.last_message).splitlines()
    assert PRIVATE in heading and all(line.startswith("> ") for line in body) and body
    assert reacted.endswith(", 480 more")
