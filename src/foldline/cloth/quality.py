"""This module measures the physical plausibility of a simulated cloth's state."""

import numpy as np

from foldline.cloth.self_intersection import find_self_intersections
from foldline.cloth.simulation import ClothSimulation


def compute_self_intersection_fraction(cloth: ClothSimulation) -> float:
    """Return the fraction of the edges of `cloth` that intersect one of its faces."""
    intersected_faces = find_self_intersections(cloth.vertices_m, cloth.garment.mesh.faces, cloth.constraints.edges)
    return float((intersected_faces >= 0).mean())


def compute_edge_strain(cloth: ClothSimulation) -> np.ndarray:
    """Return the strain of each edge of `cloth`: its length divided by its rest length, minus 1."""
    endpoints_m = cloth.vertices_m[cloth.constraints.edges]
    return np.linalg.norm(endpoints_m[:, 0] - endpoints_m[:, 1], axis=1) / cloth.constraints.edge_length_m - 1


def compute_hanging_size_m(cloth: ClothSimulation) -> tuple[float, float]:
    """Return the height of `cloth`, and its width averaged over horizontal viewing directions."""
    azimuths_rad = np.linspace(0, np.pi, 18, endpoint=False)
    projections_m = cloth.vertices_m[:, :2] @ [np.cos(azimuths_rad), np.sin(azimuths_rad)]
    return float(np.ptp(cloth.vertices_m[:, 2])), float(np.ptp(projections_m, axis=0).mean())


def measure_creep_m_s(cloth: ClothSimulation) -> float:
    """Simulate `cloth` for one more second, and return the mean distance that its vertices moved in that time."""
    initial_vertices_m = cloth.vertices_m
    cloth.advance_time(1.0)
    return float(np.linalg.norm(cloth.vertices_m - initial_vertices_m, axis=1).mean())
