"""Test the descriptor losses against analytic values."""

import numpy as np
import pytest

from foldline.descriptors.loss import (
    compute_contrastive_loss,
    compute_distributional_loss,
    compute_log_target,
    compute_squared_distances,
)
from foldline.descriptors.template_grid import get_template_grid
from foldline.garments.classes.shirt import SHIRT
from foldline.learning.compute import to_tensor

SHIRT_GRID = get_template_grid("shirt")
SIGMA_M = 0.03


def compute_squared_mode_distances(canonical, template_grid=SHIRT_GRID):
    garment_class = template_grid.garment_class
    modes_m = [mode * garment_class.size_m for mode in garment_class.get_symmetric_points(np.array([canonical]))]
    return compute_squared_distances(modes_m, template_grid.cells_m)


def test_target_has_two_equal_gaussian_modes():
    log_target = compute_log_target(compute_squared_mode_distances((0.35, 0.6)), SIGMA_M)
    probabilities = log_target.exp()[0].cpu().numpy()
    is_left = SHIRT_GRID.cells[:, 0] < 0.5
    assert (probabilities.sum(), probabilities[is_left].sum()) == pytest.approx((1, 0.5), abs=1e-3)
    offsets_m = SHIRT_GRID.cells_m[is_left] - (0.35, 0.6) * SHIRT.size_m
    assert np.sqrt(np.average(offsets_m**2, 0, probabilities[is_left])) == pytest.approx((SIGMA_M, SIGMA_M), rel=0.02)


def test_distributional_loss_ignores_mirroring_and_penalises_offset():
    log_target = compute_log_target(compute_squared_mode_distances((0.35, 0.6)), SIGMA_M)
    mirrored = compute_squared_mode_distances((0.65, 0.6))
    assert compute_distributional_loss(log_target, mirrored, SIGMA_M).item() == pytest.approx(0, abs=1e-4)
    # The divergence between two Gaussians that are two sigmas apart is 2 nats.
    shifted = compute_squared_mode_distances((0.35, 0.6 + 2 * SIGMA_M / SHIRT.size_m[1]))
    assert compute_distributional_loss(log_target, shifted, SIGMA_M).item() == pytest.approx(2, rel=0.02)


def test_target_of_square_corner_has_four_equal_modes():
    square_grid = get_template_grid("square")
    log_target = compute_log_target(compute_squared_mode_distances((0, 0), square_grid), SIGMA_M)
    quadrants = (square_grid.cells > 0.5) @ (1, 2)
    assert np.bincount(quadrants, log_target.exp()[0].cpu().numpy()) == pytest.approx([0.25] * 4, abs=1e-3)


def test_contrastive_loss_penalises_matches_and_only_hard_negatives():
    cell_positions = np.array([(0.0, 0), (0.01, 0), (1, 0), (2, 0), (3, 0)])
    descriptor_distances = to_tensor(np.array([[0.5, 0, 1, 9, 2]]))
    one_mode = compute_squared_distances([cell_positions[:1]], cell_positions)
    two_modes = compute_squared_distances([cell_positions[:1], cell_positions[4:]], cell_positions)
    assert compute_contrastive_loss(descriptor_distances, one_mode, SIGMA_M).item() == pytest.approx(0.25 + (4 + 1) / 2)
    assert compute_contrastive_loss(descriptor_distances, two_modes, SIGMA_M).item() == pytest.approx(4.25 / 2 + 4)
