"""These tests compare the bending constraints with plate theory."""

import numpy as np
import pytest

from foldline.cloth.constraints import build_constraints
from foldline.core.geometry.transforms import make_rotation
from tests.cloth.helpers import extract_front_mesh


@pytest.mark.parametrize("angle_rad", [0, 0.4, np.pi / 2])
def test_build_constraints_gives_bending_energy_of_cylindrical_plate(shirt, angle_rad):
    constraints = build_constraints(extract_front_mesh(shirt), 0)
    radius_m = 0.3
    x, y = (shirt.mesh.flat_m @ make_rotation("z", angle_rad)[:2, :2]).T
    cylinder_m = np.column_stack([radius_m * np.sin(x / radius_m), y, radius_m * np.cos(x / radius_m)])

    curvatures = np.einsum("hk,hkd->hd", constraints.hinge_weights, cylinder_m[constraints.hinges])

    energy = np.square(curvatures).sum() / 2
    assert energy == pytest.approx(constraints.area_m2 / radius_m**2 / 2, rel=0.1)
