"""Track a workspace's grasp batches, photos, videos and plans with DVC and git."""

from pathlib import Path

from foldline.cell.station_config import Station
from foldline.core.io.files import find_files, find_shards
from foldline.datasets.grasps.batches import (
    HELD_OUT_MARKER,
    OPEN_BATCH_NAME,
    close_batch,
    list_closed_batches,
    list_grasp_files,
)
from foldline.datasets.grasps.session_batches import SESSION_BATCH_PREFIX, import_session_grasps
from foldline.workspace.repository import commit_files, get_state_path, lock_repository, track_with_dvc

_BATCHES_DIRECTORY = Path("data/batches")


def commit_data(workspace: Path) -> None:
    """Track the closed batches, photos and videos of `workspace` with DVC, and commit their pointers and the plans."""
    with lock_repository(workspace):
        station_directories = find_files(workspace / _BATCHES_DIRECTORY, "*")
        paths = [batch for directory in station_directories for batch in list_closed_batches(directory)]
        paths += find_files(workspace, "data/photos/*") + find_files(workspace, "data/videos/*")
        track_with_dvc(workspace, [path for path in paths if path.suffix != ".dvc"])
        commit_files(workspace, "Add data", ["data/**/*.dvc"])
        commit_plans(workspace)


def commit_plans(workspace: Path) -> bool:
    """Commit the plan files in plans/ of `workspace`, and return whether any had changed."""
    with lock_repository(workspace):
        return commit_files(workspace, "Save plans", ["plans/**/*.json"])


def add_session_grasps(workspace: Path, station_name: str) -> int:
    """Copy the new grasps of the sessions of `station_name` in `workspace` into its batches, and return their count."""
    with lock_repository(workspace):
        return len(import_session_grasps(workspace / "sessions", workspace / _BATCHES_DIRECTORY / station_name))


def close_open_batch(workspace: Path, station_name: str) -> None:
    """Close the open batch of the station `station_name` in `workspace`, if it contains any grasps."""
    batch_directory = workspace / _BATCHES_DIRECTORY / station_name / OPEN_BATCH_NAME
    if find_shards(batch_directory):
        with lock_repository(workspace):
            close_batch(batch_directory)


def is_next_batch_held_out(workspace: Path, station: Station, held_out_interval: int) -> bool:
    """Return whether the next batch of `station` in `workspace` is reserved for the gate.

    On a real station, every `held_out_interval`-th batch is reserved, and 0 reserves none. An open batch that already
    has grasps is reserved only if it was opened as held out.
    """
    station_directory = workspace / _BATCHES_DIRECTORY / station.name
    if find_shards(station_directory / OPEN_BATCH_NAME):
        return (station_directory / OPEN_BATCH_NAME / HELD_OUT_MARKER).exists()
    batches = list_closed_batches(station_directory)
    batch_count = sum(not batch.name.startswith(SESSION_BATCH_PREFIX) for batch in batches) + 1
    return station.kind == "real" and held_out_interval > 0 and batch_count % held_out_interval == 0


def count_new_grasps(workspace: Path, station_name: str) -> int:
    """Return the number of grasps of `station_name` in `workspace` that the last completed retraining did not use."""
    record_path = _get_retraining_record_path(workspace, station_name)
    used_names = record_path.read_text().splitlines() if record_path.exists() else []
    return len(_list_grasp_names(workspace, station_name).difference(used_names))


def record_retraining(workspace: Path, station_name: str) -> None:
    """Record in `workspace` that a completed retraining has used all current grasps of the station `station_name`."""
    grasp_names = _list_grasp_names(workspace, station_name)
    _get_retraining_record_path(workspace, station_name).write_text("\n".join(grasp_names))


def _get_retraining_record_path(workspace: Path, station_name: str) -> Path:
    return get_state_path(workspace, f"retrained-{station_name}")


def _list_grasp_names(workspace: Path, station_name: str) -> set[str]:
    return {
        f"{path.parent.name}/{path.name}" for path in list_grasp_files(workspace / _BATCHES_DIRECTORY / station_name)
    }
