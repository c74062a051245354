"""Test the recording of trials, their export as a LeRobotDataset, and their replay in the environment."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import foldline.envs  # noqa: F401
from foldline import api
from foldline.cli.main import app
from foldline.core.errors import InputError
from foldline.core.io.files import read_arrays, read_json
from foldline.core.io.videos import read_video
from foldline.policies.custom import Policy
from foldline.trials import simulated_recording
from foldline.trials.record import FINAL_STATE_FORMAT, label_trial, read_trial
from foldline.trials.recording import read_recording
from tests.envs.helpers import NAPKIN_PATH, FoldNapkin, start_trials_flat
from tests.helpers import write_rehearsal_station

SEED = 1


class RaiseAndClose(Policy):
    def run(self):
        pose = self.cell.get_tool_pose("left")
        pose[2, 3] += 0.1
        self.cell.move_tools({"left": [pose]})
        self.cell.start_closing("left")
        self.cell.wait_for_motion()
        self.cell.clock.sleep(0.3)


@pytest.fixture(scope="module")
def session_directory(tmp_path_factory):
    """Record one successful fold with the fast renderer, and copy it as a second, unlabelled trial."""
    directory = tmp_path_factory.mktemp("session")
    camera_class = simulated_recording.SimulatedObservationCamera
    with pytest.MonkeyPatch.context() as monkeypatch:
        start_trials_flat(monkeypatch)
        monkeypatch.setattr(
            simulated_recording,
            camera_class.__name__,
            lambda world, size_px, _, rng: camera_class(world, size_px, "fast", rng),
        )
        api.fold(seed=SEED, out=directory, video=False, garment=NAPKIN_PATH, policy=FoldNapkin, record=True)
    label_trial(shutil.copytree(directory / "trial-1", directory / "trial-1-2"), None, None)
    return directory


@pytest.fixture(scope="module")
def dataset_directory(session_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    arguments = ["dataset", "lerobot", str(session_directory), "--out", str(directory), "--json"]
    result = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert (result["episodes"], result["skipped"]) == (2, 0)
    return directory


def replay_first_episode(dataset_directory, **options):
    """Yield each row of the first episode, the observation before its action, and the observation and info after it."""
    episode = pd.read_parquet(dataset_directory / "meta/episodes").iloc[0]
    environment = gymnasium.make("foldline/Fold-v0", renderer="fast", touch=False, ground_truth=True, **options)
    observation, _ = environment.reset(seed=int(episode["seed"]))
    for _, row in pd.read_parquet(dataset_directory / "data/chunk-000/file-000.parquet").iterrows():
        next_observation, _, _, _, info = environment.step(row["action"])
        yield row, observation, next_observation, info
        observation = next_observation


def test_recording_has_fixed_rate_and_measured_grasps(session_directory):
    record = read_trial(session_directory / "trial-1")
    assert (record["success"], record["viable"], record["attempts"]) == (True, True, 1)
    recording = read_recording(session_directory / "trial-1")
    assert np.diff(recording.time_s) == pytest.approx(0.1)
    assert recording.video_paths.keys() == {"camera", "touch_left", "touch_right"}
    assert np.abs(np.diff(recording.action[:, 6])).sum() == 2
    assert ((recording.state[:, 6] > 0) & (recording.state[:, 6] < 1)).any()
    touch_images = np.array(list(read_video(recording.video_paths["touch_left"])[0]), float)
    changes = np.abs(touch_images - touch_images[0]).mean(axis=(1, 2, 3))
    is_closed = recording.state[:, 6] == 1
    assert np.median(changes[is_closed]) > 1.5 * np.median(changes[~is_closed])


def test_dataset_metadata_matches_its_files(dataset_directory):
    info = read_json(dataset_directory / "meta/info.json")
    statistics = read_json(dataset_directory / "meta/stats.json")
    frames = pd.read_parquet(dataset_directory / "data")
    episodes = pd.read_parquet(dataset_directory / "meta/episodes")
    assert frames["index"].tolist() == list(range(info["total_frames"]))
    assert episodes["dataset_to_index"].tolist() == episodes["length"].cumsum().tolist()
    assert episodes["success"].tolist() == [True, None]
    assert frames.index[frames["next.success"]].tolist() == [episodes["length"][0] - 1]
    assert pd.read_parquet(dataset_directory / "meta/tasks.parquet").index.tolist() == ["Fold the garment in half."]
    assert statistics.keys() == info["features"].keys()
    assert statistics["action"]["std"] == pytest.approx(np.stack(frames["action"]).std(0), abs=1e-4)
    key = "observation.images.camera"
    video_path = dataset_directory / info["video_path"].format(video_key=key, chunk_index=0, file_index=1)
    images = np.array(list(read_video(video_path)[0]))
    assert images.shape == (episodes["length"][1], *info["features"][key]["shape"])
    assert np.ravel(statistics[key]["mean"]) == pytest.approx(images.mean(axis=(0, 1, 2)) / 255, abs=0.02)


def test_replay_reproduces_states_cloth_and_success(session_directory, dataset_directory, monkeypatch):
    start_trials_flat(monkeypatch)
    steps = list(replay_first_episode(dataset_directory, garment=NAPKIN_PATH))
    for row, observation, _, info in steps:
        assert np.array_equal(observation["agent_pos"], row["observation.state"])
        assert info["rejection"] == ""
    successes = [info["is_success"] for *_, info in steps]
    release_index = max(index for index, (row, *_) in enumerate(steps) if row["action"][6])
    assert successes[-1]
    assert not any(successes[: release_index + 15])
    expected_m = read_arrays(session_directory / "trial-1/final.npz", FINAL_STATE_FORMAT)["vertices"]
    assert steps[-1][2]["ground_truth_points_m"][[0, -1]] == pytest.approx(expected_m[[0, -1]], abs=1e-4)


def test_export_selects_successes_and_image_size(session_directory, tmp_path):
    result = api.export_lerobot(session_directory, tmp_path / "dataset", image_size_px=32, only_successes=True)
    assert (result["episodes"], result["skipped"]) == (1, 1)
    features = read_json(tmp_path / "dataset/meta/info.json")["features"]
    assert features["observation.images.touch_left"]["shape"] == [32, 32, 3]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("trial.json", None, "holds no trial"),
        ("trial.json", b"{", "Cannot read"),
        ("recording/states.npz", None, "again with --record"),
        ("recording/states.npz", b"PK", "is damaged"),
        ("recording/camera.mp4", b"", "Cannot read the video"),
    ],
)
def test_export_rejects_damaged_trial_and_writes_nothing(session_directory, tmp_path, file_name, content, message):
    trial_directory = shutil.copytree(session_directory / "trial-1", tmp_path / "trial")
    (trial_directory / file_name).unlink()
    if content is not None:
        (trial_directory / file_name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        api.export_lerobot(trial_directory, tmp_path / "dataset")
    assert list(tmp_path.iterdir()) == [trial_directory]


def test_export_rejects_used_output_directory(session_directory):
    with pytest.raises(InputError, match="not an empty"):
        api.export_lerobot(session_directory, session_directory)


@pytest.mark.long
@pytest.mark.realtime
def test_rehearsal_is_recorded_and_exported(tmp_path):
    station_path = write_rehearsal_station(tmp_path / "cell", {})
    api.fold(station_path, out=tmp_path / "session", policy=RaiseAndClose, record=True)
    record = read_trial(tmp_path / "session/trial-0")
    assert (record["attempts"], record["decisions"][-1]["reason"]) == (1, "finished")
    recording = read_recording(tmp_path / "session/trial-0")
    assert np.diff(recording.time_s).mean() == pytest.approx(0.1, abs=0.01)
    assert np.ptp(recording.tool_poses[:, 2]) == pytest.approx(0.1, abs=0.005)
    assert recording.action[:-2, :6] == pytest.approx((recording.state[1:-1, :6] + recording.state[2:, :6]) / 2)
    assert recording.action[:, 6].argmax() < recording.state[:, 6].argmax()
    assert recording.state[:, 6].max() > 0.9
    assert api.export_lerobot(tmp_path / "session", tmp_path / "dataset")["frames"] == len(recording.time_s)


@pytest.mark.long
def test_replay_reproduces_trial_of_shipped_policy(tmp_path):
    (summary,) = api.fold(out=tmp_path / "session", video=False, record=True)["trials"]
    api.export_lerobot(tmp_path / "session", tmp_path / "dataset")
    *_, (_, _, observation, info) = replay_first_episode(tmp_path / "dataset", enforce_limits=False)
    expected_m = read_arrays(Path(summary["folder"], "final.npz"), FINAL_STATE_FORMAT)["vertices"]
    assert observation["ground_truth_points_m"][[0, -1]] == pytest.approx(expected_m[[0, -1]], abs=1e-3)
    assert (info["is_success"], info["used_table"]) == (summary["success"], summary["used_table"])


@pytest.mark.long
@pytest.mark.skipif("FOLDLINE_LEROBOT_PYTHON" not in os.environ, reason="FOLDLINE_LEROBOT_PYTHON is not set")
def test_lerobot_trains_on_dataset(dataset_directory, tmp_path):
    options = {
        "dataset.repo_id": "local/folds",
        "dataset.root": dataset_directory,
        "dataset.video_backend": "pyav",
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "policy.pretrained_backbone_weights": "null",
        "policy.dim_model": 64,
        "policy.dim_feedforward": 64,
        "policy.chunk_size": 10,
        "policy.n_action_steps": 10,
        "steps": 3,
        "batch_size": 2,
        "num_workers": 0,
        "log_freq": 1,
        "output_dir": tmp_path / "training",
    }
    command = [os.environ["FOLDLINE_LEROBOT_PYTHON"], "-m", "lerobot.scripts.lerobot_train"]
    command += [f"--{name}={value}" for name, value in options.items()]
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert "loss:nan" not in result.stdout + result.stderr
    config = read_json(tmp_path / "training/checkpoints/last/pretrained_model/config.json")
    assert config["input_features"]["observation.images.touch_left"]["shape"] == [3, 128, 128]
    assert config["output_features"]["action"]["shape"] == [14]
