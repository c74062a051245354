from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from foldline.core.config import read_yaml
from foldline.core.geometry.transforms import make_pose, make_rotation
from foldline.core.seeds import make_rng
from foldline.kinematics import ur
from foldline.sim.emulators.factory_calibration import convert_to_dh, sample_factory_kinematics

# The factory calibration of a real UR5, as URDF joint origins: x, y, z, roll, pitch, yaw.
REAL_UR5_ORIGINS = (
    (0, 0, 0.0892011386, 0, 0, 1.5413963e-05),
    (8.2848193e-05, 0, 0, 1.5702793306, 0, 9.4248240e-05),
    (-0.4251460320, 0, 0, 0.0002772716, 0.0007418166, 8.2061778e-05),
    (-0.3923133541, 0.0007036784, 0.1100490288, 3.1351985141, -3.1400954402, 3.1415185610),
    (3.6501406e-05, -0.0947211861, 0.0001791428, 1.5689050644, 0, -1.3206070e-05),
    (0.0001539901, 0.0824213271, 0.0001263269, 1.5723290219, np.pi, -3.1415867711),
)


def compute_urdf_frames(origins, joints_rad):
    """Return the pose of each joint's child link, where each joint rotates about its z axis by `joints_rad`.

    Each row of `origins` is a joint's URDF origin: x, y, z, roll, pitch and yaw.
    """
    frames = [np.eye(4)]
    for origin, angle_rad in zip(origins, joints_rad, strict=True):
        rotation = Rotation.from_euler("xyz", origin[3:]).as_matrix()
        frames.append(frames[-1] @ make_pose(origin[:3], rotation @ make_rotation("z", angle_rad)))
    return np.array(frames[1:])


def compute_dh_flange(parameters, joints_rad):
    """Return the flange pose at `joints_rad`, as the product of the Denavit-Hartenberg matrices of `parameters`."""
    matrices = []
    for index, angle_rad in enumerate(joints_rad + parameters.theta_rad):
        a_m = parameters.a_m[index]
        d_m = parameters.d_m[index]
        cos_theta = np.cos(angle_rad)
        sin_theta = np.sin(angle_rad)
        cos_alpha = np.cos(parameters.alpha_rad[index])
        sin_alpha = np.sin(parameters.alpha_rad[index])
        matrices.append(
            [
                [cos_theta, -sin_theta * cos_alpha, sin_theta * sin_alpha, a_m * cos_theta],
                [sin_theta, cos_theta * cos_alpha, -cos_theta * sin_alpha, a_m * sin_theta],
                [0, sin_alpha, cos_alpha, d_m],
                [0, 0, 0, 1],
            ]
        )
    return reduce(np.matmul, matrices)


def check_real_calibration(model, origins):
    frames = compute_urdf_frames(origins, np.zeros(6))
    parameters = convert_to_dh(frames[[1, 2, 3, 4, 5, 5]])
    assert np.abs(parameters.d_m).max() > 10
    assert 0.001 < ur.compute_max_deviation_m(model, parameters) < 0.012
    for joints_rad in make_rng("real calibration").uniform(-3, 3, (50, 6)):
        calibrated = ur.compute_joint_frames(model, joints_rad, parameters)
        assert calibrated[-1] == pytest.approx(compute_urdf_frames(origins, joints_rad)[-1], abs=1e-7)
        assert calibrated == pytest.approx(ur.compute_joint_frames(model, joints_rad), abs=0.015)


@pytest.mark.parametrize("model", ["ur5", "ur5e"])
def test_solve_ik_inverts_nominal_kinematics(model):
    for joints_rad in make_rng(model).uniform(-3, 3, (200, 6)):
        solution_rad = ur.solve_ik(model, ur.compute_joint_frames(model, joints_rad)[-1], joints_rad + 1e-4)
        assert solution_rad == pytest.approx(joints_rad, abs=1e-5)


def test_solve_ik_returns_none_for_unreachable_pose():
    assert ur.solve_ik("ur5", make_pose((1.0, 0, 0.1)), ur.READY_RAD) is None


def test_joint_frames_match_real_controller_log(real_data):
    log = pd.concat(pd.read_csv(path, sep=" ") for path in real_data.glob("ur/ur5e_freedrive/*.csv"))
    flange = ur.compute_joint_frames("ur5e", log.filter(like="actual_q_").to_numpy())[:, -1]
    tool_m = (flange @ (0, -0.0007, 0.1914, 1))[:, :3]
    assert np.linalg.norm(tool_m - log.filter(like="TCP_pose").to_numpy()[:, :3], axis=1).max() < 0.001


def test_joint_frames_match_real_ur5_calibration():
    check_real_calibration("ur5", REAL_UR5_ORIGINS)


def test_joint_frames_match_real_ur5e_calibration(real_data):
    links = read_yaml(real_data / "ur/ur5e_calibration.yaml")["kinematics"]
    check_real_calibration("ur5e", [list(link.values()) for name, link in links.items() if name != "hash"])


def test_joint_frames_keep_flange_pose_with_d_offsets_of_hundreds_of_metres():
    """The values are those of a real UR10's controller, rounded. The model only selects the intermediate frames."""
    parameters = ur.DHParameters(
        theta_rad=(0, 1.60233952, -1.68607191, 0.08373311, 0, 0),
        a_m=(0.00002122, 0.02001713, -0.57000166, -0.00004614, -0.00006393, 0),
        d_m=(0.12713981, 439.14097408, -446.02705981, 7.0501279, 0.11566134, 0.09132092),
        alpha_rad=(1.57014608, 0.00139417, 0.00693819, 1.56998469, -1.57038521, 0),
    )
    for joints_rad in make_rng("large offsets").uniform(-3, 3, (20, 6)):
        frames = ur.compute_joint_frames("ur5", joints_rad, parameters)
        assert frames[-1] == pytest.approx(compute_dh_flange(parameters, joints_rad), abs=1e-9)
        assert np.abs(frames[:, :3, 3]).max() < 1.6


@pytest.mark.parametrize("model", ["ur5", "ur5e"])
def test_solve_ik_inverts_factory_kinematics(model):
    rng = make_rng("factory inverse", model)
    for _ in range(5):
        parameters = sample_factory_kinematics(model, 0.009, rng)
        assert ur.compute_max_deviation_m(model, parameters) == pytest.approx(0.009, rel=0.02)
        for joints_rad in ur.READY_RAD + rng.uniform(-0.4, 0.4, (30, 6)):
            flange = compute_dh_flange(parameters, joints_rad)
            assert ur.solve_ik(model, flange, joints_rad, parameters) == pytest.approx(joints_rad, abs=1e-6)


def test_solve_ik_returns_exact_solution_or_none_near_singularities():
    rng = make_rng("singularities")
    parameters = sample_factory_kinematics("ur5", 0.009, rng)
    solution_count = 0
    for index, joints_rad in enumerate(rng.uniform(-3, 3, (200, 6))):
        joints_rad[(2, 4)[index % 2]] = rng.normal(0, 0.2)
        flange = compute_dh_flange(parameters, joints_rad)
        solution_rad = ur.solve_ik("ur5", flange, joints_rad, parameters)
        if solution_rad is not None:
            solution_count += 1
            assert compute_dh_flange(parameters, solution_rad) == pytest.approx(flange, abs=1e-6)
    assert solution_count > 100
