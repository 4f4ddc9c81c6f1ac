"""Small video files, made on the spot, with the metadata that a phone would add."""

import math
from array import array
from fractions import Fraction
from random import Random

import av
from PIL import Image

LOCATION = "+48.8584+002.2945/"
# In every tag of every clip.
SECRET = b"Rue Secrete"
RATE = 10
CODECS = {
    ".mp4": ("libx264", "aac"),
    ".mov": ("libx264", "aac"),
    ".webm": ("libvpx-vp9", "libopus"),
}
SAMPLE_RATE = 48_000


def make_clip(
    path,
    *,
    seconds=1,
    size=(64, 48),
    sound=True,
    rotation=0,
    megabytes=0,
    seed=0,
    codecs=None,
    times=None,
    options=None,
):
    """
    Write a clip of the kind that `path`'s suffix names, and return `path`.

    `megabytes` pads an H.264 clip's frames. `times` gives each frame's, in milliseconds.
    """
    times = times or range(0, round(seconds * 1000), 1000 // RATE)
    random = Random(seed)
    pictures = (Image.new("RGB", size, tuple(random.randbytes(3))) for _ in times)
    if path.suffix == ".gif":
        next(pictures).save(
            path, save_all=True, append_images=pictures, duration=1000 // RATE, comment=SECRET
        )
        return path
    picture_codec, sound_codec = codecs or CODECS[path.suffix]
    with av.open(path, "w", container_options=options or {}) as output:
        output.metadata.update(title=SECRET.decode(), location=LOCATION)
        video = output.add_stream(picture_codec, RATE, time_base=Fraction(1, 1000))
        video.width, video.height = size
        if picture_codec.startswith("prores"):
            video.pix_fmt = "yuv422p10le"
        if picture_codec == "libx265":
            video.options = {"x265-params": "log-level=none"}
        if rotation:
            video.set_display_rotation(rotation)
        audio = output.add_stream(sound_codec, SAMPLE_RATE, layout="mono") if sound else None
        for stream in output.streams:
            stream.metadata.update(title=SECRET.decode(), handler_name=SECRET.decode())
        padding = round(megabytes * 10**6 / len(times))
        for packet in _frames(video, pictures, times):
            output.mux(_with_units(packet, padding) if picture_codec == "libx264" else packet)
        if audio:
            output.mux(audio.encode(_tone(seconds)) + audio.encode(None))
    return path


def _frames(video, pictures, times):
    for picture, time in zip(pictures, times, strict=True):
        frame = av.VideoFrame.from_image(picture)
        frame.pts, frame.time_base = time, Fraction(1, 1000)
        yield from video.encode(frame)
    yield from video.encode(None)


def _with_units(packet, padding):
    """Add user data, as a dashboard camera does, and filler."""
    start = b"\0\0\0\1"
    user_data = start + bytes([6, 5, 16 + len(SECRET)]) + b"u" * 16 + SECRET + b"\x80"
    filler = start + b"\x0c" + b"\xff" * padding + b"\x80" if padding else b""
    made = av.Packet(user_data + bytes(packet) + filler)
    for name in ("stream", "time_base", "pts", "dts", "is_keyframe"):
        setattr(made, name, getattr(packet, name))
    made.duration = 1000 // RATE
    return made


def _tone(seconds):
    cycle = array("h", (round(9000 * math.sin(step * math.tau / 100)) for step in range(100)))
    samples = cycle * round(seconds * SAMPLE_RATE / 100)
    frame = av.AudioFrame("s16", "mono", len(samples))
    frame.planes[0].update(samples.tobytes())
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return frame
