"""This module defines the standard tool poses of a two-arm cloth cell, as 4 x 4 matrices in the world frame."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.cell.arm_mount import Point
from foldline.cell.pose_derivation import FOLD_BELOW_HANG_M, HANG_OFFSET_M, PoseDerivation, make_tool_pose
from foldline.cell.station_config import Station, get_outward_sign
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_pose
from foldline.core.gripper import Side

_APPROACH_DISTANCE_M = 0.11
_PICK_DEPTH_M = 0.02
# A pick ends this far above the table clearance.
_PICK_MARGIN_M = 0.0005
# A side grasp ends past its target along the approach, and behind the surface that is visible to the camera.
_SIDE_GRASP_OVERSHOOT_M = 0.008
_SIDE_GRASP_DEPTH_M = 0.006
_UNIT_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6])


def get_nearest_side(point_m: np.ndarray) -> Side:
    """Return the side of the table that contains `point_m`."""
    return "right" if point_m[0] > 0 else "left"


def get_home_pose(station: Station, side: Side) -> np.ndarray:
    """Return the tool pose of the idle arm on `side` of `station`."""
    return make_tool_pose(side, getattr(station, side).home_m or _derive_home_m(station, side))


@cache
def _derive_home_m(station: Station, side: Side) -> Point:
    return PoseDerivation(station.arms, station.limits.workspace_m).derive_home_m(side)


def get_hang_pose(station: Station, holding_side: Side) -> np.ndarray:
    """Return the tool pose at which the arm on `holding_side` of `station` holds a hanging garment."""
    return make_tool_pose(holding_side, (HANG_OFFSET_M * get_outward_sign(holding_side), 0, station.hang_height_m))


def get_fold_height_m(station: Station) -> float:
    """Return the height at which both arms of `station` tension a garment."""
    return station.fold_height_m or station.hang_height_m - FOLD_BELOW_HANG_M


def get_fold_pose(station: Station, side: Side, span_m: float, rotation: np.ndarray | None = None) -> np.ndarray:
    """Return the tool pose at which the arm on `side` of `station` tensions a garment, `span_m` from the other tool.

    A tool that has the 3 x 3 `rotation` keeps its roll, so that it does not twist the fabric.
    """
    position_m = (get_outward_sign(side) * span_m / 2, 0, get_fold_height_m(station))
    tool_pose = make_tool_pose(side, position_m, np.radians(station.fold_tilt_deg or 0))
    if rotation is None:
        return tool_pose
    if not station.fold_tilt_deg:
        return make_pose(position_m, rotation)
    alignment = Rotation.align_vectors([tool_pose[:3, 2]], [rotation[:, 2]])[0].as_matrix()
    return make_pose(position_m, alignment @ rotation)


def get_side_grasp_offset_m(side: Side) -> np.ndarray:
    """Return the displacement from the target of a side grasp to the pads of the arm on `side`."""
    return np.array([-_SIDE_GRASP_OVERSHOOT_M * get_outward_sign(side), _SIDE_GRASP_DEPTH_M, 0])


def compute_side_grasp_poses(side: Side, point_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end tool poses of the horizontal approach to `point_m` by the arm on `side`."""
    grasp_pose = make_tool_pose(side, point_m + get_side_grasp_offset_m(side), np.pi / 2)
    return grasp_pose @ make_pose((0, 0, -_APPROACH_DISTANCE_M)), grasp_pose


def compute_pick_poses(station: Station, side: Side, point_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end tool poses of the descent to `point_m` by the arm on `side` of `station`.

    The open fingertips end above the measured table, at any rotation about the vertical.
    """
    jaws = station.jaws
    radius_m = np.hypot(jaws.pad_width_m / 2, jaws.opening_m / 2 + jaws.finger_thickness_m)
    table_height_m = station.arms[side].get_table_height_m(point_m[:2] + radius_m * _UNIT_CIRCLE).max()
    min_tip_height_m = table_height_m + station.limits.table_clearance_m + _PICK_MARGIN_M
    tip_height_m = max(point_m[2] - _PICK_DEPTH_M, min_tip_height_m)
    grasp_pose = make_tool_pose(side, (*point_m[:2], tip_height_m + jaws.fingertip_offset_m))
    return grasp_pose @ make_pose((0, 0, -_APPROACH_DISTANCE_M)), grasp_pose


def solve_standard_ik(station: Station, side: Side, world_from_tool: np.ndarray) -> np.ndarray:
    """Return the elbow-up, wrist-down joint angles of the arm on `side` of `station` for the pose `world_from_tool`.

    Raise InputError if the pose is out of reach.
    """
    arm = station.arms[side]
    joints_rad = arm.solve_ik(world_from_tool)
    if joints_rad is None or not arm.is_within_joint_limits(joints_rad):
        position_m = world_from_tool[:3, 3].round(2).tolist()
        raise InputError(
            f"The {side} arm of station '{station.name}' cannot reach {position_m} m. Check base_m and hang_height_m; "
            "`foldline doctor` proposes values."
        )
    return joints_rad
