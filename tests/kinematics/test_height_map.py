import numpy as np
import pytest

from foldline.kinematics.height_map import HeightMap


def test_height_map_interpolates_and_clamps():
    height_map = HeightMap(origin_m=(-1, 0), step_m=0.5, heights_m=((0, 0.002), (0.004, 0.006), (0.008, 0.01)))
    heights_m = height_map.interpolate_height_m([[(-0.75, 0, 1), (-1, 0.25, 1)], [(5, 5, 0), (-5, -5, 0)]])
    assert heights_m == pytest.approx(np.array([(0.002, 0.001), (0.01, 0)]))
