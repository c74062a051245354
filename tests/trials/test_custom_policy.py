"""Test users' policies under the trial runner."""

import json
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from foldline import api
from foldline.api.trial_execution import configure_trial
from foldline.cli.main import app, main
from foldline.core.errors import FoldlineError, InputError
from foldline.policies.custom import Policy
from foldline.trials.record import read_trial
from foldline.trials.simulated_environment import SimulatedEnvironment, run_simulated_trial
from tests.envs.helpers import NAPKIN_PATH, start_trials_flat
from tests.helpers import ROOT


class GiveUp(Policy):
    def run(self):
        self.strategy = f"{self.task} {self.rng.random()}"
        return "no plan"


class VersionedGiveUp(GiveUp):
    version = "1"


class MoveIntoTable(Policy):
    def run(self):
        pose = self.cell.get_tool_pose("left")
        pose[2, 3] = 0
        self.cell.move_tools({"left": [pose]})


class GraspRepeatedly(Policy):
    def run(self):
        with suppress(FoldlineError):
            while True:
                self.cell.start_closing("left")
                self.cell.start_opening("left")
                self.cell.clock.sleep(0.1)


class WaitForever(Policy):
    def run(self):
        while True:
            self.cell.clock.sleep(0.5)


class ListSensorAttributes(Policy):
    def run(self):
        sensors = (self.cell.clock, self.cell.camera, *self.cell.tactile_sensors.values())
        return " ".join(sorted({name for sensor in sensors for name in dir(sensor) if not name.startswith("_")}))


class Incomplete(Policy):
    pass


class WrongSignature(Policy):
    def run(self, observation):
        return None


@pytest.fixture
def flat_start(monkeypatch):
    start_trials_flat(monkeypatch)
    monkeypatch.setattr(SimulatedEnvironment, "save_final_state", lambda *_: None)


def test_example_policy_moves_crumpled_shirt_from_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    arguments = ["fold", "--policy", "fold_over:FoldOver", "--no-video", "--json", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    (summary,) = json.loads(result.stdout)["trials"]
    record = read_trial(Path(summary["folder"]))
    assert (record["policy_class"], record["models"], record["attempts"]) == ("fold_over:FoldOver", {}, 1)
    assert [decision["state"] for decision in record["decisions"]] == ["running", "picking", "placing", "done"]
    assert (record["strategy"], record["decisions"][-1]["reason"]) == ("right_over_centre", "finished")
    assert record["success"] is False


def test_manual_prints_example_policy():
    assert (ROOT / "examples/fold_over.py").read_text() in (ROOT / "docs/policies.md").read_text("utf-8")


@pytest.mark.usefixtures("flat_start")
@pytest.mark.parametrize(
    ("policy_class", "expected_failure"),
    [
        (MoveIntoTable, "unsafe motion: The left arm would come down"),
        (GraspRepeatedly, "out of attempts"),
        (WaitForever, "out of time"),
        (ListSensorAttributes, "gave up: calibration capture get_time_s read sleep"),
    ],
)
def test_runner_enforces_limits_and_hides_ground_truth(tmp_path, policy_class, expected_failure):
    trial = configure_trial(None, None, "fold", garment_type=NAPKIN_PATH, policy=policy_class)
    trial = replace(trial, policy_settings=trial.policy_settings.model_copy(update={"time_limit_s": 2}))
    run_simulated_trial(trial, 0, tmp_path / "trial")
    record = read_trial(tmp_path / "trial")
    assert record["success"] is False
    assert record["failure"].startswith(expected_failure)


@pytest.mark.usefixtures("flat_start")
def test_evaluation_reports_intervals_and_reuses_only_versioned_policy(tmp_path):
    results = [
        api.evaluate_sessions("hang", 1, 5, tmp_path, garment=NAPKIN_PATH, policy=policy_class)
        for policy_class in (GiveUp, GiveUp, VersionedGiveUp, VersionedGiveUp)
    ]
    assert (results[0]["success"], results[0]["failures"]) == (0, {"gave up": 1})
    assert results[0]["success_interval"] == pytest.approx([0, 0.793])
    directories = [result["folder"] for result in results]
    assert np.unique(directories, return_counts=True)[1].tolist() == [1, 1, 2]
    (strategy,) = {read_trial(Path(directory, "trial-5"))["strategy"] for directory in directories}
    assert strategy.startswith("hang 0.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fold --policy my_policy.py", "must be MODULE:CLASS"),
        ("fold --policy absent_module:Mine", "No module named 'absent_module'"),
        (f"hang --policy {__name__}:Absent", "has no attribute 'Absent'"),
        ("fold --policy pathlib:Path", "Derive it from foldline.policies.custom.Policy"),
        (f"fold --policy {__name__}:Incomplete", "Implement run(self)"),
        (f"fold --policy {__name__}:WrongSignature", "Define run(self)"),
        (f"fold --policy {__name__}:GiveUp --dry-run", "--policy does not apply"),
        (f"fold --policy {__name__}:GiveUp --oracle-perception", "--oracle-perception does not apply"),
        (f"evaluate fold --policy {__name__}:GiveUp --plain", "--plain does not apply"),
        (f"evaluate hang --policy {__name__}:GiveUp --without confidence", "--without confidence does not apply"),
        ("imitate single-fold --image table.jpg --record", "--record does not apply"),
    ],
)
def test_invalid_option_exits_with_one_message(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "argv", ["foldline", *arguments.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_api_rejects_class_that_workers_cannot_import():
    class LocalPolicy(GiveUp):
        pass

    with pytest.raises(InputError, match="top level"):
        api.fold(policy=LocalPolicy)
