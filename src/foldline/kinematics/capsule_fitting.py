"""Fit capsules that enclose a triangle mesh."""

from itertools import product

import numpy as np

# A part is halved until it is no longer than this. Shorter parts follow a link more closely, and cost more checks.
_MAX_PART_LENGTH_M = 0.15
# Triangles are subdivided to this size, so that neighbouring parts overlap little.
_MAX_EDGE_M = 0.03
_MARGIN_M = 0.001
# A larger radius than the minimum allows a shorter capsule.
_RADIUS_FACTORS = (1.0, 1.05, 1.15, 1.3)


def fit_capsules(triangles_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return the 2 x 3 end points and the radii of capsules that enclose the n x 3 x 3 `triangles_m`.

    Each triangle lies inside one capsule, because a capsule is convex and contains that triangle's corners.
    """
    from trimesh.remesh import subdivide_to_size

    faces = np.arange(3 * len(triangles_m)).reshape(-1, 3)
    vertices_m, faces = subdivide_to_size(triangles_m.reshape(-1, 3), faces, _MAX_EDGE_M)[:2]
    return [_fit_capsule(part_m.reshape(-1, 3)) for part_m in _split_triangles(vertices_m[faces])]


def _split_triangles(triangles_m: np.ndarray) -> list[np.ndarray]:
    """Return `triangles_m` in parts that are at most `_MAX_PART_LENGTH_M` long."""
    centres_m = triangles_m.mean(axis=1)
    coordinates_m = centres_m @ _compute_principal_axes(centres_m).T
    along_m = coordinates_m[:, np.ptp(coordinates_m, axis=0).argmax()]
    if np.ptp(along_m) <= _MAX_PART_LENGTH_M:
        return [triangles_m]
    is_lower = along_m < (along_m.min() + along_m.max()) / 2
    return _split_triangles(triangles_m[is_lower]) + _split_triangles(triangles_m[~is_lower])


def _compute_principal_axes(points_m: np.ndarray) -> np.ndarray:
    offsets_m = points_m - points_m.mean(axis=0)
    return np.linalg.eigh(offsets_m.T @ offsets_m).eigenvectors.T


def _fit_capsule(points_m: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the smallest of several capsules around `points_m`, along their principal axes and the frame's axes."""
    bases = (_compute_principal_axes(points_m), np.eye(3))
    candidates = [
        _fit_capsule_along_axis(points_m, np.roll(basis, shift, axis=0), factor)
        for basis, shift, factor in product(bases, range(3), _RADIUS_FACTORS)
    ]
    return min(candidates, key=lambda capsule: _compute_volume_m3(*capsule))


def _fit_capsule_along_axis(points_m: np.ndarray, basis: np.ndarray, radius_factor: float) -> tuple[np.ndarray, float]:
    """Return the shortest capsule around `points_m` along the last row of the orthonormal `basis`.

    Its radius is `radius_factor` times the minimum.
    """
    coordinates_m = points_m @ basis.T
    across_m = coordinates_m[:, :2]
    along_m = coordinates_m[:, 2]
    centre_m = (across_m.min(axis=0) + across_m.max(axis=0)) / 2
    distances_m = np.linalg.norm(across_m - centre_m, axis=1)
    radius_m = radius_factor * distances_m.max()
    cap_depths_m = np.sqrt(np.maximum(radius_m**2 - distances_m**2, 0))
    limits_m = ((along_m + cap_depths_m).min(), (along_m - cap_depths_m).max())
    ends_m = np.array([(*centre_m, limit_m) for limit_m in limits_m]) @ basis
    return ends_m, float(radius_m + _MARGIN_M)


def _compute_volume_m3(ends_m: np.ndarray, radius_m: float) -> float:
    return float(np.pi * radius_m**2 * (np.linalg.norm(ends_m[1] - ends_m[0]) + 4 / 3 * radius_m))
