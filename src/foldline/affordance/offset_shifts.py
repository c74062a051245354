"""Estimate how far each tool closes from its commanded depth, from the outcomes of grasps at varied depth offsets.

A tool's mounting error and a camera's depth bias both have this effect. Two numbers need fewer grasps than a network.
"""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy

from foldline.affordance.network import AffordanceNetwork, make_resampling_matrices
from foldline.core.io.files import Arrays

# The shifts that are compared, in offset steps, and the standard deviation of their prior distribution.
_CANDIDATE_SHIFTS = torch.linspace(-3, 3, 61)
_PRIOR_SIGMA_STEPS = 1.0
# A shift within this many standard deviations of 0 is not applied.
_MIN_SIGNIFICANCE_DEVIATIONS = 2
# Some labels are wrong, so no outcome is less probable than this.
_MIN_PROBABILITY = 0.03


def fit_offset_shifts(network: AffordanceNetwork, grasps: Arrays) -> torch.Tensor:
    """Return the posterior mean of the right and the left arm's offset shift, given the outcomes of `grasps`.

    A shift that is not significant is 0. `network` must have no shifts of its own.
    """
    rows, columns = grasps["cell"].T
    probabilities = torch.from_numpy(network.predict_success(grasps)[np.arange(len(rows)), rows, columns])
    # Shifts x grasps x offsets.
    weights = make_resampling_matrices(_CANDIDATE_SHIFTS)[:, grasps["offset"].astype(int)]
    predicted = (weights * probabilities).sum(-1).clamp(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    labels = torch.from_numpy(grasps["success"]).float().expand_as(predicted)
    losses = binary_cross_entropy(predicted, labels, reduction="none")
    prior_losses = (_CANDIDATE_SHIFTS / _PRIOR_SIGMA_STEPS).square() / 2
    arm_losses = torch.stack([losses[:, grasps["arm"] == arm].sum(1) for arm in ("right", "left")])
    posteriors = (-arm_losses - prior_losses).softmax(1)
    shifts = posteriors @ _CANDIDATE_SHIFTS
    deviations = (posteriors * (_CANDIDATE_SHIFTS - shifts[:, None]).square()).sum(1).sqrt()
    return shifts * (shifts.abs() > _MIN_SIGNIFICANCE_DEVIATIONS * deviations)
