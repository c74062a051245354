"""This module implements the papers' losses between garment pixels and a template, each with or without symmetry.

A point's modes are its ground-truth positions on the template: one, or one for each symmetry.
"""

import numpy as np
import torch
from torch.nn import functional

from foldline.descriptors.descriptor_map import MIN_LOGIT
from foldline.learning.compute import to_tensor

# Non-matching descriptors are pushed this far apart, where the softmax no longer confuses them.
_CONTRASTIVE_MARGIN = 3.0
_KEYPOINT_SIGMA_M = 0.03


def compute_squared_distances(modes: list[np.ndarray], cell_positions: np.ndarray) -> torch.Tensor:
    """Return the squared distances from the points' `modes` to the template's `cell_positions`.

    The result has the shape modes x points x cells.
    """
    return torch.cdist(to_tensor(np.stack(modes)), to_tensor(cell_positions)).square()


def compute_log_target(squared_distances: torch.Tensor, sigma: float) -> torch.Tensor:
    """Return each point's target log probabilities over the cells, with a Gaussian centred on each mode.

    `squared_distances` has the shape modes x points x cells. `sigma` is the standard deviation, in the distances' unit.
    """
    return (squared_distances / (-2 * sigma**2)).clamp_min(MIN_LOGIT).logsumexp(0).log_softmax(-1)


def compute_distributional_loss(
    log_probabilities: torch.Tensor, squared_distances: torch.Tensor, sigma: float
) -> torch.Tensor:
    """Return each point's Kullback-Leibler divergence between the predicted `log_probabilities` and its target.

    The target is a Gaussian of standard deviation `sigma` on each mode, evaluated at the modes x points x cells
    `squared_distances`.
    """
    log_target = compute_log_target(squared_distances, sigma)
    return functional.kl_div(log_probabilities, log_target, reduction="none", log_target=True).sum(-1)


def compute_contrastive_loss(
    descriptor_distances: torch.Tensor, squared_distances: torch.Tensor, sigma: float
) -> torch.Tensor:
    """Return each point's contrastive loss on the points x cells `descriptor_distances`.

    `squared_distances` holds the modes x points x cells distances on the template. The cell nearest to each mode is a
    match, and a cell further than 2 * `sigma` from every mode is a non-match.
    """
    match_loss = descriptor_distances.gather(1, squared_distances.argmin(-1).T).square().mean(1)
    is_non_match = squared_distances.amin(0) > (2 * sigma) ** 2
    non_match_losses = (_CONTRASTIVE_MARGIN - descriptor_distances).relu().square() * is_non_match
    # Averaging over all non-matches would make this term vanish as training progresses.
    hard_negative_counts = (non_match_losses > 0).sum(1).clamp_min(1)
    return match_loss + non_match_losses.sum(1) / hard_negative_counts


def compute_region_loss(log_probabilities: torch.Tensor, cell_regions: np.ndarray, labels: np.ndarray) -> torch.Tensor:
    """Return each point's negative log probability of its ground-truth region, whose index is in `labels`.

    `log_probabilities` has the shape points x cells, and `cell_regions` holds the region index of each cell.
    """
    is_other_region = to_tensor(cell_regions) != to_tensor(labels)[:, None]
    return -log_probabilities.masked_fill(is_other_region, -1e4).logsumexp(-1)


def compute_keypoint_loss(logits: torch.Tensor, distances_m: torch.Tensor) -> torch.Tensor:
    """Return each cell's cross-entropy between `logits` and a Gaussian of its `distances_m` to the nearest keypoint."""
    targets = (distances_m.square() / (-2 * _KEYPOINT_SIGMA_M**2)).clamp_min(MIN_LOGIT).exp()
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
