"""Test heatmap targets, losses, decoding and metrics."""

import numpy as np
import pytest
import torch

from foldline.evaluation.metrics.language import compute_action_errors_px, compute_heatmap_quantiles
from foldline.language.heatmaps import compute_heatmap_loss, decode_action, make_target_heatmaps


def test_target_heatmaps_minimise_loss_and_decode_to_their_points():
    points = torch.full((1, 1, 4, 2, 2), torch.nan)
    points[0, 0, 0] = torch.tensor([(0.313, 0.6), (0.9, 0.6)])
    points[0, 0, 1, 0] = torch.tensor((0.8, 0.207))
    mask = torch.zeros(1, 56, 56)
    mask[..., :28] = 1
    targets = make_target_heatmaps(points, mask, 5.0)
    assert targets.sum(-1).numpy() == pytest.approx(1)
    assert targets[0, 0, :, -1].tolist() == [0, 0, 1, 1]
    assert targets[0, 0, 0, :-1].view(56, 56)[:, 30:].sum() < 1e-5

    logits = (targets + 1e-9).log()
    action = decode_action(logits[0, 0], mask[0].numpy() > 0)
    assert action[0] == pytest.approx(np.array([(0.313, 0.6), (0.8, 0.207)]), abs=0.001)
    assert np.isnan(action[1]).all()
    shifted_losses = compute_heatmap_loss(logits.roll(1, -1), points, mask, 5.0)
    assert (compute_heatmap_loss(logits, points, mask, 5.0) < shifted_losses).all()
    assert decode_action(logits[0, 0], mask[0].numpy() == 0)[0, 0, 0] > 0.47


def test_pixel_errors_and_quantiles_match_published_definitions():
    target_points = np.full((2, 2, 2, 2), np.nan)
    target_points[0] = [[(0, 0), (0.5, 0.5)], [(1, 1), (np.nan, np.nan)]]
    action = np.full((2, 2, 2), np.nan)
    action[0] = [(0.5, 0.5 + 3 / 384), (0, 1)]
    assert compute_action_errors_px(action, target_points) == pytest.approx(np.array([(3, 384), (0, 0)]))
    assert np.isinf(compute_action_errors_px(action[::-1], target_points)).all()
    assert compute_heatmap_quantiles(np.arange(100.0).reshape(1, 10, 10), np.array([0.45, 0.75])) == pytest.approx(
        [0.75]
    )
