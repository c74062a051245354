"""Define the stored form of a demonstration: its images and the discrete actions between them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from foldline.core.io.files import read_arrays, write_arrays
from foldline.language.folds import GARMENT_TYPES, GarmentType

FORMAT = "foldline.episode/1"
CONTEXT_FRAME_COUNT = 3


@dataclass(frozen=True)
class Episode:
    """An episode is one labelled demonstration. Its field names are the keys of the stored file.

    Positions are in metres, projected along the camera's rays onto the table.
    """

    # The index of the garment's type in GARMENT_TYPES.
    kind_index: int
    # The rotation from the table's axes to those of the upright garment.
    heading_rad: float
    table_from_pixels: np.ndarray
    # The images start with the keyframes: one before each action, and one after the last.
    pictures: np.ndarray
    masks: np.ndarray
    # For each keyframe, the image indices of the three frames before it, latest first.
    consecutive: np.ndarray
    # For each action, its index in FOLDS.
    folds: np.ndarray
    # For each action, grippers x (pick, place) x target points x 2, padded with NaN.
    points_m: np.ndarray
    # For each keyframe, the oracle action of each of FOLDS.
    aims_m: np.ndarray

    @property
    def garment_type(self) -> GarmentType:
        """Return the type of the episode's garment."""
        return GARMENT_TYPES[self.kind_index]

    def get_context_indices(self, keyframe_index: int, context_mode: str) -> list[int]:
        """Return the indices of the context images at `keyframe_index` in `context_mode`, latest first."""
        indices_by_mode = {
            "none": [],
            "consecutive": self.consecutive[keyframe_index].tolist(),
            "keyframes": list(reversed(range(keyframe_index)))[:CONTEXT_FRAME_COUNT],
        }
        return indices_by_mode[context_mode]

    def save(self, path: Path) -> None:
        """Write the episode to `path`."""
        write_arrays(path, FORMAT, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the episode that is stored at `path`."""
        arrays = read_arrays(path, FORMAT)
        return cls(int(arrays.pop("kind_index")), float(arrays.pop("heading_rad")), **arrays)
