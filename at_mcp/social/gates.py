"""Who may reply to a post and who may quote it: a tool's words, and the gate records."""

from typing import Literal

from attrs import evolve, frozen

from at_mcp.errors import invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import Write, new_record
from at_mcp.protocol.syntax import AtUri, Json

Quotes = Literal["allowed", "disabled"]

EVERYONE, NOBODY = "everyone", "nobody"
MAX_REPLY_RULES = 5
_RULES = {
    "mentioned": "feed.threadgate#mentionRule",
    "following": "feed.threadgate#followingRule",
    "followers": "feed.threadgate#followerRule",
}
RULE_WORDS = {rule: word for word, rule in _RULES.items()}
_WHO = {
    "mentioned": "accounts that it mentions",
    "following": "accounts that you follow",
    "followers": "your followers",
}
EMPTY_REPLY_RULE = 'An empty reply_rule means that nobody may reply; ["everyone"] lets anyone.'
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


def who_may_reply(network: Network, threadgate: Json) -> str:
    """In the words of a receipt."""
    words = reply_words(network, threadgate.get(THREADGATE.rules))
    described = (
        f"members of {word}" if word.startswith("at://") else _WHO.get(word, word) for word in words
    )
    return ", ".join(described) or NOBODY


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


@frozen
class Gate:
    """A kind of record that says who may answer a post, and which answers are set aside."""

    collection: str
    rules: str
    # Whether an empty list of rules shuts everyone out; if not, it is as good as none.
    empty_means_nobody: bool
    set_aside: str
    max_set_aside: int

    def uri(self, network: Network, post: str) -> str:
        return str(evolve(AtUri.parse(post), collection=network.nsid(self.collection)))

    def writes(
        self, network: Network, post: str, now: float, before: Json | None, changes: Json
    ) -> list[Write]:
        """The write, if any, that makes `changes`. A gate left saying nothing is deleted."""
        blank = new_record(network.nsid(self.collection), now, post=post)
        old = self._said(blank | (before or {}))
        new = self._said(old | changes)
        if new == old:
            return []
        value = new if new.keys() - blank.keys() else None
        return [Write(self.uri(network, post), value, replaces=before is not None)]

    def _said(self, record: Json) -> Json:
        silent = (self.set_aside,) if self.empty_means_nobody else (self.set_aside, self.rules)
        return {
            name: value
            for name, value in record.items()
            if not (name == self.rules and value is None) and (value or name not in silent)
        }


THREADGATE = Gate("feed.threadgate", "allow", True, "hiddenReplies", 300)
POSTGATE = Gate("feed.postgate", "embeddingRules", False, "detachedEmbeddingUris", 50)
