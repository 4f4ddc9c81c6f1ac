"""From prepared posts to the one commit that holds them: what they answer, quote and carry."""

from collections.abc import Callable
from math import floor
from typing import Any

from attrs import asdict, define, evolve, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.conduct import binds_posts
from at_mcp.accounts.publishing import Commit
from at_mcp.accounts.repository import Repository
from at_mcp.accounts.videos import ready_video
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import (
    CallError,
    Code,
    CredentialRefused,
    Refused,
    Unreadable,
    UpstreamError,
    invalid,
)
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import PICTURES_WITHOUT_GALLERY, Network
from at_mcp.protocol.records import Record, Write, is_cid, new_record
from at_mcp.protocol.syntax import AtUri, Json
from at_mcp.social.gates import (
    POSTGATE,
    THREADGATE,
    Gate,
    allow_rules,
    embedding_rules,
    quotes_word,
)
from at_mcp.social.labels import self_labels
from at_mcp.social.preferences import InteractionDefaults
from at_mcp.store.videos import VideoJob
from at_mcp.tools.posting.cards import Card, filled_in
from at_mcp.tools.posting.inputs import PreparedPost
from at_mcp.tools.posting.video_embeds import video_embed
from at_mcp.tools.shared.editing import is_own, record_uri
from at_mcp.tools.shared.lookups import find_accounts
from at_mcp.tools.shared.relations import viewer_state_if_known
from at_mcp.util.deferreds import Pending, gather
from at_mcp.xrpc.client import Blob, json_body

_SAVED_SETTINGS_MAX_AGE = 30
_REFUSALS = (Code.upstream_rejected, Code.upstream_not_implemented)


@frozen(kw_only=True)
class PostNotes:
    """
    What a post's receipt cannot learn from the records.

    The journal keeps these across upgrades, so every field needs a default.
    """

    unresolved_mentions: list[str] = field(factory=list)
    from_saved_settings: list[str] = field(factory=list)
    card_looked_up: bool = False
    card_warning: str | None = None


@define
class Composer:
    """
    Makes the one commit of a post or a thread, reading and uploading what that needs.

    Each post answers the one before it, and the first answers `reply_to`, if that is given.
    """

    _call: WriteCall
    _posts: list[PreparedPost]
    _reply_to: str | None
    _reply_rule: list[str] | None
    _upload: Callable[[Blob], Pending[Json]]

    _reply: Json | None = field(default=None, init=False)
    _saved: Json = field(factory=dict, init=False)
    _dids: dict[str, str] = field(factory=dict, init=False)
    _quoted: dict[str, Json] = field(factory=dict, init=False)
    _videos: dict[str, VideoJob] = field(factory=dict, init=False)
    _blobs: dict[str, list[Json]] = field(factory=dict, init=False)
    _cards: dict[str, Card] = field(factory=dict, init=False)

    async def compose(self) -> Commit:
        """Its notes are each post's `PostNotes`, by URI."""

        async def read() -> None:
            quotes = map(self._read_quote, self._posts)
            await gather([self._read_parent(), self._read_saved_settings(), *quotes])

        async def read_then_upload() -> None:
            await read()
            await self.upload()

        await gather(map(self._find_video, self._posts))
        if binds_posts(self._call.limits):
            # No picture is uploaded for a post that its turn would refuse.
            await gather([self._find_mentioned(), read()])
            self._blobs = {post.prefix: [{} for _ in post.blobs] for post in self._posts}
            await self._call.check_conduct(self._commit().writes)
            await self.upload()
        else:
            await gather([self._find_mentioned(), read_then_upload()])
        # Last, since a URL can carry data out: a post that is refused by now has told no one.
        await gather(map(self._fill_card, self._posts))
        commit = self._commit()
        _check_size(commit, is_thread=len(self._posts) > 1)
        return commit

    async def upload(self) -> None:
        async def upload_for(post: PreparedPost) -> None:
            self._blobs[post.prefix] = await gather(map(self._upload, post.blobs))

        await gather(map(upload_for, self._posts))

    async def _fill_card(self, post: PreparedPost) -> None:
        if link := post.link:
            self._call.check_pause()
            thumb = next(iter(self._blobs[post.prefix]), None)
            card = Card(link.address, link.title or "", link.description or "", thumb)
            self._cards[post.prefix] = await filled_in(self._call, card, self._upload)

    async def _find_video(self, post: PreparedPost) -> None:
        if post.video:
            argument = f"{post.prefix}video.id"
            self._videos[post.prefix] = await ready_video(self._call, post.video.id, argument)

    async def _find_mentioned(self) -> None:
        handles = (handle for post in self._posts for handle in post.rich.handles)
        self._dids = await find_accounts(self._call, handles)

    async def _read_parent(self) -> None:
        if self._reply_to is not None:
            self._reply = await reply_references(self._call, self._reply_to)

    async def _read_quote(self, post: PreparedPost) -> None:
        if (uri := post.given.quote) is not None:
            self._quoted[post.prefix] = await quote_reference(
                self._call, uri, f"{post.prefix}quote"
            )

    async def _read_saved_settings(self) -> None:
        """Without them a post would go out open to people whom the account has shut out."""
        call = self._call
        if (self._reply_to or self._reply_rule is not None) and all(
            post.given.quotes for post in self._posts
        ):
            return
        try:
            saved = await call.recent_preferences(_SAVED_SETTINGS_MAX_AGE)
        except UpstreamError as problem:
            if isinstance(problem, CredentialRefused) or problem.code is Code.upstream_rate_limited:
                raise
            reason = f"Your saved reply and quote rules could not be read. {problem.reason}"
            raise CallError(Code.saved_settings_unreadable, reason) from None
        self._saved = saved.get(InteractionDefaults.kind)

    def _commit(self) -> Commit:
        call, reply = self._call, self._reply
        collection = call.network.nsid("feed.post")
        writes, notes = list[Write](), {}
        # Apps order a thread by time, so each post is a millisecond after the last.
        for millisecond, post in enumerate(self._posts, floor(call.now() * 1000)):
            now = (millisecond + 0.5) / 1000
            record = new_record(
                collection,
                now,
                text=post.rich.text,
                facets=post.rich.facets(call.network, self._dids),
                reply=reply,
                embed=embed(call.network, self._media(post), self._quoted.get(post.prefix)),
                langs=post.given.languages or None,
                tags=post.given.extra_tags or None,
                labels=self_labels(list(post.given.labels or ())),
            )
            write = Write(Repository(call).uri(collection), record)
            gates, from_saved_settings = self._gates(post, write.uri, now, is_root=reply is None)
            writes += [write, *gates]
            unresolved = [handle for handle in post.rich.handles if handle not in self._dids]
            noted = PostNotes(
                unresolved_mentions=unresolved, from_saved_settings=from_saved_settings
            )
            if card := self._cards.get(post.prefix):
                noted = evolve(noted, card_looked_up=card.looked_up, card_warning=card.warning)
            notes[write.uri] = asdict(noted)
            if post is not self._posts[-1]:
                reference = write.record.reference
                reply = {"root": reply["root"] if reply else reference, "parent": reference}
        return Commit(writes, notes, [it.picture for it in self._cards.values() if it.picture])

    def _media(self, post: PreparedPost) -> Json | None:
        network, blobs = self._call.network, self._blobs[post.prefix]
        if post.video:
            return video_embed(network, post.video, self._videos[post.prefix], blobs)
        if card := self._cards.get(post.prefix):
            return card.embed(network)
        if images := post.given.images:
            pictures = [
                (blob, image.alt, picture.width, picture.height)
                for blob, image, picture in zip(blobs, images, post.pictures, strict=True)
            ]
            return pictures_embed(network, pictures)
        return None

    def _gates(
        self, post: PreparedPost, uri: str, now: float, is_root: bool
    ) -> tuple[list[Write], list[str]]:
        """The gates, and the arguments for which a saved rule stood in."""
        network, words, quotes = self._call.network, self._reply_rule, post.given.quotes
        allow = self._saved.get("threadgateAllowRules")
        embedding = self._saved.get("postgateEmbeddingRules")
        if words is not None:
            allow = allow_rules(network, words)
        if quotes is not None:
            embedding = embedding_rules(network, quotes)
        if not is_root:
            allow = None
        threadgate = THREADGATE.writes(network, uri, now, None, {THREADGATE.rules: allow})
        postgate = POSTGATE.writes(network, uri, now, None, {POSTGATE.rules: embedding})
        saved = ["reply_rule"] if threadgate and words is None else []
        saved += ["quotes"] if postgate and quotes is None else []
        return threadgate + postgate, saved


# A PDS reads 1,000,000 bytes of a request, which holds a little more than its writes.
_MAX_COMMIT_BYTES = 995_000


def _check_size(commit: Commit, is_thread: bool) -> None:
    """No lexicon bounds alt text, a card or the number of facets."""
    size = len(json_body([write.operation() for write in commit.writes]))
    if size > _MAX_COMMIT_BYTES:
        problem = (
            f"would make a request of {size} bytes, {size - _MAX_COMMIT_BYTES} more than a PDS "
            "takes; text, alt text and cards all count"
        )
        raise invalid("posts" if is_thread else "arguments", problem)


def pictures_embed(network: Network, pictures: list[tuple[Json, str, int, int]]) -> Json:
    """Each picture is its blob, alt text, width and height."""
    images = [
        {"image": blob, "alt": alt, "aspectRatio": {"width": width, "height": height}}
        for blob, alt, width, height in pictures
    ]
    if len(images) <= PICTURES_WITHOUT_GALLERY:
        return {"$type": network.nsid("embed.images"), "images": images}
    gallery = network.nsid("embed.gallery")
    return {"$type": gallery, "items": [{"$type": f"{gallery}#image", **each} for each in images]}


def embed(network: Network, media: Json | None, quoted: Json | None) -> Json | None:
    if quoted is None:
        return media
    quote = {"$type": network.nsid("embed.record"), "record": quoted}
    if media is None:
        return quote
    return {"$type": network.nsid("embed.recordWithMedia"), "record": quote, "media": media}


@frozen
class _Referenced:
    """A record that a new post answers or quotes."""

    record: Record
    # What the AppView lets this account do with it; None if the AppView did not show it.
    viewer: Json | None


async def reply_references(call: Call, uri: str) -> Json:
    """The `reply` field of an answer to `uri`, if the account may answer it."""
    parent = await _look(call, uri)
    root = await _root(call, parent.record)
    if parent.viewer is None:
        blocked, closed = await gather([_blocked(call, uri), _replies_off(call, root["uri"])])
    else:
        blocked, closed = False, bool(parent.viewer.get("replyDisabled"))
    if blocked:
        raise CallError(Code.reply_disabled, "A block stands between you and its author.", uri=uri)
    if closed:
        reason = "The thread's author has limited who may reply, and you may not."
        raise CallError(Code.reply_disabled, reason, uri=uri)
    return {"root": root, "parent": parent.record.reference}


async def quote_reference(call: Call, uri: str, argument: str) -> Json:
    """A quote that no reader would be shown is refused."""
    quoted = await _look(call, uri)
    if quoted.viewer is None:
        blocked, closed = await gather([_blocked(call, uri), _quotes_off(call, uri)])
    else:
        blocked, closed = False, bool(quoted.viewer.get("embeddingDisabled"))
    if blocked:
        raise invalid(argument, "cannot be quoted: a block stands between you and its author")
    if closed:
        raise invalid(argument, "is a post whose author has turned quoting off")
    return quoted.record.reference


async def read_record(call: Call, uri: str) -> Record:
    """An outage keeps its own code, since it says nothing of the record."""
    try:
        record = await Repository(call).get(uri)
    except Unreadable as problem:
        raise _unreadable(uri, "unusable_answer", problem.reason) from None
    except Refused as refusal:
        if refusal.code not in _REFUSALS:
            raise
        said = {name: refusal.details.get(name) for name in ("service_error", "upstream_message")}
        raise _unreadable(uri, "refused", refusal.reason, **said) from None
    if record is None:
        raise _unreadable(uri, "not_found", "It was deleted, or never existed.")
    return Record(uri, record.cid, record.value)


async def _look(call: Call, uri: str) -> _Referenced:
    """One request, unless the record is too new for the AppView or is not a post."""
    if record_uri(call, uri, "feed.post"):
        try:
            views = (await call.query(Method.appview("feed.getPosts"), uris=[uri])).get("posts")
        except Refused as refusal:
            if refusal.code not in _REFUSALS:
                raise
            views = None
        match views:
            case [{"cid": str(cid), "record": dict(value), **view}]:
                viewer = view.get("viewer")
                return _Referenced(
                    Record(uri, cid, value), viewer if isinstance(viewer, dict) else {}
                )
    return _Referenced(await read_record(call, uri), None)


async def _root(call: Call, parent: Record) -> Json:
    match parent.value.get("reply"):
        case None:
            return parent.reference
        case {"root": {"uri": str(uri), "cid": str(cid)}} if is_cid(cid):
            try:
                root = AtUri.parse(uri)
            except ValueError:
                root = None
            if root is not None and root.key:
                return {"uri": await call.canonical(root), "cid": cid}
    raise _unreadable(parent.uri, "unusable_answer", "It names its thread in a malformed way.")


async def _blocked(call: Call, uri: str) -> bool:
    """The AppView leaves out a post across a block, just as it does one that it has not seen."""
    author = AtUri.parse(uri).authority
    seen = None if author == call.did else await viewer_state_if_known(call, author)
    return seen is not None and seen.blocked


async def _replies_off(call: Call, root: str) -> bool:
    """Whether no one may reply. Only the AppView can weigh any finer rule."""
    return await _rules(call, THREADGATE, root) == []


async def _quotes_off(call: Call, uri: str) -> bool:
    return quotes_word(call.network, await _rules(call, POSTGATE, uri)) == "disabled"


async def _rules(call: Call, gate: Gate, post: str) -> object:
    """Those that bind this account, if they can be read. A gate never binds its own author."""
    if not record_uri(call, post, "feed.post") or is_own(call, post, "feed.post"):
        return None
    try:
        record = await Repository(call).get(gate.uri(call.network, post))
    except UpstreamError:
        return None
    return record.value.get(gate.rules) if record else None


def _unreadable(uri: str, cause: str, why: str, **details: Any) -> CallError:
    reason = f"The record at {uri} could not be read. {why}"
    return CallError(Code.referenced_record_unreadable, reason, uri=uri, cause=cause, **details)
