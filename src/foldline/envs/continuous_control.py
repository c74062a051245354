"""Execute the environments' continuous actions, each for one control period."""

import numpy as np
from gymnasium.spaces import Box
from scipy.spatial.transform import Rotation

from foldline.cell.action_layout import CONTROL_PERIOD_S, pack_joint_vector
from foldline.cell.cell import Cell
from foldline.cell.servo import JointServo
from foldline.cell.station_config import Station
from foldline.core.geometry.transforms import make_pose
from foldline.core.gripper import SIDES

# The translation and rotation in one period for an action element of 1.
MAX_TRANSLATION_M = 0.05
MAX_ROTATION_RAD = 0.25


def make_joint_vector_space(station: Station) -> Box:
    """Return the space of vectors that are laid out as `JOINT_VECTOR_NAMES`, within the joint limits of `station`."""
    limits_rad = {side: arm.joint_limits_rad for side, arm in station.arms.items()}
    lower = pack_joint_vector({side: limits_rad[side][:, 0] for side in SIDES}, dict.fromkeys(SIDES, 0))
    upper = pack_joint_vector({side: limits_rad[side][:, 1] for side in SIDES}, dict.fromkeys(SIDES, 1))
    return Box(lower, upper)


class JointController:
    """This controller's action is each arm's target joint angles and gripper command, as in a recording of `cell`."""

    def __init__(self, cell: Cell, task: str) -> None:
        self._cell = cell
        self._servo = JointServo(cell)

    @staticmethod
    def make_action_space(station: Station, task: str) -> Box:
        """Return the space of actions, which depends on the arms of `station` but not on `task`."""
        return make_joint_vector_space(station)

    def execute_action(self, action: np.ndarray) -> str | None:
        """Execute `action` for one period. Return the safety layer's message if it rejected the motion."""
        message = self._servo.send_action(action)
        self._cell.clock.sleep(CONTROL_PERIOD_S)
        return message


class ToolController(JointController):
    """This controller's action is each tool's translation and rotation vector in the world frame, and its gripper."""

    @staticmethod
    def make_action_space(station: Station, task: str) -> Box:
        """Return the space of actions, which depends on neither `station` nor `task`."""
        return Box(-1, 1, (7 * len(SIDES),), np.float32)

    def execute_action(self, action: np.ndarray) -> str | None:
        """Execute `action` for one period. Return a message if a target is out of reach or its motion was rejected."""
        targets_rad = self._servo.commanded_joints_rad
        closures = {}
        reach_message = None
        for side, arm_action in zip(SIDES, np.split(action.astype(float), len(SIDES)), strict=True):
            translation, rotation_vector, (gripper_command,) = np.split(arm_action, [3, 6])
            closures[side] = float(gripper_command > 0)
            if not arm_action[:6].any():
                continue
            arm = self._cell.station.arms[side]
            pose = arm.compute_tool_pose(targets_rad[side])
            rotation = Rotation.from_rotvec(MAX_ROTATION_RAD * rotation_vector).as_matrix()
            target_pose = make_pose(pose[:3, 3] + MAX_TRANSLATION_M * translation, rotation @ pose[:3, :3])
            solution_rad = arm.solve_ik(target_pose, targets_rad[side])
            if solution_rad is None:
                reach_message = f"The {side} tool's target is out of reach."
            else:
                targets_rad[side] = solution_rad
        joint_action = np.concatenate([(*targets_rad[side], closures[side]) for side in SIDES])
        return super().execute_action(joint_action) or reach_message
