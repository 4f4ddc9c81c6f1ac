"""From checked parts to the one commit that holds their posts and gates."""

from math import floor

from attrs import asdict, define, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.publishing import Commit
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError, Code, CredentialRefused, UpstreamError, invalid
from at_mcp.records import posts
from at_mcp.records.app_settings import InteractionDefaults
from at_mcp.records.gates import allow_rules, embedding_rules
from at_mcp.records.posts import POSTGATE, THREADGATE
from at_mcp.records.preferences import PreferenceList
from at_mcp.records.writes import Write, new_record
from at_mcp.syntax import Json
from at_mcp.tools.writing.facets import find_accounts
from at_mcp.tools.writing.parts import ReadyPart
from at_mcp.tools.writing.subjects import quote_reference, reply_references
from at_mcp.waiting import gather
from at_mcp.xrpc.client import json_body

_SAVED_SETTINGS_MAX_AGE = 30
# A PDS reads 1,000,000 bytes of a request, which holds a little more than its writes.
_MAX_COMMIT_BYTES = 995_000


@frozen(kw_only=True)
class PostNotes:
    """
    What a post's receipt cannot learn from the records.

    The journal keeps these across upgrades, so every field needs a default.
    """

    unresolved_mentions: list[str] = field(factory=list)
    from_saved_settings: list[str] = field(factory=list)


@define
class Composer:
    """Each part answers the one before it, and the first answers `reply_to`, if that is given."""

    _call: Call
    _parts: list[ReadyPart]
    _reply_to: str | None
    _reply_rule: list[str] | None

    _reply: Json | None = field(default=None, init=False)
    _saved: Json = field(factory=dict, init=False)
    _dids: dict[str, str] = field(factory=dict, init=False)
    _quoted: dict[str, Json] = field(factory=dict, init=False)
    _blobs: dict[str, list[Json]] = field(factory=dict, init=False)

    async def compose(self) -> Commit:
        """Its notes are each post's `PostNotes`, by URI."""

        async def read_then_upload() -> None:
            quotes = map(self._read_quote, self._parts)
            await gather([self._read_parent(), self._read_saved_settings(), *quotes])
            await self.upload()

        await gather([self._find_mentioned(), read_then_upload()])
        commit = self._commit()
        _check_size(commit, is_thread=len(self._parts) > 1)
        return commit

    async def upload(self) -> None:
        async def upload_for(part: ReadyPart) -> None:
            uploads = (self._call.upload(picture.blob) for picture in part.pictures)
            self._blobs[part.prefix] = await gather(uploads)

        await gather(map(upload_for, self._parts))

    async def _find_mentioned(self) -> None:
        handles = (handle for part in self._parts for handle in part.rich.handles)
        self._dids = await find_accounts(self._call, handles)

    async def _read_parent(self) -> None:
        if self._reply_to is not None:
            self._reply = await reply_references(self._call, self._reply_to)

    async def _read_quote(self, part: ReadyPart) -> None:
        if (uri := part.given.quote) is not None:
            self._quoted[part.prefix] = await quote_reference(
                self._call, uri, f"{part.prefix}quote"
            )

    async def _read_saved_settings(self) -> None:
        """Without them a post would go out open to people whom the account has shut out."""
        call = self._call
        if (self._reply_to or self._reply_rule is not None) and all(
            part.given.quotes for part in self._parts
        ):
            return
        try:
            entries = await call.identity.preferences.recent(call, _SAVED_SETTINGS_MAX_AGE)
        except UpstreamError as problem:
            if isinstance(problem, CredentialRefused) or problem.code is Code.upstream_rate_limited:
                raise
            reason = f"Your saved reply and quote rules could not be read. {problem.reason}"
            raise CallError(Code.saved_settings_unreadable, reason) from None
        self._saved = PreferenceList(call.network, entries).get(InteractionDefaults.kind)

    def _commit(self) -> Commit:
        call, reply = self._call, self._reply
        collection = call.network.nsid("feed.post")
        writes, notes = list[Write](), {}
        # Apps order a thread by time, so each part is a millisecond after the last.
        for millisecond, part in enumerate(self._parts, floor(call.now() * 1000)):
            now = (millisecond + 0.5) / 1000
            record = new_record(
                collection,
                now,
                text=part.rich.text,
                facets=part.rich.facets(call.network, self._dids),
                reply=reply,
                embed=posts.embed(call.network, self._media(part), self._quoted.get(part.prefix)),
                langs=part.given.languages or None,
                labels=posts.self_labels(list(part.given.labels or ())),
            )
            post = Write(Repository(call).uri(collection), record)
            gates, from_saved_settings = self._gates(part, post.uri, now, is_root=reply is None)
            writes += [post, *gates]
            unresolved = [handle for handle in part.rich.handles if handle not in self._dids]
            notes[post.uri] = asdict(
                PostNotes(unresolved_mentions=unresolved, from_saved_settings=from_saved_settings)
            )
            if part is not self._parts[-1]:
                reference = post.record.reference
                reply = {"root": reply["root"] if reply else reference, "parent": reference}
        return Commit(writes, notes)

    def _media(self, part: ReadyPart) -> Json | None:
        network, blobs = self._call.network, self._blobs[part.prefix]
        if link := part.given.link:
            words = (link.title or "", link.description or "")
            return posts.card_embed(network, link.address, *words, blobs[0] if blobs else None)
        if images := part.given.images:
            pictures = [
                (blob, image.alt, picture.width, picture.height)
                for blob, image, picture in zip(blobs, images, part.pictures, strict=True)
            ]
            return posts.pictures_embed(network, pictures)
        return None

    def _gates(
        self, part: ReadyPart, post: str, now: float, is_root: bool
    ) -> tuple[list[Write], list[str]]:
        """The gates, and the arguments for which a saved rule stood in."""
        network, words, quotes = self._call.network, self._reply_rule, part.given.quotes
        allow = self._saved.get("threadgateAllowRules")
        embedding = self._saved.get("postgateEmbeddingRules")
        if words is not None:
            allow = allow_rules(network, words)
        if quotes is not None:
            embedding = embedding_rules(network, quotes)
        if not is_root:
            allow = None
        threadgate = THREADGATE.writes(network, post, now, None, {THREADGATE.rules: allow})
        postgate = POSTGATE.writes(network, post, now, None, {POSTGATE.rules: embedding})
        saved = ["reply_rule"] if threadgate and words is None else []
        saved += ["quotes"] if postgate and quotes is None else []
        return threadgate + postgate, saved


def _check_size(commit: Commit, is_thread: bool) -> None:
    """No lexicon bounds alt text, a card or the number of facets."""
    size = len(json_body([write.operation() for write in commit.writes]))
    if size > _MAX_COMMIT_BYTES:
        problem = (
            f"would make a request of {size} bytes, {size - _MAX_COMMIT_BYTES} more than a PDS "
            "takes; text, alt text and cards all count"
        )
        raise invalid("posts" if is_thread else "arguments", problem)
