"""This module defines poses and rigid transforms.

Lengths are in metres and angles in radians. A pose is a 4 x 4 matrix named `a_from_b`. The world has z up, with the
table at z = 0. A camera has x right, y down and z forward; its depth is z, and pixel centres have integer coordinates.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import ArrayLike


def normalise_vectors(vectors: ArrayLike) -> np.ndarray:
    """Return `vectors` scaled to unit length along the last axis. Zero vectors remain zero."""
    vectors = np.asarray(vectors, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def make_pose(position_m: ArrayLike = (0, 0, 0), rotation: np.ndarray | None = None) -> np.ndarray:
    """Return the 4 x 4 pose with `position_m` and the 3 x 3 `rotation`, which defaults to the identity."""
    matrix = np.eye(4)
    matrix[:3, 3] = position_m
    if rotation is not None:
        matrix[:3, :3] = rotation
    return matrix


def make_rotation(axis: str, angle_rad: float) -> np.ndarray:
    """Return the 3 x 3 matrix that rotates by `angle_rad` about `axis`, which is "x", "y" or "z"."""
    axis_vector = np.eye(3)["xyz".index(axis)]
    return cv2.Rodrigues(float(angle_rad) * axis_vector)[0]


def translate_pose(world_from_frame: np.ndarray, offset_m: ArrayLike) -> np.ndarray:
    """Return the pose `world_from_frame`, translated by `offset_m` in the world frame."""
    return make_pose(offset_m) @ world_from_frame


def transform_points(a_from_b: np.ndarray, points_b: ArrayLike) -> np.ndarray:
    """Return the ... x 3 `points_b` transformed from frame b to frame a by the 4 x 4 pose `a_from_b`."""
    return np.asarray(points_b) @ a_from_b[:3, :3].T + a_from_b[:3, 3]


def make_look_at_pose(position_m: ArrayLike, target_m: ArrayLike) -> np.ndarray:
    """Return the pose of a camera at `position_m` that points at `target_m`, with its x axis horizontal."""
    forward = normalise_vectors(np.subtract(target_m, position_m))
    # The up vector is tilted slightly, so that a camera that points straight down has a defined x axis.
    right = normalise_vectors(np.cross(forward, (0, 1e-6, 1)))
    down = np.cross(forward, right)
    return make_pose(position_m, np.column_stack([right, down, forward]))


def fit_planar_transform(sources: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that applies the least-squares rotation and translation from n x 2 `sources` to `targets`."""
    complex_sources = (sources - sources.mean(0)) @ (1, 1j)
    complex_targets = (targets - targets.mean(0)) @ (1, 1j)
    angle_rad = np.angle(np.vdot(complex_sources, complex_targets))
    rotation = make_rotation("z", angle_rad)[:2, :2]
    return lambda points: (points - sources.mean(0)) @ rotation.T + targets.mean(0)
