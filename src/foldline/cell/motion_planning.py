"""Plan trajectories that the safety layer accepts, from tool waypoints or a joint goal."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from foldline.cell.safety import check_motion
from foldline.cell.station_config import Station
from foldline.core.errors import UnsafeMotionError
from foldline.core.gripper import Side
from foldline.kinematics.paths import (
    SERVO_PERIOD_S,
    MotionRates,
    Trajectory,
    compute_linear_joint_path,
    compute_linear_tool_paths,
)
from foldline.kinematics.timing import TimedPaths

# Paths are planned at this fraction of the limits, because peak rates vary a little with the sampling.
_LIMIT_FRACTION = 0.95
# A servo deviates from its path by its noise, and by this many radians per rad/s² of acceleration normal to the path.
_SERVO_NOISE_RAD = 0.0003
_CORNER_CUTTING_S2 = 0.001
Waypoints = Mapping[Side, Sequence[np.ndarray]]


def plan_tool_motion(
    station: Station,
    start_rad: Mapping[Side, np.ndarray],
    waypoints: Waypoints,
    speed_m_s: float | None = None,
    max_span_m: float = np.inf,
) -> dict[Side, Trajectory]:
    """Return a checked trajectory for each arm in `waypoints`, along straight lines through its tool poses.

    `start_rad` holds the joint angles of both arms, and each moving arm must have the same number of waypoints.
    `speed_m_s` limits the tool speed, and `max_span_m` the distance between the tools. Raise UnsafeMotionError if the
    motion violates `max_span_m` or a limit of `station`.
    """
    arms = [station.arms[side] for side in waypoints]
    paths = compute_linear_tool_paths(arms, [start_rad[side] for side in waypoints], np.array(list(waypoints.values())))
    return _plan_paths(station, start_rad, dict(zip(waypoints, paths, strict=True)), speed_m_s, max_span_m)


def plan_joint_motion(
    station: Station, start_rad: Mapping[Side, np.ndarray], side: Side, goal_rad: np.ndarray, max_span_m: float = np.inf
) -> dict[Side, Trajectory]:
    """Return a checked trajectory, keyed by `side`, that moves that arm to `goal_rad` linearly in joint space.

    `start_rad` holds the joint angles of both arms. Raise UnsafeMotionError if the motion violates a limit of
    `station`, or moves the tools more than `max_span_m` apart.
    """
    if not station.arms[side].is_within_joint_limits(goal_rad):
        raise UnsafeMotionError(f"The {side} arm would pass a joint limit.")
    return _plan_paths(
        station, start_rad, {side: compute_linear_joint_path(start_rad[side], goal_rad)}, None, max_span_m
    )


def _plan_paths(
    station: Station,
    start_rad: Mapping[Side, np.ndarray],
    paths: Mapping[Side, np.ndarray],
    speed_m_s: float | None,
    max_span_m: float,
) -> dict[Side, Trajectory]:
    limits = station.limits
    if speed_m_s is not None and not speed_m_s > 0:
        raise UnsafeMotionError(f"A speed of {speed_m_s} m/s is not above zero.")
    planning_limits = MotionRates(
        joint_speed_rad_s=limits.joint_speed_rad_s * _LIMIT_FRACTION,
        tool_speed_m_s=min(speed_m_s or np.inf, limits.tool_speed_m_s * _LIMIT_FRACTION),
        joint_acceleration_rad_s2=limits.joint_acceleration_rad_s2 * _LIMIT_FRACTION,
        tool_acceleration_m_s2=limits.tool_acceleration_m_s2 * _LIMIT_FRACTION,
    )
    timed_paths = TimedPaths([station.arms[side] for side in paths], list(paths.values()), planning_limits)
    trajectories = timed_paths.sample_trajectories()
    motion = check_motion(station, start_rad, dict(zip(paths, trajectories, strict=True)), max_span_m)
    slowdown = max(map(_compute_tracking_slowdown, motion.values()))
    if slowdown <= 1:
        return motion
    trajectories = timed_paths.sample_trajectories(min_duration_s=slowdown * trajectories[0].times_s[-1])
    return check_motion(station, start_rad, dict(zip(paths, trajectories, strict=True)), max_span_m)


def _compute_tracking_slowdown(trajectory: Trajectory) -> float:
    """Return the factor by which `trajectory` must be slowed for a lagging servo to stay within its tolerances."""
    velocities = np.diff(np.pad(trajectory.joints_rad, ((1, 1), (0, 0)), mode="edge"), axis=0) / SERVO_PERIOD_S
    accelerations = np.diff(velocities, axis=0) / SERVO_PERIOD_S
    tangents = velocities[:-1] + velocities[1:]
    tangents /= np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-12)
    normal_rad_s2 = np.abs(accelerations - np.vecdot(accelerations, tangents)[:, None] * tangents).max(axis=1)
    nearby_rad_s2 = maximum_filter1d(normal_rad_s2, round(trajectory.max_lag_s / SERVO_PERIOD_S))
    return float(np.sqrt(_CORNER_CUTTING_S2 * nearby_rad_s2 / (trajectory.tolerances_rad - _SERVO_NOISE_RAD)).max())
