"""Pictures as arguments: read and prepared off the reactor thread."""

import hashlib
import os
import stat
from base64 import b64decode
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from attrs import frozen
from twisted.internet.defer import Deferred, DeferredSemaphore
from twisted.internet.threads import deferToThread

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, Code, invalid
from at_mcp.quoting import MAX_ECHOED, excerpt
from at_mcp.tools.kinds import about
from at_mcp.xrpc.client import Blob

MAX_SOURCE_BYTES = 20_000_000
POST_PICTURE_BYTES = 2_000_000
# An avatar, a banner or a link card's thumbnail.
SMALL_PICTURE_BYTES = 1_000_000

_URL_SAFE = str.maketrans("-_", "+/")
# A decoded picture can take hundreds of megabytes, and name look-ups need the same threads.
_decoders = DeferredSemaphore(4)
# So that a long thread of photographs leaves decoders for the other accounts.
_shares: defaultdict[str, DeferredSemaphore] = defaultdict(lambda: DeferredSemaphore(2))


@frozen(kw_only=True)
class Picture:
    """Its type is read from its bytes, whatever is claimed."""

    data: Annotated[str | None, about("Base64.", code=Code.invalid_image, long=True)] = None
    path: Annotated[str | None, about("Or a file in the media directory.")] = None
    mime_type: str | None = None
    mimeType: str | None = None


@frozen
class Prepared:
    blob: Blob
    width: int
    height: int
    # Of the bytes as they were given.
    digest: str


async def load_picture(call: Call, picture: Picture, argument: str, max_bytes: int) -> Prepared:
    """`picture` in at most `max_bytes`, or a refusal that names `argument`. Nothing is sent."""
    if (picture.data is None) == (picture.path is None):
        raise invalid(argument, "must have either data or path", Code.invalid_image)
    if len({each.lower() for each in (picture.mime_type, picture.mimeType) if each}) > 1:
        raise invalid(argument, "has a mime_type and a mimeType that differ", Code.invalid_image)

    def prepare() -> Deferred[Prepared]:
        media_dir = call.runtime.settings.media_dir
        return _decoders.run(deferToThread, _prepare, picture, argument, max_bytes, media_dir)

    return await call.deadline.bound(_shares[call.did].run(prepare))


def _prepare(picture: Picture, argument: str, max_bytes: int, media_dir: Path | None) -> Prepared:
    # Pillow is slow to import, and most runs never see a picture.
    from at_mcp.records.pictures import NotAPicture, TooManyPixels, fit

    if picture.path is not None:
        source = _read(media_dir, picture.path, f"{argument}.path")
    else:
        source = _decode(picture.data or "", f"{argument}.data")
    if len(source) > MAX_SOURCE_BYTES:
        raise invalid(argument, f"is over {MAX_SOURCE_BYTES // 10**6} MB", Code.media_too_large)
    try:
        data, mime_type, size = fit(source, max_bytes)
    except TooManyPixels as problem:
        raise invalid(argument, str(problem), Code.media_too_large) from None
    except NotAPicture as problem:
        raise invalid(argument, str(problem), Code.invalid_image) from None
    return Prepared(Blob(data, mime_type), *size, hashlib.sha256(source).hexdigest())


def _decode(text: str, argument: str) -> bytes:
    text = "".join(text.split())
    if text[:8].lower().startswith(("http://", "https://")):
        raise invalid(argument, "is a web address, and none is fetched", Code.invalid_image)
    if text[:5].lower() == "data:":
        text = "".join(unquote(text.partition(",")[2]).split())
    text = text.rstrip("=").translate(_URL_SAFE)
    try:
        return b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise invalid(argument, "is not base64", Code.invalid_image) from None


def _read(media_dir: Path | None, path: str, argument: str) -> bytes:
    if media_dir is None:
        raise invalid(argument, "cannot be read: no media directory is set", Code.media_dir_unset)
    try:
        return _regular_file(Path(os.path.realpath(media_dir)), path)
    except (OSError, ValueError):
        # One answer for every cause, so that it tells nothing of files elsewhere.
        reason = f"{argument} is not a readable file in the media directory: {excerpt(path)}."
        raise CallError(
            Code.media_path_refused, reason, argument=argument, path=path[:MAX_ECHOED]
        ) from None


def _regular_file(root: Path, path: str) -> bytes:
    inside = Path(os.path.realpath(root / path)).relative_to(root)
    with ExitStack() as opened:
        # Step by step, so that a link put there since is not followed. A pipe must not block.
        descriptor = None
        for name in (str(root), *inside.parts):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        if descriptor is None or not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise ValueError("not a regular file")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(MAX_SOURCE_BYTES + 1)
