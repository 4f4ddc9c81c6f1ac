"""
The limits on what a post may do: `require_alt`, `addressed_only` and `replies_per_thread`.

They are judged from the records that would be sent, so no tool has a way round them. A look-up
that fails refuses the post, with its own error.
"""

from typing import Any

from attrs import define, field

from at_mcp.accounts.call import Call
from at_mcp.accounts.profiles import batches, read_profiles
from at_mcp.errors import CallError, Code, Refused
from at_mcp.limits import Limits
from at_mcp.protocol.methods import Method
from at_mcp.protocol.syntax import AtUri, Json, is_at_uri
from at_mcp.social.content import mentioned_dids, quoted_uri, reply_uri
from at_mcp.social.fields import child, children, kind_of, string
from at_mcp.store.threads import ThreadPost, ThreadPosts
from at_mcp.util.deferreds import gather

_GET_RECORD = Method.pds("com.atproto.repo.getRecord", may_relay=True)
_GET_THREAD = Method.appview("feed.getPostThread")
_WHOLE_THREAD = 1000
# Back to where a chain began, or to a post of ours that is counted. Strangers set its length.
_QUOTES_FOLLOWED = 8


def binds_posts(limits: Limits) -> bool:
    return limits.require_alt or limits.addressed_only or limits.replies_per_thread is not None


@define
class Conduct:
    """One call's checks. It keeps what it looks up, so checking again in the turn is quick."""

    _call: Call
    _records: dict[str, Json] = field(factory=dict, init=False)
    _follows: dict[str, bool] = field(factory=dict, init=False)
    _others_in: dict[str, bool] = field(factory=dict, init=False)

    async def admit(self, limits: Limits, body: Json, dry_run: bool) -> list[ThreadPost]:
        """Refuse the posts in a request's `body`, or count them. Returns what it counted."""
        if not (binds_posts(limits) and (posts := self._posts_in(body))):
            return []
        if limits.require_alt:
            self._check_alt(posts)
        if limits.addressed_only:
            await self._check_addressed(posts)
        if (most := limits.replies_per_thread) is None:
            return []
        call, shared = self._call, await self._in_shared_threads(posts)
        return await self._counts.count(call.did, shared, most, call.now(), dry_run)

    async def refund(self, counted: list[ThreadPost]) -> None:
        if counted:
            await self._counts.refund(self._call.did, counted)

    @property
    def _counts(self) -> ThreadPosts:
        return ThreadPosts(self._call.runtime.database)

    def _posts_in(self, body: Json) -> dict[str, Json]:
        collection = self._call.network.nsid("feed.post")
        return {
            str(AtUri(self._call.did, collection, write["rkey"])): record
            for write in body.get("writes", [body])
            if write.get("collection") == collection
            and (record := write.get("record") or write.get("value"))
        }

    def _check_alt(self, posts: dict[str, Json]) -> None:
        for number, post in enumerate(posts.values(), start=1):
            embed = child(post, "embed")
            media = child(embed, "media") or embed
            is_video = kind_of(self._call.network, media) == "embed.video"
            for each in (
                [media] if is_video else children(media, "images") + children(media, "items")
            ):
                if not any(map(str.isprintable, "".join((string(each, "alt") or "").split()))):
                    where = f" in post {number}" if len(posts) > 1 else ""
                    what = "video" if is_video else "picture"
                    raise CallError(
                        Code.limit_refused,
                        f"require_alt is set, and a {what}{where} has no alt text.",
                        advice=f"Nothing changed; describe each {what} in its alt.",
                        limit="require_alt",
                        retry="change_argument",
                    )

    async def _check_addressed(self, posts: dict[str, Json]) -> None:
        network, own = self._call.network, self._call.did
        answered = [uri for post in posts.values() if (uri := reply_uri(post, "parent"))]
        quoted = [uri for post in posts.values() if (uri := quoted_uri(post))]
        theirs = [uri for uri in dict.fromkeys(answered + quoted) if _author(uri) != own]
        addressed = await gather(map(self._addresses_us, theirs))
        unasked = [uri for uri, asks in zip(theirs, addressed, strict=True) if not asks]
        mentions = {did for post in posts.values() for did in mentioned_dids(network, post) if did}
        mentions -= {own, *map(_author, answered)}
        await self._find_followers({*map(_author, unasked), *mentions})
        for uri in unasked:
            if not self._follows[_author(uri)]:
                raise _unaddressed(
                    f"{uri} does not mention, answer or quote this account, "
                    "and its author is no follower.",
                    advice="Nothing changed; wait until you are addressed.",
                    uri=uri,
                )
        if strangers := sorted(did for did in mentions if not self._follows[did]):
            raise _unaddressed(
                f"the text mentions {strangers[0]}, "
                "who is neither a follower nor the author being answered.",
                advice="Nothing changed; write the name without its @.",
                retry="change_argument",
                did=strangers[0],
            )

    async def _addresses_us(self, uri: str) -> bool:
        post = await self._post(uri)
        named = filter(None, [reply_uri(post, "parent"), quoted_uri(post)])
        return self._call.did in (*map(_author, named), *mentioned_dids(self._call.network, post))

    async def _find_followers(self, dids: set[str]) -> None:
        for batch in batches(sorted(dids - self._follows.keys())):
            profiles = await read_profiles(self._call, batch)
            for did in batch:
                self._follows[did] = bool(child(profiles.get(did, {}), "viewer").get("followedBy"))

    async def _in_shared_threads(self, posts: dict[str, Json]) -> list[ThreadPost]:
        """Each post, under every shared thread that it is in or quotes."""
        quotes = {uri: quoted_uri(post) or "" for uri, post in posts.items()}
        quoted = list(filter(self._is_post, set(quotes.values())))
        threads = dict(zip(quoted, await gather(map(self._thread_of, quoted)), strict=True))
        # The posts of one commit are one thread, whose first says where it is.
        first, record = next(iter(posts.items()))
        if parent := reply_uri(record, "parent"):
            home = await self._thread_of(parent, reply_uri(record, "root"))
        else:
            home = threads.get(quotes[first])
        return [
            ThreadPost(origin, uri, root)
            for uri in posts
            for origin, root in filter(None, [home, threads.get(quotes[uri])])
        ]

    async def _thread_of(self, uri: str, root: str | None = None) -> tuple[str, str] | None:
        """The origin and root of a post's thread, unless the account is alone in it."""
        did = self._call.did
        origin = root = root or self._root(uri, await self._post(uri))
        met = [uri, root]
        for _ in range(_QUOTES_FOLLOWED):
            if known := await self._counts.origin(did, origin):
                return known, root
            quoted = quoted_uri(await self._post_if_shown(origin))
            if quoted is None or not self._is_post(quoted):
                break
            origin = self._root(quoted, await self._post_if_shown(quoted))
            met += [quoted, origin]
        if any(_author(each) != did for each in met):
            return origin, root
        # From the post itself too, since its root may be deleted or far above.
        others = await gather(map(self._has_others, {uri, root}))
        return (origin, root) if any(others) else None

    def _root(self, uri: str, post: Json) -> str:
        root = reply_uri(post, "root")
        return root if root and self._is_post(root) else uri

    async def _has_others(self, uri: str) -> bool:
        """Whether another account has posted above or below this post."""
        if uri not in self._others_in:
            reach = {"depth": _WHOLE_THREAD, "parentHeight": _WHOLE_THREAD}
            nodes = [child(await self._if_there(_GET_THREAD, uri=uri, **reach), "thread")]
            for node in nodes:
                nodes += filter(None, [child(node, "parent"), *children(node, "replies")])
            uris = (string(child(node, "post") or node, "uri") for node in nodes)
            self._others_in[uri] = any(_author(each) != self._call.did for each in uris if each)
        return self._others_in[uri]

    async def _post(self, uri: str) -> Json:
        """Empty if it is gone, or is no post."""
        if uri not in self._records and self._is_post(uri):
            parts = AtUri.parse(uri)
            address = {"repo": parts.authority, "collection": parts.collection, "rkey": parts.key}
            self._records[uri] = child(await self._if_there(_GET_RECORD, **address), "value")
        return self._records.get(uri, {})

    async def _post_if_shown(self, uri: str) -> Json:
        """For one further back in a chain, whose host has many words for a post that it hides."""
        try:
            return await self._post(uri)
        except Refused as refusal:
            if refusal.code is not Code.upstream_rejected:
                raise
            return self._records.setdefault(uri, {})

    async def _if_there(self, method: Method, **parameters: object) -> Json:
        try:
            return await self._call.query(method, **parameters)
        except Refused as refusal:
            if refusal.name in ("NotFound", "RecordNotFound"):
                return {}
            raise

    def _is_post(self, uri: str) -> bool:
        parts = AtUri.parse(uri) if is_at_uri(uri) else None
        return bool(
            parts and parts.key and parts.collection == self._call.network.nsid("feed.post")
        )


def _author(uri: str) -> str:
    return uri.removeprefix("at://").partition("/")[0]


def _unaddressed(why: str, **details: Any) -> CallError:
    reason = f"addressed_only is set: {why}"
    return CallError(Code.limit_refused, reason, limit="addressed_only", **details)
