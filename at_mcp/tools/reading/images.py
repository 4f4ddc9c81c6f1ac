"""The one read that fetches pictures."""

import re

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.social.content import Body
from at_mcp.social.content_text import heading_text, post_reference
from at_mcp.social.fields import child, children
from at_mcp.social.posts import Post, post_of
from at_mcp.social.text import Text, identifier, lines, say, shortened
from at_mcp.toolkit.argument_types import PostUri
from at_mcp.toolkit.declaration import Pictures, Tool
from at_mcp.tools.shared.pictures import shrink_picture
from at_mcp.util import codec
from at_mcp.util.deferreds import OutOfTime, gather
from at_mcp.xrpc.client import Blob

# As many as a gallery may hold; together, as large as four of the largest.
MAX_IMAGES = 20
_LARGEST_AT_ONCE = 4
# Claude Desktop drops a result of a megabyte.
MAX_RESULT_BYTES = 900_000
# Nothing can be made out in a photograph of fewer.
_LEAST_BYTES = 4000
_SHRINK_SECONDS = 15
# Just over the largest picture that we publish.
_SHRINK_MEGAPIXELS = 17
_ALT_LIMIT = 250
_SPARE_SECONDS = 1
# For the message and what it says of the arguments, and for each picture's wrapping and the words
# on its state.
_AROUND_BYTES, _BESIDE_BYTES = 1000, 150
# The types that models take. A host may fail a whole turn over a wrongly labelled picture.
_SIGNATURES = {
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


@frozen(kw_only=True)
class ImagesArguments:
    uri: PostUri


@frozen
class _Shown:
    """A picture that a post shows. `described` names its `words`."""

    name: Text
    url: str | None
    described: Text
    words: str | None


@Tool.read(core=True)
async def get_post_images(call: Call, arguments: ImagesArguments) -> Pictures:
    """See a post's pictures, video poster or card picture. Other reads give only alt text."""
    views = children(
        await call.query(Method.appview("feed.getPosts"), uris=[arguments.uri]), "posts"
    )
    if not views:
        raise CallError(Code.post_not_found, "The service shows no such post.", uri=arguments.uri)
    post = post_of(call.network, views[0])
    pictures = _pictures_in(post)[:MAX_IMAGES]
    # Without a view of the embed, any address in it is the author's own choice.
    hydrated = bool(child(views[0], "embed"))
    cdn = call.network.video_cdn if post.video else None
    fetched = await gather(_fetch(call, each.url if hydrated else None, cdn) for each in pictures)

    bound = min(call.style.result_bytes or MAX_RESULT_BYTES, MAX_RESULT_BYTES)
    heading = _heading(post, call.style.compact)
    # Alt texts may have a third of the bound, at up to 14 bytes for an escaped character.
    alt_limit = min(_ALT_LIMIT, bound // (42 * len(pictures) or 1))
    alts = [shortened(each.words, alt_limit) if each.words else say("none") for each in pictures]
    failures = [each for each in fetched if not isinstance(each, Blob)]
    words = len(codec.encode([heading, alts, failures]))
    words += _AROUND_BYTES + _BESIDE_BYTES * len(pictures)
    room = min(_LARGEST_AT_ONCE * call.runtime.settings.image_max_bytes, (bound - words) * 3 // 4)
    shares = _shares([len(each.data) if isinstance(each, Blob) else 0 for each in fetched], room)
    outcomes = await gather(_fitted(call, *each) for each in zip(fetched, shares, strict=True))

    notes = [
        say("{}: {}; {}: {}", picture.name, _state(outcome), picture.described, alt)
        for picture, alt, outcome in zip(pictures, alts, outcomes, strict=True)
    ]
    return Pictures(lines(*heading, *notes), [each for each in outcomes if isinstance(each, Blob)])


def _pictures_in(body: Body) -> list[_Shown]:
    if video := body.video:
        return [_Shown(say("video poster"), video.thumbnail, say("alt text"), video.alt)]
    if (card := body.link) and card.thumb:
        return [_Shown(say("card picture"), card.thumb, say("card title"), card.title)]
    return [
        _Shown(say("image {}", number), image.fullsize, say("alt text"), image.alt)
        for number, image in enumerate(body.images or (), 1)
    ]


def _shares(sizes: list[int], room: int) -> list[int]:
    """
    The bytes that each picture may have: equal shares, and what a small one leaves goes round.

    If there is too little for all to be made out, the later ones get none.
    """
    admitted, needed = [], 0
    for n, size in enumerate(sizes):
        if needed + min(size, _LEAST_BYTES) <= room:
            admitted.append(n)
            needed += min(size, _LEAST_BYTES)
    shares = [0] * len(sizes)
    for served, n in enumerate(sorted(admitted, key=sizes.__getitem__)):
        shares[n] = min(sizes[n], room // (len(admitted) - served))
        room -= shares[n]
    return shares


async def _fitted(call: Call, fetched: Blob | Text, share: int) -> Blob | Text:
    if not isinstance(fetched, Blob) or len(fetched.data) <= share:
        return fetched
    if not share:
        return say("the result is full")
    try:
        shrinking = shrink_picture(call, fetched.data, share, _SHRINK_MEGAPIXELS)
        shrunk = await call.deadline.within(_SHRINK_SECONDS, shrinking, _SPARE_SECONDS)
    except OutOfTime:
        return say("it could not be shrunk in time")
    return (
        shrunk
        if isinstance(shrunk, Blob)
        else say("it cannot be shrunk: {}", f"the picture {shrunk}")
    )


def _state(outcome: Blob | Text) -> Text:
    return say("attached") if isinstance(outcome, Blob) else say("unavailable ({})", outcome)


def _heading(post: Post, compact: bool) -> list[Text | None]:
    quote, count = post.quote, len(_pictures_in(post))
    return [
        heading_text(post, compact=compact),
        say("Images: {}", count)
        if compact
        else say("Images in {}: {}", identifier(post.uri or ""), count),
        say(
            "The post it quotes has images too: {}",
            post_reference(quote.uri, quote.author, compact),
        )
        if quote and _pictures_in(quote)
        else None,
    ]


async def _fetch(call: Call, url: str | None, cdn: str | None) -> Blob | Text:
    """The picture, or why there is none."""
    if not url:
        return say("the service gave no address for it")
    settings = call.runtime.settings
    try:
        host = call.identity.session.host(url)
        download = call.runtime.xrpc.download(host, settings.image_max_bytes, cdn)
        blob = await call.deadline.within(settings.image_fetch_seconds, download, _SPARE_SECONDS)
    except OutOfTime:
        return say("it did not arrive in time")
    except Unreadable:
        return say("it is larger than {} bytes", settings.image_max_bytes)
    except CallError as problem:
        return shortened(problem.reason, _ALT_LIMIT)
    for mime_type, signature in _SIGNATURES.items():
        if signature.match(blob.data):
            return Blob(blob.data, mime_type)
    return say("it is not a JPEG, PNG, GIF or WebP picture")
