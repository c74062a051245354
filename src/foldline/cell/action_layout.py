"""This module defines the vectors of fixed-rate control, which recordings and Gymnasium environments share."""

from collections.abc import Mapping

import numpy as np

from foldline.core.gripper import SIDES, Side

CONTROL_RATE_HZ = 10
CONTROL_PERIOD_S = 1 / CONTROL_RATE_HZ
JOINT_COUNT = 6
# An action and a robot state have these elements. A gripper is open at 0 and closed at 1.
JOINT_VECTOR_NAMES = tuple(
    f"{side}_{name}" for side in SIDES for name in (*(f"joint_{index}_rad" for index in range(JOINT_COUNT)), "gripper")
)
# Two axes describe an orientation without the sign flips of a quaternion.
TOOL_POSE_NAMES = tuple(
    f"{side}_{name}"
    for side in SIDES
    for name in ("x_m", "y_m", "z_m", "x_axis_x", "x_axis_y", "x_axis_z", "y_axis_x", "y_axis_y", "y_axis_z")
)


def pack_joint_vector(joints_rad: Mapping[Side, np.ndarray], closures: Mapping[Side, float]) -> np.ndarray:
    """Return each arm's `joints_rad` and its gripper's value in `closures`, laid out as `JOINT_VECTOR_NAMES`."""
    return np.concatenate([(*joints_rad[side], closures[side]) for side in SIDES], dtype=np.float32)


def pack_tool_poses(tool_poses: Mapping[Side, np.ndarray]) -> np.ndarray:
    """Return the 4 x 4 world poses `tool_poses`, laid out as `TOOL_POSE_NAMES`."""
    return np.concatenate([tool_poses[side][:3, column] for side in SIDES for column in (3, 0, 1)], dtype=np.float32)
