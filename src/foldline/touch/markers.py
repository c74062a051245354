"""Detect the dark markers that are printed on a tactile sensor's gel, and track them from frame to frame."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

# An upper bound on a marker's width, as a fraction of the frame's shorter side.
_MAX_MARKER_WIDTH_FRACTION = 0.085
_MIN_DARKNESS_THRESHOLD = 0.15
# Blobs that are smaller than this fraction of a typical marker are noise.
_MIN_AREA_FRACTION = 0.25
# The maximum distance between a marker and the position that its neighbours predict, in marker pitches.
_MATCH_RADIUS_PITCHES = 0.42
_NEIGHBOURHOOD_SIGMA_PITCHES = 0.8
_MATCH_ITERATION_COUNT = 3
# Valid displacements require this many detected markers, and this fraction of the markers in the rest frame.
MIN_MARKER_COUNT = 4
_MIN_TRACKED_FRACTION = 0.5


def compute_darkness(frame: np.ndarray) -> np.ndarray:
    """Return the darkness of each pixel of the RGB `frame`, from 0 on bare gel to 1 on a black marker."""
    red, green, blue = cv2.split(frame)
    # An indentation dims some colours and brightens others. Only a marker dims them all.
    max_green_blue = np.maximum(green, blue)
    brightness = np.maximum(red, max_green_blue).astype(np.float32)
    kernel_size_px = int(_MAX_MARKER_WIDTH_FRACTION * min(frame.shape[:2])) | 1
    # GelSight's own recorder draws pure red arrows over the markers.
    is_red = (red > 110) & (red // 3 > max_green_blue)
    is_overlay = cv2.dilate(is_red.astype(np.uint8), np.ones((2, 2))) > 0
    if is_overlay.any():
        brightness = inpaint_pixels(brightness, is_overlay, kernel_size_px / 12)
    brightness = cv2.GaussianBlur(brightness, (0, 0), kernel_size_px / 20)
    background = cv2.morphologyEx(brightness, cv2.MORPH_CLOSE, np.ones((kernel_size_px, kernel_size_px)))
    return 1 - (brightness + 1) / (background + 1)


def inpaint_pixels(image: np.ndarray, mask: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return `image` with each pixel in `mask` replaced by a Gaussian-weighted mean of the unmasked pixels.

    `sigma_px` is the Gaussian's standard deviation.
    """
    validity = (~mask).astype(np.float32)
    weight_sums = cv2.GaussianBlur(validity, (0, 0), sigma_px) + 1e-6
    if image.ndim == 3:
        validity = validity[..., None]
        weight_sums = weight_sums[..., None]
        mask = mask[..., None]
    return np.where(mask, cv2.GaussianBlur(image * validity, (0, 0), sigma_px) / weight_sums, image)


def _compute_darkness_threshold(darkness: np.ndarray) -> float:
    marker_darkness = float(np.quantile(darkness[::2, ::2], 0.99))
    return max(marker_darkness / 2, _MIN_DARKNESS_THRESHOLD)


def _find_markers(darkness: np.ndarray, threshold: float) -> np.ndarray:
    """Return the centroid (x, y) of each blob whose `darkness` exceeds `threshold`."""
    _, _, statistics, centroids_px = cv2.connectedComponentsWithStats((darkness > threshold).astype(np.uint8))
    # Component 0 is the background.
    areas = statistics[1:, cv2.CC_STAT_AREA]
    typical_area = (areas**2).sum() / max(areas.sum(), 1)
    return centroids_px[1:][areas >= _MIN_AREA_FRACTION * typical_area]


class _MarkerMatch(NamedTuple):
    # The cost grows with the roughness of the displacement field, and with the number of unmatched markers.
    cost: float
    displacements_px: np.ndarray
    is_visible: np.ndarray


class MarkerTracker:
    """This class tracks the markers that it detects in `rest_darkness`, the darkness image of a frame without contact.

    The displacement of an undetected marker is interpolated from its neighbours.
    """

    def __init__(self, rest_darkness: np.ndarray) -> None:
        self.darkness_threshold = _compute_darkness_threshold(rest_darkness)
        self.rest_px = _find_markers(rest_darkness, self.darkness_threshold)
        marker_count = len(self.rest_px)
        self.displacements_px = np.zeros_like(self.rest_px)
        self.is_visible = np.ones(marker_count, bool)
        # The large diagonal excludes each marker from its own neighbours.
        distances_px = cdist(self.rest_px, self.rest_px) + np.diag(np.full(marker_count, 1e6))
        self._pitch_px = float(np.median(distances_px.min(1))) if marker_count else 1.0
        sigma_px = _NEIGHBOURHOOD_SIGMA_PITCHES * self._pitch_px
        self._neighbour_weights = np.exp(-0.5 * (distances_px / sigma_px) ** 2) + 1e-9

    @property
    def is_tracking(self) -> bool:
        """Return whether enough markers were detected in the last frame for `displacements_px` to be valid."""
        return bool(self.is_visible.sum() >= max(MIN_MARKER_COUNT, _MIN_TRACKED_FRACTION * len(self.is_visible)))

    def update_displacements(self, darkness: np.ndarray) -> None:
        """Update `displacements_px` and `is_visible` from a new frame's `darkness` image."""
        detections_px = _find_markers(darkness, self.darkness_threshold)
        # The gel relaxes within one frame of a release, so both zero and the last displacements are initial estimates.
        initial_estimates_px = (self.displacements_px, 0 * self.displacements_px)
        matches = [self._match_markers(detections_px, estimate_px) for estimate_px in initial_estimates_px]
        best_match = min(matches, key=lambda match: match.cost)
        self.displacements_px = best_match.displacements_px
        self.is_visible = best_match.is_visible

    def _match_markers(self, detections_px: np.ndarray, initial_displacements_px: np.ndarray) -> _MarkerMatch:
        """Match `detections_px` to the markers, and return the cost, the displacements and the visibility mask.

        Starting from `initial_displacements_px`, the search alternates between assigning detections and predicting each
        marker's displacement from its neighbours.
        """
        radius_px = _MATCH_RADIUS_PITCHES * self._pitch_px
        predicted_px = initial_displacements_px
        for _ in range(_MATCH_ITERATION_COUNT):
            distances_px = cdist(self.rest_px + predicted_px, detections_px)
            marker_indices, detection_indices = linear_sum_assignment(np.minimum(distances_px, radius_px) ** 2)
            is_close = distances_px[marker_indices, detection_indices] < radius_px
            marker_indices = marker_indices[is_close]
            detection_indices = detection_indices[is_close]
            is_visible = np.isin(np.arange(len(self.rest_px)), marker_indices)
            if not is_visible.any():
                return _MarkerMatch(np.inf, initial_displacements_px, is_visible)
            measured_px = detections_px[detection_indices] - self.rest_px[marker_indices]
            weights = self._neighbour_weights[:, marker_indices]
            predicted_px = weights @ measured_px / weights.sum(1, keepdims=True)
        displacements_px = predicted_px.copy()
        displacements_px[marker_indices] = measured_px
        cost = np.square(displacements_px - predicted_px).sum() + (~is_visible).sum() * (radius_px / 2) ** 2
        return _MarkerMatch(cost, displacements_px, is_visible)
