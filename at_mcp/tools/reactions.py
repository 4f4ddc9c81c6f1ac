"""Liking and reposting, taking either back, and reading who did."""

import re
from typing import Annotated

from attrs import evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import AtUri
from at_mcp.social.fields import child
from at_mcp.social.pages import Page
from at_mcp.social.profiles import ACCOUNTS, Profile, profile_of
from at_mcp.toolkit.argument_types import LIKEABLE, LikeableUri, PageArguments, PostUri, arg
from at_mcp.toolkit.declaration import Family, Tool
from at_mcp.toolkit.receipts import DeletionReceipt, RecordReceipt
from at_mcp.tools.shared.editing import readable
from at_mcp.tools.shared.moderation import read_moderated
from at_mcp.tools.shared.relations import (
    Relations,
    ViewerState,
    viewer_state,
    viewer_state_if_known,
)

_LIKERS = evolve(
    ACCOUNTS, summarise=lambda network, like: profile_of(network, child(like, "actor"))
)
_RECORD_CID = re.compile("bafyrei[a-z2-7]{52}")


@frozen(kw_only=True)
class LikesArguments(PageArguments):
    uri: LikeableUri


@Tool.read(text=_LIKERS.text)
async def get_likes(call: Call, arguments: LikesArguments) -> Page[Profile]:
    """Who liked a post, feed or labeler. For the posts you liked, use get_actor_likes."""
    return await read_moderated(
        call, _LIKERS, arguments, Method.appview("feed.getLikes"), "likes", uri=arguments.uri
    )


@frozen(kw_only=True)
class RepostsArguments(PageArguments):
    uri: PostUri


@Tool.read(text=ACCOUNTS.text)
async def get_reposted_by(call: Call, arguments: RepostsArguments) -> Page[Profile]:
    """Who reposted a post."""
    return await read_moderated(
        call,
        ACCOUNTS,
        arguments,
        Method.appview("feed.getRepostedBy"),
        "repostedBy",
        uri=arguments.uri,
    )


def _trimmed(text: str | None) -> str | None:
    return text and text.strip()


@frozen(kw_only=True)
class Reaction:
    """Arguments that name what to like or repost."""

    uri: str
    cid: Annotated[str | None, arg("Looked up if left out.")] = field(
        default=None, converter=_trimmed
    )

    def __attrs_post_init__(self) -> None:
        if self.cid is not None and not _RECORD_CID.fullmatch(self.cid):
            raise invalid("cid", "is not a record's CID; leave it out to have it looked up")


@frozen(kw_only=True)
class LikeArguments(Reaction):
    uri: LikeableUri


@frozen(kw_only=True)
class RepostArguments(Reaction):
    uri: PostUri


@frozen(kw_only=True)
class UnlikeArguments:
    uri: Annotated[
        str,
        arg(
            "What you liked, or the like record.",
            refers=("feed.like", *LIKEABLE),
            code=Code.wrong_record_kind,
        ),
    ]


@frozen(kw_only=True)
class UnrepostArguments:
    uri: Annotated[
        str,
        arg(
            "The post, or the repost record.",
            refers=("feed.repost", "feed.post"),
            code=Code.wrong_record_kind,
        ),
    ]


@frozen(kw_only=True)
class ReactionReceipt(RecordReceipt):
    subject_uri: str
    subject_cid: str | None


@frozen(kw_only=True)
class ReactionUndone(DeletionReceipt):
    subject_uri: str | None


@Tool.write(core=True)
async def like(call: WriteCall, arguments: LikeArguments) -> ReactionReceipt:
    """Like a post, a feed or a labeler. Liking it again changes nothing."""
    return await _react(call, "like", arguments)


@Tool.manage(core=True)
async def unlike(call: WriteCall, arguments: UnlikeArguments) -> ReactionUndone:
    """Take back a like."""
    return await _take_back(call, "like", arguments.uri)


@Tool.write(core=True, publishes=True)
async def repost(call: WriteCall, arguments: RepostArguments) -> ReactionReceipt:
    """Share a post with your followers as it is. Reposting it again changes nothing."""
    return await _react(call, "repost", arguments)


@Tool.manage(core=True)
async def unrepost(call: WriteCall, arguments: UnrepostArguments) -> ReactionUndone:
    """Take back a repost."""
    return await _take_back(call, "repost", arguments.uri)


def _relations(call: WriteCall, kind: str) -> Relations:
    return Relations(call, (call.network.nsid(f"feed.{kind}"),), kind)


async def _react(call: WriteCall, kind: str, reaction: Reaction) -> ReactionReceipt:
    relations, note = _relations(call, kind), None
    seen = await viewer_state(call, reaction.uri)
    record = existing = await relations.existing(reaction.uri, seen)
    if record is None:
        if (cid := await _checked_cid(call, reaction, seen)) is None:
            cid, note = reaction.cid, "The cid could not be checked; its record may be deleted."
        record = await relations.make({"uri": reaction.uri, "cid": cid})
    subject = record.value["subject"]
    return ReactionReceipt(
        action=kind,
        unchanged=existing is not None,
        uri=record.uri,
        cid=record.cid,
        note=note,
        subject_uri=reaction.uri,
        subject_cid=subject.get("cid") if isinstance(subject, dict) else None,
    )


async def _checked_cid(call: Call, reaction: Reaction, seen: ViewerState | None) -> str | None:
    """The version to react to. None if the caller named one, and no service can confirm it."""
    uri, given = reaction.uri, reaction.cid
    if seen is None:
        author = await viewer_state_if_known(call, AtUri.parse(uri).authority)
        if author is not None and author.blocked:
            reason = "A block stands between you and its author."
            raise CallError(Code.subject_cid_unknown, reason, advice="Leave it be.", uri=uri)
    elif seen.cid is not None and given in (None, seen.cid):
        return seen.cid

    # The record may be newer than anything the AppView has seen.
    record = await readable(call, uri)
    current = record.cid if record else seen.cid if seen else None
    if current is None and given is None:
        reason = "Nothing can be read at that uri: it is deleted, mistyped or not indexed yet."
        raise CallError(Code.subject_cid_unknown, reason, uri=uri)
    if current is not None and given not in (None, current):
        reason = "That cid is not the record's."
        raise CallError(Code.subject_cid_mismatch, reason, uri=uri, cid=given, current_cid=current)
    return current


async def _take_back(call: WriteCall, kind: str, target: str) -> ReactionUndone:
    undone = await _relations(call, kind).undo(target)
    gone = f"That {kind} record is not there. To be sure that no other is, pass the post's URI."
    return ReactionUndone(
        action=f"un{kind}",
        unchanged=not undone.deleted,
        uri=next(iter(undone.deleted), None),
        note=None if undone.subject or undone.deleted else gone,
        deleted=undone.deleted,
        subject_uri=undone.subject,
    )


FAMILY = Family("reactions", [get_likes, get_reposted_by, like, unlike, repost, unrepost])
