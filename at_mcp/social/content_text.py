"""A post's heading, words and attachments as a model reads them, in a feed or a notification."""

from at_mcp.protocol.links import short_reference
from at_mcp.protocol.syntax import parse_time
from at_mcp.social.content import Authored, Body, Card, Content, Counts, Quote
from at_mcp.social.fields import abridged_text
from at_mcp.social.labels import labels_text
from at_mcp.social.profiles import account_name, byline_text
from at_mcp.social.text import (
    Text,
    address,
    counted,
    fenced_start,
    identifier,
    indented,
    join,
    lines,
    say,
    shortened,
)

# In characters. Even the longest post leaves room in a result for what is said about it.
BODY_LIMIT = 32_000
_BRIEF_BODY_LIMIT = 400
_ASIDE_LIMIT = 2000
_BRIEF_ASIDE_LIMIT = 60
_DAY = 24 * 3600


def heading_text(post: Authored, brief: bool = False) -> Text:
    """Who wrote it, and when the service first saw it."""
    byline, seen, claimed = byline_text(post, brief), post.indexed_at, post.created_at
    if not seen:
        return byline
    time = identifier(f"{seen[:16]}Z" if brief and seen.endswith("Z") else seen)
    if claimed and claimed != seen and _backdated(claimed, seen):
        return say("{} {} (archived from {})", byline, time, identifier(claimed))
    return say("{} {}", byline, time)


def post_reference(uri: str | None, handle: str | None = None, compact: bool = True) -> Text:
    """What names a post to the tools. `handle` is its author's, if that is known."""
    return identifier(short_reference(uri or "", handle) if compact else uri or "")


def _backdated(claimed: str, seen: str) -> bool:
    try:
        return parse_time(seen) - parse_time(claimed) > _DAY
    except (ValueError, OverflowError):
        return False


def content_lines(content: Content, brief: bool = False) -> list[Text]:
    shown = []
    if content.text:
        body, left = fenced_start(content.text, _BRIEF_BODY_LIMIT if brief else BODY_LIMIT)
        shown.append(body)
        if left and brief:
            shown.append(say("({} more characters)", left))
        elif left:
            shown.append(say("({} more characters; get_record reads the whole post)", left))
    shown += _attachments(content, brief)
    if content.quote:
        shown.append(_quote(content.quote, brief))
    if note := abridged_text(content.abridged):
        shown.append(note)
    return shown


def _attachments(body: Body, brief: bool) -> list[Text]:
    limit = _BRIEF_ASIDE_LIMIT if brief else _ASIDE_LIMIT
    shown = []
    if body.tags and not brief:
        shown.append(say("tags: {}", join(", ", [shortened(tag, limit) for tag in body.tags])))
    if body.images and brief:
        shown.append(say("images: {}", len(body.images)))
    elif body.images:
        for number, image in enumerate(body.images, 1):
            shown.append(say("image {}: {}", number, _alt(image.alt, limit)))
    if body.video:
        shown.append(say("video: {}", _alt(body.video.alt, limit)))
    if body.link:
        title = shortened(body.link.title or "", limit)
        shown.append(say("card: {}", title) if brief else _card(body.link, title))
    if body.unsupported_embed:
        shown.append(say("unsupported attachment: {}", identifier(body.unsupported_embed)))
    return shown


def _alt(alt: str | None, limit: int) -> Text:
    return shortened(alt, limit) if alt else say("no alt text")


def _card(card: Card, title: Text) -> Text:
    return join(
        " ",
        [
            say("card: {} <{}>", title, address(card.uri or "")),
            card.description and shortened(card.description, _ASIDE_LIMIT),
            card.publication and say("in {}", shortened(card.publication, _ASIDE_LIMIT)),
            card.author and say("by {}", account_name(card.author, None)),
            card.published_at and say("published {}", identifier(card.published_at)),
            counted(card.reading_minutes, "minute to read", "minutes to read"),
        ],
    )


def _quote(quote: Quote, brief: bool) -> Text:
    limit = _BRIEF_ASIDE_LIMIT if brief else _ASIDE_LIMIT
    if quote.status != "available":
        return say("quotes {} ({})", identifier(quote.uri or ""), absence_text(quote.status))
    if quote.kind == "post":
        heading = byline_text(quote, brief) if brief else heading_text(quote)
        first = say("quotes {}: {}", heading, shortened(quote.text or "", limit))
    else:
        first = join(
            " ",
            [
                say("quotes the {}", identifier(quote.kind or "")),
                quote.name and shortened(quote.name, limit),
                say("by {}", account_name(quote.creator, quote.creator_did)),
                quote.description and shortened(quote.description, limit),
            ],
        )
    if brief:
        return join(" ", [first, labels_text(quote.labels)])
    rest = lines(
        *_attachments(quote, brief),
        quote.nested_uri and say("quotes {}", identifier(quote.nested_uri)),
        labels_text(quote.labels),
        counts_text(quote),
        reference_text(quote, quote.web_url),
    )
    return lines(first, indented(rest))


def counts_text(counts: Counts) -> Text | None:
    if not (counts.like_count or counts.repost_count or counts.reply_count or counts.quote_count):
        return None
    return join(
        ", ",
        [
            counted(counts.like_count, "like", "likes"),
            counted(counts.repost_count, "repost", "reposts"),
            counted(counts.reply_count, "reply", "replies"),
            counted(counts.quote_count, "quote", "quotes"),
        ],
    )


def reference_text(record: Authored, web_url: str | None) -> Text:
    """What the write tools take, and the link to share."""
    uri = identifier(record.uri or "")
    if record.cid and web_url:
        return say("uri: {} cid: {} link: {}", uri, identifier(record.cid), address(web_url))
    return say("uri: {} link: {}", uri, address(web_url)) if web_url else say("uri: {}", uri)


_ABSENCES = {
    "not_found": say("deleted or not found"),
    "blocked": say("blocked"),
    "detached": say("removed by its author"),
    "unhydrated": say("not loaded here"),
}


def absence_text(status: str) -> Text:
    return _ABSENCES.get(status) or say("of a kind unknown here")
