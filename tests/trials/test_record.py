"""Test the record that a trial writes, and its replay and labels."""

import av
import numpy as np
import pytest

from foldline import api
from foldline.core.errors import InputError
from foldline.learning.registry import MODEL_NAMES, get_shipped_bundle
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.settings import PolicySettings
from foldline.trials.in_air_task import InAirTask
from foldline.trials.record import count_successes_by_model, label_trial, read_trial
from foldline.trials.simulated_environment import run_simulated_trial
from foldline.trials.task import Trial


@pytest.fixture(scope="module")
def sessions_directory(tmp_path_factory, station):
    """Return a directory with one short hanging trial, in which the shirt is made to fall."""
    directory = tmp_path_factory.mktemp("sessions")
    settings = PolicySettings(time_limit_s=35, keypoint_threshold=1.0)
    bundles = {model: get_shipped_bundle(model) for model in MODEL_NAMES}
    trial = Trial(station, bundles, settings, InAirTask(make_goal("hang")), injected_fault="drop")
    run_simulated_trial(trial, 0, directory / "monday/trial-0")
    return directory


def test_policy_picks_up_a_dropped_shirt_again(sessions_directory):
    record = read_trial(sessions_directory / "monday/trial-0")
    states = [decision["state"] for decision in record["decisions"]]
    assert record["mishap"] == "drop"
    assert "picking" in states[states.index("turning") :]
    assert len(record["grasps"]) == record["attempts"] >= 2


def test_record_has_one_close_command_for_each_attempt(sessions_directory):
    record = read_trial(sessions_directory / "monday/trial-0")
    closing_arms = [action["arm"] for action in record["actions"] if action["type"] == "close"]
    assert closing_arms == [grasp["arm"] for grasp in record["grasps"]]


def test_replay_writes_a_video_and_a_rerun_file(sessions_directory, tmp_path):
    decisions = read_trial(sessions_directory / "monday/trial-0")["decisions"]
    with av.open(api.replay(sessions_directory / "monday", tmp_path / "run.mp4")["file"]) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert len(frames) > len(decisions)
    tiles = [tile for row in np.vsplit(frames[3], 2) for tile in np.hsplit(row, 2)]
    assert all(tile.std() > 5 for tile in tiles)
    api.replay(sessions_directory / "monday/trial-0", tmp_path / "run.rrd")
    image_bytes = sum(path.stat().st_size for path in sessions_directory.rglob("*.jpg"))
    assert (tmp_path / "run.rrd").stat().st_size > image_bytes / 2
    with pytest.raises(InputError, match="holds no trial"):
        api.replay(tmp_path)


def test_operator_label_counts_for_the_models_of_its_trial(sessions_directory):
    label_trial(sessions_directory / "monday/trial-0", True, True)
    counts = count_successes_by_model(sessions_directory, "simulated")
    assert list(counts.values()) == 3 * [{"hang": {"judged": 1, "successes": 1}}]
    assert not count_successes_by_model(sessions_directory, "other")
