"""What the chat service's refusals mean. They come through the PDS, and look like its own."""

from at_mcp.errors import Code, Refused, UpstreamError

# By the service's name for each: our word for it, and the reason.
_OTHER_SIDE = {
    "MessagesDisabled": ("messages_off", "The other account has turned messages off."),
    "NotFollowedBySender": (
        "not_followed",
        "The other account takes messages only from accounts that it follows.",
    ),
    "BlockedActor": ("blocked", "One of the two accounts blocks the other."),
    "BlockedSubject": ("blocked", "One of the two accounts blocks the other."),
    "AccountSuspended": ("suspended", "An account in this conversation is suspended."),
    "ConvoLocked": ("locked", "The group is locked."),
}
_MISSING = {
    "InvalidConvo": ("You are in no such conversation.", "List them with get_conversations."),
    "RecipientNotFound": ("The chat service knows no such account.", "Check its handle."),
    "ReplyTargetNotFound": ("There is no such message to answer.", "Find it with get_messages."),
    "ReactionMessageDeleted": ("That message is deleted.", "Nothing changed."),
}


def not_permitted() -> Refused:
    return Refused(Code.messages_not_permitted, "The app password has no access to messages.")


def limited(refusal: UpstreamError) -> Refused:
    """For the service's own 429. The PDS drops the headers that would say when it ends."""
    return Refused(
        Code.upstream_rate_limited,
        "The chat service is limiting this account, and does not say until when.",
        advice="Nothing changed. Leave messages for a while, perhaps hours; all else still works.",
        **refusal.details | {"retry_after": None, "resets_at": None},
    )


def named(refusal: Refused) -> Refused:
    """`refusal` under a code of its own, if it has one."""
    name, details = refusal.name or "", refusal.details
    if name == "InvalidToken" and details.get("upstream_message") == "Bad token method":
        return not_permitted()
    if name in _OTHER_SIDE:
        word, reason = _OTHER_SIDE[name]
        return Refused(Code.message_refused, reason, **details | {"refusal": word})
    if name in _MISSING:
        reason, advice = _MISSING[name]
        return Refused(Code.not_found, reason, advice=advice, **details)
    return refusal
