"""Fit the in-air policy's keypoint confidence and thresholds to the ground truth of simulated trials."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit

from foldline.cell.station_config import get_other_side
from foldline.core.errors import SolverError
from foldline.datasets.grasps.ground_truth import find_observed_vertices
from foldline.descriptors.calibration import LogisticCalibrator, find_confidence_threshold
from foldline.garments.garment import Garment
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspCandidates
from foldline.perception.keypoint_confidence import (
    ANY_KEYPOINT,
    KEYPOINT_RADIUS_M,
    MIN_CLOSENESS,
    sample_keypoint_features,
)
from foldline.perception.reachable_cells import ArmView
from foldline.policies.decision import DebugObservation, Decision
from foldline.trials.in_air_criteria import GRASP_TOLERANCE_M, find_viable_pair
from foldline.trials.simulated_environment import SimulatedEnvironment, open_simulated_environment
from foldline.trials.task import Trial

FITTED_KEYPOINTS = ("shoulder", "bottom")


class ViewSample(NamedTuple):
    """This class holds the `features` of `keypoint` at the candidates of one view, and their `affordances`."""

    keypoint: str
    features: np.ndarray
    affordances: np.ndarray
    # Whether each candidate is truly on the keypoint.
    is_on_keypoint: np.ndarray


@dataclass
class PolicySamples:
    """This class holds what the policy estimated in some trials, each estimate with its ground truth."""

    views: list[ViewSample] = field(default_factory=list)
    # A keypoint's probability beside the holding gripper, and whether that holds it.
    held: list[tuple[float, bool]] = field(default_factory=list)
    # The estimated error of a checked pair, and whether the pair is viable.
    pairs: list[tuple[float, bool]] = field(default_factory=list)


def record_policy_samples(trial: Trial, seed: int) -> PolicySamples:
    """Simulate `trial` with `seed`, and return its samples."""
    samples = PolicySamples()
    is_viable = False
    with open_simulated_environment(trial, seed) as environment, suppress(SolverError):

        def handle_decision(decision: Decision) -> None:
            nonlocal is_viable
            debug = decision.debug_observation
            if decision.state == "checking":
                world = environment.world
                is_viable = find_viable_pair(world.cloth.garment, world.grasped_vertices) is not None
            if debug.pair_error_m is not None:
                samples.pairs.append((debug.pair_error_m, is_viable))
            if debug.arm_view is not None:
                _add_view_samples(samples, environment, debug)

        trial.task.create_policy(trial, environment.cell, environment.load_models(), seed).run(handle_decision)
    return samples


def fit_confidence_weights(views: list[ViewSample]) -> dict[str, list[float]]:
    """Return the logistic weights of each keypoint in `views`, and those of any keypoint, fitted to all of them."""
    weights = {ANY_KEYPOINT: _fit_logistic_weights(views)}
    for keypoint in sorted({view.keypoint for view in views}):
        weights[keypoint] = _fit_logistic_weights([view for view in views if view.keypoint == keypoint])
    return weights


def fit_confidence_threshold(views: list[ViewSample], weights: dict[str, list[float]], precision: float) -> float:
    """Return the lowest confidence above which the best candidate of `views` is on its keypoint with `precision`.

    `weights` are the logistic weights of each keypoint.
    """
    confidences = [expit(view.features @ weights[view.keypoint]) * view.affordances for view in views]
    best_confidences = np.array([values.max() for values in confidences])
    is_correct = np.array(
        [view.is_on_keypoint[values.argmax()] for view, values in zip(views, confidences, strict=True)]
    )
    return find_confidence_threshold(best_confidences, is_correct, np.ones(len(views)), precision)


def fit_separating_threshold(samples: list[tuple[float, bool]], is_true_above: bool) -> float:
    """Return the threshold on the values of `samples` that predicts the most of their labels.

    `is_true_above` is whether true labels have the higher values. The median of equally good thresholds is returned.
    """
    values, labels = np.transpose(samples)
    levels = np.unique(values)
    thresholds = (levels[:-1] + levels[1:]) / 2 if len(levels) > 1 else levels
    correct_counts = (((values > thresholds[:, None]) == is_true_above) == labels).sum(1)
    best_thresholds = thresholds[correct_counts == correct_counts.max()]
    return float(best_thresholds[len(best_thresholds) // 2])


def _add_view_samples(samples: PolicySamples, environment: SimulatedEnvironment, debug: DebugObservation) -> None:
    world = environment.world
    view = cast(ArmView, debug.arm_view)
    visible = cast(GraspCandidates, debug.candidates)
    reachable = cast(GraspCandidates, debug.reachable_candidates)
    rows, columns, _ = cast(np.ndarray, reachable.side_grasps).T
    points_m = cast(GarmentObservation, debug.observation).points_m[view.view.point_indices[rows, columns]]
    vertices = find_observed_vertices(world, points_m)
    holding_arm = get_other_side(view.arm)
    held_probabilities = visible.compute_held_probabilities(environment.cell.get_tool_pose(holding_arm)[:3, 3])
    held_vertices = world.grippers[holding_arm].grasped_vertices
    for keypoint in FITTED_KEYPOINTS:
        distances_m = _measure_keypoint_distances_m(world.cloth.garment, keypoint)
        is_held = bool(distances_m[held_vertices].max(initial=0) <= GRASP_TOLERANCE_M)
        samples.held.append((held_probabilities[keypoint], is_held))
        is_scored = reachable.closeness[keypoint] >= MIN_CLOSENESS
        if is_scored.any():
            features = sample_keypoint_features(view, visible, keypoint)[rows, columns]
            is_on_keypoint = distances_m[vertices] <= KEYPOINT_RADIUS_M
            samples.views.append(
                ViewSample(keypoint, features[is_scored], reachable.affordance[is_scored], is_on_keypoint[is_scored])
            )


def _measure_keypoint_distances_m(garment: Garment, keypoint: str) -> np.ndarray:
    """Return the flat-pattern distance of each vertex of `garment` to the nearer of the left and right `keypoint`."""
    points_m = np.array([point_m for name, point_m in garment.pattern.keypoints_m.items() if name.startswith(keypoint)])
    return np.linalg.norm(garment.mesh.flat_m[:, None] - points_m, axis=-1).min(1)


def _fit_logistic_weights(views: list[ViewSample]) -> list[float]:
    features = np.vstack([view.features for view in views])
    labels = np.concatenate([view.is_on_keypoint for view in views]).astype(int)
    # The features of the negative class are zero.
    class_features = np.stack([np.zeros_like(features), features], axis=1)
    calibrator = LogisticCalibrator().fit_weights(class_features, labels, np.ones(len(labels)))
    return [round(weight, 4) for weight in calibrator.weights]
