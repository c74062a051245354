"""Calibrate a tactile sensor from presses of a ball with a known diameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from foldline.core.errors import InputError
from foldline.core.geometry.camera import make_pixel_grid
from foldline.touch import height_map
from foldline.touch.processing import GelCalibration, TactileProcessor, UnwarpTransform

MIN_PRESS_COUNT = 3
# The limit on the RMS depth error, as a fraction of the ball's radius.
_MAX_RESIDUAL_FRACTION = 0.05

_MIN_RING_RADIUS_CELLS = 3
_RAY_COUNT = 36
_SAMPLES_PER_RAY = 100
_CENTRING_ITERATION_COUNT = 5
# The fractions of a ray's peak colour change that define the ring's outer edge and the rim of the contact.
_OUTER_EDGE_FRACTION = 0.6
_RIM_FRACTION = 0.9

_SLOPE_RIDGE_PENALTY = 2e-4
_DEPTH_RIDGE_PENALTY = 0.05
# The weight of the flat gel around a press, relative to the contact, and the stride at which it is sampled.
_BACKGROUND_WEIGHT = 0.3
_BACKGROUND_STRIDE = 20


@dataclass(frozen=True)
class BallPress:
    """This class describes the circular contact between the calibration ball and the sensor's gel.

    Its arrays have half the frame's resolution, but lengths are in full-resolution pixels.
    """

    # The (x, y) of each cell relative to the centre of the contact.
    offsets_px: np.ndarray
    radius_px: float

    @property
    def distances_px(self) -> np.ndarray:
        """Return the distance of each cell from the centre of the contact."""
        return np.linalg.norm(self.offsets_px, axis=-1)

    @property
    def contact_mask(self) -> np.ndarray:
        """Return the mask of the cells inside the contact."""
        return self.distances_px < self.radius_px

    def compute_heights_px(self, ball_radius_px: float) -> np.ndarray:
        """Return the surface height above the centre of a sphere of radius `ball_radius_px`, at each contact cell."""
        return np.sqrt(ball_radius_px**2 - self.distances_px[self.contact_mask] ** 2)

    def compute_rms_error_px(self, depth_px: np.ndarray, ball_radius_px: float) -> float:
        """Return the RMS difference between the depth map `depth_px` and a sphere of radius `ball_radius_px`.

        Only cells inside the contact are compared, and a constant offset is ignored.
        """
        return float((depth_px[self.contact_mask] - self.compute_heights_px(ball_radius_px)).std())


def find_press(rest_colour: np.ndarray, colour: np.ndarray) -> BallPress | None:
    """Return the ball contact that changes the colour planes `rest_colour` to `colour`, or None if none is detected.

    The gel is level under the ball's centre and steepest at the rim of the contact, so the colours change in a ring.
    """
    change = cv2.GaussianBlur(height_map.compute_colour_distance(rest_colour, colour), (0, 0), 0.7)
    change_mask = (change > max(0.2 * change.max(), height_map.MIN_COLOUR_DISTANCE)).astype(np.uint8)
    contours, _ = cv2.findContours(change_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))
    disc_mask = cv2.fillConvexPoly(np.zeros_like(change_mask), hull, 1)
    edge_distances = cv2.distanceTransform(np.pad(disc_mask, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    if edge_distances.max() < _MIN_RING_RADIUS_CELLS:
        return None
    initial_centre = np.array(cv2.minMaxLoc(edge_distances)[3], float)
    centre, radius = _fit_ring(change, initial_centre, ray_length=1.4 * float(edge_distances.max()))
    offsets = make_pixel_grid(*change.shape[::-1]) - centre
    return BallPress(height_map.STRIDE_PX * offsets, height_map.STRIDE_PX * radius)


def _fit_ring(change: np.ndarray, centre: np.ndarray, ray_length: float) -> tuple[np.ndarray, float]:
    """Return the centre and the radius, in cells, of the ring in the colour distance map `change`.

    The map is sampled along radial rays of `ray_length` cells, starting from the initial estimate `centre`.
    """
    directions = np.exp(2j * np.pi * np.arange(_RAY_COUNT) / _RAY_COUNT).view(float).reshape(-1, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    for _ in range(_CENTRING_ITERATION_COUNT):
        rays = cv2.warpPolar(change, (_SAMPLES_PER_RAY, _RAY_COUNT), centre.tolist(), ray_length, flags)
        # The lights differ in strength, so each ray is normalised by its own peak.
        inward_profiles = rays[:, ::-1] / (rays.max(1, keepdims=True) + 1e-9)
        outer_radii, rim_radii = (
            ray_length * (1 - (inward_profiles > fraction).argmax(1) / _SAMPLES_PER_RAY)
            for fraction in (_OUTER_EDGE_FRACTION, _RIM_FRACTION)
        )
        centre = centre + 2 * outer_radii @ directions / _RAY_COUNT
    return centre, float(np.median(rim_radii))


def calibrate_gel(
    rest_frame: np.ndarray,
    frames: Mapping[str, np.ndarray],
    ball_diameter_mm: float,
    view_size_mm: Sequence[float],
    corners_px: Any = None,
) -> GelCalibration:
    """Return the calibration fitted to `frames`, each of which shows one press of a ball of `ball_diameter_mm`.

    The keys of `frames` name them in error messages, and `rest_frame` shows the sensor without contact. `view_size_mm`
    is the length and width of the visible gel. `corners_px` holds its corners in the raw frames, or is None if it fills
    them.
    """
    if len(frames) < MIN_PRESS_COUNT:
        raise InputError(f"{len(frames)} presses are too few. Give about ten, spread over the gel.")
    unwarp = UnwarpTransform.from_frame(rest_frame, view_size_mm[0] / view_size_mm[1], corners_px)
    pixel_mm = view_size_mm[0] / unwarp.size_px[0]
    ball_radius_px = ball_diameter_mm / 2 / pixel_mm
    processor = TactileProcessor(rest_frame, unwarp)
    rest_colour = processor.rest_colour
    detections = _detect_presses(processor, frames, ball_radius_px)
    samples = [(press, height_map.compute_features(rest_colour, colour)) for press, colour in detections]
    initial_weights = _fit_slopes(samples, ball_radius_px)
    weights = _fit_depths(samples, ball_radius_px, initial_weights).reshape(2, -1)
    errors_px = [
        press.compute_rms_error_px(height_map.compute_depth_px(rest_colour, colour, weights), ball_radius_px)
        for press, colour in detections
    ]
    residual_mm = pixel_mm * float(np.sqrt(np.mean(np.square(errors_px))))
    if residual_mm > _MAX_RESIDUAL_FRACTION * ball_diameter_mm / 2:
        raise InputError(
            f"The presses deviate from the ball's shape by {residual_mm:.2f} mm, and the worst is "
            f"{list(frames)[np.argmax(errors_px)]}. Press straight down, away from the gel's edge."
        )
    return GelCalibration(
        unwarp=unwarp,
        pixel_mm=pixel_mm,
        weights=weights.round(5).tolist(),
        residual_mm=residual_mm,
        resting_colours=processor.compute_rest_thumbnail().astype(float).round(3).tolist(),
    )


def _detect_presses(
    processor: TactileProcessor, frames: Mapping[str, np.ndarray], ball_radius_px: float
) -> list[tuple[BallPress, np.ndarray]]:
    """Return the press and the colour planes of each of `frames`, as computed by `processor`.

    Raise InputError if a frame shows no press, or one whose radius is not below `ball_radius_px`.
    """
    detections = []
    for name, frame in frames.items():
        processor.set_frame(frame)
        colour = processor.compute_colour()
        press = find_press(processor.rest_colour, colour)
        if press is None:
            raise InputError(f"{name} shows no press. Omit it, and give the frame at rest first.")
        if press.radius_px >= ball_radius_px:
            raise InputError(f"The press in {name} is wider than the ball. Check the sizes of the ball and the gel.")
        detections.append((press, colour))
    return detections


def _fit_slopes(samples: list[tuple[BallPress, np.ndarray]], ball_radius_px: float) -> np.ndarray:
    """Return the flattened weights that map the features in `samples` to a sphere's slopes, by ridge regression.

    `samples` holds (press, features) pairs, and `ball_radius_px` is the sphere's radius.
    """
    inputs = []
    targets = []
    for press, features in samples:
        contact_mask = press.contact_mask
        inputs.append(features[:, contact_mask].T)
        targets.append(-press.offsets_px[contact_mask] / press.compute_heights_px(ball_radius_px)[:, None])
        # The depth is zero around a press, so the slopes in that neighbourhood sum to zero.
        feature_sums = features[:, press.distances_px < 2 * press.radius_px].sum(1)
        inputs.append(feature_sums[None] / contact_mask.sum() ** 0.5 / 2)
        targets.append(np.zeros((1, 2)))
    return _solve_ridge_regression(np.concatenate(inputs), np.concatenate(targets), _SLOPE_RIDGE_PENALTY).T.ravel()


def _fit_depths(
    samples: list[tuple[BallPress, np.ndarray]], ball_radius_px: float, initial_weights: np.ndarray
) -> np.ndarray:
    """Return `initial_weights` refined so that the depth of each of `samples` fits a sphere of radius `ball_radius_px`.

    The integrated depth is also linear in the weights. Fitting it removes the small systematic slope errors that
    integration accumulates.
    """
    inputs = []
    targets = []
    for press, features in samples:
        basis_depths = _integrate_features(features)
        contact_rows = basis_depths[:, press.contact_mask].T
        background_rows = basis_depths[:, press.distances_px > 2 * press.radius_px][:, ::_BACKGROUND_STRIDE].T
        background_scale = np.sqrt(_BACKGROUND_WEIGHT * len(contact_rows) / max(len(background_rows), 1))
        for rows, heights_px in (
            (contact_rows, press.compute_heights_px(ball_radius_px)),
            (background_scale * background_rows, np.zeros(len(background_rows))),
        ):
            if len(rows):
                inputs.append(rows - rows.mean(0))
                targets.append(heights_px - heights_px.mean())
    design_matrix = np.concatenate(inputs)
    residuals_px = np.concatenate(targets) - design_matrix @ initial_weights
    return initial_weights + _solve_ridge_regression(design_matrix, residuals_px, _DEPTH_RIDGE_PENALTY)


def _integrate_features(features: np.ndarray) -> np.ndarray:
    """Return the depth maps from integrating each of `features` as an x slope, followed by each as a y slope."""
    zero_slopes = np.zeros_like(features[0])
    depths_from_x = [height_map.integrate_slopes(feature, zero_slopes) for feature in features]
    depths_from_y = [height_map.integrate_slopes(zero_slopes, feature) for feature in features]
    return np.array(depths_from_x + depths_from_y)


def _solve_ridge_regression(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    inputs = inputs.astype(float)
    return np.linalg.solve(inputs.T @ inputs + penalty * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ targets)
