"""Compute the servo targets and the braking ramp of one trajectory, and measure an arm's tracking error."""

from dataclasses import dataclass

import numpy as np

DECELERATION_RAD_S2 = 10.0
# The longest braking ramp, from a UR joint's top speed, covers this much of a trajectory.
_MAX_BRAKING_PATH_S = np.pi / DECELERATION_RAD_S2 / 2


@dataclass(frozen=True)
class ServoPath:
    """This class holds the fields of a checked `Trajectory`, for a process that does not import the planner."""

    times_s: np.ndarray
    joints_rad: np.ndarray
    tolerances_rad: np.ndarray
    max_lag_s: float


class PathFollower:
    """A follower maps the time since a motion's start to a time on `path`.

    The two times are equal until `start_braking` is called.
    """

    def __init__(self, path: ServoPath) -> None:
        self._path = path
        self._segment_speeds_rad_s = np.abs(np.diff(path.joints_rad, axis=0)).max(1) / np.diff(path.times_s)
        # The path time at which braking began, and the ramp's duration.
        self._braking_start_s = np.inf
        self._braking_duration_s = 0.0
        self.elapsed_s = 0.0

    @property
    def is_braking(self) -> bool:
        return bool(np.isfinite(self._braking_start_s))

    def get_settling_time_s(self) -> float:
        """Return the time since the servo target reached its final value, which is negative before then."""
        return self.elapsed_s - min(self._path.times_s[-1], self._braking_start_s + self._braking_duration_s)

    def get_target_rad(self) -> np.ndarray:
        """Return the joint angles to command at `elapsed_s`."""
        return self._interpolate_joints_rad(np.array([self._get_path_time_s(self.elapsed_s)]))[0]

    def get_peak_speed_rad_s(self) -> float:
        """Return the highest planned speed of any joint on the part of the path that braking now could cover."""
        path_time_s = self._get_path_time_s(self.elapsed_s)
        times_s = self._path.times_s
        ahead = (times_s[1:] > path_time_s) & (times_s[:-1] < path_time_s + _MAX_BRAKING_PATH_S)
        return float(self._segment_speeds_rad_s[ahead].max(initial=0))

    def start_braking(self, speed_rad_s: float) -> None:
        """Start a braking ramp along the path that decelerates a joint from `speed_rad_s` at `DECELERATION_RAD_S2`."""
        if not self.is_braking:
            self._braking_start_s = self.elapsed_s
            self._braking_duration_s = speed_rad_s / DECELERATION_RAD_S2

    def measure_deviation(self, joints_rad: np.ndarray) -> tuple[float, float]:
        """Return the largest joint deviation of `joints_rad` from the last `max_lag_s` of the path, and its tolerance.

        Both are in radians, at the path point that minimises the deviation minus the tolerance.
        """
        times_s = self._path.times_s
        first_s = self._get_path_time_s(self.elapsed_s - self._path.max_lag_s)
        last_s = self._get_path_time_s(self.elapsed_s)
        window_s = np.concatenate([[first_s], times_s[(times_s > first_s) & (times_s < last_s)], [last_s]])
        vertices_rad = self._interpolate_joints_rad(window_s)
        steps_rad = np.diff(vertices_rad, axis=0)
        offsets_rad = joints_rad - vertices_rad[:-1]
        fractions = np.clip((offsets_rad * steps_rad).sum(1) / np.maximum((steps_rad**2).sum(1), 1e-18), 0, 1)
        deviations_rad = np.abs(offsets_rad - fractions[:, None] * steps_rad).max(1)
        tolerances_rad = np.interp(window_s[:-1] + fractions * np.diff(window_s), times_s, self._path.tolerances_rad)
        best_index = np.argmin(deviations_rad - tolerances_rad)
        return float(deviations_rad[best_index]), float(tolerances_rad[best_index])

    def _get_path_time_s(self, elapsed_s: float) -> float:
        if elapsed_s <= self._braking_start_s:
            return elapsed_s
        braked_s = elapsed_s - self._braking_start_s
        if braked_s >= self._braking_duration_s:
            return self._braking_start_s + self._braking_duration_s / 2
        return elapsed_s - braked_s**2 / (2 * self._braking_duration_s)

    def _interpolate_joints_rad(self, path_times_s: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(path_times_s, self._path.times_s, q) for q in self._path.joints_rad.T])
