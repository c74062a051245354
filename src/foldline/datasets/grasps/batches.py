"""Store and read grasp batches: directories with one file for each grasp, and a table of manual labels."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from foldline.affordance.side_view import CENTRE_OFFSET_INDEX, COLUMN_COUNT, ROW_COUNT
from foldline.core.errors import InputError
from foldline.core.gripper import GraspClass
from foldline.core.io.files import Arrays, find_shards, read_arrays, stack_rows, write_arrays, write_table
from foldline.core.io.tables import read_table
from foldline.core.progress import show_progress
from foldline.touch.classifier import TouchClassifier
from foldline.touch.processing import GelCalibration, TactileSequence, decode_tactile_frame
from foldline.touch.visualisation import colourise_depth

FORMAT = "foldline.grasps/2"
# The directory name of the batch that is still being collected.
OPEN_BATCH_NAME = "open"
UNKNOWN_LABEL = -1
LABELS_FILE_NAME = "labels.csv"
# A batch that contains a file of this name is reserved for the gate.
HELD_OUT_MARKER = "held-out"
# The accepted spellings of each label. The first is the canonical one.
_LABEL_SPELLINGS = {
    GraspClass.TOO_LITTLE: ("little", "too little", "0"),
    GraspClass.GOOD: ("good", "1"),
    GraspClass.TOO_MANY_LAYERS: ("layers", "too many", "too many layers", "2"),
}
_LABELS_BY_SPELLING = {spelling: label for label, spellings in _LABEL_SPELLINGS.items() for spelling in spellings}
_SUMMARY_FIELDS = ("depth_m", "cell", "arm", "garment", "sampling", "grasp", "true_grasp")
# The fields that a grasp file may lack, with the values that they then have.
_OPTIONAL_FIELDS = {
    "outline_m": np.full((ROW_COUNT, COLUMN_COUNT), np.nan, np.float16),
    "offset": CENTRE_OFFSET_INDEX,
    "explores": True,
    "seen_error_m": np.nan,
    "true_intended": UNKNOWN_LABEL,
}
# A good grasp fails if the fabric that is seen beside the gripper is further than this from the intended fabric.
_MAX_SEEN_ERROR_M = 0.2
_PREVIEW_HEIGHT_PX = 300
_CAPTION_HEIGHT_PX = 22


class _GraspMetadata(NamedTuple):
    garment: str
    sampling: str
    is_in_held_out_batch: bool


def write_grasp(path: Path, sequence: TactileSequence, photo: np.ndarray | None, fields: Mapping[str, Any]) -> None:
    """Write one grasp to `path`: its tactile `sequence`, the gripper's `photo` if any, and the values in `fields`."""
    sensor_data = {
        "frames": np.frombuffer(b"".join(sequence.frames), np.uint8),
        "frame_ends": np.cumsum([len(frame) for frame in sequence.frames]),
        "gel_calibration": sequence.calibration.model_dump_json(),
        "photo": np.zeros((0, 0, 3), np.uint8) if photo is None else photo,
    }
    write_arrays(path, FORMAT, {**fields, **sensor_data})


def read_tactile_sequence(path: Path) -> TactileSequence:
    """Return the tactile sequence that is stored in the grasp file at `path`."""
    arrays = read_arrays(path, FORMAT, ("frames", "frame_ends", "gel_calibration"))
    frames = [frame.tobytes() for frame in np.split(arrays["frames"], arrays["frame_ends"][:-1])]
    return TactileSequence(frames, GelCalibration.model_validate_json(str(arrays["gel_calibration"])))


def open_batch(station_directory: Path, held_out: bool) -> Path:
    """Create or resume the open batch in `station_directory`, and return its directory.

    `held_out` reserves the batch for the gate. Raise an InputError if an unfinished batch has grasps and the other
    value.
    """
    batch_directory = station_directory / OPEN_BATCH_NAME
    marker_path = batch_directory / HELD_OUT_MARKER
    grasp_count = len(find_shards(batch_directory))
    if grasp_count and marker_path.exists() != held_out:
        purpose = "training" if held_out else "held-out"
        flag_usage = "without" if held_out else "with"
        raise InputError(
            f"{batch_directory} is an unfinished {purpose} batch of {grasp_count} grasps. Finish it first: run the "
            f"command {flag_usage} --held-out, and add '--grasps {grasp_count}' to close it as it is."
        )
    batch_directory.mkdir(exist_ok=True)
    if held_out:
        marker_path.touch()
    else:
        marker_path.unlink(missing_ok=True)
    return batch_directory


def close_batch(batch_directory: Path) -> Path:
    """Rename the open `batch_directory` to a timestamp, and return its new path.

    Each unlabelled grasp gets a preview image and an empty row in the label table.
    """
    for partial_path in batch_directory.glob(".*.partial"):
        partial_path.unlink()
    rows = []
    for path in find_shards(batch_directory):
        if read_arrays(path, FORMAT, ["grasp"])["grasp"] == UNKNOWN_LABEL:
            rows.append({"grasp": path.stem, "label": ""})
            path.with_suffix(".jpg").write_bytes(render_grasp_preview(path))
    if rows and not (batch_directory / LABELS_FILE_NAME).exists():
        write_table(batch_directory / LABELS_FILE_NAME, pd.DataFrame(rows))
    timestamp = f"{datetime.now():%Y%m%d-%H%M%S}"
    closed_directory = batch_directory.with_name(timestamp)
    suffix = 0
    while closed_directory.exists():
        suffix += 1
        closed_directory = batch_directory.with_name(f"{timestamp}-{suffix}")
    return batch_directory.rename(closed_directory)


def count_batch_grasps(batch_directory: Path) -> dict[str, int]:
    """Return the counts of grasps, of garments and of grasps in each class in `batch_directory`."""
    columns = stack_rows([read_arrays(path, FORMAT, ("grasp", "garment")) for path in find_shards(batch_directory)])
    class_counts = {label.name.lower(): int((columns["grasp"] == label).sum()) for label in GraspClass}
    return {"grasps": len(columns["grasp"]), "garments": len(set(columns["garment"])), **class_counts}


def list_grasp_files(directory: Path) -> list[Path]:
    """Return the paths of the grasp files in the closed batches below `directory`."""
    return [path for path in find_shards(directory) if OPEN_BATCH_NAME not in path.relative_to(directory).parts]


def list_closed_batches(directory: Path) -> list[Path]:
    """Return the directories of the closed batches below `directory`, in sorted order."""
    return sorted({path.parent for path in list_grasp_files(directory)})


def read_held_out_flags(directory: Path) -> dict[str, bool]:
    """Return whether each garment of the closed batches below `directory` is held out, keyed by its name."""
    return _assign_held_out_flags(_read_metadata(directory))


def split_grasps(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the training files and the uniformly sampled evaluation files below `directory`.

    The two lists have no garment and no batch in common.
    """
    metadata_by_path = _read_metadata(directory)
    held_out_flags = _assign_held_out_flags(metadata_by_path)
    training_paths = []
    evaluation_paths = []
    for path, metadata in metadata_by_path.items():
        is_held_out_garment = held_out_flags[metadata.garment]
        if not metadata.is_in_held_out_batch and not is_held_out_garment:
            training_paths.append(path)
        elif metadata.is_in_held_out_batch and is_held_out_garment and metadata.sampling == "uniform":
            evaluation_paths.append(path)
    return training_paths, evaluation_paths


def read_grasps(paths: Sequence[Path], classifier: TouchClassifier | None = None) -> Arrays:
    """Return the labelled grasps among the files at `paths`, as one array for each field.

    A manual label overrides the prediction of `classifier`, which overrides the label stored at collection. The field
    "success" is true for a good grasp, unless other fabric than the intended one was seen beside the gripper.
    """
    rows = []
    for path, label in _iterate_manual_labels(paths, "labelling by touch" if classifier else None):
        row = read_arrays(path, FORMAT, _SUMMARY_FIELDS, _OPTIONAL_FIELDS)
        if label is None and classifier is not None:
            label = classifier.classify_grasps(row["arm"].item(), read_tactile_sequence(path).compute_depth_mm()[None])[
                0
            ]
        final_label = row["grasp"] if label is None else label
        if final_label != UNKNOWN_LABEL:
            is_success = final_label == GraspClass.GOOD and not row["seen_error_m"] > _MAX_SEEN_ERROR_M
            rows.append(row | {"grasp": np.array(final_label, int), "success": np.array(is_success)})
    return stack_rows(rows)


def read_tactile_samples(paths: Sequence[Path]) -> Arrays:
    """Return the manually labelled grasps among `paths` as columns of tactile depth, label, arm and garment."""
    rows = [
        read_arrays(path, FORMAT, ("arm", "garment"))
        | {"touch_mm": read_tactile_sequence(path).compute_depth_mm(), "grasp": int(label)}
        for path, label in _iterate_manual_labels(paths, None)
        if label is not None
    ]
    return stack_rows(rows)


def read_labels(path: Path) -> dict[str, GraspClass]:
    """Return the labels in the table at `path`, keyed by grasp name. Rows with an empty label are skipped."""
    labels: dict[str, GraspClass] = {}
    for location, row in read_table(path, ["grasp", "label"]):
        name = _get_grasp_name(row)
        spelling = " ".join(row["label"].lower().replace("_", " ").split())
        if not spelling:
            continue
        label = _LABELS_BY_SPELLING.get(spelling)
        if label is None:
            raise InputError(
                f"{location}: '{row['label']}' is not a valid label. Use little, good or layers, or leave it empty."
            )
        if not path.with_name(f"{name}.npz").exists():
            raise InputError(f"{location}: this batch has no grasp '{row['grasp']}'. Correct or remove the row.")
        if labels.setdefault(name, label) != label:
            raise InputError(f"{location}: '{name}' already has another label. Remove one of its rows.")
    return labels


def write_label(path: Path, label: str) -> None:
    """Set `label` for the grasp file at `path` in its batch's label table, preserving the other rows and columns."""
    table_path = path.with_name(LABELS_FILE_NAME)
    rows = [row for _, row in read_table(table_path, ["grasp", "label"])] if table_path.exists() else []
    matching_rows = [row for row in rows if _get_grasp_name(row) == path.stem]
    for row in matching_rows:
        row["label"] = label
    if not matching_rows:
        rows.append({"grasp": path.stem, "label": label})
    write_table(table_path, pd.DataFrame(rows))


def format_label(label: int | None) -> str:
    """Return the canonical spelling of `label`, or an empty string if it is None or unknown."""
    if label is None or label == UNKNOWN_LABEL:
        return ""
    return _LABEL_SPELLINGS[GraspClass(label)][0]


def render_grasp_preview(path: Path) -> bytes:
    """Return a JPEG of the grasp at `path`: the gripper's photo if any, the last tactile frame and its depth."""
    sequence = read_tactile_sequence(path)
    arrays = read_arrays(path, FORMAT, ("garment", "photo"))
    frame = sequence.calibration.unwarp(decode_tactile_frame(sequence.frames[-1]))
    depth_image = colourise_depth(sequence.compute_depth_mm()[-1], frame.shape[1::-1])
    image = np.hstack([_resize_preview_tile(tile) for tile in (arrays["photo"], frame, depth_image) if tile.size])
    # Darken the strip behind the caption.
    image[:_CAPTION_HEIGHT_PX] //= 3
    caption = f"{path.stem}: {arrays['garment']}"
    cv2.putText(image, caption, (5, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()


def _resize_preview_tile(tile: np.ndarray) -> np.ndarray:
    height_px, width_px = tile.shape[:2]
    return cv2.resize(tile, (_PREVIEW_HEIGHT_PX * width_px // height_px, _PREVIEW_HEIGHT_PX))


def _get_grasp_name(row: Mapping[str, str]) -> str:
    return Path(row["grasp"].lower()).stem


def _read_metadata(directory: Path) -> dict[Path, _GraspMetadata]:
    metadata_by_path = {}
    for path in list_grasp_files(directory):
        arrays = read_arrays(path, FORMAT, ("garment", "sampling"))
        is_held_out = path.with_name(HELD_OUT_MARKER).exists()
        metadata_by_path[path] = _GraspMetadata(str(arrays["garment"]), str(arrays["sampling"]), is_held_out)
    return metadata_by_path


def _assign_held_out_flags(metadata_by_path: Mapping[Path, _GraspMetadata]) -> dict[str, bool]:
    """Return whether each garment in `metadata_by_path` is held out, keyed by its name.

    A garment's first batch determines its flag, so that a training garment is never held out later.
    """
    held_out_flags: dict[str, bool] = {}
    for metadata in metadata_by_path.values():
        held_out_flags.setdefault(metadata.garment, metadata.is_in_held_out_batch)
    return held_out_flags


def _iterate_manual_labels(
    paths: Sequence[Path], progress_title: str | None
) -> Iterator[tuple[Path, GraspClass | None]]:
    """Yield each of `paths` with its manual label or None. With `progress_title`, show a progress bar of that title."""
    table_paths = {path.with_name(LABELS_FILE_NAME) for path in paths}
    labels_by_batch = {table_path.parent: read_labels(table_path) for table_path in table_paths if table_path.exists()}
    tracked_paths = show_progress(paths, progress_title) if progress_title and paths else paths
    for path in tracked_paths:
        yield path, labels_by_batch.get(path.parent, {}).get(path.stem)
