"""Define the success criteria of folding and smoothing on the table, applied to the simulator's ground-truth state."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from foldline.cloth.simulation import laid_flat
from foldline.core.geometry.transforms import fit_planar_transform
from foldline.garments.garment import GARMENT_CLASSES, Garment
from foldline.planning.fold_model import FoldModel

MIN_SMOOTH_COVERAGE = 0.92
# A fold's error may be this fraction of the torso's width, and this fraction of the unfolded garment's error.
_MAX_WIDTH_FRACTION = 0.1
_MAX_IDLE_ERROR_FRACTION = 1 / 3
_MIN_DISPLACEMENT_M = 0.001
_RASTER_PIXEL_M = 0.002
_SUBPIXEL_BITS = 4
_BOTH_SIDES_UP = (1, -1)


@dataclass(frozen=True)
class FoldError:
    """This class holds the mean distance `error_m` of the moved vertices from their goals, and its success limit."""

    error_m: float
    limit_m: float

    @property
    def is_within_limit(self) -> bool:
        """Return whether `error_m` is at most `limit_m`, which is the success criterion of a fold."""
        return self.error_m <= self.limit_m


def compute_coverage(garment: Garment, vertices_m: np.ndarray) -> float:
    """Return the area that `vertices_m` cover from above, as a fraction of the area of the flat `garment`."""
    return _count_covered_pixels(garment, vertices_m) / _count_covered_pixels(garment, laid_flat(garment))


def compute_plan_error(garment: Garment, steps_m: Sequence[np.ndarray], vertices_m: np.ndarray) -> FoldError:
    """Return the error of the mesh of `garment` at `vertices_m` against the closest symmetric variant of a fold.

    Each of `steps_m` holds one ideal step's picks and places on the flat pattern, as (2, grippers, 2).
    """
    flat_m = garment.mesh.flat_m
    errors = []
    for variant_m in _get_symmetric_steps_m(garment, steps_m):
        fold_model = FoldModel(flat_m, variant_m)
        while fold_model.steps:
            fold_model = fold_model.apply_first_step()
        errors.append(compute_goal_error(garment, flat_m, fold_model.fabric, vertices_m))
    return min(filter(None, errors), key=lambda error: error.error_m, default=FoldError(0.0, 0.0))


def compute_goal_error(
    garment: Garment,
    start_m: np.ndarray,
    goal_m: np.ndarray,
    vertices_m: np.ndarray,
    mirror_signs: Sequence[int] = _BOTH_SIDES_UP,
) -> FoldError | None:
    """Return the error of the mesh of `garment` at `vertices_m` against the (n, 2) positions `goal_m`.

    Only vertices whose goal is over 1 mm from their position in `start_m` count, and the result is None if there are
    none. The goal's x is multiplied by the value in `mirror_signs` that minimises the error.
    """
    is_moved = np.linalg.norm(goal_m - start_m, axis=1) > _MIN_DISPLACEMENT_M
    if not is_moved.any():
        return None
    idle_error_m = _compute_aligned_error_m(goal_m, laid_flat(garment), is_moved, _BOTH_SIDES_UP)
    limit_m = min(_get_width_limit_m(garment), _MAX_IDLE_ERROR_FRACTION * idle_error_m)
    return FoldError(_compute_aligned_error_m(goal_m, vertices_m, is_moved, mirror_signs), limit_m)


def has_correspondence_error(
    garment: Garment,
    steps_m: Sequence[np.ndarray],
    step_vertices_m: Sequence[np.ndarray],
    actions_m: Sequence[np.ndarray],
) -> bool:
    """Return whether a pick or place in `actions_m` missed its target by over 10% of the torso width of `garment`.

    `steps_m` holds the targets on the flat pattern, and `step_vertices_m` holds the mesh at the start of each step. The
    symmetric variant of `steps_m` with the smallest error is used.
    """
    pattern_tree = KDTree(garment.mesh.flat_m)
    variant_errors_m = []
    for variant_m in _get_symmetric_steps_m(garment, steps_m):
        errors_m = [0.0]
        for step_m, vertices_m, action_m in zip(variant_m, step_vertices_m, actions_m, strict=True):
            expected_m = vertices_m[pattern_tree.query(step_m)[1], :2]
            errors_m.append(np.linalg.norm(expected_m - action_m, axis=-1).max())
        variant_errors_m.append(max(errors_m))
    return bool(min(variant_errors_m) > _get_width_limit_m(garment))


def _get_width_limit_m(garment: Garment) -> float:
    return float(_MAX_WIDTH_FRACTION * np.ptp(garment.mesh.flat_m[garment.mesh.torso, 0]))


def _count_covered_pixels(garment: Garment, vertices_m: np.ndarray) -> int:
    vertices_px = (vertices_m[:, :2] - vertices_m[:, :2].min(0)) / _RASTER_PIXEL_M
    mask = np.zeros(vertices_px.max(0).astype(int)[::-1] + 2, np.uint8)
    fixed_point_px = (2**_SUBPIXEL_BITS * vertices_px).round().astype(np.int32)
    for triangle in fixed_point_px[garment.mesh.faces]:
        cv2.fillConvexPoly(mask, triangle, 1, shift=_SUBPIXEL_BITS)
    return int(mask.sum())


def _get_symmetric_steps_m(garment: Garment, steps_m: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    centre_m = (garment.mesh.flat_m.min(0) + garment.mesh.flat_m.max(0)) / 2
    symmetries = GARMENT_CLASSES[garment.class_name].symmetries
    return [[(step_m - centre_m) @ symmetry.T + centre_m for step_m in steps_m] for symmetry in symmetries]


def _compute_aligned_error_m(
    goal_m: np.ndarray, vertices_m: np.ndarray, is_moved: np.ndarray, mirror_signs: Sequence[int]
) -> float:
    """Return the mean distance between `vertices_m` and `goal_m` over the vertices that the mask `is_moved` selects.

    The goal is first aligned with all vertices in the table's plane, with its x multiplied by the value in
    `mirror_signs` that minimises the result. Height counts as error.
    """
    errors_m = []
    for sign in mirror_signs:
        mirrored_m = goal_m * (sign, 1)
        aligned_m = fit_planar_transform(mirrored_m, vertices_m[:, :2])(mirrored_m)
        on_table_m = np.pad(aligned_m, ((0, 0), (0, 1)))
        errors_m.append(np.linalg.norm(on_table_m - vertices_m, axis=1)[is_moved].mean())
    return float(min(errors_m))
