"""upload_video, and reading its file."""

import os
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Annotated, BinaryIO

from attrs import evolve, frozen
from twisted.internet.defer import DeferredSemaphore
from twisted.internet.threads import deferToThread

from at_mcp.accounts.video_upload import Stage
from at_mcp.accounts.video_uploads import VideoUploads
from at_mcp.accounts.videos import known_video
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, invalid
from at_mcp.social.text import Text, identifier, join, lines, say
from at_mcp.store.videos import State, VideoJob
from at_mcp.toolkit.argument_types import arg
from at_mcp.toolkit.declaration import Tool
from at_mcp.toolkit.receipts import Receipt
from at_mcp.tools.shared.media_dir import open_media
from at_mcp.util.clips import BadClip, Clip, clean_clip, read_clip
from at_mcp.util.deferreds import OutOfTime, SingleFlight
from at_mcp.xrpc.video import VideoRefused

MAX_VIDEO_BYTES = 300_000_000
MAX_VIDEO_MINUTES = 10
_WAIT_SECONDS = 15
_SPARE_SECONDS = 2
_BLOB_SECONDS = 3600
# Name look-ups need the same threads.
_hashers = DeferredSemaphore(1)


@frozen(kw_only=True)
class UploadArguments:
    """A video, or its job."""

    path: Annotated[str | None, arg("A file in {media_dir}.")] = None
    id: Annotated[str | None, arg("Or an earlier call's id.")] = None
    wait_seconds: Annotated[int, arg(minimum=0, maximum=3600)] = _WAIT_SECONDS


@frozen(kw_only=True)
class UploadReceipt(Receipt):
    """How a video job stands. `progress` is a percentage of the whole job."""

    id: str
    state: State
    stage: Stage | None = None
    progress: int
    error: str | None = None
    note: str


def _text(receipt: UploadReceipt, _: UploadArguments) -> Text:
    """The usual compact receipt would begin with "done"."""
    state = say("upload_video: {}; id: {}", identifier(receipt.state), identifier(receipt.id))
    return lines(
        join(
            "; ",
            [state, receipt.stage and say("{} {}%", identifier(receipt.stage), receipt.progress)],
        ),
        join(
            " ", [receipt.error and say("error: {}", receipt.error), say("note: {}", receipt.note)]
        ),
    )


@Tool.write(core=True, prepares=True, polled=True, needs="embed.video", imports="av", compact=_text)
async def upload_video(call: WriteCall, arguments: UploadArguments) -> UploadReceipt:
    """Upload an MP4, MOV, WebM or GIF for a post's video. While working, call again with id."""
    uploads: VideoUploads = call.identity.namedServices[VideoUploads.name]
    id, path, began = arguments.id, arguments.path, False
    if id is not None:
        id = (await known_video(call, id, "id")).id
    if path is not None:
        media_dir = call.runtime.settings.media_dir
        # A thread cannot be stopped, so it keeps its turn whoever still waits.
        hashing = SingleFlight[str]().join(
            lambda: _hashers.run(deferToThread, _identify, media_dir, path)
        )
        found = await call.deadline.bound(hashing, _SPARE_SECONDS)
        if id not in (None, found):
            raise invalid("id", "is of another video than path; give only one of them")
        id, began = found, await uploads.submit(found, path)
    if id is None:
        raise invalid("path", "is required, unless id is given")

    await uploads.resume()
    with suppress(OutOfTime):
        seconds = min(arguments.wait_seconds, _WAIT_SECONDS)
        if refusal := await call.deadline.within(seconds, uploads.ended(id), _SPARE_SECONDS):
            raise refusal
    return _receipt(call, await known_video(call, id, "id"), uploads, unchanged=not began)


def _receipt(
    call: WriteCall, job: VideoJob, uploads: VideoUploads, unchanged: bool
) -> UploadReceipt:
    stage, progress = None, 0
    if job.state == "ready":
        progress, note = 100, "To publish it, give this id as a post's video.id."
        if call.now() - job.started_at > _BLOB_SECONDS:
            note += " It is over an hour old, so the PDS may have discarded it if no post has it."
    elif job.state == "failed":
        note = "Nothing was published. A call with path starts afresh."
    else:
        note = "It goes on by itself. Call upload_video with this id to wait for it."
        if upload := uploads.at_work.get(job.id):
            stage, progress = upload.stage, upload.progress
            if upload.call.paused:
                note = "It waits until the operator resumes the account."
            elif upload.setback:
                note += f" It will try again after this: {upload.setback.reason}"
    return UploadReceipt(
        ok=job.state != "failed",
        action="upload_video",
        unchanged=unchanged,
        id=job.id,
        state=job.state,
        stage=stage,
        progress=progress,
        error=job.error,
        note=note,
    )


def _identify(media_dir: Path | None, path: str) -> str:
    with open_media(media_dir, path, "path") as source:
        return _id_of(source)


def _id_of(source: BinaryIO) -> str:
    """The same bytes have the same id, so a post's fingerprint outlasts any one job."""
    _check_size(os.fstat(source.fileno()).st_size)
    source.seek(0)
    return f"v{file_digest(source, 'sha256').hexdigest()[:16]}"  # type: ignore[arg-type]


def _check_size(size: int) -> None:
    if size > MAX_VIDEO_BYTES:
        reason = f"The video has {size:,} bytes, and the limit is {MAX_VIDEO_BYTES // 10**6} MB."
        raise VideoRefused(
            Code.media_too_large, reason, advice="Use a smaller one.", argument="path"
        )


def _check_length(clip: Clip) -> None:
    if clip.duration_ms > MAX_VIDEO_MINUTES * 60_000:
        seconds = -(-clip.duration_ms // 1000)
        reason = f"The video lasts {seconds} seconds, and the limit is {MAX_VIDEO_MINUTES} minutes."
        raise VideoRefused(
            Code.media_too_large, reason, advice="Use a shorter one.", argument="path"
        )


async def prepare_video(media_dir: Path | None, job: VideoJob, copy: Path) -> VideoJob:
    """Write the job's cleaned `copy`, and measure it. Raises `VideoRefused`."""
    try:
        with await deferToThread(open_media, media_dir, job.path, "path") as source:
            _check_length(await read_clip(source))
            await deferToThread(copy.parent.mkdir, 0o700, exist_ok=True)
            clip = await clean_clip(source, copy)
            if await _hashers.run(deferToThread, _id_of, source) != job.id:
                reason = "The file changed while it was being read."
                raise CallError(Code.invalid_video, reason, advice="Call again once it is whole.")
        size = (await deferToThread(copy.stat)).st_size
    except BadClip as problem:
        raise VideoRefused(Code.invalid_video, f"path {problem}.", argument="path") from None
    except OSError as error:
        reason = f"A copy of the video could not be made: {error.strerror}."
        raise VideoRefused(Code.state_unavailable, reason) from None
    except CallError as error:
        raise VideoRefused(error.code, error.reason, advice=error.advice, **error.details) from None
    _check_size(size)
    _check_length(clip)
    measured = evolve(job, width=clip.width, height=clip.height, duration_ms=clip.duration_ms)
    return evolve(measured, size=size, mime_type=clip.mime_type, gif=clip.is_gif)
