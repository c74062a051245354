"""Test the manipulation primitives at the limits of the safety layer."""

from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.tool_poses import get_hang_pose, get_home_pose, make_tool_pose
from foldline.cloth.simulation import laid_flat
from foldline.core.errors import UnsafeMotionError
from foldline.core.seeds import make_rng
from foldline.skills.manipulator import Manipulator


def grasp_highest_point(manipulator, hang_point_m):
    """Grasp with the right arm of `manipulator`, as near below `hang_point_m` as the safety layer accepts."""
    for distance_m in np.arange(0.03, 0.3, 0.002):
        point_m = hang_point_m - (0, 0, distance_m)
        with suppress(UnsafeMotionError):
            manipulator.move_to_pregrasp("right", point_m, SimpleNamespace(points_m=point_m[None]))
            manipulator.approach_and_grasp("right", point_m)
            return
    pytest.fail("No grasp was accepted.")


def test_garment_rotates_after_grasp_at_clearance_limit(station, shirt):
    station = station.model_copy(update={"gels": False})
    hang_pose = get_hang_pose(station, "left")
    with open_simulated_cell(station, shirt, make_rng("rotation"), laid_flat(shirt)) as (cell, _):
        manipulator = Manipulator(cell, None)
        cell.move_tools({"left": [hang_pose]})
        for _ in range(3):
            grasp_highest_point(manipulator, hang_pose[:3, 3])
            wrist_rad = cell.get_joints_rad()["left"][-1]
            manipulator.rotate_garment("left", 0, 1)
            assert cell.get_joints_rad()["left"][-1] - wrist_rad == pytest.approx(np.pi / 6, abs=0.01)


def test_arm_returns_home_from_side_grasp_pose_near_its_stand(station, shirt):
    with open_simulated_cell(station, shirt, make_rng("home"), laid_flat(shirt)) as (cell, _):
        cell.move_tools({"right": [make_tool_pose("right", (x_m, -0.06, 0.84), np.pi / 2) for x_m in (0.1, 0.25)]})
        Manipulator(cell, None).drop_garment()
        assert cell.get_tool_pose("right") == pytest.approx(get_home_pose(station, "right"), abs=1e-3)
