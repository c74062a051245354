"""Test that the grasps of sessions become training data."""

import shutil

from foldline.datasets.grasps.batches import list_grasp_files, read_grasps, split_grasps
from foldline.datasets.grasps.session_batches import import_session_grasps
from tests.compatibility.helpers import RELEASED_DIRECTORY


def test_import_copies_each_grasp_of_the_station_once(tmp_path):
    source_path = list_grasp_files(RELEASED_DIRECTORY / "data/batches")[0]

    def add_trial(name):
        directory = tmp_path / "sessions/monday" / name / "grasps"
        directory.mkdir(parents=True)
        shutil.copyfile(source_path, directory / "g0000.npz")

    add_trial("trial-0")
    station_directory = tmp_path / "batches/simulated"
    assert len(import_session_grasps(tmp_path / "sessions", station_directory)) == 1
    add_trial("trial-1")
    assert len(import_session_grasps(tmp_path / "sessions", station_directory)) == 1
    assert import_session_grasps(tmp_path / "sessions", tmp_path / "batches/other") == []
    training_paths, held_out_paths = split_grasps(station_directory)
    assert (len(read_grasps(training_paths)["grasp"]), held_out_paths) == (2, [])
