"""Test the gate and the promotion of champions."""

import numpy as np
import pandas as pd
import pytest

from foldline.core.errors import FoldlineError
from foldline.core.io.files import compute_content_hash, write_json
from foldline.evaluation import gate
from foldline.learning.registry import ChampionRegistry, get_shipped_bundle
from foldline.workspace.promotion import promote_passing_candidates
from foldline.workspace.template import create_workspace
from tests.learning.helpers import write_bundle


@pytest.mark.parametrize(
    ("gains", "winner"),
    [
        ([0.1, 0.12, 0.08], "candidate"),
        ([0.3, -0.2, 0.05], "champion"),
        ([-0.1, -0.12, -0.08], "champion"),
        ([0.3], "champion"),
    ],
)
def test_gate_requires_significant_gain(tmp_path, gains, winner):
    candidate = write_bundle(tmp_path / "new", "new")
    champion = write_bundle(tmp_path / "old", "old")

    def score_bundle(directory):
        accuracies = 0.5 + np.array(gains) if directory == candidate else np.full(len(gains), 0.5)
        return pd.DataFrame({"garment": np.arange(len(gains)).repeat(100), "right": accuracies.repeat(100)})

    assert gate.compare_bundles(candidate, champion, score_bundle, gate.GateSettings())["winner"] == winner


def test_gate_rejects_candidate_that_regresses_on_one_arm(tmp_path):
    candidate = write_bundle(tmp_path / "new", "new")
    champion = write_bundle(tmp_path / "old", "old")

    def score_bundle(directory):
        rows = pd.DataFrame({"garment": np.arange(8) // 2, "arm": ["left", "right"] * 4})
        gains = np.tile((0.3, -0.05), 4) if directory == candidate else 0
        return rows.assign(right=0.5 + gains + 0.001 * rows.garment)

    verdict = gate.compare_bundles(candidate, champion, score_bundle, gate.GateSettings())
    assert verdict["winner"] == "champion" and verdict["reason"].endswith("where the arm is right")


@pytest.mark.parametrize(("new", "old", "winner"), [("0001", "1111", "champion"), ("0110", "1110", "candidate")])
def test_gate_rejects_significant_drop_in_paired_trial_successes(new, old, winner):
    outcomes = ([digit == "1" for digit in trials] for trials in (new, old))
    assert (
        gate.apply_trial_results({"winner": "candidate", "reason": ""}, *outcomes, gate.GateSettings())["winner"]
        == winner
    )


def test_promotion_rejects_stale_evaluation_and_keeps_stations_separate(tmp_path, station):
    create_workspace(tmp_path, "smoke")
    registry = ChampionRegistry(tmp_path / "models", station.name)
    new = write_bundle(tmp_path / "models/winners/touch", "new")
    verdict = {
        "winner": "candidate",
        "candidate": compute_content_hash(new),
        "champion": compute_content_hash(get_shipped_bundle("touch")),
    }
    document = {"format": gate.VERDICT_FORMAT, "station": station.name, "models": {"touch": verdict}}
    write_json(tmp_path / "reports/verdict.json", document)
    registry.promote_bundles({"touch": (write_bundle(tmp_path / "other", "other"), {})})
    with pytest.raises(FoldlineError, match="changed since the gate"):
        promote_passing_candidates(tmp_path, station)
    assert ChampionRegistry(tmp_path / "models", "other").get_champion("touch") == get_shipped_bundle("touch")
