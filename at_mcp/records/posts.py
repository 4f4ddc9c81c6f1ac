"""A post, and the gates that share its key."""

from attrs import evolve, frozen

from at_mcp.network import Network
from at_mcp.records.writes import Write, new_record
from at_mcp.syntax import AtUri, Json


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


def pictures_embed(network: Network, pictures: list[tuple[Json, str, int, int]]) -> Json:
    """Each picture is its blob, alt text, width and height."""
    images = [
        {"image": blob, "alt": alt, "aspectRatio": {"width": width, "height": height}}
        for blob, alt, width, height in pictures
    ]
    return {"$type": network.nsid("embed.images"), "images": images}


def card_embed(
    network: Network, url: str, title: str, description: str, thumb: Json | None
) -> Json:
    card: Json = {"uri": url, "title": title, "description": description}
    if thumb is not None:
        card["thumb"] = thumb
    return {"$type": network.nsid("embed.external"), "external": card}


def embed(network: Network, media: Json | None, quoted: Json | None) -> Json | None:
    if quoted is None:
        return media
    quote = {"$type": network.nsid("embed.record"), "record": quoted}
    if media is None:
        return quote
    return {"$type": network.nsid("embed.recordWithMedia"), "record": quote, "media": media}


def self_labels(values: list[str]) -> Json | None:
    labels = [{"val": value} for value in dict.fromkeys(values)]
    return {"$type": "com.atproto.label.defs#selfLabels", "values": labels} if labels else None


def quoted_uri(post: Json) -> str | None:
    match post.get("embed"):
        case {"record": {"uri": str(uri)} | {"record": {"uri": str(uri)}}}:
            return uri
    return None
