"""What kind of video file this is, and whether all of it is there, from its own bytes."""

import os
from typing import BinaryIO, Literal

from attrs import frozen

# FFmpeg's names. MP4 is a kind of MOV.
Format = Literal["mov", "webm", "gif"]

DAMAGED = "is a damaged or incomplete video; copy or export it again"
STILL = "is a still picture, not a video; post it in images"

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")
_MEDIA_BOXES = (b"moov", b"moof", b"mdat")
_PICTURES = (b"\xff\xd8\xff", b"\x89PNG")
_PICTURE_BRANDS = (b"heic", b"heix", b"mif1", b"avif")
_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
# Ten minutes in fragments of one frame need fewer.
_MAX_BOXES = 200_000


class BadClip(ValueError):
    """A file that cannot be sent as a video. Its message continues a sentence about the file."""


@frozen(kw_only=True)
class Clip:
    """A video as a viewer sees it: turned upright, and with square pixels."""

    width: int
    height: int
    duration_ms: int
    is_gif: bool
    has_sound: bool
    # Of its cleaned copy.
    mime_type: str


def format_of(file: BinaryIO) -> Format:
    """
    Raises `BadClip`.

    FFmpeg is not left to guess, since it would follow a playlist to other files and hosts.
    Nor does it mind a file that was cut short: it plays what there is.
    """
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 256)
    if not head:
        raise BadClip("is empty")
    if head.startswith(_PICTURES) or (head[4:8] == b"ftyp" and head[8:12] in _PICTURE_BRANDS):
        raise BadClip(STILL)
    kind: Format
    if head[4:8] in _FIRST_BOXES:
        kind, whole = "mov", _boxes_fit(file, size)
    elif head.startswith(_EBML):
        kind, whole = "webm", _segment_fits(head, size)
    elif head.startswith((b"GIF87a", b"GIF89a")):
        kind, whole = "gif", _blocks_end(file, head)
    else:
        raise BadClip("is not an MP4, MOV, WebM or animated GIF, whatever its name says")
    if not whole:
        raise BadClip(DAMAGED)
    file.seek(0)
    return kind


def _read(file: BinaryIO, offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


def _boxes_fit(file: BinaryIO, size: int) -> bool:
    offset = 0
    for _ in range(_MAX_BOXES):
        header = _read(file, offset, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        # A length of 0 means the rest of the file.
        if len(header) < 8 or length < 8:
            return True
        offset += length
        if offset > size:
            # Some cameras append bytes of their own, which are no box.
            return header[4:8] not in _MEDIA_BOXES
    return False


def _segment_fits(head: bytes, size: int) -> bool:
    _, found, rest = head.partition(_SEGMENT)
    if not (found and rest):
        return False
    # The first byte's leading zeros say how long the number is.
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    # A browser that records does not know the length in advance.
    return length == unknown or len(head) - len(rest) + width + length <= size


def _blocks_end(file: BinaryIO, head: bytes) -> bool:
    def skip_palette(flags: bytes) -> None:
        if (bits := int.from_bytes(flags)) & 0x80:
            file.read(6 << (bits & 7))

    file.seek(13)
    skip_palette(head[10:11])
    has_picture = False
    while (block := file.read(1)) in (b"!", b","):
        if block == b",":
            skip_palette(file.read(9)[8:])
            has_picture = True
        file.read(1)
        while (length := file.read(1)) != b"\0":
            if not length:
                return False
            file.read(length[0])
    # Some programs leave the last byte out.
    return has_picture and block in (b";", b"")
