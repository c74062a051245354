"""Define trajectories, and compute joint paths along straight lines. Arms reach their waypoints simultaneously."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from foldline.core.errors import UnsafeMotionError
from foldline.kinematics.arm import MountedArm

_STEP_M = 0.01
_STEP_RAD = 0.03
# A driver sends one target in each period.
SERVO_PERIOD_S = 0.008
MAX_DURATION_S = 600.0
# How far an arm may lag behind its trajectory.
MAX_LAG_S = 0.12


@dataclass(frozen=True)
class Trajectory:
    """A trajectory interpolates n x 6 `joints_rad` linearly between n increasing `times_s`.

    The safety layer's clearances hold while, at each time t, the arm is within tolerance of some point that the
    trajectory passes between t - `max_lag_s` and t. `tolerances_rad` (n) bounds the largest deviation of any joint,
    and is interpolated linearly. It is empty until the safety layer has computed it.
    """

    times_s: np.ndarray
    joints_rad: np.ndarray
    tolerances_rad: np.ndarray = field(default_factory=lambda: np.empty(0))
    max_lag_s: float = MAX_LAG_S

    def interpolate_joints_rad(self, time_s: float | np.ndarray) -> np.ndarray:
        """Return the joint angles at `time_s`, which is clamped to the trajectory's time range."""
        return np.stack([np.interp(time_s, self.times_s, joint) for joint in self.joints_rad.T], axis=-1)


@dataclass(frozen=True)
class MotionRates:
    """This record holds the limits or the measured peaks of the speed and acceleration of the joints and the tool."""

    joint_speed_rad_s: float
    tool_speed_m_s: float
    joint_acceleration_rad_s2: float
    tool_acceleration_m_s2: float


def measure_peak_rates(arm: MountedArm, trajectory: Trajectory) -> MotionRates:
    """Return the peak speeds and accelerations of `arm` along `trajectory`, sampled every servo period.

    The arm is assumed to be at rest before and after the trajectory.
    """
    period_count = np.ceil((trajectory.times_s[-1] - trajectory.times_s[0]) / SERVO_PERIOD_S)
    joints_rad = trajectory.interpolate_joints_rad(
        trajectory.times_s[0] + SERVO_PERIOD_S * np.arange(-1, period_count + 2)
    )
    joint_velocities = np.diff(joints_rad, axis=0) / SERVO_PERIOD_S
    tool_velocities = np.diff(arm.compute_tool_pose(joints_rad)[:, :3, 3], axis=0) / SERVO_PERIOD_S
    return MotionRates(
        joint_speed_rad_s=np.abs(joint_velocities).max(),
        tool_speed_m_s=np.linalg.norm(tool_velocities, axis=1).max(),
        joint_acceleration_rad_s2=np.abs(np.diff(joint_velocities, axis=0)).max() / SERVO_PERIOD_S,
        tool_acceleration_m_s2=np.linalg.norm(np.diff(tool_velocities, axis=0), axis=1).max() / SERVO_PERIOD_S,
    )


def compute_linear_tool_paths(
    arms: Sequence[MountedArm], starts_rad: Sequence[np.ndarray], goals: np.ndarray
) -> list[np.ndarray]:
    """Return equally long n x 6 joint paths that move the tools of `arms` along straight lines through `goals`.

    `starts_rad` holds each arm's initial joint angles, and `goals` holds arms x waypoints x 4 x 4 world poses. Raise
    UnsafeMotionError if a pose is unreachable.
    """
    if not np.isfinite(goals).all():
        raise UnsafeMotionError("A target pose is not finite.")
    paths = [[start] for start in starts_rad]
    for waypoints in goals.swapaxes(0, 1):
        starts = np.array([arm.compute_tool_pose(path[-1]) for arm, path in zip(arms, paths, strict=True)])
        # Rejecting an unreachable goal first also bounds the number of samples.
        for arm, path, goal in zip(arms, paths, waypoints, strict=True):
            _require_ik_solution(arm, goal, path[-1])
        angles_rad = Rotation.from_matrix(starts[:, :3, :3].swapaxes(1, 2) @ waypoints[:, :3, :3]).magnitude()
        distances_m = np.linalg.norm(waypoints[:, :3, 3] - starts[:, :3, 3], axis=1)
        step_count = int(max(distances_m.max() / _STEP_M, angles_rad.max() / _STEP_RAD))
        fractions = np.linspace(0, 1, step_count + 3)[1:]
        for arm, path, start, goal in zip(arms, paths, starts, waypoints, strict=True):
            for tool_pose in _interpolate_poses(start, goal, fractions):
                path.append(_require_ik_solution(arm, tool_pose, path[-1]))
    return [np.array(path) for path in paths]


def compute_linear_joint_path(start_rad: np.ndarray, goal_rad: np.ndarray) -> np.ndarray:
    """Return n x 6 joint angles along the straight line in joint space from `start_rad` to `goal_rad`."""
    return np.linspace(start_rad, goal_rad, int(np.abs(goal_rad - start_rad).max() / _STEP_RAD) + 3)


def _interpolate_poses(start: np.ndarray, goal: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return the n x 4 x 4 poses at the n `fractions` of the straight line and shortest rotation between two poses."""
    poses = start + fractions[:, None, None] * (goal - start)
    poses[:, :3, :3] = Slerp([0, 1], Rotation.from_matrix([start[:3, :3], goal[:3, :3]]))(fractions).as_matrix()
    return poses


def _require_ik_solution(arm: MountedArm, world_from_tool: np.ndarray, near_rad: np.ndarray) -> np.ndarray:
    joints_rad = arm.solve_ik(world_from_tool, near_rad)
    if joints_rad is None:
        raise UnsafeMotionError(f"The tool pose at {world_from_tool[:3, 3].round(3).tolist()} m is out of reach.")
    return joints_rad
