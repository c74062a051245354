"""This module triangulates the pieces of a pattern uniformly, and merges their vertices along the seams."""

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import Delaunay

from foldline.garments.pattern import BACK, FRONT, Pattern, Piece

# Coincident vertices merge if they are in the same merge group. A seam on the silhouette joins both sides, a seam
# inside the silhouette uses its side (1 or -1) as the group, and all other vertices use one group per piece.
_SILHOUETTE_SEAM_GROUP = 0
_FIRST_PIECE_GROUP = 2
_SMOOTHING_ITERATIONS = 3


@dataclass(frozen=True)
class Mesh:
    """A mesh is the triangulation of a garment, with the (n, 2) rest positions `flat_m` on the flat pattern."""

    flat_m: np.ndarray
    # The winding order makes normals point out of the garment.
    faces: np.ndarray
    # Per face: FRONT or BACK.
    face_side: np.ndarray
    # Per vertex: whether it belongs to a torso piece.
    torso: np.ndarray

    @property
    def vertex_side(self) -> np.ndarray:
        """Return each vertex's side: `FRONT`, `BACK`, or 0 on a seam between the two."""
        return self._compute_side_mask(FRONT).astype(np.int8) - self._compute_side_mask(BACK)

    def _compute_side_mask(self, side: int) -> np.ndarray:
        return np.bincount(self.faces[self.face_side == side].ravel(), minlength=len(self.flat_m)) > 0


def build_mesh(pattern: Pattern, spacing_m: float) -> Mesh:
    """Return one triangle mesh that joins all pieces of `pattern`, with vertices about `spacing_m` apart."""
    flat_m = []
    faces = []
    face_side = []
    is_torso = []
    merge_keys = []
    vertex_count = 0
    silhouette = pattern.silhouette.boundary
    for piece_index, piece in enumerate(pattern.pieces):
        points_m, is_on_seam, triangles = _triangulate_piece(piece, spacing_m)
        outward_triangles = triangles if piece.side == FRONT else triangles[:, ::-1]
        faces.append(outward_triangles + vertex_count)
        face_side.append(np.full(len(triangles), piece.side, np.int8))
        flat_m.append(points_m)
        is_torso.append(np.full(len(points_m), piece.part == "torso"))
        vertex_count += len(points_m)

        merge_groups = np.full(len(points_m), _FIRST_PIECE_GROUP + piece_index)
        is_on_silhouette = shapely.dwithin(silhouette, shapely.points(points_m[is_on_seam]), 1e-6)
        merge_groups[is_on_seam] = np.where(is_on_silhouette, _SILHOUETTE_SEAM_GROUP, piece.side)
        # The offset moves round coordinates away from the rounding boundaries.
        merge_keys.append(np.column_stack([np.round(points_m * 1e5 + 0.123), merge_groups]))
    _, kept_indices, new_indices = np.unique(np.concatenate(merge_keys), axis=0, return_index=True, return_inverse=True)
    return Mesh(
        flat_m=np.concatenate(flat_m)[kept_indices],
        faces=new_indices[np.concatenate(faces)].astype(np.int32),
        face_side=np.concatenate(face_side),
        torso=np.bincount(new_indices, np.concatenate(is_torso)) > 0,
    )


def _triangulate_piece(piece: Piece, spacing_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return vertices about `spacing_m` apart on `piece`, a mask of those on a seam, and anticlockwise triangles."""
    boundary_m, is_on_seam = _sample_boundary(piece, spacing_m)
    polygon = shapely.Polygon(boundary_m)
    max_index = int(np.abs(boundary_m).max() / spacing_m * 1.2) + 1
    column, row = np.mgrid[-max_index : max_index + 1, -max_index : max_index + 1].reshape(2, -1)
    lattice_m = np.column_stack([column + row % 2 / 2, row * np.sqrt(0.75)]) * spacing_m
    interior_m = lattice_m[shapely.contains_xy(polygon.buffer(-0.55 * spacing_m), lattice_m)]
    points_m = np.concatenate([boundary_m, interior_m])
    triangles = Delaunay(points_m).simplices
    triangles = triangles[shapely.contains_xy(polygon.buffer(-0.01 * spacing_m), points_m[triangles].mean(1))]

    # Smoothing equalises the edges between boundary and lattice, so that no short edge limits the time step.
    corners = triangles.ravel()
    for _ in range(_SMOOTHING_ITERATIONS):
        centroids_m = np.repeat(points_m[triangles].mean(1), 3, axis=0)
        centroid_sums_m = np.column_stack([np.bincount(corners, coordinates) for coordinates in centroids_m.T])
        smoothed_m = centroid_sums_m / np.bincount(corners)[:, None]
        points_m[len(boundary_m) :] = smoothed_m[len(boundary_m) :]
    return points_m, np.concatenate([is_on_seam, np.zeros(len(interior_m), bool)]), triangles


def _sample_boundary(piece: Piece, spacing_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Return points about `spacing_m` apart on the outline of `piece`, and a mask of those on a seam."""
    points_m = []
    is_on_seam = []
    for index, edge in enumerate(piece.edges):
        previous_edge = piece.edges[index - 1]
        line = shapely.LineString(edge.points_m)
        fractions = np.linspace(0, 1, max(1, round(line.length / spacing_m)), endpoint=False)
        points_m.append(shapely.get_coordinates(shapely.line_interpolate_point(line, fractions, normalized=True)))
        is_on_seam.append((edge.finish == "seam") | ((fractions == 0) & (previous_edge.finish == "seam")))
    return np.concatenate(points_m), np.concatenate(is_on_seam)
