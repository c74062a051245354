"""Test guarded descents, on arms without cloth above a table that may be higher than calibrated."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from foldline.cell.cell import Cell
from foldline.cell.devices import Devices
from foldline.cell.station_config import Station, get_outward_sign
from foldline.cell.tool_poses import compute_pick_poses, get_home_pose, make_tool_pose, solve_standard_ik
from foldline.core.errors import UnsafeMotionError
from foldline.core.gripper import SIDES
from foldline.kinematics.height_map import HeightMap
from foldline.sim.world import SimulatedArm
from foldline.skills.descent import descend_to_table, descend_until_contact

STEP_S = 1 / 60
STIFFNESS_N_M = 20_000
IDLE_GRIPPER = SimpleNamespace(open=bool, close=bool, moving=bool, stop=bool)


class ContactRig:
    """This rig is the clock of a cell without cloth. It simulates contact forces and records fingertip heights."""

    def __init__(self, station: Station, obstacle_heights_m=None, force_offsets_n=((0, 0, 0),)):
        self.station = station
        self.obstacle_heights_m = dict.fromkeys(SIDES, -1) | (obstacle_heights_m or {})
        self.force_offsets_n = np.array(force_offsets_n)
        self.arms = {
            side: SimulatedArm(solve_standard_ik(station, side, get_home_pose(station, side))) for side in SIDES
        }
        self.heights_m = {side: [] for side in SIDES}
        self.cell = Cell(station, Devices(self, self.arms, dict.fromkeys(SIDES, IDLE_GRIPPER), {}, SimpleNamespace()))

    def get_time_s(self):
        return STEP_S * len(self.heights_m["left"])

    def sleep(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            for side, arm in self.arms.items():
                arm.advance_frame()
                height_m = self.station.arms[side].compute_fingertips_m(arm.joints_rad())[:, 2].min()
                offset_n = self.force_offsets_n[len(self.heights_m[side]) % len(self.force_offsets_n)]
                penetration_m = max(self.obstacle_heights_m[side] - height_m, 0)
                arm.load_n = np.add(offset_n, (0, 0, STIFFNESS_N_M * penetration_m))
                self.heights_m[side].append(height_m)

    def descend_to_table(self):
        points_m = {side: np.array([0.25 * get_outward_sign(side), 0.1, 0]) for side in SIDES}
        return descend_until_contact(
            self.cell, {side: compute_pick_poses(self.station, side, points_m[side]) for side in SIDES}
        )


def update_mounts(station, **changes):
    return station.model_copy(update={side: getattr(station, side).model_copy(update=changes) for side in SIDES})


def test_descend_covers_last_two_centimetres_slowly(station: Station):
    rig = ContactRig(station)
    assert rig.descend_to_table() == set()
    heights_m = np.array(rig.heights_m["left"])
    speeds_m_s = -np.diff(heights_m) / STEP_S
    assert heights_m[-1] == pytest.approx(0.0025, abs=1e-6)
    assert speeds_m_s[heights_m[1:] < 0.022].max() < 0.0155
    assert speeds_m_s.max() > 0.2


@pytest.mark.parametrize(("model", "max_force_n"), [("ur5e", 20), ("ur5", 35)])
def test_descend_stops_only_the_arm_in_contact(station, model, max_force_n):
    rig = ContactRig(update_mounts(station, model=model), {"left": 0.012})
    assert rig.descend_to_table() == {"left"}
    assert 0 < STIFFNESS_N_M * (0.012 - min(rig.heights_m["left"])) < max_force_n
    assert 0.012 < rig.heights_m["left"][-1] < 0.016
    assert rig.heights_m["right"][-1] == pytest.approx(0.0025, abs=1e-6)


def test_descend_stops_both_arms_at_different_heights(station: Station):
    rig = ContactRig(station, {"left": 0.006, "right": 0.015})
    assert rig.descend_to_table() == set(SIDES)
    assert min(rig.heights_m["left"]) > 0.004
    assert min(rig.heights_m["right"]) > 0.013


def test_descend_ignores_real_force_sensor_noise_and_offset(station, real_data):
    log = pd.read_csv(real_data / "ur/static_all_fields/robot_data.csv", sep=" ")
    forces_n = log.filter(regex="actual_TCP_force_[012]").to_numpy() + np.array([0, 0, 15])
    assert ContactRig(update_mounts(station, model="ur5e"), force_offsets_n=forces_n).descend_to_table() == set()


def test_descend_does_not_move_if_only_the_end_is_unsafe(station: Station):
    rig = ContactRig(station)
    with pytest.raises(UnsafeMotionError, match="table"):
        descend_until_contact(
            rig.cell, {"left": [make_tool_pose("left", (-0.25, 0, 0.1)), make_tool_pose("left", (-0.25, 0, 0.015))]}
        )
    assert rig.get_time_s() == 0


@pytest.mark.parametrize("table_m", [-0.012, 0.012])
def test_pick_and_place_follow_height_map(station, table_m):
    height_map = HeightMap(origin_m=(0, 0), step_m=1.0, heights_m=((table_m,),))
    rig = ContactRig(update_mounts(station, height_map=height_map))
    rig.descend_to_table()
    assert rig.heights_m["left"][-1] == pytest.approx(table_m + 0.0025, abs=1e-6)
    descend_to_table(
        rig.cell, {"left": [make_tool_pose("left", (-0.25, 0.1, 0.1)), make_tool_pose("left", (-0.25, 0, 0.04))]}
    )
    assert rig.cell.get_tool_pose("left")[2, 3] == pytest.approx(table_m + 0.04, abs=1e-6)
