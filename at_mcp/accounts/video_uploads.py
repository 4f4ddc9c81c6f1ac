"""The service that runs one account's video jobs, and the folder that holds their copies."""

from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from time import time

from attrs import define, evolve, field
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock, ensureDeferred
from twisted.logger import Logger

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.secrets import InThread
from at_mcp.accounts.video_upload import Prepare, VideoUpload
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code
from at_mcp.store.videos import VideoJob, VideoJobs
from at_mcp.util.deferreds import Deadline, SingleFlight

MAX_WORKING = 4
JOB_SECONDS = 86400


@define
class Copies:
    """The folder of cleaned copies, which all accounts share."""

    _folder: Path
    _in_thread: InThread
    swept: bool = field(default=False, init=False)

    def of(self, job: VideoJob) -> Path:
        return self._folder / sha256(f"{job.did} {job.id}".encode()).hexdigest()

    async def remove(self, job: VideoJob) -> None:
        with suppress(OSError):
            await self._in_thread(self.of(job).unlink)

    async def sweep(self) -> None:
        """Remove those that no job can want, such as a removed account's."""

        def remove_old() -> None:
            for path in self._folder.glob("*"):
                with suppress(OSError):
                    if path.stat().st_mtime < time() - JOB_SECONDS:
                        path.unlink()

        self.swept = True
        await self._in_thread(remove_old)


class VideoUploads(Service):
    """
    An account's jobs at work. Starting it resumes the saved ones.

    Each is one call of the account's, so stopping the account cuts it short, still `working`.
    """

    name = "videos"
    _log = Logger()

    def __init__(self, identity: IdentityService, copies: Copies, prepare: Prepare) -> None:
        self._identity = identity
        self._copies = copies
        self._prepare = prepare
        self._saved = VideoJobs(identity.runtime.database)
        self._admitting = DeferredLock()
        self._flights: dict[str, SingleFlight[CallError | None]] = {}
        self.at_work: dict[str, VideoUpload] = {}

    def startService(self) -> None:
        super().startService()
        ensureDeferred(self.resume()).addErrback(
            lambda failure: self._log.warn("Videos: {why}", why=failure.value)
        )

    async def resume(self) -> None:
        """Set to work each saved job that should be, and is not."""
        async with self._admitting:
            for job in await self._saved.working(self._identity.did):
                if job.id not in self._flights:
                    self._launch(job)
        if not self._copies.swept:
            await self._copies.sweep()

    async def submit(self, id: str, path: str) -> bool:
        """Begin a job, unless this video's is ready or at work. Returns whether it began one."""
        did, now = self._identity.did, self._identity.runtime.clock.seconds()
        await self._copies.sweep()
        async with self._admitting:
            known = await self._saved.get(did, id)
            if id in self._flights or (known and known.state != "failed"):
                return False
            if len(self._flights) >= MAX_WORKING:
                reason = f"The account is already uploading {MAX_WORKING} videos."
                raise CallError(Code.too_many_calls, reason, ids=list(self._flights))
            await self._saved.save(job := VideoJob(did, id, path, now))
            self._launch(job)
            return True

    async def ended(self, id: str) -> CallError | None:
        """Wait while a job is at work. Returns its refusal, if it got one before the upload."""
        if (flight := self._flights.get(id)) is None:
            return None
        return await flight.join(Deferred)

    def _launch(self, job: VideoJob) -> None:
        async def own() -> CallError | None:
            caller = Caller(Grant.trusted(self.name))
            deadline = Deadline(self._identity.runtime.clock, job.started_at + JOB_SECONDS)
            try:
                return await self._identity.run(
                    caller, partial(self._work, job), deadline, WriteCall
                )
            except CallError as problem:
                if self.running:
                    self._log.warn("The video {id} stopped: {why}", id=job.id, why=problem)
                return None
            finally:
                del self._flights[job.id]
                self.at_work.pop(job.id, None)

        self._flights[job.id] = flight = SingleFlight[CallError | None]()
        flight.join(own)

    async def _work(self, job: VideoJob, call: WriteCall) -> CallError | None:
        upload = self.at_work[job.id] = VideoUpload(call, job, self._copies.of(job), self._prepare)
        problem = None
        try:
            await upload.run()
        except CallError as error:
            if not self.running:
                return None
            problem = error
            if call.deadline.remaining <= 0:
                problem = CallError(Code.upstream_unavailable, "The upload took over a day.")
        except Exception:
            self._log.failure("The video {id} failed unexpectedly.", id=job.id)
            problem = CallError(Code.failed, "The server failed unexpectedly.")
        await self._copies.remove(job)
        if problem is not None:
            await upload.abandon()
            await self._saved.save(evolve(upload.job, state="failed", error=str(problem)))
        return None if upload.job.upload_id else problem
