"""The client of a network's video service: its requests, and what its answers mean."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from attrs import field, frozen

from at_mcp.errors import CallError, Code, Refused, Unreadable, UpstreamError
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.util.escaping import excerpt
from at_mcp.xrpc.client import Host, Xrpc, passed_on
from at_mcp.xrpc.streaming import FilePart

T = TypeVar("T")
UPLOAD_BLOB = "com.atproto.repo.uploadBlob"
_MAX_PARTS = 10_000
_TOO_LARGE = (
    Code.media_too_large,
    "The video is larger than the service takes.",
    "Use a smaller one.",
)
_TOO_LONG = (
    Code.media_too_large,
    "The video is longer than the service takes.",
    "Use a shorter one.",
)
_SHAPE = Code.invalid_video, "The video is too narrow or too wide for the service.", "Crop it."
_FORMAT = Code.invalid_video, "The service cannot read this kind of video.", "Convert it to H.264."
_SPENT = Code.video_refused, "The account's daily allowance of video is spent.", "Try tomorrow."
_UNCONFIRMED = (
    Code.video_refused,
    "The account's e-mail address is not confirmed, and video needs that.",
    "The operator must confirm it in the app.",
)
# By the service's name for an error or a failure. Sending the same again would change none.
_VERDICTS = {
    "VideoTooLarge": _TOO_LARGE,
    "encoded_video_too_large": _TOO_LARGE,
    "VideoTooLong": _TOO_LONG,
    "video_too_long": _TOO_LONG,
    "BadAspectRatio": _SHAPE,
    "bad_aspect_ratio": _SHAPE,
    "UnsupportedContentType": _FORMAT,
    "unsupported_codec": _FORMAT,
    "encoding_failure": _FORMAT,
    "DailyLimitExceeded": _SPENT,
    "unconfirmed_email": _UNCONFIRMED,
    "UploadForbidden": (
        Code.video_refused,
        "The account may not upload video.",
        "The operator should check that its e-mail address is confirmed; it may also be too new.",
    ),
    "TooManyOpenUploads": (
        Code.video_refused,
        "The account has too many unfinished uploads at the service.",
        "Try again later.",
    ),
    "pds_upload_unsupported_blob_size": (
        Code.media_too_large,
        "The video is larger than the account's PDS stores.",
        "Use a smaller one.",
    ),
    "pds_upload_failure": (
        Code.video_refused,
        "The service could not store the video on the account's PDS.",
        "Try again later.",
    ),
}


class VideoRefused(CallError):
    """The last word on a video, as opposed to a failure that another attempt may not meet."""


@frozen
class Upload:
    """The service's account of an upload in parts."""

    jobId: str
    partSizeBytes: int
    state: str = "created"
    receivedParts: frozenset[int] = field(factory=frozenset)
    completedJobId: str | None = None
    failureReason: str | None = None

    def parts(self, path: Path, size: int) -> dict[int, FilePart]:
        """All of them, by number."""
        step = self.partSizeBytes
        if not self.jobId or step * _MAX_PARTS < size:
            raise Unreadable
        starts = enumerate(range(0, size, step), 1)
        return {number: FilePart(path, start, min(step, size - start)) for number, start in starts}


@frozen
class Processing:
    """The service's account of a whole video that it is encoding."""

    id: str | None
    progress: int = 0
    blob: Json | None = None


@frozen
class VideoClient:
    """
    One account's requests to the video service. Each raises `VideoRefused` or an `UpstreamError`.

    `token` gives a service token for a method, and for an audience that is the PDS if it is None.
    """

    _xrpc: Xrpc
    _network: Network
    _token: Callable[[str, str | None], Awaitable[str]]

    async def check_allowance(self, size: int) -> None:
        name = self._network.nsid("video.getUploadLimits")
        limits = await self._ask(
            "getUploadLimits", await self._token(name, self._network.video_did)
        )
        videos, room = limits.get("remainingDailyVideos"), limits.get("remainingDailyBytes")
        if refused := limits.get("canUpload") is False:
            _check_verdict(limits)
        if videos == 0 or room == 0:
            raise _refusal(_SPENT, limits)
        if refused:
            raise _refusal(_VERDICTS["UploadForbidden"], limits)
        if isinstance(room, int) and 0 < room < size:
            reason = f"The video has {size:,} bytes, and the daily allowance has {room:,} left."
            raise VideoRefused(Code.video_refused, reason, advice="Try tomorrow.")

    async def start(self, **described: object) -> Upload:
        answer = await self._storing("startUpload", body=described)
        _check_verdict(_status_in(answer))
        return _read(answer, Upload)

    async def upload(self, id: str) -> Upload | None:
        """None if the service has given it up, so that it must begin again."""
        try:
            upload = _read(await self._storing("getUploadStatus", {"jobId": id}), Upload)
        except Refused as refusal:
            if refusal.name in ("UploadNotFound", "UploadExpired"):
                return None
            raise
        if upload.state == "failed":
            raise _failure({"error": upload.failureReason})
        return None if upload.state in ("aborted", "expired") else upload

    async def send(self, id: str, number: int, part: FilePart) -> None:
        await self._storing("uploadPart", {"jobId": id, "partNumber": number}, part)

    async def finish(self, id: str) -> Processing:
        return _processing(await self._storing("finishUpload", body={"jobId": id}))

    async def abort(self, id: str) -> None:
        await self._storing("abortUpload", body={"jobId": id})

    async def processing(self, id: str) -> Processing:
        return _processing(await self._ask("getJobStatus", None, {"jobId": id}))

    async def _storing(
        self, name: str, parameters: Json | None = None, body: Json | FilePart | None = None
    ) -> Json:
        return await self._ask(name, await self._token(UPLOAD_BLOB, None), parameters, body)

    async def _ask(
        self,
        name: str,
        token: str | None,
        parameters: Json | None = None,
        body: Json | FilePart | None = None,
    ) -> Json:
        assert self._network.video_service is not None
        host, method = Host(self._network.video_service), self._network.nsid(f"video.{name}")
        answer, failure = await self._xrpc.attempt(host, method, parameters or {}, body, token)
        status = _status_in(answer)
        # A video that it has seen before may come back as an error, with the way to its blob.
        seen = status.get("error") == "already_exists" and status.get("jobId")
        if isinstance(failure, UpstreamError) and not (seen or blob_in(status)):
            _check_verdict(status)
            if status.get("state") == "JOB_STATE_FAILED":
                raise _failure(status)
            # It never sees the account's credentials, only a token that can be replaced.
            raise passed_on(failure)
        return answer


def blob_in(answer: Json) -> Json | None:
    match answer.get("blob"):
        case {"ref": {"$link": str(link)}, "mimeType": str(kind), "size": int(size)}:
            return {"$type": "blob", "ref": {"$link": link}, "mimeType": kind, "size": size}
    return None


def _status_in(answer: Json) -> Json:
    """The lexicon wraps a job's status, and the service does not always."""
    return answer | status if isinstance(status := answer.get("jobStatus"), dict) else answer


def _processing(answer: Json) -> Processing:
    status = _status_in(answer)
    if not (blob := blob_in(status)):
        _check_verdict(status)
        if status.get("state") == "JOB_STATE_FAILED" and status.get("error") != "already_exists":
            raise _failure(status)
    id, progress = status.get("completedJobId") or status.get("jobId"), status.get("progress")
    return Processing(
        id if isinstance(id, str) else None,
        min(max(progress, 0), 100) if isinstance(progress, int) else 0,
        blob,
    )


def _read(answer: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert({key: it for key, it in answer.items() if it is not None}, kind)
    except msgspec.ValidationError:
        raise Unreadable from None


def _check_verdict(status: Json) -> None:
    for name in (status.get("error"), status.get("failureCode")):
        if isinstance(name, str) and name in _VERDICTS:
            raise _refusal(_VERDICTS[name], status)


def _failure(status: Json) -> VideoRefused:
    _check_verdict(status)
    verdict = Code.invalid_video, "The service could not process the video.", "Try once more."
    return _refusal(verdict, {"message": status.get("message") or status.get("error")})


def _refusal(verdict: tuple[Code, str, str], status: Mapping[str, Any]) -> VideoRefused:
    code, reason, advice = verdict
    if isinstance(words := status.get("message"), str) and words:
        reason += f" The service said {excerpt(words, 200)}."
    return VideoRefused(code, reason, advice=advice)
