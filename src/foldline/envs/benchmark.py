"""Measure the environment's speed relative to real time, beside MuJoCo's flex cloth on the same mesh."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import cv2
import mujoco
import numpy as np
from gymnasium.vector import AsyncVectorEnv
from threadpoolctl import threadpool_limits

from foldline.cell.action_layout import CONTROL_PERIOD_S
from foldline.cell.station_config import get_outward_sign
from foldline.cloth.simulation import FRAME_S, laid_flat
from foldline.cloth.solver import Cloth
from foldline.core.errors import FoldlineError
from foldline.core.gripper import SIDES
from foldline.core.process.context import hide_main_module
from foldline.envs.continuous_control import MAX_TRANSLATION_M
from foldline.envs.environment import GarmentEnv
from foldline.envs.mujoco_cloth import build_flex_model
from foldline.envs.options import EnvOptions
from foldline.garments.garment import Garment

_SEED = 0
_IMAGE_OPTIONS: dict[str, Any] = {"renderer": "fast", "image_size_px": 128, "touch": False}
_GRASP_HEIGHT_M = 0.03
_APPROACH_STEP_COUNT = 20
_CLOSING_STEP_COUNT = 6
_SWING_HEIGHT_M = 0.6
_SWING_AMPLITUDE_M = 0.15
_SWING_PERIOD_S = 4.0
_MIN_LIFTED_HEIGHT_M = 0.3
# The fraction of the position error that the scripted tool covers in one step.
_POSITION_GAIN = 0.4
_DROP_HEIGHT_M = 1.2
_CLOTH_DURATION_S = 2.0


def benchmark_environment(
    step_count: int = 100, max_cloth_wall_s: float = 60.0, garment: str = "shirt"
) -> dict[str, Any]:
    """Return real-time factors, which are simulated seconds per second, with the garment type or file `garment`.

    An environment lifts and swings the garment for `step_count` timed steps, so its cloth is never at rest. It runs
    alone, and then in two processes. Each cloth solver alone then drops the flat mesh from one fixed vertex, for 2
    simulated seconds or until `max_cloth_wall_s` has passed.
    """
    setup_actions, timed_actions = _script_actions(garment, step_count)
    measure_factor = partial(_measure_environment_factor, garment, setup_actions, timed_actions)
    single_factor = measure_factor(1)
    pair_factor = measure_factor(2)
    trial = EnvOptions(task="fold", garment=garment).make_trial()
    simulated_garment = trial.task.sample_initial_state(trial, _SEED).garment
    return {
        "vertices": len(simulated_garment.mesh.flat_m),
        "real_time_factor": single_factor,
        "real_time_factor_two_environments": pair_factor,
        "two_environment_speedup": pair_factor / single_factor,
        "cloth_only": _measure_cloth_solvers(simulated_garment, max_cloth_wall_s),
    }


def _create_environment(garment: str, ground_truth: bool = False) -> GarmentEnv:
    return GarmentEnv(task="fold", control="tools", garment=garment, ground_truth=ground_truth, **_IMAGE_OPTIONS)


def _create_single_thread_environment(garment: str) -> GarmentEnv:
    threadpool_limits(1)
    cv2.setNumThreads(1)
    return _create_environment(garment)


def _script_actions(garment: str, step_count: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the actions that grasp `garment`, and the `step_count` actions that then lift and swing it."""
    with closing(_create_environment(garment, ground_truth=True)) as environment:
        observation, _ = environment.reset(seed=_SEED)
        points_m = observation["ground_truth_points_m"]
        grasp_m = np.append(points_m[np.linalg.norm(points_m - points_m.mean(0), axis=1).argmin(), :2], _GRASP_HEIGHT_M)
        arm_index = int(grasp_m[0] > 0)
        phases_rad = 2 * np.pi * CONTROL_PERIOD_S / _SWING_PERIOD_S * np.arange(step_count)
        swing_x_m = get_outward_sign(SIDES[arm_index]) * _SWING_AMPLITUDE_M
        targets_m = [grasp_m] * (_APPROACH_STEP_COUNT + _CLOSING_STEP_COUNT)
        targets_m += [np.array([swing_x_m, y_m, _SWING_HEIGHT_M]) for y_m in _SWING_AMPLITUDE_M * np.sin(phases_rad)]
        actions = []
        for step_index, target_m in enumerate(targets_m):
            error_m = target_m - observation["tool_poses"].reshape(len(SIDES), -1)[arm_index, :3]
            action = np.zeros((len(SIDES), 7), np.float32)
            action[arm_index, :3] = (
                _POSITION_GAIN * error_m / max(MAX_TRANSLATION_M, _POSITION_GAIN * np.linalg.norm(error_m))
            )
            action[arm_index, 6] = step_index >= _APPROACH_STEP_COUNT
            actions.append(action.ravel())
            observation, *_ = environment.step(action.ravel())
    if observation["ground_truth_points_m"][:, 2].max() < _MIN_LIFTED_HEIGHT_M:
        raise FoldlineError("The benchmark's scripted grasp did not lift the garment, so its timing would be invalid.")
    return actions[:-step_count], actions[-step_count:]


def _measure_environment_factor(
    garment: str, setup_actions: Sequence[np.ndarray], timed_actions: Sequence[np.ndarray], environment_count: int
) -> float:
    """Return the summed real-time factor of `environment_count` processes on `timed_actions`, after `setup_actions`."""
    factories = [partial(_create_single_thread_environment, garment)] * environment_count
    with hide_main_module():
        environments = AsyncVectorEnv(factories, context="spawn")
    with closing(environments):
        environments.reset(seed=[_SEED] * environment_count)
        for action in setup_actions:
            environments.step(np.tile(action, (environment_count, 1)))
        start_s = time.perf_counter()
        for action in timed_actions:
            environments.step(np.tile(action, (environment_count, 1)))
        return environment_count * len(timed_actions) * CONTROL_PERIOD_S / (time.perf_counter() - start_s)


def _measure_cloth_solvers(garment: Garment, max_wall_s: float) -> dict[str, dict[str, float]]:
    vertices_m = np.add(laid_flat(garment), (0, 0, _DROP_HEIGHT_M))
    pinned_vertex = int(vertices_m[:, 0].argmin())
    cloth = Cloth(garment, vertices_m)
    cloth.attach_vertices([pinned_vertex])
    model = build_flex_model(garment, vertices_m, pinned_vertex)
    state = mujoco.MjData(model)
    results = {
        "foldline": _measure_solver(cloth.step, FRAME_S, max_wall_s),
        "mujoco": _measure_solver(partial(mujoco.mj_step, model, state), model.opt.timestep, max_wall_s),
    }
    if any(warning.number for warning in state.warning):
        raise FoldlineError("MuJoCo's simulation diverged or ran out of memory, so its timing would be invalid.")
    return results


def _measure_solver(step: Callable[[], object], step_duration_s: float, max_wall_s: float) -> dict[str, float]:
    """Return the real-time factor of `step`, which simulates `step_duration_s`, timed for up to `max_wall_s`."""
    step()
    start_s = time.perf_counter()
    simulated_s = 0.0
    wall_s = 0.0
    while simulated_s < _CLOTH_DURATION_S and wall_s < max_wall_s:
        step()
        simulated_s += step_duration_s
        wall_s = time.perf_counter() - start_s
    return {"real_time_factor": simulated_s / wall_s, "simulated_s": simulated_s}
