"""Compute heatmap targets and losses, and decode heatmaps to actions. Points are in crop coordinates."""

import cv2
import numpy as np
import torch
from torch.nn import functional

from foldline.core.geometry.primitives import fold_points
from foldline.language.folds import IDLE_ACTION

# The image size at which the paper measures pixel errors.
SCORING_SIZE_PX = 384
# Gaussians are truncated here, in squared standard deviations, because products of denormal numbers are slow.
_MAX_SQUARED_OFFSET = 40
_PEAK_RADIUS_CELLS = 2.5


def compute_heatmap_loss(
    logits: torch.Tensor, points: torch.Tensor, masks: torch.Tensor, sigma_px: float
) -> torch.Tensor:
    """Return the binary cross-entropy of each heatmap in `logits` against its target heatmap.

    The target has Gaussians of standard deviation `sigma_px` at `points`. Picks are restricted to the garment `masks`.
    """
    targets = make_target_heatmaps(points, masks, sigma_px)
    log_probabilities = logits.log_softmax(-1)
    return -(targets * log_probabilities + (1 - targets) * torch.log1p(-0.9999 * log_probabilities.exp())).sum(-1)


def make_target_heatmaps(points: torch.Tensor, masks: torch.Tensor, sigma_px: float) -> torch.Tensor:
    """Return flattened heatmaps that are mixtures of Gaussians of standard deviation `sigma_px` at the finite `points`.

    The shape of `points` is batch x instructions x heatmaps x points x 2. Pick heatmaps are restricted to the garment
    `masks`. An idle gripper's heatmap is 0 in every cell, and 1 in an additional last element.
    """
    grid_size = masks.shape[-1]
    cell_centres = (torch.arange(grid_size, device=points.device) + 0.5) / grid_size
    squared_offsets = ((points.clamp(0, 1)[..., None] - cell_centres) * SCORING_SIZE_PX / sigma_px).square()
    gaussians = (-squared_offsets.clamp(max=_MAX_SQUARED_OFFSET) / 2).exp()
    axis_profiles = torch.where(squared_offsets < _MAX_SQUARED_OFFSET, gaussians, 0)
    heatmaps = axis_profiles[..., 1, :].mT @ axis_profiles[..., 0, :]
    # The masks are dilated, because a corner may lie in a cell that it barely covers.
    dilated_masks = functional.max_pool2d((masks[:, None] > 0.5).float(), 3, 1, 1)
    heatmaps[:, :, ::2] *= dilated_masks[:, None] + 1e-6
    totals = heatmaps.sum((-2, -1))[..., None]
    return torch.cat([heatmaps.flatten(-2) / totals.clamp(min=1e-20), (totals == 0).float()], -1)


def find_peaks(logits: torch.Tensor) -> torch.Tensor:
    """Return the peak of each heatmap in `logits` as crop (x, y): the weighted mean of the cells around its maximum."""
    cell_logits = logits[..., :-1]
    grid_size = round(cell_logits.shape[-1] ** 0.5)
    axis = (torch.arange(grid_size, device=logits.device) + 0.5) / grid_size
    cell_centres = torch.cartesian_prod(axis, axis).flip(1)
    best_centres = cell_centres[cell_logits.argmax(-1)]
    is_near_peak = (cell_centres - best_centres[..., None, :]).abs().amax(-1) < _PEAK_RADIUS_CELLS / grid_size
    return cell_logits.masked_fill(~is_near_peak, -1e4).softmax(-1) @ cell_centres


def upsample_heatmaps(logits: np.ndarray) -> np.ndarray:
    """Return one instruction's `logits` without the idle logit, as heatmaps x SCORING_SIZE_PX x SCORING_SIZE_PX."""
    grid_size = round((logits.shape[-1] - 1) ** 0.5)
    grids = logits[:, :-1].reshape(-1, grid_size, grid_size)
    return np.array(
        [cv2.resize(grid, (SCORING_SIZE_PX, SCORING_SIZE_PX), interpolation=cv2.INTER_CUBIC) for grid in grids]
    )


def decode_action(logits: torch.Tensor, mask: np.ndarray) -> np.ndarray:
    """Return the action that one instruction's heatmap `logits` encode, in the layout of `IDLE_ACTION`.

    Each pick point is on the garment `mask`, or in an adjacent cell.
    """
    is_pickable = torch.from_numpy(cv2.dilate(mask.astype(np.uint8), np.ones((3, 3))).ravel() > 0)
    masked_logits = logits.clone()
    masked_logits[::2, :-1] -= torch.where(is_pickable, 0.0, 1e3)
    action = find_peaks(masked_logits).numpy().reshape(2, 2, 2).astype(float)
    idle_logits = logits[:, -1].reshape(2, 2).mean(1)
    is_active = (idle_logits < 0).numpy() & mask.any()
    if is_active.all():
        # Places are less accurate than picks, so both are recomputed from one common crease.
        action[:, 1] = fold_points(action[:, 0], action[:, 0], action[:, 1])
    return np.where(is_active[:, None, None], action, IDLE_ACTION)
