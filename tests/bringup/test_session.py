"""Test arming, operator requests, speed and locks of a real station, against emulators on loopback."""

from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from foldline.bringup.locks import is_station_locked, lock_station
from foldline.bringup.operator_actions import OperatorAction
from foldline.bringup.session import StationSession
from foldline.bringup.station_lease import RunAuthorisation, StationLease
from foldline.cell.station_config import load_station
from foldline.cell.tool_poses import get_hang_pose
from foldline.core.errors import DeviceError
from foldline.sim.emulators.controller import PLAYING, STOPPED
from foldline.sim.emulators.server import CellEmulator
from tests.bringup.helpers import assert_nothing_was_sent, get_reports, start_sweep
from tests.helpers import write_rehearsal_station

pytestmark = pytest.mark.realtime


def make_session(rehearsal, operator, authorisation=None, station=None):
    return closing(StationSession(StationLease(station or rehearsal.station, operator, rehearsal), authorisation))


def load_physical_station(directory):
    edits = {"right: {model: ur5,": "right: {model: ur5e,", "physical: false": "physical: true"}
    return load_station(write_rehearsal_station(directory, edits))


def test_operator_request_disarms_and_open_guard_is_not_a_fault(rehearsal):
    observations = []

    def open_and_close_guard(*_):
        observations.append({key: get_reports(rehearsal, key) for key in ("runtime_state", "gripper_command_count")})
        rehearsal.call_method(CellEmulator.set_guard_open, True)
        rehearsal.clock.sleep(0.2)
        rehearsal.call_method(CellEmulator.set_guard_open, False)
        return ""

    with make_session(rehearsal, open_and_close_guard) as session:
        # Arming without an earlier request asks the operator to stand clear.
        session.arm_cell()
        assert observations == [{"runtime_state": [STOPPED, STOPPED], "gripper_command_count": [0, 0]}]
        assert get_reports(rehearsal, "runtime_state") == [PLAYING, PLAYING]
        session.ask_operator("Change the shirt.", OperatorAction.DROP_COLLECTION_SHIRT)
        assert observations[1]["runtime_state"] == [STOPPED, STOPPED]
        cell = session.arm_cell()
        start_sweep(cell)
        cell.wait_for_motion()
    assert len(observations) == 2
    assert get_reports(rehearsal, "upload_count") == [2, 2]
    assert get_reports(rehearsal, "resume_count") == [0, 0]


def test_arming_asks_again_while_guard_is_open(rehearsal):
    requests = []

    def close_guard_on_second_request(request, *_):
        requests.append(request)
        assert_nothing_was_sent(rehearsal)
        rehearsal.call_method(CellEmulator.set_guard_open, len(requests) < 2)
        return ""

    rehearsal.call_method(CellEmulator.set_guard_open, True)
    with make_session(rehearsal, close_guard_on_second_request) as session:
        session.arm_cell().check_faults()
    assert len(requests) == 2
    assert "safeguard stop" in requests[1]


def test_arming_moves_no_gripper_after_unattended_window_has_closed(rehearsal):
    authorisation = RunAuthorisation(lambda *_: "", datetime.now())
    with (
        make_session(rehearsal, authorisation.operator, authorisation) as session,
        pytest.raises(DeviceError, match="window closed"),
    ):
        session.arm_cell()
    assert_nothing_was_sent(rehearsal)


def test_first_run_is_slow_and_first_full_speed_run_is_announced(rehearsal, tmp_path):
    station = load_physical_station(tmp_path)
    requests = []
    with make_session(rehearsal, lambda request, *_: requests.append(request), station=station) as session:
        cell = session.arm_cell()
        cell.start_motion({"left": [get_hang_pose(cell.station, "left")]})
        cell.clock.sleep(0.6)
        start_s = cell.clock.get_time_s()
        start_m = cell.get_tool_pose("left")[:3, 3]
        cell.clock.sleep(0.8)
        speed_m_s = np.linalg.norm(cell.get_tool_pose("left")[:3, 3] - start_m) / (cell.clock.get_time_s() - start_s)
        session.record_success()
    assert 0.09 < speed_m_s < 0.25 * 0.5
    with make_session(rehearsal, lambda request, *_: requests.append(request), station=station) as session:
        assert session.arm_cell().station.limits.tool_speed_m_s == 0.5
    assert ["first run at full speed" in request for request in requests] == [False, True]


def test_unattended_run_is_slow_until_attended_full_speed_run_has_succeeded(tmp_path):
    station = load_physical_station(tmp_path)
    unattended = RunAuthorisation(str, datetime.max)

    def run_session(station, authorisation):
        session = StationSession(StationLease(station, str), authorisation)
        session.record_success()
        return session.speed_fraction

    authorisations = [unattended, unattended, unattended, None, unattended]
    assert [run_session(station, authorisation) for authorisation in authorisations] == [0.25, 0.25, 0.25, 1, 1]
    changed_station = station.model_copy(update={"hang_height_m": 0.9})
    assert [run_session(changed_station, authorisation) for authorisation in (None, unattended, None)] == [
        0.25,
        0.25,
        1,
    ]


def test_station_lock_is_visible_to_probes(tmp_path):
    path = write_rehearsal_station(tmp_path, {"127.0.0.2": "127.0.8.2", "127.0.0.3": "127.0.8.3"})
    station = load_station(path)
    with lock_station(station):
        assert is_station_locked(station)
    assert not is_station_locked(station)
