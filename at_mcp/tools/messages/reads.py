"""Reading conversations and messages, which creates nothing and marks nothing read."""

from typing import Annotated

from attrs import define, evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conversations import GET_MESSAGES
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import children
from at_mcp.social.messages import (
    MESSAGES,
    Conversation,
    Message,
    by_did,
    conversation_heading,
    conversation_of,
    conversations,
    in_context,
)
from at_mcp.social.pages import ROOM, Page, Room
from at_mcp.social.text import Text, clipped, join, say
from at_mcp.toolkit.argument_types import DEFAULT_PAGE, MAX_PAGE, PageArguments, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.paging import fetch_page, read_page, views_in
from at_mcp.tools.shared.conversations import ConversationArguments, named_conversation
from at_mcp.util import codec

_LIST_CONVOS = Method.chat("convo.listConvos")


@frozen(kw_only=True)
class GetConversationsArguments(PageArguments):
    requests: Annotated[bool, arg("Only those that you have not accepted.")] = False
    unread: Annotated[bool, arg("Only those with unread messages.")] = False


# The reader matters only to summarising, which is done by then.
@Tool.read(messages=True, text=conversations(reader="").text)
async def get_conversations(call: Call, arguments: GetConversationsArguments) -> Page[Conversation]:
    """Your private conversations and groups, each with its last message. Marks nothing read."""
    return await read_page(
        call,
        conversations(call.did),
        arguments,
        _LIST_CONVOS,
        "convos",
        status="request" if arguments.requests else None,
        readState="unread" if arguments.unread else None,
    )


@frozen(kw_only=True)
class GetMessagesArguments(ConversationArguments):
    limit: Annotated[int, arg(minimum=1, maximum=MAX_PAGE)] = DEFAULT_PAGE
    cursor: Annotated[str | None, arg("From the previous page.")] = None


@define(kw_only=True, slots=False)
class MessagePage(Page[Message]):
    """`conversation` is None where there is none with that account."""

    conversation: Conversation | None


def _heading(conversation: Conversation) -> Text:
    return clipped(conversation_heading(conversation), ROOM // 8)


def messages_text(page: MessagePage, arguments: object) -> Text:
    if page.conversation is None:
        return say("You have no conversation with that account.")
    return join("\n\n", [_heading(page.conversation), MESSAGES.text(page, arguments)])


@Tool.read(messages=True, text=messages_text)
async def get_messages(call: Call, arguments: GetMessagesArguments) -> MessagePage:
    """
    A conversation's messages, newest first. They are private: never repeat them in public.
    Marks nothing read.
    """
    if (found := await named_conversation(call, arguments)) is None:
        return MessagePage(count=0, items=[], conversation=None)
    view = found.view

    async def fetch(limit: int, cursor: str | None) -> Json:
        answer = await call.query(GET_MESSAGES, convoId=found.id, limit=limit, cursor=cursor)
        profiles = by_did(children(view, "members") + children(answer, "relatedProfiles"))
        return answer | {
            "messages": [
                in_context(each, found.id, profiles, call.did) if isinstance(each, dict) else each
                for each in views_in(answer, "messages")
            ]
        }

    conversation = evolve(conversation_of(call.network, view, call.did), last_message=None)
    conversation = Room(call.style).heading(conversation, _heading, 0)
    room = ROOM - min(len(codec.encode([_heading(conversation), conversation])), ROOM // 2)
    paging = PageArguments(limit=arguments.limit, cursor=arguments.cursor)
    page, _ = await fetch_page(call, MESSAGES, paging, fetch, "messages", room)
    return MessagePage(**vars(page), conversation=conversation)
