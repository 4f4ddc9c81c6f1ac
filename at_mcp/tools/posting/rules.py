"""Who may answer or quote the account's posts, and setting aside those who did."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.records import Write
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.social import gates
from at_mcp.social.content import quoted_uri, reply_uri
from at_mcp.social.gates import POSTGATE, THREADGATE, Gate, Quotes
from at_mcp.toolkit.argument_types import PostUri, ReplyRule, arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.posting.composing import read_record
from at_mcp.tools.shared.editing import is_own, missing, record_uri, require_own
from at_mcp.util.deferreds import gather


@frozen(kw_only=True)
class InteractionArguments:
    uri: PostUri
    reply_rule: ReplyRule | None = None
    quotes: Quotes | None = None

    def __attrs_post_init__(self) -> None:
        gates.check_reply_rule(self.reply_rule)


@frozen(kw_only=True)
class TheirReply:
    """Arguments that name a reply in one of the account's threads."""

    uri: Annotated[PostUri, arg("The reply.")]


@frozen(kw_only=True)
class TheirQuote:
    """Arguments that name a quote of one of the account's posts."""

    uri: Annotated[PostUri, arg("The post that quotes yours.")]


@frozen
class Rules:
    """Who may answer a post, and who may quote it. A reply has no `reply_rule` of its own."""

    reply_rule: list[str] | None
    quotes: Quotes


@frozen(kw_only=True)
class InteractionReceipt(Receipt):
    uri: str
    reply_rule: list[str] | None
    quotes: Quotes
    previous: Rules
    threadgate_uri: str | None
    postgate_uri: str | None
    note: str | None


@frozen(kw_only=True)
class SetAsideReceipt(Receipt):
    """
    The receipt for setting a reply or a quote aside, or restoring it.

    `subject_uri` is the account's own post.
    """

    uri: str
    subject_uri: str
    note: str | None


@frozen
class _Interaction:
    """A reply or a quote: the gate that can set it aside, and how it names our post."""

    gate: Gate
    subject: Callable[[Json], str | None]
    described: str


_REPLY = _Interaction(THREADGATE, partial(reply_uri, which="root"), "a reply in a thread of yours")
_QUOTE = _Interaction(POSTGATE, quoted_uri, "a post that quotes one of yours")


@Tool.write()
async def set_post_interactions(
    call: WriteCall, arguments: InteractionArguments
) -> InteractionReceipt:
    """Change who may reply to one of your posts, or quote it. A rule left out is kept."""
    network, repository, uri = call.network, Repository(call), arguments.uri
    require_own(call, "uri", uri)
    threadgate, postgate = THREADGATE.uri(network, uri), POSTGATE.uri(network, uri)
    changes: dict[Gate, object] = {}
    if arguments.reply_rule is not None:
        changes[THREADGATE] = gates.allow_rules(network, arguments.reply_rule)
    if arguments.quotes is not None:
        changes[POSTGATE] = gates.embedding_rules(network, arguments.quotes)
    before: dict[str, Json] = {}

    async def plan() -> list[Write]:
        uris = [uri, threadgate, postgate]
        found = zip(uris, await gather(map(repository.get, uris)), strict=True)
        before.update({each: record.value for each, record in found if record})
        if uri not in before:
            raise missing(uri, "post")
        if THREADGATE in changes and "reply" in before[uri]:
            raise invalid("reply_rule", "belongs to a thread's first post, and this is a reply")
        return [
            write
            for gate, rules in changes.items()
            for write in gate.writes(
                network, uri, call.now(), before.get(gate.uri(network, uri)), {gate.rules: rules}
            )
        ]

    def rules_in(records: dict[str, Json]) -> Rules:
        allow = records.get(threadgate, {}).get(THREADGATE.rules)
        return Rules(
            None if "reply" in records[uri] else gates.reply_words(network, allow),
            gates.quotes_word(network, records.get(postgate, {}).get(POSTGATE.rules)),
        )

    writes = await repository.transact(plan)
    after = before | {write.uri: write.value or {} for write in writes}
    now = rules_in(after)
    notes = [gates.EMPTY_REPLY_RULE] if arguments.reply_rule == [] else []
    notes += ["To undo, call again with the rules in previous."] if writes else []
    return InteractionReceipt(
        action="set_post_interactions",
        unchanged=not writes,
        uri=uri,
        reply_rule=now.reply_rule,
        quotes=now.quotes,
        previous=rules_in(before),
        threadgate_uri=threadgate if after.get(threadgate) else None,
        postgate_uri=postgate if after.get(postgate) else None,
        note=" ".join(notes) or None,
    )


@Tool.manage(core=True)
async def hide_reply(call: WriteCall, arguments: TheirReply) -> SetAsideReceipt:
    """Hide a reply, for everyone, in a thread that you began."""
    return await _set_aside(call, _REPLY, arguments.uri, True, "hide_reply", "unhide_reply")


@Tool.manage()
async def unhide_reply(call: WriteCall, arguments: TheirReply) -> SetAsideReceipt:
    """Show a reply that you hid."""
    return await _set_aside(call, _REPLY, arguments.uri, False, "unhide_reply", "hide_reply")


@Tool.manage()
async def detach_quote(call: WriteCall, arguments: TheirQuote) -> SetAsideReceipt:
    """Take your post out of a post that quotes it."""
    return await _set_aside(call, _QUOTE, arguments.uri, True, "detach_quote", "reattach_quote")


@Tool.manage()
async def reattach_quote(call: WriteCall, arguments: TheirQuote) -> SetAsideReceipt:
    """Let a quote that you detached show your post again."""
    return await _set_aside(call, _QUOTE, arguments.uri, False, "reattach_quote", "detach_quote")


async def _set_aside(
    call: WriteCall, answer: _Interaction, uri: str, aside: bool, action: str, undo: str
) -> SetAsideReceipt:
    gate, repository = answer.gate, Repository(call)
    try:
        post = await _own_subject(call, answer, uri)
    except CallError as problem:
        # A deleted answer still takes up a place on its gate's list.
        if aside or problem.code is not Code.referenced_record_unreadable:
            raise
        if not (listing := await _posts_listing(call, gate, uri)):
            raise
        post = listing[0]

    async def plan() -> list[Write]:
        record = await repository.get(gate.uri(call.network, post))
        before = record.value if record else None
        listed = _listed(gate, before)
        if (uri in listed) == aside:
            return []
        if aside and len(listed) >= gate.max_set_aside:
            problem = f"is one too many: a post can set aside {gate.max_set_aside} at most"
            raise invalid("uri", problem)
        listed = [*listed, uri] if aside else [each for each in listed if each != uri]
        return gate.writes(call.network, post, call.now(), before, {gate.set_aside: listed})

    changed = await repository.transact(plan)
    return SetAsideReceipt(
        action=action,
        unchanged=not changed,
        uri=uri,
        subject_uri=post,
        note=f"To undo, call {undo}." if changed else None,
    )


async def _own_subject(call: Call, answer: _Interaction, uri: str) -> str:
    named = record_uri(call, answer.subject((await read_record(call, uri)).value), "feed.post")
    if named and is_own(call, post := await call.canonical(named), "feed.post"):
        return post
    raise invalid("uri", f"is not {answer.described}")


async def _posts_listing(call: Call, gate: Gate, uri: str) -> list[str]:
    repository, network = Repository(call), call.network
    return [
        repository.uri(network.nsid("feed.post"), AtUri.parse(record.uri).key)
        for record in await repository.all(network.nsid(gate.collection))
        if uri in _listed(gate, record.value)
    ]


def _listed(gate: Gate, record: Json | None) -> list[str]:
    listed = (record or {}).get(gate.set_aside)
    return listed if isinstance(listed, list) else []
