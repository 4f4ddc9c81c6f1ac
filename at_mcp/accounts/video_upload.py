"""
One video job's steps. Each is saved, so that another attempt or process goes on from there.

    preparing   the file is checked, and a cleaned copy made              until it has a `size`
    uploading   the service gets the parts that it says it lacks          until a `processing_id`
    processing  the service encodes it, and stores the blob on our PDS    until a `blob`

Nothing is public until a post names the blob, so any step may be repeated.
"""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from attrs import define, evolve, field
from twisted.internet.task import deferLater

from at_mcp.accounts.session import LASTING
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, Refused, Unreadable
from at_mcp.protocol.syntax import Json
from at_mcp.store.videos import VideoJob, VideoJobs
from at_mcp.xrpc.streaming import FilePart
from at_mcp.xrpc.video import UPLOAD_BLOB, VideoClient, VideoRefused, blob_in

T = TypeVar("T")
Stage = Literal["preparing", "uploading", "processing"]
# Writes a job's cleaned copy at a path, and gives back the job with the copy's measurements.
Prepare = Callable[[VideoJob, Path], Coroutine[Any, Any, VideoJob]]

MAX_FAILURES = 10
_MAX_STARTS = 3
_POLL_SECONDS = 1.5
_LONGEST_PAUSE = 60
_REQUEST_SECONDS = 60
_SLOWEST_BYTES_A_SECOND = 20_000
_PROCESSING_SECONDS = 3600
_TOKEN_SECONDS = 1800


class _Paused(Exception):
    """The operator paused the account as a request was about to leave."""


@define(eq=False)
class VideoUpload:
    """A job at work, within one long `call`. Its cleaned copy is the file `copy`."""

    call: WriteCall
    job: VideoJob
    copy: Path
    _prepare: Prepare
    progress: int = field(default=0, init=False)
    # Why the last attempt failed, while it waits to make another.
    setback: CallError | None = field(default=None, init=False)
    _failures: int = field(default=0, init=False)
    _starts: int = field(default=0, init=False)
    _waited: float = field(default=0, init=False)
    _tokens: dict[str, tuple[str, float]] = field(factory=dict, init=False)

    @property
    def stage(self) -> Stage:
        if self.job.processing_id:
            return "processing"
        return "uploading" if self.job.size else "preparing"

    @property
    def _service(self) -> VideoClient:
        return VideoClient(self.call.runtime.xrpc, self.call.network, self._token)

    async def run(self) -> None:
        """Until the job is ready. Raises why it never will be, or that the account is stopping."""
        while self.job.state == "working":
            try:
                await self._step()
            except _Paused:
                await self._sleep(_POLL_SECONDS)
            except CallError as problem:
                self.call.deadline.check()
                self._failures += 1
                final = isinstance(problem, VideoRefused) or problem.code in LASTING
                if final or self._failures >= MAX_FAILURES:
                    raise
                self.setback = problem
                self._tokens.clear()
                pause = min(2 ** (self._failures - 1), _LONGEST_PAUSE)
                await self._sleep(max(pause, problem.details.get("retry_after", 0)))

    async def abandon(self) -> None:
        """Free the allowance that an unfinished upload has reserved, if that can be done."""
        if self.job.upload_id and not self.job.processing_id:
            with suppress(CallError, _Paused):
                await self._request(self._service.abort, self.job.upload_id)

    async def _step(self) -> None:
        await self._check_pause()
        await self.call.ready()
        job, has_service = self.job, self.call.network.video_service is not None
        if job.processing_id and has_service:
            await self._poll(job.processing_id)
        elif not job.size or not await self.call.runtime.in_thread(self._copy_is_whole):
            # A new copy need not match the parts of an old one.
            await self.abandon()
            prepared = await self.call.deadline.bound(self._prepare(job, self.copy))
            await self._save(evolve(prepared, upload_id=None))
        elif has_service:
            await self._send_parts()
        else:
            await self._send_to_pds()

    def _copy_is_whole(self) -> bool:
        return self.copy.is_file() and self.copy.stat().st_size == self.job.size

    async def _send_parts(self) -> None:
        job, service = self.job, self._service
        upload = await self._request(service.upload, job.upload_id) if job.upload_id else None
        if upload is None:
            if self._starts >= _MAX_STARTS:
                reason = "The video service keeps dropping the upload."
                raise VideoRefused(Code.upstream_unavailable, reason)
            await self._request(service.check_allowance, job.size)
            described = {"sizeBytes": job.size, "mimeType": job.mime_type}
            described |= {"durationMs": job.duration_ms, "width": job.width, "height": job.height}
            upload = await self._request(lambda: service.start(**described))
            self._starts += 1
            await self._save(evolve(job, upload_id=upload.jobId))
        if upload.completedJobId:
            await self._save(evolve(self.job, processing_id=upload.completedJobId))
            return
        if upload.state == "finishing":
            await self._wait_for_service()
            return
        parts = upload.parts(self.copy, job.size)
        for number, part in parts.items():
            if number not in upload.receivedParts:
                await self._request(service.send, upload.jobId, number, part, size=part.length)
            self._reach(10 + 60 * number // len(parts))
        # The service keeps this token until it stores the blob, so it must have long to run.
        self._tokens.clear()
        processing = await self._request(service.finish, upload.jobId)
        await self._save(evolve(self.job, processing_id=processing.id or upload.jobId))
        if processing.blob:
            await self._finish(processing.blob)

    async def _poll(self, id: str) -> None:
        processing = await self._request(self._service.processing, id)
        self._failures, self.setback = 0, None
        if processing.blob:
            await self._finish(processing.blob)
        else:
            self._reach(70 + 29 * processing.progress // 100)
            await self._wait_for_service()

    async def _wait_for_service(self) -> None:
        if self._waited >= _PROCESSING_SECONDS:
            reason = "The video service has not finished with the video in an hour."
            raise VideoRefused(Code.upstream_unavailable, reason)
        self._waited += _POLL_SECONDS
        await self._sleep(_POLL_SECONDS)

    async def _send_to_pds(self) -> None:
        """With no service, nothing encodes the video, and a post takes only MP4."""
        job, call = self.job, self.call
        if job.mime_type != "video/mp4":
            reason = f"{call.network.label} has no video service to convert this kind of video."
            raise VideoRefused(Code.invalid_video, reason, advice="Convert it to H.264.")
        whole = FilePart(self.copy, 0, job.size)
        try:
            answer = await self._request(call.upload_file, whole, job.mime_type, size=job.size)
        except Refused as refusal:
            if refusal.code is not Code.upstream_rejected:
                raise
            reason = f"The account's PDS does not take the video. {refusal.reason}"
            raise VideoRefused(Code.video_refused, reason, advice="Try a smaller one.") from None
        if not (blob := blob_in(answer)):
            raise Unreadable
        await self._finish(blob)

    async def _finish(self, blob: Json) -> None:
        await self._save(evolve(self.job, state="ready", blob=blob))

    async def _save(self, job: VideoJob) -> None:
        await VideoJobs(self.call.runtime.database).save(job)
        self.job = job

    def _reach(self, progress: int) -> None:
        if progress > self.progress:
            self.progress, self._failures, self.setback = progress, 0, None

    async def _request(
        self, send: Callable[..., Coroutine[Any, Any, T]], *arguments: object, size: int = 0
    ) -> T:
        await self._check_pause()
        seconds = _REQUEST_SECONDS + size / _SLOWEST_BYTES_A_SECOND
        return await self.call.deadline.within(seconds, send(*arguments))

    async def _check_pause(self) -> None:
        await self.call.catch_up()
        if self.call.paused:
            raise _Paused

    def _sleep(self, seconds: float) -> Awaitable[None]:
        return self.call.deadline.bound(deferLater(self.call.runtime.clock, seconds))

    async def _token(self, method: str, audience: str | None) -> str:
        token, renew_at = self._tokens.get(method, ("", 0))
        if renew_at <= self.call.now():
            seconds = _TOKEN_SECONDS if method == UPLOAD_BLOB else None
            token = await self.call.service_token(method, audience, seconds)
            self._tokens[method] = token, self.call.now() + (seconds or 0) / 2
            await self._check_pause()
        return token
