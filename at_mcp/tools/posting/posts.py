"""Writing posts, and deleting them."""

from typing import Annotated

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.publishing import MAX_KEY_BYTES, Published, publish
from at_mcp.accounts.rehearsal import rehearse
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.videos import explaining_lost_videos
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import Code, invalid
from at_mcp.inbound.inbox import inbox_of
from at_mcp.protocol.records import Write, check_length
from at_mcp.social.gates import EMPTY_REPLY_RULE, check_reply_rule
from at_mcp.store.events import event_id
from at_mcp.store.journal import Journal
from at_mcp.toolkit.argument_types import PostUri, ReplyRule, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import DeletionReceipt
from at_mcp.tools.posting.composing import Composer
from at_mcp.tools.posting.inputs import PostInput, fingerprint, prepare_posts
from at_mcp.tools.posting.receipts import (
    PostReceipt,
    ThreadReceipt,
    dry_run_receipts,
    dry_run_text,
    post_receipts,
)
from at_mcp.tools.shared.editing import require_own

MAX_THREAD = 25

IdempotencyKey = Annotated[str, arg("Calls with the same key, within a day, post once.")]
DryRun = Annotated[bool | None, arg("Check and show it, but publish nothing.")]
_publishing = Tool.write(
    core=True, publishes=True, prepares=True, repeats=True, offline=True, preview=dry_run_text
)


@frozen(kw_only=True)
class PostArguments(PostInput):
    reply_rule: ReplyRule | None = None
    idempotency_key: IdempotencyKey | None = None
    dry_run: DryRun = None

    def __attrs_post_init__(self) -> None:
        self.check()
        check_reply_rule(self.reply_rule)


@frozen(kw_only=True)
class ReplyArguments(PostInput):
    uri: PostUri
    ack: Annotated[bool, arg("Also take that post out of get_inbox, once this is posted.")] = False
    idempotency_key: IdempotencyKey | None = None
    dry_run: DryRun = None

    def __attrs_post_init__(self) -> None:
        self.check()


@frozen(kw_only=True)
class PostThreadArguments:
    posts: Annotated[list[PostInput], arg(minimum=1, maximum=MAX_THREAD)]
    reply_to: Annotated[PostUri | None, arg("A post for the first to answer.")] = None
    rich: bool | None = None
    reply_rule: ReplyRule | None = None
    idempotency_key: IdempotencyKey | None = None
    dry_run: DryRun = None

    @property
    def inputs(self) -> dict[str, PostInput]:
        posts = [evolve(given, rich=True) for given in self.posts] if self.rich else self.posts
        return {f"posts[{n}].": given for n, given in enumerate(posts)}

    def __attrs_post_init__(self) -> None:
        for prefix, given in self.inputs.items():
            given.check(prefix)
        check_reply_rule(self.reply_rule)
        if self.reply_to is not None and self.reply_rule is not None:
            raise invalid("reply_rule", "belongs to a thread's first post, so not with reply_to")


@frozen(kw_only=True)
class DeletePostArguments:
    uri: Annotated[PostUri, arg(any_key=True, code=Code.wrong_record_kind)]


@_publishing
async def post(call: WriteCall, arguments: PostArguments) -> PostReceipt:
    """Publish a post. @handles, https:// links and #tags in its text become live."""
    inputs: dict[str, PostInput] = {"": arguments}
    [receipt] = await _publish(call, "post", arguments, inputs, None, arguments.reply_rule)
    return receipt


@_publishing
async def reply(call: WriteCall, arguments: ReplyArguments) -> PostReceipt:
    """Answer a post, in its thread."""
    inputs: dict[str, PostInput] = {"": arguments}
    [receipt] = await _publish(call, "reply", arguments, inputs, arguments.uri, None)
    return receipt


@_publishing
async def post_thread(call: WriteCall, arguments: PostThreadArguments) -> ThreadReceipt:
    """Publish several posts as one thread, all or none."""
    if (count := len(arguments.posts)) > (limit := call.identity.quota.limit):
        raise invalid("posts", f"has {count} entries, and the whole write quota is {limit}")
    receipts = await _publish(
        call, "post_thread", arguments, arguments.inputs, arguments.reply_to, arguments.reply_rule
    )
    return ThreadReceipt.of(receipts)


@Tool.manage(core=True)
async def delete_post(call: WriteCall, arguments: DeletePostArguments) -> DeletionReceipt:
    """Delete one of your posts, for good. Replies to it stay."""
    uri, repository = arguments.uri, Repository(call)
    require_own(call, "uri", uri)
    there = await repository.get(uri) is not None
    await Journal(call.runtime.database).removing(uri)
    # Even if it was not found: a post that moderators took down is hidden, not gone.
    # Its gates stay, as in the app, since they still govern the replies.
    with call.counted_as([Write(uri, None)] if there else []):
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
    check_length("idempotency_key", key, bytes=MAX_KEY_BYTES)
    prepared = await prepare_posts(call, inputs)
    digest = fingerprint(arguments, prepared, reply_to, reply_rule)
    upload = call.rehearse_upload if arguments.dry_run else call.upload
    composer = Composer(call, prepared, reply_to, reply_rule, upload)
    ack = isinstance(arguments, ReplyArguments) and arguments.ack
    if arguments.dry_run:
        rehearsal = await rehearse(call, digest, key, composer.compose, composer.upload)
        first, *rest = dry_run_receipts(call, action, prepared, rehearsal)
        if ack:
            first = evolve(first, would_acknowledge=inbox_of(call) is not None)
    else:
        event = event_id(call.did, reply_to) if ack and reply_to and inbox_of(call) else None
        videos = [each.video.id for each in prepared if each.video]
        async with explaining_lost_videos(call, videos):
            published = await publish(call, digest, key, composer.compose, composer.upload, event)
        first, *rest = post_receipts(call, action, prepared, published)
        if ack:
            first = _acknowledging(call, first, published)
    return [first.warned(EMPTY_REPLY_RULE) if reply_rule == [] else first, *rest]


def _acknowledging(call: Call, receipt: PostReceipt, published: Published) -> PostReceipt:
    if published.acknowledged:
        return evolve(receipt, acknowledged=True)
    if inbox_of(call):
        why = "The acknowledgement could not be saved; get_inbox will make it when it can."
    else:
        why = "Nothing was acknowledged: this account's events go to a webhook."
    return evolve(receipt, acknowledged=False).warned(why)
