"""This module defines crops around a garment, as the descriptor network receives them in training and inference.

A crop is stretched to a square, so that a narrow, hanging garment fills more of the network's input.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from foldline.core.geometry.camera import make_pixel_grid

_MARGIN_SCALE = 1.12
_MAX_ASPECT_RATIO = 2.2
_MIN_SIDE_PX = 16
# A larger crop is subsampled towards this side length first. Each output pixel still averages many input pixels.
_MIN_SUBSAMPLED_SIDE_PX = 1000


@dataclass(frozen=True)
class Crop:
    """A crop is a rectangle in an image, with the top left corner `corner_px` (x, y) and `size_px` (width, height)."""

    corner_px: np.ndarray
    size_px: np.ndarray

    @classmethod
    def from_pixels(cls, pixels: ArrayLike) -> Crop:
        """Return the bounding box of n x 2 `pixels`, with a margin and a limited aspect ratio."""
        min_px = np.asarray(pixels).min(0)
        max_px = np.asarray(pixels).max(0)
        size_px = _MARGIN_SCALE * (max_px - min_px)
        size_px = np.maximum(size_px, max(size_px.max() / _MAX_ASPECT_RATIO, _MIN_SIDE_PX))
        corner_px = (min_px + max_px - size_px) / 2
        return cls(np.round(corner_px).astype(int), np.round(size_px).astype(int))

    def extract_square(self, image: np.ndarray, side_px: int) -> np.ndarray:
        """Return this region of `image`, resized to `side_px` x `side_px`. Pixels outside `image` are black."""
        stride = max(self.size_px.min() // max(_MIN_SUBSAMPLED_SIDE_PX, 2 * side_px), 1)
        image = image[stride // 2 :: stride, stride // 2 :: stride]
        x, y = np.rint(self.corner_px / stride).astype(int)
        width, height = np.rint(self.size_px / stride).astype(int)
        overlap = Image.fromarray(image[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)])
        padded = Image.new(overlap.mode, (width, height))
        padded.paste(overlap, (max(-x, 0), max(-y, 0)))
        return np.array(padded.resize((side_px, side_px), Image.Resampling.BILINEAR))

    def normalise_pixels(self, pixels: ArrayLike) -> np.ndarray:
        """Return the image coordinates `pixels` relative to the crop's corner, as fractions of its width and height."""
        return (np.asarray(pixels) + 0.5 - self.corner_px) / self.size_px

    def make_grid(self, cells_per_side: int) -> np.ndarray:
        """Return the image (x, y) of each cell centre of a grid with `cells_per_side` rows and columns on the crop."""
        cell_centres = (make_pixel_grid(cells_per_side, cells_per_side) + 0.5) / cells_per_side
        return cell_centres * self.size_px + self.corner_px - 0.5


def find_mask_pixels(mask: np.ndarray) -> np.ndarray:
    """Return the (x, y) coordinates of every non-zero pixel of `mask`, as an n x 2 array."""
    return np.argwhere(mask)[:, ::-1]
