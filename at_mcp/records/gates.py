"""Who may reply to a post and who may quote it: a tool's words, and a gate's rules."""

from typing import Literal

from at_mcp.errors import invalid
from at_mcp.network import Network
from at_mcp.syntax import Json

Quotes = Literal["allowed", "disabled"]

EVERYONE, NOBODY = "everyone", "nobody"
MAX_REPLY_RULES = 5
_RULES = {
    "mentioned": "feed.threadgate#mentionRule",
    "following": "feed.threadgate#followingRule",
    "followers": "feed.threadgate#followerRule",
}
RULE_WORDS = {rule: word for word, rule in _RULES.items()}
_LIST_RULE = "feed.threadgate#listRule"
_DISABLE_RULE = "feed.postgate#disableRule"
REPLY_WORDS = (EVERYONE, NOBODY, *_RULES)


def check_reply_rule(words: list[str] | None) -> None:
    for word in (EVERYONE, NOBODY):
        if words and word in words and set(words) != {word}:
            raise invalid("reply_rule", f"cannot hold {word} beside other entries")


def allow_rules(network: Network, words: list[str]) -> list[Json] | None:
    """A threadgate's `allow`. With None anyone may reply, and with no rules no one."""
    check_reply_rule(words)
    if EVERYONE in words:
        return None
    return [
        {"$type": network.nsid(_RULES[word])}
        if word in _RULES
        else {"$type": network.nsid(_LIST_RULE), "list": word}
        for word in dict.fromkeys(words)
        if word != NOBODY
    ]


def reply_words(network: Network, allow: object) -> list[str]:
    """The reverse of `allow_rules`. A rule that we do not know is named by its type."""
    if not isinstance(allow, list):
        return [EVERYONE]
    words = []
    for rule in allow:
        match rule:
            case {"$type": str(kind), "list": str(uri)} if network.local(kind) == _LIST_RULE:
                words.append(uri)
            case {"$type": str(kind)}:
                words.append(RULE_WORDS.get(network.local(kind), kind))
    return words


def embedding_rules(network: Network, quotes: Quotes) -> list[Json]:
    """A postgate's `embeddingRules`."""
    return [{"$type": network.nsid(_DISABLE_RULE)}] if quotes == "disabled" else []


def quotes_word(network: Network, rules: object) -> Quotes:
    """The reverse of `embedding_rules`."""
    disabled = isinstance(rules, list) and any(
        isinstance(rule, dict) and rule.get("$type") == network.nsid(_DISABLE_RULE)
        for rule in rules
    )
    return "disabled" if disabled else "allowed"
