"""Test fine-tuning of the affordance network."""

import numpy as np
import pytest

from foldline.affordance.finetuning import FinetuneSettings, compute_finetuning_loss
from foldline.learning.compute import to_tensor


def test_finetuning_loss_gradient_is_local_to_grasp_cell():
    prior = to_tensor(np.full((1, 20, 10), 0.5))
    predicted = prior.clone().requires_grad_()
    compute_finetuning_loss(predicted, prior, np.array([[15, 3]]), np.array([True]), FinetuneSettings()).backward()
    negative_gradient = -predicted.grad[0]
    assert divmod(int(negative_gradient.argmax()), 10) == (15, 3)
    assert negative_gradient[15, 4] / negative_gradient[15, 3] == pytest.approx(np.exp(-0.5), rel=1e-3)
    assert negative_gradient[:8].abs().max() < 1e-9
