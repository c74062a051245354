"""Test the readers of photos, masks and depth images."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from foldline.core.errors import InputError
from foldline.core.io.photos import read_depth_m, read_mask, read_photo


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("name", ["a.JPG", "é b.png", "a.HEIC", "a.webp", "a.tiff", "a.avif"])
def test_read_photo_applies_exif_orientation(tmp_path, gradient_image, name, orientation):
    register_heif_opener()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = gradient_image.rotate({1: 0, 3: 180, 6: 90, 8: 270}[orientation], expand=True)
    stored.save(tmp_path / name, exif=exif.tobytes())
    assert np.abs(read_photo(tmp_path / name).astype(int) - gradient_image).mean() < 4


def test_read_photo_converts_every_mode_to_8_bit_rgb(tmp_path, gradient_image):
    grey = ImageOps.grayscale(gradient_image)
    transparent = np.array(gradient_image.convert("RGBA"))
    transparent[:10] = 0
    on_white = np.array(gradient_image)
    on_white[:10] = 255
    for name, stored, expected in (
        ("cmyk.jpg", gradient_image.convert("CMYK"), gradient_image),
        ("grey.jpg", grey, grey.convert("RGB")),
        ("deep.png", Image.fromarray(np.asarray(grey, np.uint16) * 257), grey.convert("RGB")),
        ("palette.png", gradient_image.quantize(), gradient_image.quantize().convert("RGB")),
        ("alpha.png", gradient_image.convert("RGBA"), gradient_image),
        ("cut out.png", Image.fromarray(transparent), on_white),
    ):
        stored.save(tmp_path / name)
        assert np.abs(read_photo(tmp_path / name).astype(int) - expected).mean() < 2, name


@pytest.mark.parametrize("side_px", [13_000, 60_000])
def test_read_photo_rejects_oversized_image_by_header(tmp_path, gradient_image, side_px):
    path = tmp_path / "huge.png"
    gradient_image.save(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side_px, side_px) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="more than 160 megapixels"):
        read_photo(path)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.heic", "a.webp", "a.tiff"])
def test_read_photo_rejects_truncated_file(tmp_path, gradient_image, name):
    register_heif_opener()
    path = tmp_path / name
    gradient_image.save(path)
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 5])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read_photo(path)


def test_read_mask_and_read_depth_accept_common_formats(tmp_path):
    photo = np.zeros((2, 2, 3))
    mask = np.eye(2, dtype=np.uint8)
    images = {
        "ones.png": mask,
        "white.png": 255 * mask,
        "mm.png": mask * np.uint16(1500),
        "m.tiff": np.where(mask, 1.5, np.nan).astype("f4"),
    }
    for name, values in images.items():
        Image.fromarray(np.asarray(values, np.uint16) if name == "mm.png" else values).save(tmp_path / name)
    Image.fromarray(np.dstack([np.full_like(mask, 255), 255 * mask])).save(tmp_path / "cut out.png")
    np.save(tmp_path / "m.npy", np.where(mask, 1.5, -np.inf))
    np.save(tmp_path / "mm.npy", np.where(mask, 1500, 65535).astype(np.uint16)[..., None])
    for name in ("ones.png", "white.png", "cut out.png"):
        np.testing.assert_equal(read_mask(tmp_path / name, photo), mask == 1)
    for name in ("mm.png", "m.tiff", "m.npy", "mm.npy"):
        np.testing.assert_equal(read_depth_m(tmp_path / name, photo), 1.5 * mask)
    with pytest.raises(InputError, match="not a depth image"):
        read_depth_m(tmp_path / "white.png", photo)
    with pytest.raises(InputError, match="is 2x2, but the photo is 3x2"):
        read_mask(tmp_path / "white.png", np.zeros((2, 3, 3)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.full((2, 2), 1500.0), "1500, which cannot be metres"),
        (np.full((2, 2), 2), "2, which cannot be millimetres"),
        (np.zeros((2, 2)), "only holes"),
        (np.full((2, 2), None), "Save one array of numbers"),
    ],
)
def test_read_depth_rejects_wrong_unit_and_pickle(tmp_path, values, message):
    np.save(tmp_path / "depth.npy", values)
    with pytest.raises(InputError, match=message):
        read_depth_m(tmp_path / "depth.npy", np.zeros((2, 2, 3)))
