"""This module provides paths and station files that tests of several packages share."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]


def write_rehearsal_station(directory, replacements):
    """Copy the rehearsal station and its calibration into `directory`, and return the path of the station file.

    In that file, each key of `replacements` is replaced with its value.
    """
    shutil.copytree(ROOT / "robot_jobs", directory, dirs_exist_ok=True)
    path = directory / "stations/rehearsal.yaml"
    for old, new in replacements.items():
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    return path
