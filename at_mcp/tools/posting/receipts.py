"""What `post`, `reply` and `post_thread` answer with, after publishing or after a dry run."""

from typing import Any

import msgspec
from attrs import asdict, evolve, frozen
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.accounts.publishing import Published
from at_mcp.accounts.rehearsal import Rehearsal
from at_mcp.protocol.links import record_link
from at_mcp.protocol.records import Record
from at_mcp.protocol.syntax import Json
from at_mcp.social.content import reply_uri
from at_mcp.social.gates import EVERYONE, POSTGATE, THREADGATE, Gate, who_may_reply
from at_mcp.social.richtext import text_warnings
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.posting.composing import PostNotes
from at_mcp.tools.posting.inputs import PreparedPost
from at_mcp.tools.posting.previews import Preview, QuotaCost, card_preview, preview_of, preview_text

_DELETED = "An earlier call published this, and it has been deleted. It was not sent again."
_UNRESOLVED = "No account has the handles in unresolved_mentions, so they are plain text."
_UNTITLED = "The card has no title; link.title gives one."
_NO_LINK = "There is no card, since the text has no link."
_STILL = (
    "Only the first frame of {} is shown. To keep a GIF or a video moving, use upload_video, "
    "if you have that tool."
)
_REPEATS = "This repeats an earlier call, whose post this is. Without dry_run it would add nothing."
_RESENDS = (
    "This repeats an earlier call that may yet land. Without dry_run it would send the same "
    "records again, which cannot post twice."
)


@frozen(kw_only=True)
class PostReceipt(Receipt):
    """
    The receipt for one post.

    `unchanged`: an earlier call made it. `deleted`: it has gone since, and stays gone.

    `acknowledged`, for a reply with `ack`: its parent's event, if it had one, has left the inbox.

    `link_card`: if `looked_up`, its `title` and `description` are the page's words.

    After a dry run `uri` and `cid` are empty, unless an earlier call made the post.
    """

    dry_run: bool | UnsetType = UNSET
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
    who_may_reply: str | UnsetType = UNSET
    acknowledged: bool | UnsetType = UNSET
    would_acknowledge: bool | UnsetType = UNSET
    preview: Preview | UnsetType = UNSET
    quota: QuotaCost | UnsetType = UNSET

    def warned(self, warning: str) -> "PostReceipt":
        return evolve(self, warning=f"{self.warning or ''} {warning}".strip())


@frozen(kw_only=True)
class ThreadReceipt(Receipt):
    dry_run: bool | UnsetType = UNSET
    posts: list[PostReceipt]
    quota: QuotaCost | UnsetType = UNSET

    @classmethod
    def of(cls, posts: list[PostReceipt]) -> "ThreadReceipt":
        first = posts[0]
        return cls(
            action=first.action,
            unchanged=first.unchanged,
            dry_run=first.dry_run,
            posts=[evolve(each, quota=UNSET) for each in posts],
            quota=first.quota,
        )


def post_receipts(
    call: Call, action: str, prepared: list[PreparedPost], published: Published
) -> list[PostReceipt]:
    posts = zip(prepared, _posts(published), strict=True)
    return [_receipt(call, action, each, record, published) for each, record in posts]


def dry_run_receipts(
    call: Call, action: str, prepared: list[PreparedPost], rehearsal: Rehearsal
) -> list[PostReceipt]:
    published, usage = rehearsal.published, rehearsal.quota
    quota = QuotaCost(rehearsal.slots, max(usage.limit - usage.used, 0), usage.limit)
    receipts: list[PostReceipt] = []
    for each, record in zip(prepared, _posts(published), strict=True):
        receipt = _receipt(call, action, each, record, published)
        preview = preview_of(call, each, record.value, _gate(call, POSTGATE, record, published))
        receipt = evolve(receipt, dry_run=True, preview=preview, quota=quota)
        if not receipts and receipt.who_may_reply is UNSET:
            who = "whoever may reply in that thread" if receipt.reply_to else EVERYONE
            receipt = evolve(receipt, who_may_reply=who)
        if not published.unchanged:
            # Nothing may name a record that does not exist.
            receipt = evolve(
                receipt,
                uri="",
                cid="",
                web_url=None,
                threadgate_uri=None,
                postgate_uri=None,
                reply_to=None if receipts else receipt.reply_to,
            )
        receipts.append(receipt)
    if published.unchanged or rehearsal.resends:
        receipts[0] = receipts[0].warned(_RESENDS if rehearsal.resends else _REPEATS)
    return receipts


def _posts(published: Published) -> list[Record]:
    return [record for record in published.records if record.uri in published.notes]


def _gate(call: Call, gate: Gate, post: Record, published: Published) -> Json:
    uri = gate.uri(call.network, post.uri)
    values = (each.value for each in published.records if each.uri == uri)
    return {} if uri in published.gone else next(values, {})


def _receipt(
    call: Call, action: str, prepared: PreparedPost, post: Record, published: Published
) -> PostReceipt:
    network, notes = call.network, msgspec.convert(published.notes[post.uri], PostNotes)
    given, deleted = prepared.given, post.uri in published.gone
    threadgate, postgate = (_gate(call, gate, post, published) for gate in (THREADGATE, POSTGATE))
    warnings = [_UNRESOLVED] if notes.unresolved_mentions else []
    warnings += text_warnings(given.text, bool(given.rich))
    if stills := [
        f"images[{n}]"
        for n, each in enumerate(prepared.pictures)
        if given.images and each.was_animation
    ]:
        warnings.append(_STILL.format(", ".join(stills)))
    card = None
    if shown := card_preview(post.value):
        card = asdict(shown) | {
            "from": "link" if given.link else "text",
            "looked_up": notes.card_looked_up,
            "note": None if shown.title else _UNTITLED,
        }
        warnings += filter(None, [notes.card_warning])
    elif given.card:
        warnings.append(_NO_LINK)
    return PostReceipt(
        action=action,
        unchanged=published.unchanged,
        uri=post.uri,
        cid=post.cid,
        web_url=record_link(network, post.uri),
        text=str(post.value.get("text")),
        deleted=deleted,
        reply_to=reply_uri(post.value, "parent"),
        warning=_DELETED if deleted else " ".join(warnings) or None,
        threadgate_uri=THREADGATE.uri(network, post.uri) if threadgate else None,
        postgate_uri=POSTGATE.uri(network, post.uri) if postgate else None,
        link_card=card,
        who_may_reply=who_may_reply(network, threadgate) if threadgate else UNSET,
        unresolved_mentions=notes.unresolved_mentions,
        from_saved_settings=notes.from_saved_settings,
    )


def dry_run_text(receipt: PostReceipt | ThreadReceipt, arguments: object) -> Text:
    posts = receipt.posts if isinstance(receipt, ThreadReceipt) else [receipt]
    assert receipt.quota is not UNSET
    quota, count = receipt.quota, len(posts)
    return lines(
        say("Dry run: this call published nothing."),
        *(
            lines(say("Post {} of {}:", n, count) if count > 1 else None, _post_text(post))
            for n, post in enumerate(posts, 1)
        ),
        say("quota: it would take {} of the {} left", quota.would_take, quota.left),
        None if receipt.unchanged else say("To publish it, make the same call without dry_run."),
    )


def _ack_text(has_inbox: bool) -> Text:
    if has_inbox:
        return say("ack: it would take the post that it answers out of the inbox")
    return say("ack: it would acknowledge nothing, since this account's events go to a webhook")


def _post_text(post: PostReceipt) -> Text:
    assert post.preview is not UNSET
    unresolved, saved = post.unresolved_mentions, post.from_saved_settings
    warning = " ".join(filter(None, [post.warning, (post.link_card or {}).get("note")]))
    return lines(
        say("earlier post: {}", identifier(post.uri)) if post.uri else None,
        say("in reply to {}", identifier(post.reply_to)) if post.reply_to else None,
        preview_text(post.text, post.preview),
        None if post.would_acknowledge is UNSET else _ack_text(post.would_acknowledge),
        None if post.who_may_reply is UNSET else say("who may reply: {}", post.who_may_reply),
        say("from saved settings: {}", join(", ", map(identifier, saved))) if saved else None,
        say("unresolved_mentions: {}", join(", ", unresolved)) if unresolved else None,
        say("warning: {}", warning) if warning else None,
    )
