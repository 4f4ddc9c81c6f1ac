"""Arguments that name an account or a record, in any form that people paste."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from attrs import evolve, fields, frozen, has

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code
from at_mcp.protocol.links import is_link, read_link, read_short_reference, without_query
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import INVISIBLE, AtUri, is_actor, is_did, is_handle, is_tid, tidy_actor
from at_mcp.social.notifications import Notification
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
    shown, now, posts = call.identity.shown, call.now(), call.network.nsid("feed.post")
    for each in _attributed(result):
        match (each.uri or "").split("/"):
            case ["at:", "", did, collection, key] if collection == posts and is_tid(key):
                handle = (each.author or "").lower()
                named = is_handle(handle) and handle != "handle.invalid"
                if named and did == each.author_did and is_did(did):
                    shown.add(handle, key, did, now)


def _attributed(result: object) -> Iterator[Any]:
    """The summaries within `result` whose author a service has named. Raw JSON has none."""
    waiting: list[Any] = [result]
    while waiting:
        if isinstance(each := waiting.pop(), list):
            waiting += each
            continue
        names, attributed = _layout(type(each))
        if attributed:
            yield each
        waiting += [value for name in names if (value := getattr(each, name))]


@cache
def _layout(cls: type) -> tuple[list[str], bool]:
    """The fields that may hold summaries, and whether it is an attributed one itself."""
    declared = {each.name: each.type for each in fields(cls)} if has(cls) else {}
    if issubclass(cls, Notification):
        # It is made from a bare record, so all that it says of a quote is its author's word.
        del declared["quote"]
    plain = (str, int, bool, str | None, int | None, bool | None)
    names = [name for name, kind in declared.items() if kind not in plain]
    return names, declared.keys() >= {"uri", "author", "author_did"}
