"""Finding a video job by its id, as a post does."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from attrs import evolve

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import OutcomeUnknown
from at_mcp.errors import CallError, Code, Refused, invalid
from at_mcp.store.videos import VideoJob, VideoJobs

_SEND_AGAIN = "Call upload_video with its path, then post again."
# A repeat sends the earlier call's records, and a video encoded again may be another blob.
_REPEAT = (
    "Call upload_video with its path, then repeat this very call. If that ends the same way and "
    "there is no post at uri, post it with a new idempotency_key."
)
_DISCARDED = "The account's PDS has discarded the video, as it may an hour after an unused upload."


def video_id(given: str) -> str:
    return given.strip().lower()


async def known_video(call: Call, id: str, argument: str) -> VideoJob:
    if job := await VideoJobs(call.runtime.database).get(call.did, video_id(id)):
        return job
    raise invalid(argument, "is not an id that upload_video lately gave this account")


async def ready_video(call: Call, id: str, argument: str) -> VideoJob:
    """The job, which has its blob; or a refusal that names `argument`. Nothing is sent."""
    job = await known_video(call, id, argument)
    if job.state == "working":
        reason = f"The video {job.id} is not ready yet."
        raise CallError(Code.video_not_ready, reason, argument=argument, id=job.id)
    if job.state == "failed":
        reason = f"The upload of the video {job.id} failed. {job.error}"
        raise CallError(Code.invalid_video, reason, advice=_SEND_AGAIN, argument=argument)
    return job


@asynccontextmanager
async def explaining_lost_videos(call: Call, ids: Iterable[str]) -> AsyncIterator[None]:
    """Around a commit. If the PDS no longer has one of these videos, its job becomes `failed`."""
    try:
        yield
    except (Refused, OutcomeUnknown) as problem:
        refusal = problem.cause if isinstance(problem, OutcomeUnknown) else problem
        if not (isinstance(refusal, Refused) and refusal.name == "BlobNotFound"):
            raise
        saved = VideoJobs(call.runtime.database)
        jobs = [job for id in ids if (job := await saved.get(call.did, video_id(id))) and job.blob]
        said = refusal.details.get("upstream_message", "")
        # Not every PDS says which blob it lacks.
        lost = [job for job in jobs if job.blob["ref"]["$link"] in said] or jobs
        if not lost:
            raise
        for job in lost:
            await saved.save(evolve(job, state="failed", error=_DISCARDED, blob={}))
        if isinstance(problem, OutcomeUnknown):
            advice = f"{_DISCARDED} {_REPEAT}"
            raise CallError(
                problem.code, problem.reason, advice=advice, **problem.details
            ) from None
        reason = f"{_DISCARDED} Nothing was published."
        raise CallError(Code.invalid_video, reason, advice=_SEND_AGAIN, id=lost[0].id) from None
