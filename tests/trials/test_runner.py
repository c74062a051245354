"""Test that the runner handles aborts, faults and records identically in every task."""

import pytest

from foldline.cell.tool_poses import get_home_pose
from foldline.core.errors import DeviceError, SolverError
from foldline.core.geometry.transforms import translate_pose
from foldline.planning.plan import Plan
from foldline.policies.decision import Decision
from foldline.policies.failures import Failure, FailureType
from foldline.policies.settings import PolicySettings
from foldline.trials import plan_task
from foldline.trials.plan_task import PlanTask
from foldline.trials.record import read_trial
from foldline.trials.runner import run_trial
from foldline.trials.simulated_environment import SimulatedEnvironment, open_simulated_environment
from foldline.trials.task import Trial


class ScriptedPolicy:
    """This policy lifts the left tool and closes its gripper, and then returns or raises `result`."""

    strategy = "scripted"
    attempts = 1
    actions_m = ()

    def __init__(self, cell, result):
        self._cell = cell
        self._result = result

    def run(self, on_decision):
        on_decision(Decision(0.0, "looking", "start"))
        self._cell.move_tools({"left": [translate_pose(get_home_pose(self._cell.station, "left"), (0, 0, 0.02))]})
        self._cell.start_closing("left")
        if isinstance(self._result, Exception):
            raise self._result
        return self._result


@pytest.fixture
def run_smoothing_trial(station, tmp_path, monkeypatch):
    """Return a function that runs a smoothing trial whose cloth starts flat, and so already meets the criterion."""

    def run_trial_with_result(result):
        monkeypatch.setattr(plan_task, "wrinkle_garment", lambda garment, vertices_m, rng: vertices_m)
        monkeypatch.setattr(PlanTask, "create_policy", lambda self, trial, cell, *_: ScriptedPolicy(cell, result))
        monkeypatch.setattr(SimulatedEnvironment, "save_final_state", lambda *_: None)
        trial = Trial(station, {}, PolicySettings(), PlanTask(Plan(garment="square", smooth=True, steps=[])))
        with open_simulated_environment(trial, 0) as environment:
            run_trial(trial, 0, environment, None, tmp_path)
        return read_trial(tmp_path)

    return run_trial_with_result


def test_run_trial_records_attempts_and_commands(station, run_smoothing_trial):
    record = run_smoothing_trial(None)
    assert (record["success"], record["failure"], record["attempts"]) == (True, None, 1)
    move, close = record["actions"]
    assert move["tool_position_m"] == pytest.approx(get_home_pose(station, "left")[:3, 3] + (0, 0, 0.02), abs=1e-4)
    assert (close["arm"], close["type"]) == ("left", "close")
    assert close["time_s"] >= move["time_s"] + move["duration_s"] - 0.001


@pytest.mark.parametrize(
    ("result", "expected_type", "expected_message"),
    [
        (Failure.from_type(FailureType.MISSED_GRASP, "step 1"), "grasp", "grasp: step 1"),
        (Failure.from_type(FailureType.STEP_OUT_OF_REACH, "step 2"), "gave up", "gave up: out of reach: step 2"),
        (DeviceError("The cable is cut."), "gave up", "gave up: fault: The cable is cut."),
        (SolverError(), "gave up", "gave up: fault: the solver diverged"),
    ],
)
def test_abort_fails_a_trial_that_meets_its_criterion(run_smoothing_trial, result, expected_type, expected_message):
    record = run_smoothing_trial(result)
    assert record["coverage"] > 0.98
    assert (record["success"], record["failure_type"], record["failure"]) == (False, expected_type, expected_message)
