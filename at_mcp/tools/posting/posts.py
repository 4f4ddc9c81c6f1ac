"""Writing posts, and deleting them."""

from typing import Annotated, Any

import msgspec
from attrs import evolve, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.accounts.publishing import Published, publish
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Code, invalid
from at_mcp.inbound.inbox import inbox_of
from at_mcp.protocol.links import record_link
from at_mcp.protocol.records import Record, check_length
from at_mcp.social.content import reply_uri
from at_mcp.social.gates import POSTGATE, THREADGATE, check_reply_rule
from at_mcp.store.journal import Journal
from at_mcp.store.outbox import event_id
from at_mcp.toolkit.argument_types import PostUri, ReplyRule, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import DeletionReceipt, Receipt
from at_mcp.tools.posting.composing import Composer, PostNotes
from at_mcp.tools.posting.inputs import PostInput, fingerprint, prepare_posts
from at_mcp.tools.shared.editing import require_own

MAX_THREAD = 25
_MAX_KEY_BYTES = 512

IdempotencyKey = Annotated[str, arg("Calls with the same key, within a day, post once.")]


@frozen(kw_only=True)
class PostArguments(PostInput):
    reply_rule: ReplyRule | None = None
    idempotency_key: IdempotencyKey | None = None

    def __attrs_post_init__(self) -> None:
        self.check()
        check_reply_rule(self.reply_rule)


@frozen(kw_only=True)
class ReplyArguments(PostInput):
    uri: PostUri
    ack: Annotated[bool, arg("Also take that post out of get_inbox, once this is posted.")] = False
    idempotency_key: IdempotencyKey | None = None

    def __attrs_post_init__(self) -> None:
        self.check()


@frozen(kw_only=True)
class PostThreadArguments:
    posts: Annotated[list[PostInput], arg(minimum=1, maximum=MAX_THREAD)]
    reply_to: Annotated[PostUri | None, arg("A post for the first to answer.")] = None
    reply_rule: ReplyRule | None = None
    idempotency_key: IdempotencyKey | None = None

    @property
    def inputs(self) -> dict[str, PostInput]:
        return {f"posts[{n}].": given for n, given in enumerate(self.posts)}

    def __attrs_post_init__(self) -> None:
        for prefix, given in self.inputs.items():
            given.check(prefix)
        check_reply_rule(self.reply_rule)
        if self.reply_to is not None and self.reply_rule is not None:
            raise invalid("reply_rule", "belongs to a thread's first post, so not with reply_to")


@frozen(kw_only=True)
class DeletePostArguments:
    uri: Annotated[PostUri, arg(any_key=True, code=Code.wrong_record_kind)]


@frozen(kw_only=True)
class PostReceipt(Receipt):
    """
    The receipt for one post.

    `unchanged`: an earlier call made it. `deleted`: it has gone since, and stays gone.

    `acknowledged`, for a reply with `ack`: its parent's event, if it had one, has left the inbox.
    """

    uri: str
    cid: str
    web_url: str | None
    text: str
    deleted: bool
    reply_to: str | None
    unresolved_mentions: list[str]
    warning: str | None
    threadgate_uri: str | None
    postgate_uri: str | None
    from_saved_settings: list[str]
    link_card: dict[str, Any] | None
    acknowledged: bool | UnsetType = UNSET


@frozen(kw_only=True)
class ThreadReceipt(Receipt):
    posts: list[PostReceipt]


@Tool.write(core=True, publishes=True, prepares=True, repeats=True, offline=True)
async def post(call: WriteCall, arguments: PostArguments) -> PostReceipt:
    """Publish a post. @handles, https:// links and #tags in its text become live."""
    inputs: dict[str, PostInput] = {"": arguments}
    [receipt] = await _publish(call, "post", arguments, inputs, None, arguments.reply_rule)
    return receipt


@Tool.write(core=True, publishes=True, prepares=True, repeats=True, offline=True)
async def reply(call: WriteCall, arguments: ReplyArguments) -> PostReceipt:
    """Answer a post, in its thread."""
    inputs: dict[str, PostInput] = {"": arguments}
    [receipt] = await _publish(call, "reply", arguments, inputs, arguments.uri, None)
    return receipt


@Tool.write(core=True, publishes=True, prepares=True, repeats=True, offline=True)
async def post_thread(call: WriteCall, arguments: PostThreadArguments) -> ThreadReceipt:
    """Publish several posts as one thread, all or none."""
    if (count := len(arguments.posts)) > (limit := call.identity.quota.limit):
        raise invalid("posts", f"has {count} entries, and the whole write quota is {limit}")
    receipts = await _publish(
        call, "post_thread", arguments, arguments.inputs, arguments.reply_to, arguments.reply_rule
    )
    return ThreadReceipt(action="post_thread", unchanged=receipts[0].unchanged, posts=receipts)


@Tool.manage(core=True)
async def delete_post(call: WriteCall, arguments: DeletePostArguments) -> DeletionReceipt:
    """Delete one of your posts, for good. Replies to it stay."""
    uri, repository = arguments.uri, Repository(call)
    require_own(call, "uri", uri)
    there = await repository.get(uri) is not None
    await Journal(call.runtime.database).removing(uri)
    # Even if it was not found: a post that moderators took down is hidden, not gone.
    # Its gates stay, as in the app, since they still govern the replies.
    there = await repository.delete(uri) or there
    return DeletionReceipt(
        action="delete_post",
        unchanged=not there,
        uri=uri,
        note=None if there else "There was no such post.",
        deleted=[uri] if there else [],
    )


async def _publish(
    call: WriteCall,
    action: str,
    arguments: PostArguments | ReplyArguments | PostThreadArguments,
    inputs: dict[str, PostInput],
    reply_to: str | None,
    reply_rule: list[str] | None,
) -> list[PostReceipt]:
    key = arguments.idempotency_key
    check_length("idempotency_key", key, bytes=_MAX_KEY_BYTES)
    prepared = await prepare_posts(call, inputs)
    digest = fingerprint(arguments, prepared, reply_to, reply_rule)
    composer = Composer(call, prepared, reply_to, reply_rule)
    ack = isinstance(arguments, ReplyArguments) and arguments.ack
    event = event_id(call.did, reply_to) if ack and reply_to and inbox_of(call) else None
    published = await publish(call, digest, key, composer.compose, composer.upload, event)
    posts = [record for record in published.records if record.uri in published.notes]
    receipts = [
        _receipt(call, action, each.given, record, published)
        for each, record in zip(prepared, posts, strict=True)
    ]
    return [_acknowledging(call, each, published) for each in receipts] if ack else receipts


def _acknowledging(call: Call, receipt: PostReceipt, published: Published) -> PostReceipt:
    if published.acknowledged:
        return evolve(receipt, acknowledged=True)
    if inbox_of(call):
        why = "The acknowledgement could not be saved; get_inbox will make it when it can."
    else:
        why = "Nothing was acknowledged: this account's events go to a webhook."
    return evolve(receipt, acknowledged=False, warning=f"{receipt.warning or ''} {why}".strip())


def _receipt(
    call: Call, action: str, given: PostInput, post: Record, published: Published
) -> PostReceipt:
    network, notes = call.network, msgspec.convert(published.notes[post.uri], PostNotes)
    there = {record.uri for record in published.records} - published.gone
    threadgate, postgate = (gate.uri(network, post.uri) for gate in (THREADGATE, POSTGATE))
    warning = card = None
    if post.uri not in there:
        warning = "An earlier call published this, and it has been deleted. It was not sent again."
    elif notes.unresolved_mentions:
        warning = "No account has the handles in unresolved_mentions, so they are plain text."
    if link := given.link:
        note = None if link.title else "The card has no title, since the page is not fetched."
        card = {"url": link.address, "from": "link", "note": note}
    return PostReceipt(
        action=action,
        unchanged=published.unchanged,
        uri=post.uri,
        cid=post.cid,
        web_url=record_link(network, post.uri),
        text=str(post.value.get("text")),
        deleted=post.uri not in there,
        reply_to=reply_uri(post.value, "parent"),
        warning=warning,
        threadgate_uri=threadgate if threadgate in there else None,
        postgate_uri=postgate if postgate in there else None,
        link_card=card,
        unresolved_mentions=notes.unresolved_mentions,
        from_saved_settings=notes.from_saved_settings,
    )
