"""upload_video, against the stand-in for the video service and the reference PDS."""

import os
import sys
import time

import pytest
import pytest_twisted
from attrs import evolve

from at_mcp.accounts.oversight import Overseer
from at_mcp.accounts.video_uploads import JOB_SECONDS, MAX_WORKING
from at_mcp.sandbox.launcher import network_file
from at_mcp.store.sessions import Pauses
from at_mcp.store.videos import VideoJobs
from support.clips import SECRET, make_clip
from support.proxy import Proxy, answer
from support.timing import pause, until

PART = 1024


async def visit_upload_video(call, scene):
    make_clip(scene.rig.directory / "tour.mp4")
    await call("upload_video", path="tour.mp4")


class Studio:
    """An agent with a media directory, and the switches of its video service."""

    def __init__(self, rig, agent):
        self.rig, self.agent = rig, agent
        self.service(partSizeBytes=PART)

    def clip(self, name="clip.mp4", **options):
        make_clip(self.rig.directory / name, **options)
        return name

    def service(self, **switches):
        return self.rig.network.control("video", did=self.agent.person.did, **switches)

    def asked(self, method):
        return [call for call in self.service()["calls"] if call["method"].endswith(method)]

    @property
    def copies(self):
        return list(self.rig.directory.glob("state/videos/*"))

    def job(self, id):
        return VideoJobs(self.rig.daemon.store).get(self.agent.person.did, id)

    async def begin(self, name=None):
        result = await self.agent.call("upload_video", path=name or self.clip(), wait_seconds=0)
        return result["id"]

    async def outcome(self, id):
        """Hurries the job's pauses along."""

        async def ended():
            upload = await self.at_work(id)
            if upload and (upload.setback or upload.stage == "processing"):
                self.rig.clock.skip(1)
            return upload is None

        await until(ended)
        return await self.agent.call("upload_video", id=id)

    async def at_work(self, id):
        return (await self.rig.daemon.roster.named("agent")).namedServices["videos"].at_work.get(id)

    async def stuck_at_part(self, number):
        fault = {"method": "uploadPart", "params": {"partNumber": number}, "hang": True}
        self.service(faults=[fault | {"times": 1}])
        id = await self.begin()
        await until(lambda: len(self.asked("uploadPart")) == number)
        return id

    async def published_bytes(self, id):
        person, blob = self.agent.person, (await self.job(id)).blob
        person.post("look", embed={"$type": "app.bsky.embed.video", "video": blob})
        address = {"did": person.did, "cid": blob["ref"]["$link"]}
        return person.send("GET", "com.atproto.sync.getBlob", params=address).content

    def assert_each_part_came_once(self):
        [upload] = self.service()["uploads"]
        assert upload["receivedParts"] == list(range(1, upload["partCount"] + 1))
        assert upload["partCount"] > 3


@pytest_twisted.async_fixture()
async def studio(rig):
    return Studio(rig, await rig.agent(media_dir=rig.directory))


async def test_a_video_goes_in_parts_once_and_without_its_metadata(studio):
    name = studio.clip("phone.mov", rotation=90)
    first, second = [studio.agent.attempt("upload_video", path=name) for _ in range(2)]
    result, again = await first, await second

    assert (result["state"], result["progress"]) == ("ready", 100)
    assert (again["id"], again["state"]) == (result["id"], "ready")
    later = await studio.agent.call("upload_video", id=f" {result['id'].upper()}\n")
    assert later["state"] == "ready" and later["unchanged"]
    studio.assert_each_part_came_once()
    job, data = await studio.job(result["id"]), await studio.published_bytes(result["id"])
    assert (job.width, job.height, len(data)) == (48, 64, job.size)
    assert SECRET in (studio.rig.directory / name).read_bytes() and SECRET not in data
    assert studio.copies == []


async def test_a_restart_resumes_without_the_file_and_sends_no_part_twice(studio):
    id = await studio.stuck_at_part(3)
    waiting = await studio.agent.call("upload_video", id=id, wait_seconds=0)
    assert (waiting["state"], waiting["stage"]) == ("working", "uploading")
    assert 10 < waiting["progress"] < 70
    [copy] = studio.copies
    whole = copy.read_bytes()
    (studio.rig.directory / "clip.mp4").unlink()

    await studio.rig.restart()

    await until(lambda: studio.asked("finishUpload"))
    assert (await studio.outcome(id))["state"] == "ready"
    studio.assert_each_part_came_once()
    assert await studio.published_bytes(id) == whole


async def test_lost_answers_and_overload_repeat_nothing_that_arrived(studio):
    lost = {"drop": True, "after": True, "times": 1}
    busy = {"error": "ServiceOverloaded", "status": 503, "times": 1}
    faults = [lost | {"method": "uploadPart", "params": {"partNumber": 2}}]
    faults += [lost | {"method": "finishUpload"}, busy | {"method": "getJobStatus"}]
    studio.service(faults=faults)

    assert (await studio.outcome(await studio.begin()))["state"] == "ready"
    studio.assert_each_part_came_once()


@pytest.mark.parametrize("loss", ["expire", "forget", "copy"])
async def test_an_upload_that_was_lost_begins_again(studio, loss):
    id = await studio.stuck_at_part(2)
    await studio.rig.stop()
    if loss == "copy":
        studio.copies[0].unlink()
    else:
        studio.service(**{loss: True})
    await studio.rig.start()

    assert (await studio.outcome(id))["state"] == "ready"
    assert len(studio.asked("startUpload")) == 2


async def test_a_video_that_the_service_has_seen_gets_the_earlier_blob(studio):
    first = await studio.begin()
    await studio.outcome(first)
    # Other bytes, which clean to the same.
    with (studio.rig.directory / "clip.mp4").open("ab") as file:
        file.write(b"\0\0\0\x08free")
    studio.service(status={"state": "JOB_STATE_FAILED", "error": "already_exists"})
    second = await studio.begin("clip.mp4")

    assert (await studio.outcome(second))["state"] == "ready" and second != first
    assert (await studio.job(second)).blob == (await studio.job(first)).blob


async def test_the_services_limits_refuse_before_any_upload(studio):
    for limits, words in [
        ({"canUpload": False, "error": "unconfirmed_email"}, "e-mail address is not confirmed"),
        ({"remainingDailyVideos": 0}, "daily allowance of video is spent"),
        ({"remainingDailyBytes": 5}, "daily allowance has 5 left"),
        ({"canUpload": False, "message": "Too\nnew"}, r'said "Too\nnew"'),
    ]:
        studio.service(limits=limits)
        refusal = await studio.agent.refused("video_refused", "upload_video", path=studio.clip())
        assert words in refusal.text

    assert studio.asked("startUpload") == studio.copies == []


async def test_a_bad_file_or_id_is_refused_with_nothing_sent(studio):
    folder = studio.rig.directory
    whole = (folder / studio.clip()).read_bytes()
    (folder / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (folder / "words.mp4").write_text("not a video")
    with (folder / "huge.mp4").open("wb") as file:
        file.truncate(300_000_001)
    studio.clip("long.mp4", sound=False, times=[0, 100, 601_000, 601_100])

    for code, arguments, words in [
        ("invalid_video", {"path": "cut.mp4"}, "path "),
        ("invalid_video", {"path": "words.mp4"}, "path "),
        ("media_too_large", {"path": "huge.mp4"}, "300 MB"),
        ("media_too_large", {"path": "long.mp4"}, "10 minutes"),
        ("media_path_refused", {"path": "absent.mp4"}, "absent.mp4"),
        ("invalid_arguments", {"id": "v0"}, "not an id"),
        ("invalid_arguments", {}, "path is required"),
    ]:
        assert words in (await studio.agent.refused(code, "upload_video", **arguments)).text

    assert studio.service()["calls"] == studio.copies == []


async def test_a_failed_job_says_why_and_the_file_starts_afresh(studio):
    studio.service(failure={"failureCode": "validation_failure", "error": "bad_aspect_ratio"})
    failed = await studio.outcome(id := await studio.begin())

    assert (failed["state"], failed["ok"]) == ("failed", False) and "too narrow" in failed["error"]
    compact = await studio.rig.client(format="compact")
    assert (await compact.call("upload_video", id=id)).text.startswith("upload_video: failed;")
    studio.service(failure=None)
    assert (await studio.outcome(await studio.begin("clip.mp4")))["state"] == "ready"


async def test_a_service_that_stays_down_ends_the_job_and_its_upload(studio, monkeypatch):
    monkeypatch.setattr("at_mcp.accounts.video_upload.MAX_FAILURES", 3)
    busy = {"method": "uploadPart", "error": "ServiceOverloaded", "status": 503, "times": 99}
    studio.service(faults=[busy])

    assert "503" in (await studio.outcome(await studio.begin()))["error"]
    assert [upload["state"] for upload in studio.service()["uploads"]] == ["aborted"]
    assert studio.copies == []


@pytest.mark.parametrize("how", ["pause", "disconnect"])
async def test_a_paused_or_disconnected_account_sends_nothing(studio, how):
    id, roster = await studio.stuck_at_part(2), studio.rig.daemon.roster
    upload = await studio.at_work(id)
    await (roster.set_paused("agent", True) if how == "pause" else roster.disconnect("agent"))
    before = studio.service()["calls"]
    # The held part times out. Another long skip would end the retry before it could be seen.
    studio.rig.clock.skip(70)
    await until(lambda: upload.setback or how == "disconnect")
    studio.rig.clock.skip(5)
    await pause(1)
    assert studio.service()["calls"] == before

    await (roster.set_paused("agent", False) if how == "pause" else roster.reconnect("agent"))
    assert (await studio.outcome(id))["state"] == "ready"
    studio.assert_each_part_came_once()


async def test_an_overseen_upload_heeds_a_pause_that_is_only_on_disk(studio):
    """As under at_mcp-stdio, where another process saves the pause."""
    id, daemon = await studio.stuck_at_part(2), studio.rig.daemon
    identity, pauses = await daemon.roster.named("agent"), Pauses(daemon.store)
    Overseer(identity).setServiceParent(identity)
    await pauses.add(identity.did, 1)
    before, upload = studio.service()["calls"], await studio.at_work(id)
    studio.rig.clock.skip(70)
    await until(lambda: upload.setback)
    studio.rig.clock.skip(5)
    await until(lambda: upload.call.paused or studio.service()["calls"] != before)
    await pause(0.2)
    assert studio.service()["calls"] == before

    await pauses.remove(identity.did)
    assert (await studio.outcome(id))["state"] == "ready"


async def test_jobs_and_copies_are_bounded(studio):
    studio.service(hold=True, partSizeBytes=None)
    ids = [await studio.begin(studio.clip(f"{n}.mp4", seed=n)) for n in range(MAX_WORKING)]
    await until(lambda: len(studio.asked("finishUpload")) == MAX_WORKING)
    left = studio.copies[0].with_name("left-behind")
    left.touch()
    os.utime(left, (0, time.time() - JOB_SECONDS - 1))

    await studio.agent.refused("too_many_calls", "upload_video", path=studio.clip(seed=9))

    assert len(studio.copies) == MAX_WORKING
    studio.rig.clock.skip(JOB_SECONDS)
    await until(lambda: not studio.copies)
    assert "over a day" in (await studio.outcome(ids[0]))["error"]


async def test_with_no_video_service_an_mp4_goes_to_the_pds(rig):
    services = {key: it for key, it in rig.network.services.items() if key != "video_url"}
    text = network_file(services, pds=rig.proxy.url, plc=rig.plc.url)
    (rig.directory / "network.toml").write_text(text)
    studio = Studio(rig, await rig.agent(media_dir=rig.directory))

    result = await studio.agent.call("upload_video", path=studio.clip(megabytes=2))

    data = await studio.published_bytes(result["id"])
    assert len(data) > 10**6 and SECRET not in data
    assert studio.service()["calls"] == []


async def test_without_pyav_the_tool_is_unlisted_and_refused(studio, monkeypatch):
    assert "upload_video" in await studio.agent.tools()
    monkeypatch.setitem(sys.modules, "av", None)

    assert "upload_video" not in await (await studio.rig.client()).tools()
    await studio.agent.refused("not_served", "upload_video", path="clip.mp4")


async def test_a_video_that_the_pds_has_discarded_is_sent_again(studio):
    await studio.outcome(id := await studio.begin())
    job = await studio.job(id)
    # The reference PDS discards nothing, so the job names a blob that it never had.
    gone = job.blob | {"ref": {"$link": "bafkrei" + "a" * 52}}
    await VideoJobs(studio.rig.daemon.store).save(evolve(job, blob=gone))
    post = {"text": "look", "video": {"id": id, "alt": "colours"}}

    assert "discarded" in (await studio.agent.refused("invalid_video", "post", **post)).text
    assert (await studio.outcome(await studio.begin("clip.mp4")))["state"] == "ready"
    await studio.agent.call("post", **post)
    assert studio.agent.person.texts() == ["look"]


async def test_the_tokens_audience_is_the_pds_and_not_the_entryway(rig):
    pds = Proxy(rig.proxy.upstream)
    rig.cleanup.push_async_callback(pds.close)

    async def log_in(exchange):
        status, body = await exchange.forward()
        exchange.respond(status, body.replace(rig.proxy.url.encode(), pds.url.encode()))

    rig.proxy.on("createSession", log_in, times=None)
    rig.proxy.on("describeServer", answer(200, {"did": "did:web:entryway.test"}), times=None)
    studio = Studio(rig, await rig.agent(media_dir=rig.directory))

    assert (await studio.outcome(await studio.begin()))["state"] == "ready"
    asked = [each.parameters for each in pds.seen("getServiceAuth")]
    audiences = {each["aud"][0] for each in asked if each["lxm"][0].endswith("uploadBlob")}
    assert audiences == {"did:web:localhost"}


async def test_a_token_that_the_service_refuses_is_replaced_and_no_password_blamed(studio):
    studio.service(faults=[{"method": "uploadPart", "error": "JwtExpired", "status": 401}])

    assert (await studio.outcome(await studio.begin()))["state"] == "ready"
    studio.assert_each_part_came_once()
