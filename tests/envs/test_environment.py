"""Test the Gymnasium environments."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import foldline.envs  # noqa: F401
from foldline.api.trial_execution import configure_trial
from foldline.core.errors import InputError, SolverError
from foldline.core.gripper import SIDES
from foldline.envs.benchmark import benchmark_environment
from foldline.sim.world import World
from tests.envs.helpers import NAPKIN_PATH, NAPKIN_PICKS_M, NAPKIN_PLACES_M, start_trials_flat
from tests.helpers import ROOT

FAST_OPTIONS = {"garment": NAPKIN_PATH, "renderer": "fast", "touch": False}


@pytest.fixture
def flat_start(monkeypatch):
    start_trials_flat(monkeypatch)


def make_environment(name="Fold", **options):
    return gymnasium.make(f"foldline/{name}-v0", **FAST_OPTIONS | options)


@pytest.mark.usefixtures("flat_start")
@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized space")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Fold", {"renderer": "rasteriser", "touch": True}),
        pytest.param("Hang", {"control": "tools", "depth": True, "ground_truth": True}, marks=pytest.mark.long),
        pytest.param("Fold", {"control": "pick_and_place"}, marks=pytest.mark.long),
        pytest.param("Hang", {"control": "pick_and_place"}, marks=pytest.mark.long),
    ],
)
def test_check_env_passes(name, options):
    check_env(make_environment(name, **options).unwrapped)


@pytest.mark.long
def test_check_env_passes_with_defaults():
    check_env(gymnasium.make("foldline/Fold-v0").unwrapped)


def test_reset_starts_trial_of_same_seed():
    observation, info = make_environment(garment="shirt", ground_truth=True).reset(seed=0)
    trial = configure_trial(None, None, "fold")
    vertices_m = trial.task.sample_initial_state(trial, 0).vertices_m
    assert observation["ground_truth_points_m"][[0, -1]] == pytest.approx(vertices_m[[0, -1]], abs=1e-6)
    assert (info["ground_truth"], info["is_success"], info["trial_seed"]) == (True, False, 0)


@pytest.mark.usefixtures("flat_start")
def test_default_observation_has_lerobot_keys_and_no_ground_truth():
    environment = gymnasium.make("foldline/Hang-v0", garment=NAPKIN_PATH)
    observation, info = environment.reset(seed=1)
    assert observation.keys() == {"pixels", "agent_pos", "tool_poses"}
    assert observation["pixels"].keys() == {"camera", "touch_left", "touch_right"}
    assert observation["pixels"]["camera"].shape == (128, 128, 3)
    assert not info["ground_truth"]
    next_observation, *_ = environment.step(observation["agent_pos"])
    assert next_observation["agent_pos"] == pytest.approx(observation["agent_pos"], abs=1e-6)


@pytest.mark.usefixtures("flat_start")
@pytest.mark.parametrize("renderer", ["fast", pytest.param("blender", marks=pytest.mark.long)])
def test_renderer_shows_same_scene_as_rasteriser(renderer):
    images = [make_environment(renderer=name).reset(seed=1)[0]["pixels"]["camera"] for name in (renderer, "rasteriser")]
    assert np.corrcoef(images[0].ravel(), images[1].ravel())[0, 1] > 0.8


@pytest.mark.usefixtures("flat_start")
def test_depth_and_camera_locate_table():
    environment = make_environment(depth=True)
    depth_m = environment.reset(seed=1)[0]["depth_m"]
    camera = environment.unwrapped.camera
    column, row = camera.project_points((0.3, -0.1, 0)).round().astype(int)
    assert camera.unproject_depth(depth_m)[row, column] == pytest.approx((0.3, -0.1, 0), abs=0.02)


@pytest.mark.usefixtures("flat_start")
def test_vector_environment_matches_single_environments():
    environments = gymnasium.make_vec("foldline/Fold-v0", 2, "sync", control="tools", **FAST_OPTIONS)
    environments.reset(seed=3)
    actions = np.random.default_rng(0).uniform(-1, 1, (2, 14))
    observations, _, _, _, infos = environments.step(actions)
    environment = make_environment(control="tools")
    environment.reset(seed=4)
    expected_observation, *_ = environment.step(actions[1])
    assert infos["trial_seed"].tolist() == [3, 4]
    assert data_equivalence(observations["pixels"]["camera"][1], expected_observation["pixels"]["camera"], exact=True)
    assert data_equivalence(observations["agent_pos"][1], expected_observation["agent_pos"], exact=True)
    assert not np.array_equal(*observations["pixels"]["camera"])


@pytest.mark.usefixtures("flat_start")
def test_tool_action_moves_one_tool_in_world_frame():
    environment = make_environment(control="tools")
    start_poses = environment.reset(seed=1)[0]["tool_poses"]
    action = np.zeros(14)
    action[8] = -0.2
    for step_action in [action] * 5 + [0 * action] * 2:
        observation, _, _, _, info = environment.step(step_action)
        assert info["rejection"] == ""
    expected_change = np.zeros(18)
    expected_change[10] = -0.05
    assert observation["tool_poses"] - start_poses == pytest.approx(expected_change, abs=1e-3)


@pytest.mark.usefixtures("flat_start")
def test_thirteenth_grasp_attempt_ends_episode():
    environment = make_environment()
    action = environment.reset(seed=1)[0]["agent_pos"]
    terminations = []
    for step_index in range(25):
        action[[6, 13]] = step_index % 2 == 0
        _, _, is_terminated, _, info = environment.step(action)
        terminations.append(is_terminated)
    assert terminations == [False] * 24 + [True]
    assert (info["attempts"], info["failure"], info["is_success"]) == (13, "out of attempts", False)


@pytest.mark.usefixtures("flat_start")
def test_time_limit_of_workspace_truncates_episode(tmp_path):
    station_path = ROOT / "robot_jobs/stations/simulated.yaml"
    (tmp_path / "params.yaml").write_text("policy: {time_limit_s: 0.2}\ngarments: {}\n")
    environment = make_environment(workspace=tmp_path, station=station_path)
    action = environment.reset(seed=1)[0]["agent_pos"]
    assert [environment.step(action)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


@pytest.mark.usefixtures("flat_start")
def test_solver_failure_ends_episode(monkeypatch):
    def raise_solver_error(*_):
        raise SolverError

    environment = make_environment()
    action = environment.reset(seed=1)[0]["agent_pos"]
    monkeypatch.setattr(World, "sleep", raise_solver_error)
    _, reward, is_terminated, _, info = environment.step(action)
    assert (reward, is_terminated, info["failure"]) == (0, True, "the solver diverged")


@pytest.mark.usefixtures("flat_start")
def test_pick_and_place_rejects_unreachable_pick_and_then_folds_napkin():
    environment = make_environment(control="pick_and_place")
    environment.reset(seed=1)
    _, reward, is_terminated, _, info = environment.step(np.array([1, 0.6, 0.6, 0, 0, -1, 0, 0, 0, 0]))
    assert "out of reach" in info["rejection"]
    assert (reward, is_terminated, info["attempts"]) == (0, False, 0)
    action = np.concatenate([(1, *NAPKIN_PICKS_M[side], *NAPKIN_PLACES_M[side]) for side in SIDES])
    _, reward, is_terminated, _, info = environment.step(action)
    assert (reward, is_terminated, info["is_success"], info["attempts"]) == (1, True, True, 1)


@pytest.mark.long
@pytest.mark.usefixtures("flat_start")
def test_pick_and_place_hangs_shirt_by_shoulders():
    environment = make_environment("Hang", control="pick_and_place", garment=ROOT / "robot_jobs/garments/t-shirt.yaml")
    environment.reset(seed=1)
    _, reward, _, _, info = environment.step(np.array([1, -0.17, 0.29, 0, 0, 1, 0.17, 0.29, 0, 0, 1]))
    assert (reward, info["rejection"]) == (1, "")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"control": "tool"}, "control"), ({"renderr": "fast"}, "renderr"), ({"garment": "sock"}, "shirt, trousers")],
)
def test_make_rejects_invalid_option(options, message):
    with pytest.raises(InputError, match=message):
        make_environment(**options)


@pytest.mark.usefixtures("flat_start")
def test_step_rejects_invalid_action():
    with closing(make_environment().unwrapped) as environment:
        environment.reset(seed=1)
        for action in (np.zeros(7), np.full(14, np.nan), "left"):
            with pytest.raises(InputError, match="14 finite numbers"):
                environment.step(action)


@pytest.mark.long
def test_benchmark_measures_processes_and_both_solvers():
    result = benchmark_environment(step_count=12, max_cloth_wall_s=1)
    assert result["real_time_factor"] > 0
    assert result["real_time_factor_two_environments"] > 0
    assert result["cloth_only"]["foldline"]["real_time_factor"] > result["cloth_only"]["mujoco"]["real_time_factor"] > 0
