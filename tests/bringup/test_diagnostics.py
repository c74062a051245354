"""Test the layout checks of `foldline doctor`."""

import re

import pytest
from ruamel.yaml import YAML

from foldline import api
from foldline.bringup.diagnostics import diagnose_layout
from foldline.cell.station_config import Station, load_station
from foldline.core.config import parse_settings, read_yaml
from tests.helpers import ROOT, write_rehearsal_station


def find_table_view_finding(station):
    return next(finding for finding in diagnose_layout(station) if finding["check"] == "camera's view of the table")


def test_doctor_reports_table_out_of_reach_and_out_of_view(tmp_path):
    path = tmp_path / "far.yaml"
    text = (ROOT / "robot_jobs/stations/simulated.yaml").read_text()
    path.write_text(text.replace("[0.7, 0.0, 0.6]", "[0.7, 0.0, 0.9]").replace("focal_px: 459", "focal_px: 1400"))
    failures = {finding["check"]: finding["finding"] for finding in api.doctor(path)["findings"] if not finding["ok"]}
    assert "Move the base" in failures["right arm's reach of the table"]
    assert "left arm's reach of the table" not in failures
    assert "Move the camera" in failures["camera's view of the table"]


def test_diagnose_layout_requires_kinect_depth_coverage(tmp_path):
    # The table is near the edge of the colour frame, outside the depth camera's field of view.
    station = load_station(
        write_rehearsal_station(tmp_path, {"target_m: [0.0, 0.0, 0.42]": "target_m: [0.8, 0.0, 0.2]"})
    )
    assert find_table_view_finding(station.model_copy(update={"devices": None}))["ok"]
    assert "Move the camera" in find_table_view_finding(station)["finding"]


def list_failures(station):
    return {finding["check"]: finding["finding"] for finding in diagnose_layout(station) if not finding["ok"]}


@pytest.mark.parametrize("path", sorted(ROOT.glob("robot_jobs/stations/*.yaml")), ids=lambda path: path.stem)
def test_shipped_station_passes_the_layout_checks(path):
    assert list_failures(load_station(path)) == {}


@pytest.mark.parametrize(
    ("name", "update", "failed_check", "proposed_key"),
    [
        ("table-ur5e", {"hang_height_m": 0.95}, "standard poses", "hang_height_m"),
        ("simulated", {"fold_height_m": 1.25}, "fold poses", "fold_height_m"),
        ("simulated", {"right": {"base_m": [0.7, 0, 0.9]}}, "right arm's reach of the table", "right.base_m"),
        ("table-ur5e", {"left": {"home_m": [-0.1, -0.1, 0.3]}}, "camera's view past the idle arms", "left.home_m"),
    ],
)
def test_proposed_values_pass_the_layout_checks(name, update, failed_check, proposed_key):
    data = read_yaml(ROOT / f"robot_jobs/stations/{name}.yaml")
    for key, value in update.items():
        data[key] = data[key] | value if isinstance(value, dict) else value
    finding = list_failures(parse_settings(Station, data, name))[failed_check]
    proposal = YAML(typ="safe").load("{" + re.search(r"It passes with (.*)\.$", finding)[1] + "}")
    assert proposed_key in proposal
    for key, value in proposal.items():
        side, _, setting = key.rpartition(".")
        (data[side] if side else data)[setting] = value
    assert list_failures(parse_settings(Station, data, name)) == {}
