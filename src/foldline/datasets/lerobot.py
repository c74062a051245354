"""Write LeRobotDataset v3.0, without LeRobot. Each episode has its own data file and its own videos."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from foldline.core.errors import InputError
from foldline.core.io.files import write_json
from foldline.core.io.videos import open_video_writer, read_video
from foldline.datasets.lerobot_statistics import (
    LEVEL_COUNT,
    compute_image_statistics,
    compute_vector_statistics,
    count_channel_levels,
)

_FILES_PER_CHUNK = 1000
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
# Training reads frames in random order, so every second frame is a keyframe.
_VIDEO_OPTIONS = {"crf": "18", "g": "2", "bf": "0"}


@dataclass(frozen=True)
class LeRobotEpisode:
    """An episode has one row of each of `columns`, and one frame of each video in `video_paths`, for each frame."""

    task: str
    columns: Mapping[str, np.ndarray]
    video_paths: Mapping[str, Path]
    # Further columns of the episode table.
    metadata: Mapping[str, Any]


class LeRobotWriter:
    """This class writes a dataset into `directory`, at `frames_per_s` and with square images of `image_size_px`.

    Every episode must have the same features. `element_names` names the elements of each vector column.
    """

    def __init__(
        self, directory: Path, frames_per_s: int, image_size_px: int, element_names: Mapping[str, Sequence[str]]
    ) -> None:
        self.frame_count = 0
        self._directory = directory
        self._frames_per_s = frames_per_s
        self._image_size_px = image_size_px
        self._element_names = element_names
        self._task_indices: dict[str, int] = {}
        self._episode_rows: list[dict[str, Any]] = []
        self._columns: dict[str, list[np.ndarray]] = defaultdict(list)
        self._histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, LEVEL_COUNT), int))

    def add_episode(self, episode: LeRobotEpisode) -> None:
        """Write the data and videos of `episode`. Raise InputError if a video is unreadable or has another length."""
        episode_index = len(self._episode_rows)
        length = len(episode.columns["action"])
        chunk_index, file_index = divmod(episode_index, _FILES_PER_CHUNK)
        location = {"chunk_index": chunk_index, "file_index": file_index}
        frame_indices = np.arange(length)
        task_index = self._task_indices.setdefault(episode.task, len(self._task_indices))
        columns = {
            **episode.columns,
            "timestamp": (frame_indices / self._frames_per_s).astype(np.float32),
            "frame_index": frame_indices,
            "episode_index": np.full(length, episode_index),
            "index": self.frame_count + frame_indices,
            "task_index": np.full(length, task_index),
        }
        table = pa.table({name: _convert_to_arrow(values) for name, values in columns.items()})
        parquet.write_table(table, self._prepare_path(_DATA_PATH.format_map(location)))

        row = {
            "episode_index": episode_index,
            "tasks": [episode.task],
            "length": length,
            "dataset_from_index": self.frame_count,
            "dataset_to_index": self.frame_count + length,
            **_prefix_keys("data", location),
            **_prefix_keys("meta/episodes", dict.fromkeys(location, 0)),
            **episode.metadata,
        }
        for name, values in columns.items():
            self._columns[name].append(values)
            row |= _prefix_keys(f"stats/{name}", compute_vector_statistics(values))
        for name, source_path in episode.video_paths.items():
            video_path = self._prepare_path(_VIDEO_PATH.format(video_key=name, **location))
            histogram = self._transcode_video(source_path, video_path, length)
            self._histograms[name] += histogram
            time_range = {"from_timestamp": 0.0, "to_timestamp": length / self._frames_per_s}
            row |= _prefix_keys(f"videos/{name}", location | time_range)
            row |= _prefix_keys(f"stats/{name}", compute_image_statistics(histogram, length))
        self._episode_rows.append(row)
        self.frame_count += length

    def write_metadata(self, robot_type: str) -> None:
        """Complete the dataset, which was recorded on a `robot_type`, by writing the directory meta/."""
        parquet.write_table(pa.Table.from_pylist(self._episode_rows), self._prepare_path(_EPISODES_PATH))
        tasks = pd.DataFrame({"task_index": self._task_indices.values()}, pd.Index(self._task_indices, name="task"))
        tasks.to_parquet(self._prepare_path("meta/tasks.parquet"))
        statistics = {name: compute_vector_statistics(np.concatenate(parts)) for name, parts in self._columns.items()}
        for name, histogram in self._histograms.items():
            statistics[name] = compute_image_statistics(histogram, self.frame_count)
        write_json(self._directory / "meta/stats.json", statistics)
        features = {name: self._describe_column(name, parts[0]) for name, parts in self._columns.items()}
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type,
            "total_episodes": len(self._episode_rows),
            "total_frames": self.frame_count,
            "total_tasks": len(self._task_indices),
            "chunks_size": _FILES_PER_CHUNK,
            # LeRobot starts a new file at these sizes when it appends to the dataset.
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._frames_per_s,
            "splits": {"train": f"0:{len(self._episode_rows)}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH,
            "features": features | dict.fromkeys(self._histograms, self._describe_video()),
        }
        write_json(self._directory / "meta/info.json", info)

    def _prepare_path(self, relative_path: str) -> Path:
        path = self._directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _transcode_video(self, source_path: Path, output_path: Path, expected_frame_count: int) -> np.ndarray:
        """Write the video at `source_path` to `output_path` at the dataset's size, and return its 3 x 256 histogram."""
        images: Iterable[np.ndarray] = read_video(source_path)[0]
        histogram = np.zeros((3, LEVEL_COUNT), int)
        frame_count = 0
        with open_video_writer(output_path, self._frames_per_s, _VIDEO_OPTIONS) as write_frame:
            for image in images:
                resized_image = cv2.resize(image, (self._image_size_px,) * 2, interpolation=cv2.INTER_AREA)
                write_frame(resized_image)
                histogram += count_channel_levels(resized_image)
                frame_count += 1
        if frame_count != expected_frame_count:
            raise InputError(
                f"{source_path} has {frame_count} frames, but its recording has {expected_frame_count}. "
                "Restore the file, or remove the trial."
            )
        return histogram

    def _describe_column(self, name: str, values: np.ndarray) -> dict[str, Any]:
        return {"dtype": values.dtype.name, "shape": values.shape[1:] or [1], "names": self._element_names.get(name)}

    def _describe_video(self) -> dict[str, Any]:
        size_px = self._image_size_px
        stream = {"height": size_px, "width": size_px, "codec": "h264", "pix_fmt": "yuv420p", "channels": 3}
        info = {f"video.{key}": value for key, value in stream.items()}
        info |= {"video.fps": self._frames_per_s, "is_depth_map": False, "has_audio": False}
        return {
            "dtype": "video",
            "shape": [size_px, size_px, 3],
            "names": ["height", "width", "channels"],
            "info": info,
        }


def _convert_to_arrow(values: np.ndarray) -> pa.Array:
    return pa.array(values) if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def _prefix_keys(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{key}": value for key, value in values.items()}
