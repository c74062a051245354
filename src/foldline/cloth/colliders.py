"""This module resolves collisions between the cloth and rigid colliders, such as fingers and pegs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import float32

from foldline.cloth.friction import MAX_SEPARATION_M, compute_contact_correction
from foldline.cloth.simd import compile_inline, compile_kernel, cross, dot, load_row, make_vector, pad_points, store_row
from foldline.core.geometry.transforms import make_look_at_pose, make_pose

# Colliders are inflated by this margin, so that they cannot pass between vertices.
COLLIDER_MARGIN_M = 0.004
_BROAD_PHASE_MARGIN_M = 0.03
# The row indices of `Collider.packed_array`. Rows 0 to 2 are the box's axes.
_HALF_SIZE_ROW = 3
_START_CENTRE_ROW = 4
_DISPLACEMENT_ROW = 5
_SURFACE_ROW = 6
PACKED_COLLIDER_SHAPE = (7, 4)


@dataclass(frozen=True)
class Collider:
    """A collider is a box of `half_size_m`, inflated by `radius_m`, with the coefficient of friction `friction`.

    `world_from_box` is its pose at the end of a frame in which it moved by `displacement_m`.
    """

    world_from_box: np.ndarray
    half_size_m: np.ndarray
    displacement_m: np.ndarray
    radius_m: float = 0.0
    friction: float = 0.3

    @classmethod
    def from_capsule(cls, start_m: np.ndarray, end_m: np.ndarray, radius_m: float) -> Collider:
        """Return a static capsule of `radius_m` around the segment from `start_m` to `end_m`."""
        half_size_m = np.array([0, 0, np.linalg.norm(end_m - start_m) / 2])
        return cls(
            make_look_at_pose(start_m, end_m) @ make_pose(half_size_m), half_size_m, np.zeros(3), radius_m, friction=0.5
        )

    @cached_property
    def packed_array(self) -> np.ndarray:
        """Return the collider as the (7, 4) float32 array that the kernels read.

        The rows are the three axes, the half size, the start centre, the displacement, and (radius, friction).
        """
        axes = self.world_from_box[:3, :3].T
        start_centre_m = self.world_from_box[:3, 3] - self.displacement_m
        surface = (self.radius_m, self.friction, 0)
        return pad_points(np.array([*axes, self.half_size_m, start_centre_m, self.displacement_m, surface]))


@compile_kernel
def find_collision_candidates(
    positions: np.ndarray, is_attached: np.ndarray, faces: np.ndarray, collider: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertex indices and the rows of `faces` that the packed `collider` may touch in this frame.

    `positions` holds the vertex positions in metres. Vertices in the mask `is_attached` are excluded.
    """
    is_near = ~is_attached
    for i in range(len(positions)):
        for axis in range(3):
            offset = dot(load_row(positions, i) - load_row(collider, _START_CENTRE_ROW), load_row(collider, axis))
            is_near[i] &= abs(offset) < (
                collider[_HALF_SIZE_ROW, axis] + collider[_SURFACE_ROW, 0] + float32(_BROAD_PHASE_MARGIN_M)
            )
    vertices = np.flatnonzero(is_near)
    # A rounded tip pushes vertices apart and passes between them, so it also collides with faces. A box does not.
    if collider[_SURFACE_ROW, 0] == 0 or not len(vertices):
        return vertices, faces[:0].copy()
    return vertices, faces[is_near[faces[:, 0]] & is_near[faces[:, 1]] & is_near[faces[:, 2]]]


@compile_kernel
def solve_collider_contacts(
    positions: np.ndarray,
    friction_anchors: np.ndarray,
    collider: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    frame_fraction: float,
) -> None:
    """Update `positions` in place to move the candidate `vertices` and `faces` out of the packed `collider`.

    The collider has its pose after `frame_fraction` of the frame. Friction opposes the slip of each vertex from its row
    of `friction_anchors`, relative to the collider.
    """
    displacement = load_row(collider, _DISPLACEMENT_ROW) * float32(frame_fraction)
    radius = collider[_SURFACE_ROW, 0] + float32(COLLIDER_MARGIN_M)
    friction = collider[_SURFACE_ROW, 1]
    centre = load_row(collider, _START_CENTRE_ROW) + displacement
    for i in vertices:
        normal, distance = _compute_signed_distance(load_row(positions, i) - centre, collider)
        depth = min(radius - distance, float32(MAX_SEPARATION_M))
        if depth > 0:
            position = load_row(positions, i)
            slip = load_row(positions, i) - load_row(friction_anchors, i) - displacement
            store_row(positions, i, position + compute_contact_correction(normal, depth, slip, friction * depth))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        to_a = load_row(positions, a) - centre
        to_b = load_row(positions, b) - centre
        to_c = load_row(positions, c) - centre
        centroid = (to_a + to_b + to_c) * float32(1 / 3)
        normal, distance = _compute_signed_distance(centroid, collider)
        weight_a, weight_b, weight_c = _compute_barycentric_weights(centroid - normal * distance, to_a, to_b, to_c)
        point = to_a * weight_a + to_b * weight_b + to_c * weight_c
        normal, distance = _compute_signed_distance(point, collider)
        depth = min(radius - distance, float32(MAX_SEPARATION_M))
        if depth > 0:
            slip = (
                point
                + centre
                - load_row(friction_anchors, a) * weight_a
                - load_row(friction_anchors, b) * weight_b
                - load_row(friction_anchors, c) * weight_c
                - displacement
            )
            correction = compute_contact_correction(normal, depth, slip, friction * depth)
            correction = correction * (float32(1) / (weight_a * weight_a + weight_b * weight_b + weight_c * weight_c))
            for corner, weight in ((a, weight_a), (b, weight_b), (c, weight_c)):
                store_row(positions, corner, load_row(positions, corner) + correction * weight)


@compile_inline
def _compute_signed_distance(offset: Any, collider: np.ndarray) -> tuple[Any, Any]:
    """Return the outward normal and the signed distance of the packed `collider`'s box at `offset` from its centre.

    The distance is in metres, and is negative inside the box.
    """
    from_surface = make_vector(0, 0, 0)
    normal = offset
    depth = float32(1e9)
    for axis in range(3):
        coordinate = dot(offset, load_row(collider, axis))
        outward = load_row(collider, axis) * np.copysign(float32(1), coordinate)
        axis_depth = collider[_HALF_SIZE_ROW, axis] - abs(coordinate)
        from_surface = from_surface - outward * min(axis_depth, float32(0))
        if axis_depth < depth:
            normal = outward
            depth = axis_depth
    distance = np.sqrt(dot(from_surface, from_surface))
    if distance > float32(1e-7):
        normal = from_surface * (float32(1) / distance)
        depth = -distance
    return normal, -depth


@compile_inline
def _compute_barycentric_weights(point: Any, a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
    """Return the barycentric weights of `point` projected onto the triangle with the corners `a`, `b` and `c`.

    The weights are clamped, so that they describe a point inside the triangle.
    """
    normal = cross(b - a, c - a)
    min_weight = float32(1e-20)
    weight_a = max(min_weight, dot(normal, cross(b - point, c - point)))
    weight_b = max(min_weight, dot(normal, cross(c - point, a - point)))
    weight_c = max(min_weight, dot(normal, cross(a - point, b - point)))
    scale = float32(1) / (weight_a + weight_b + weight_c)
    return weight_a * scale, weight_b * scale, weight_c * scale
