"""What becomes of a picture's pixels, and of all else in its file."""

import struct
from concurrent.futures import ThreadPoolExecutor, wait
from io import BytesIO

import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from at_mcp.tools.shared import pixels as pictures
from at_mcp.tools.shared.pixels import MAX_MEMORY, NotAPicture, TooManyPixels, fit, is_animation
from support.pictures import encoded, noise

LIMIT = 100_000


def fitted(data):
    output, mime_type, size = fit(data, LIMIT)
    picture = Image.open(BytesIO(output))
    assert (picture.get_format_mimetype(), picture.size) == (mime_type, size)
    assert len(output) <= LIMIT and mime_type in ("image/png", "image/jpeg")
    return picture, output


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_picture_is_turned_upright_and_loses_its_metadata(kind):
    sideways = Image.new("RGB", (80, 40), "blue")
    sideways.paste("red", (0, 0, 40, 40))
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "secret"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "secret"}
    text.add_text("Comment", "secret")
    data = encoded(
        sideways, kind, exif=exif.tobytes(), pnginfo=text, comment="secret", xmp=b"<secret/>"
    )

    picture, output = fitted(data + b"secret" * (kind not in ("AVIF", "HEIF")))

    assert picture.size == (40, 80)
    assert picture.getpixel((20, 10))[0] > 200 > picture.getpixel((20, 70))[0]
    assert b"secret" in data and b"secret" not in output and not picture.getexif()


def test_a_drawing_that_fits_keeps_every_pixel():
    drawing = noise("RGB", (60, 40))
    assert fitted(encoded(drawing))[0].tobytes() == drawing.tobytes()


def test_a_picture_over_the_limit_shrinks_in_proportion_and_keeps_its_transparency():
    for mode in ("RGB", "RGBA"):
        data = encoded(noise(mode, (900, 300)))
        picture, output = fitted(data)

        assert picture.mode == mode
        assert picture.width < 900 and picture.width / picture.height == pytest.approx(3, 0.02)
        assert fitted(data)[1] == output


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "options", "expected"),
    [
        ("P", 0, "GIF", {"transparency": 0}, (0, 0, 0, 0)),
        ("LA", (9, 128), "PNG", {}, (9, 9, 9, 128)),
        ("RGBA", (1, 2, 3, 255), "PNG", {}, (1, 2, 3, 255)),
        ("I;16", 257 * 100, "PNG", {}, (100, 100, 100, 255)),
        ("I;16", 257 * 100, "PNG", {"transparency": 257 * 100}, (100, 100, 100, 0)),
        ("I;16", 257 * 100, "PNG", {"transparency": 100}, (100, 100, 100, 255)),
        ("I;16B", 257 * 100, "TIFF", {}, (100, 100, 100, 255)),
        ("I;16", 0, "TIFF", {"tiffinfo": {262: 0}}, (255, 255, 255, 255)),
        ("I;16", 2**16 - 1, "HEIF", {}, (255, 255, 255, 255)),
        ("1", 1, "BMP", {}, (255, 255, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "TIFF", {}, (255, 0, 0, 255)),
        ("RGB", (1, 2, 3), "PNG", {"icc_profile": b"damaged"}, (1, 2, 3, 255)),
        ("L", 0, "JPEG", {"exif": b"Exif\0\0damaged"}, (0, 0, 0, 255)),
    ],
)
def test_every_kind_of_pixel_keeps_its_colour(mode, colour, kind, options, expected):
    picture, _ = fitted(encoded(Image.new(mode, (4, 4), colour), kind, **options))
    assert picture.convert("RGBA").getpixel((0, 0)) == expected


def test_a_colour_profile_is_applied_before_it_is_dropped():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = (
        srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    )

    picture, _ = fitted(encoded(Image.new("RGB", (4, 4), "red"), icc_profile=red_for_blue))

    assert picture.getpixel((0, 0)) == (0, 0, 255)
    assert "icc_profile" not in picture.info


def test_what_is_no_picture_or_too_large_a_one_is_refused():
    whole = encoded(noise("RGB", (60, 40)), "JPEG")
    for data in (b"", b"<svg/>", b"%!PS-Adobe-3.0 EPSF-3.0", whole[: len(whole) // 2]):
        with pytest.raises(NotAPicture):
            fit(data, LIMIT)
    # Its header is enough: the pixels are never decoded.
    with pytest.raises(TooManyPixels):
        fit(encoded(Image.new("1", (8001, 8000)))[:100], LIMIT)


def test_a_small_file_that_would_take_gigabytes_is_refused_by_its_header():
    tiled = encoded(Image.new("RGB", (4, 4)), "TIFF", tiffinfo={65_000: 20_000, 65_001: 20_000})
    # Pillow writes no tiles, so two private tags become their width and length.
    tiled = tiled.replace(b"\xe8\xfd", b"\x42\x01").replace(b"\xe9\xfd", b"\x43\x01")
    for data, words in [(tiled, "MB to decode"), (encoded(Image.new("1", (1, 300_000))), "a side")]:
        with pytest.raises(TooManyPixels, match=words):
            fit(data, LIMIT)


def test_a_picture_waits_until_there_is_memory_for_it():
    data = encoded(noise("RGB", (60, 40)))
    with ThreadPoolExecutor() as threads:
        with pictures._memory.share(MAX_MEMORY):
            fitting = threads.submit(fit, data, LIMIT)
            assert not wait([fitting], timeout=0.2).done
        assert fitting.result(10)[2] == (60, 40)


def test_twelve_bit_white_is_white_and_grey_without_a_scale_is_refused():
    # Pillow writes no such file, so sixteen bits of ones are declared to be twelve.
    sixteen, twelve = (struct.pack("<HHIH", 258, 3, 1, bits) for bits in (16, 12))
    white = encoded(Image.new("I;16", (4, 4), 2**16 - 1), "TIFF")
    assert sixteen in white
    assert fitted(white.replace(sixteen, twelve))[0].getextrema() == (255, 255)
    for mode in ("F", "I"):
        with pytest.raises(NotAPicture, match="what is white"):
            fit(encoded(Image.new(mode, (4, 4), 1), "TIFF"), LIMIT)


def test_a_heic_is_judged_by_what_is_decoded_not_by_what_its_crop_leaves():
    small = encoded(Image.new("RGB", (10, 10)), "HEIF")
    extent = b"ispe\0\0\0\0" + struct.pack(">II", 64, 64)
    assert extent in small and fitted(small)[0].size == (10, 10)
    huge = small.replace(extent, extent[:8] + struct.pack(">II", 9000, 9000))
    with pytest.raises(TooManyPixels):
        fit(huge, LIMIT)
    with pytest.raises(NotAPicture):
        fit(small[:-20], LIMIT)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_frames_are_an_animation_unless_they_are_pages(kind):
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    frames = encoded(red, kind, save_all=True, append_images=[blue])
    assert is_animation(frames) == (kind not in ("TIFF", "MPO"))
    assert not is_animation(encoded(red, kind))
