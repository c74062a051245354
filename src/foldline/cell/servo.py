"""Track joint targets that arrive at a fixed rate, with trajectories that pass the safety layer.

The arms follow a quadratic B-spline that gains one control point in each period. Every trajectory that is sent ends
with a braking path to rest, so the arms always have a checked path to follow if the next one is rejected.
"""

import numpy as np

from foldline.cell.action_layout import CONTROL_PERIOD_S, JOINT_COUNT
from foldline.cell.cell import Cell
from foldline.core.errors import UnsafeMotionError
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.paths import SERVO_PERIOD_S, Trajectory

# A step within this fraction of the station's limits is taken unchanged. Planned trajectories stay below it.
_TRACKING_FRACTION = 0.98
# Catching up and braking use this fraction of the acceleration limits, which leaves room for the path's curvature.
_ACCELERATION_FRACTION = 0.7
# These weights of the desired step against the braking step are tried in order, until the safety layer accepts one.
_STEP_WEIGHTS = (1, 0.5, 0.1)
_MIN_STEP_RAD = 1e-9
_JACOBIAN_STEP_RAD = 1e-6
_CLOSING_THRESHOLD = 0.5


class JointServo:
    """This controller moves both arms of the simulated `cell` towards one joint vector in each control period.

    The arms must be at rest when it is created. A step is the 2 x 6 difference between consecutive control points.
    Both arms are limited together, so that they stay synchronised.
    """

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._arms = list(cell.station.arms.values())
        self._limits = cell.station.limits
        self._point_rad = np.array(list(cell.get_joints_rad().values()))
        self._previous_targets_rad = self._point_rad
        self._step_rad = np.zeros_like(self._point_rad)
        # The remaining steps of the trajectory that the arms follow.
        self._braking_steps_rad: list[np.ndarray] = []
        self._jacobians_m = self._compute_jacobians_m()

    @property
    def commanded_joints_rad(self) -> dict[Side, np.ndarray]:
        """Return the newest control point of each arm, which is its last target if that was within the limits."""
        return dict(zip(SIDES, self._point_rad.copy(), strict=True))

    def send_action(self, action: np.ndarray) -> str | None:
        """Start the next period's motion towards `action`, which is laid out as `JOINT_VECTOR_NAMES`.

        The caller must then advance the clock by one control period. If the safety layer rejects the motion, the arms
        slow down or stop, and its message is returned. Raise DeviceError if the cell has a fault.
        """
        self._cell.check_faults()
        rows = np.asarray(action, float).reshape(len(SIDES), JOINT_COUNT + 1)
        for side, closure in zip(SIDES, rows[:, JOINT_COUNT], strict=True):
            self._command_gripper(side, should_close=closure > _CLOSING_THRESHOLD)
        return self._track_targets(rows[:, :JOINT_COUNT])

    def _command_gripper(self, side: Side, should_close: bool) -> None:
        if should_close and not self._cell.is_gripper_closed(side):
            self._cell.start_closing(side)
        elif not should_close and self._cell.is_gripper_closed(side):
            self._cell.start_opening(side)

    def _track_targets(self, targets_rad: np.ndarray) -> str | None:
        self._jacobians_m = self._compute_jacobians_m()
        desired_step_rad = self._limit_step_rad(self._compute_tracking_step_rad(targets_rad))
        self._previous_targets_rad = targets_rad
        braking_step_rad = self._braking_steps_rad.pop(0) if self._braking_steps_rad else np.zeros_like(targets_rad)
        messages = []
        for weight in _STEP_WEIGHTS:
            try:
                self._send_step(weight * desired_step_rad + (1 - weight) * braking_step_rad)
            except UnsafeMotionError as error:
                messages.append(str(error))
            else:
                break
        else:
            self._step_rad = braking_step_rad
        self._point_rad = self._point_rad + self._step_rad
        return messages[0] if messages else None

    def _compute_tracking_step_rad(self, targets_rad: np.ndarray) -> np.ndarray:
        """Return the step that moves with `targets_rad`, and reduces the error no faster than the arms can brake."""
        target_step_rad = targets_rad - self._previous_targets_rad
        # A jump of the targets is no velocity to follow.
        if self._measure_speed_fraction(target_step_rad) > 1:
            target_step_rad = np.zeros_like(targets_rad)
        error_rad = targets_rad - target_step_rad - self._point_rad
        # In units of the largest change of step, braking from a step s covers s (s + 1) / 2.
        distance = self._measure_acceleration_fraction(error_rad) / _ACCELERATION_FRACTION
        if distance > 1:
            error_rad *= (np.sqrt(1 + 8 * distance) - 1) / (2 * distance)
        return target_step_rad + error_rad

    def _limit_step_rad(self, step_rad: np.ndarray) -> np.ndarray:
        """Return the step towards `step_rad` that respects the speed and acceleration limits."""
        # A tool's displacement is not linear in the step, so the first scaling is inexact.
        for _ in range(2):
            step_rad = step_rad / max(self._measure_speed_fraction(step_rad) / _TRACKING_FRACTION, 1)
        change_rad = step_rad - self._step_rad
        acceleration_fraction = self._measure_acceleration_fraction(change_rad)
        if acceleration_fraction <= _TRACKING_FRACTION:
            return step_rad
        return self._step_rad + change_rad * _ACCELERATION_FRACTION / acceleration_fraction

    def _send_step(self, step_rad: np.ndarray) -> None:
        """Send a trajectory that takes `step_rad` and then brakes. Raise UnsafeMotionError if it is rejected."""
        step_rad = step_rad * (np.abs(step_rad).max(axis=1, keepdims=True) > _MIN_STEP_RAD)
        period_count = self._measure_acceleration_fraction(step_rad) / _ACCELERATION_FRACTION
        braking_steps_rad = [step_rad * (1 - index / period_count) for index in range(1, int(np.ceil(period_count)))]
        steps_rad = np.array([self._step_rad, step_rad, *braking_steps_rad, np.zeros_like(step_rad)])
        motion = {
            side: _sample_spline(self._point_rad[index], steps_rad[:, index])
            for index, side in enumerate(SIDES)
            if steps_rad[:, index].any()
        }
        if motion:
            self._cell.replace_motion(motion)
        self._step_rad = step_rad
        self._braking_steps_rad = braking_steps_rad

    def _measure_speed_fraction(self, step_rad: np.ndarray) -> float:
        """Return the largest ratio of a joint's or a tool's speed in `step_rad` to its limit."""
        tools_m = self._compute_tool_positions_m(np.stack([self._point_rad, self._point_rad + step_rad], axis=1))
        joint_fraction = np.abs(step_rad).max() / self._limits.joint_speed_rad_s
        tool_fraction = np.linalg.norm(tools_m[:, 1] - tools_m[:, 0], axis=1).max() / self._limits.tool_speed_m_s
        return float(max(joint_fraction, tool_fraction)) / CONTROL_PERIOD_S

    def _measure_acceleration_fraction(self, change_rad: np.ndarray) -> float:
        """Return the largest ratio of an acceleration to its limit, if consecutive steps differ by `change_rad`."""
        tool_changes_m = np.linalg.norm(np.matvec(self._jacobians_m, change_rad), axis=1)
        joint_fraction = np.abs(change_rad).max() / self._limits.joint_acceleration_rad_s2
        tool_fraction = tool_changes_m.max() / self._limits.tool_acceleration_m_s2
        return float(max(joint_fraction, tool_fraction)) / CONTROL_PERIOD_S**2

    def _compute_jacobians_m(self) -> np.ndarray:
        """Return the 2 x 3 x 6 derivatives of the tool positions at the newest control point."""
        offsets_rad = _JACOBIAN_STEP_RAD * np.eye(JOINT_COUNT + 1, JOINT_COUNT, k=-1)
        tools_m = self._compute_tool_positions_m(self._point_rad[:, None] + offsets_rad)
        return (tools_m[:, 1:] - tools_m[:, :1]).mT / _JACOBIAN_STEP_RAD

    def _compute_tool_positions_m(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the 2 x n x 3 tool positions at the 2 x n x 6 `joints_rad`."""
        poses = [arm.compute_tool_pose(arm_rad) for arm, arm_rad in zip(self._arms, joints_rad, strict=True)]
        return np.array(poses)[..., :3, 3]


def _sample_spline(point_rad: np.ndarray, steps_rad: np.ndarray) -> Trajectory:
    """Return one arm's trajectory, whose velocity interpolates the n x 6 `steps_rad` linearly, one period apart.

    The first step ends at the control point `point_rad`, and the trajectory starts in its middle.
    """
    period_count = len(steps_rad) - 1
    # The safety layer reads the two samples before each period's end when the next trajectory starts there.
    handover_times_s = CONTROL_PERIOD_S * np.arange(1, period_count + 1)[:, None] - (SERVO_PERIOD_S, 0)
    regular_times_s = np.arange(0, period_count * CONTROL_PERIOD_S, SERVO_PERIOD_S)
    times_s = np.unique(np.append(regular_times_s, handover_times_s).round(9))
    indices = np.minimum((times_s / CONTROL_PERIOD_S).astype(int), period_count - 1)
    phases = (times_s / CONTROL_PERIOD_S - indices)[:, None]
    points_rad = point_rad + steps_rad.cumsum(axis=0) - steps_rad[0]
    offsets_rad = (phases**2 * steps_rad[indices + 1] - (1 - phases) ** 2 * steps_rad[indices]) / 2
    return Trajectory(times_s, points_rad[indices] + offsets_rad)
