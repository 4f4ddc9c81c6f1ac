"""Reading and cleaning video files."""

import errno
import io
import stat
from fractions import Fraction
from threading import Event

import av
import pytest
from PIL import Image
from pytest_twisted import ensureDeferred
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.threads import deferToThread

from at_mcp.util.clips import BadClip, Clip, clean_clip, read_clip
from at_mcp.util.remuxing import copy
from support.clips import LOCATION, SECRET, make_clip


async def cleaned(path):
    target = path.with_name("cleaned")
    with path.open("rb") as source:
        return await clean_clip(source, target), target


async def refusal(path):
    with path.open("rb") as source, pytest.raises(BadClip) as reading:
        await read_clip(source)
    with pytest.raises(BadClip) as cleaning:
        await cleaned(path)
    assert not path.with_name("cleaned").exists()
    assert str(reading.value) == str(cleaning.value)
    return str(reading.value)


def frames(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def pixels(path):
    return [frame.to_image().tobytes() for frame in frames(path)]


def sound(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0)]


@pytest.mark.parametrize(
    ("name", "codecs", "mime_type"),
    [
        ("a.mp4", None, "video/mp4"),
        ("a.mov", None, "video/mp4"),
        ("a.mov", ("libx265", "aac"), "video/mp4"),
        ("a.mov", ("prores", "pcm_s16le"), "video/quicktime"),
        ("a.webm", None, "video/mp4"),
        ("a.webm", ("libvpx", "libopus"), "video/webm"),
    ],
)
@ensureDeferred
async def test_a_copy_has_the_same_pictures_and_sound_and_no_metadata(
    tmp_path, name, codecs, mime_type
):
    path = make_clip(tmp_path / name, codecs=codecs)
    assert SECRET in path.read_bytes()

    clip, target = await cleaned(path)

    assert (clip.width, clip.height, clip.has_sound, clip.is_gif) == (64, 48, True, False)
    assert clip.mime_type == mime_type
    assert clip.duration_ms == pytest.approx(1000, abs=30)
    assert pixels(target) == pixels(path)
    assert b"".join(sound(target)) == b"".join(sound(path))
    for trace in (SECRET, LOCATION.encode(), b"loci", b"\xa9xyz", b"x264 -", b"x265 ("):
        assert trace not in target.read_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@ensureDeferred
async def test_chapters_and_other_tracks_are_left_behind(tmp_path):
    path = tmp_path / "rich.mov"
    with av.open(make_clip(tmp_path / "a.mov")) as plain, av.open(path, "w") as rich:
        tracks = [rich.add_stream_from_template(each) for each in plain.streams]
        chapter = {"id": 1, "start": 0, "end": 5, "time_base": plain.streams[0].time_base}
        rich.set_chapters([chapter | {"metadata": {"title": "At home"}}])
        for packet in plain.demux():
            if packet.size:
                packet.stream = tracks[packet.stream.index]
                rich.mux(packet)
    with av.open(path) as rich:
        assert rich.chapters() and rich.streams.data

    _, target = await cleaned(path)

    with av.open(target) as result:
        assert [each.type for each in result.streams] == ["video", "audio"]
    assert b"At home" not in target.read_bytes()


@pytest.mark.parametrize(("rotation", "size"), [(90, (48, 64)), (-90, (48, 64)), (180, (64, 48))])
@ensureDeferred
async def test_rotation_is_kept_and_counts_in_the_size(tmp_path, rotation, size):
    path = make_clip(tmp_path / "a.mov", rotation=rotation, sound=False)

    clip, target = await cleaned(path)

    assert (clip.width, clip.height, clip.has_sound) == (*size, False)
    assert frames(target)[0].rotation % 360 == rotation % 360


@ensureDeferred
async def test_a_gif_becomes_an_mp4_with_its_pauses_and_nothing_hidden(tmp_path):
    path = tmp_path / "a.gif"
    pictures = [Image.new("RGBA", (33, 21), colour) for colour in ("#f000", "#00f", "#0f0")]
    pictures[0].save(
        path, save_all=True, append_images=pictures[1:], duration=[50, 200, 2000], comment=SECRET
    )

    clip, target = await cleaned(path)

    assert clip == Clip(
        width=33, height=21, duration_ms=2250, is_gif=True, has_sound=False, mime_type="video/mp4"
    )
    assert [frame.time for frame in frames(target)] == [0, 0.05, 0.25]
    colours = [frame.to_image().getpixel((5, 5)) for frame in frames(target)]
    assert colours == [
        pytest.approx(each, abs=8) for each in [(255, 255, 255), (0, 0, 255), (0, 255, 0)]
    ]
    with av.open(target) as result:
        assert result.duration == 2_250_000
    assert SECRET not in target.read_bytes()


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
@ensureDeferred
async def test_irregular_frame_times_are_kept(tmp_path, name):
    times = [0, 7, 300, 301, 340, 900]

    _, target = await cleaned(make_clip(tmp_path / name, times=times, sound=False))

    assert [round(frame.time * 1000) for frame in frames(target)] == times


@ensureDeferred
async def test_a_browser_s_recording_has_no_length_and_may_repeat_a_time(tmp_path):
    times = [0, 100, 100, 100, 900]
    path = tmp_path / "recorded.webm"
    with (
        av.open(make_clip(tmp_path / "a.webm", seconds=0.5, sound=False)) as plain,
        av.open(path, "w", container_options={"live": "1"}) as live,
    ):
        track = live.add_stream_from_template(plain.streams[0], opaque=True)
        for time, packet in zip(times, plain.demux(), strict=False):
            packet.stream, packet.pts, packet.dts = track, time, time
            live.mux(packet)

    clip, target = await cleaned(path)

    assert clip.duration_ms == pytest.approx(950, abs=50)
    assert pixels(target) == pixels(path)


@ensureDeferred
async def test_a_file_is_read_by_its_bytes_whatever_its_name(tmp_path):
    clip, _ = await cleaned(make_clip(tmp_path / "a.gif").rename(tmp_path / "a.mp4"))

    assert clip.is_gif


@pytest.mark.parametrize(
    ("name", "change"),
    [("a.gif", lambda whole: whole[:-1]), ("a.mp4", lambda whole: whole + SECRET)],
    ids=["a GIF without its trailer", "a camera's own bytes at the end"],
)
@ensureDeferred
async def test_an_odd_ending_is_not_damage(tmp_path, name, change):
    path = make_clip(tmp_path / name)
    path.write_bytes(change(path.read_bytes()))

    _, target = await cleaned(path)

    assert len(frames(target)) == 10 and SECRET not in target.read_bytes()


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_every_frame+empty_moov+skip_trailer"}),
        ("a.webm", {}),
        ("a.gif", {}),
    ],
)
@ensureDeferred
async def test_a_truncated_file_is_refused(tmp_path, name, options, kept):
    path = make_clip(tmp_path / name, options=options)
    whole = path.read_bytes()
    path.write_bytes(whole[: max(12, int(len(whole) * kept))])

    assert "incomplete" in await refusal(path)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "JPEG", "AVIF"])
@ensureDeferred
async def test_a_still_picture_is_refused(tmp_path, kind):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.mp4", kind)

    assert "still picture" in await refusal(path)


@ensureDeferred
async def test_sound_alone_is_refused(tmp_path):
    path = tmp_path / "song.mp4"
    with av.open(make_clip(tmp_path / "a.mp4")) as whole, av.open(path, "w") as song:
        track = song.add_stream_from_template(whole.streams.audio[0])
        for packet in whole.demux(audio=0):
            if packet.size:
                packet.stream = track
                song.mux(packet)

    assert await refusal(path) == "has sound but no picture"


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp4\n#EXT-X-ENDLIST\n",
    ],
)
@ensureDeferred
async def test_a_playlist_is_not_followed(tmp_path, text):
    make_clip(tmp_path / "other.mp4")
    (path := tmp_path / "a.mp4").write_text(text)

    assert "is not an MP4" in await refusal(path)


@ensureDeferred
async def test_huge_frames_are_refused_before_they_are_decoded(tmp_path):
    whole = (path := make_clip(tmp_path / "a.gif")).read_bytes()
    path.write_bytes(whole[:6] + (9000).to_bytes(2, "little") * 2 + whole[10:])

    assert "megapixels" in await refusal(path)


def test_a_full_disk_is_not_blamed_on_the_file(tmp_path):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left")

    with make_clip(tmp_path / "a.mp4").open("rb") as source, pytest.raises(OSError, match="space"):
        copy(source, Full(), Event())


@ensureDeferred
async def test_cancelling_stops_the_thread_and_leaves_no_copy(tmp_path):
    target, halfway, go_on = tmp_path / "cleaned", Event(), Event()

    class Slow(io.BytesIO):
        furthest = 0

        def read(self, size=-1):
            if target.stat().st_size:
                self.furthest = self.tell()
                halfway.set()
                go_on.wait(10)
            return super().read(size)

    source = Slow(make_clip(tmp_path / "a.mp4", seconds=20, megabytes=20).read_bytes())
    cleaning = Deferred.fromCoroutine(clean_clip(source, target))
    await deferToThread(halfway.wait, 10)

    cleaning.cancel()
    assert target.exists()
    go_on.set()

    with pytest.raises(CancelledError):
        await cleaning
    assert 0 < source.furthest < 10**7
    assert not target.exists()


async def test_frames_that_are_photographs_with_their_own_tags_are_refused(tmp_path):
    path, photograph = tmp_path / "camera.mov", tmp_path / "frame.jpg"
    Image.new("RGB", (64, 48)).save(photograph, comment=SECRET)
    with av.open(path, "w") as output:
        video = output.add_stream("mjpeg", 10, width=64, height=48, pix_fmt="yuvj420p")
        for number in range(3):
            packet = av.Packet(photograph.read_bytes())
            packet.stream, packet.time_base = video, Fraction(1, 10)
            packet.pts = packet.dts = number
            output.mux(packet)

    with path.open("rb") as file, pytest.raises(BadClip, match="in a codec"):
        await clean_clip(file, tmp_path / "copy")


async def test_av1_s_metadata_units_are_left_behind(tmp_path):
    plain, path = (
        make_clip(tmp_path / "a.mp4", size=(64, 64), codecs=("libsvtav1", "aac")),
        tmp_path / "b.mp4",
    )
    # A unit of type 5 with its length, holding metadata of the registered kind.
    unit = bytes([5 << 3 | 2, len(SECRET) + 3, 4, 0xB5]) + SECRET + b"\x80"
    with av.open(plain) as source, av.open(path, "w") as output:
        video = output.add_stream_from_template(source.streams.video[0], opaque=True)
        for read in filter(lambda each: each.size, source.demux(video=0)):
            packet = av.Packet(bytes(read) + unit)
            for name in ("time_base", "pts", "dts", "duration", "is_keyframe"):
                setattr(packet, name, getattr(read, name))
            packet.stream = video
            output.mux(packet)

    with path.open("rb") as file:
        await clean_clip(file, copy := tmp_path / "copy")

    assert SECRET in path.read_bytes() and SECRET not in copy.read_bytes()
    with av.open(copy) as container:
        assert len(list(container.decode(video=0))) == 10
