"""A direct message and a conversation: summarised, and as a model reads them."""

from collections.abc import Mapping

from attrs import define, evolve
from msgspec import UNSET, UnsetType

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.content import Content
from at_mcp.social.content_text import content_lines
from at_mcp.social.fields import (
    abridged_text,
    bounded,
    child,
    children,
    flag,
    number,
    required,
    string,
)
from at_mcp.social.pages import Listing
from at_mcp.social.profiles import Byline, account_name, byline_text
from at_mcp.social.text import (
    Text,
    counted,
    identifier,
    indented,
    join,
    lines,
    say,
    shortened,
    time_text,
)

DEFS = "chat.bsky.convo.defs#"
PRIVATE = say("private: do not repeat in public")
_MARK = say("[{}]", PRIVATE)
_KINDS = {
    "": "message",
    "messageView": "message",
    "deletedMessageView": "deleted",
    "systemMessageView": "system",
}
_MEMBERS_KEPT = 10
_REACTIONS_KEPT = 20
_NAME_LIMIT, _EMOJI_LIMIT = 200, 32


@define
class Reaction:
    """An emoji on a message. `by` is a handle, where one is known."""

    value: str | None
    by: str | None
    by_did: str | None


@define(kw_only=True, slots=False)
class Message(Content, Byline):
    """
    A direct message. It is always `private`: not to be repeated in public.

    `kind` is message, deleted, system or unsupported. A system message has a `notice`, such as
    AddMember. `quote` is a shared post, and `reply_to` the id of the message that it answers.
    """

    private: bool = True
    id: str | None = None
    conversation: str | None = None
    kind: str | None = None
    sent_at: str | None = None
    from_you: bool = False
    reply_to: str | None = None
    notice: str | None = None
    reactions: list[Reaction] | None = None
    reaction_count: int = 0


@define(kw_only=True, slots=False)
class Conversation:
    """
    A conversation. `kind` is direct or group, and `status` is request or accepted.

    `members` leaves you out, and of a group is only a sample; `member_count` counts everyone.
    """

    private: bool = True
    id: str | None = None
    kind: str | None = None
    name: str | None = None
    status: str | None = None
    members: list[Byline] | None = None
    member_count: int | None = None
    unread_count: int | None = None
    muted: bool | None = None
    locked: bool = False
    last_message: Message | None = None
    abridged: bool | UnsetType = UNSET


def by_did(profiles: list[Json]) -> dict[str, Json]:
    return {did: each for each in profiles if (did := string(each, "did"))}


def in_context(view: Json, conversation: str, profiles: Mapping[str, Json], reader: str) -> Json:
    """A message's view, with what the service says apart from it: where it is, and who is who."""

    def sender(of: Json) -> Json:
        did = string(child(of, "sender"), "did")
        return {**profiles.get(did or "", {}), "did": did}

    reactions = children(view, "reactions")
    return view | {
        "convoId": conversation,
        "reader": reader,
        "sender": sender(view),
        "replyTo": {"id": string(child(view, "replyTo"), "id")},
        "reactionCount": len(reactions),
        "reactions": [
            {"value": each.get("value"), "did": by["did"], "handle": by.get("handle")}
            for each in reactions[:_REACTIONS_KEPT]
            for by in [sender(each)]
        ],
    }


def _type(view: Json) -> str:
    return (string(view, "$type") or "").removeprefix(DEFS)


def is_group(conversation: Json) -> bool:
    return _type(child(conversation, "kind")) == "groupConvo"


def is_locked(conversation: Json) -> bool:
    return string(child(conversation, "kind"), "lockStatus") not in (None, "unlocked")


def _message(network: Network, view: Json) -> Message:
    message = Message(
        id=required(view, "id"),
        conversation=string(view, "convoId"),
        kind=_KINDS.get(_type(view), "unsupported"),
        sent_at=string(view, "sentAt"),
        reply_to=string(child(view, "replyTo"), "id"),
        notice=_type(child(view, "data")).removeprefix("systemMessageData") or None,
        reactions=[
            Reaction(string(each, "value"), string(each, "handle"), string(each, "did"))
            for each in children(view, "reactions")
        ],
        reaction_count=number(view, "reactionCount") or 0,
    )
    message.read_author(child(view, "sender"))
    message.from_you = bool(message.author_did) and message.author_did == view.get("reader")
    if message.kind == "message":
        message.read_content(network, view, child(view, "embed"))
    return message


@bounded
def message_of(network: Network, view: Json) -> Message:
    """Of a view that `in_context` has made. Raises `Unreadable` if it has no id."""
    return _message(network, view)


@bounded
def conversation_of(network: Network, view: Json, reader: str) -> Conversation:
    """Raises `Unreadable` if it has no id."""
    members, kind = by_did(children(view, "members")), child(view, "kind")
    key, last = required(view, "id"), child(view, "lastMessage")
    conversation = Conversation(
        id=key,
        kind="group" if is_group(view) else "direct",
        name=string(kind, "name"),
        status=string(view, "status"),
        member_count=number(kind, "memberCount") or len(members),
        unread_count=number(view, "unreadCount"),
        muted=flag(view, "muted"),
        locked=is_locked(view),
    )
    conversation.members = []
    for did in [did for did in members if did != reader][:_MEMBERS_KEPT]:
        conversation.members.append(member := Byline())
        member.read_author(members[did])
    if string(last, "id"):
        conversation.last_message = _message(network, in_context(last, key, members, reader))
    return conversation


def message_text(message: Message, compact: bool = False, brief: bool = False) -> Text:
    """Its first line says that it is private, so that no format or cut can show it unmarked."""
    time = message.sent_at and time_text(message.sent_at, compact)
    if message.kind == "system":
        return join(" ", [say("notice: {}", identifier(message.notice or "unknown")), time])
    sender = say("you") if message.from_you else byline_text(message, brief)
    # A post's note on what is left out points to get_record, which cannot read a message.
    content = content_lines(evolve(message, abridged=UNSET), brief, compact)
    return lines(
        join(" ", [say("message {} from {}", identifier(message.id or ""), sender), time, _MARK]),
        message.reply_to and say("answers message {}", identifier(message.reply_to)),
        say("(deleted)") if message.kind == "deleted" else None,
        say("(of a kind unknown here)") if message.kind == "unsupported" else None,
        *content,
        abridged_text(message.abridged, is_record=False),
        None if brief else _reactions_text(message),
    )


def _reactions_text(message: Message) -> Text | None:
    shown = [
        say(
            "{} by {}",
            shortened(each.value or "", _EMOJI_LIMIT),
            account_name(each.by, each.by_did),
        )
        for each in message.reactions or ()
    ]
    more = counted(message.reaction_count - len(shown), "more", "more")
    return say("reactions: {}", join(", ", [*shown, more])) if shown else None


def conversation_heading(conversation: Conversation) -> Text:
    name = shortened(conversation.name or "", _NAME_LIMIT)
    states = [
        say("group {} of {}", name, conversation.member_count or 0)
        if conversation.kind == "group"
        else None,
        say("a request, not yet accepted") if conversation.status == "request" else None,
        counted(conversation.unread_count, "unread", "unread"),
        say("muted") if conversation.muted else None,
        say("locked") if conversation.locked else None,
    ]
    members = join(", ", map(byline_text, conversation.members or ())) or say("nobody else")
    first = say("conversation {} with {} {}", identifier(conversation.id or ""), members, _MARK)
    return lines(first, join("; ", states), abridged_text(conversation.abridged, is_record=False))


def conversation_text(conversation: Conversation, compact: bool = False) -> Text:
    last = conversation.last_message
    return lines(
        conversation_heading(conversation),
        indented(say("last: {}", message_text(last, compact, brief=True))) if last else None,
    )


MESSAGES = Listing(
    say("messages"), message_of, message_text, None, lambda each, _: message_text(each, True)
)


def conversations(reader: str) -> Listing[Conversation]:
    """As the account with the DID `reader` sees them."""
    return Listing(
        say("conversations"),
        lambda network, view: conversation_of(network, view, reader),
        conversation_text,
        None,
        lambda each, _: conversation_text(each, True),
    )
