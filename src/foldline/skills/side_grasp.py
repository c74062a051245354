"""Prepare a side grasp on a hanging garment that may still be twisting and swinging."""

import numpy as np

from foldline.core.gripper import Side
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import track_point_m
from foldline.skills.manipulator import Manipulator

# The garment is still if the fabric at the target moves less than this between two frames, twice in a row.
_MAX_STILL_DISPLACEMENT_M = 0.008
_STILL_INTERVAL_COUNT = 2
_STILLNESS_TIMEOUT_S = 1.6


def approach_point_m(
    manipulator: Manipulator, side: Side, point_m: np.ndarray, observation: GarmentObservation, steady_s: float
) -> np.ndarray | None:
    """Move the arm `side` of `manipulator` to the pregrasp pose for `point_m`, a point of `observation`.

    Wait until `steady_s` from now, and then until the fabric there is still or a timeout expires. Return the point's
    last position, or None if tracking has lost it.
    """
    clock = manipulator.cell.clock
    steady_time_s = clock.get_time_s() + steady_s
    manipulator.move_to_pregrasp(side, point_m, observation)
    clock.sleep(max(steady_time_s - clock.get_time_s(), 0))
    deadline_s = clock.get_time_s() + _STILLNESS_TIMEOUT_S
    still_count = 0
    while still_count < _STILL_INTERVAL_COUNT and clock.get_time_s() < deadline_s:
        previous_observation = observation
        observation = manipulator.observe_garment(colour=False)
        tracked_point_m = track_point_m(point_m, previous_observation, observation, side)
        if tracked_point_m is None:
            return None
        is_still = np.linalg.norm(tracked_point_m - point_m) < _MAX_STILL_DISPLACEMENT_M
        still_count = still_count + 1 if is_still else 0
        point_m = tracked_point_m
    return point_m
