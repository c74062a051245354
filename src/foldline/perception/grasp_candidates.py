"""Compute grasp candidates on an observed garment, with their keypoint probabilities and affordances."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.side_view import apply_depth_offset_m
from foldline.cell.station_config import get_outward_sign
from foldline.core.geometry.crops import Crop
from foldline.core.gripper import Side
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.template_grid import TARGET_RADIUS_M
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.reachable_cells import ArmView


@dataclass(frozen=True)
class GraspCandidateTuning:
    """These settings define the radii and point counts for scoring and tracking grasp candidates."""

    # Points within this height of the lowest one count as lowest.
    lowest_band_m: float = 0.04
    # The number of points nearest to a gripper that represent the fabric in it.
    held_point_count: int = 60
    # A gripper with no fabric within this distance is empty.
    max_held_distance_m: float = 0.08
    # The standard deviation of the Gaussian that defines closeness to a keypoint.
    closeness_sigma_m: float = 0.04
    # Half the height of the horizontal slice in which a target is tracked.
    tracking_half_height_m: float = 0.008
    # The largest displacement of a tracked target along each axis.
    max_tracking_distance_m: float = 0.06
    # With fewer points in the slice, the target is lost.
    min_tracking_point_count: int = 3
    # The number of outermost points in the slice that define the outline.
    outline_point_count: int = 10


_TUNING = GraspCandidateTuning()


@dataclass(frozen=True)
class GraspTarget:
    """This class holds a point to grasp, and the reason for which it was chosen."""

    point_m: np.ndarray
    reason: str
    # The keypoint that the point is estimated to be.
    keypoint: str | None = None
    # For a fallback target, the keypoint that was not found in a complete revolution.
    instead_of: str | None = None
    # For a side grasp, its row and column in the side view, and its offset index.
    side_grasp: np.ndarray | None = None


@dataclass(frozen=True)
class GraspCandidates:
    """This class holds N points on the garment, with per-point scores."""

    points_m: np.ndarray
    # The probability of being each keypoint.
    keypoint_probabilities: dict[str, np.ndarray]
    # For each keypoint, from 1 on the keypoint to nearly 0 at the target radius.
    closeness: dict[str, np.ndarray]
    # The probability of a good grasp.
    affordance: np.ndarray
    # The expected position on the template, N x 2: the distances from its centre line and from its top.
    template_m: np.ndarray
    # The estimated distance to the pattern's outline.
    outline_m: np.ndarray
    # For side grasps, N x 3: the row and column in the side view, and the offset index.
    side_grasps: np.ndarray | None = None

    def select_subset(self, selection: np.ndarray) -> GraspCandidates:
        """Return the candidates that the boolean mask or index array `selection` selects."""
        return GraspCandidates(
            self.points_m[selection],
            {name: values[selection] for name, values in self.keypoint_probabilities.items()},
            {name: values[selection] for name, values in self.closeness.items()},
            self.affordance[selection],
            self.template_m[selection],
            self.outline_m[selection],
            None if self.side_grasps is None else self.side_grasps[selection],
        )

    def make_target(self, index: int, reason: str, keypoint: str | None = None) -> GraspTarget:
        """Return the candidate at `index` as a target for `keypoint`, which was chosen for `reason`."""
        if self.side_grasps is None:
            return GraspTarget(self.points_m[index], reason, keypoint)
        side_grasp = self.side_grasps[index]
        point_m = apply_depth_offset_m(self.points_m[index], side_grasp[2])
        return GraspTarget(point_m, reason, keypoint, side_grasp=side_grasp)

    def select_by_distance(self, tool_m: np.ndarray, span_m: tuple[float, float]) -> GraspCandidates:
        """Return the candidates whose distance from `tool_m` is strictly within the range `span_m`."""
        distances_m = np.linalg.norm(self.points_m - tool_m, axis=1)
        return self.select_subset((distances_m > span_m[0]) & (distances_m < span_m[1]))

    def find_best_target(self, keypoints: Collection[str], min_probability: float) -> GraspTarget | None:
        """Return the target for any of `keypoints` that has the highest product of closeness and affordance.

        Only candidates with a keypoint probability of at least `min_probability` qualify. Return None if there are
        none.
        """
        scored_candidates = [
            (self.closeness[name][index] * self.affordance[index], name, index)
            for name, probabilities in self.keypoint_probabilities.items()
            if name in keypoints
            for index in np.flatnonzero(probabilities >= min_probability)
        ]
        if not scored_candidates:
            return None
        _, name, index = max(scored_candidates)
        reason = f"{name} with probability {self.keypoint_probabilities[name][index]:.2f}"
        return self.make_target(int(index), reason, name)

    def find_lowest_target(self, instead_of: str) -> GraspTarget | None:
        """Return the target with the highest affordance within 4 cm of the lowest candidate's height.

        It is marked as a fallback for the keypoint `instead_of`. Return None if there are no candidates.
        """
        if not len(self.points_m):
            return None
        lowest = self.select_subset(self.points_m[:, 2] <= self.points_m[:, 2].min() + _TUNING.lowest_band_m)
        target = lowest.make_target(int(lowest.affordance.argmax()), "the lowest graspable point")
        return replace(target, instead_of=instead_of)

    def measure_held_error_m(self, tool_m: np.ndarray, aimed_template_m: np.ndarray) -> float:
        """Return the distance on the template from `aimed_template_m` to the fabric beside the gripper at `tool_m`.

        It is infinite if there is no fabric.
        """
        distances_m = np.linalg.norm(self.points_m - tool_m, axis=1)
        indices = distances_m.argsort()[: _TUNING.held_point_count]
        if distances_m[indices].min(initial=np.inf) > _TUNING.max_held_distance_m:
            return np.inf
        return float(np.median(np.linalg.norm(self.template_m[indices] - aimed_template_m, axis=1)))

    def compute_held_probabilities(self, tool_m: np.ndarray) -> dict[str, float]:
        """Return each keypoint's mean probability on the fabric nearest to the gripper at `tool_m`."""
        indices = np.linalg.norm(self.points_m - tool_m, axis=1).argsort()[: _TUNING.held_point_count]
        return {
            name: float(probabilities[indices].mean()) for name, probabilities in self.keypoint_probabilities.items()
        }


def compute_grasp_candidates(
    descriptors: DescriptorModel,
    observation: GarmentObservation,
    keypoints: Mapping[str, np.ndarray],
    single_pass: bool,
) -> GraspCandidates:
    """Return one candidate per garment point of `observation`, scored by the model `descriptors`.

    `keypoints` maps the names of the scored keypoints to canonical coordinates. With `single_pass`, inference uses one
    image orientation instead of the mean of several. All affordances are 1.
    """
    frame = observation.frame
    crop = Crop.from_pixels(observation.pixels)
    mask = np.zeros(frame.depth_m.shape, bool)
    mask[observation.pixels[:, 1], observation.pixels[:, 0]] = True
    description = descriptors.compute_descriptor_map(
        np.asarray(frame.colour), frame.depth_m, crop, single_pass, "shirt", mask
    )
    point_cells = np.column_stack(description.get_cell_indices(observation.pixels))
    unique_cells, cell_indices = np.unique(point_cells, axis=0, return_inverse=True)

    # Each column is a function on the template, whose expectation is taken under each cell's match distribution.
    grid = description.template_grid
    distances_m = np.column_stack(
        [grid.garment_class.compute_error_m(grid.cells, canonical) for canonical in keypoints.values()]
    )
    gaussians = np.exp(-0.5 * (distances_m / _TUNING.closeness_sigma_m) ** 2)
    template_m = np.abs(grid.cells - (0.5, 0)) * grid.garment_class.size_m
    functions = torch.from_numpy(np.hstack([distances_m <= TARGET_RADIUS_M, gaussians, template_m])).float()
    distributions = description.compute_match_distributions(tuple(unique_cells.T))
    expectations = (distributions @ functions).numpy()[cell_indices]

    probabilities, closeness = np.split(expectations.T[:-2].clip(0, 1), 2)
    return GraspCandidates(
        observation.points_m,
        dict(zip(keypoints, probabilities, strict=True)),
        dict(zip(keypoints, closeness, strict=True)),
        np.ones(len(expectations)),
        expectations[:, -2:],
        description.compute_outline_distances_m(tuple(unique_cells.T), distributions)[cell_indices],
    )


def select_side_candidates(
    affordance: AffordanceNetwork, view: ArmView, candidates: GraspCandidates, is_selected: np.ndarray
) -> GraspCandidates:
    """Return the `candidates` at the cells of `view` in the mask `is_selected`, at the arm's depth offset.

    `candidates` has one entry per point of the observation. The network `affordance` predicts the returned affordances.
    """
    offset_index = affordance.get_offset_index(view.arm)
    cells = np.argwhere(is_selected)
    return replace(
        candidates.select_subset(view.view.point_indices[is_selected]),
        affordance=affordance.predict_success(view.get_network_inputs())[0, is_selected, offset_index],
        side_grasps=np.column_stack([cells, np.full(len(cells), offset_index)]),
    )


def track_point_m(
    point_m: np.ndarray, previous: GarmentObservation, current: GarmentObservation, side: Side
) -> np.ndarray | None:
    """Return the position in the observation `current` of `point_m`, a point in the observation `previous`.

    The point moves horizontally with the nearby outline that faces the arm `side`. Return None if either observation
    has too few points there.
    """
    previous_outline_m = _locate_outline_m(previous.points_m, point_m, side)
    current_outline_m = _locate_outline_m(current.points_m, point_m, side)
    if previous_outline_m is None or current_outline_m is None:
        return None
    return point_m + (current_outline_m - previous_outline_m) * (1, 1, 0)


def _locate_outline_m(points_m: np.ndarray, target_m: np.ndarray, side: Side) -> np.ndarray | None:
    is_level = np.abs(points_m[:, 2] - target_m[2]) < _TUNING.tracking_half_height_m
    is_near = (np.abs(points_m - target_m) < _TUNING.max_tracking_distance_m).all(1)
    slice_m = points_m[is_level & is_near]
    if len(slice_m) < _TUNING.min_tracking_point_count:
        return None
    outermost_indices = (get_outward_sign(side) * slice_m[:, 0]).argsort()[-_TUNING.outline_point_count :]
    return np.median(slice_m[outermost_indices], 0)
