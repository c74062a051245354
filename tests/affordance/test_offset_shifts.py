"""Test the estimate of each tool's depth error."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from foldline.affordance.network import DYNAMIC_GRASP_CHANNEL, AffordanceNetwork
from foldline.affordance.offset_shifts import fit_offset_shifts
from foldline.core.seeds import make_rng


def compute_success_probability(offset_steps):
    return 0.9 * np.exp(-0.5 * ((offset_steps - 3) / 1.5) ** 2)


@pytest.mark.parametrize(("right_shift", "tolerance"), [(0.8, 0.3), (0.0, 0.0)])
def test_fit_recovers_the_error_of_each_arm(right_shift, tolerance):
    rng = make_rng("shifts")
    arms = rng.choice(["left", "right"], 800)
    offsets = rng.integers(7, size=800)
    true_offsets = offsets + np.where(arms == "left", -1.5, right_shift)
    is_success = rng.random(800) < compute_success_probability(true_offsets)
    grasps = {"cell": np.zeros((800, 2), int), "arm": arms, "offset": offsets, "success": is_success}
    predictions = np.tile(compute_success_probability(np.arange(7)).astype(np.float32), (800, 1, 1, 1))
    network = SimpleNamespace(predict_success=lambda _: predictions)
    shifts = fit_offset_shifts(network, grasps).tolist()
    assert shifts == [pytest.approx(right_shift, abs=tolerance), pytest.approx(-1.5, abs=0.3)]


def test_tool_that_closes_one_step_behind_is_predicted_at_the_next_offset(tmp_path):
    depth_m = make_rng("view").normal(0, 0.02, (1, 96, 48)).repeat(2, 0)
    views = {"depth_m": depth_m, "outline_m": np.abs(depth_m), "arm": np.array(["right", "left"])}
    network = AffordanceNetwork(mirrored=True, verdict=DYNAMIC_GRASP_CHANNEL, outline=True)
    network.offset_shifts = torch.tensor([0.0, 1.0])
    network.save(tmp_path)
    right_probabilities, left_probabilities = AffordanceNetwork.load(tmp_path).predict_success(views)
    assert np.ptp(right_probabilities, axis=-1).min() > 0
    assert left_probabilities[..., :-1] == pytest.approx(right_probabilities[..., 1:], abs=1e-5)
