"""What a post says and carries, from the AppView's view of it or from its bare record."""

from attrs import define
from msgspec import UNSET, UnsetType

from at_mcp.protocol.links import record_link
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import bounded, child, children, kind_of, number, string, strings
from at_mcp.social.labels import Label, labels_of
from at_mcp.social.profiles import Byline
from at_mcp.social.richtext import Facet, rich_text

_IMAGE_LISTS = {"embed.images": "images", "embed.gallery": "items"}
_CONTENT = ("text", "facets", "langs", "tags", "embed")
_QUOTING = ("embed.record", "embed.recordWithMedia")


@define
class Image:
    """
    A picture in a post.

    `availability` is `available` (it has URLs), `unhydrated` (a bare blob) or `unsupported`.
    """

    alt: str | None
    thumb: str | None
    fullsize: str | None
    blob_cid: str | None
    mime_type: str | None
    size: int | None
    availability: str


@define
class Card:
    """A post's link card. The last four come from standard.site records."""

    uri: str | None
    title: str | None
    description: str | None
    thumb: str | None
    publication: str | None
    author: str | None
    published_at: str | None
    reading_minutes: int | None


@define
class Video:
    """A post's video. `playlist` is the URL of its stream."""

    alt: str | None
    thumbnail: str | None
    playlist: str | None


@define(kw_only=True, slots=False)
class Body:
    """
    What a post says and carries, apart from what it quotes.

    `unsupported_embed` is the type of an attachment that none of the other fields shows.

    `abridged`: the record is out of all proportion, so parts of it are left out.
    """

    text: str | None = None
    raw_text: str | None = None
    langs: list[str] | None = None
    tags: list[str] | None = None
    web_url: str | None = None
    embed_type: str | None = None
    unsupported_embed: str | None = None
    facets: list[Facet] | None = None
    images: list[Image] | None = None
    link: Card | None = None
    video: Video | None = None
    abridged: bool | UnsetType = UNSET

    def read_body(self, network: Network, record: Json, embed: Json) -> Json | None:
        """`embed` is the view's, or empty. Returns what the post quotes, not yet summarised."""
        self.raw_text = string(record, "text")
        self.facets, self.images = [], []
        if self.raw_text is not None:
            given = children(record, "facets")
            self.text, self.facets, whole = rich_text(network, self.raw_text, given)
            self.abridged = not whole or UNSET
        self.langs = strings(record, "langs") if "langs" in record else None
        self.tags = strings(record, "tags") if "tags" in record else None
        hydrated = bool(embed)
        if not (embed := embed or child(record, "embed")):
            return None
        self.embed_type = string(embed, "$type")
        kind = kind_of(network, embed).removesuffix("#view")
        if kind not in _QUOTING:
            self._read_media(network, embed)
            return None
        if kind == "embed.recordWithMedia":
            self._read_media(network, child(embed, "media"))
            embed = child(embed, "record")
        quoted = child(embed, "record")
        # An author can write what looks like a view, with any words under any name.
        return quoted if hydrated else {key: string(quoted, key) for key in ("uri", "cid")}

    def _read_media(self, network: Network, media: Json) -> None:
        kind = kind_of(network, media).removesuffix("#view")
        if kind in _IMAGE_LISTS:
            self.images = [_image(each) for each in children(media, _IMAGE_LISTS[kind])]
        elif kind == "embed.external":
            self.link = _card(child(media, "external"))
        elif kind == "embed.video":
            self.video = Video(*(string(media, key) for key in ("alt", "thumbnail", "playlist")))
        else:
            self.unsupported_embed = string(media, "$type") or "unknown"


@define(kw_only=True, slots=False)
class Authored(Byline):
    """What the AppView knows of a post, wherever it shows one."""

    uri: str | None = None
    cid: str | None = None
    created_at: str | None = None
    indexed_at: str | None = None
    labels: list[Label] | None = None

    def read_view(self, view: Json, record: Json) -> None:
        self.uri = string(view, "uri")
        self.cid = string(view, "cid")
        self.created_at = string(record, "createdAt")
        self.indexed_at = string(view, "indexedAt")
        self.labels = labels_of(view)
        self.read_author(child(view, "author"))


@define(kw_only=True, slots=False)
class Counts:
    """How often others have reacted to a post. None where the AppView does not say."""

    like_count: int | None = None
    repost_count: int | None = None
    reply_count: int | None = None
    quote_count: int | None = None

    def read_counts(self, view: Json) -> None:
        self.like_count = number(view, "likeCount")
        self.repost_count = number(view, "repostCount")
        self.reply_count = number(view, "replyCount")
        self.quote_count = number(view, "quoteCount")


@define(kw_only=True, slots=False)
class Quote(Counts, Body, Authored):
    """
    A quoted record.

    `status` is available, not_found, blocked, detached, unhydrated or unsupported.

    An available one's `kind` is post, feed, list, starter_pack or labeler.
    """

    status: str
    kind: str | None = None
    record_type: str | None = None
    nested_uri: str | None = None
    name: str | None = None
    description: str | None = None
    creator: str | None = None
    creator_did: str | None = None


@define(kw_only=True, slots=False)
class Content(Body):
    """A post's body, with what it quotes."""

    quote: Quote | None = None

    def read_content(self, network: Network, record: Json, embed: Json) -> None:
        if (quoted := self.read_body(network, record, embed)) is not None:
            self.quote = _quote(network, quoted)
            self.abridged = self.abridged or self.quote.abridged


def content_of(network: Network, uri: str, record: Json) -> Content:
    """From a bare record, as a stream gives it. No URL is guessed for its blobs."""
    # What is not read here must earn no room: an event repeats some of it.
    return _content_of(network, {key: record[key] for key in _CONTENT if key in record}, uri)


@bounded
def _content_of(network: Network, record: Json, uri: str) -> Content:
    content = Content(web_url=record_link(network, uri))
    content.read_content(network, record, {})
    return content


def reply_uri(record: Json, which: str) -> str | None:
    """The `parent` or `root` that a post's record names."""
    return string(child(child(record, "reply"), which), "uri") if "reply" in record else None


def quoted_uri(post: Json) -> str | None:
    match post.get("embed"):
        case {"record": {"uri": str(uri)} | {"record": {"uri": str(uri)}}}:
            return uri
    return None


def mentioned_dids(network: Network, record: Json) -> list[str | None]:
    return [
        string(feature, "did")
        for facet in children(record, "facets")
        for feature in children(facet, "features")
        if kind_of(network, feature) == "richtext.facet#mention"
    ]


def _image(image: Json) -> Image:
    blob, fullsize = child(image, "image"), string(image, "fullsize")
    return Image(
        string(image, "alt"),
        string(image, "thumb") or string(image, "thumbnail"),
        fullsize,
        string(child(blob, "ref"), "$link") or string(blob, "cid"),
        string(blob, "mimeType"),
        number(blob, "size"),
        "available" if fullsize else "unhydrated" if blob else "unsupported",
    )


def _card(card: Json) -> Card:
    return Card(
        string(card, "uri"),
        string(card, "title"),
        string(card, "description"),
        string(card, "thumb"),
        string(child(card, "source"), "title"),
        _card_author(card),
        string(card, "createdAt"),
        number(card, "readingTime"),
    )


def _card_author(card: Json) -> str | None:
    """The app names the account that holds the article's record, else the publication's."""
    handles = {
        string(profile, "did"): string(profile, "handle")
        for profile in children(card, "associatedProfiles")
    }
    uris = [string(reference, "uri") or "" for reference in children(card, "associatedRefs")]
    for collection in ("site.standard.document", "site.standard.publication"):
        for uri in uris:
            did, found, _ = uri.removeprefix("at://").partition(f"/{collection}/")
            if found and did in handles:
                return handles[did]
    return None


_UNAVAILABLE = {
    "embed.record#viewNotFound": "not_found",
    "embed.record#viewBlocked": "blocked",
    "embed.record#viewDetached": "detached",
}
_QUOTABLE = {
    "feed.defs#generatorView": "feed",
    "graph.defs#listView": "list",
    "graph.defs#starterPackViewBasic": "starter_pack",
    "labeler.defs#labelerView": "labeler",
}


def _quote(network: Network, view: Json) -> Quote:
    kind = kind_of(network, view)
    record = child(view, "value")
    quote = Quote(status="available", record_type=string(record or view, "$type"))
    if kind == "embed.record#viewRecord" and kind_of(network, record) in ("feed.post", ""):
        quote.kind = "post"
        quote.read_view(view, record)
        quote.read_counts(view)
        embeds = children(view, "embeds")
        nested = quote.read_body(network, record, embeds[0] if embeds else {})
        quote.nested_uri = string(nested or {}, "uri")
    elif kind in _QUOTABLE:
        creator, about = child(view, "creator"), child(view, "record") or view
        quote.kind = _QUOTABLE[kind]
        quote.cid, quote.labels = string(view, "cid"), labels_of(view)
        quote.name = string(about, "displayName") or string(about, "name")
        quote.description = string(about, "description")
        quote.creator, quote.creator_did = string(creator, "handle"), string(creator, "did")
    elif kind in ("", "com.atproto.repo.strongRef"):
        quote.status, quote.cid = "unhydrated", string(view, "cid")
    else:
        quote.status = _UNAVAILABLE.get(kind, "unsupported")
        quote.read_author(child(view, "author"))
    quote.uri = string(view, "uri")
    quote.web_url = record_link(network, quote.uri or "", quote.author)
    return quote
