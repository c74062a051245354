"""Export the recordings of trials as a LeRobotDataset, with the features of the Gymnasium environments."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foldline.cell.action_layout import CONTROL_RATE_HZ, JOINT_VECTOR_NAMES, TOOL_POSE_NAMES
from foldline.core.errors import InputError
from foldline.core.io.files import write_atomically
from foldline.core.progress import show_progress
from foldline.datasets.lerobot import LeRobotEpisode, LeRobotWriter
from foldline.trials.record import TrialRecord
from foldline.trials.recording import read_recording
from foldline.trials.task_text import describe_task

_ROBOT_TYPE = "foldline"
_ELEMENT_NAMES = {
    "observation.state": JOINT_VECTOR_NAMES,
    "observation.tool_poses": TOOL_POSE_NAMES,
    "action": JOINT_VECTOR_NAMES,
}
# These fields of a trial's record become columns of the episode table. A missing one is null.
_RECORD_KEYS = (
    "seed", "success", "failure", "station", "simulated", "garment", "garment_file", "policy_class",
    "oracle_perception", "mishap",
)  # fmt: skip


def export_lerobot_dataset(records: Mapping[Path, TrialRecord], output_directory: Path, image_size_px: int) -> int:
    """Write one episode for each trial directory in `records` to `output_directory`, and return the frame count.

    Images are resized to `image_size_px`. Raise InputError, and write nothing, if a recording is damaged or the trials
    have different images.
    """
    ordered_records = sorted(records.items(), key=lambda item: (item[0].parent, item[1]["seed"]))
    episodes = {directory: _read_episode(directory, record) for directory, record in ordered_records}
    first_directory, first_episode = next(iter(episodes.items()))
    for directory, episode in episodes.items():
        if episode.video_paths.keys() != first_episode.video_paths.keys():
            raise InputError(f"{first_directory} and {directory} have different sensors. Export them separately.")
    with write_atomically(output_directory) as partial_directory:
        writer = LeRobotWriter(partial_directory, CONTROL_RATE_HZ, image_size_px, _ELEMENT_NAMES)
        for episode in show_progress(list(episodes.values()), "episodes"):
            writer.add_episode(episode)
        writer.write_metadata(_ROBOT_TYPE)
    return writer.frame_count


def _read_episode(trial_directory: Path, record: TrialRecord) -> LeRobotEpisode:
    recording = read_recording(trial_directory)
    frame_count = len(recording.action)
    is_last_frame = np.arange(frame_count) == frame_count - 1
    is_success = is_last_frame & bool(record["success"])
    columns = {
        "observation.state": recording.state,
        "observation.tool_poses": recording.tool_poses,
        "action": recording.action,
        "next.reward": is_success.astype(np.float32),
        "next.done": is_last_frame,
        "next.success": is_success,
    }
    video_paths = {f"observation.images.{name}": path for name, path in recording.video_paths.items()}
    metadata = {key: record.get(key) for key in _RECORD_KEYS}
    return LeRobotEpisode(describe_task(record), columns, video_paths, metadata)
