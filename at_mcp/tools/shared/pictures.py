"""Pictures as arguments: read and prepared off the reactor thread."""

import hashlib
import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from attrs import frozen
from twisted.internet.defer import Deferred, DeferredSemaphore
from twisted.internet.threads import deferToThread

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, invalid
from at_mcp.toolkit.argument_types import arg
from at_mcp.tools.shared.media_dir import open_media
from at_mcp.util.deferreds import SingleFlight
from at_mcp.xrpc.client import Blob

T = TypeVar("T")

MAX_SOURCE_BYTES = 20_000_000
POST_PICTURE_BYTES = 2_000_000
# An avatar, a banner or a link card's thumbnail.
SMALL_PICTURE_BYTES = 1_000_000

_EITHER = "Give a picture as base64 data or as a path."
_URL_SAFE = str.maketrans("-_", "+/")
# Base64 of the largest picture needs fewer, even with its line ends.
_MAX_ESCAPES = 2_000_000
# Text is worked through in pieces, which bounds the memory and lets the reactor's thread run.
_PIECE = 2**16
_WHOLE_ESCAPES = re.compile(f".{{1,{_PIECE}}}[^%]{{0,2}}", re.DOTALL)
# Name look-ups need the same threads.
_decoders = DeferredSemaphore(4)
# So that a long thread of photographs leaves decoders for the other accounts.
_shares: defaultdict[str, DeferredSemaphore] = defaultdict(lambda: DeferredSemaphore(2))


@frozen(kw_only=True)
class Picture:
    """A picture as a caller gives it. Its type is read from its bytes, whatever is claimed."""

    data: Annotated[str | None, arg("Base64.", code=Code.invalid_image, long=True)] = None
    path: Annotated[str | None, arg("Or a file in {media_dir}.")] = None
    mime_type: str | None = None
    mimeType: str | None = None


@frozen
class PreparedPicture:
    """A picture that is ready to upload."""

    blob: Blob
    width: int
    height: int
    # Of the bytes as they were given.
    digest: str
    # Of which this is the first frame.
    was_animation: bool = False


async def load_picture(
    call: Call, picture: Picture, argument: str, max_bytes: int
) -> PreparedPicture:
    """`picture` in at most `max_bytes`, or a refusal that names `argument`. Nothing is sent."""
    if (picture.data is None) == (picture.path is None):
        raise invalid(argument, "must have either data or path", Code.invalid_image, _EITHER)
    if len({each.lower() for each in (picture.mime_type, picture.mimeType) if each}) > 1:
        problem = "has a mime_type and a mimeType that differ"
        raise invalid(argument, problem, Code.invalid_image, "Leave both out.")

    media_dir = call.runtime.settings.media_dir
    work = partial(_prepare, picture, argument, max_bytes, media_dir)
    return await call.deadline.bound(_in_slots(call.did, work))


async def shrink_picture(call: Call, data: bytes, max_bytes: int, megapixels: int) -> Blob | str:
    """A stranger's picture in at most `max_bytes`, or the rest of a sentence on what is wrong."""

    def work() -> Blob | str:
        from at_mcp.tools.shared.pixels import NotAPicture, TooManyPixels, fit_to_show

        try:
            return Blob(*fit_to_show(data, max_bytes, megapixels))
        except (NotAPicture, TooManyPixels) as problem:
            return str(problem)

    return await _in_slots(call.did, work)


async def _in_slots(did: str, work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so it keeps its slots until it ends, whoever still waits."""
    with ExitStack() as held:
        for slot in (_shares[did], _decoders):
            await slot.acquire()
            held.callback(slot.release)
        release = held.pop_all().close

    def run() -> Deferred[T]:
        def released(outcome: Any) -> Any:
            release()
            return outcome

        return deferToThread(work).addBoth(released)

    return await SingleFlight[T]().join(run)


def _prepare(
    picture: Picture, argument: str, max_bytes: int, media_dir: Path | None
) -> PreparedPicture:
    # Pillow is slow to import, and most runs never see a picture.
    from at_mcp.tools.shared.pixels import NotAPicture, TooManyPixels, fit, is_animation

    if picture.path is not None:
        otherwise = "Until then, give the picture as base64 data."
        with open_media(media_dir, picture.path, f"{argument}.path", otherwise) as file:
            source = file.read(MAX_SOURCE_BYTES + 1)
    else:
        source = _decode(picture.data or "", argument)
    if len(source) > MAX_SOURCE_BYTES:
        raise _too_large(argument)
    try:
        data, mime_type, size = fit(source, max_bytes)
    except TooManyPixels as problem:
        raise invalid(argument, str(problem), Code.media_too_large) from None
    except NotAPicture as problem:
        raise invalid(argument, str(problem), Code.invalid_image, problem.advice) from None
    digest = hashlib.sha256(source).hexdigest()
    return PreparedPicture(Blob(data, mime_type), *size, digest, is_animation(source))


def _decode(text: str, picture: str) -> bytes:
    """Its size is checked before each step that would multiply it."""
    argument = f"{picture}.data"
    text = _without_spaces(text)
    if text[:8].lower().startswith(("http://", "https://")):
        problem = "is a web address, and none is fetched"
        raise invalid(argument, problem, Code.invalid_image, _EITHER)
    if text[:5].lower() == "data:":
        text = text.partition(",")[2]
        if sum(piece.count("%") for piece in _pieces(text)) > _MAX_ESCAPES:
            problem = f"has over {_MAX_ESCAPES:,} percent escapes"
            raise invalid(argument, problem, Code.media_too_large, "Give it as plain base64.")
        text = _without_spaces("".join(unquote(it[0]) for it in _WHOLE_ESCAPES.finditer(text)))
    text = text.rstrip("=")
    if len(text) * 3 // 4 > MAX_SOURCE_BYTES:
        raise _too_large(picture)
    with suppress(ValueError):
        if "=" not in text:
            return b"".join(
                b64decode(piece.translate(_URL_SAFE) + "=" * (-len(piece) % 4), validate=True)
                for piece in _pieces(text)
            )
    raise invalid(argument, "is not base64", Code.invalid_image, _EITHER)


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))


def _without_spaces(text: str) -> str:
    return "".join("".join(piece.split()) for piece in _pieces(text))


def _too_large(argument: str) -> CallError:
    return invalid(argument, f"is over {MAX_SOURCE_BYTES // 10**6} MB", Code.media_too_large)
