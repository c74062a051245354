"""Test whole commands on the rehearsal station."""

import re
import subprocess
import sys

import pytest

from foldline.bringup.session import open_session
from foldline.bringup.station_lease import RunAuthorisation
from foldline.cell.station_config import load_station
from foldline.core.gripper import SIDES
from foldline.datasets.grasps import batches
from foldline.datasets.grasps.attended_collection import fill_attended_batch
from foldline.datasets.grasps.collector import GraspCollector
from foldline.learning.registry import get_shipped_bundle
from foldline.sim.emulators.server import CellEmulator
from tests.bringup.helpers import SCRIPT_DIRECTORY
from tests.helpers import ROOT, write_rehearsal_station

pytestmark = pytest.mark.realtime


def test_rehearsal_does_not_execute_unguarded_script_again():
    command = [
        sys.executable,
        SCRIPT_DIRECTORY / "connect_unarmed_cell.py",
        ROOT / "robot_jobs/stations/rehearsal.yaml",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "executed\n"), result.stderr
    assert "executed" not in result.stderr


def read_closed_positions(log, side):
    return [float(value) for value in re.findall(rf"{side} gripper: close finished at position ([\d.]+)", log)]


@pytest.mark.long
@pytest.mark.parametrize("e_series_side", SIDES)
def test_collection_on_two_shirts_survives_open_guard_and_thick_grasps(tmp_path, e_series_side):
    """Run the Robotiq on the left and the WSG-50 on the right, each with both controller generations."""
    edits = {f"{e_series_side}: {{model: ur5,": f"{e_series_side}: {{model: ur5e,"}
    station = load_station(write_rehearsal_station(tmp_path / "jobs", edits))
    batch = tmp_path / "batches/batch"
    garment_names = iter(["thin", "thick"])

    def get_garment_name(*_):
        name = next(garment_names)
        if name == "thick":
            for side in SIDES:
                session.rehearsal.call_method(CellEmulator.inject_fault, "thick grasp", side)
        return name

    # The rehearsal's scripted operator opens the guard for each shirt, and `get_garment_name` then answers the prompt.
    with open_session(station, RunAuthorisation(get_garment_name), batch) as session:
        fill_attended_batch(GraspCollector(get_shipped_bundle("touch")), session, 2, 1, batch)
        for side in SIDES:
            report = session.rehearsal.call_method(CellEmulator.get_report, side)
            assert (report["safeguard_stop_count"], report["upload_count"], report["resume_count"]) == (2, 2, 0)
    assert batches.read_grasps(batches.list_grasp_files(batch))["garment"].tolist() == ["thin", "thick"]
    log = (batch / "devices.log").read_text()
    assert "WARNING" not in log
    assert "ERROR" not in log
    # 12 mm of fabric is 32 of a Robotiq's counts, which fall as it opens. A WSG-50 reports millimetres.
    robotiq_counts, wsg_mm = (read_closed_positions(log, side) for side in SIDES)
    assert robotiq_counts[0] - robotiq_counts[-1] == pytest.approx(32, abs=2)
    assert wsg_mm[-1] - wsg_mm[0] == pytest.approx(12, abs=1)
