"""Copy the grasps of recorded sessions into batches, from which fine-tuning reads them."""

import shutil
from pathlib import Path

from foldline.core.io.files import find_files, find_shards, read_arrays, write_atomically
from foldline.datasets.grasps.batches import FORMAT

# The subdirectory of a trial that holds its grasp files.
TRIAL_GRASPS_DIRECTORY = "grasps"
SESSION_BATCH_PREFIX = "session-"


def import_session_grasps(sessions_directory: Path, station_directory: Path) -> list[Path]:
    """Copy the grasps of each trial below `sessions_directory` into its session's batch in `station_directory`.

    Only grasps of the station that `station_directory` is named after are copied, and each only once. Return the paths
    of the new files.
    """
    new_paths = []
    for directory in find_files(sessions_directory, f"*/*/{TRIAL_GRASPS_DIRECTORY}"):
        batch_directory = station_directory / f"{SESSION_BATCH_PREFIX}{directory.parent.parent.name}"
        for source_path in find_shards(directory):
            path = batch_directory / f"{directory.parent.name}-{source_path.name}"
            if path.exists() or read_arrays(source_path, FORMAT, ["station"])["station"] != station_directory.name:
                continue
            with write_atomically(path) as temporary_path:
                shutil.copyfile(source_path, temporary_path)
            new_paths.append(path)
    return new_paths
