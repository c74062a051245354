"""Test the in-air policy end to end, with the shipped models."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from foldline import api
from foldline.api.trial_execution import configure_trial
from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.core.gripper import GraspClass
from foldline.core.seeds import make_rng
from foldline.descriptors.predictor import DescriptorModel
from foldline.garments.garment import GarmentSettings
from foldline.learning.registry import get_shipped_bundle
from foldline.perception.models import PolicyModels
from foldline.policies.in_air.factory import create_in_air_policy
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.in_air.state_machine import format_state_diagram
from foldline.policies.settings import PolicySettings
from foldline.trials.simulated_environment import open_simulated_environment
from tests.helpers import ROOT


@pytest.mark.long
def test_shipped_models_fold_at_least_six_of_twelve_crumpled_shirts(tmp_path):
    """The cloth simulation is chaotic, so the seeds that succeed differ between processors.

    A success rate of 80% passes in 99.6% of runs, and one of 30% fails in 88%. Finished trials are not run again.
    """
    for trial_count in (6, 8, 10, 12):
        metrics = api.evaluate_sessions(trials=trial_count, seed=10_000, out=tmp_path)
        success_count = round(metrics["success"] * trial_count)
        if success_count >= 6:
            break
    assert success_count >= 6, metrics["failures"]


def test_policy_aborts_after_twelve_attempts(station, shirt):
    touch = SimpleNamespace(classify_grasps=lambda side, depth_mm: [GraspClass.TOO_LITTLE])
    models = PolicyModels(DescriptorModel.load(get_shipped_bundle("descriptors")), affordance=None, touch=touch)
    with open_simulated_cell(station, shirt, make_rng("cell", 1)) as (cell, _):
        policy = create_in_air_policy(cell, models, PolicySettings(), make_goal("fold"), make_rng("policy"))
        failure = policy.run(lambda decision: None)
    assert (failure.message, policy.attempts) == ("out of attempts", 12)


@pytest.mark.parametrize("in_air", [False, True])
def test_only_in_air_setting_forbids_the_table_after_a_rejected_pair(in_air):
    """The check rejects every pair, and the time for the air is over from the start."""
    settings = PolicySettings(in_air=in_air, air_time_limit_s=0, pair_tolerance_m=1e-9, time_limit_s=60)
    trial = configure_trial(None, None, "fold", oracle_perception=True)
    trial = replace(trial, policy_settings=settings, garment_settings=GarmentSettings(spacing_m=0.028))
    states = []

    def record_state(decision):
        states.append(decision.state)
        if "checking" in states[:-1]:
            raise StopIteration

    with open_simulated_environment(trial, 1) as environment, pytest.raises(StopIteration):
        trial.task.create_policy(trial, environment.cell, environment.load_models(), 1).run(record_state)
    assert states[-1] == ("searching" if in_air else "spreading")


def test_manual_shows_the_state_machine_diagram():
    assert format_state_diagram() in (ROOT / "docs/policy.md").read_text()
