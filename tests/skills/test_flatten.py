"""Test that drags end on the station's table, and within the reach of its arms."""

import numpy as np
import pytest

from foldline.skills.flatten import clip_drag_goal_m, find_shared_position_m


def test_drag_goal_stays_within_table_bounds(station):
    small_station = station.model_copy(update={"table_half_size_m": (0.9, 0.3)})
    goal_m = clip_drag_goal_m(small_station, np.array([0.2, -0.4]))
    assert goal_m[0] == 0.2
    assert -0.3 < goal_m[1] < -0.2


@pytest.mark.parametrize("y_sign", [-1, 1])
def test_shared_position_approaches_centre_when_arms_are_further_apart(station, y_sign):
    assert find_shared_position_m(station, y_sign) == pytest.approx([0, 0.24 * y_sign])
    distant_mount = station.right.model_copy(update={"base_m": (0.8, 0.0, 0.6)})
    wide_station = station.model_copy(update={"right": distant_mount})
    assert abs(find_shared_position_m(wide_station, y_sign)[1]) < 0.24
