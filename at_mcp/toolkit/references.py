"""Arguments that name an account or a record, in any form that people paste."""

import re

from attrs import evolve, frozen

from at_mcp.accounts.call import Call
from at_mcp.protocol.links import is_link, read_link, read_short_reference, without_query
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import AtUri, is_actor, is_tid, tidy_actor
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
# The app wraps a handle in marks of direction, and copying it brings them along.
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")


class NotAnActor(ValueError):
    """Where only an account will do, text that could be no one's handle."""


@frozen
class Reference:
    """An account or a record, and the web link that named it, if one did."""

    target: AtUri
    link: str | None

    async def resolved(self, call: Call) -> str:
        if self.target.collection:
            return await call.canonical(self.target)
        return await call.resolve(self.target.authority) if self.link else self.target.authority


def read_reference(given: str, rules: ArgumentRules, network: Network) -> Reference | str:
    """Raises `ValueError` with the rest of a sentence about the argument."""
    text = _INVISIBLE.sub("", given).strip().removeprefix("<").removesuffix(">")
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
    return Reference(target, link)


def _wanted(rules: ArgumentRules) -> str:
    return " or ".join([*rules.get("words", ()), *map(_noun, rules["refers"])])


def _noun(kind: str) -> str:
    return _NOUNS.get(kind, f"a record of {kind}")
