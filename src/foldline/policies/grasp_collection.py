"""Collect grasps: hang a garment, grasp a cell, label the grasp by touch and by sight, rotate, and repeat."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from foldline.affordance.side_view import apply_depth_offset_m
from foldline.cell.station_config import get_other_side
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.crops import Crop
from foldline.core.gripper import GraspClass, Side
from foldline.descriptors.predictor import DescriptorModel
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspCandidates, compute_grasp_candidates
from foldline.perception.reachable_cells import ArmView, make_arm_view
from foldline.policies.grasp_sampling import SampledGrasp
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.skills.manipulator import GraspResult, Manipulator
from foldline.skills.side_grasp import approach_point_m

# Returns a grasp in the view of an observation, or None if there is none.
GraspChooser = Callable[[ArmView, GarmentObservation], SampledGrasp | None]


@dataclass(frozen=True)
class GraspCollectionTuning:
    """These settings define the limits of the collection loop and the crop of each grasp photo."""

    # The wait after each rotation.
    settle_s: float = 0.5
    # The minimum time from choosing a grasp to approaching it.
    steady_s: float = 0.5
    # The number of grasps after which the other arm takes the garment, at its next good one.
    grasps_per_hang: int = 6
    # Observations without a grasp before collection ends: over one revolution, plus some failed picks.
    max_idle_observations: int = 30
    # The outward displacement that shows which fabric a good grasp holds.
    inspection_swing_m: float = 0.08
    # Half the width of the region around the gripper that a photo shows.
    photo_half_size_m: float = 0.13
    # The side length of a photo.
    photo_size_px: int = 192


_TUNING = GraspCollectionTuning()


@dataclass(frozen=True)
class CollectedGrasp:
    """This class holds the result of the side `grasp`, which was chosen in the `view` of `observation`."""

    observation: GarmentObservation
    view: ArmView
    grasp: SampledGrasp
    grasp_result: GraspResult
    # The distance on the template from the intended fabric to that seen beside the gripper afterwards, or NaN.
    seen_error_m: float = np.nan
    # An image of the closed gripper for manual labelling, if no classifier has labelled the grasp.
    photo: np.ndarray | None = None


def collect_grasps(
    manipulator: Manipulator, descriptors: DescriptorModel | None, choose_grasp: GraspChooser, rng: np.random.Generator
) -> Iterator[CollectedGrasp]:
    """Execute the side grasps of `choose_grasp` with `manipulator`, and yield each while its gripper is still closed.

    The shirt model `descriptors` estimates the outline and identifies the grasped fabric. If it is None, both are
    unknown. `rng` samples the pick points. The iterator ends only if the garment cannot be detected, picked or reached.
    """
    holding_arm: Side | None = None
    idle_count = 0
    grasp_count = 0
    while idle_count < _TUNING.max_idle_observations:
        idle_count += 1
        observation = manipulator.observe_garment(colour=holding_arm is not None)
        if not len(observation.points_m):
            return
        try:
            if holding_arm is None:
                holding_arm = manipulator.lift_garment(observation, rng)
                grasp_count = 0
                continue
            if not manipulator.is_holding(holding_arm, observation) or idle_count == _TUNING.max_idle_observations // 2:
                manipulator.drop_garment()
                holding_arm = None
                continue
            grasping_arm = get_other_side(holding_arm)
            attempt = _attempt_grasp(manipulator, grasping_arm, observation, descriptors, choose_grasp)
            if attempt is not None:
                yield attempt
                idle_count = 0
                grasp_count += 1
                if attempt.grasp_result.grasp in (GraspClass.GOOD, None) and grasp_count >= _TUNING.grasps_per_hang:
                    manipulator.transfer_garment(grasping_arm)
                    holding_arm = grasping_arm
                    grasp_count = 0
                    continue
        except UnsafeMotionError:
            # The rejected motion has not started. The next observation, from another angle, gives another target.
            if holding_arm is None:
                manipulator.drop_garment()
                continue
            manipulator.open_grippers(get_other_side(holding_arm))
        try:
            manipulator.rotate_garment(holding_arm, _TUNING.settle_s)
        except UnsafeMotionError:
            manipulator.drop_garment()
            holding_arm = None


def _attempt_grasp(
    manipulator: Manipulator,
    side: Side,
    observation: GarmentObservation,
    descriptors: DescriptorModel | None,
    choose_grasp: GraspChooser,
) -> CollectedGrasp | None:
    """Execute the grasp that `choose_grasp` selects in `observation`, with the arm `side` of `manipulator`.

    `descriptors` is the optional shirt model. Return the collected grasp, or None if the gripper has not closed.
    """
    candidates = None if descriptors is None else _compute_candidates(descriptors, observation)
    outline_m = np.full(len(observation.points_m), np.nan) if candidates is None else candidates.outline_m
    view = make_arm_view(manipulator.cell.station, side, observation, outline_m)
    grasp = choose_grasp(view, observation)
    if grasp is None:
        return None
    point_index = view.view.point_indices[tuple(grasp.cell)]
    point_m = apply_depth_offset_m(observation.points_m[point_index], grasp.offset_index)
    tracked_point_m = approach_point_m(manipulator, side, point_m, observation, _TUNING.steady_s)
    if tracked_point_m is None:
        return None
    result = manipulator.approach_and_grasp(side, tracked_point_m)
    photo = _capture_grasp_photo(manipulator, point_m) if result.grasp is None else None
    seen_error_m = np.nan
    if candidates is not None and result.grasp == GraspClass.GOOD:
        aimed_template_m = candidates.template_m[point_index]
        seen_error_m = _inspect_grasp(manipulator, side, cast(DescriptorModel, descriptors), aimed_template_m)
    return CollectedGrasp(observation, view, grasp, result, seen_error_m, photo)


def _inspect_grasp(
    manipulator: Manipulator, side: Side, descriptors: DescriptorModel, aimed_template_m: np.ndarray
) -> float:
    """Swing the gripper `side` of `manipulator` outwards, and return how far its fabric is from `aimed_template_m`.

    The model `descriptors` identifies the fabric. The result is NaN if the safety layer rejects the motion.
    """
    try:
        manipulator.swing_outwards(side, _TUNING.inspection_swing_m)
    except UnsafeMotionError:
        return np.nan
    observation = manipulator.observe_garment(colour=True)
    if not len(observation.points_m):
        return np.inf
    tool_m = manipulator.cell.get_tool_pose(side)[:3, 3]
    return _compute_candidates(descriptors, observation).measure_held_error_m(tool_m, aimed_template_m)


def _compute_candidates(descriptors: DescriptorModel, observation: GarmentObservation) -> GraspCandidates:
    return compute_grasp_candidates(descriptors, observation, make_goal("fold").keypoints, single_pass=True)


def _capture_grasp_photo(manipulator: Manipulator, point_m: np.ndarray) -> np.ndarray:
    frame = manipulator.cell.camera.capture(colour=True)
    corners_m = point_m + _TUNING.photo_half_size_m * np.array([(-1, 0, -1), (1, 0, 1)])
    return Crop.from_pixels(frame.camera.project_points(corners_m)).extract_square(
        np.asarray(frame.colour), _TUNING.photo_size_px
    )
