"""What a dry run shows: a post as it would read, for someone to approve."""

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.protocol.records import count_graphemes
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import children, string
from at_mcp.social.gates import POSTGATE, Quotes, quotes_word
from at_mcp.social.richtext import Facet, facet_text, rich_text
from at_mcp.social.text import Text, address, fenced, identifier, join, lines, say
from at_mcp.tools.posting.cards import card_in
from at_mcp.tools.posting.inputs import PreparedPost
from at_mcp.tools.posting.video_embeds import VideoPreview, video_preview, video_text


@frozen
class PicturePreview:
    """A picture as it would be uploaded."""

    alt: str
    width: int
    height: int
    bytes: int


@frozen
class CardPreview:
    url: str
    title: str | None
    description: str | None
    has_picture: bool


@frozen(kw_only=True)
class Preview:
    """What a post would carry beside its text. `facets` are its live mentions, links and tags."""

    graphemes: int
    facets: list[Facet]
    images: list[PicturePreview]
    video: VideoPreview | None
    card: CardPreview | None
    quote: str | None
    langs: list[str]
    tags: list[str]
    labels: list[str]
    quotes: Quotes


@frozen
class QuotaCost:
    """The slots that the call would take, and those that are left without it."""

    would_take: int
    left: int
    limit: int


def card_preview(record: Json) -> CardPreview | None:
    """From the record, since a repeat must show the words that its first call looked up."""
    if not (card := card_in(record)):
        return None
    title, description = string(card, "title") or None, string(card, "description") or None
    return CardPreview(string(card, "uri") or "", title, description, "thumb" in card)


def preview_of(call: Call, post: PreparedPost, record: Json, postgate: Json) -> Preview:
    given, text = post.given, record["text"]
    _, facets, _ = rich_text(call.network, text, children(record, "facets"))
    return Preview(
        graphemes=count_graphemes(text),
        facets=facets,
        images=[
            PicturePreview(image.alt, picture.width, picture.height, len(picture.blob.data))
            for image, picture in zip(given.images or (), post.pictures, strict=False)
        ],
        video=video_preview(post.video, record) if post.video else None,
        card=card_preview(record),
        quote=given.quote,
        langs=given.languages,
        tags=given.extra_tags,
        labels=list(given.labels or ()),
        quotes=quotes_word(call.network, postgate.get(POSTGATE.rules)),
    )


def preview_text(text: str, preview: Preview) -> Text:
    return lines(
        fenced(text) if text else say("(no text)"),
        *map(facet_text, preview.facets),
        *(say("picture, {}x{}, alt: {}", it.width, it.height, it.alt) for it in preview.images),
        video_text(preview.video) if preview.video else None,
        _card_text(preview.card) if preview.card else None,
        say("quoting: {}", identifier(preview.quote)) if preview.quote else None,
        _listed(say("languages"), preview.langs),
        say("extra tags: {}", join(", ", preview.tags)) if preview.tags else None,
        _listed(say("labels"), preview.labels),
        say("Nobody may quote it.") if preview.quotes == "disabled" else None,
    )


def _card_text(card: CardPreview) -> Text:
    parts = [
        say("card: {}", address(card.url)),
        card.title,
        card.description,
        say("with a picture") if card.has_picture else None,
    ]
    return join(" ", parts)


def _listed(name: Text, values: list[str]) -> Text | None:
    return say("{}: {}", name, join(", ", map(identifier, values))) if values else None
