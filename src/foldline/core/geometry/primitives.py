"""This module defines vectorised operations on points, segments and triangles."""

import numpy as np

from foldline.core.geometry.transforms import normalise_vectors


def compute_segment_distances(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the distances from `points` to the segments from `start` to `end`, broadcasting over the leading axes."""
    direction = end - start
    offsets = points - start
    squared_length = np.maximum(_compute_dot_products(direction, direction), 1e-18)
    fraction = np.clip(_compute_dot_products(offsets, direction) / squared_length, 0, 1)
    residuals = offsets - fraction[..., None] * direction
    return np.sqrt(_compute_dot_products(residuals, residuals))


def _compute_dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # `sum` over such a short axis is several times slower.
    return np.einsum("...k,...k", first, second)


def compute_planar_cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cross product of ... x 2 vectors, which is positive where `second` points to the left of `first`."""
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def compute_face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the normal of each triangle in `faces`, which index `vertices`. Its length is the triangle's area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a) / 2


def fold_points(points: np.ndarray, picks: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return `points` after an ideal fold that moves the mean of `picks` onto the mean of `places`.

    The crease is the perpendicular bisector of the two means. Points on the side of `picks` are reflected across it.
    """
    pick = picks.mean(0)
    place = places.mean(0)
    direction = normalise_vectors(place - pick)
    crease_distances = np.maximum(((pick + place) / 2 - points) @ direction, 0)
    return points + 2 * np.outer(crease_distances, direction)
