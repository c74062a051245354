"""Test the fit of the policy's confidence and thresholds."""

import numpy as np
import pytest
from scipy.special import expit

from foldline.core.seeds import make_rng
from foldline.evaluation.policy_fit import (
    ViewSample,
    fit_confidence_threshold,
    fit_confidence_weights,
    fit_separating_threshold,
)


def sample_views(keypoint, true_weights, rng):
    features = np.stack([np.ones((600, 5)), rng.normal(size=(600, 5))], axis=-1)
    labels = rng.random((600, 5)) < expit(features @ true_weights)
    return [
        ViewSample(keypoint, rows, np.ones(5), row_labels) for rows, row_labels in zip(features, labels, strict=True)
    ]


def test_fit_recovers_logistic_weights_and_reaches_the_precision_on_new_views():
    rng = make_rng("policy fit")
    views = sample_views("shoulder", (-2, 1.5), rng)
    weights = fit_confidence_weights(views + sample_views("bottom", (1, -1), rng))
    assert weights["shoulder"] == pytest.approx([-2, 1.5], abs=0.2)
    assert weights["bottom"] == pytest.approx([1, -1], abs=0.2)
    threshold = fit_confidence_threshold(views, weights, precision=0.7)
    best_probabilities = np.array([expit(view.features @ (-2, 1.5)).max() for view in sample_views("", (0, 0), rng)])
    assert best_probabilities[best_probabilities >= threshold].mean() == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize("is_true_above", [True, False])
def test_separating_threshold_ignores_an_outlier(is_true_above):
    values_and_labels = [(0.1, False), (0.2, False), (0.3, False), (0.5, True), (0.6, True), (0.7, True), (0.9, False)]
    samples = [(value, label == is_true_above) for value, label in values_and_labels]
    assert fit_separating_threshold(samples, is_true_above) == pytest.approx(0.4)
