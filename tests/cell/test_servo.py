"""Test fixed-rate control on simulated arms, against limits that are measured from the executed motion."""

from types import SimpleNamespace

import numpy as np
import pytest

from foldline.cell.action_layout import CONTROL_PERIOD_S, pack_joint_vector
from foldline.cell.cell import Cell
from foldline.cell.devices import Devices
from foldline.cell.safety import check_poses
from foldline.cell.servo import JointServo
from foldline.cell.tool_poses import make_tool_pose, solve_standard_ik
from foldline.cloth.simulation import FRAME_S
from foldline.core.errors import UnsafeMotionError
from foldline.core.gripper import SIDES
from foldline.kinematics.paths import Trajectory
from foldline.sim.world import SimulatedArm

START_POSITIONS_M = {"left": (-0.3, 0, 0.4), "right": (0.3, 0, 0.4)}


class ArmRig:
    """This rig has two simulated arms and no cloth, and stores their joint angles in every frame."""

    def __init__(self, station):
        self.station = station
        self.start_rad = self.solve_joints_rad(START_POSITIONS_M)
        self.arms = {side: SimulatedArm(self.start_rad[side]) for side in SIDES}
        self.history_rad = [list(self.start_rad.values())]
        gripper = SimpleNamespace(open=lambda: None, close=lambda: None, stop=lambda: None, moving=lambda: False)
        self.cell = Cell(station, Devices(self, self.arms, dict.fromkeys(SIDES, gripper), {}, None))
        self.servo = JointServo(self.cell)

    def get_time_s(self):
        return (len(self.history_rad) - 1) * FRAME_S

    def sleep(self, duration_s):
        for _ in range(round(duration_s / FRAME_S)):
            for arm in self.arms.values():
                arm.advance_frame()
            self.history_rad.append([arm.joints_rad() for arm in self.arms.values()])

    def solve_joints_rad(self, positions_m):
        return {side: solve_standard_ik(self.station, side, make_tool_pose(side, positions_m[side])) for side in SIDES}

    def send_targets(self, targets_rad, step_count=1, closure=0):
        """Send `targets_rad` for `step_count` periods, and return the safety layer's messages."""
        messages = []
        for _ in range(step_count):
            messages.append(self.servo.send_action(pack_joint_vector(targets_rad, dict.fromkeys(SIDES, closure))))
            self.sleep(CONTROL_PERIOD_S)
        return [message for message in messages if message]

    def get_tool_path_m(self, side):
        joints_rad = np.array(self.history_rad)[:, SIDES.index(side)]
        return self.station.arms[side].compute_tool_pose(joints_rad)[:, :3, 3]

    def assert_motion_was_safe(self):
        limits = self.station.limits
        joints_rad = np.array(self.history_rad)
        check_poses(self.station, dict(zip(SIDES, joints_rad.swapaxes(0, 1), strict=True)))
        assert np.abs(np.diff(joints_rad, axis=0)).max() / FRAME_S <= limits.joint_speed_rad_s
        # Frames interpolate the trajectory's samples linearly, which adds a few percent to a second difference.
        assert np.abs(np.diff(joints_rad, 2, axis=0)).max() / FRAME_S**2 <= 1.05 * limits.joint_acceleration_rad_s2
        for path_m in map(self.get_tool_path_m, SIDES):
            assert np.linalg.norm(np.diff(path_m, axis=0), axis=1).max() / FRAME_S <= limits.tool_speed_m_s
            accelerations_m_s2 = np.linalg.norm(np.diff(path_m, 2, axis=0), axis=1) / FRAME_S**2
            assert accelerations_m_s2.max() <= 1.05 * limits.tool_acceleration_m_s2


@pytest.fixture
def rig(station):
    return ArmRig(station)


def test_servo_reaches_distant_target_at_speed_without_overshoot(rig):
    targets_rad = rig.solve_joints_rad(START_POSITIONS_M | {"right": (0.3, -0.3, 0.7)})
    assert rig.send_targets(targets_rad, 15) == []
    assert rig.cell.get_joints_rad()["right"] == pytest.approx(targets_rad["right"], abs=1e-6)
    assert rig.get_tool_path_m("right")[:, 2].max() < 0.702
    rig.assert_motion_was_safe()


def test_servo_follows_samples_of_planned_motion(rig):
    trajectory = rig.cell.plan_motion({"right": [make_tool_pose("right", (0.3, -0.35, 0.1))]})["right"]
    for time_s in np.arange(1, trajectory.times_s[-1] / CONTROL_PERIOD_S + 2) * CONTROL_PERIOD_S:
        target_rad = trajectory.interpolate_joints_rad(time_s)
        assert rig.send_targets(rig.start_rad | {"right": target_rad}) == []
        assert rig.servo.commanded_joints_rad["right"] == pytest.approx(target_rad, abs=1e-5)


@pytest.mark.parametrize(
    ("positions_m", "closure", "expected_message"),
    [
        ({"right": (0.3, 0, -0.02)}, 0, "table clearance"),
        ({"left": (0.02, 0, 0.4), "right": (-0.02, 0, 0.4)}, 0, "would come closer"),
        ({"left": (-0.4, -0.3, 0.4), "right": (0.4, 0.3, 0.4)}, 1, "stretch the garment"),
    ],
)
def test_servo_stops_before_unsafe_target(rig, positions_m, closure, expected_message):
    messages = rig.send_targets(rig.solve_joints_rad(START_POSITIONS_M | positions_m), 20, closure)
    assert expected_message in messages[-1]
    assert np.linalg.norm(rig.get_tool_path_m("right")[-1] - START_POSITIONS_M["right"]) > 0.05
    assert rig.cell.get_span_m() <= rig.station.limits.max_span_m + 0.002
    rig.assert_motion_was_safe()


def test_servo_keeps_limits_under_random_targets(rig):
    rng = np.random.default_rng(0)
    for _ in range(15):
        rig.send_targets({side: rng.uniform(-2 * np.pi, 2 * np.pi, 6) for side in SIDES}, rng.integers(1, 6))
    assert np.ptp(rig.get_tool_path_m("left"), axis=0).max() > 0.1
    rig.assert_motion_was_safe()


def test_replace_motion_rejects_instant_stop_and_omitted_moving_arm(rig):
    rig.send_targets(rig.solve_joints_rad(START_POSITIONS_M | {"right": (0.3, -0.3, 0.7)}), 4)
    stationary = {
        side: Trajectory(np.array([0, 0.1]), np.array([joints_rad] * 2))
        for side, joints_rad in rig.cell.get_joints_rad().items()
    }
    with pytest.raises(UnsafeMotionError, match="acceleration limit"):
        rig.cell.replace_motion(stationary)
    with pytest.raises(UnsafeMotionError, match="right arm is still moving"):
        rig.cell.replace_motion({"left": stationary["left"]})


def test_servo_does_not_move_real_station(station):
    rig = ArmRig(station.model_copy(update={"kind": "real"}))
    (message,) = rig.send_targets({side: joints_rad + 0.1 for side, joints_rad in rig.start_rad.items()})
    assert "Only a simulated arm" in message
    assert np.ptp(rig.history_rad, axis=0).max() == 0
