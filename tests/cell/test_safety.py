from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from foldline.cell.safety import check_motion, check_poses, compute_safe_mask
from foldline.cell.station_config import StaticObstacle
from foldline.cell.tool_poses import get_hang_pose, get_home_pose, make_tool_pose, solve_standard_ik
from foldline.core.errors import FoldlineError, UnsafeMotionError
from foldline.core.gripper import SIDES
from foldline.core.seeds import make_rng
from foldline.kinematics.arm import LINK_RADII_M
from foldline.kinematics.paths import Trajectory
from tests.cell.helpers import FRAME_RATE_HZ, ArmRig

SPHERES_PER_LINK = 8


@pytest.fixture
def rig(station):
    return ArmRig(station)


@pytest.mark.parametrize(
    ("waypoints", "message"),
    [
        ({"left": [make_tool_pose("left", (0.6, 0, 0.5))]}, "out of reach"),
        ({"left": [make_tool_pose("left", (1e12, 0, 0.5))]}, "out of reach"),
        ({"left": [make_tool_pose("left", (np.nan, 0, 0.5))]}, "not finite"),
        ({"left": [make_tool_pose("left", (-0.2, 0, 0.017))]}, "table clearance"),
        (
            {"left": [make_tool_pose("left", (-0.2, 0, -0.1)), make_tool_pose("left", (-0.33, 0, 0.62))]},
            "table clearance",
        ),
        ({"left": [make_tool_pose("left", (-0.58, 0, 0.3))]}, "itself or its stand"),
        ({"left": [make_tool_pose("left", (-0.7, -0.45, 0.5))]}, "outside the workspace"),
        ({side: [make_tool_pose(side, (0, 0, 0.5))] for side in SIDES}, "closer than"),
        # Both ends are clear; only the middle is not.
        (
            {
                side: [make_tool_pose(side, (0, y, 0.5)), make_tool_pose(side, (0, -y, 0.5))]
                for side, y in (("left", 0.2), ("right", -0.2))
            },
            "closer than",
        ),
    ],
)
def test_start_motion_rejects_unsafe_waypoints_without_moving(rig: ArmRig, waypoints, message):
    with pytest.raises(UnsafeMotionError, match=message):
        rig.cell.start_motion(waypoints)
    assert not rig.cell.is_moving()


@pytest.mark.parametrize(
    ("start_offset_rad", "joint", "change_rad", "duration_s", "message"),
    [
        (0, 5, 1.0, 0.1, "joint of the left arm would exceed the speed limit"),
        (0, 0, 0.5, 0.25, "tool would exceed the speed limit"),
        (0, 5, 1.0, 1.0, "joint of the left arm would exceed the acceleration limit"),
        (0, 2, -0.063, 1.0, "tool would exceed the acceleration limit"),
        (0, 5, 0.1, 1e9, "end by 600 s"),
        (0, 5, -6.0, 10, "joint limit"),
        (0.1, 5, 0.1, 1, "does not start where"),
        (0, 5, 0.1, 0, "non-increasing times"),
    ],
)
def test_check_motion_rejects_invalid_trajectory(
    rig: ArmRig, station, start_offset_rad, joint, change_rad, duration_s, message
):
    current_rad = rig.cell.get_joints_rad()
    path = current_rad["left"] + np.outer([start_offset_rad, change_rad], np.eye(6)[joint])
    with pytest.raises(UnsafeMotionError, match=message):
        check_motion(station, current_rad, {"left": Trajectory(np.array([0, duration_s]), path)})


def test_move_tools_respects_limits_for_random_goals(rig: ArmRig, station):
    rng = make_rng("safety")
    accepted_count = 0
    for _ in range(150):
        sides = [SIDES, SIDES[:1], SIDES[1:]][rng.integers(3)]
        goals = {
            side: [make_tool_pose(side, rng.uniform((-0.35, -0.4, -0.1), (0.35, 0.4, 0.9)), rng.uniform(0, 1.5))]
            for side in sides
        }
        try:
            rig.cell.move_tools(goals, speed_m_s=rng.uniform(0.3, 3))
        except UnsafeMotionError:
            continue
        accepted_count += 1
        for side in sides:
            assert rig.cell.get_tool_pose(side) == pytest.approx(goals[side][0], abs=1e-6)
    assert 20 < accepted_count < 130
    history_rad = np.array(rig.joint_history_rad)
    limits = station.limits
    sphere_centres_m = []
    assert np.abs(np.diff(history_rad, axis=0)).max() * FRAME_RATE_HZ <= limits.joint_speed_rad_s
    for arm, joints_rad in zip(station.arms.values(), history_rad.swapaxes(0, 1), strict=True):
        tool_m = arm.compute_tool_pose(joints_rad)[:, :3, 3]
        assert np.linalg.norm(np.diff(tool_m, axis=0), axis=1).max() * FRAME_RATE_HZ <= limits.tool_speed_m_s
        assert tool_m[:, 2].min() > limits.table_clearance_m
        link_ends_m = pairwise(arm.compute_skeleton_m(joints_rad[::5]).swapaxes(0, 1))
        centres_m = [np.linspace(start_m, end_m, SPHERES_PER_LINK, axis=1) for start_m, end_m in link_ends_m]
        sphere_centres_m.append(np.concatenate(centres_m, 1))
    radii_m = LINK_RADII_M.repeat(SPHERES_PER_LINK)
    for left_m, right_m in zip(*sphere_centres_m, strict=True):
        assert (cdist(left_m, right_m) - radii_m - radii_m[:, None]).min() > 0.015


def test_start_motion_is_non_blocking_and_context_exit_stops_it(rig: ArmRig, station):
    with rig.cell as cell:
        cell.start_motion({"left": [get_hang_pose(station, "left")]})
        assert rig.get_time_s() == 0
        assert cell.is_moving()
        with pytest.raises(UnsafeMotionError, match="still moving"):
            cell.start_motion({"right": [get_hang_pose(station, "right")]})
        rig.sleep(0.4)
    rig.sleep(1.0)
    assert get_home_pose(station, "left")[2, 3] + 0.02 < cell.get_tool_pose("left")[2, 3] < station.hang_height_m - 0.1


def test_limit_span_applies_until_gripper_opens(rig: ArmRig):
    cell = rig.cell
    stretching_waypoints = {"left": [make_tool_pose("left", (-0.38, 0, 0.62))]}
    for side in SIDES:
        cell.start_closing(side)
    cell.limit_span(0.68)
    with pytest.raises(UnsafeMotionError, match=r"stretch the garment between them past 0\.68"):
        cell.start_motion(stretching_waypoints)
    cell.start_opening("right")
    cell.move_tools(stretching_waypoints)
    assert cell.get_span_m() == pytest.approx(0.71)


def test_start_motion_rejects_path_through_obstacle(station):
    pole = StaticObstacle(start_m=(-0.3, -0.17, 0), end_m=(-0.3, -0.17, 0.6), radius_m=0.01)
    rig = ArmRig(station.model_copy(update={"obstacles": (pole,)}))
    with pytest.raises(UnsafeMotionError, match="an obstacle"):
        rig.cell.start_motion({"left": [make_tool_pose("left", (-0.3, -0.35, 0.6))]})


def test_move_tools_stops_stalled_arm_after_timeout(rig: ArmRig, station):
    rig.arms["left"].advance_frame = lambda: None
    with pytest.raises(FoldlineError, match="did not finish in time"):
        rig.cell.move_tools({"left": [get_hang_pose(station, "left")]})
    assert not rig.cell.is_moving()


def test_compute_safe_mask_matches_check_poses(station):
    home_rad = {side: solve_standard_ik(station, side, get_home_pose(station, side)) for side in SIDES}
    poses_rad = {side: home_rad[side] + make_rng("poses", side).normal(0, 0.6, (150, 6)) for side in SIDES}
    safe_mask = compute_safe_mask(station, poses_rad)
    assert 0.1 < safe_mask.mean() < 0.9
    for index, is_safe in enumerate(safe_mask):
        with nullcontext() if is_safe else pytest.raises(UnsafeMotionError):
            check_poses(station, {side: poses_rad[side][[index]] for side in SIDES})
