"""Fit the table's height map to fingertip touches, and reject a map whose error bound exceeds 1 mm.

The heights are in one arm's calibrated frame. They include that arm's base and tool errors, which therefore cancel when
the same arm picks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from foldline.cell.reachability import can_pick
from foldline.cell.station_config import Station
from foldline.core.errors import InputError
from foldline.core.gripper import Side
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.height_map import HeightMap

MAX_ERROR_M = 0.001
# Beyond this distance from z = 0, the touch or the camera calibration is wrong.
MAX_HEIGHT_M = 0.015
MAX_TILT_RAD = np.radians(8)
_GRID_STEP_M = 0.04
# Distances from any point of the pick area to the nearest touch: as planned, and the accepted maximum.
_PLANNED_GAP_M = 0.1
_MAX_GAP_M = 0.16
_TOUCH_ROW_WIDTH_M = 0.15
_MAX_CROSS_VALIDATION_M = 0.0008
_MAX_REPEATED_TOUCHES = 3
# A repeated touch that is this close to the first one confirms it.
_CONFIRMATION_M = 0.0003
# A step in the heights is cloth or paper if it exceeds both sizes, and raises the log-likelihood by the minimum gain.
_MIN_STEP_M = 0.0005
_MIN_STEP_SIGMAS = 2.5
_MIN_STEP_LOG_LIKELIHOOD_GAIN = 6.0
_STEP_REGION_COUNT = 4000
_STEP_REGION_HALF_SIZES_M = (0.1, 0.5)
# The error bound is this many standard deviations, plus the depth to which a touch presses into the table.
_BOUND_SIGMAS = 3.0
_TOUCH_BIAS_M = 0.0002

# Priors of the Gaussian process, as standard deviations: the offset, the slopes and the fingertip's corner weight.
_OFFSET_PRIOR_M = 0.01
_SLOPE_PRIOR = 0.01
_CORNER_PRIOR = 0.5
# Candidates for its hyperparameters. The most likely combination is used.
_NOISES_M = (0.00012, 0.00016, 0.0002, 0.00026, 0.00035, 0.0005)
_BOWS_M = (0.001, 0.003, 0.009)
_BOW_LENGTH_M = 0.8
_WAVES_M = (0.0001, 0.0002, 0.0004, 0.0008)
_WAVE_LENGTH_M = 0.25


class OutlierError(InputError):
    """The touch at `touch_index` deviates from the others by `error_m`, which is positive if it is too high."""

    def __init__(self, message: str, touch_index: int, error_m: float) -> None:
        super().__init__(message)
        self.touch_index = touch_index
        self.error_m = error_m


@dataclass(frozen=True)
class Touch:
    """A touch is one measurement of the closed fingertips in contact with the table."""

    # The centre of their end face, in the world frame.
    position_m: np.ndarray
    # The fingers' angle from the vertical.
    tilt_rad: float
    # How far the lowest corner of a rectangular end face is below its centre.
    corner_drop_m: float


def measure_touch(arm: MountedArm, joints_rad: np.ndarray) -> Touch:
    """Return the position and tilt of the closed fingertips of `arm` at `joints_rad`."""
    tool = arm.compute_tool_pose(joints_rad)
    half_size_m = (arm.jaws.pad_width_m / 2, arm.jaws.finger_thickness_m)
    return Touch(
        position_m=tool[:3, 3] + arm.jaws.fingertip_offset_m * tool[:3, 2],
        tilt_rad=float(np.arccos(np.clip(-tool[2, 2], -1, 1))),
        corner_drop_m=float(np.abs(tool[2, :2]) @ half_size_m),
    )


def find_pick_area_m(station: Station, side: Side) -> np.ndarray:
    """Return the n x 2 grid points on the table of `station` at which the arm on `side` can pick.

    Raise InputError if there are none.
    """
    points_m = _make_grid_m(station).reshape(-1, 2)
    points_m = points_m[(np.abs(points_m) <= station.table_half_size_m).all(1)]
    points_m = points_m[can_pick(station, side, np.pad(points_m, ((0, 0), (0, 1))))]
    if not len(points_m):
        raise InputError(f"The {side} arm of station '{station.name}' cannot reach the table. Check base_m.")
    return points_m


def plan_touches_m(pick_area_m: np.ndarray) -> np.ndarray:
    """Return n x 2 points that cover `pick_area_m` and its boundary, in rows of alternating direction."""
    targets_m = pick_area_m[:1]
    while True:
        gaps_m = cdist(pick_area_m, targets_m).min(1)
        if gaps_m.max() <= _PLANNED_GAP_M:
            break
        targets_m = np.vstack([targets_m, pick_area_m[gaps_m.argmax()]])
    rows = np.floor(targets_m[:, 1] / _TOUCH_ROW_WIDTH_M)
    return targets_m[np.lexsort((np.where(rows % 2, -targets_m[:, 0], targets_m[:, 0]), rows))]


def measure_height_map(
    station: Station, side: Side, touch_count: int, record_touch: Callable[[int, str], Touch]
) -> tuple[HeightMap, dict[str, float]]:
    """Return the height map of the arm on `side` of `station`, and its residuals in millimetres.

    `record_touch` is called for each of `touch_count` touches, and again for up to three outliers. It takes the touch's
    index and the reason for repeating it, which is empty on the first call.
    """
    touches = [record_touch(index, "") for index in range(touch_count)]
    for _ in range(_MAX_REPEATED_TOUCHES):
        try:
            return fit_height_map(station, side, touches)
        except OutlierError as outlier:
            problem = f"Touch {outlier.touch_index + 1} differs from the others by {1000 * outlier.error_m:+.1f} mm. "
            repeated = record_touch(outlier.touch_index, problem)
            if abs(repeated.position_m[2] - touches[outlier.touch_index].position_m[2]) < _CONFIRMATION_M:
                raise
            touches[outlier.touch_index] = repeated
    return fit_height_map(station, side, touches)


def fit_height_map(station: Station, side: Side, touches: list[Touch]) -> tuple[HeightMap, dict[str, float]]:
    """Return a height map fitted to `touches` by the arm on `side` of `station`, and its residuals in millimetres.

    Raise InputError unless its error bound is within 1 mm and within the table clearance wherever that arm can pick.
    Where the bound is larger, outside that area, the map is raised by the excess.
    """
    pick_area_m = find_pick_area_m(station, side)
    positions_m = np.array([touch.position_m for touch in touches])
    gap_m = _check_coverage(side, pick_area_m, positions_m[:, :2])
    candidates = _make_candidates(touches)
    process = min(candidates, key=_GaussianProcess.compute_negative_log_likelihood)
    cross_validation_m = _check_cross_validation(side, positions_m, process.compute_leave_one_out_residuals_m())
    _check_for_height_step(side, candidates, process)

    heights_m, bounds_m = process.predict_heights_m(pick_area_m)
    tolerance_m = min(MAX_ERROR_M, station.limits.table_clearance_m)
    if bounds_m.max() > tolerance_m:
        raise InputError(
            f"The {side} arm's height map is uncertain by {1000 * bounds_m.max():.2f} mm, above the limit of "
            f"{1000 * tolerance_m:g} mm, so nothing was saved. Clear the table, and touch it lightly with the "
            "fingers vertical."
        )
    if np.abs(heights_m).max() > MAX_HEIGHT_M:
        raise InputError(
            f"The {side} arm finds the table up to {1000 * np.abs(heights_m).max():.0f} mm from z = 0, so nothing was "
            "saved. Run 'foldline calibrate camera' and 'foldline calibrate tool' again."
        )
    residuals_m = {
        "noise_mm": process.noise_m,
        "cross_validation_mm": cross_validation_m,
        "error_bound_mm": bounds_m.max(),
        "largest_gap_mm": gap_m,
        "height_range_mm": np.ptp(heights_m),
    }
    return _sample_height_map(station, process), {name: 1000 * float(value) for name, value in residuals_m.items()}


@dataclass(frozen=True)
class _GaussianProcess:
    """This process models a touch's height as a plane plus bow, waviness, noise and a multiple of its corner drop.

    The multiple is fitted, because it is 1 for rectangular fingertips and 0 for pointed ones.
    """

    # n x 3: x, y and the corner drop.
    inputs_m: np.ndarray
    heights_m: np.ndarray
    noise_m: float
    bow_m: float
    wave_m: float

    def compute_negative_log_likelihood(self) -> float:
        covariance = self._compute_touch_covariance()
        misfit = self.heights_m @ np.linalg.solve(covariance, self.heights_m)
        return float(misfit + np.linalg.slogdet(covariance).logabsdet) / 2

    def fit_height_step(self, regions: np.ndarray) -> tuple[float, float]:
        """Return the negative log-likelihood and the height in metres of the most likely step in the table.

        Each row of `regions` is a mask of the touches that one candidate step offsets.
        """
        weighted = regions @ np.linalg.inv(self._compute_touch_covariance())
        scores = weighted @ self.heights_m
        steps_m = scores / (weighted * regions).sum(1)
        gains = scores * steps_m / 2
        return self.compute_negative_log_likelihood() - float(gains.max()), float(steps_m[gains.argmax()])

    def compute_leave_one_out_residuals_m(self) -> np.ndarray:
        """Return each touch's height minus its prediction from all the other touches."""
        precision = np.linalg.inv(self._compute_touch_covariance())
        return precision @ self.heights_m / precision.diagonal()

    def predict_heights_m(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the heights that vertical fingers would measure at the n x 2 `points_m`, and their error bounds."""
        inputs_m = np.pad(points_m, ((0, 0), (0, 1)))
        covariance = self._compute_covariance(self.inputs_m, inputs_m)
        weights = np.linalg.solve(self._compute_touch_covariance(), covariance)
        prior_variances = self._compute_covariance(inputs_m, inputs_m).diagonal()
        variances = prior_variances - (weights * covariance).sum(0)
        return self.heights_m @ weights, _BOUND_SIGMAS * np.sqrt(variances) + _TOUCH_BIAS_M

    def _compute_touch_covariance(self) -> np.ndarray:
        return self._compute_covariance(self.inputs_m, self.inputs_m) + self.noise_m**2 * np.eye(len(self.inputs_m))

    def _compute_covariance(self, first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
        linear = first_m * np.square((_SLOPE_PRIOR, _SLOPE_PRIOR, _CORNER_PRIOR)) @ second_m.T
        squared_distances = cdist(first_m[:, :2], second_m[:, :2], "sqeuclidean")
        bow = self.bow_m**2 * np.exp(-squared_distances / (2 * _BOW_LENGTH_M**2))
        waviness = self.wave_m**2 * np.exp(-squared_distances / (2 * _WAVE_LENGTH_M**2))
        return _OFFSET_PRIOR_M**2 + linear + bow + waviness


def _make_candidates(touches: list[Touch]) -> list[_GaussianProcess]:
    inputs_m = np.array([(*touch.position_m[:2], touch.corner_drop_m) for touch in touches])
    heights_m = np.array([touch.position_m[2] for touch in touches])
    return [_GaussianProcess(inputs_m, heights_m, *values) for values in product(_NOISES_M, _BOWS_M, _WAVES_M)]


def _check_for_height_step(side: Side, candidates: list[_GaussianProcess], smooth_fit: _GaussianProcess) -> None:
    """Raise InputError if a step in the table fits the touches of the arm on `side` much better than `smooth_fit`.

    The step is fitted with each of the Gaussian processes in `candidates`. A thin cloth raises many neighbouring
    touches equally, so cross-validation does not detect it.
    """
    regions = _sample_regions(smooth_fit.inputs_m[:, :2])
    negative_log_likelihood, step_m = min(candidate.fit_height_step(regions) for candidate in candidates)
    log_likelihood_gain = smooth_fit.compute_negative_log_likelihood() - negative_log_likelihood
    min_step_m = max(_MIN_STEP_M, _MIN_STEP_SIGMAS * smooth_fit.noise_m)
    if abs(step_m) > min_step_m and log_likelihood_gain > _MIN_STEP_LOG_LIKELIHOOD_GAIN:
        raise InputError(
            f"The {side} arm's touches show a step of {1000 * abs(step_m):.1f} mm in the table, so nothing was saved. "
            "Remove all cloth and paper from the table, and touch it with even pressure."
        )


def _sample_regions(points_m: np.ndarray) -> np.ndarray:
    """Return a regions x points matrix that is 1 where one of `points_m` is inside a random rectangle.

    The seed is fixed, and rectangles that contain all or none of the points are omitted.
    """
    rng = np.random.default_rng(0)
    centres_m = rng.uniform(points_m.min(0), points_m.max(0), (_STEP_REGION_COUNT, 2))
    half_sizes_m = rng.uniform(*_STEP_REGION_HALF_SIZES_M, (_STEP_REGION_COUNT, 1, 2))
    rotations = Rotation.from_rotvec(np.outer(rng.uniform(0, np.pi, _STEP_REGION_COUNT), (0, 0, 1))).as_matrix()
    local_m = (points_m - centres_m[:, None]) @ rotations[:, :2, :2]
    is_inside = (np.abs(local_m) < half_sizes_m).all(-1)
    is_partial = is_inside.any(1) & ~is_inside.all(1)
    return is_inside[is_partial].astype(float)


def _check_coverage(side: Side, pick_area_m: np.ndarray, touched_m: np.ndarray) -> float:
    gaps_m = cdist(pick_area_m, touched_m).min(1)
    if gaps_m.max() > _MAX_GAP_M:
        x_m, y_m = pick_area_m[gaps_m.argmax()]
        raise InputError(
            f"The {side} arm can pick at x = {x_m:.2f} m, y = {y_m:.2f} m, but the nearest touch is "
            f"{gaps_m.max():.2f} m from there, so nothing was saved. Touch the table at every requested point."
        )
    return float(gaps_m.max())


def _check_cross_validation(side: Side, positions_m: np.ndarray, errors_m: np.ndarray) -> float:
    index = int(np.abs(errors_m).argmax())
    error_m = float(errors_m[index])
    if abs(error_m) > _MAX_CROSS_VALIDATION_M:
        x_m, y_m, _ = positions_m[index]
        raise OutlierError(
            f"The {side} arm's touch at x = {x_m:.2f} m, y = {y_m:.2f} m differs from the surrounding touches by "
            f"{1000 * error_m:+.1f} mm, so nothing was saved. Clear the table, and touch it lightly.",
            index,
            error_m,
        )
    return abs(error_m)


def _make_grid_m(station: Station) -> np.ndarray:
    """Return a rows x columns x 2 grid of world points that covers the table of `station`."""
    half_counts = np.ceil(np.divide(station.table_half_size_m, _GRID_STEP_M))
    axes_m = [_GRID_STEP_M * np.arange(-count, count + 1) for count in half_counts]
    return np.stack(np.meshgrid(*axes_m, indexing="ij"), axis=-1)


def _sample_height_map(station: Station, process: _GaussianProcess) -> HeightMap:
    grid_m = _make_grid_m(station)
    rows_m = []
    for points_m in grid_m:
        heights_m, bounds_m = process.predict_heights_m(points_m)
        raised_m = heights_m + np.maximum(bounds_m - MAX_ERROR_M, 0)
        rows_m.append(np.clip(raised_m, -MAX_HEIGHT_M, MAX_HEIGHT_M).round(5).tolist())
    return HeightMap(origin_m=grid_m[0, 0].round(6).tolist(), step_m=_GRID_STEP_M, heights_m=tuple(rows_m))
