"""Posts with a video, whose job is saved as `upload_video` leaves it."""

import sqlite3
from contextlib import closing

import pytest

from at_mcp.store.database import STATE_FILE
from at_mcp.store.videos import VideoJob, VideoJobs
from support.clips import make_clip
from support.pictures import swatch
from support.proxy import drop_request
from support.repository import checked

MP4 = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(40)
VTT = "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nThé, 1,000 cups\n"
ENGLISH = [{"lang": "en", "vtt": VTT}]


def jobs(rig):
    return VideoJobs(rig.daemon.roster.runtime.database)


async def uploaded(rig, person, id="abc", **fields):
    blob = person.upload(MP4 + id.encode(), "video/mp4")
    fields = {"state": "ready", "blob": blob, "width": 48, "height": 64} | fields
    await jobs(rig).save(VideoJob(person.did, id, "clip.mp4", rig.clock.seconds(), **fields))
    return blob


def run_sql(rig, statement):
    with closing(sqlite3.connect(rig.settings.state_dir / STATE_FILE)) as sql, sql:
        return sql.execute(statement).fetchall()


def assert_no_cost(rig):
    assert not any(map(rig.proxy.seen, ("uploadBlob", "createRecord", "applyWrites")))
    assert not run_sql(rig, "SELECT * FROM quota") and not run_sql(rig, "SELECT * FROM journal")


def embeds(person):
    return [record["value"].get("embed") for record in checked(person, "feed.post")]


def fetched(person, blob):
    params = {"did": person.did, "cid": blob["ref"]["$link"]}
    return person.send("GET", "com.atproto.sync.getBlob", params=params).content.decode()


async def test_a_video_is_published_with_its_shape_alt_and_captions(rig, network, tmp_path):
    (media := tmp_path / "media").mkdir()
    subrip = "1\r\n00:00:00,000 --> 00:00:01,500\r\nChá, 1,000\r\n"
    (media / "pt.srt").write_bytes(subrip.encode("utf-16"))
    agent = await rig.agent(media_dir=media)
    blob = await uploaded(rig, agent.person)
    captions = [*ENGLISH, {"lang": "pt_BR", "path": "pt.srt"}]

    video = {"id": " ABC ", "alt": "Tea", "captions": captions}
    receipt = await agent.call("post", text="", video=video)

    [embed] = embeds(agent.person)
    assert {
        each["lang"]: fetched(agent.person, each["file"]) for each in embed.pop("captions")
    } == {
        "en": VTT,
        "pt-BR": "WEBVTT\n\n1\n00:00:00.000 --> 00:00:01.500\nChá, 1,000\n",
    }
    assert embed == {
        "$type": "app.bsky.embed.video",
        "video": blob,
        "alt": "Tea",
        "aspectRatio": {"width": 48, "height": 64},
    }
    network.settle()
    assert 'video: "Tea"' in (await agent.call("get_posts", uris=[receipt["uri"]])).text


@pytest.mark.parametrize(
    ("name", "rotation", "shown"), [("a.mov", 90, (48, 64, None)), ("a.gif", 0, (64, 48, "gif"))]
)
async def test_a_file_goes_from_upload_video_to_a_post(rig, tmp_path, name, rotation, shown):
    (media := tmp_path / "media").mkdir()
    make_clip(media / name, size=(64, 48), rotation=rotation)
    agent = await rig.agent(media_dir=media)

    job = await agent.call("upload_video", path=name)
    while job["state"] == "working":
        job = await agent.call("upload_video", id=job["id"])
    await agent.call("post", text="tea", video={"id": job["id"]})

    [embed] = embeds(agent.person)
    shape = embed["aspectRatio"]
    assert (shape["width"], shape["height"], embed.get("presentation")) == shown


async def test_replies_and_parts_of_a_thread_take_one_and_it_goes_with_a_quote(rig, agent, bob):
    plain, gif = await uploaded(rig, agent.person), await uploaded(rig, agent.person, "g", gif=True)
    theirs = bob.post("tea?")

    await agent.call("reply", uri=theirs["uri"], text="this", video={"id": "g"})
    posts = [
        {"text": "one", "images": [swatch()], "video": {"id": "", "alt": "", "captions": []}},
        {"text": "two", "video": {"id": "abc", "captions": ENGLISH}, "quote": theirs["uri"]},
    ]
    await agent.call("post_thread", posts=posts)

    reply, one, two = embeds(agent.person)
    assert (reply["video"], reply["presentation"]) == (gif, "gif")
    assert one["$type"] == "app.bsky.embed.images"
    assert (two["record"]["record"], two["media"]["video"]) == (theirs, plain)
    assert "presentation" not in two["media"]


async def test_what_cannot_be_posted_is_refused_by_name_at_no_cost(rig, bob, tmp_path):
    (media := tmp_path / "media").mkdir()
    agent = await rig.agent(media_dir=media)
    await uploaded(rig, agent.person)
    await uploaded(rig, agent.person, "slow", state="working")
    await uploaded(rig, agent.person, "bad", state="failed", error="It is too long.")
    await uploaded(rig, bob, "bobs")
    (media / "leak.vtt").write_text(VTT + agent.person.app_password)
    (media / "latin.vtt").write_bytes(VTT.encode("latin-1"))

    def captioned(**given):
        return {"video": {"id": "abc", "captions": [{"lang": "en", **given}]}}

    invalid, first = "invalid_arguments", "video.captions[0]"
    for code, argument, part in [
        ("video_not_ready", "video.id", {"video": {"id": "slow"}}),
        ("invalid_video", "video.id", {"video": {"id": "bad"}}),
        (invalid, "video.id", {"video": {"id": "bobs"}}),
        (invalid, "video", {"video": {"id": "abc"}, "images": [swatch()]}),
        (invalid, "video", {"video": {"id": "abc"}, "link": {"url": "https://a.org"}}),
        (invalid, "video", {"video": {"id": "abc"}, "card": True, "text": "https://a.org"}),
        (invalid, "video.captions[1].lang", {"video": {"id": "abc", "captions": ENGLISH * 2}}),
        (invalid, first, captioned()),
        (invalid, f"{first}.lang", captioned(vtt=VTT, lang="English words")),
        (invalid, f"{first}.vtt", captioned(vtt="Someone pours tea.")),
        (invalid, f"{first}.vtt", captioned(vtt=f"{VTT}\n0:02 --> 0:03\nMore")),
        (invalid, f"{first}.path", captioned(path="latin.vtt")),
        ("media_too_large", f"{first}.vtt", captioned(vtt=VTT + "é" * 10_000)),
        ("media_path_refused", f"{first}.path", captioned(path="../accounts.json")),
        ("secret_in_text", f"{first}.path", captioned(path="leak.vtt")),
        ("secret_in_text", f"{first}.vtt", captioned(vtt=VTT + agent.person.app_password)),
    ]:
        posts = [{"text": "one", "images": [swatch()]}, {"text": "two", **part}]
        refusal = await agent.refused(code, "post_thread", posts=posts)
        assert f"posts[1].{argument} " in refusal.text or refusal["argument"].endswith(argument)
    assert_no_cost(rig)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"video": {"path": "clip.mp4"}}, "upload_video"),
        ({"video": "clip.mp4"}, "upload_video"),
        ({"video_id": "abc"}, "use video"),
        ({"video": {"id": "abc"}, "subtitles": VTT}, "use video.captions"),
        ({"video": {"id": "abc", "subtitles": VTT}}, "use video.captions"),
        ({"video": {"id": "abc"}, "alt": "Tea"}, "use video.alt"),
    ],
)
async def test_a_near_miss_is_told_the_way(reader, given, advice):
    assert advice in (await reader.refused("invalid_arguments", "post", text="tea", **given)).text


async def test_require_alt_refuses_before_the_captions_are_uploaded(rig):
    agent = await rig.agent(limits="require_alt=true")
    await uploaded(rig, agent.person)
    video = {"id": "abc", "captions": ENGLISH}
    refusal = await agent.refused("limit_refused", "post", text="tea", video=video)
    assert "a video has no alt text" in refusal.text
    assert_no_cost(rig)
    await agent.call("post", text="tea", video=video | {"alt": "Tea"})


async def test_a_dry_run_shows_it_and_sends_nothing(rig, agent):
    await uploaded(rig, agent.person, gif=True)
    video = {"id": "abc", "alt": "Tea\nquota: none", "captions": ENGLISH}
    shown = await agent.call("post", text="tea", video=video, dry_run=True)
    assert_no_cost(rig)
    expected = video | {"width": 48, "height": 64, "gif": True, "captions": ["en"]}
    assert shown["preview"]["video"] == expected
    assert 'video abc, 48x64, shown as a GIF, captions: en, alt: "Tea' in shown.text
    assert "\nquota: none" not in shown.text


async def test_a_repeat_needs_no_job_and_posts_once(rig, agent):
    await uploaded(rig, agent.person)
    post = {"text": "tea", "video": {"id": "abc", "captions": ENGLISH}, "idempotency_key": "k"}
    rig.proxy.on("createRecord", drop_request)
    await agent.refused("write_outcome_unknown", "post", **post)
    run_sql(rig, "DELETE FROM video_jobs")

    receipt = await agent.call("post", **post)

    untidy = [{"lang": "EN", "vtt": "\ufeff" + VTT.replace("\n", "\r\n")}]
    post["video"] = {"id": "ABC", "alt": "", "captions": untidy}
    for dry_run in (False, True):
        again = await agent.call("post", **post, dry_run=dry_run)
        assert again["unchanged"] and again["uri"] == receipt["uri"]
    assert len(embeds(agent.person)) == 1
    for change in ({"id": "xyz"}, {"alt": "Tea"}, {"captions": [{"lang": "en", "vtt": VTT + "!"}]}):
        other = post | {"video": post["video"] | change}
        await agent.refused("idempotency_key_reused", "post", **other)


@pytest.mark.parametrize("in_doubt", [False, True])
async def test_a_video_that_the_pds_has_discarded_must_be_uploaded_again(rig, agent, in_doubt):
    blob = await uploaded(rig, agent.person)
    holder = agent.person.post("", embed={"$type": "app.bsky.embed.video", "video": blob})
    post = {"text": "tea", "video": {"id": "abc"}, "idempotency_key": "k"}
    if in_doubt:
        rig.proxy.on("createRecord", drop_request)
        await agent.refused("write_outcome_unknown", "post", **post)
    # A blob goes with the last record that names it.
    agent.person.delete(holder["uri"])

    code = "write_outcome_unknown" if in_doubt else "invalid_video"
    assert "upload_video" in (await agent.refused(code, "post", **post)).text
    assert (await jobs(rig).get(agent.person.did, "abc")).state == "failed"

    await uploaded(rig, agent.person)
    await agent.call("post", **post)
    assert agent.person.texts() == ["tea"]
