"""Split an MJPEG byte stream into JPEG frames, and decode them at a reduced scale."""

import io
import re
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from PIL import Image

_START_OF_IMAGE = b"\xff\xd8"
_END_OF_IMAGE_CODE = 0xD9
_START_OF_SCAN_CODE = 0xDA
_MAX_FRAME_BYTES = 8_000_000
_ANY_START = re.compile(_START_OF_IMAGE)
# After a corrupt frame, a start marker may be a thumbnail's. A frame follows a part header or an end marker.
_RESYNCHRONIZED_START = re.compile(rb"(?:(?<=\n)|(?<=\xff\xd9))\xff\xd8")
# In entropy-coded data, FF00 is a literal byte, FFD0 to FFD7 are restart markers, and FFFF is padding.
_MARKER_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_SEGMENT_MARKER = re.compile(rb"\xff+([\xc0-\xcf\xd9-\xfe])")


def find_jpeg_end(data: bytes, start: int = 0) -> int | None:
    """Return the index after the JPEG that begins at index `start` of `data`, or None if the JPEG is incomplete.

    Segments are skipped by their lengths, because one may hold a thumbnail with its own start and end markers. Raise
    ValueError if the JPEG is corrupt.
    """
    if not data.startswith(_START_OF_IMAGE, start):
        raise ValueError(f"no JPEG start marker at byte {start}")
    index = start + len(_START_OF_IMAGE)
    while marker := _SEGMENT_MARKER.match(data, index):
        code = marker[1][0]
        if code == _END_OF_IMAGE_CODE:
            return marker.end()
        if marker.end() + 2 > len(data):
            return None
        index = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if code == _START_OF_SCAN_CODE:
            next_marker = _MARKER_AFTER_SCAN.search(data, index)
            if next_marker is None:
                return None
            index = next_marker.start()
    if data[index:].strip(b"\xff"):
        raise ValueError(f"no JPEG segment marker at byte {index}")
    return None


def is_complete_jpeg(data: bytes) -> bool:
    """Return whether `data` begins with a structurally complete JPEG."""
    try:
        return find_jpeg_end(data) is not None
    except ValueError:
        return False


def split_jpeg_frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each complete JPEG in `chunks` as soon as it has arrived, and drop corrupt ones."""
    buffer = b""
    start_pattern = _ANY_START
    for chunk in chunks:
        buffer += chunk
        while start_marker := start_pattern.search(buffer):
            try:
                end = find_jpeg_end(buffer, start_marker.start())
            except ValueError:
                buffer = buffer[start_marker.end() :]
                start_pattern = _RESYNCHRONIZED_START
                continue
            if end is None:
                break
            yield buffer[start_marker.start() : end]
            buffer = buffer[end:]
            start_pattern = _ANY_START
        if len(buffer) > _MAX_FRAME_BYTES:
            raise ConnectionError(f"it sent {len(buffer)} bytes without a complete JPEG frame")


def decode_reduced_jpeg(jpeg: bytes, min_width_px: int) -> np.ndarray:
    """Return the BGR pixels of `jpeg`, decoded at the smallest scale that is at least `min_width_px` wide.

    The scales are 1/8, 1/4, 1/2 and 1. Raise OSError if `jpeg` cannot be decoded.
    """
    with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
        image.draft("RGB", (min_width_px, 1))
        return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)
