"""Test arms that are selected by name."""

import numpy as np
import pytest

from foldline.cell.arm_mount import ArmMount, build_mounted_arm
from foldline.cell.tool_poses import make_tool_pose
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_pose, make_rotation
from foldline.core.gripper import GripperGeometry
from foldline.core.seeds import make_rng
from foldline.kinematics import ur
from tests.kinematics.test_ur import compute_dh_flange
from tests.kinematics.urdf_files import UR_ALPHA_RAD

# Two arms with three parallel axes, two with spherical wrists, and one with an offset wrist.
MODELS = ["cr5", "ur10e", "kr6_r900", "rs007n", "xarm6"]


def mount_arm(model, yaw_deg=180):
    mount = ArmMount(model=model, link_radius_m=0.05, max_joint_speed_rad_s=2, base_m=(0.7, 0, 0.3), yaw_deg=yaw_deg)
    return build_mounted_arm(mount, GripperGeometry())


def test_catalogue_ur10e_matches_published_parameters():
    parameters = ur.DHParameters(
        theta_rad=(0, 0, 0, 0, 0, 0),
        a_m=(0, -0.6127, -0.57155, 0, 0, 0),
        d_m=(0.1807, 0, 0, 0.17415, 0.11985, 0.11655),
        alpha_rad=UR_ALPHA_RAD,
    )
    arm = mount_arm("ur10e")
    for joints_rad in make_rng("ur10e").uniform(-3, 3, (20, 6)):
        expected_pose = make_pose((0.7, 0, 0.3)) @ compute_dh_flange(parameters, joints_rad)
        assert arm.compute_link_frames(joints_rad)[-1] == pytest.approx(expected_pose, abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_solve_ik_inverts_forward_kinematics_within_the_limits(model):
    arm = mount_arm(model)
    for joints_rad in make_rng(model).uniform(*arm.joint_limits_rad.T, (40, 6)):
        assert arm.solve_ik(arm.compute_tool_pose(joints_rad), joints_rad) == pytest.approx(joints_rad, abs=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_standard_solution_has_the_elbow_up_and_no_self_collision(model):
    arm = mount_arm(model)
    joints_rad = arm.solve_ik(make_tool_pose("right", (0.25, 0, 0.35)))
    assert arm.is_within_joint_limits(joints_rad)
    assert not arm.is_self_colliding(joints_rad)
    shoulder_m, elbow_m, _, wrist_m = arm.compute_link_frames(joints_rad)[1:5, :3, 3]
    assert np.cross(wrist_m - shoulder_m, elbow_m - shoulder_m)[1] > 0


@pytest.mark.parametrize("model", MODELS)
def test_tool_roll_follows_a_rotation_about_the_tool_axis(model):
    arm = mount_arm(model)
    rolled_pose = arm.compute_tool_pose(arm.ready_rad) @ make_pose(rotation=make_rotation("z", 0.5))
    assert arm.get_tool_roll_rad(arm.solve_ik(rolled_pose)) == pytest.approx(0.5, abs=1e-5)


def test_solve_ik_returns_none_instead_of_flipping_the_elbow_or_wrist():
    """A spherical wrist always has a flipped solution, and a straight elbow separates the other pair."""
    arm = mount_arm("kr6_r900")
    for joints_rad in make_rng("flip").uniform(*arm.joint_limits_rad.T, (40, 6)):
        solution_rad = arm.solve_ik(arm.compute_tool_pose(joints_rad))
        if solution_rad is not None:
            assert np.sin(solution_rad[4]) * np.sin(arm.ready_rad[4]) > 0
            # KUKA's forearm is 420 mm long, with an offset of 35 mm.
            assert np.sin(solution_rad[2] - np.arctan2(35, 420)) > 0
    assert arm.solve_ik(make_tool_pose("right", (-1, 0, 0.3))) is None


def test_arm_that_cannot_face_the_table_is_rejected():
    with pytest.raises(InputError, match=r"cannot turn towards the table's centre.*yaw_deg"):
        mount_arm("irb120", yaw_deg=0).solve_ik(make_tool_pose("right", (0.4, 0, 0.3)))


def test_model_that_ends_at_its_wrist_centre_is_rejected():
    with pytest.raises(InputError, match="'gp8' does not end at a flange"):
        mount_arm("gp8")
