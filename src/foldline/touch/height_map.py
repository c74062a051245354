"""Reconstruct the indentation depth of a tactile sensor's gel from its colours, by photometric stereo."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from foldline.touch.markers import inpaint_pixels

# Colours are processed at half resolution, because the lighting blurs finer detail.
STRIDE_PX = 2
# Smaller colour changes are treated as noise.
MIN_COLOUR_DISTANCE = 0.04
FEATURE_COUNT = 18
# The intensity that reaches the camera regardless of the slope.
_STRAY_LIGHT = 0.3


def remove_markers(frame: np.ndarray, darkness: np.ndarray, darkness_threshold: float) -> np.ndarray:
    """Return the RGB `frame` as three half-resolution planes from 0 to 1, with its markers inpainted.

    The markers are located by comparing the per-pixel `darkness` with the marker tracker's `darkness_threshold`.
    """
    size_px = (frame.shape[1] // STRIDE_PX, frame.shape[0] // STRIDE_PX)
    marker_mask = cv2.dilate((darkness > 0.7 * darkness_threshold).astype(np.uint8), np.ones((3, 3)))
    small_marker_mask = cv2.resize(255 * marker_mask, size_px, interpolation=cv2.INTER_AREA) > 0
    colour = cv2.resize(frame, size_px, interpolation=cv2.INTER_AREA) / np.float32(255)
    return np.array(cv2.split(inpaint_pixels(colour, small_marker_mask, min(size_px) / 60)))


def compute_colour_distance(rest_colour: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return the per-pixel Euclidean distance between the 3 x height x width `colour` and `rest_colour`."""
    return np.sqrt(np.square(colour - rest_colour).sum(0))


def compute_features(rest_colour: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return the FEATURE_COUNT x height x width features of the planes `colour`, relative to `rest_colour`.

    The gel's slopes are modelled as linear in these features.
    """
    log_ratios = np.log((colour + _STRAY_LIGHT) / (rest_colour + _STRAY_LIGHT))
    # The colour at rest indicates the local strength of each light.
    light_variation = rest_colour - rest_colour.mean((1, 2), keepdims=True)
    constant_factors = np.ones_like(log_ratios)[None]
    lighting_factors = (2 * light_variation)[:, None].repeat(3, 1)
    quadratic_factors = [log_ratios, log_ratios[[1, 2, 0]]]
    factors = np.concatenate([constant_factors, lighting_factors, quadratic_factors])
    # Small changes are attenuated, because noise on the untouched gel would integrate to spurious depth.
    attenuation = np.minimum(compute_colour_distance(rest_colour, colour) / MIN_COLOUR_DISTANCE, 1)
    return (factors * (log_ratios * attenuation)).reshape(FEATURE_COUNT, *log_ratios.shape[1:])


def compute_depth_px(rest_colour: np.ndarray, colour: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the half-resolution depth map of `colour` in frame pixels, for the 2 x FEATURE_COUNT slope `weights`.

    Slopes leave the offset undetermined, so depth 0 is defined where the colour is closest to `rest_colour`.
    """
    slopes_x, slopes_y = np.einsum("sk,kyx->syx", weights, compute_features(rest_colour, colour))
    depth_px = integrate_slopes(slopes_x, slopes_y)
    colour_distances = compute_colour_distance(rest_colour[:, ::3, ::3], colour[:, ::3, ::3])
    is_untouched = colour_distances <= np.median(colour_distances)
    return depth_px - np.median(depth_px[::3, ::3][is_untouched])


def integrate_slopes(slopes_x: np.ndarray, slopes_y: np.ndarray) -> np.ndarray:
    """Return the zero-mean surface that best fits `slopes_x` and `slopes_y`, by solving Poisson's equation by DCT."""
    edge_slopes_x = np.pad((slopes_x[:, 1:] + slopes_x[:, :-1]) / 2, ((0, 0), (1, 1)))
    edge_slopes_y = np.pad((slopes_y[1:] + slopes_y[:-1]) / 2, ((1, 1), (0, 0)))
    spectrum = fft.dctn(np.diff(edge_slopes_x, axis=1) + np.diff(edge_slopes_y, axis=0))
    return STRIDE_PX * fft.idctn(spectrum * _compute_inverse_laplacian(*spectrum.shape))


@cache
def _compute_inverse_laplacian(row_count: int, column_count: int) -> np.ndarray:
    row_eigenvalues, column_eigenvalues = (
        2 * np.cos(np.pi * np.arange(count) / count) - 2 for count in (row_count, column_count)
    )
    eigenvalues = np.add.outer(row_eigenvalues, column_eigenvalues)
    # This sets the mean of the solution to zero.
    eigenvalues[0, 0] = np.inf
    return (1 / eigenvalues).astype(np.float32)
