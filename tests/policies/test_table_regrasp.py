"""Test the choice of two corners of a shirt that has been laid on the table."""

import numpy as np
from scipy.spatial import KDTree

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cloth.simulation import laid_flat
from foldline.core.geometry.transforms import make_rotation
from foldline.core.gripper import SIDES
from foldline.core.seeds import make_rng
from foldline.descriptors.predictor import DescriptorModel
from foldline.learning.registry import get_shipped_bundle
from foldline.perception.table_view import TableView
from foldline.policies.in_air.grasp_pairs import WIDE_PAIR, make_goal
from foldline.policies.in_air.table_regrasp import choose_fold_regrasp
from foldline.skills.manipulator import Manipulator


def observe_table(station, shirt, vertices_m, rng, settling_time_s):
    """Return the table view of `shirt` in a simulated cell of `station`, and its ground-truth vertices in metres.

    The cloth starts at `vertices_m` and settles for `settling_time_s`. `rng` randomises the cell.
    """
    with open_simulated_cell(station, shirt, rng, vertices_m) as (cell, world):
        world.sleep(settling_time_s)
        observation = Manipulator(cell, None).observe_garment(colour=True)
    descriptors = DescriptorModel.load(get_shipped_bundle("descriptors"))
    return TableView.from_observation(
        observation, descriptors, "shirt", observation.points_m[:, :2]
    ), world.cloth.vertices_m


def get_targets_m(pair):
    return np.array([pair.targets[side].point_m for side in SIDES])


def get_hem_corners_m(shirt, vertices_m):
    return vertices_m[[shirt.keypoint("bottom_right"), shirt.keypoint("bottom_left")]]


def test_flat_hem_is_grasped_by_its_corners(station, shirt):
    view, vertices_m = observe_table(station, shirt, laid_flat(shirt) @ make_rotation("z", np.pi), make_rng("hem"), 0.5)
    pair = choose_fold_regrasp(station, view, make_goal("fold").grasp_pairs, True, None)
    assert np.linalg.norm(get_targets_m(pair) - get_hem_corners_m(shirt, vertices_m), axis=1).max() < 0.04


def test_rolled_hem_selects_interim_sleeve_pair(station, shirt):
    start_m = laid_flat(shirt) @ make_rotation("z", np.pi)
    is_rolled = shirt.mesh.torso & (start_m[:, 0] > 0.16) & (start_m[:, 1] > -0.05)
    start_m[is_rolled] = (0.32, 0, 0.02) + start_m[is_rolled] * (-1, 1, -1)
    view, vertices_m = observe_table(station, shirt, start_m, make_rng("hem"), 0.5)
    pair = choose_fold_regrasp(station, view, make_goal("fold").grasp_pairs, True, None)
    assert pair.pair.is_interim
    assert not shirt.mesh.torso[KDTree(vertices_m).query(get_targets_m(pair))[1]].any()


def test_far_edge_is_grasped_if_no_hem_is_detected_after_a_wide_grasp(station, shirt):
    view, vertices_m = observe_table(station, shirt, laid_flat(shirt) @ make_rotation("z", np.pi), make_rng("end"), 0)
    vars(view)["corners"] = []
    pair = choose_fold_regrasp(station, view, make_goal("fold").grasp_pairs, True, WIDE_PAIR)
    assert np.linalg.norm(get_targets_m(pair) - get_hem_corners_m(shirt, vertices_m), axis=1).max() < 0.05
