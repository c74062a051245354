"""Test the side view of a hanging garment."""

import numpy as np

from foldline.affordance.side_view import make_side_view


def test_make_side_view_mirrors_left_and_right_arm():
    points_m = np.array([(0.105, 0.02, 0.695), (0.106, 0.03, 0.696), (0.107, 0.3, 0.694), (5, 0, 0)])
    right, left = (make_side_view(points_m, np.array([0, 0, 1]), sign) for sign in (1, -1))
    assert np.argwhere(right.point_indices >= 0).tolist() == [[30, 34]]
    assert (right.point_indices[30, 34], right.depth_m[30, 34]) == (1, np.float32(0.03))
    np.testing.assert_equal(left.depth_m, right.depth_m[:, ::-1])
