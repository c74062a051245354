"""This module simulates the sensor noise of colour and time-of-flight cameras."""

import cv2
import numpy as np

_DEPTH_NOISE_STD_M = 0.0015
_MIN_DISCONTINUITY_M = 0.04
_DISCONTINUITY_DROPOUT_PROBABILITY = 0.3
_BLUR_PROBABILITY = 0.4


def add_depth_noise(depth_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `depth_m` with Gaussian noise and dropout drawn from `rng`.

    The dropout sets pixels at depth discontinuities to 0, which means invalid.
    """
    depth_m = depth_m.astype(np.float32)
    is_dropped = cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > _MIN_DISCONTINUITY_M
    is_dropped[is_dropped] = rng.random(is_dropped.sum()) < _DISCONTINUITY_DROPOUT_PROBABILITY
    noise_m = _DEPTH_NOISE_STD_M * rng.standard_normal(depth_m.shape, np.float32)
    return np.where(is_dropped | (depth_m == 0), 0, depth_m + noise_m)


def add_colour_noise(colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the RGB uint8 image `colour` with defocus or motion blur, a colour cast and noise drawn from `rng`."""
    if rng.random() < _BLUR_PROBABILITY:
        colour = cv2.GaussianBlur(colour, (5, 5), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 1.1))
    noise = rng.standard_normal((*colour.shape[:2], 1), np.float32) * np.float32(4 * rng.random() ** 2)
    channel_gains = rng.normal(1, 0.03, 3).astype(np.float32)
    return np.clip(colour * channel_gains + noise, 0, 255).astype(np.uint8)
