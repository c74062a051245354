"""Test surface calibration and guarded descents with the real drivers, on emulated arms with factory deviations."""

import numpy as np
import pytest

from foldline import api
from foldline.bringup.emulated_cell import Rehearsal
from foldline.bringup.hardware_cell import open_cell
from foldline.cell.calibration.store import CalibrationStore, SurfaceCalibration
from foldline.cell.calibration.surface import find_pick_area_m
from foldline.cell.station_config import get_outward_sign, load_station
from foldline.cell.tool_poses import compute_pick_poses
from foldline.core.errors import DeviceError
from foldline.core.gripper import SIDES
from foldline.hardware.ur_primary import read_factory_kinematics
from foldline.sim.emulators.factory_calibration import add_factory_kinematics
from foldline.sim.emulators.server import CellEmulator
from foldline.skills.descent import descend_until_contact
from tests.helpers import ROOT, write_rehearsal_station


def measure_ground_truth_height_m(station, side, joints_rad):
    return add_factory_kinematics(station).arms[side].compute_fingertips_m(joints_rad)[..., 2].min(-1)


def assert_pick_heights_are_accurate(station, side):
    calibrated_station = CalibrationStore(station.devices.calibration).apply_calibration(station)
    goals = [
        compute_pick_poses(calibrated_station, side, np.append(point_m, 0))[1]
        for point_m in find_pick_area_m(calibrated_station, side)
    ]
    heights_m = measure_ground_truth_height_m(
        station, side, np.array([calibrated_station.arms[side].solve_ik(goal) for goal in goals])
    )
    assert heights_m == pytest.approx(0.0025, abs=0.001)


@pytest.mark.parametrize("side", SIDES)
def test_shipped_rehearsal_calibration_picks_within_1_mm(side):
    assert_pick_heights_are_accurate(load_station(ROOT / "robot_jobs/stations/rehearsal.yaml"), side)


@pytest.mark.realtime
def test_calibrate_surface_adds_height_map_to_existing_calibration(tmp_path):
    path = write_rehearsal_station(tmp_path, {})
    station = load_station(path)
    surface_path = CalibrationStore(station.devices.calibration).get_path(SurfaceCalibration, "left")
    surface_path.unlink()
    (saved,) = api.calibrate("surface", path, "left")["saved"]
    assert saved["file"] == str(surface_path)
    assert saved["residuals"]["error_bound_mm"] <= 1
    assert_pick_heights_are_accurate(station, "left")


@pytest.mark.realtime
def test_descend_stops_on_raised_table_with_cb3_and_e_series(tmp_path):
    station = load_station(write_rehearsal_station(tmp_path, {"right: {model: ur5,": "right: {model: ur5e,"}))
    with (
        Rehearsal(station) as rehearsal,
        open_cell(station, True, rehearsal.libraries, clock=rehearsal.clock) as cell,
    ):
        with pytest.raises(DeviceError, match=r"differ from a ur5e's by \d+ mm"):
            read_factory_kinematics(station.devices.left.arm.host, "ur5e", "left arm")
        waypoints = {
            side: compute_pick_poses(cell.station, side, np.array([0.25 * get_outward_sign(side), 0, 0]))
            for side in SIDES
        }
        for table_m, expected_contacts, expected_height_m in ((0, set(), 0.0025), (0.012, set(SIDES), 0.0135)):
            cell.move_tools({side: path[:1] for side, path in waypoints.items()})
            rehearsal.call_method(CellEmulator.set_table_height, table_m)
            assert descend_until_contact(cell, waypoints) == expected_contacts
            for side in SIDES:
                height_m = measure_ground_truth_height_m(
                    station, side, rehearsal.call_method(CellEmulator.get_report, side)["joints_rad"]
                )
                assert height_m == pytest.approx(expected_height_m, abs=0.0015)
