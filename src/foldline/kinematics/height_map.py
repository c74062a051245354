"""This module models the height of the table as one arm measures it."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator
from scipy.ndimage import map_coordinates

from foldline.core.config import Positive, Settings


class HeightMap(Settings):
    """This grid stores in `heights_m[i][j]` the table's z at the world position `origin_m + step_m * (i, j)`."""

    origin_m: tuple[float, float]
    step_m: Positive
    heights_m: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        row_lengths = {len(row) for row in self.heights_m}
        if len(row_lengths) != 1 or 0 in row_lengths:
            raise ValueError("heights_m must have at least one row, and its rows must have the same non-zero length")
        return self

    def interpolate_height_m(self, points_m: ArrayLike) -> np.ndarray:
        """Return the table's z below the ... x 2 or ... x 3 world `points_m`, which are clamped to the grid."""
        indices = (np.asarray(points_m)[..., :2] - self.origin_m) / self.step_m
        heights_m = map_coordinates(np.array(self.heights_m), indices.reshape(-1, 2).T, order=1, mode="nearest")
        return heights_m.reshape(indices.shape[:-1])
