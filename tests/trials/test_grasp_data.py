"""Test the training data that trials give: executed grasps, swept labels, and the samples of the policy's fit."""

from dataclasses import replace

import numpy as np
import pytest

from foldline.affordance.training import read_labelled_views
from foldline.api.trial_execution import configure_trial
from foldline.core.gripper import GraspClass
from foldline.core.io.files import find_shards
from foldline.datasets.grasps.batches import read_grasps
from foldline.evaluation.policy_fit import record_policy_samples
from foldline.garments.garment import GarmentSettings
from foldline.policies.settings import PolicySettings
from foldline.trials.affordance_trials import make_affordance_labels
from foldline.trials.record import read_trial
from foldline.trials.simulated_environment import run_simulated_trial


@pytest.fixture(scope="module")
def trial():
    trial = configure_trial(None, None, "fold", oracle_perception=True)
    settings = PolicySettings(time_limit_s=20, confidence_threshold=0.05)
    return replace(trial, policy_settings=settings, garment_settings=GarmentSettings(spacing_m=0.028))


def test_trial_stores_each_side_grasp_with_its_touch_label(trial, tmp_path):
    run_simulated_trial(trial, 1, tmp_path / "trial")
    recorded_grasps = [grasp for grasp in read_trial(tmp_path / "trial")["grasps"] if grasp["in_air"]]
    grasps = read_grasps(find_shards(tmp_path / "trial/grasps"))
    assert len(recorded_grasps) > 0
    assert grasps["arm"].tolist() == [grasp["arm"] for grasp in recorded_grasps]
    assert (grasps["grasp"] == GraspClass.GOOD).tolist() == [grasp["good"] for grasp in recorded_grasps]
    assert np.isfinite(grasps["outline_m"][np.arange(len(recorded_grasps)), *grasps["cell"].T]).all()


def test_sweeps_near_the_outline_take_fewer_layers_than_those_far_from_it(trial, tmp_path):
    make_affordance_labels(trial, 1, 3, 25, tmp_path / "labels.npz")
    views = read_labelled_views([tmp_path / "labels.npz"])
    assert np.array_equal(views["swept"] >= 0, views["intended"] >= 0)
    has_fabric = views["swept"] > GraspClass.TOO_LITTLE
    is_clean = (views["swept"] == GraspClass.GOOD) & (views["intended"] == 1)
    is_near_outline = views["outline_m"] < np.median(views["outline_m"][has_fabric])
    assert is_clean[has_fabric & is_near_outline].mean() > is_clean[has_fabric & ~is_near_outline].mean()


def test_oracle_closeness_predicts_the_true_keypoint_in_the_samples_of_the_fit(trial):
    samples = record_policy_samples(replace(trial, policy_settings=PolicySettings(time_limit_s=14)), 1)
    closeness_logits = np.concatenate([view.features[:, 1] for view in samples.views])
    is_on_keypoint = np.concatenate([view.is_on_keypoint for view in samples.views])
    assert closeness_logits[is_on_keypoint].mean() > closeness_logits[~is_on_keypoint].mean() + 0.5
    assert len(samples.held) >= len(samples.views)
