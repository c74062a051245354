"""Test the motions that the shipped language model makes for parsed instructions."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from foldline import api
from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cloth.simulation import laid_flat
from foldline.core.geometry.transforms import make_rotation
from foldline.core.seeds import make_rng
from foldline.datasets.language.oracle import sample_garment_by_type
from foldline.garments.garment import GarmentSettings
from foldline.language.folds import FOLDS
from foldline.language.instruction_templates import make_canonical_instruction
from foldline.language.predictor import load_shared_fold_predictor
from foldline.learning.registry import get_shipped_bundle
from foldline.trials.language_task import LanguageTask
from foldline.trials.record import read_trial
from foldline.trials.task import InitialState
from tests.helpers import ROOT

STATION_PATH = ROOT / "robot_jobs/stations/simulated.yaml"


def test_network_classifies_each_prompt_as_its_fold():
    model = load_shared_fold_predictor(get_shipped_bundle("language"))
    assert [model.predict_meaning(make_canonical_instruction(fold))[0] for fold in FOLDS] == list(FOLDS)


def test_instruct_rejects_an_unknown_word_before_it_opens_a_cell(tmp_path):
    command = [sys.executable, "-c", "from foldline.cli.main import main; main()", "instruct", "--json"]
    result = subprocess.run([*command, "fold it", "sing"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "has 'sing'" in result.stderr
    assert not any(tmp_path.iterdir())


def test_missing_part_in_a_later_step_leaves_the_garment_untouched(tmp_path):
    instructions = ["fold it in half, bottom to top", "fold the left sleeve in"]
    (trial,) = api.instruct(instructions, garment="towel", out=tmp_path, video=False)["trials"]
    assert not trial["success"]
    assert trial["failure"].startswith("refused") and "a towel" in trial["failure"]
    record = read_trial(Path(trial["folder"]))
    assert [decision["state"] for decision in record["decisions"]] == ["looking", "failed"]
    assert not record["actions"] and not record["duration_s"]


def test_upright_shirt_is_folded_as_instructed(shirt, tmp_path, monkeypatch):
    initial_state = InitialState(shirt, make_rng("test", "instructed world", "shirt", 0), laid_flat(shirt))
    monkeypatch.setattr(LanguageTask, "sample_initial_state", lambda *_: initial_state)
    instructions = ["fold the left sleeve in", "fold it in half, bottom to top"]
    (trial,) = api.instruct(instructions, out=tmp_path, video=False)["trials"]
    assert trial["success"]
    record = read_trial(Path(trial["folder"]))
    assert len(record["grasps"]) == record["attempts"] >= 2
    with np.load(Path(trial["folder"], "final.npz")) as final_state:
        vertices_m = final_state["vertices"]
        pattern_y_m = np.where(final_state["torso"], final_state["flat"][:, 1], np.nan)
    hem_m = vertices_m[pattern_y_m < 0.02].mean(0)
    shoulders_m = vertices_m[pattern_y_m > np.nanmax(pattern_y_m) - 0.06].mean(0)
    assert np.linalg.norm(hem_m - shoulders_m) < 0.12


@pytest.mark.parametrize(
    ("garment_type", "end_region", "heading_rad"), [("shirt", "bottom", 2.5), ("trousers", "cuff", -1.0)]
)
def test_actions_on_an_image_are_at_the_ground_truth_corners(station, tmp_path, garment_type, end_region, heading_rad):
    garment = sample_garment_by_type(garment_type, GarmentSettings(), make_rng("image", garment_type))
    with open_simulated_cell(
        station, garment, make_rng("image"), laid_flat(garment) @ make_rotation("z", -heading_rad)
    ) as (cell, world):
        Image.fromarray(cell.camera.capture(colour=True).colour).save(tmp_path / "table.png")
    instructions = ["fold it in half, bottom to top", "fold the left side over to the right side"]
    result = api.instruct(instructions, tmp_path / "table.png", STATION_PATH, out=tmp_path)
    assert result["garment"] == garment_type
    assert (tmp_path / "table-actions.png").exists()
    first_step, second_step = json.loads(json.dumps(result))["steps"]
    corners_m = world.cloth.vertices_m[[garment.keypoint(f"{end_region}_{side}") for side in ("left", "right")], :2]
    assert np.linalg.norm([pick["table_m"] for pick in first_step["picks"]] - corners_m, axis=1).max() < 0.04
    # The second step picks on the upper half, where the fabric then lies.
    upright_m = np.array([pick["table_m"] for pick in second_step["picks"]]) @ make_rotation("z", heading_rad)[:2, :2]
    assert second_step["imagined"]
    assert (upright_m[:, 0] < 0).all() and (upright_m[:, 1] > -0.15).all()
