"""Make training samples: a stored view is cropped, warped, recoloured and composited on another background."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from foldline.core.geometry.camera import make_pixel_grid
from foldline.core.geometry.crops import Crop, find_mask_pixels
from foldline.core.views import NO_GARMENT, View
from foldline.descriptors.colour_augmentation import apply_camera_effects, apply_colour_jitter, sample_background
from foldline.descriptors.network import EMPTY_SCENE, TABLE_SCENE, get_grid_size

_IN_AIR_ROTATION_PROBABILITY = 0.15
_LARGE_TILT_PROBABILITY = 0.1
_TRUNCATION_PROBABILITY = 0.2
_NEW_BACKGROUND_PROBABILITY = 0.6
# The standard deviation of the elastic deformation, as a fraction of the crop's size.
_DEFORMATION_FRACTION = 0.015
_MASK_STRIDE = 3
_NEAR_GREY_LEVEL = 220
_DEPTH_RANGE_M = 0.6


@dataclass(frozen=True)
class DescriptorSample:
    """This class holds an augmented image with its labels."""

    image: np.ndarray
    # `canonical` and `region` have the resolution of the network's output grid.
    canonical: np.ndarray
    region: np.ndarray
    scene_label: int


def convert_depth_to_rgb(depth_m: np.ndarray, crop: Crop) -> np.ndarray:
    """Return `depth_m` as a greyscale uint8 RGB image, from light at the nearest surfaces to black 0.6 m behind them.

    The nearest surfaces are measured within `crop`. Pixels without depth are black.
    """
    crop_depth_m = cv2.remap(depth_m.astype(np.float32), crop.make_grid(32).astype(np.float32), None, cv2.INTER_NEAREST)
    near_m = np.quantile(crop_depth_m[crop_depth_m > 0], 0.1) if crop_depth_m.any() else 0
    grey = np.clip(_NEAR_GREY_LEVEL - (depth_m - near_m) * _NEAR_GREY_LEVEL / _DEPTH_RANGE_M, 0, 255)
    return cv2.cvtColor(np.where(depth_m > 0, grey, 0).astype(np.uint8), cv2.COLOR_GRAY2RGB)


@dataclass(frozen=True)
class ViewAugmenter:
    """This class generates random training samples from stored views."""

    background_paths: Sequence[Path]
    use_depth: bool = False
    occlusion_probability: float = 0.0

    def make_empty_sample(self, size_px: int, rng: np.random.Generator) -> DescriptorSample:
        """Return a square sample with a side of `size_px` that shows only a background, sampled with `rng`."""
        grid_size = get_grid_size(size_px)
        return DescriptorSample(
            image=apply_camera_effects(self._sample_background(size_px, rng), rng),
            canonical=np.zeros((grid_size, grid_size, 2), np.float32),
            region=np.full((grid_size, grid_size), NO_GARMENT, np.int8),
            scene_label=EMPTY_SCENE,
        )

    def make_garment_sample(
        self, view: View, is_in_air: bool, is_distant: bool, size_px: int, rng: np.random.Generator
    ) -> DescriptorSample:
        """Return a square sample of `view` with a side of `size_px`, augmented with the generator `rng`.

        `is_in_air` marks a hanging or held garment, which is usually left upright and is labelled with its rotation.
        `is_distant` enlarges the crop, so that the garment is as small as in an uncropped photo.
        """
        if not view.mask[::_MASK_STRIDE, ::_MASK_STRIDE].any():
            return self.make_empty_sample(size_px, rng)
        warp = _RandomWarp(view.mask, is_in_air, is_distant, rng)
        image = self._warp_image(view, warp, is_distant, size_px, rng)
        grid_size = get_grid_size(size_px)
        source_px = warp.compute_source_pixels(grid_size)
        canonical = cv2.remap(view.canonical, source_px, None, cv2.INTER_NEAREST)
        region = cv2.remap(view.region, source_px, None, cv2.INTER_NEAREST, borderValue=NO_GARMENT)
        if rng.random() < self.occlusion_probability:
            occlusion = _sample_occlusion_mask(size_px, rng)
            image[occlusion > 0] = self._sample_background(size_px, rng)[occlusion > 0]
            region[cv2.resize(occlusion, (grid_size, grid_size), interpolation=cv2.INTER_AREA) > 127] = NO_GARMENT
        if not self.use_depth:
            image = apply_camera_effects(image, rng)
        if rng.random() < 0.5:
            # Mirroring swaps the garment's left and right.
            canonical = canonical * (-1, 1) + (1, 0)
            image, canonical, region = map(np.fliplr, (image, canonical, region))
        is_rotated = not is_in_air or rng.random() < _IN_AIR_ROTATION_PROBABILITY
        quarter_turns = int(rng.integers(4)) if is_rotated else 0
        image, canonical, region = (np.rot90(array, -quarter_turns) for array in (image, canonical, region))
        return DescriptorSample(image, canonical, region, quarter_turns if is_in_air else TABLE_SCENE)

    def _warp_image(
        self, view: View, warp: _RandomWarp, is_distant: bool, size_px: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the image of `view`, resampled through `warp` to a square with a side of `size_px`.

        For colour input, the garment is recoloured with the generator `rng`. The background is then replaced at random,
        and always if `is_distant`.
        """
        rgb = convert_depth_to_rgb(view.depth_m, view.box) if self.use_depth else view.colour
        rgba = np.dstack([rgb, view.mask * np.uint8(255)])
        # Supersampling by 2 gives the antialiasing of a downscaled photo.
        rgba = cv2.remap(rgba, warp.compute_source_pixels(2 * size_px), None, cv2.INTER_LINEAR)
        rgba = cv2.resize(rgba, (size_px, size_px), interpolation=cv2.INTER_AREA)
        image = rgba[..., :3].copy()
        if self.use_depth:
            return image
        opacity = rgba[..., 3] / np.float32(255)
        has_new_background = is_distant or rng.random() < _NEW_BACKGROUND_PROBABILITY
        background = self._sample_background(size_px, rng) if has_new_background else image
        canonical = cv2.remap(view.canonical, warp.compute_source_pixels(size_px), None, cv2.INTER_NEAREST)
        return cv2.blendLinear(apply_colour_jitter(image, canonical, rng), background, opacity, 1 - opacity)

    def _sample_background(self, size_px: int, rng: np.random.Generator) -> np.ndarray:
        if self.use_depth:
            return np.zeros((size_px, size_px, 3), np.uint8)
        return sample_background(self.background_paths, size_px, rng)


class _RandomWarp:
    """This class defines a randomly rotated, scaled and elastically deformed crop around a garment's mask."""

    def __init__(self, mask: np.ndarray, is_in_air: bool, is_distant: bool, rng: np.random.Generator) -> None:
        has_large_tilt = rng.random() < _LARGE_TILT_PROBABILITY
        tilt_rad = rng.uniform(-np.pi / 4, np.pi / 4) if has_large_tilt else rng.normal(0, 0.08)
        cos = np.cos(tilt_rad)
        sin = np.sin(tilt_rad)
        # A close camera or a different cut makes a garment appear wider or narrower.
        mean_log_scales = (0.08 if is_in_air else 0.0, 0)
        self._view_from_window = np.array([[cos, -sin], [sin, cos]]) / np.exp(rng.normal(mean_log_scales, 0.08))
        view_pixels = _MASK_STRIDE * find_mask_pixels(mask[::_MASK_STRIDE, ::_MASK_STRIDE])
        pixels = view_pixels @ np.linalg.inv(self._view_from_window).T
        if is_in_air and not is_distant and rng.random() < _TRUNCATION_PROBABILITY:
            y = pixels[:, 1]
            pixels = pixels[y >= y.min() + rng.uniform(0, 0.35) * np.ptp(y)]
        crop = Crop.from_pixels(pixels)
        self._corner_px = crop.corner_px + crop.size_px * rng.uniform(-0.06, 0.04, 2)
        self._size_px = crop.corner_px + crop.size_px * rng.uniform(0.96, 1.06, 2) - self._corner_px
        if is_distant:
            enlarged_size_px = self._size_px.max() * rng.uniform(0.8, 2.2) * rng.uniform(1, 1.8, 2)
            enlarged_size_px = np.maximum(enlarged_size_px, self._size_px)
            self._corner_px = self._corner_px - rng.random(2) * (enlarged_size_px - self._size_px)
            self._size_px = enlarged_size_px
        self._deformation_px = rng.normal(0, _DEFORMATION_FRACTION * crop.size_px, (4, 4, 2)).astype(np.float32)

    def compute_source_pixels(self, size: int) -> np.ndarray:
        """Return the view's pixel for each cell of a `size` x `size` grid, as a map for `cv2.remap`."""
        linear = self._view_from_window * self._size_px / size
        origin_px = self._view_from_window @ (self._corner_px + self._size_px / size / 2 - 0.5)
        affine_px = cv2.transform(_get_pixel_grid(size), np.column_stack([linear, origin_px]))
        return affine_px + cv2.resize(self._deformation_px, (size, size), interpolation=cv2.INTER_CUBIC)


@cache
def _get_pixel_grid(size: int) -> np.ndarray:
    return make_pixel_grid(size, size).astype(np.float32)


def _sample_occlusion_mask(size_px: int, rng: np.random.Generator) -> np.ndarray:
    """Return a square mask with a side of `size_px` that is 255 on one to three line segments sampled with `rng`.

    Their widths range from 0.5% to 16% of the side, to model occluders from cables to hands.
    """
    mask = np.zeros((size_px, size_px), np.uint8)
    for _ in range(rng.integers(1, 4)):
        width_fraction = np.exp(rng.uniform(np.log(0.005), np.log(0.16)))
        start = rng.random(2)
        end = start + rng.normal(0, 0.03 / width_fraction**0.6, 2)
        endpoints_px = (size_px * np.array([start, end])).astype(int).tolist()
        cv2.line(mask, *endpoints_px, 255, max(round(width_fraction * size_px), 1))
    return mask
