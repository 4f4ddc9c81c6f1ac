"""
A picture made fit to publish: upright, in sRGB, without metadata, and small enough.

It is always encoded afresh from its pixels, so nothing else in the file can leak.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from io import BytesIO
from math import prod, sqrt
from threading import Condition

from PIL import Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif import register_heif_opener

register_heif_opener()

MAX_MEGAPIXELS = 64
_READ = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "BMP", "TIFF")
# Those whose headers bound the work of decoding them.
_READ_FROM_STRANGERS = ("JPEG", "PNG", "GIF", "WEBP")
# But each scan of a JPEG is a pass over all its pixels, and may take only a dozen bytes.
_JPEG_START, _JPEG_SCAN, _MAX_SCANS = b"\xff\xd8", b"\xff\xda", 100
_PHOTOGRAPHS = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")
# In the others, further frames are pages, previews or depth maps.
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
# No screen shows more, and encoding more takes seconds.
_KEPT_PIXELS = 4000 * 4000
_LONGEST_SIDE = 16_000
# Models are shown no more than this.
_LONGEST_SHOWN_SIDE = 2000
_JPEG_QUALITIES = (90, 80)
# Shrinking takes memory for each row and column, too.
_LONGEST_GIVEN_SIDE = 250_000
# For all the pictures being fitted at once. The rest of a gigabyte is for their files.
MAX_MEMORY = 830_000_000
# The most bytes for each pixel given, in a decoder or in the copies made after it.
_DECODING = {"WEBP": 17, "AVIF": 17, "JPEG": 12, "MPO": 12}
_COPYING = 9
# And for each pixel kept, while it is converted, shrunk and encoded.
_ENCODING = 18
# A HEIF's decoder, by whether it has over eight bits a channel and whether it has alpha.
_DECODING_HEIF = {(False, False): 13, (False, True): 17, (True, False): 17, (True, True): 28}
# The property that holds the width and height of each image in a HEIF, before any cropping.
_HEIF_EXTENTS = re.compile(rb"ispe\0{4}(.{8})", re.DOTALL)
_WHITE_IS_ZERO = 0


class NotAPicture(ValueError):
    """
    Bytes that cannot be read as a picture.

    Its message, like that of `TooManyPixels`, continues a sentence about the picture.
    """

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem)
        self.advice = advice


class TooManyPixels(ValueError):
    def __init__(self, problem: str = f"has more than {MAX_MEGAPIXELS} megapixels") -> None:
        super().__init__(problem)


class _Memory:
    """Bytes shared among threads. One waits until its share is free."""

    def __init__(self, free: int) -> None:
        self._free = free
        self._changed = Condition()

    @contextmanager
    def share(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()


_memory = _Memory(MAX_MEMORY)


def fit(data: bytes, max_bytes: int) -> tuple[bytes, str, tuple[int, int]]:
    """A PNG or JPEG, its MIME type and its size. The same bytes always give the same bytes."""
    with ExitStack() as held:
        return _fitted(*_pixels(data, held), max_bytes)


def fit_to_show(data: bytes, max_bytes: int, megapixels: int) -> tuple[bytes, str]:
    """A smaller copy of a stranger's picture, unless it could hold a decoder for long."""
    if data.startswith(_JPEG_START) and data.count(_JPEG_SCAN) > _MAX_SCANS:
        raise TooManyPixels(f"has more than {_MAX_SCANS} scans")
    with ExitStack() as held:
        picture, _ = _pixels(data, held, megapixels, _READ_FROM_STRANGERS)
        picture.thumbnail((_LONGEST_SHOWN_SIDE, _LONGEST_SHOWN_SIDE))
        return _fitted(picture, True, max_bytes)[:2]


def is_animation(data: bytes) -> bool:
    # Damage after the first frame does not spoil the picture.
    with suppress(Exception), Image.open(BytesIO(data), formats=_ANIMATED) as source:
        return bool(getattr(source, "is_animated", False))
    return False


def _fitted(
    picture: Image.Image, is_photograph: bool, max_bytes: int
) -> tuple[bytes, str, tuple[int, int]]:
    transparent = picture.mode == "RGBA"
    if not (is_photograph or transparent) and len(png := _encoded(picture, "PNG")) <= max_bytes:
        return png, "image/png", picture.size
    attempts = [("PNG", 0)] if transparent else [("JPEG", each) for each in _JPEG_QUALITIES]
    shown, scale = picture, 1.0
    while True:
        for kind, quality in attempts:
            if len(encoded := _encoded(shown, kind, quality)) <= max_bytes:
                return encoded, Image.MIME[kind], shown.size
        attempts = attempts[-1:]
        # Bytes go roughly with area; aim low, to save another round.
        scale *= 0.95 * sqrt(max_bytes / len(encoded))
        shown = picture.resize(_scaled(picture, scale), Image.Resampling.LANCZOS)


def _pixels(
    data: bytes, held: ExitStack, megapixels: int = MAX_MEGAPIXELS, formats: tuple[str, ...] = _READ
) -> tuple[Image.Image, bool]:
    """Its share of the memory is left in `held`."""
    try:
        source = Image.open(BytesIO(data), formats=formats)
        held.enter_context(_memory.share(_memory_for(source, data, megapixels)))
        levels = _grey_levels(source)
        is_photograph = source.format in _PHOTOGRAPHS
        source.draft(None, _kept_size(source))
        source.load()
        # A decoder keeps its own copies for as long as its file's object lives.
        picture, orientation = source._new(source.im), _orientation(source)
        del source
        if levels:
            picture = _shallow(picture, levels)
        return _upright(_plain(picture), orientation), is_photograph
    except (TooManyPixels, NotAPicture):
        raise
    except Image.DecompressionBombError:
        raise TooManyPixels from None
    except UnidentifiedImageError:
        problem = f"is not a picture in one of {', '.join(formats).replace('HEIF', 'HEIC')}"
        raise NotAPicture(problem, "Convert it to one of those.") from None
    except Exception:
        # Each decoder has errors of its own.
        raise NotAPicture(
            "is a damaged or incomplete picture", "Give a whole copy of it."
        ) from None


def _memory_for(source: ImageFile.ImageFile, data: bytes, megapixels: int) -> int:
    """From its header. Raises `TooManyPixels`."""
    pixels = source.width * source.height
    if source.format == "HEIF":
        # It is decoded whole, however little of it a crop leaves.
        for extent in _HEIF_EXTENTS.finditer(data):
            pixels = max(pixels, prod(struct.unpack(">II", extent[1])))
    if pixels > megapixels * 1_000_000:
        raise TooManyPixels(f"has more than {megapixels} megapixels")
    if max(source.size) > _LONGEST_GIVEN_SIDE:
        raise TooManyPixels(f"has a side of more than {_LONGEST_GIVEN_SIDE:,} pixels")
    size = pixels * _DECODING.get(source.format or "", _COPYING)
    if isinstance(source, TiffImageFile):
        size += _piece_size(source)
    elif source.format == "AVIF" and source.mode == "RGBA":
        size += pixels * 4
    elif source.format == "HEIF":
        size = pixels * _DECODING_HEIF[source.info["bit_depth"] > 8, source.has_transparency_data]
    if size > MAX_MEMORY:
        raise TooManyPixels(f"would take over {MAX_MEMORY // 10**6} MB to decode")
    return max(size, min(pixels, _KEPT_PIXELS) * _ENCODING)


def _piece_size(tiff: TiffImageFile) -> int:
    """A strip or a tile is decoded whole, however little of it the picture uses."""
    tags = tiff.tag_v2
    rows = tags[Base.ImageLength]
    strip = tags[Base.ImageWidth] * min(tags.get(Base.RowsPerStrip, rows), rows)
    tile = tags.get(Base.TileWidth, 0) * tags.get(Base.TileLength, 0)
    depth = max(tags.get(Base.BitsPerSample, (1,))) * tags.get(Base.SamplesPerPixel, 1) // 8
    return int((tile or strip) * max(depth, 4))


def _orientation(source: Image.Image) -> object:
    # Damaged metadata does not spoil the picture.
    with suppress(Exception):
        return source.getexif().get(Base.Orientation)
    return None


def _upright(picture: Image.Image, orientation: object) -> Image.Image:
    with suppress(Exception):
        picture.getexif()[Base.Orientation] = orientation
        ImageOps.exif_transpose(picture, in_place=True)
    picture.info = {}
    return picture


def _grey_levels(source: Image.Image) -> list[int] | None:
    """For grey of over eight bits, which converting would clip: each value's level in eight."""
    if source.mode in ("I", "F"):
        problem = "has signed, 32-bit or floating-point grey, which does not say what is white"
        raise NotAPicture(problem, "Save it with 8 or 16 bits a channel.")
    if not source.mode.startswith("I;16"):
        return None
    bits, inverted = 16, False
    if isinstance(source, TiffImageFile):
        bits = source.tag_v2[Base.BitsPerSample][0]
        inverted = source.tag_v2.get(Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    levels = [min(255, round(value * 255 / (2**bits - 1))) for value in range(2**16)]
    return [255 - level for level in levels] if inverted else levels


def _shallow(picture: Image.Image, levels: list[int]) -> Image.Image:
    """Deep grey in eight bits. It uses `picture` up."""
    with closing(picture):
        deep = picture.convert("I")
    with closing(deep):
        grey, clear = deep.point(levels, "L"), deep.info.get("transparency")
        if clear is None:
            return grey
        alpha = deep.point([0 if value == clear else 255 for value in range(len(levels))], "L")
    del grey.info["transparency"]
    grey.putalpha(alpha)
    return grey


def _plain(picture: Image.Image) -> Image.Image:
    """Eight bits a channel, with alpha only if something shows through. It uses `picture` up."""

    def become(made: Image.Image) -> None:
        # No more than two copies at a time: each may be 256 MB.
        nonlocal picture
        picture.close()
        picture = made

    profile = picture.info.get("icc_profile")
    if picture.has_transparency_data:
        become(picture.convert("RGBA"))
        if picture.getchannel("A").getextrema() == (255, 255):
            become(picture.convert("RGB"))
    elif picture.mode not in ("L", "RGB", "CMYK"):
        become(picture.convert("RGB"))
    mode = "RGBA" if picture.mode == "RGBA" else "RGB"
    if (size := _kept_size(picture)) != picture.size:
        if mode == "RGBA":
            # As `resize` would, but without keeping the original.
            become(picture.convert("RGBa"))
        become(picture.resize(size, Image.Resampling.LANCZOS))
        if mode == "RGBA":
            become(picture.convert(mode))
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            if made := ImageCms.profileToProfile(picture, BytesIO(profile), srgb, outputMode=mode):
                become(made)
    if picture.mode == "CMYK":
        become(picture.convert(mode))
    picture.info = {}
    return picture


def _kept_size(picture: Image.Image) -> tuple[int, int]:
    by_area = sqrt(_KEPT_PIXELS / (picture.width * picture.height))
    return _scaled(picture, min(1, by_area, _LONGEST_SIDE / max(picture.size)))


def _scaled(picture: Image.Image, scale: float) -> tuple[int, int]:
    return max(1, round(picture.width * scale)), max(1, round(picture.height * scale))


def _encoded(picture: Image.Image, kind: str, quality: int = 0) -> bytes:
    picture.save(output := BytesIO(), kind, quality=quality)
    return output.getvalue()
