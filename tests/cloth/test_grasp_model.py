"""These tests measure grasps on stacks of flat fabric."""

import numpy as np
import pytest

from foldline.cloth.grasp_model import GraspProbe
from foldline.core.gripper import GraspClass, GripperGeometry
from foldline.core.seeds import make_rng
from tests.cloth.helpers import extract_front_mesh


def make_layer_probe(shirt, offsets_m) -> GraspProbe:
    """Return a probe for copies of the front of `shirt`, at `offsets_m` along the gripper's closing direction."""
    mesh = extract_front_mesh(shirt)
    x, z = (mesh.flat_m - (0, 0.3)).T
    vertices_m = np.concatenate([np.column_stack([x, np.full_like(x, y), z + 0.3 * y]) for y in offsets_m])
    faces = np.concatenate([mesh.faces + layer_index * len(x) for layer_index in range(len(offsets_m))])
    return GraspProbe(vertices_m, faces, np.eye(4), GripperGeometry())


@pytest.mark.parametrize(
    ("layer_count", "expected_grasp"),
    [(1, GraspClass.GOOD), (2, GraspClass.GOOD), (3, GraspClass.TOO_MANY_LAYERS), (4, GraspClass.TOO_MANY_LAYERS)],
)
def test_measure_grasp_counts_layers_at_any_position(shirt, layer_count, expected_grasp):
    probe = make_layer_probe(shirt, 0.005 * np.arange(layer_count))
    for x, z in make_rng(layer_count).uniform((-0.1, -0.28), (0.1, -0.25), (20, 2)):
        measurement = probe.measure_grasp(np.array([x, 0, z]))
        assert (measurement.layers == layer_count).all()
        assert measurement.grasp == expected_grasp
        assert not measurement.is_blocked


def test_measure_grasp_classifies_shallow_grasp_as_too_little(shirt):
    assert make_layer_probe(shirt, [0]).measure_grasp(np.array([0, 0, -0.311])).grasp == GraspClass.TOO_LITTLE


def test_measure_grasp_reports_fabric_that_blocks_finger_or_palm(shirt):
    assert make_layer_probe(shirt, [0, 0.03]).measure_grasp(np.array([0, 0, -0.27])).is_blocked
    assert make_layer_probe(shirt, [0]).measure_grasp(np.array([0, 0, -0.15])).is_blocked
