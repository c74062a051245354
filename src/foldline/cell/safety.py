"""This module defines the safety layer, which checks each complete motion before it starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from foldline.cell.clearances import MAX_TOLERANCE_RAD, Clearance, PosedArm, measure_arm_clearance, measure_clearances
from foldline.cell.station_config import Station
from foldline.core.errors import UnsafeMotionError
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.paths import MAX_DURATION_S, SERVO_PERIOD_S, MotionRates, Trajectory, measure_peak_rates

# No arm tracks a path more closely than this.
MIN_TOLERANCE_RAD = 0.0005
_START_TOLERANCE_RAD = 0.002
_SPAN_TOLERANCE_M = 0.002
_ROUNDING_TOLERANCE_M = 1e-6
# An arm may settle this far inside the table clearance, and must still be able to rise.
_SETTLING_M = 0.0005
_MAX_STEP_RAD = 0.01
_RELATIVE_TOLERANCE = 1e-6


def check_motion(
    station: Station,
    current_rad: Mapping[Side, np.ndarray],
    motion: Mapping[Side, Trajectory],
    max_span_m: float = np.inf,
    previous_rad: Mapping[Side, np.ndarray] | None = None,
) -> dict[Side, Trajectory]:
    """Return the trajectories of `motion` with their `tolerances_rad` set.

    `current_rad` holds the joint angles of both arms, and an arm without a trajectory is stationary. Raise
    UnsafeMotionError if the motion violates a limit of `station`, or moves the tools further apart than both
    `max_span_m` and their initial distance. The arms start from rest, unless `previous_rad` holds their joint angles
    one servo period ago.
    """
    for side, trajectory in motion.items():
        _check_trajectory(station, side, current_rad[side], trajectory)
        if previous_rad is None:
            peaks = measure_peak_rates(station.arms[side], trajectory)
        else:
            peaks = _measure_continued_peak_rates(station.arms[side], previous_rad[side], trajectory)
        _check_peak_rates(station, side, peaks)
    times_s = _get_sample_times_s(list(motion.values()))
    joints_rad = {
        side: motion[side].interpolate_joints_rad(times_s) if side in motion else current_rad[side][None]
        for side in SIDES
    }
    arms = _compute_posed_arms(station, joints_rad)
    between_arms = measure_arm_clearance(station, arms, _count_skew_samples(times_s, list(motion.values())))
    clearances = [*measure_clearances(station, arms), between_arms]
    _raise_first_violation(_find_violations(station, arms, clearances, _SETTLING_M))
    spans_m = np.linalg.norm(arms["left"].tool_m - arms["right"].tool_m, axis=1)
    # A tolerance on the initial distance would accumulate over a stream of short motions.
    initial_span_limit_m = spans_m[0] + (_SPAN_TOLERANCE_M if previous_rad is None else _ROUNDING_TOLERANCE_M)
    if spans_m.max() > max(max_span_m + _SPAN_TOLERANCE_M, initial_span_limit_m):
        raise UnsafeMotionError(f"The grippers would stretch the garment between them past {max_span_m:.2f} m.")

    checked = {}
    for side, trajectory in motion.items():
        bounds_rad = [clearance.compute_tolerances_rad(arms) for clearance in clearances if side in clearance.sides]
        tolerances_rad = np.min([arms[side].compute_table_tolerances_rad(), *bounds_rad], axis=0)
        tolerances_rad = np.minimum(tolerances_rad, MAX_TOLERANCE_RAD)
        if tolerances_rad.min() < MIN_TOLERANCE_RAD:
            raise UnsafeMotionError(
                f"The {side} arm would have to track its path to {tolerances_rad.min():.4f} rad to keep the table "
                f"clearance. The minimum tolerance is {MIN_TOLERANCE_RAD} rad. Raise limits.table_clearance_m."
            )
        checked[side] = replace(
            trajectory, tolerances_rad=_resample_lower_envelope(times_s, tolerances_rad, trajectory.times_s)
        )
    return checked


def check_poses(station: Station, joints_rad: Mapping[Side, np.ndarray]) -> None:
    """Raise UnsafeMotionError if a pose violates a joint limit, the workspace or a clearance of `station`.

    `joints_rad` holds n x 6 or 1 x 6 joint angles for each arm. The clearances are those from the table, the fixtures,
    the arm's own links and the other arm.
    """
    _raise_first_violation(_find_pose_violations(station, joints_rad))


def compute_safe_mask(station: Station, joints_rad: Mapping[Side, np.ndarray]) -> np.ndarray:
    """Return a mask of the poses in `joints_rad` that `check_poses` would accept for `station`."""
    return ~reduce(np.logical_or, (is_unsafe for is_unsafe, _ in _find_pose_violations(station, joints_rad)))


def _compute_posed_arms(station: Station, joints_rad: Mapping[Side, np.ndarray]) -> dict[Side, PosedArm]:
    return {side: PosedArm(arm, joints_rad[side]) for side, arm in station.arms.items()}


def _raise_first_violation(violations: Iterator[tuple[np.ndarray, str]]) -> None:
    for is_unsafe, message in violations:
        if is_unsafe.any():
            raise UnsafeMotionError(message)


def _find_pose_violations(station: Station, joints_rad: Mapping[Side, np.ndarray]) -> Iterator[tuple[np.ndarray, str]]:
    for side, arm in station.arms.items():
        yield ~arm.is_within_joint_limits(joints_rad[side]), f"The {side} arm would pass a joint limit."
    arms = _compute_posed_arms(station, joints_rad)
    clearances = [*measure_clearances(station, arms), measure_arm_clearance(station, arms)]
    yield from _find_violations(station, arms, clearances)


def _find_violations(
    station: Station, arms: Mapping[Side, PosedArm], clearances: Sequence[Clearance], settling_m: float = 0.0
) -> Iterator[tuple[np.ndarray, str]]:
    """Yield a mask of the violating poses of `arms`, and an error message, for each constraint.

    The constraints are the table clearance and workspace of `station`, and each of `clearances`. An arm whose first
    pose is at most `settling_m` inside the table clearance is accepted if it does not descend further.
    """
    limits = station.limits
    clearance_m = limits.table_clearance_m
    for side, arm in arms.items():
        heights_m = arm.heights_m.min(axis=1)
        required_m = np.clip(heights_m[0] - settling_m / 10, clearance_m - settling_m, clearance_m)
        violation = f"come down to {heights_m.min():.3f} m, below the {clearance_m} m table clearance"
        yield ~(heights_m >= required_m), f"The {side} arm would {violation}."
        is_outside = ((arm.tool_m < limits.workspace_m[0]) | (arm.tool_m > limits.workspace_m[1])).any(axis=1)
        yield is_outside, f"The {side} tool would be outside the workspace {limits.workspace_m}."
    for clearance in clearances:
        yield clearance.gaps_m < clearance.required_m, clearance.message


def _check_trajectory(station: Station, side: Side, current_rad: np.ndarray, trajectory: Trajectory) -> None:
    joints_rad = trajectory.joints_rad
    times_s = trajectory.times_s
    if not (np.isfinite(joints_rad).all() and np.isfinite(times_s).all() and (np.diff(times_s) > 0).all()):
        raise UnsafeMotionError(f"The {side} arm's path has values that are not finite, or non-increasing times.")
    if times_s[0] != 0 or times_s[-1] > MAX_DURATION_S:
        raise UnsafeMotionError(f"The {side} arm's path must start at 0 s and end by {MAX_DURATION_S:.0f} s.")
    if np.abs(joints_rad[0] - current_rad).max() > _START_TOLERANCE_RAD:
        raise UnsafeMotionError(f"The {side} arm's path does not start where the arm is.")
    if not station.arms[side].is_within_joint_limits(joints_rad).all():
        raise UnsafeMotionError(f"The {side} arm would pass a joint limit.")


def _measure_continued_peak_rates(arm: MountedArm, previous_rad: np.ndarray, trajectory: Trajectory) -> MotionRates:
    """Return the peak rates of `arm`, if it is at `previous_rad` one servo period before `trajectory` starts."""
    times_s = np.arange(0, trajectory.times_s[-1] + 2 * SERVO_PERIOD_S, SERVO_PERIOD_S)
    joints_rad = np.vstack([previous_rad, trajectory.interpolate_joints_rad(times_s)])
    tool_m = arm.compute_tool_pose(joints_rad)[:, :3, 3]
    return MotionRates(
        joint_speed_rad_s=np.abs(np.diff(joints_rad, axis=0)).max() / SERVO_PERIOD_S,
        tool_speed_m_s=np.linalg.norm(np.diff(tool_m, axis=0), axis=1).max() / SERVO_PERIOD_S,
        joint_acceleration_rad_s2=np.abs(np.diff(joints_rad, 2, axis=0)).max() / SERVO_PERIOD_S**2,
        tool_acceleration_m_s2=np.linalg.norm(np.diff(tool_m, 2, axis=0), axis=1).max() / SERVO_PERIOD_S**2,
    )


def _check_peak_rates(station: Station, side: Side, peaks: MotionRates) -> None:
    limits = station.limits
    joint = f"A joint of the {side} arm"
    tool = f"The {side} tool"
    for subject, quantity, peak, limit, unit in (
        (joint, "speed", peaks.joint_speed_rad_s, limits.joint_speed_rad_s, "rad/s"),
        (tool, "speed", peaks.tool_speed_m_s, limits.tool_speed_m_s, "m/s"),
        (joint, "acceleration", peaks.joint_acceleration_rad_s2, limits.joint_acceleration_rad_s2, "rad/s²"),
        (tool, "acceleration", peaks.tool_acceleration_m_s2, limits.tool_acceleration_m_s2, "m/s²"),
    ):
        if peak > limit * (1 + _RELATIVE_TOLERANCE):
            raise UnsafeMotionError(f"{subject} would exceed the {quantity} limit of {limit} {unit}.")


def _get_sample_times_s(trajectories: Sequence[Trajectory]) -> np.ndarray:
    """Return the sample times of all `trajectories`, subdivided so that no joint step exceeds `_MAX_STEP_RAD`."""
    times_s = np.unique(np.concatenate([trajectory.times_s for trajectory in trajectories]))
    joints_rad = np.hstack([trajectory.interpolate_joints_rad(times_s) for trajectory in trajectories])
    step_counts = (np.abs(np.diff(joints_rad, axis=0)).max(axis=1) / _MAX_STEP_RAD).astype(int) + 1
    indices = np.append(0, step_counts.cumsum())
    return np.interp(np.arange(indices[-1] + 1), indices, times_s)


def _count_skew_samples(times_s: np.ndarray, trajectories: Sequence[Trajectory]) -> int:
    """Return by how many samples of `times_s` one arm can lead the other, given the lag of `trajectories`."""
    if len(trajectories) == 1:
        return 0
    max_skew_s = max(trajectory.max_lag_s for trajectory in trajectories) + SERVO_PERIOD_S
    return int((np.searchsorted(times_s, times_s + max_skew_s) - np.arange(len(times_s))).max())


def _resample_lower_envelope(times_s: np.ndarray, values: np.ndarray, sample_times_s: np.ndarray) -> np.ndarray:
    """Return values at `sample_times_s`, a subset of `times_s`, whose linear interpolation never exceeds `values`.

    The last result is also a lower bound for all later times, because the other arm may still be moving.
    """
    interval_minima = np.minimum.reduceat(values, np.searchsorted(times_s, sample_times_s))
    return np.minimum(interval_minima, np.append(np.inf, interval_minima[:-1]))
