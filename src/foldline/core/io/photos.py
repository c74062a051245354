"""Read and validate the photos, masks and depth images that users supply."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from foldline.core.errors import InputError
from foldline.core.io.images import load_image

# A median depth outside this range indicates a wrong unit.
_MIN_MEDIAN_DEPTH_M = 0.05
_MAX_MEDIAN_DEPTH_M = 20
_INVALID_DEPTH_VALUE = 0xFFFF
_DEPTH_FORMAT_HINT = "Give 16-bit integers in millimetres, or floats in metres."


def read_photo(path: Path) -> np.ndarray:
    """Return the image at `path` as upright 8-bit RGB, with transparent pixels composited onto white."""
    image = load_image(path)
    if image.mode == "F":
        raise InputError(f"{path} holds floats, like a depth image. Give a photo with 8 or 16 bits.")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        foreground = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(foreground, mask=foreground)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_photos(paths: Iterable[Path], error_messages: list[str]) -> Iterator[tuple[Path, np.ndarray]]:
    """Yield the path and image of each readable photo in `paths`, and append to `error_messages` for the others."""
    for path in paths:
        try:
            yield path, read_photo(path)
        except InputError as error:
            error_messages.append(str(error))


def read_mask(path: Path, photo: np.ndarray) -> np.ndarray:
    """Return the boolean garment mask at `path`, which must have the size of `photo`.

    The garment is the opaque part of an image with transparency, and otherwise the brighter part.
    """
    image = load_image(path)
    opacity = np.asarray(image.convert("RGBA").getchannel("A") if image.has_transparency_data else 255)
    has_transparent_part = opacity.min() < opacity.max() / 2
    intensities = opacity if has_transparent_part else np.asarray(image.convert("F"))
    _check_same_size(path, intensities, photo)
    if not intensities.any():
        raise InputError(f"The mask {path} is empty. Paint the garment white.")
    return intensities > intensities.max() / 2


def read_depth_m(path: Path, photo: np.ndarray) -> np.ndarray:
    """Return the depth image at `path` in metres, with 0 for invalid pixels. It must have the size of `photo`.

    The file is an image or a .npy array, of integers in millimetres or floats in metres.
    """
    values = _load_array(path) if path.suffix.lower() == ".npy" else np.asarray(load_image(path))
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize == 1:
        raise InputError(f"{path} is not a depth image. {_DEPTH_FORMAT_HINT}")
    _check_same_size(path, values, photo)
    is_valid = np.isfinite(values) & (values > 0) & (values != _INVALID_DEPTH_VALUE)
    if not is_valid.any():
        raise InputError(f"{path} has only holes. Omit it, or give a depth image with valid pixels.")
    unit_name, units_per_m = ("metres", 1) if values.dtype.kind == "f" else ("millimetres", 1000)
    median = np.median(values[is_valid])
    if not _MIN_MEDIAN_DEPTH_M < median / units_per_m < _MAX_MEDIAN_DEPTH_M:
        raise InputError(f"The median depth in {path} is {median:g}, which cannot be {unit_name}. {_DEPTH_FORMAT_HINT}")
    return np.where(is_valid, values / units_per_m, 0)


def _load_array(path: Path) -> np.ndarray:
    try:
        # With a memory map, an array of the wrong size is rejected before its data is read.
        return np.asarray(np.lib.format.open_memmap(path, "r")).squeeze()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save one array of numbers with numpy.save.") from error


def _check_same_size(path: Path, image: np.ndarray, photo: np.ndarray) -> None:
    if image.shape == photo.shape[:2]:
        return
    image_size, photo_size = (f"{array.shape[1]}x{array.shape[0]}" for array in (image, photo))
    is_transposed = image.shape[::-1] == photo.shape[:2]
    remedy = "Rotate it to match the photo" if is_transposed else "Give one of the same size"
    raise InputError(f"{path} is {image_size}, but the photo is {photo_size}. {remedy}.")
