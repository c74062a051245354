"""Label the hanging shirts that the policy meets in simulated trials, by grasping copies of the simulation."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from foldline.affordance.training import DATA_FORMAT
from foldline.core.errors import SolverError
from foldline.core.io.files import stack_rows, write_arrays
from foldline.core.seeds import make_rng
from foldline.datasets.grasps.affordance_labels import SweptGrasp, label_view, sweep_garment
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspCandidates
from foldline.perception.reachable_cells import ArmView
from foldline.policies.decision import Decision
from foldline.sim.world import World
from foldline.trials.simulated_environment import open_simulated_environment
from foldline.trials.task import Trial

# The sampling weight of a sweep far from every keypoint, where one on a keypoint has 1 more.
_MIN_SWEEP_WEIGHT = 0.1
# Receives the world, a view with its observation and candidates, and the grasps that were tried on copies.
ViewHandler = Callable[[World, ArmView, GarmentObservation, GraspCandidates, list[SweptGrasp]], None]


class _ViewLimitError(Exception):
    """The trial has given enough views."""


def sweep_trial_views(trial: Trial, seed: int, view_count: int, sweep_count: int, handle_view: ViewHandler) -> None:
    """Simulate `trial` with `seed` for up to `view_count` searching views, and call `handle_view` for each.

    The open jaws sweep `sweep_count` times through copies of each view's garment, mostly near the detected keypoints.
    """
    rng = make_rng(trial.split, "sweeps", seed)
    handled_count = 0
    with open_simulated_environment(trial, seed) as environment, suppress(_ViewLimitError, SolverError):
        world = environment.world

        def handle_decision(decision: Decision) -> None:
            nonlocal handled_count
            debug = decision.debug_observation
            if decision.state in trial.task.snapshot_states:
                raise _ViewLimitError
            if debug.arm_view is None or debug.observation is None or debug.candidates is None:
                return
            probabilities = np.max(list(debug.candidates.keypoint_probabilities.values()), axis=0)
            weights = _MIN_SWEEP_WEIGHT + np.nan_to_num(debug.arm_view.view.sample_points(probabilities))
            grasps = list(sweep_garment(world, debug.arm_view, debug.observation.points_m, weights, sweep_count, rng))
            handle_view(world, debug.arm_view, debug.observation, debug.candidates, grasps)
            handled_count += 1
            if handled_count == view_count:
                raise _ViewLimitError

        trial.task.create_policy(trial, environment.cell, environment.load_models(), seed).run(handle_decision)


def make_affordance_labels(trial: Trial, seed: int, view_count: int, sweep_count: int, output_path: Path) -> None:
    """Write the affordance labels of up to `view_count` views of `trial` with `seed` to `output_path`.

    Each view has `sweep_count` sweeps. The archive is empty if the policy lifts no garment.
    """
    rows = []

    def add_row(
        world: World, view: ArmView, observation: GarmentObservation, _: GraspCandidates, grasps: list[SweptGrasp]
    ) -> None:
        rows.append(label_view(world, view, observation.points_m, grasps))

    sweep_trial_views(trial, seed, view_count, sweep_count, add_row)
    write_arrays(output_path, DATA_FORMAT, stack_rows(rows))
