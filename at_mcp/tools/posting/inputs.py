"""
One post as a caller gives it: the checks that need no request, and its fingerprint.

The journal keeps fingerprints across upgrades, so a call's fingerprint may never change. The
names spelt out here are fixed. Any other argument counts only in a call that gives it a value.
"""

import hashlib
import json
from typing import Annotated, Any, Literal

import msgspec
from attrs import fields, frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.records import excess
from at_mcp.protocol.syntax import Json, is_post_language, tidy_language
from at_mcp.social.gates import Quotes
from at_mcp.social.richtext import RichText, is_web_url
from at_mcp.toolkit.argument_types import arg
from at_mcp.tools.posting.tags import extra_tags
from at_mcp.tools.posting.video_embeds import PreparedVideo, VideoInput, prepare_video
from at_mcp.tools.shared.pictures import (
    POST_PICTURE_BYTES,
    SMALL_PICTURE_BYTES,
    Picture,
    PreparedPicture,
    load_picture,
)
from at_mcp.util.deferreds import gather
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Blob

MAX_LANGUAGES = 3
# Text that is longer than any post by this much is refused without a search for its links.
_MOST_SAVED_BY_SHORTENING = 100_000
_Long = Annotated[str, arg(long=True)]
_HOW_TO_GIVE_A_VIDEO = "{id, alt}, with the id that upload_video gives"
_QUOTABLE = ("feed.post", "feed.generator", "graph.list", "graph.starterpack", "labeler.service")
# Each counts below under a fixed name, except the key, which the journal keeps for itself.
# Nor do `ack` and `dry_run` count: with or without them, it is the same post.
_OF_A_CALL = {"posts", "uri", "reply_to", "reply_rule", "idempotency_key", "ack", "dry_run"}
_OF_A_POST = {
    "text",
    "tags",
    "shorten_links",
    "langs",
    "labels",
    "quote",
    "quotes",
    "link",
    "images",
}
_NAMED = _OF_A_CALL | _OF_A_POST | {"video"}
_OF_A_LINK = {"url", "title", "description", "thumb"}
_OF_A_PICTURE = {"data", "path", "mime_type", "mimeType", "alt"}


@frozen(kw_only=True)
class ImageInput(Picture):
    alt: _Long


@frozen(kw_only=True)
class CardInput:
    url: str
    title: _Long | None = None
    description: _Long | None = None
    thumb: Picture | None = None

    @property
    def address(self) -> str:
        """A phone's keyboard capitalises the scheme."""
        scheme, colon, rest = self.url.strip().partition(":")
        return scheme.lower() + colon + rest


@frozen(kw_only=True)
class PostInput:
    """One post as a caller gives it, alone or in a thread."""

    text: Annotated[
        str,
        arg("At most {network.post_graphemes} graphemes.", code=Code.invalid_post_text, long=True),
    ]
    langs: list[str] | None = None
    quote: Annotated[str | None, arg("URI of a post to quote.", refers=_QUOTABLE)] = None
    images: Annotated[
        list[ImageInput] | None, arg("Up to {network.post_pictures}.", code=Code.invalid_image)
    ] = None
    video: Annotated[VideoInput | None, arg(needs="embed.video", hint=_HOW_TO_GIVE_A_VIDEO)] = None
    link: Annotated[CardInput | None, arg("A card; url alone has it looked up.")] = None
    card: Annotated[bool | None, arg("Make a card of the text's first link.")] = None
    tags: Annotated[list[str] | None, arg("Beside those in text.")] = None
    labels: list[Literal["sexual", "nudity", "porn", "graphic-media"]] | None = None
    quotes: Annotated[Quotes | None, arg("Whether others may quote it.")] = None
    shorten_links: bool | None = None
    rich: Annotated[bool | None, arg("Link bare domains, $cashtags and [words](https://…).")] = None

    @property
    def languages(self) -> list[str]:
        tags = map(tidy_language, ",".join(self.langs or ()).split(","))
        return list(dict.fromkeys(filter(None, tags)))

    @property
    def extra_tags(self) -> list[str]:
        return extra_tags(self.tags, self.text, "tags")

    def check(self, prefix: str = "") -> None:
        """`prefix` leads the name of each argument, as in `posts[2].`."""
        if not (self.text.strip() or self.images or self.video or self.link or self.quote):
            problem = "is empty, and there is no picture, video, link or quote"
            raise invalid(f"{prefix}text", problem, Code.invalid_post_text)
        extra_tags(self.tags, self.text, f"{prefix}tags")
        if self.link and self.images:
            raise invalid(f"{prefix}link", "cannot go with images; put its URL in the text")
        if self.card and self.images:
            raise invalid(f"{prefix}card", "cannot go with images; leave one of them out")
        if self.video:
            if self.images or self.link or self.card:
                raise invalid(f"{prefix}video", "cannot go with images or a card; leave one out")
            self.video.check(f"{prefix}video")
        if self.link and not is_web_url(self.link.address):
            raise invalid(f"{prefix}link.url", "must be an http:// or https:// URL")
        if len(self.languages) > MAX_LANGUAGES:
            raise invalid(f"{prefix}langs", f"may be {MAX_LANGUAGES} at most")
        for tag in self.languages:
            if not is_post_language(tag):
                raise invalid(f"{prefix}langs", f"takes tags like en or pt-BR, not {excerpt(tag)}")


@frozen
class PreparedPost:
    """A post whose text fits and whose pictures (its images, or its card's) are prepared."""

    given: PostInput
    prefix: str
    rich: RichText
    pictures: list[PreparedPicture]
    video: PreparedVideo | None = None

    @property
    def blobs(self) -> list[Blob]:
        """What it uploads: its pictures, or its video's captions."""
        if self.video:
            return list(self.video.captions.values())
        return [picture.blob for picture in self.pictures]

    @property
    def link(self) -> CardInput | None:
        """Its card: the one given, or with `card` one for its text's first link."""
        if self.given.link or not self.given.card:
            return self.given.link
        links = (span.value for span in self.rich.spans if span.kind == "link")
        return next((CardInput(url=url) for url in links), None)


async def prepare_posts(call: Call, inputs: dict[str, PostInput]) -> list[PreparedPost]:
    """`inputs` are keyed by their prefixes. Every text is checked before any picture is read."""
    texts = {prefix: _fitting_text(call.network, given, prefix) for prefix, given in inputs.items()}
    for prefix, given in inputs.items():
        if len(given.images or ()) > (most := call.network.post_pictures):
            advice = "Leave some out, or spread them over a post_thread."
            raise invalid(f"{prefix}images", f"may be {most} at most", Code.invalid_image, advice)

    async def prepare(prefix: str, given: PostInput) -> PreparedPost:
        pictures = [
            load_picture(call, image, f"{prefix}images[{n}]", POST_PICTURE_BYTES)
            for n, image in enumerate(given.images or ())
        ]
        if given.link and (thumb := given.link.thumb):
            pictures = [load_picture(call, thumb, f"{prefix}link.thumb", SMALL_PICTURE_BYTES)]
        video = await prepare_video(call, given.video, f"{prefix}video") if given.video else None
        return PreparedPost(given, prefix, texts[prefix], await gather(pictures), video)

    return await gather(prepare(prefix, given) for prefix, given in inputs.items())


def _fitting_text(network: Network, given: PostInput, prefix: str) -> RichText:
    limits = (network.post_graphemes, network.post_bytes)
    searchable = len(given.text) <= network.post_bytes + _MOST_SAVED_BY_SHORTENING
    rich = RichText.of(given.text, bool(given.rich)) if searchable else RichText(given.text, [])
    if given.shorten_links:
        rich = rich.with_short_links()
    if problem := excess(rich.text, *limits):
        # Only a worded link makes rich text shorter, and a second search is as slow as the first.
        worded = searchable and not given.rich and "](" in given.text
        if given.shorten_links:
            problem += ", with its links shortened"
        elif not excess(rich.with_short_links().text, *limits):
            problem += "; with shorten_links: true it would fit"
        elif worded and not excess(RichText.of(given.text, rich=True).text, *limits):
            problem += "; with rich: true it would fit"
        raise invalid(f"{prefix}text", problem, Code.post_text_too_long)
    return rich


def fingerprint(
    arguments: object, posts: list[PreparedPost], reply_to: str | None, reply_rule: list[str] | None
) -> str:
    asked = {
        "posts": [_asked_of(post) for post in posts],
        "reply_to": reply_to,
        "reply_rule": reply_rule,
        **_others("arguments", arguments, _NAMED),
    }
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()


def _asked_of(post: PreparedPost) -> Json:
    """A picture is its bytes, however they came."""
    given, link = post.given, post.given.link
    asked = {
        "text": given.text,
        "shorten_links": bool(given.shorten_links),
        "langs": given.languages,
        "labels": given.labels or [],
        "quote": given.quote,
        "quotes": given.quotes,
        "link": link and [link.address, link.title, link.description],
        "alts": [image.alt for image in given.images or ()],
        "pictures": [picture.digest for picture in post.pictures],
        # The word "part" is in stored fingerprints.
        **_others("part", given, _NAMED),
        **_others("link", link, _OF_A_LINK),
        **_others("thumb", link and link.thumb, _OF_A_PICTURE),
    }
    if post.video:
        asked["video"] = post.video.asked
    if tags := given.extra_tags:
        asked["tags"] = tags
    for n, image in enumerate(given.images or ()):
        asked |= _others(f"images[{n}]", image, _OF_A_PICTURE)
    return asked


def _others(place: str, given: Any, fixed: set[str]) -> Json:
    """Models fill in `false` or `[]` for what they mean to leave out, so that is no value."""
    others = {}
    for each in () if given is None else fields(type(given)):
        value, default = getattr(given, each.name), each.default
        if hasattr(default, "factory"):
            default = default.factory()
        if each.name not in fixed and value != default and (value or default):
            others[f"{place}.{each.name}"] = msgspec.to_builtins(value)
    return others
