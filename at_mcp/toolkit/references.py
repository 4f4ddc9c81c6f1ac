"""Arguments that name an account or a record, in any form that people paste."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from attrs import evolve, fields, frozen, has
from msgspec import UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.protocol.links import is_link, read_link, read_short_reference, without_query
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import INVISIBLE, AtUri, is_actor, is_handle, is_tid, tidy_actor
from at_mcp.social.notifications import Notification
from at_mcp.social.posts import Answered
from at_mcp.social.profiles import Byline
from at_mcp.toolkit.argument_types import ACCOUNT, ANY_RECORD, ArgumentRules
from at_mcp.util.escaping import excerpt

_NOUNS = {
    ACCOUNT: "an account",
    ANY_RECORD: "a record",
    "feed.post": "a post",
    "feed.generator": "a feed",
    "graph.list": "a list",
    "graph.starterpack": "a starter pack",
    "labeler.service": "a labeler",
}


class NotAnActor(ValueError):
    """Where only an account will do, text that could be no one's handle."""


@frozen
class Reference:
    """An account or a record, and the web link that named it, if one did."""

    target: AtUri
    link: str | None
    short: bool = False

    async def resolved(self, call: Call) -> str:
        if self.short and (author := _author_shown(call, self.target)):
            return str(evolve(self.target, authority=author))
        if self.target.collection:
            return await call.canonical(self.target)
        return await call.resolve(self.target.authority) if self.link else self.target.authority


def read_reference(given: str, rules: ArgumentRules, network: Network) -> Reference | str:
    """Raises `ValueError` with the rest of a sentence about the argument."""
    text = INVISIBLE.sub("", given).strip().removeprefix("<").removesuffix(">")
    kinds, words = rules["refers"], rules.get("words", ())
    if text.lower() in words:
        return text.lower()
    link = None
    if short := read_short_reference(network, text, any_key="feed.post" in kinds):
        target = short
    elif text[:5].lower() == "at://":
        authority, slash, rest = without_query(text[5:]).partition("/")
        try:
            target = AtUri.parse(f"at://{tidy_actor(authority)}{slash}{rest}")
        except ValueError:
            raise ValueError(f"is not a well-formed AT URI: {excerpt(given)}") from None
    elif is_link(text):
        target, link = read_link(network, text), text
    elif is_actor(actor := tidy_actor(text.rstrip("/"))):
        target = AtUri(actor)
    else:
        refusal = NotAnActor if kinds == (ACCOUNT,) and actor else ValueError
        raise refusal(f"must name {_wanted(rules)}, not {excerpt(given)}")

    if link and not target.collection and ACCOUNT not in kinds and "labeler.service" in kinds:
        # A labeler's page is its account's profile.
        target = evolve(target, collection=network.nsid("labeler.service"), key="self")
    kind = network.local(target.collection) or ACCOUNT
    if kind != ACCOUNT and not target.key:
        raise ValueError("is an AT URI without a record key")
    if kind not in kinds and (kind == ACCOUNT or ANY_RECORD not in kinds):
        raise ValueError(f"must name {_wanted(rules)}, not {_noun(kind)}")
    if kind == "feed.post" and not is_tid(target.key) and not rules.get("any_key"):
        raise ValueError(f"names no post: {excerpt(target.key)} is not a post's key")
    return Reference(target, link, short is not None)


def _wanted(rules: ArgumentRules) -> str:
    return " or ".join([*rules.get("words", ()), *map(_noun, rules["refers"])])


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, f"a record of {kind}")


def _author_shown(call: Call, post: AtUri) -> str | None:
    dids = call.identity.shown.authors(post.authority, post.key, call.now())
    if len(dids) > 1:
        raise CallError(
            Code.invalid_arguments,
            f"{post.authority} has changed hands, and you were shown a post with that key by each "
            f"of its owners: {' and '.join(f'{did}/{post.key}' for did in dids)}.",
            advice="Read both with get_posts, and give the one that you mean in that form.",
        )
    return dids[0] if dids else None


def remember_shown(call: Call, result: object) -> None:
    """Note the posts in a read's result, so that their short references need no look-up."""
    # A parent or a liked post is known only by its URI, and shown under a handle from elsewhere.
    handles = defaultdict(set, {did: {handle} for did, handle in call.style.handles.items()})
    uris: dict[str | None, None] = {}
    for summary, layout in _summaries(result):
        if layout.authored and summary.author and summary.author_did:
            handles[summary.author_did].add(summary.author)
        for name in layout.uris:
            uris[getattr(summary, name)] = None
    shown, now, posts = call.identity.shown, call.now(), call.network.nsid("feed.post")
    for uri in filter(None, uris):
        match uri.split("/"):
            case ["at:", "", did, collection, key] if collection == posts and is_tid(key):
                for handle in filter(is_handle, handles[did] - {"handle.invalid"}):
                    shown.add(handle.lower(), key, did, now)


@frozen
class _Layout:
    """Which of a class's fields may hold a post's URI, and which may hold summaries."""

    authored: bool
    uris: list[str]
    nested: list[str]


def _summaries(result: object) -> Iterator[tuple[Any, _Layout]]:
    """All within `result`. Raw JSON is passed over, since a stranger may have written it."""
    waiting: list[Any] = [result]
    while waiting:
        if isinstance(each := waiting.pop(), list):
            waiting += each
        elif layout := _layout(each.__class__):
            yield each, layout
            for name in layout.nested:
                if value := getattr(each, name):
                    waiting.append(value)


@cache
def _layout(cls: type) -> _Layout | None:
    if not has(cls):
        return None
    declared = {each.name: each.type for each in fields(cls)}
    if issubclass(cls, Notification):
        # A stored one may hold a quote just as its author wrote it, under any name.
        del declared["quote"]
    return _Layout(
        issubclass(cls, Byline | Answered),
        [name for name, kind in declared.items() if _is_uri(name, kind)],
        [name for name, kind in declared.items() if not _is_barren(kind)],
    )


def _is_uri(name: str, kind: Any) -> bool:
    return kind in (str, str | None) and name.endswith(("uri", "reply_to"))


def _is_barren(kind: Any, within: tuple[type, ...] = ()) -> bool:
    """Whether no value of this type can name a post or its author. Most of a page is such."""
    if get_origin(kind) in (list, Union, UnionType):
        return all(_is_barren(each, within) for each in get_args(kind))
    if not (isinstance(kind, type) and has(kind)):
        return kind in (str, int, float, bool, NoneType, UnsetType)
    if kind in within or kind.__subclasses__() or issubclass(kind, Byline | Answered):
        return False
    return all(
        not _is_uri(each.name, each.type) and _is_barren(each.type, (*within, kind))
        for each in fields(kind)
    )
