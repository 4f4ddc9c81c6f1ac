"""
A video made fit to publish, with PyAV. Everything here blocks.

One track of pictures and one of sound go into a new file, so nothing else in the old one can leak.
Their packets are copied as they are, but for a GIF's, which is encoded as H.264.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from threading import Event
from typing import Any, BinaryIO

import av
from attrs import frozen
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream
from PIL import Image

from at_mcp.util.containers import DAMAGED, STILL, BadClip, Clip, format_of

# 8K fits.
MAX_MEGAPIXELS = 36
_READING = {"max_pixels": str(MAX_MEGAPIXELS * 10**6), "protocol_whitelist": "none"}
_WRITING = {
    # No version of ours, and no random id.
    "fflags": "+bitexact",
    # Microseconds. By default, ten seconds of pictures would wait in memory for their sound.
    "max_interleave_delta": "100000",
}
_MIME_TYPES = {"mp4": "video/mp4", "mov": "video/quicktime", "webm": "video/webm"}
_MP4_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4", "gif", "aac", "mp3", "opus", "ac3", "eac3"}
_WEBM_CODECS = {"vp8", "vp9", "av1", "vorbis", "opus"}
# Others may hold tags that we cannot remove: each frame of Motion JPEG has its own EXIF.
_PICTURE_CODECS = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg4", "prores", "gif"}
# Dashboard cameras and drones write their position between the frames, in units of these types.
_METADATA_UNITS = {"h264": (6,), "hevc": (39, 40), "av1": (5,)}
_UNIT_START = b"\0\0\1"
# The encoder holds several frames at once.
_KEPT_GIF_SIDE = 1920
_GIF_TIME_BASE = Fraction(1, 100)


class Stopped(Exception):
    """The copy was abandoned on request."""


@frozen
class _Source:
    container: InputContainer
    video: av.VideoStream
    # The video, and then the sound if there is any.
    tracks: list[Stream]

    @property
    def is_gif(self) -> bool:
        return self.container.format.name == "gif"

    @property
    def target_format(self) -> str:
        codecs = {_codec(track) for track in self.tracks}
        if codecs <= _MP4_CODECS:
            return "mp4"
        return "webm" if codecs <= _WEBM_CODECS else "mov"


def describe(file: BinaryIO) -> Clip:
    """Raises `BadClip`."""
    with _opened(file) as source:
        pictures = (packet for packet in source.container.demux(source.video) if packet.size)
        if (count := len(list(islice(pictures, 2)))) < 2:
            raise BadClip(STILL if count else DAMAGED)
    with _opened(file) as source:
        source.video.codec_context.options = {"max_pixels": _READING["max_pixels"]}
        # Each thread would have frames of its own.
        source.video.codec_context.thread_count = 1
        frame = next(source.container.decode(source.video), None)
        if frame is None:
            raise BadClip(DAMAGED)
        width = max(1, round(frame.width * (source.video.sample_aspect_ratio or 1)))
        on_its_side = round(frame.rotation / 90) % 2
        return Clip(
            width=frame.height if on_its_side else width,
            height=width if on_its_side else frame.height,
            duration_ms=max(1, round(_seconds(source) * 1000)),
            is_gif=source.is_gif,
            has_sound=len(source.tracks) > 1,
            mime_type=_MIME_TYPES[source.target_format],
        )


def copy(file: BinaryIO, target: BinaryIO, stop: Event) -> Clip:
    """Raises `BadClip`, `OSError`, or `Stopped` soon after `stop` is set."""
    clip = describe(file)
    with (
        _opened(file) as source,
        av.open(target, "w", source.target_format, container_options=_WRITING) as output,
    ):
        for packet in (_encoded if source.is_gif else _copied)(source, output):
            if stop.is_set():
                raise Stopped
            output.mux(packet)
    return clip


@contextmanager
def _opened(file: BinaryIO) -> Iterator[_Source]:
    kind = format_of(file)
    try:
        with av.open(file, "r", kind, options=_READING, metadata_errors="replace") as container:
            yield _tracks_of(container)
    except av.FFmpegError:
        raise BadClip(DAMAGED) from None


def _tracks_of(container: InputContainer) -> _Source:
    streams = container.streams
    # An album's cover counts as a track of pictures.
    videos = [each for each in streams.video if not each.disposition & Disposition.attached_pic]
    if not videos:
        raise BadClip("has sound but no picture" if streams.audio else DAMAGED)
    video = _preferred(videos, "picture")
    if _codec(video) not in _PICTURE_CODECS:
        raise _unknown_codec("picture")
    # FFmpeg may give no size for frames that it refused.
    if not 0 < video.width * video.height <= MAX_MEGAPIXELS * 10**6:
        raise BadClip(f"has frames that are damaged, or of more than {MAX_MEGAPIXELS} megapixels")
    sound = [_preferred(list(streams.audio), "sound")] if streams.audio else []
    return _Source(container, video, [video, *sound])


def _preferred(tracks: list[Any], what: str) -> Any:
    """The one that a player would choose."""
    known = [track for track in tracks if track.codec_context is not None]
    if not known:
        raise _unknown_codec(what)
    return max(known, key=lambda track: bool(track.disposition & Disposition.default))


def _unknown_codec(what: str) -> BadClip:
    return BadClip(f"has its {what} in a codec that cannot be sent; export it as H.264 and AAC")


def _codec(track: Stream) -> str:
    return track.codec_context.codec.canonical_name


def _seconds(source: _Source) -> float:
    if source.container.duration:
        return source.container.duration / av.time_base
    # A browser's recording does not say.
    ends = (
        (packet.pts + (packet.duration or 0)) * packet.time_base
        for packet in source.container.demux(source.tracks)
        if packet.pts is not None
    )
    return float(max(ends, default=0))


def _copied(source: _Source, output: OutputContainer) -> Iterator["av.Packet[Any]"]:
    copies: dict[int, Stream] = {}
    filters = {}
    for track in source.tracks:
        try:
            copies[track.index] = made = output.add_stream_from_template(track, opaque=True)
        except ValueError:
            raise _unknown_codec("picture" if track is source.video else "sound") from None
        if types := _METADATA_UNITS.get(_codec(track)):
            description = f"filter_units=remove_types={'|'.join(map(str, types))}"
            filters[track.index] = BitStreamFilterContext(description, track, made)
        if _codec(track) == "hevc" and made.codec_context.extradata:
            made.codec_context.extradata = _without_sei(made.codec_context.extradata)
    earliest: dict[int, int] = {}
    for read in source.container.demux(source.tracks):
        if not read.size:
            continue
        if read.is_corrupt:
            raise BadClip(DAMAGED)
        index = read.stream.index
        if read.dts is not None:
            # Screen recorders repeat a time or step back, which a muxer refuses.
            read.dts = max(read.dts, earliest.get(index, read.dts))
            read.pts = read.dts if read.pts is None else max(read.pts, read.dts)
            earliest[index] = read.dts + 1
        # A last frame that lasts no time would be cut.
        read.duration = read.duration or 1
        time_base = read.time_base
        for packet in filters[index].filter(read) if index in filters else [read]:
            packet.time_base, packet.stream = time_base, copies[index]
            yield packet


def _without_sei(header: bytes) -> bytes:
    """The filter leaves an HEVC track's header as a run of units, and passes over its SEI."""
    units = header.split(_UNIT_START)
    return _UNIT_START.join(
        unit for unit in units if int.from_bytes(unit[:1]) >> 1 not in _METADATA_UNITS["hevc"]
    )


def _encoded(source: _Source, output: OutputContainer) -> Iterator["av.Packet[Any]"]:
    options = {"crf": "18", "preset": "veryfast", "tune": "zerolatency"}
    track = output.add_stream("libx264", options=options, time_base=_GIF_TIME_BASE)
    assert isinstance(track, av.VideoStream)
    sides = source.video.width, source.video.height
    scale = min(1, _KEPT_GIF_SIDE / max(sides))
    # H.264 keeps one colour for each square of four pixels.
    track.width, track.height = (max(2, round(side * scale / 2) * 2) for side in sides)
    track.pix_fmt = "yuv420p"
    track.codec_context.thread_count = 1
    for frame in source.container.decode(source.video):
        # What is transparent may hide anything, so it is painted over.
        pixels = Image.frombytes(
            "RGBA", sides, bytes(frame.planes[0]), "raw", "BGRA", frame.planes[0].line_size
        )
        flat = Image.new("RGB", sides, "white")
        flat.paste(pixels, mask=pixels)
        shown = av.VideoFrame.from_image(flat)
        shown.pts, shown.time_base = frame.pts, frame.time_base
        # `zerolatency` answers each frame with its own packet, so the last keeps its pause.
        for packet in track.encode(shown):
            packet.duration = frame.duration
            yield packet
    yield from track.encode(None)
