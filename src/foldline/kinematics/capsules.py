"""Compute distances between sets of capsules with Numba kernels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

type _Vector = tuple[float, float, float]


@dataclass(frozen=True)
class CapsuleSet:
    """This set holds k capsules in each of n poses: `ends_m` is n x k x 2 x 3, and `radii_m` has k values."""

    ends_m: np.ndarray
    radii_m: np.ndarray

    @cached_property
    def packed(self) -> np.ndarray:
        """Return n x k x 8 values in metres: the centre, the half-axis, the radius and the bounding sphere's radius."""
        starts_m, ends_m = np.moveaxis(self.ends_m, 2, 0)
        packed = np.empty((*starts_m.shape[:2], 8))
        packed[..., :3] = (starts_m + ends_m) / 2
        packed[..., 3:6] = (ends_m - starts_m) / 2
        packed[..., 6] = self.radii_m
        packed[..., 7] = self.radii_m + np.linalg.norm(packed[..., 3:6], axis=-1)
        return packed


def compute_min_gaps_m(
    first: CapsuleSet,
    second: CapsuleSet,
    pair_mask: np.ndarray | None = None,
    pose_indices: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each pair of poses, the minimum gap between `first` and `second`, and the two capsules' indices.

    A gap is measured between surfaces, and is negative where capsules overlap. `pair_mask` (first x second capsules)
    selects the pairs to test. `pose_indices` pairs the poses; by default they are paired in order, and a single pose is
    broadcast.
    """
    if pair_mask is None:
        pair_mask = np.ones((len(first.radii_m), len(second.radii_m)), bool)
    if pose_indices is None:
        pose_indices = np.arange(len(first.ends_m)), np.arange(len(second.ends_m))
    pose_pairs = np.column_stack(np.broadcast_arrays(*pose_indices))
    # Gripper capsules come last and are usually the nearest. Visiting them first prunes the most pairs.
    capsule_pairs = np.ascontiguousarray(np.argwhere(pair_mask)[::-1])
    gaps_m, pair_indices = _find_min_gaps(first.packed, second.packed, pose_pairs, capsule_pairs)
    return gaps_m, capsule_pairs[pair_indices]


@njit(inline="always")
def _compute_dot_product(first: _Vector, second: _Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@njit(inline="always")
def _divide_clamped(numerator: float, denominator: float) -> float:
    return min(max(numerator / max(denominator, 1e-18), -1.0), 1.0)


@njit(inline="always")
def _compute_segment_distance(w: _Vector, u: _Vector, v: _Vector) -> float:
    """Return the distance between two segments with half-axes `u` and `v`, whose centres differ by `w`.

    It is the minimum length of w + s u - t v, for s and t from -1 to 1.
    """
    uv = _compute_dot_product(u, v)
    s = _divide_clamped(
        uv * _compute_dot_product(v, w) - _compute_dot_product(v, v) * _compute_dot_product(u, w),
        _compute_dot_product(u, u) * _compute_dot_product(v, v) - uv * uv,
    )
    t = _divide_clamped(uv * s + _compute_dot_product(v, w), _compute_dot_product(v, v))
    s = _divide_clamped(uv * t - _compute_dot_product(u, w), _compute_dot_product(u, u))
    offset = (w[0] + s * u[0] - t * v[0], w[1] + s * u[1] - t * v[1], w[2] + s * u[2] - t * v[2])
    return float(np.sqrt(_compute_dot_product(offset, offset)))


# With a signature it is compiled on import, before any device has a deadline.
@njit("(f8[:, :, ::1], f8[:, :, ::1], i8[:, :], i8[:, :])", cache=True, nogil=True, error_model="numpy")
def _find_min_gaps(
    first: np.ndarray, second: np.ndarray, pose_pairs: np.ndarray, capsule_pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gaps_m = np.empty(len(pose_pairs))
    pair_indices = np.zeros(len(pose_pairs), np.int64)
    for row in range(len(pose_pairs)):
        a = first[pose_pairs[row, 0]]
        b = second[pose_pairs[row, 1]]
        min_gap_m = np.inf
        for pair_index in range(len(capsule_pairs)):
            i = capsule_pairs[pair_index, 0]
            j = capsule_pairs[pair_index, 1]
            w = (a[i, 0] - b[j, 0], a[i, 1] - b[j, 1], a[i, 2] - b[j, 2])
            if _compute_dot_product(w, w) > (min_gap_m + a[i, 7] + b[j, 7]) ** 2:
                continue
            distance_m = _compute_segment_distance(w, (a[i, 3], a[i, 4], a[i, 5]), (b[j, 3], b[j, 4], b[j, 5]))
            gap_m = distance_m - a[i, 6] - b[j, 6]
            if gap_m < min_gap_m:
                min_gap_m = gap_m
                pair_indices[row] = pair_index
        gaps_m[row] = min_gap_m
    return gaps_m, pair_indices
