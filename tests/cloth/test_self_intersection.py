"""These tests compare self-intersection detection with ray casting."""

import numpy as np

from foldline.cloth.self_intersection import find_self_intersections
from foldline.core.seeds import make_rng
from foldline.render.raycast import RayCaster


def test_find_self_intersections_agrees_with_ray_caster():
    rng = make_rng("soup")
    corners_m = rng.uniform(0, 0.1, (300, 1, 3)) + rng.normal(0, 0.008, (300, 3, 3))
    vertices_m = corners_m.reshape(-1, 3)
    faces = np.arange(900).reshape(-1, 3)
    edges = np.concatenate([faces[:, [corner - 1, corner]] for corner in range(3)])

    intersection_mask = find_self_intersections(vertices_m, faces, edges) >= 0

    for (start, end), has_intersection in zip(edges[::5], intersection_mask[::5], strict=True):
        ray_caster = RayCaster(vertices_m, np.delete(faces, start // 3, axis=0))
        is_visible = ray_caster.compute_visibility_mask(vertices_m[start], vertices_m[[end]], tolerance_m=0)[0]
        assert has_intersection != is_visible
    assert 0.1 < intersection_mask.mean() < 0.9
