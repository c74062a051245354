"""Test the commands of the bring-up guide, in its order, on the rehearsal station. They run in real time."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from foldline import api
from foldline.bringup.emulated_cell import Rehearsal
from foldline.cell.calibration.store import CalibrationStore, LayoutCalibration, TableCalibration
from foldline.cell.station_config import load_station
from foldline.core.gripper import SIDES, GraspClass
from foldline.core.io.files import find_shards, read_json
from tests.datasets.helpers import write_synthetic_grasp
from tests.helpers import ROOT
from tests.process_helpers import run_command

pytestmark = pytest.mark.realtime


@pytest.mark.long
def test_bring_up_guide_commands_calibrate_station_and_run_trial(tmp_path):
    guide = (ROOT / "docs/real-cell.md").read_text().split("## Bring-up")[1].split("\n## ")[0]
    commands = [line for block in re.findall(r"```sh\n(.*?)```", guide, re.DOTALL) for line in block.splitlines()]
    workspace = tmp_path / "lab"
    api.init(workspace, "smoke")
    station = workspace / "robot_jobs/stations/lab.yaml"
    text = station.with_name("rehearsal.yaml").read_text().replace("rehearsal", "lab")
    station.write_text(text.replace("model: ur5,", "model: ur5e,"))
    params = workspace / "params.yaml"
    params.write_text(
        params.read_text().replace("stations/simulated", "stations/lab").replace("limit_s: 8", "limit_s: 25")
    )
    results = []
    for command in commands:
        arguments = shlex.split(command.replace("350", "2"), comments=True)
        if arguments[0] == "dvc":
            label_and_extend_batch(Path(results[-1]["batch"]))
            run_command(workspace, *arguments)
            continue
        # The first command is `doctor`, which fails because nothing is calibrated yet.
        expected_status = 0 if results else 1
        results.append(json.loads(run_command(workspace, *arguments, "--json", status=expected_status).stdout))
    initial_diagnosis, *_, batch, _, final_diagnosis, planned, session = results
    assert {finding["check"].split()[-1] for finding in initial_diagnosis["findings"] if not finding["ok"]} == {
        "calibration"
    }
    assert final_diagnosis["ok"]
    assert batch["grasps"] == 2
    assert Image.open(workspace / planned["planned"]["picture"]).size == (960, 540)
    trial = read_json(workspace / session["trials"][0]["folder"] / "trial.json")
    assert {"searching", "turning"} & {decision["state"] for decision in trial["decisions"]}
    assert trial["decisions"][-1]["state"] in ("done", "failed")
    assert trial["simulated"]
    assert read_json(workspace / "models/adapted/touch/bundle.json")["trained_on"] == dict.fromkeys(
        SIDES, "station lab"
    )
    calibrated = CalibrationStore(workspace / "robot_jobs/calibrations/lab").load_part(LayoutCalibration).camera.matrix
    error = np.linalg.inv(Rehearsal(load_station(station)).camera.ground_truth.world_from_camera) @ calibrated
    error_mm = 1000 * np.linalg.norm(error[:3, 3])
    error_deg = np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude())
    print(f"The camera's calibration is {error_mm:.1f} mm and {error_deg:.2f} degrees off.")
    assert error_mm < 2
    assert error_deg < 0.3


def label_and_extend_batch(batch):
    """Label the grasps in the directory `batch`, and add 30 synthetic ones.

    The two collected grasps are too few for training, and collecting 350 takes half an hour.
    """
    assert all(path.with_suffix(".jpg").exists() for path in find_shards(batch))
    rows = (batch / "labels.csv").read_text().replace(",\n", ",good\n").splitlines()
    for index in range(30):
        write_synthetic_grasp(batch / f"g{index}.npz", SIDES[index % 2], GraspClass(index % 3), f"shirt {index // 6}")
        rows.append(f"g{index},{index % 3}")
    (batch / "labels.csv").write_text("\n".join(rows))


def test_calibrate_table_fits_homography_with_one_arm(tmp_path):
    shutil.copytree(ROOT / "robot_jobs", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "stations/rehearsal.yaml"
    path.write_text(path.read_text().split("  right:\n")[0])
    api.calibrate("table", path)
    table = CalibrationStore(tmp_path / "calibrations/rehearsal").load_part(TableCalibration)
    rehearsal = Rehearsal(load_station(path))
    points_m = np.array([(-0.3, -0.2, 0.003), (0.1, 0.1, 0.003)])
    assert table.map_to_table_m(rehearsal.colour_camera.project_points(points_m)) == pytest.approx(
        points_m[:, :2], abs=0.003
    )
