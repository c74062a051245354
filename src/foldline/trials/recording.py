"""Write and read the fixed-rate recording of a trial: its states, its actions and one video for each image."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foldline.cell.action_layout import CONTROL_RATE_HZ, JOINT_VECTOR_NAMES, TOOL_POSE_NAMES
from foldline.core.errors import InputError
from foldline.core.io.files import read_arrays, stack_rows, write_arrays
from foldline.core.io.videos import open_video_writer

RECORDING_FORMAT = "foldline.recording/1"
RECORDED_IMAGE_SIZE_PX = 256
# The default size of the images of both an exported dataset and an environment.
DEFAULT_IMAGE_SIZE_PX = 128
_STATES_PATH = Path("recording", "states.npz")
_VIDEO_OPTIONS = {"crf": "16"}
# The shape of each array's rows.
_ROW_SHAPES = {
    "time_s": (),
    "state": (len(JOINT_VECTOR_NAMES),),
    "tool_poses": (len(TOOL_POSE_NAMES),),
    "action": (len(JOINT_VECTOR_NAMES),),
}


@dataclass(frozen=True)
class Recording:
    """A recording has one row in each array, and one frame in each video, for each control period."""

    time_s: np.ndarray
    state: np.ndarray
    tool_poses: np.ndarray
    action: np.ndarray
    video_paths: dict[str, Path]


class RecordingWriter:
    """This context manager writes the recording of the trial in `trial_directory`, also if the trial fails."""

    def __init__(self, trial_directory: Path) -> None:
        # One row of the arrays for each frame. The caller may complete a row's "action" until the exit.
        self.rows: list[dict[str, np.ndarray]] = []
        self._states_path = trial_directory / _STATES_PATH
        self._video_stack = ExitStack()
        self._video_writers: dict[str, Callable[[np.ndarray], None]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._video_stack.close()
        if self.rows:
            arrays = stack_rows(self.rows) | {"image_names": np.array(list(self._video_writers))}
            write_arrays(self._states_path, RECORDING_FORMAT, arrays)

    def add_frame(
        self,
        time_s: float,
        state: np.ndarray,
        tool_poses: np.ndarray,
        action: np.ndarray,
        images: Mapping[str, np.ndarray],
    ) -> None:
        """Append the `state`, `tool_poses` and RGB `images` at `time_s`, with the `action` that follows them."""
        for name, image in images.items():
            if name not in self._video_writers:
                writer = open_video_writer(self._states_path.with_name(f"{name}.mp4"), CONTROL_RATE_HZ, _VIDEO_OPTIONS)
                self._video_writers[name] = self._video_stack.enter_context(writer)
            self._video_writers[name](image)
        self.rows.append({"time_s": np.array(time_s), "state": state, "tool_poses": tool_poses, "action": action})


def has_recording(trial_directory: Path) -> bool:
    """Return whether the trial in `trial_directory` has a finished recording."""
    return (trial_directory / _STATES_PATH).is_file()


def read_recording(trial_directory: Path) -> Recording:
    """Return the recording of the trial in `trial_directory`. Raise InputError if it is missing or damaged."""
    path = trial_directory / _STATES_PATH
    arrays = read_arrays(path, RECORDING_FORMAT, [*_ROW_SHAPES, "image_names"])
    image_names = [str(name) for name in arrays.pop("image_names").ravel()]
    frame_count = max(arrays["time_s"].size, 1)
    for name, array in arrays.items():
        expected_shape = (frame_count, *_ROW_SHAPES[name])
        if array.shape != expected_shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise InputError(f"{path}: '{name}' must be finite numbers of shape {expected_shape}. Restore the file.")
    if not all(name.isidentifier() for name in image_names):
        raise InputError(f"{path}: 'image_names' must be identifiers, got {image_names}. Restore the file.")
    return Recording(**arrays, video_paths={name: path.with_name(f"{name}.mp4") for name in image_names})
