"""Read and write videos frame by frame."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from foldline.core.errors import InputError
from foldline.core.io.files import write_atomically

MAX_DURATION_S = 3600
# An 8K frame has 33 million pixels.
MAX_FRAME_PIXELS = 36_000_000
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}


@dataclass(frozen=True)
class _DecodedFrame:
    frame: av.VideoFrame
    # Relative to the first frame.
    time_s: float
    frames_per_s: int
    # Width and height with square pixels, before any rotation.
    size_px: tuple[int, int]

    def to_image(self, scale: float = 1.0) -> np.ndarray:
        """Return the frame as an RGB uint8 image with square pixels, resized by the factor `scale`.

        The image is rotated and mirrored according to the frame's display matrix.
        """
        width, height = (max(round(scale * side_px), 1) for side_px in self.size_px)
        image = self.frame.to_ndarray(format="rgb24", width=width, height=height, interpolation="AREA")
        if (side_data := self.frame.side_data.get("DISPLAYMATRIX")) is None:
            return image
        # FFmpeg shows the stored pixel (x, y) at (x, y) @ matrix.
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):
            image = image.swapaxes(0, 1)
            matrix = matrix[::-1]
        x_step, y_step = np.where(matrix.diagonal() < 0, -1, 1)
        return np.ascontiguousarray(image[::y_step, ::x_step])


def read_video(path: Path) -> tuple[Iterator[np.ndarray], int]:
    """Return an iterator over the RGB images of the video at `path`, and its rounded frames per second.

    Raise InputError if the video is unreadable or has no frames.
    """
    frames = _decode_frames(path)
    first_frame = next(frames, None)
    if first_frame is None:
        raise InputError(f"{path} has no frames. Give a video file.")
    return (frame.to_image() for frame in chain([first_frame], frames)), first_frame.frames_per_s


def sample_frames(path: Path, interval_s: float, max_side_px: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the time in seconds and the RGB image of frames about `interval_s` apart in the video at `path`.

    Images are downscaled so that no side exceeds `max_side_px`.
    """
    next_time_s = 0.0
    for frame in _decode_frames(path):
        if frame.time_s >= next_time_s:
            next_time_s = frame.time_s + 0.75 * interval_s
            yield frame.time_s, frame.to_image(scale=min(max_side_px / max(frame.size_px), 1))


def _decode_frames(path: Path) -> Iterator[_DecodedFrame]:
    try:
        # FFmpeg would interpret a file name with a colon as a URL.
        with path.open("rb") as file, av.open(file, "r", options=_DECODER_OPTIONS) as container:
            for stream in container.streams.video[:1]:
                stated_duration_s = (container.duration or 0) / av.time_base
                for frame in _decode_stream(path, container, stream):
                    # A truncated recording may not state its duration.
                    if max(stated_duration_s, frame.time_s) > MAX_DURATION_S:
                        raise InputError(f"{path} is longer than {MAX_DURATION_S // 60} minutes. Cut it into parts.")
                    yield frame
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"Cannot read the video {path}: {error.strerror}. Give an MP4, MOV or AVI file.") from error


def _decode_stream(path: Path, container: InputContainer, stream: av.VideoStream) -> Iterator[_DecodedFrame]:
    pixel_aspect = float(stream.sample_aspect_ratio or 1)
    _check_frame_size(path, round(stream.cctx.width * pixel_aspect), stream.cctx.height)
    stream.cctx.options = dict(_DECODER_OPTIONS)
    stream.cctx.thread_type = "AUTO"
    frames_per_s = max(round(float(stream.average_rate or 25)), 1)
    start_s = None
    for index, frame in enumerate(container.decode(stream)):
        time_s = index / frames_per_s if frame.time is None else frame.time
        if start_s is None:
            start_s = time_s
        yield _DecodedFrame(frame, time_s - start_s, frames_per_s, (round(frame.width * pixel_aspect), frame.height))


def _check_frame_size(path: Path, width_px: int, height_px: int) -> None:
    # FFmpeg reports a size of 0 for frames above `max_pixels`.
    if not 0 < width_px * height_px <= MAX_FRAME_PIXELS:
        raise InputError(
            f"The frame size of {path} is missing or above the limit of {MAX_FRAME_PIXELS // 10**6} megapixels. "
            "Export the video at 8K or less."
        )


@contextmanager
def open_video_writer(
    path: Path, frames_per_s: int, encoder_options: Mapping[str, str] | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB image to the MP4 video at `path`, which plays at `frames_per_s`.

    All images must have the same size. `encoder_options` override those of libx264.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
        av.open(file, "w", "mp4") as container,
    ):
        options = {"crf": "24", "threads": "1", "preset": "veryfast", **(encoder_options or {})}
        stream = container.add_stream("libx264", frames_per_s, options)

        def write_frame(image: np.ndarray) -> None:
            # The codec requires an even width and height.
            height, width = (side // 2 * 2 for side in image.shape[:2])
            image = np.ascontiguousarray(image[:height, :width])
            if not stream.cctx.is_open:
                stream.cctx.height = height
                stream.cctx.width = width
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))

        yield write_frame
        container.mux(stream.encode())
