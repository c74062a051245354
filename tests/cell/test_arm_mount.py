"""Test stations with other arms than the default's: their files, their derived poses and their safety limits."""

import pickle

import numpy as np
import pytest

from foldline.cell.safety import check_motion, check_poses
from foldline.cell.station_config import Station, load_station
from foldline.cell.tool_poses import get_fold_pose, get_hang_pose, get_home_pose, make_tool_pose
from foldline.core.config import parse_settings, read_yaml
from foldline.core.errors import InputError, UnsafeMotionError
from foldline.core.geometry.transforms import make_rotation
from foldline.core.gripper import SIDES
from foldline.hardware.driver import DriverContext, make_driver
from foldline.kinematics.paths import Trajectory
from tests.cell.helpers import ArmRig
from tests.helpers import ROOT, write_rehearsal_station
from tests.kinematics.urdf_files import write_urdf

STATION_DIRECTORY = ROOT / "robot_jobs/stations"
CR5 = {"model": "cr5", "link_radius_m": 0.05, "max_joint_speed_rad_s": 3.14}


@pytest.fixture(scope="module")
def cr5_station():
    return load_station(STATION_DIRECTORY / "dobot-cr5.yaml")


@pytest.fixture(scope="module")
def table_station():
    return load_station(STATION_DIRECTORY / "table-ur5e.yaml")


def test_released_station_keeps_its_poses_and_its_dump(station):
    assert get_home_pose(station, "left")[:3, 3].tolist() == [-0.33, 0, 0.62]
    assert get_hang_pose(station, "right")[:3, 3].tolist() == [0.08, 0, 0.95]
    assert get_fold_pose(station, "right", 0.4) == pytest.approx(make_tool_pose("right", (0.2, 0, 0.9)))
    dump = station.model_dump()
    assert list(dump["left"]) == ["model", "base_m", "yaw_deg", "tilt_deg", "tool_offset_m"]
    assert not {"fold_height_m", "fold_tilt_deg"} & dump.keys()


def test_default_layout_derives_the_released_heights():
    data = read_yaml(STATION_DIRECTORY / "simulated.yaml")
    del data["hang_height_m"]
    station = parse_settings(Station, data, "station.yaml")
    assert (station.hang_height_m, station.fold_height_m, station.fold_tilt_deg) == (0.95, 0.9, 0)


def test_hang_height_of_table_mounted_arms_is_just_below_their_reach(table_station):
    # From the published dimensions: the stretched links reach wrist 1, which is above the downward tool.
    wrist_distance_m = np.sqrt((0.75 - 0.08) ** 2 - 0.1333**2) - 0.0997
    max_height_m = 0.1625 + np.sqrt((0.425 + 0.3922) ** 2 - wrist_distance_m**2) - 0.0996 - 0.15
    assert max_height_m - 0.03 <= table_station.hang_height_m <= max_height_m - 0.02
    assert table_station.fold_height_m > max_height_m + 0.15


def test_given_poses_override_the_derived_ones():
    data = read_yaml(STATION_DIRECTORY / "table-ur5e.yaml") | {"fold_height_m": 0.45}
    data["left"]["home_m"] = [-0.4, 0.1, 0.3]
    station = parse_settings(Station, data, "station.yaml")
    assert get_home_pose(station, "left")[:3, 3].tolist() == [-0.4, 0.1, 0.3]
    assert get_fold_pose(station, "left", 0.4)[2, 3] == 0.45


def test_home_is_derived_inside_a_low_workspace(station):
    limits = station.limits.model_copy(update={"workspace_m": ((-0.65, -0.6, 0), (0.65, 0.6, 0.55))})
    assert get_home_pose(station.model_copy(update={"limits": limits}), "right")[:3, 3].tolist() == [0.33, 0, 0.52]


def test_tilted_fold_pose_keeps_the_roll_of_the_tool(table_station):
    roll = make_rotation("z", 1.0)
    expected_rotation = get_fold_pose(table_station, "left", 0.4)[:3, :3] @ roll
    rotation = make_tool_pose("left", (0, 0, 0))[:3, :3] @ roll
    assert get_fold_pose(table_station, "left", 0.4, rotation)[:3, :3] == pytest.approx(expected_rotation)
    assert get_fold_pose(table_station, "left", 0.4, expected_rotation)[:3, :3] == pytest.approx(expected_rotation)


def test_urdf_station_moves_like_the_built_in_model(tmp_path):
    text = (STATION_DIRECTORY / "simulated.yaml").read_text()
    write_urdf(tmp_path)
    joints_rad = []
    for arm_source in ("model: ur5e", "urdf: arm.urdf"):
        (tmp_path / "lab.yaml").write_text(text.replace("model: ur5", arm_source))
        station = pickle.loads(pickle.dumps(load_station(tmp_path / "lab.yaml")))
        cell = ArmRig(station).cell
        cell.move_tools({"left": [get_hang_pose(station, "left")]})
        joints_rad.append(cell.get_joints_rad()["left"])
    assert joints_rad[1] == pytest.approx(joints_rad[0], abs=1e-6)


def test_safety_layer_applies_the_joint_limits_of_the_model(cr5_station):
    """A CR5's elbow ends at 160 degrees, where a UR's does not."""
    cell = ArmRig(cr5_station).cell
    start_rad = cell.get_joints_rad()
    goal_rad = start_rad["left"].copy()
    goal_rad[2] = np.radians(162)
    with pytest.raises(UnsafeMotionError, match="left arm would pass a joint limit"):
        cell.start_joint_motion("left", goal_rad)
    trajectory = Trajectory(np.array([0, 100.0]), np.array([start_rad["left"], goal_rad]))
    with pytest.raises(UnsafeMotionError, match="left arm would pass a joint limit"):
        check_motion(cr5_station, start_rad, {"left": trajectory})
    with pytest.raises(UnsafeMotionError, match="left arm would pass a joint limit"):
        check_poses(cr5_station, {"left": goal_rad[None], "right": start_rad["right"][None]})


@pytest.mark.parametrize(
    ("waypoints", "message"),
    [
        ({"left": [make_tool_pose("left", (-0.2, 0, 0.01))]}, "table clearance"),
        ({side: [make_tool_pose(side, (0, 0, 0.5))] for side in SIDES}, "closer than"),
    ],
)
def test_safety_layer_rejects_collisions_of_a_catalogue_arm(cr5_station, waypoints, message):
    with pytest.raises(UnsafeMotionError, match=message):
        ArmRig(cr5_station).cell.start_motion(waypoints)


def test_safety_layer_rejects_a_gripper_at_the_stand_of_a_catalogue_arm(cr5_station):
    joints_rad = {side: arm.solve_ik(get_home_pose(cr5_station, side))[None] for side, arm in cr5_station.arms.items()}
    check_poses(cr5_station, joints_rad)
    joints_rad["left"] = cr5_station.arms["left"].solve_ik(make_tool_pose("left", (-0.62, 0, 0.3), -1.0))[None]
    with pytest.raises(UnsafeMotionError, match="left arm would run into itself or its stand"):
        check_poses(cr5_station, joints_rad)


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({}, "either 'model' or 'urdf'"),
        ({"model": "kr6-r900"}, "nearest valid value is 'kr6_r900'"),
        ({"model": "cr5", "link_radius_m": 0.05}, "needs max_joint_speed_rad_s"),
        ({"model": "ur5", "link_radius_m": 0.05}, "link_radius_m does not apply to a ur5"),
        ({"model": "ur5", "flange_link": "tool0"}, "only with 'urdf'"),
        (CR5 | {"link_radius_m": 50}, r"nearest valid value is 0\.3"),
        (CR5 | {"max_joint_speed_rad_s": 2.1}, r"limits\.joint_speed_rad_s is 2\.5.*at most 2\.1"),
    ],
)
def test_station_rejects_invalid_arm(arm, message):
    data = read_yaml(STATION_DIRECTORY / "simulated.yaml")
    data["left"] = {"base_m": [-0.7, 0, 0.6], "yaw_deg": 180, **arm}
    with pytest.raises(InputError, match=message):
        parse_settings(Station, data, "station.yaml")


@pytest.mark.parametrize("arm", ["urdf: arm.urdf", "model: ur10e, link_radius_m: 0.08, max_joint_speed_rad_s: 3"])
def test_real_station_rejects_an_arm_without_a_driver(tmp_path, arm):
    path = write_rehearsal_station(tmp_path, {"right: {model: ur5": f"right: {{{arm}"})
    write_urdf(path.parent)
    with pytest.raises(InputError, match=r"the right arm is .*only the models ur5 and ur5e"):
        load_station(path)


def test_ur_driver_rejects_another_arm_before_it_connects(cr5_station):
    device = load_station(STATION_DIRECTORY / "rehearsal.yaml").devices.left.arm
    driver = make_driver("arm", device, "left", DriverContext(cr5_station))
    with pytest.raises(InputError, match="not the arm 'cr5'"):
        driver.__enter__()
