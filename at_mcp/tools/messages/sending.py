"""Sending a direct message."""

from typing import Annotated

from attrs import define, field, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.messaging import Recipient, recipient_of, rehearse, send
from at_mcp.accounts.publishing import MAX_KEY_BYTES
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import invalid
from at_mcp.protocol.records import check_length
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import children
from at_mcp.social.richtext import Facet, RichText, facet_text, rich_text, text_warnings
from at_mcp.social.text import Text, fenced, identifier, join, lines, say
from at_mcp.toolkit.argument_types import Actor, PostUri, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.lookups import find_accounts, nothing_at

MAX_GRAPHEMES, MAX_BYTES = 1000, 10_000


@frozen(kw_only=True)
class SendMessageArguments:
    text: Annotated[str, arg(f"At most {MAX_GRAPHEMES} graphemes.")]
    actor: Actor | None = None
    conversation: Annotated[str | None, arg("Its id, in place of actor.")] = None
    reply_to: Annotated[str | None, arg("The id of a message there to answer.")] = None
    post: Annotated[PostUri | None, arg("AT URI or link of a post to share.")] = None
    rich: Annotated[bool | None, arg("Link bare domains and [words](https://…).")] = None
    idempotency_key: Annotated[
        str | None, arg("Calls with the same key, within a day, send once.")
    ] = None
    dry_run: Annotated[bool | None, arg("Check and show it, but send nothing.")] = None

    def __attrs_post_init__(self) -> None:
        if not (self.actor or self.conversation):
            raise invalid("actor", "or conversation must say whom this is for")
        if not (self.text.strip() or self.post):
            raise invalid("text", "is empty, and there is no post")
        check_length("idempotency_key", self.idempotency_key, bytes=MAX_KEY_BYTES)


@frozen(kw_only=True)
class MessageReceipt(Receipt):
    """
    The receipt for a message. A group has no `actor`.

    A dry run has no `id`, and no `conversation` if there is none yet.
    """

    id: str | None
    conversation: str | None
    actor: str | None
    sent_at: str | None
    text: str
    private: bool = True
    reply_to: str | None
    post: str | None
    unresolved_mentions: list[str]
    warning: str | None
    note: str | None
    dry_run: bool | UnsetType = UNSET
    facets: list[Facet] | UnsetType = UNSET


def _dry_run_text(receipt: MessageReceipt, arguments: object) -> Text:
    named = {
        "to": receipt.actor,
        "conversation": receipt.conversation,
        "earlier_message": receipt.id,
        "reply_to": receipt.reply_to,
        "post": receipt.post,
    }
    unresolved = receipt.unresolved_mentions
    return lines(
        say("Dry run: this call sent nothing. The message is private."),
        *(say("{}: {}", identifier(name), identifier(it)) for name, it in named.items() if it),
        fenced(receipt.text) if receipt.text else say("(no text)"),
        *map(facet_text, receipt.facets or ()),
        say("unresolved_mentions: {}", join(", ", unresolved)) if unresolved else None,
        say("warning: {}", receipt.warning) if receipt.warning else None,
        say("An earlier call sent it, so this one would not.")
        if receipt.unchanged
        else say("To send it, make the same call without dry_run."),
    )


@define
class _Composer:
    """Makes the message, looking up its mentions and the post that it shares."""

    _call: WriteCall
    _rich: RichText
    _post: str | None
    _reply_to: str | None
    unresolved: list[str] = field(factory=list, init=False)

    async def compose(self) -> Json:
        call, rich = self._call, self._rich
        dids = await find_accounts(call, rich.handles)
        self.unresolved = [handle for handle in rich.handles if handle not in dids]
        message: Json = {"text": rich.text}
        if facets := rich.facets(call.network, dids):
            message["facets"] = facets
        if self._reply_to:
            message["replyTo"] = {"messageId": self._reply_to}
        if self._post:
            if (record := await Repository(call).get(self._post)) is None:
                raise nothing_at(self._post)
            reference = {"uri": self._post, "cid": record.cid}
            message["embed"] = {"$type": call.network.nsid("embed.record"), "record": reference}
        return message


@Tool.write(messages=True, prepares=True, repeats=True, offline=True, preview=_dry_run_text)
async def send_message(call: WriteCall, arguments: SendMessageArguments) -> MessageReceipt:
    """
    Send a private message to an account, or into a conversation. It cannot be taken back.
    @handles and https:// links in its text become live.
    """
    # So that a repeat is known whatever its line ends.
    text = arguments.text.replace("\r\n", "\n").strip()
    rich = RichText.of(text, bool(arguments.rich))
    check_length("text", rich.text, MAX_GRAPHEMES, MAX_BYTES)
    to, reply_to = await _recipient(call, arguments), (arguments.reply_to or "").strip() or None
    call.trail.correspondent = to.actor
    asked = {"text": text, "reply_to": reply_to, "post": arguments.post, "rich": arguments.rich}
    composer = _Composer(call, rich, arguments.post, reply_to)
    act = rehearse if arguments.dry_run else send
    sent = await act(call, to, asked, arguments.idempotency_key, composer.compose)
    warnings = [sent.warning, *text_warnings(text, bool(arguments.rich))]
    _, facets, _ = rich_text(call.network, rich.text, children(sent.message or {}, "facets"))
    return MessageReceipt(
        action="send_message",
        unchanged=sent.unchanged,
        id=sent.id,
        conversation=sent.to.conversation,
        actor=sent.to.actor,
        sent_at=sent.sent_at,
        text=rich.text,
        reply_to=reply_to,
        post=arguments.post,
        unresolved_mentions=composer.unresolved,
        warning=" ".join(filter(None, warnings)) or None,
        note="An earlier call sent this, so it was not sent again." if sent.unchanged else None,
        dry_run=True if arguments.dry_run else UNSET,
        facets=facets if arguments.dry_run else UNSET,
    )


async def _recipient(call: WriteCall, arguments: SendMessageArguments) -> Recipient:
    actor = await call.resolve(arguments.actor) if arguments.actor else None
    if actor == call.did:
        raise invalid("actor", "is this account itself")
    if not arguments.conversation:
        return Recipient(actor, None)
    to = await recipient_of(call, arguments.conversation.strip())
    if actor not in (None, to.actor):
        whose = "another account's" if to.actor else "a group, where all would read it"
        raise invalid("conversation", f"is {whose}; give either it or actor")
    return to
