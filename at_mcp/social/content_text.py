"""A post's heading, words and attachments as a model reads them, in a feed or a notification."""

import re
from collections.abc import Mapping

from at_mcp.protocol.links import is_post, short_reference
from at_mcp.protocol.syntax import parse_time
from at_mcp.social.content import Authored, Body, Card, Content, Counts, Quote
from at_mcp.social.fields import abridged_text
from at_mcp.social.labels import labels_text
from at_mcp.social.profiles import account_name, byline_text, display_name_text, with_badges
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
    time_text,
)

# In characters. Even the longest post leaves room in a result for what is said about it.
BODY_LIMIT = 32_000
_BRIEF_BODY_LIMIT = 400
_ASIDE_LIMIT = 2000
_BRIEF_ASIDE_LIMIT = 60
_TARGET = re.compile(r" <([^\s>]++)>")
_DAY = 24 * 3600


def heading_text(post: Authored, brief: bool = False, compact: bool = False) -> Text:
    """Who wrote it, and when the service first saw it. If `compact`, its short reference too."""
    byline = _referring_byline(post, brief) if compact else byline_text(post, brief)
    seen, claimed = post.indexed_at, post.created_at
    if not seen:
        return byline
    time = time_text(f"{seen[:16]}Z" if brief and seen.endswith("Z") else seen, compact)
    if claimed and claimed != seen and _backdated(claimed, seen):
        return say("{} {} (archived from {})", byline, time, time_text(claimed, compact))
    return say("{} {}", byline, time)


def _referring_byline(post: Authored, brief: bool) -> Text:
    """The short reference begins with the author's handle, so it stands in for that."""
    uri = post.uri or ""
    if (reference := short_reference(uri, post.author)) == uri:
        return join(" ", [byline_text(post, brief), identifier(uri) if is_post(uri) else None])
    name = identifier(reference)
    if not reference.startswith("did:"):
        name = say("@{}", name)
    if not brief and (display_name := display_name_text(post)):
        name = say("{} {}", name, display_name)
    return with_badges(name, post)


def reference_among(uri: str | None, handles: Mapping[str, str], compact: bool = True) -> Text:
    """For a post known only by its URI. `handles` are by DID."""
    did = (uri or "").removeprefix("at://").partition("/")[0]
    return post_reference(uri, handles.get(did), compact)


def handles_of(*posts: Authored) -> dict[str, str]:
    return {post.author_did: post.author for post in posts if post.author_did and post.author}


def post_reference(uri: str | None, handle: str | None = None, compact: bool = True) -> Text:
    """What names a post to the tools. `handle` is its author's, if that is known."""
    return identifier(short_reference(uri or "", handle) if compact else uri or "")


def _backdated(claimed: str, seen: str) -> bool:
    if claimed[:10] == seen[:10] and claimed[-1] == seen[-1] == "Z":
        # The same day, as nearly always, and parsing is slow.
        return False
    try:
        return parse_time(seen) - parse_time(claimed) > _DAY
    except (ValueError, OverflowError):
        return False


def content_lines(content: Content, brief: bool = False, compact: bool = False) -> list[Text]:
    shown = []
    if content.text:
        words = _words(content, compact)
        body, left = fenced_start(words, _BRIEF_BODY_LIMIT if brief else BODY_LIMIT)
        shown.append(body)
        if left and brief:
            shown.append(say("({} more characters)", left))
        elif left:
            shown.append(say("({} more characters; get_record reads the whole post)", left))
    shown += _attachments(content, brief, compact)
    if content.quote:
        shown.append(_quote(content.quote, brief, compact))
    if note := abridged_text(content.abridged):
        shown.append(note)
    return shown


def _words(body: Body, compact: bool) -> str:
    """If `compact`, a link that is written out in full is not followed by its target."""
    words = body.text or ""
    return _TARGET.sub(_unless_repeated, words) if compact and "<" in words else words


def _unless_repeated(target: re.Match[str]) -> str:
    words, end = target.string, target.start()
    start = end - len(target[1])
    repeated = words.endswith(target[1], 0, end) and (start == 0 or words[start - 1].isspace())
    return "" if repeated else target[0]


def _attachments(body: Body, brief: bool, compact: bool) -> list[Text]:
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
        shown.append(say("card: {}", title) if brief else _card(body, body.link, title, compact))
    if body.unsupported_embed:
        shown.append(say("unsupported attachment: {}", identifier(body.unsupported_embed)))
    return shown


def _alt(alt: str | None, limit: int) -> Text:
    return shortened(alt, limit) if alt else say("no alt text")


def _card(body: Body, card: Card, title: Text, compact: bool) -> Text:
    target, description = say("<{}>", address(card.uri or "")), card.description
    if compact and description == card.title:
        description = None
    if compact and _only_link(body) == target:
        target = say("(the link above)")
    return join(
        " ",
        [
            say("card: {} {}", title, target),
            description and shortened(description, _ASIDE_LIMIT),
            card.publication and say("in {}", shortened(card.publication, _ASIDE_LIMIT)),
            card.author and say("by {}", account_name(card.author, None)),
            card.published_at and say("published {}", time_text(card.published_at, compact)),
            counted(card.reading_minutes, "minute to read", "minutes to read"),
        ],
    )


def _only_link(body: Body) -> Text | None:
    """The target of a post's one link, if its words are short enough to be shown whole."""
    links = {each.uri for each in body.facets or () if each.type == "link" and each.text}
    if len(links) != 1 or len(body.text or "") > _ASIDE_LIMIT or body.abridged:
        return None
    target = address(links.pop() or "")
    # Another address among the words could be taken for the one meant.
    return None if "://" in (body.text or "").replace(target, "") else say("<{}>", target)


def _quote(quote: Quote, brief: bool, compact: bool) -> Text:
    limit = _BRIEF_ASIDE_LIMIT if brief else _ASIDE_LIMIT
    if quote.status != "available":
        reference = post_reference(quote.uri, quote.author, compact)
        return say("quotes {} ({})", reference, absence_text(quote.status))
    if quote.kind == "post":
        heading = byline_text(quote, brief) if brief else heading_text(quote, compact=compact)
        first = say("quotes {}: {}", heading, shortened(_words(quote, compact), limit))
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
        *_attachments(quote, brief, compact),
        quote.nested_uri
        and say("quotes {}", reference_among(quote.nested_uri, handles_of(quote), compact)),
        labels_text(quote.labels),
        counts_text(quote),
        _quoted_reference(quote, compact),
    )
    return lines(first, rest and indented(rest))


def _quoted_reference(quote: Quote, compact: bool) -> Text | None:
    if not compact:
        return reference_text(quote, quote.web_url)
    return None if quote.kind == "post" else reference_text(quote, None)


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
