"""Check that a station's arms can hold the standard poses, and reach the table and a hanging shirt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from foldline.cell.pose_derivation import list_fold_points_m, mirror_point
from foldline.cell.reachability import can_pick, can_side_grasp
from foldline.cell.safety import check_poses
from foldline.cell.station_config import Station, get_other_side, get_outward_sign
from foldline.cell.tool_poses import get_fold_height_m, get_hang_pose, get_home_pose, make_tool_pose, solve_standard_ik
from foldline.core.errors import FoldlineError
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.capsules import CapsuleSet, compute_min_gaps_m

_MIN_COVERAGE_FRACTION = 0.8
_MIN_UNOCCLUDED_FRACTION = 0.95
_TABLE_GRID_M = np.linspace(-0.3, 0.3, 6)
TABLE_POINTS_M = np.array(list(product(_TABLE_GRID_M, _TABLE_GRID_M, [0.03])))
# These offsets from the holding gripper span a hanging shirt.
_SHIRT_OFFSETS_M = np.array(list(product((-0.08, 0, 0.08), (-0.06, 0.06), np.linspace(-0.7, -0.2, 6))))
# A horizontal gripper touches the table below this height.
_MIN_SIDE_GRASP_HEIGHT_M = 0.1
# The skills rotate a hanging garment up to 306 degrees in each direction.
_MIN_ROLL_RANGE_DEG = 620
_REACH_REMEDY = "Move the base, or change hang_height_m"


@dataclass(frozen=True)
class ArmCheck:
    """`run` returns a finding on a station or raises FoldlineError. `keys` are the settings that may fix a failure."""

    name: str
    run: Callable[[Station], str]
    keys: tuple[str, ...]


def list_arm_checks() -> list[ArmCheck]:
    """Return the checks of a station's arms. Each assumes the poses that the earlier ones check."""
    checks = [
        ArmCheck("home poses", _check_home_poses, ("home_m", "base_m")),
        ArmCheck("standard poses", _check_hang_poses, ("hang_height_m", "home_m", "base_m")),
        ArmCheck("fold poses", _check_fold_poses, ("fold_height_m", "base_m")),
        ArmCheck("camera's view past the idle arms", _check_occlusion, ("home_m",)),
    ]
    for side in SIDES:
        check_shirt_reach = partial(_check_shirt_reach, side)
        checks += [
            ArmCheck(f"{side} arm's reach of the table", partial(_check_table_reach, side), ("home_m", "base_m")),
            ArmCheck(f"{side} arm's reach of a hanging shirt", check_shirt_reach, ("hang_height_m", "base_m")),
            ArmCheck(f"{side} arm's last joint", partial(_check_roll_range, side), ()),
        ]
    return checks


def list_shirt_points_m(hang_point_m: np.ndarray) -> np.ndarray:
    """Return n x 3 points that span the graspable part of a shirt that hangs from `hang_point_m`."""
    points_m = _SHIRT_OFFSETS_M + hang_point_m
    return points_m[points_m[:, 2] >= min(_MIN_SIDE_GRASP_HEIGHT_M, points_m[:, 2].max())]


def check_coverage(mask: np.ndarray, remedy: str, min_fraction: float = _MIN_COVERAGE_FRACTION) -> str:
    """Return the percentage of `mask` that is set. Raise FoldlineError with `remedy` if it is below `min_fraction`."""
    fraction = mask.mean()
    if fraction < min_fraction:
        raise FoldlineError(f"Only {fraction:.0%} is covered, and {min_fraction:.0%} is needed. {remedy}.")
    return f"{fraction:.0%}"


def _check_tool_poses(station: Station, tool_poses: Mapping[Side, np.ndarray]) -> None:
    check_poses(station, {side: solve_standard_ik(station, side, pose)[None] for side, pose in tool_poses.items()})


def _check_home_poses(station: Station) -> str:
    tool_poses = {side: get_home_pose(station, side) for side in SIDES}
    _check_tool_poses(station, tool_poses)
    return ", ".join(f"{side}.home_m: {pose[:3, 3].round(3).tolist()}" for side, pose in tool_poses.items())


def _check_hang_poses(station: Station) -> str:
    for holding_side in SIDES:
        free_side = get_other_side(holding_side)
        _check_tool_poses(
            station, {holding_side: get_hang_pose(station, holding_side), free_side: get_home_pose(station, free_side)}
        )
    return f"each arm can hold a shirt up while the other is at home, with hang_height_m: {station.hang_height_m:g}"


def _check_fold_poses(station: Station) -> str:
    height_m = get_fold_height_m(station)
    tilt_deg = station.fold_tilt_deg or 0
    for point_m in list_fold_points_m(height_m):
        _check_tool_poses(
            station, {side: make_tool_pose(side, mirror_point(side, point_m), np.radians(tilt_deg)) for side in SIDES}
        )
    return f"fold_height_m: {height_m:g}, fold_tilt_deg: {tilt_deg:g}"


def _check_occlusion(station: Station) -> str:
    eyes_m = np.broadcast_to(station.camera.eye_m, TABLE_POINTS_M.shape)
    rays = CapsuleSet(np.stack([eyes_m, TABLE_POINTS_M], axis=1)[:, None], np.zeros(1))
    is_unoccluded = np.ones(len(TABLE_POINTS_M), bool)
    for side, arm in station.arms.items():
        joints_rad = solve_standard_ik(station, side, get_home_pose(station, side))
        gaps_m, _ = compute_min_gaps_m(rays, arm.transform_capsules(arm.compute_link_frames(joints_rad[None])))
        is_unoccluded &= gaps_m > 0
    return check_coverage(is_unoccluded, "Change each arm's home_m", _MIN_UNOCCLUDED_FRACTION)


def _check_table_reach(side: Side, station: Station) -> str:
    points_m = TABLE_POINTS_M[TABLE_POINTS_M[:, 0] * get_outward_sign(side) > 0]
    return check_coverage(can_pick(station, side, points_m), _REACH_REMEDY)


def _check_shirt_reach(side: Side, station: Station) -> str:
    points_m = list_shirt_points_m(get_hang_pose(station, get_other_side(side))[:3, 3])
    return check_coverage(can_side_grasp(station, side, points_m), _REACH_REMEDY)


def _check_roll_range(side: Side, station: Station) -> str:
    range_deg = np.degrees(np.ptp(station.arms[side].joint_limits_rad[-1]))
    if range_deg < _MIN_ROLL_RANGE_DEG:
        raise FoldlineError(
            f"It turns through {range_deg:.0f} degrees, and rotating a hanging garment needs {_MIN_ROLL_RANGE_DEG}. "
            "Use another arm, or fold only on the table."
        )
    return f"it turns through {range_deg:.0f} degrees"
