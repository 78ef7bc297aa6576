import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from reid import pipeline
from reid.data import pixels
from reid.data.images import check_decodable
from reid.data.pixels import decode_image
from reid.utils.errors import ReidError


def write_16_bit_colour_png(path, values):
    def make_chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + make_chunk(b"IHDR", header) + make_chunk(b"IDAT", rows) + make_chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16", "F"])
def test_decode_image_returns_same_grey_for_every_mode(mode, tmp_path):
    high_depth_value = {"I;16": 102 * 257, "F": 0.4}.get(mode)
    image = (
        Image.new(mode, (5, 9), high_depth_value)
        if high_depth_value
        else Image.new("RGB", (5, 9), (102,) * 3).convert(mode)
    )
    image.save(tmp_path / "a.tiff")
    np.testing.assert_array_equal(decode_image(tmp_path / "a.tiff", (8, 4)), np.full((8, 4, 3), 102))


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("is_colour", [False, True])
def test_decode_image_accepts_16_bit_file_only_at_full_range(bit_count, is_colour, rng, tmp_path):
    levels = rng.integers(256, size=(8, 4, 3 if is_colour else 1), dtype=np.uint16)
    values = levels << (bit_count - 8)
    if is_colour:
        write_16_bit_colour_png(tmp_path / "a.png", values)
    else:
        Image.fromarray(values[..., 0]).save(tmp_path / "a.png")
    if bit_count == 16:
        np.testing.assert_array_equal(decode_image(tmp_path / "a.png", (8, 4)), np.broadcast_to(levels, (8, 4, 3)))
    else:
        assert "a.png: a 16-bit image" in pipeline.inspect(tmp_path)["problems"][0]


@pytest.mark.parametrize("value", [200, -1, np.nan])
def test_check_decodable_rejects_float_image_outside_unit_range(value, tmp_path):
    Image.new("F", (4, 8), value).save(tmp_path / "a.tiff")
    with pytest.raises(ReidError, match=r"a\.tiff: floating-point"):
        check_decodable([tmp_path / "a.tiff"])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_decode_image_applies_exif_orientation_once_for_paths_and_images(orientation, name, rng, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(tmp_path / name, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    for image in (tmp_path / name, Image.open(tmp_path / name)):
        np.testing.assert_array_equal(decode_image(image, (16, 16)), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_decode_image_returns_same_pixels_with_malformed_exif(name, rng, tmp_path):
    exif, tags = Image.Exif(), ExifTags.Base
    exif.update({tags.Orientation: 6, tags.Make: "maker", tags.XResolution: 72.0, tags.ResolutionUnit: 2})
    image = Image.new("RGB", (8, 8), (200, 40, 90))
    image.save(tmp_path / name)
    expected = decode_image(tmp_path / name, (4, 4))
    for _ in range(100):
        content = np.frombuffer(exif.tobytes(), np.uint8).copy()
        content[rng.integers(6, len(content), 3)] = rng.integers(12, size=3)
        image.save(tmp_path / name, exif=content.tobytes()[: rng.integers(10, 2 * len(content))])
        np.testing.assert_array_equal(decode_image(tmp_path / name, (4, 4)), expected)


def test_check_decodable_rejects_image_above_max_pixel_count(write_images, monkeypatch):
    monkeypatch.setattr(pixels, "MAX_PIXEL_COUNT", 100)
    with pytest.raises(ReidError, match=r"a\.png: above .* megapixels"):
        check_decodable([write_images("a.png") / "a.png"])
