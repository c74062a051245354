"""Decode the image formats that cameras, phones and editors write, with a limit on their size."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from foldline.core.errors import InputError

MAX_PIXELS = 160_000_000
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".heic",
    ".heif",
    ".avif",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".ppm",
    ".pgm",
)
# Pillow supports more formats, but decodes some of them by running external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "HEIF", "AVIF")


def load_image(path: Path) -> Image.Image:
    """Return the image at `path` with its EXIF orientation applied. Raise InputError if unreadable or too large."""
    with _open_image(path) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def check_image(path: Path) -> None:
    """Raise InputError unless the header of `path` describes a supported image of at most MAX_PIXELS."""
    with _open_image(path):
        pass


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    register_heif_opener()
    size_error_message = f"The image {path} has more than {MAX_PIXELS // 10**6} megapixels. Save it smaller."
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise InputError(size_error_message)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(size_error_message) from error
    except UnidentifiedImageError as error:
        raise InputError(f"Cannot read {path} as an image. Give a JPEG, PNG, HEIC, WebP or TIFF file.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        if os_message := getattr(error, "strerror", None):
            explanation = f"{os_message}. Check the path."
        else:
            explanation = f"{' '.join(str(error).split())}. Copy or save it again."
        raise InputError(f"Cannot read the image {path}: {explanation}") from error
