from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from foldline.cell.motion_planning import plan_joint_motion, plan_tool_motion
from foldline.cell.safety import check_motion
from foldline.cell.tool_poses import get_home_pose, make_tool_pose, solve_standard_ik
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import make_pose, make_rotation, translate_pose
from foldline.core.gripper import SIDES, GripperGeometry
from foldline.core.seeds import make_rng
from foldline.kinematics.height_map import HeightMap
from foldline.kinematics.paths import Trajectory
from tests.kinematics.link_surfaces import compute_link_surfaces, measure_distance_m

PERIOD_S = 0.008
DEVIATION_SIGNS = np.array(list(product((-1, 1), repeat=6)))


def solve_poses(station, **poses):
    return {side: solve_standard_ik(station, side, poses.get(side, get_home_pose(station, side))) for side in SIDES}


def make_tip_pose(station, height_m, tilt_rad=0.0):
    return make_tool_pose("left", (-0.1, 0.2, height_m + station.jaws.fingertip_offset_m), tilt_rad)


def compute_derivative(values, order):
    return np.diff(values, order, axis=0) / PERIOD_S**order


@pytest.mark.parametrize(("joint_rad_s2", "tool_m_s2"), [(8.0, 3.0), (1.5, 3.0), (8.0, 0.4)])
def test_planned_motions_respect_acceleration_limits(station, joint_rad_s2, tool_m_s2):
    update = {"joint_acceleration_rad_s2": joint_rad_s2, "tool_acceleration_m_s2": tool_m_s2}
    station = station.model_copy(update={"limits": station.limits.model_copy(update=update)})
    arm = station.arms["left"]
    rng = make_rng("acceleration")
    for _ in range(8):
        goals = [
            make_tool_pose("left", rng.uniform((-0.3, -0.3, 0.2), (-0.1, 0.2, 0.7)), rng.uniform(0, 0.4))
            for _ in range(2)
        ]
        # A corner, a repeated waypoint and a reversal.
        waypoints = [goals[0], goals[1], goals[1], goals[0]]
        trajectory = plan_tool_motion(station, solve_poses(station), {"left": waypoints})["left"]
        joints_rad = trajectory.interpolate_joints_rad(
            np.arange(-0.1 + rng.uniform(0, PERIOD_S), trajectory.times_s[-1] + 0.1, PERIOD_S)
        )
        tool_m = arm.compute_tool_pose(joints_rad)[:, :3, 3]
        joint_fraction = np.abs(compute_derivative(joints_rad, 2)).max() / joint_rad_s2
        tool_fraction = np.linalg.norm(compute_derivative(tool_m, 2), axis=1).max() / tool_m_s2
        assert 0.5 < max(joint_fraction, tool_fraction) <= 1
        assert np.linalg.norm(tool_m - goals[1][:3, 3], axis=1).min() < 0.004
        assert tool_m[-1] == pytest.approx(goals[0][:3, 3], abs=1e-6)


@pytest.mark.parametrize("change_rad", [0, 1e-9, 1e-5, 1e-3])
def test_plan_joint_motion_handles_tiny_motions(station, change_rad):
    start_rad = solve_poses(station)
    trajectory = plan_joint_motion(station, start_rad, "left", start_rad["left"] + change_rad)["left"]
    assert trajectory.times_s[-1] < 0.2
    assert trajectory.joints_rad[-1] == pytest.approx(start_rad["left"] + change_rad, abs=1e-12)


def test_plan_tool_motion_handles_tiny_motions(station):
    rng = make_rng("tiny motions")
    start_rad = solve_poses(station)
    for scale in np.geomspace(1e-7, 1e-3, 60):
        goal = get_home_pose(station, "left") @ make_pose(
            rng.normal(0, scale, 3) * rng.integers(2), make_rotation("z", rng.normal(0, scale))
        )
        trajectory = plan_tool_motion(station, start_rad, {"left": [goal]}, speed_m_s=0.25)["left"]
        assert trajectory.times_s[-1] < 0.3
        assert station.arms["left"].compute_tool_pose(trajectory.joints_rad[-1]) == pytest.approx(goal, abs=1e-7)


def test_tolerance_keeps_fingertips_above_table(station):
    arm = station.arms["left"]
    waypoints = [make_tip_pose(station, 0.11), make_tip_pose(station, 0.0025)]
    trajectory = plan_tool_motion(station, solve_poses(station), {"left": waypoints})["left"]
    deviated_rad = trajectory.joints_rad[:, None] + trajectory.tolerances_rad[:, None, None] * DEVIATION_SIGNS
    lowest_m = arm.compute_fingertips_m(deviated_rad)[..., 2].min(axis=(1, 2))
    # 1 mm is left for the height map's error, and the tolerance uses most of the remaining clearance.
    assert lowest_m.min() >= 0.001
    assert lowest_m[-1] < 0.0015
    assert trajectory.tolerances_rad[0] > 10 * trajectory.tolerances_rad[-1]


def test_table_clearance_follows_height_map(station):
    height_map = HeightMap(origin_m=(0, 0), step_m=1.0, heights_m=((0.01,),))
    station = station.model_copy(update={"left": station.left.model_copy(update={"height_map": height_map})})
    plan_tool_motion(station, solve_poses(station), {"left": [make_tip_pose(station, 0.0125)]})
    with pytest.raises(UnsafeMotionError, match="table clearance"):
        plan_tool_motion(station, solve_poses(station), {"left": [make_tip_pose(station, 0.0115)]})


def test_arm_that_settled_inside_table_clearance_may_only_rise(station):
    start_rad = solve_poses(station, left=make_tip_pose(station, 0.0019))
    plan_tool_motion(station, start_rad, {"left": [make_tip_pose(station, 0.1)]})
    with pytest.raises(UnsafeMotionError, match="table clearance"):
        plan_tool_motion(station, start_rad, {"left": [make_tip_pose(station, 0.0018)]})


@pytest.mark.parametrize("size", [{"body_width_m": 0.3}, {"sensor_thickness_m": 0.06}, {"finger_thickness_m": 0.03}])
def test_table_clearance_includes_gripper_size(station, size):
    # The jaws' axis is inclined, so the gripper's width points towards the table.
    goal = make_tool_pose("left", (-0.15, 0, 0.045), 0.8) @ make_pose(rotation=make_rotation("z", np.pi / 2))
    start_rad = solve_poses(station, left=translate_pose(goal, (0, 0, 0.1)))
    plan_tool_motion(station, start_rad, {"left": [goal]})
    with pytest.raises(UnsafeMotionError, match="table clearance"):
        plan_tool_motion(station.model_copy(update={"jaws": GripperGeometry(**size)}), start_rad, {"left": [goal]})


def plan_following_motion(station, span_m, speed_m_s=None):
    """Return trajectories that move both tools of `station` 0.2 m along x, the left one `span_m` behind the right.

    `speed_m_s` is the requested tool speed, or None for the planner's default.
    """
    starts_m = {"left": -span_m / 2 - 0.1, "right": span_m / 2 - 0.1}
    start_rad = solve_poses(station, **{side: make_tool_pose(side, (x_m, 0, 0.6)) for side, x_m in starts_m.items()})
    waypoints = {side: [make_tool_pose(side, (x_m + 0.2, 0, 0.6))] for side, x_m in starts_m.items()}
    return plan_tool_motion(station, start_rad, waypoints, speed_m_s)


def test_arm_clearance_includes_time_skew(station):
    plan_following_motion(station, 0.17, speed_m_s=0.1)
    with pytest.raises(UnsafeMotionError, match="closer than"):
        plan_following_motion(station, 0.17)


def test_skewed_and_deviated_arms_stay_apart(station):
    motion = plan_following_motion(station, 0.21)
    for time_s in np.linspace(0.1, motion["left"].times_s[-1], 6):
        links = []
        for side, lag_s, direction in (("left", 0, 1), ("right", motion["right"].max_lag_s, -1)):
            arm = station.arms[side]
            trajectory = motion[side]
            tolerance_rad = np.interp(time_s - lag_s, trajectory.times_s, trajectory.tolerances_rad)
            deviated_rad = trajectory.interpolate_joints_rad(time_s - lag_s) + tolerance_rad * DEVIATION_SIGNS
            worst_index = (direction * arm.compute_tool_pose(deviated_rad)[:, 0, 3]).argmax()
            links.append(compute_link_surfaces(arm, "2f85", deviated_rad[worst_index]))
        assert measure_distance_m(*links, 0.02) > 0.01
    assert motion["left"].tolerances_rad.min() < 0.006


def test_tolerances_of_coarse_samples_cover_the_path_between_them(station):
    start_rad = solve_poses(station, left=make_tip_pose(station, 0.003))
    fine = plan_tool_motion(station, start_rad, {"left": [make_tip_pose(station, 0.02)]})["left"]
    coarse = Trajectory(np.array([0, 10.0]), fine.joints_rad[[0, -1]])
    coarse = replace(coarse, tolerances_rad=np.ones(2))
    assert check_motion(station, start_rad, {"left": coarse})["left"].tolerances_rad.max() < 0.002
