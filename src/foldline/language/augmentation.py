"""Augment rendered images with synthetic backgrounds and colours, so that the model generalises to photos."""

import cv2
import numpy as np

_NEW_BACKGROUND_PROBABILITY = 0.55
_SPOTTED_GARMENT_PROBABILITY = 0.15
_PATTERNED_BACKGROUND_PROBABILITY = 0.35


class ImageAugmentation:
    """This augmentation of `side_px` x `side_px` images is sampled once from `rng`, for all images of an episode."""

    def __init__(self, side_px: int, rng: np.random.Generator) -> None:
        saturation = rng.uniform(0.3, 1.2)
        brightness = rng.uniform(0.7, 1.25)
        self._colour_matrix = brightness * (saturation * rng.permutation(np.eye(3)) + (1 - saturation) / 3)
        self._background = None
        if rng.random() < _NEW_BACKGROUND_PROBABILITY:
            self._background = _sample_background(side_px, rng)
            self._shading = 1 + rng.uniform(0, 0.15) * _sample_smooth_noise(side_px, rng.integers(2, 5, 2), rng)
            self._garment_texture = _sample_garment_texture(side_px, rng)
        self._blur_sigma_px = rng.uniform(0.2, 0.8)

    def __call__(self, image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an augmented copy of the RGB `image`.

        `mask` is the garment's coverage of each pixel, from 0 to 255. `rng` samples the offset of the garment's shadow.
        """
        result = image.astype(np.float32)
        if self._background is not None:
            alpha = mask[..., None] / np.float32(255)
            shifted_alpha = np.roll(alpha, rng.integers(-2, 3, 2), (0, 1))
            shadow = 1 - 0.35 * cv2.GaussianBlur(shifted_alpha, (0, 0), 2)[..., None]
            foreground = cv2.transform(result, self._colour_matrix) * self._garment_texture
            result = (alpha * foreground + (1 - alpha) * shadow * self._background) * self._shading
        return np.clip(cv2.GaussianBlur(result, (5, 5), self._blur_sigma_px), 0, 255).astype(np.uint8)


def _sample_smooth_noise(side_px: int, grid_shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(grid_shape, np.float32)
    return cv2.resize(noise, (side_px, side_px), interpolation=cv2.INTER_CUBIC)[..., None]


def _sample_garment_texture(side_px: int, rng: np.random.Generator) -> np.ndarray:
    """Return `side_px` x `side_px` RGB gains, sampled from `rng`, that imitate wrinkles and prints.

    The gains stay fixed in the image as the garment is folded.
    """
    ridges = np.abs(_sample_smooth_noise(side_px, rng.integers(4, 22, 2), rng)) - 0.6
    spot_mask = _sample_smooth_noise(side_px, rng.integers(8, 50, 2), rng) > rng.uniform(0.3, 1.5)
    ridge_gain = rng.uniform(0, 0.16)
    spot_gains = rng.uniform(-0.7, 0.9, 3)
    has_spots = rng.random() < _SPOTTED_GARMENT_PROBABILITY
    return 1 + ridge_gain * ridges + np.where(spot_mask & has_spots, spot_gains, 0.0)


def _sample_colour(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(30, 235) * rng.normal(1, rng.choice([0.05, 0.22]), 3)


def _sample_background(side_px: int, rng: np.random.Generator) -> np.ndarray:
    background = np.full((side_px, side_px, 3), _sample_colour(rng), np.float32)
    if rng.random() < _PATTERNED_BACKGROUND_PROBABILITY:
        pattern_mask = _sample_smooth_noise(side_px, rng.choice([1, 10, 20, 40], 2), rng) > rng.uniform(0, 1.3)
        pattern_alpha = np.where(pattern_mask, rng.uniform(0.2, 1), 0.0)
        background += pattern_alpha * (_sample_colour(rng) - background)
    # Lines imitate floor joints, furniture and hangers.
    for _ in range(rng.integers(5)):
        start_px, end_px = rng.integers(-side_px // 2, 3 * side_px // 2, (2, 2)).tolist()
        colour = _sample_colour(rng).tolist()
        thickness_px = int(rng.choice([1, 2, 4, 12, 40]))
        cv2.line(background, start_px, end_px, colour, thickness_px)
    for grid_shape in (rng.integers(2, 12, 2), rng.integers(4, 120, 2)):
        background *= 1 + rng.uniform(0, 0.1) * _sample_smooth_noise(side_px, grid_shape, rng)
    return background
