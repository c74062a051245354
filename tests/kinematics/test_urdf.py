"""Test arms that are read from URDF files."""

import numpy as np
import pandas as pd
import pytest
import trimesh

from foldline.core.errors import InputError
from foldline.core.geometry.primitives import compute_segment_distances
from foldline.core.geometry.transforms import normalise_vectors, transform_points
from foldline.core.seeds import make_rng
from foldline.kinematics import ur
from foldline.kinematics.serial_arm import SerialArm
from foldline.kinematics.urdf import read_urdf_arm
from tests.kinematics.urdf_files import write_urdf

BOX = '<box size="0.12 0.1 0.08"/>'


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return read_urdf_arm(write_urdf(tmp_path_factory.mktemp("urdf")))


def measure_capsule_gaps_m(description, frame_index, points_m):
    """Return the signed distance from each of `points_m`, in the base frame, to the capsules of link `frame_index`."""
    link_points_m = transform_points(np.linalg.inv(description.zero_frames[frame_index]), points_m)
    capsules = [capsule for capsule in description.capsules if capsule.frame_index == frame_index]
    return np.min([compute_segment_distances(link_points_m, *c.ends_m) - c.radius_m for c in capsules], axis=0)


def test_urdf_arm_matches_real_controller_log(description, real_data):
    log = pd.concat(pd.read_csv(path, sep=" ") for path in real_data.glob("ur/ur5e_freedrive/*.csv"))
    flange = SerialArm(description).compute_joint_frames(log.filter(like="actual_q_").to_numpy())[:, -1]
    tool_m = (flange @ (0, -0.0007, 0.1914, 1))[:, :3]
    assert np.linalg.norm(tool_m - log.filter(like="TCP_pose").to_numpy()[:, :3], axis=1).max() < 0.001


def test_urdf_arm_has_the_poses_and_solutions_of_the_built_in_model(description):
    arm = SerialArm(description)
    for joints_rad in make_rng("urdf").uniform(-3, 3, (30, 6)):
        flange = ur.compute_joint_frames("ur5e", joints_rad)[-1]
        assert arm.compute_joint_frames(joints_rad)[-1] == pytest.approx(flange, abs=1e-9)
        for near_rad in (joints_rad, ur.READY_RAD):
            assert arm.solve_ik(flange, near_rad) == pytest.approx(ur.solve_ik("ur5e", flange, near_rad), abs=1e-5)


def test_read_urdf_arm_takes_each_range_and_the_slowest_speed(description):
    assert description.joint_limits_rad[1:3].tolist() == [[-6.28, 6.28], [-2.9, 2.9]]
    assert description.max_joint_speed_rad_s == 3


def test_capsules_enclose_a_sphere_and_a_cylinder_closely(description):
    rng = make_rng("surfaces")
    sphere_m = np.add((0, 0, 0.1625), 0.055 * normalise_vectors(rng.normal(size=(2000, 3))))
    circle_m = 0.045 * normalise_vectors(rng.normal(size=(2000, 2)))
    cylinder_m = np.column_stack([rng.uniform(-0.425, 0, 2000), circle_m + np.array([-0.138, 0.1625])])
    for frame_index, points_m in ((1, sphere_m), (2, cylinder_m)):
        gaps_m = measure_capsule_gaps_m(description, frame_index, points_m)
        assert -0.025 < gaps_m.min() <= gaps_m.max() < 0


@pytest.mark.parametrize(
    "filename", ["meshes/base.stl", "meshes/base.obj", "package://meshes/base.stl", "package://other/meshes/base.stl"]
)
def test_capsules_enclose_a_scaled_mesh(tmp_path, filename):
    (tmp_path / "meshes").mkdir()
    trimesh.creation.box((400, 100, 80)).export(tmp_path / "meshes" / filename.rpartition("/")[2])
    path = write_urdf(tmp_path, {BOX: f'<mesh filename="{filename}" scale="0.001 0.001 0.001"/>'})
    points_m = make_rng("box").uniform((-0.2, -0.05, 0), (0.2, 0.05, 0.08), (2000, 3))
    points_m[:, 1] = 0.05 * np.sign(points_m[:, 1])
    assert measure_capsule_gaps_m(read_urdf_arm(path), 0, points_m).max() < 0


def test_description_changes_with_a_shape_or_a_limit(tmp_path, description):
    assert read_urdf_arm(write_urdf(tmp_path)) == description
    for replacements in ({'radius="0.04"': 'radius="0.05"'}, {'upper="2.9"': 'upper="2.8"'}):
        assert repr(read_urdf_arm(write_urdf(tmp_path, replacements))) != repr(description)


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"</robot>": ""}, "not valid XML"),
        ({'"lab-arm">': '"a" xmlns:xacro="http://ros.org/wiki/xacro"><xacro:arm/>'}, "Expand them first"),
        ({'name="tool0"': 'name="tool"', 'link="tool0"': 'link="tool"'}, "Set `flange_link`; the nearest is 'tool'"),
        ({'<parent link="link0"/>': '<parent link="link3"/>'}, "form a loop"),
        ({'<parent link="link0"/>': '<parent link="floor"/>'}, "'floor', which is not defined"),
        ({'type="revolute"': 'type="fixed"'}, "5 joints move link 'tool0'"),
        ({'type="revolute"': 'type="prismatic"'}, "'joint1' is not an independent revolute joint"),
        ({'upper="2.9"': 'upper="170"'}, "joint 'joint3'.*in radians"),
        ({'velocity="3.0"': 'velocity="0"'}, "joint 'joint1'.*'velocity' is 0"),
        ({'velocity="3.0"': ""}, "no attribute 'velocity'"),
        ({'xyz="-0.425 0 0"': 'xyz="-425 0 0"'}, "Give lengths in metres"),
        ({'xyz="-0.425 0 0"': 'xyz="-0,425 0 0"'}, "joint 'joint3'.*with a decimal point"),
        ({'xyz="-0.425 0 0" rpy="0': 'xyz="-0.425 0 0" rpy="1'}, "not an articulated arm"),
        ({'xyz="0 0 0.0996"': 'xyz="0.05 0 0.0996"'}, "does not end at a flange"),
        ({"<collision>": "<visual>", "</collision>": "</visual>"}, "link 'link0' has no <collision>"),
        ({BOX: '<box size="120 100 80"/>'}, "link 'link0'.*in metres"),
        ({BOX: '<mesh filename="package://arm/base.stl"/>'}, "base.stl is missing"),
        ({BOX: '<mesh filename="base.dae"/>'}, "not an STL or OBJ file"),
        ({BOX: '<mesh filename="damaged.stl"/>'}, "no readable triangles"),
        (
            {
                "</robot>": '<link name="rod"/><joint name="strut" type="continuous">'
                '<parent link="link2"/><child link="rod"/></joint></robot>'
            },
            "joint 'strut'.*outside the arm's chain",
        ),
    ],
)
def test_read_urdf_arm_rejects_invalid_file(tmp_path, replacements, message):
    (tmp_path / "damaged.stl").write_bytes(bytes(range(200)))
    with pytest.raises(InputError, match=message):
        read_urdf_arm(write_urdf(tmp_path, replacements))
