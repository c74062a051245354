"""Compute the time parameterisation of joint paths under speed and acceleration limits, with TOPP-RA."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import toppra
from scipy.interpolate import BSpline, PPoly, make_interp_spline

from foldline.core.errors import UnsafeMotionError
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.paths import MAX_DURATION_S, SERVO_PERIOD_S, MotionRates, Trajectory, measure_peak_rates

# A tool takes at least this long to reach its speed, so that a held garment does not jerk.
_RAMP_S = 0.3
# The tool's acceleration limit is split between the tangent and the normal of its path: 0.6² + 0.8² = 1.
_TANGENTIAL_FRACTION = 0.6
_NORMAL_FRACTION = 0.8
_GRID_POINTS_PER_SAMPLE = 2
# Accelerations may be 2% above the planning limits, which are further than that below the station's.
_MAX_EXCESS = 1.01
# The path parameter advances by at most this much per sample. That makes the constraints' coefficients about 1,
# which the solver needs because its numerical tolerances are absolute.
_PARAMETER_STEP = 0.01
# This keeps the problem bounded where a path does not move.
_MAX_PATH_SPEED = 500 * _PARAMETER_STEP


class TimedPaths:
    """This class computes the fastest common timing within `limits` of equally long n x 6 joint `paths` of `arms`.

    The end points of the paths are preserved. Corners are rounded by at most a third of the distance between samples.
    """

    def __init__(self, arms: Sequence[MountedArm], paths: Sequence[np.ndarray], limits: MotionRates) -> None:
        self._arms = arms
        self._limits = limits
        self._spline = _fit_spline(np.hstack(paths))
        knots = self._spline.t[3:-3]
        grid = np.interp(np.arange(0, len(knots) - 0.99, 1 / _GRID_POINTS_PER_SAMPLE), np.arange(len(knots)), knots)
        # The constraint holds all derivatives of the path, so the solver needs only the path parameter's range.
        parameter_path = toppra.SplineInterpolator([0, grid[-1]], [[0], [grid[-1]]])
        constraint = _RateConstraint(arms, self._spline, limits)
        solver = toppra.algorithm.TOPPRA([constraint], parameter_path, grid, solver_wrapper="seidel")
        _, speeds, _ = solver.compute_parameterization(0, 0)
        if speeds is None or not (speeds[:-1] + speeds[1:] > 0).all():
            # The solver can fail numerically on paths shorter than about 0.001 rad. Such a path accelerates to its
            # middle and decelerates from there; `sample_trajectories` slows that down to the limits.
            speeds = _MAX_PATH_SPEED * np.sqrt(2 * np.minimum(grid, grid[-1] - grid) / grid[-1])
        durations_s = 2 * np.diff(grid) / (speeds[:-1] + speeds[1:])
        coefficients = np.array([np.diff(speeds) / durations_s / 2, speeds[:-1], grid[:-1]])
        self._parameter_by_time = PPoly(coefficients, np.append(0, durations_s.cumsum()))

    def sample_trajectories(self, min_duration_s: float = 0.0) -> list[Trajectory]:
        """Return one trajectory for each arm, sampled every servo period and slowed to at least `min_duration_s`."""
        trajectories = self._sample_uniform_trajectories(max(min_duration_s, self._parameter_by_time.x[-1]))
        # The solver enforces the limits at grid points only. Slowing down removes any excess between them.
        while (excess := max(map(self._compute_slowdown_factor, self._arms, trajectories, strict=True))) > _MAX_EXCESS:
            trajectories = self._sample_uniform_trajectories(excess * trajectories[0].times_s[-1])
        return trajectories

    def _sample_uniform_trajectories(self, duration_s: float) -> list[Trajectory]:
        optimal_duration_s = self._parameter_by_time.x[-1]
        if duration_s > MAX_DURATION_S:
            raise UnsafeMotionError(f"The motion would take {duration_s:.0f} s. The limit is {MAX_DURATION_S:.0f} s.")
        sample_count = int(np.ceil(duration_s / SERVO_PERIOD_S)) + 1
        joints_rad = self._spline(self._parameter_by_time(np.linspace(0, optimal_duration_s, sample_count)))
        times_s = SERVO_PERIOD_S * np.arange(sample_count)
        return [Trajectory(times_s, path) for path in np.hsplit(joints_rad, len(self._arms))]

    def _compute_slowdown_factor(self, arm: MountedArm, trajectory: Trajectory) -> float:
        """Return the factor on the duration of `trajectory` that brings all rates of `arm` within the limits."""
        peaks = measure_peak_rates(arm, trajectory)
        return max(
            peaks.joint_speed_rad_s / self._limits.joint_speed_rad_s,
            peaks.tool_speed_m_s / self._limits.tool_speed_m_s,
            (peaks.joint_acceleration_rad_s2 / self._limits.joint_acceleration_rad_s2) ** 0.5,
            (peaks.tool_acceleration_m_s2 / self._limits.tool_acceleration_m_s2) ** 0.5,
        )


def _fit_spline(joints_rad: np.ndarray) -> BSpline:
    """Return a cubic B-spline within the convex hull of the polyline `joints_rad`.

    Its parameter is proportional to arc length.
    """
    steps_rad = np.linalg.norm(np.diff(joints_rad, axis=0), axis=1)
    is_moving = steps_rad >= steps_rad.max() / 1000
    samples_rad = np.vstack([joints_rad[:-1][is_moving], joints_rad[-1]])
    steps_rad = np.maximum(steps_rad[is_moving], 1e-12)
    parameters = _PARAMETER_STEP * np.append(0, steps_rad.cumsum()) / steps_rad.max()
    # Point reflection at both ends makes the spline pass through them.
    knots = np.pad(parameters, 3, mode="reflect", reflect_type="odd")
    polyline = make_interp_spline(knots, np.pad(samples_rad, ((3, 3), (0, 0)), mode="reflect", reflect_type="odd"), k=1)
    # Control points at the means of three knots reproduce straight parts exactly.
    return BSpline(knots, polyline((knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3), 3)


class _RateConstraint(toppra.constraint.LinearConstraint):  # type: ignore[misc]
    """This constraint expresses the `limits` of `arms` along the joint path `spline` in TOPP-RA's form.

    The form is |a u + b x| <= 1 with an upper bound on x, for path acceleration u and squared path speed x.
    """

    def __init__(self, arms: Sequence[MountedArm], spline: BSpline, limits: MotionRates) -> None:
        super().__init__()
        self.identical = True
        self._arms = arms
        self._spline = spline
        self._limits = limits

    def compute_constraint_params(self, _path: object, grid: np.ndarray, *_: object) -> tuple[Any, ...]:
        """Return TOPP-RA's constraint coefficients and bounds at the path parameters in `grid`."""
        limits = self._limits
        joint_tangents = self._spline(grid, 1)
        tool_tangents, tool_curvatures = self._differentiate_tool_paths(grid)
        tool_speeds = np.linalg.norm(tool_tangents, axis=-1)
        directions = tool_tangents / np.maximum(tool_speeds, 1e-12)[..., None]
        tangential = np.vecdot(tool_curvatures, directions)
        normal = np.linalg.norm(tool_curvatures - tangential[..., None] * directions, axis=-1)

        tangential_m_s2 = min(_TANGENTIAL_FRACTION * limits.tool_acceleration_m_s2, limits.tool_speed_m_s / _RAMP_S)
        a = np.hstack([joint_tangents / limits.joint_acceleration_rad_s2, tool_speeds / tangential_m_s2])
        b = np.hstack([self._spline(grid, 2) / limits.joint_acceleration_rad_s2, tangential / tangential_m_s2])
        inverse_bounds = np.hstack([
            (joint_tangents / limits.joint_speed_rad_s) ** 2,
            (tool_speeds / limits.tool_speed_m_s) ** 2,
            normal / (_NORMAL_FRACTION * limits.tool_acceleration_m_s2),
        ])  # fmt: skip
        max_x = 1 / inverse_bounds.max(axis=1, initial=_MAX_PATH_SPEED**-2)
        x_bounds = np.column_stack([np.zeros_like(max_x), max_x])
        signs = np.vstack([np.eye(a.shape[1]), -np.eye(a.shape[1])])
        parameters: tuple[Any, ...] = toppra.constraint.canlinear_colloc_to_interpolate(
            a, b, np.zeros_like(a), signs, np.ones(len(signs)), None, None, grid, identical=True
        )
        u_bounds = np.outer(np.full(len(grid), max_x.max() / np.diff(grid).min()), (-1, 1))
        return *parameters[:5], u_bounds, x_bounds

    def _differentiate_tool_paths(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and second derivatives of the tool positions at the path parameters in `grid`.

        Each is grid x arms x 3, in metres, with respect to the path parameter.
        """
        step = _PARAMETER_STEP / 100
        paths = np.split(self._spline(grid + step * np.array([[-1], [0], [1]])), len(self._arms), axis=-1)
        positions_m = [arm.compute_tool_pose(path)[..., :3, 3] for arm, path in zip(self._arms, paths, strict=True)]
        before_m, at_m, after_m = np.stack(positions_m, axis=2)
        return (after_m - before_m) / (2 * step), (after_m - 2 * at_m + before_m) / step**2
