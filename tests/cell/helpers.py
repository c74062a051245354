"""This module provides a cell without cloth, for tests of the safety layer."""

from types import SimpleNamespace

from foldline.cell.cell import Cell
from foldline.cell.devices import Devices
from foldline.cell.station_config import Station
from foldline.cell.tool_poses import get_home_pose, solve_standard_ik
from foldline.core.gripper import SIDES
from foldline.sim.world import SimulatedArm

FRAME_RATE_HZ = 60
IDLE_GRIPPER = SimpleNamespace(open=lambda: None, close=lambda: None, moving=lambda: False, stop=lambda: None)


class ArmRig:
    """This rig is the clock of a cell with two simulated arms. It records their joint angles in every frame."""

    def __init__(self, station: Station):
        self.arms = {
            side: SimulatedArm(solve_standard_ik(station, side, get_home_pose(station, side))) for side in SIDES
        }
        self.joint_history_rad = []
        self.cell = Cell(station, Devices(self, self.arms, dict.fromkeys(SIDES, IDLE_GRIPPER), {}, SimpleNamespace()))

    def get_time_s(self):
        return len(self.joint_history_rad) / FRAME_RATE_HZ

    def sleep(self, duration_s):
        for _ in range(round(duration_s * FRAME_RATE_HZ)):
            for arm in self.arms.values():
                arm.advance_frame()
            self.joint_history_rad.append([arm.joints_rad() for arm in self.arms.values()])
