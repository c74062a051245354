"""Test the real drivers and the unmodified ur_rtde client, against emulators on loopback. These run in real time."""

import os
import signal
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from foldline.bringup.hardware_cell import open_cell
from foldline.bringup.station_lease import RunAuthorisation
from foldline.cell.safety import check_poses
from foldline.cell.station_config import load_station
from foldline.cell.tool_poses import get_hang_pose
from foldline.core.errors import DeviceError, InputError, UnsafeMotionError
from foldline.core.gripper import SIDES
from foldline.core.io.files import read_json
from foldline.core.seeds import make_rng
from foldline.sim.emulators.controller import PLAYING, REDUCED, STOPPED
from foldline.sim.emulators.server import CellEmulator
from foldline.skills.basic_manipulator import BasicManipulator
from tests.bringup.helpers import SCRIPT_DIRECTORY, assert_nothing_was_sent, get_reports, start_sweep
from tests.helpers import ROOT, write_rehearsal_station

pytestmark = pytest.mark.realtime
# The longest heartbeat timeout, two control cycles, and the time that the servo takes to settle.
MAX_REACTION_TIME_S = 0.14 + 0.016 + 0.12
DECELERATION_RAD_S2 = 10


def open_emulated_cell(rehearsal, armed=True, monitors=(), **changes):
    station = rehearsal.station.model_copy(update=changes)
    return open_cell(station, armed, rehearsal.libraries, monitors, clock=rehearsal.clock)


def start_wrist_rotation(cell, side):
    cell.start_joint_motion(side, cell.get_joints_rad()[side] + (0, 0, 0, 0, 0, 3))


def assert_both_arms_stop(rehearsal, fault_s):
    """Assert that both arms of `rehearsal` stop within the maximum reaction time plus their braking time.

    The fault must have just occurred, at `fault_s` on the emulator's clock.
    """
    peak_speed_rad_s = 0
    while rehearsal.clock.get_time_s() < fault_s + 0.8:
        peak_speed_rad_s = max(peak_speed_rad_s, np.abs(get_reports(rehearsal, "speeds_rad_s")).max())
        rehearsal.clock.sleep(0.016)
    stop_time_s = max(get_reports(rehearsal, "last_moved_s")) - fault_s
    print(f"Both arms stood still after {1000 * stop_time_s:.0f} ms, from {peak_speed_rad_s:.2f} rad/s.")
    assert 0 <= stop_time_s <= MAX_REACTION_TIME_S + peak_speed_rad_s / DECELERATION_RAD_S2


@pytest.mark.parametrize(
    ("fault", "side", "message"),
    [
        ("protective stop", "left", "left arm is in a protective stop"),
        ("emergency stop", "right", "right arm is in an emergency stop"),
        ("safeguard stop", "left", "left arm is in a safeguard stop"),
        ("cut link", "left", "left arm .*link is cut"),
        ("silent controller", "right", "right arm has gone silent"),
        ("pendant stop", "right", "right arm has stopped its program"),
        ("pendant pause", "left", "left arm had its program paused"),
        ("speed slider", "left", "left arm has its speed slider at 50%"),
        ("reduced mode", "right", "right arm is in reduced mode"),
        ("speed limit", "right", "right arm does not track its path.*safety limits scale its speed"),
        ("path deviation", "left", "left arm does not track its path"),
        ("collision", "left", r"left arm met a force of 1\d\d N"),
        ("collision", "right", r"right arm met a force of 1[12]\d N"),
        ("frozen camera", "left", "camera has frozen"),
        ("frozen gel", "right", "right gel has frozen"),
        ("gripper fault", "left", "left gripper reports fault 14"),
        ("gripper fault", "right", "right gripper reports a fault"),
    ],
)
def test_fault_stops_both_arms_permanently_and_names_its_cause(rehearsal, fault, side, message):
    with open_emulated_cell(rehearsal) as cell:
        start_sweep(cell)
        cell.clock.sleep(0.5)
        assert min(np.abs(get_reports(rehearsal, "speeds_rad_s")).max(1)) > 0.3
        # Nothing calls `cell.wait` here, so the monitor thread has to act.
        assert_both_arms_stop(rehearsal, rehearsal.call_method(CellEmulator.inject_fault, fault, side))
        for action in (cell.wait_for_motion, lambda: start_sweep(cell), lambda: cell.start_opening("left")):
            with pytest.raises(DeviceError, match=message):
                action()
    assert get_reports(rehearsal, "upload_count") == [1, 1]
    assert get_reports(rehearsal, "runtime_state") == [STOPPED, STOPPED]


def test_motion_does_not_resume_when_guard_closes(rehearsal):
    with open_emulated_cell(rehearsal) as cell:
        start_sweep(cell)
        cell.clock.sleep(0.5)
        rehearsal.call_method(CellEmulator.set_guard_open, True)
        cell.clock.sleep(0.5)
        assert get_reports(rehearsal, "ended_by") == ["dashboard", "dashboard"]
        closed_s = cell.clock.get_time_s()
        rehearsal.call_method(CellEmulator.set_guard_open, False)
        cell.clock.sleep(0.3)
    assert get_reports(rehearsal, "resume_count") == [0, 0]
    assert max(get_reports(rehearsal, "last_moved_s")) < closed_s


def test_stop_at_full_joint_speed_does_not_trip_watchdog(rehearsal):
    with open_emulated_cell(rehearsal) as cell:
        for side in SIDES:
            start_wrist_rotation(cell, side)
            # On a loaded machine the motion starts late, so the test waits for its speed.
            deadline_s = cell.clock.get_time_s() + 2
            speed_rad_s = 0
            while speed_rad_s <= 2.3 and cell.clock.get_time_s() < deadline_s:
                cell.clock.sleep(0.02)
                speed_rad_s = np.abs(rehearsal.call_method(CellEmulator.get_report, side)["speeds_rad_s"]).max()
            start_rad = cell.get_joints_rad()[side][5]
            stop_s = cell.clock.get_time_s()
            cell.stop()
            assert speed_rad_s > 2
            assert_both_arms_stop(rehearsal, stop_s)
            cell.wait_for_motion()
            braking_distance_rad = speed_rad_s**2 / (2 * DECELERATION_RAD_S2)
            assert 0 < cell.get_joints_rad()[side][5] - start_rad - braking_distance_rad < 0.12 * speed_rad_s
        assert get_reports(rehearsal, "runtime_state") == [PLAYING, PLAYING]


def test_controller_tcp_is_at_fingertips(rehearsal):
    with open_emulated_cell(rehearsal) as cell:
        for side, base_from_tcp in zip(SIDES, get_reports(rehearsal, "base_from_tcp"), strict=True):
            tcp_m = (cell.station.arms[side].world_from_base @ base_from_tcp)[:3, 3]
            fingertips_m = cell.station.arms[side].compute_fingertips_m(cell.get_joints_rad()[side]).mean(0)
            assert np.linalg.norm(tcp_m - fingertips_m) < 0.001


def test_force_spikes_and_cb3_estimation_error_do_not_stop_motion(rehearsal):
    with open_emulated_cell(rehearsal) as cell:
        start_sweep(cell)
        spike_count = 0
        while cell.is_moving():
            for side in SIDES:
                rehearsal.call_method(CellEmulator.inject_fault, "force spike", side)
            spike_count += 1
            cell.clock.sleep(0.08)
        cell.check_faults()
    assert spike_count >= 8


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("safety_bits", 1 << 2, "protective stop"),
        ("safety_bits", REDUCED, "reduced mode"),
        ("speed_slider_fraction", 0.3, "speed slider at 30%"),
        ("remote_control", False, "Remote Control"),
        ("reported_model", "UR10", "is a UR10, but the station's model is ur5e"),
        ("reported_model", "UR3", "is a UR3,"),
        ("reported_model", None, "Update PolyScope to at least 3.12 or 5.6"),
    ],
)
def test_unusable_arm_is_rejected_before_anything_moves(rehearsal, attribute, value, message):
    rehearsal.call_method(CellEmulator.set_controller_attribute, "right", attribute, value)
    with pytest.raises(DeviceError, match=message), open_emulated_cell(rehearsal):
        pass
    assert_nothing_was_sent(rehearsal)


def test_wrong_generation_or_calibration_is_rejected_before_anything_moves(rehearsal, tmp_path):
    station = load_station(write_rehearsal_station(tmp_path, {}))
    with pytest.raises(DeviceError, match=r"right arm runs .*5\.23.*model is ur5"):
        open_cell(station, True, rehearsal.libraries).__enter__()
    tool_path = tmp_path / "calibrations/rehearsal/tool-left.json"
    tool_path.write_text(tool_path.read_text().replace("UR 2000", "UR 77"))
    with (
        pytest.raises(InputError, match="another left arm: UR 77, not UR 2000"),
        open_emulated_cell(rehearsal, devices=station.devices),
    ):
        pass
    assert_nothing_was_sent(rehearsal)


def test_unsafe_servo_target_never_reaches_controller(rehearsal):
    rng = make_rng("targets")
    station = rehearsal.station
    accepted_count = 0
    with open_emulated_cell(rehearsal) as cell:
        for _ in range(60):
            # Half of the steps are short, to keep the test fast. The rest are far away or not finite.
            goals = {side: cell.get_tool_pose(side) for side in SIDES}
            for goal in goals.values():
                goal[:3, 3] += rng.normal(0, rng.choice([0.05, 1.0, 1e9, np.inf], p=[0.5, 0.4, 0.05, 0.05]), 3)
            target_counts = [len(rehearsal.call_method(CellEmulator.get_servo_targets_rad, side)) for side in SIDES]
            try:
                cell.move_tools({side: [goal] for side, goal in goals.items()}, rng.uniform(-0.2, 3))
            except UnsafeMotionError:
                assert [
                    len(rehearsal.call_method(CellEmulator.get_servo_targets_rad, side)) for side in SIDES
                ] == target_counts
                continue
            accepted_count += 1
            assert all(np.abs(cell.get_tool_pose(side) - goals[side]).max() < 0.002 for side in SIDES)
        for side in SIDES:
            targets_rad = rehearsal.call_method(CellEmulator.get_servo_targets_rad, side)
            tool_m = station.arms[side].compute_tool_pose(targets_rad)[:, :3, 3]
            assert np.isfinite(targets_rad).all()
            assert tool_m[:, 2].min() > station.limits.table_clearance_m
            assert (np.abs(tool_m) <= station.limits.workspace_m[1]).all()
        check_poses(cell.station, {side: joints_rad[None] for side, joints_rad in cell.get_joints_rad().items()})
    assert 5 < accepted_count < 40


def test_robotiq_and_wsg_close_open_and_deform_their_gels(rehearsal):
    with open_emulated_cell(rehearsal) as cell:
        hands = BasicManipulator(cell)
        for closing in hands.close_grippers(*SIDES):
            assert 0.15 < np.ptp(closing.compute_depth_mm()[-1]) < 1
        assert max(rehearsal.get_snapshot().opening_m.values()) < 0.005
        hands.open_grippers(*SIDES)
        assert min(rehearsal.get_snapshot().opening_m.values()) == 0.05


def test_unarmed_cell_plans_but_sends_nothing(rehearsal):
    with open_emulated_cell(rehearsal, armed=False) as cell:
        cell.plan_motion({"left": [get_hang_pose(cell.station, "left")]})
        for action in (lambda: start_sweep(cell), lambda: cell.start_closing("left")):
            with pytest.raises(DeviceError, match="not armed"):
                action()
    assert_nothing_was_sent(rehearsal)


def test_both_arms_stop_when_unattended_window_closes(rehearsal):
    window_end = datetime.max
    monitor = SimpleNamespace(fault=lambda in_motion: RunAuthorisation(str, window_end).fault(in_motion))
    with open_emulated_cell(rehearsal, monitors=[monitor]) as cell:
        start_sweep(cell)
        cell.clock.sleep(0.5)
        fault_s = cell.clock.get_time_s()
        window_end = datetime.now()
        assert_both_arms_stop(rehearsal, fault_s)
        with pytest.raises(DeviceError, match="window closed"):
            start_sweep(cell)


@pytest.mark.parametrize(
    ("signal_number", "recipients", "message", "recorded_failure"),
    [
        (None, "none", "left arm is in a protective stop", "protective stop"),
        (signal.SIGINT, "all", "stopped by Ctrl-C", "Ctrl-C"),
        (signal.SIGTERM, "main", "stopped by SIGTERM", "SIGTERM"),
        (signal.SIGKILL, "main", "main process has died", "killed"),
        (signal.SIGKILL, "all", "", "killed"),
    ],
)
def test_fault_or_signal_stops_both_arms_and_leaves_record_and_log(
    rehearsal, station_path, tmp_path, signal_number, recipients, message, recorded_failure
):
    command = [sys.executable, SCRIPT_DIRECTORY / "run_sweep_trial.py", station_path, tmp_path / "trial"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(ROOT)])}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as main:
        assert main.stdout.readline(), main.stderr.read()
        processes = [*main.children(recursive=True), main]
        rehearsal.clock.sleep(0.5)
        fault_s = (
            rehearsal.clock.get_time_s()
            if signal_number
            else rehearsal.call_method(CellEmulator.inject_fault, "protective stop")
        )
        for process in {"all": processes, "main": [main], "none": []}[recipients]:
            process.send_signal(signal_number)
        assert_both_arms_stop(rehearsal, fault_s)
        assert message in main.communicate(timeout=20)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(processes, timeout=2)[1])
    assert (tmp_path / "executions").read_text() == "__main__\n"
    record = read_json(tmp_path / "trial/trial.json")
    assert recorded_failure in record["failure"]
    assert record["decisions"][0]["state"] == "picking"
    log = (tmp_path / "trial/devices.log").read_text()
    assert "hardware.ur_process: right arm: motion 1 starts" in log
    if signal_number is None:
        assert "WARNING foldline.hardware.ur_process: left arm is in a protective stop" in log
    assert get_reports(rehearsal, "ended_by") == ["dashboard" if message else "watchdog"] * 2
