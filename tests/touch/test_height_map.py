"""Test height map reconstruction."""

import numpy as np

from foldline.core.geometry.camera import make_pixel_grid
from foldline.touch import height_map


def test_integrate_slopes_recovers_surface():
    x, y = height_map.STRIDE_PX * make_pixel_grid(60, 40).transpose(2, 0, 1)
    gaussian = 9 * np.exp(-((x - 50) ** 2 + (y - 30) ** 2) / 200)
    surface = height_map.integrate_slopes(-(x - 50) / 100 * gaussian + 0.05, -(y - 30) / 100 * gaussian)
    assert (surface - gaussian - 0.05 * x).std() < 0.02
