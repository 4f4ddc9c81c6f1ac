"""One post as a caller describes it, and all the checks that need no request."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import Code, invalid
from at_mcp.network import Network
from at_mcp.quoting import excerpt
from at_mcp.records.gates import Quotes
from at_mcp.records.richtext import RichText, is_web_url
from at_mcp.records.text import excess
from at_mcp.syntax import is_post_language, tidy_language
from at_mcp.tools.kinds import about
from at_mcp.tools.writing.pictures import (
    POST_PICTURE_BYTES,
    SMALL_PICTURE_BYTES,
    Picture,
    Prepared,
    load_picture,
)
from at_mcp.waiting import gather

MAX_IMAGES = 4
MAX_LANGUAGES = 3
# Text that is longer than any post by this much is refused without a search for its links.
_MOST_SAVED_BY_SHORTENING = 100_000
_Long = Annotated[str, about(long=True)]
_QUOTABLE = ("feed.post", "feed.generator", "graph.list", "graph.starterpack", "labeler.service")


@frozen(kw_only=True)
class Image(Picture):
    alt: _Long


@frozen(kw_only=True)
class Link:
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
class Part:
    text: Annotated[
        str,
        about(
            "At most {network.post_graphemes} graphemes.", code=Code.invalid_post_text, long=True
        ),
    ]
    langs: list[str] | None = None
    quote: Annotated[str | None, about("URI of a post to quote.", refers=_QUOTABLE)] = None
    images: Annotated[list[Image] | None, about("Up to 4.", code=Code.invalid_image)] = None
    link: Annotated[Link | None, about("A card; the page is not fetched.")] = None
    labels: list[Literal["sexual", "nudity", "porn", "graphic-media"]] | None = None
    quotes: Annotated[Quotes | None, about("Whether others may quote it.")] = None
    shorten_links: bool | None = None

    @property
    def languages(self) -> list[str]:
        tags = map(tidy_language, ",".join(self.langs or ()).split(","))
        return list(dict.fromkeys(filter(None, tags)))

    def check(self, prefix: str = "") -> None:
        """`prefix` leads the name of each argument, as in `posts[2].`."""
        if not (self.text.strip() or self.images or self.link or self.quote):
            problem = "is empty, and there is no picture, link or quote"
            raise invalid(f"{prefix}text", problem, Code.invalid_post_text)
        if len(self.images or ()) > MAX_IMAGES:
            raise invalid(f"{prefix}images", f"may be {MAX_IMAGES} at most", Code.invalid_image)
        if self.link and self.images:
            raise invalid(f"{prefix}link", "cannot go with images; put its URL in the text")
        if self.link and not is_web_url(self.link.address):
            raise invalid(f"{prefix}link.url", "must be an http:// or https:// URL")
        if len(self.languages) > MAX_LANGUAGES:
            raise invalid(f"{prefix}langs", f"may be {MAX_LANGUAGES} at most")
        for tag in self.languages:
            if not is_post_language(tag):
                raise invalid(f"{prefix}langs", f"takes tags like en or pt-BR, not {excerpt(tag)}")


@frozen
class ReadyPart:
    """A part whose text fits and whose pictures (its images, or its card's) are prepared."""

    given: Part
    prefix: str
    rich: RichText
    pictures: list[Prepared]


async def make_ready(call: Call, parts: dict[str, Part]) -> list[ReadyPart]:
    """`parts` are keyed by their prefixes. Every text is checked before any picture is read."""
    texts = {prefix: _fitting_text(call.network, part, prefix) for prefix, part in parts.items()}

    async def ready(prefix: str, part: Part) -> ReadyPart:
        pictures = [
            load_picture(call, image, f"{prefix}images[{n}]", POST_PICTURE_BYTES)
            for n, image in enumerate(part.images or ())
        ]
        if part.link and (thumb := part.link.thumb):
            pictures = [load_picture(call, thumb, f"{prefix}link.thumb", SMALL_PICTURE_BYTES)]
        return ReadyPart(part, prefix, texts[prefix], await gather(pictures))

    return await gather(ready(prefix, part) for prefix, part in parts.items())


def _fitting_text(network: Network, part: Part, prefix: str) -> RichText:
    limits = (network.post_graphemes, network.post_bytes)
    searchable = len(part.text) <= network.post_bytes + _MOST_SAVED_BY_SHORTENING
    rich = RichText.of(part.text) if searchable else RichText(part.text, [])
    if part.shorten_links:
        rich = rich.with_short_links()
    if problem := excess(rich.text, *limits):
        if part.shorten_links:
            problem += ", with its links shortened"
        elif not excess(rich.with_short_links().text, *limits):
            problem += "; with shorten_links: true it would fit"
        raise invalid(f"{prefix}text", problem, Code.post_text_too_long)
    return rich
