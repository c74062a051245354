"""Test which fabric a grasp from above takes, on constructed states and in the simulated cell."""

from dataclasses import replace

import numpy as np
import pytest

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.tool_poses import compute_pick_poses, make_tool_pose
from foldline.cloth.simulation import laid_flat
from foldline.core.geometry.transforms import translate_pose
from foldline.core.gripper import GraspClass, GripperGeometry
from foldline.core.seeds import make_rng
from foldline.garments.pattern import BACK, FRONT
from foldline.sim.fingertip_mechanics import Fingertip
from foldline.sim.top_down_grasp import compute_ridge_heights_m, measure_top_down_grasp
from foldline.skills.basic_manipulator import BasicManipulator

JAWS = GripperGeometry()
DEFAULT_FINGERTIP = Fingertip()


@pytest.fixture
def smooth_shirt(shirt):
    return replace(shirt, fabric=replace(shirt.fabric, friction=0.45))


def measure_grasp(garment, tip_height_m, vertices_m=None, fingertip=DEFAULT_FINGERTIP, position_m=(0.003, 0.002)):
    pose = make_tool_pose("right", (*position_m, tip_height_m + JAWS.fingertip_offset_m))
    vertices_m = laid_flat(garment) if vertices_m is None else vertices_m
    return measure_top_down_grasp(garment, vertices_m, pose, JAWS, fingertip)


def get_grasped_sides(garment, measurement):
    return set(garment.mesh.vertex_side[measurement.vertices].tolist())


def test_deeper_press_takes_nothing_then_top_layer_then_both(smooth_shirt):
    heights_m = np.arange(0.007, 0.002, -0.00005)
    outcomes = [get_grasped_sides(smooth_shirt, measure_grasp(smooth_shirt, height_m)) for height_m in heights_m]
    assert outcomes == sorted(outcomes, key=len)
    assert outcomes[0] == set()
    assert {FRONT} in outcomes
    assert outcomes[-1] == {FRONT, BACK}


def test_fingertip_without_lip_misses_thin_fabric_at_table_clearance(shirt):
    measurement = measure_grasp(shirt, 0.0025, fingertip=Fingertip(protrusion_m=0))
    assert measurement.grasp == GraspClass.TOO_LITTLE
    assert not len(measurement.vertices)


def test_slippery_fingertip_misses(shirt):
    assert measure_grasp(shirt, 0.0025).coverage > 0.5
    assert measure_grasp(shirt, 0.0025, fingertip=Fingertip(friction=0.3)).coverage == 0


def test_stiff_fabric_needs_deeper_press(smooth_shirt):
    stiff_shirt = replace(smooth_shirt, fabric=replace(smooth_shirt.fabric, stiffness=400))
    assert get_grasped_sides(smooth_shirt, measure_grasp(smooth_shirt, 0.004)) == {FRONT, BACK}
    assert get_grasped_sides(smooth_shirt, measure_grasp(stiff_shirt, 0.004)) == {FRONT}
    assert get_grasped_sides(smooth_shirt, measure_grasp(stiff_shirt, 0.0025)) == {FRONT, BACK}


def test_standing_fold_is_grasped_without_pressing(shirt):
    vertices_m = laid_flat(shirt)
    ridge_m = np.maximum(0.06 - 2 * np.abs(vertices_m[:, 1]), 0)
    vertices_m[:, 2] += ridge_m * (shirt.mesh.vertex_side == FRONT)
    measurement = measure_grasp(shirt, 0.025, vertices_m)
    assert measurement.grasp == GraspClass.GOOD
    assert get_grasped_sides(shirt, measurement) == {FRONT}


def test_grasp_beside_fabric_is_empty(shirt):
    assert measure_grasp(shirt, 0.0025, position_m=(0, 0.6)).coverage == 0


@pytest.mark.parametrize(("extra_height_m", "expected_sides"), [(0, {FRONT, BACK}), (0.006, set())])
def test_simulated_gripper_takes_flat_shirt_only_when_pressing(station, shirt, extra_height_m, expected_sides):
    with open_simulated_cell(station, shirt, make_rng("press"), laid_flat(shirt)) as (cell, world):
        poses = compute_pick_poses(station, "right", np.array([0.1, -0.1, 0]))
        cell.move_tools({"right": [translate_pose(pose, (0, 0, extra_height_m)) for pose in poses]})
        BasicManipulator(cell).close_grippers("right")
    assert set(shirt.mesh.vertex_side[world.grippers["right"].grasped_vertices].tolist()) == expected_sides


def test_level_fabric_rises_by_its_distance_from_nearer_pad(shirt):
    vertices_m = laid_flat(shirt)
    pose = make_tool_pose("right", (0, 0, 0.02))
    indices = measure_grasp(shirt, 0.0025).vertices
    heights_m = compute_ridge_heights_m(vertices_m, shirt.mesh.faces, indices, pose, JAWS)
    assert heights_m == pytest.approx(np.maximum(0.025 - np.abs(vertices_m[indices, 1]), 0))
    upright_m = vertices_m[:, [0, 2, 1]]
    assert compute_ridge_heights_m(upright_m, shirt.mesh.faces, indices, pose, JAWS) == pytest.approx(0)
