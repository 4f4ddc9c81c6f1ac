"""The one read that fetches pictures."""

import re

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from at_mcp.social.content import Image
from at_mcp.social.content_text import heading_text, post_reference
from at_mcp.social.fields import children
from at_mcp.social.posts import Post, post_of
from at_mcp.social.text import Text, identifier, lines, say, shortened
from at_mcp.toolkit.argument_types import PostUri
from at_mcp.toolkit.declaration import Pictures, Tool
from at_mcp.util import codec
from at_mcp.util.deferreds import OutOfTime, gather
from at_mcp.xrpc.client import Blob

# As many as a gallery may hold; together, as large as four of the largest.
MAX_IMAGES = 20
_LARGEST_AT_ONCE = 4
_ALT_LIMIT = 250
_SPARE_SECONDS = 1
# Under a bound on bytes: for the message and what it says of the arguments, and for each picture's
# wrapping and the words on its state.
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


@Tool.read(core=True)
async def get_post_images(call: Call, arguments: ImagesArguments) -> Pictures:
    """See the pictures in a post. Other reads give only their alt text."""
    views = children(
        await call.query(Method.appview("feed.getPosts"), uris=[arguments.uri]), "posts"
    )
    if not views:
        raise CallError(Code.post_not_found, "The service shows no such post.", uri=arguments.uri)
    post = post_of(call.network, views[0])
    images = (post.images or [])[:MAX_IMAGES]
    outcomes = await gather(_fetch(call, image) for image in images)

    room = _LARGEST_AT_ONCE * call.runtime.settings.image_max_bytes
    heading, alt_limit = _heading(post, call.style.compact), _ALT_LIMIT
    if bound := call.style.result_bytes:
        # Alt texts may have a third of the bound, at up to 14 bytes for an escaped character.
        alt_limit = min(alt_limit, bound // (42 * len(images) or 1))
    alts = [shortened(each.alt, alt_limit) if each.alt else say("none") for each in images]
    if bound:
        words = _AROUND_BYTES + _BESIDE_BYTES * len(images) + len(codec.encode([heading, alts]))
        room = min(room, (bound - words) * 3 // 4)
    attached, notes = [], []
    for number, (alt, outcome) in enumerate(zip(alts, outcomes, strict=True), 1):
        if not isinstance(outcome, Blob):
            state = say("unavailable ({})", outcome)
        elif len(outcome.data) > room:
            state = say("unavailable (the result is full)")
        else:
            room -= len(outcome.data)
            attached.append(outcome)
            state = say("attached")
        notes.append(say("image {}: {}; alt text: {}", number, state, alt))
    return Pictures(lines(*heading, *notes), attached)


def _heading(post: Post, compact: bool) -> list[Text | None]:
    quote, count = post.quote, len(post.images or ())
    return [
        heading_text(post, compact=compact),
        say("Images: {}", count)
        if compact
        else say("Images in {}: {}", identifier(post.uri or ""), count),
        say(
            "The post it quotes has images too: {}",
            post_reference(quote.uri, quote.author, compact),
        )
        if quote and quote.images
        else None,
    ]


async def _fetch(call: Call, image: Image) -> Blob | Text:
    """The picture, or why there is none."""
    if not image.fullsize:
        return say("the service gave no address for it")
    settings = call.runtime.settings
    try:
        host = call.identity.session.host(image.fullsize)
        download = call.runtime.xrpc.download(host, settings.image_max_bytes)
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
