"""Derive the home, hang and fold poses that a station file omits, from the reach of its arms.

Each is the preferred pose if the arms can hold it, and otherwise the nearest one that they can. Fixtures and the other
arm are left to `foldline doctor`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from foldline.cell.arm_mount import Point
from foldline.core.geometry.transforms import make_pose, make_rotation
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.arm import MountedArm

# A garment hangs offset towards the holding arm, which leaves space for the grasping arm.
HANG_OFFSET_M = 0.08
# At this height, a shirt that hangs from a corner is clear of the table.
PREFERRED_HANG_HEIGHT_M = 0.95
FOLD_BELOW_HANG_M = 0.05
FOLD_TILTS_DEG = (0.0, 15.0, 30.0, 45.0)
_PREFERRED_HOME_M = (0.33, 0.0, 0.62)
_MIN_HEIGHT_M = 0.2
_HEIGHT_STEP_M = 0.01
# A derived height stays this far below the limit of reach, where the joints would have to move too fast.
_REACH_MARGIN_M = 0.02
# A fold passes these grippers' distances from x = 0, and starts at this y and at most this height.
_FOLD_HALF_SPANS_M = (0.11, 0.3)
_FOLD_START_Y_M = -0.33
_MAX_FOLD_START_HEIGHT_M = 0.8
_FOLD_RELEASE_Y_M = -0.15
_FOLD_RELEASE_HEIGHT_M = 0.035


def make_tool_pose(side: Side, position_m: ArrayLike, tilt_rad: float = 0.0) -> np.ndarray:
    """Return the tool pose at `position_m` for the arm on `side`, with the jaws closing along the world's y axis.

    The tool points down, tilted by `tilt_rad` towards the other arm.
    """
    yaw_rad = 0 if side == "right" else np.pi
    return make_pose(position_m, make_rotation("z", yaw_rad) @ make_rotation("y", np.pi + tilt_rad))


def mirror_point(side: Side, right_point_m: Point) -> Point:
    """Return the point on `side` that corresponds to `right_point_m` on the right side."""
    x_m, y_m, z_m = right_point_m
    return (x_m if side == "right" else -x_m, y_m, z_m)


def list_home_candidates_m() -> list[Point]:
    """Return home positions of the right tool, in order of their distance from the preferred one."""
    offsets_m = product((0, 0.1, 0.2, -0.1), (0, 0.15, -0.15, 0.3, -0.3, 0.45), (0, -0.1, -0.2, -0.3, 0.1))
    sorted_offsets_m = sorted(offsets_m, key=lambda offset_m: float(np.linalg.norm(offset_m)))
    return [tuple(np.add(_PREFERRED_HOME_M, offset_m).round(2).tolist()) for offset_m in sorted_offsets_m]


@dataclass(frozen=True)
class PoseDerivation:
    """This class derives poses for `arms`, whose tools must stay between the two corners `workspace_m`.

    If the arms can hold no candidate, a method returns the preferred value, and the first use of that reports it.
    """

    arms: Mapping[Side, MountedArm]
    workspace_m: tuple[Point, Point]

    def derive_home_m(self, side: Side) -> Point:
        """Return the home position of the tool on `side`."""
        candidates_m = [mirror_point(side, point_m) for point_m in list_home_candidates_m()]
        feasible_m = (point_m for point_m in candidates_m if self._can_hold(side, make_tool_pose(side, point_m)))
        return next(feasible_m, candidates_m[0])

    def derive_hang_height_m(self) -> float:
        """Return the height at which either arm holds a hanging garment, with its tool pointing down."""
        for height_m in _list_heights_m(PREFERRED_HANG_HEIGHT_M):
            if self._can_hold_both([(HANG_OFFSET_M, 0, height_m + _REACH_MARGIN_M)]):
                return height_m
        return PREFERRED_HANG_HEIGHT_M

    def derive_fold_height_m(self, tilts_deg: Sequence[float]) -> float:
        """Return the height at which both arms tension a garment, with their tools at one of `tilts_deg`."""
        preferred_m = round(PREFERRED_HANG_HEIGHT_M - FOLD_BELOW_HANG_M, 2)
        for height_m, tilt_deg in product(_list_heights_m(preferred_m), tilts_deg):
            if self._can_hold_both(list_fold_points_m(height_m + _REACH_MARGIN_M), tilt_deg):
                return height_m
        return preferred_m

    def derive_fold_tilt_deg(self, height_m: float, tilts_deg: Sequence[float]) -> float:
        """Return the first of the tool tilts `tilts_deg` at which both arms can tension a garment at `height_m`."""
        points_m = list_fold_points_m(height_m + _REACH_MARGIN_M)
        return next((tilt_deg for tilt_deg in tilts_deg if self._can_hold_both(points_m, tilt_deg)), tilts_deg[0])

    def _can_hold_both(self, right_points_m: Iterable[Point], tilt_deg: float = 0.0) -> bool:
        return all(
            self._can_hold(side, make_tool_pose(side, mirror_point(side, point_m), np.radians(tilt_deg)))
            for point_m, side in product(right_points_m, SIDES)
        )

    def _can_hold(self, side: Side, tool_pose: np.ndarray) -> bool:
        lower_m, upper_m = self.workspace_m
        if (tool_pose[:3, 3] < lower_m).any() or (tool_pose[:3, 3] > upper_m).any():
            return False
        arm = self.arms[side]
        joints_rad = arm.solve_ik(tool_pose)
        if joints_rad is None or not arm.is_within_joint_limits(joints_rad):
            return False
        return not arm.is_self_colliding(joints_rad)


def list_fold_points_m(height_m: float) -> list[Point]:
    """Return the right tool's positions that bound a fold from `height_m`."""
    start_height_m = min(height_m, _MAX_FOLD_START_HEIGHT_M)
    points_m = [(half_span_m, 0.0, height_m) for half_span_m in _FOLD_HALF_SPANS_M]
    points_m += [(half_span_m, _FOLD_RELEASE_Y_M, _FOLD_RELEASE_HEIGHT_M) for half_span_m in _FOLD_HALF_SPANS_M]
    return [*points_m, (float(np.mean(_FOLD_HALF_SPANS_M)), _FOLD_START_Y_M, start_height_m)]


def _list_heights_m(max_height_m: float) -> Iterator[float]:
    return (round(float(height_m), 2) for height_m in np.arange(max_height_m, _MIN_HEIGHT_M, -_HEIGHT_STEP_M))
