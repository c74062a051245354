"""Test probability calibration and confidence thresholds."""

import numpy as np
import pytest
from scipy.special import expit

from foldline.core.seeds import make_rng
from foldline.descriptors.calibration import LogisticCalibrator, compute_calibration_error, find_confidence_threshold


def test_calibrator_corrects_known_overconfidence():
    rng = make_rng("calibration")
    logits = rng.normal(0, 2, 5000)
    probabilities = expit(logits)
    is_correct = rng.random(5000) < probabilities
    features = np.stack([np.zeros(5000), 3 * logits], 1)[..., None]
    calibrator = LogisticCalibrator().fit_weights(features, is_correct.astype(int), np.ones(5000))
    assert calibrator.weights == pytest.approx((1 / 3,), rel=0.08)
    assert compute_calibration_error(LogisticCalibrator().predict_probabilities(features)[:, 1], is_correct) > 0.1
    assert compute_calibration_error(calibrator.predict_probabilities(features)[:, 1], is_correct) < 0.025
    threshold = find_confidence_threshold(probabilities, is_correct, np.ones(5000), 0.9)
    assert probabilities[probabilities >= threshold].mean() == pytest.approx(0.9, abs=0.015)


def test_threshold_is_unreachable_with_few_samples():
    assert find_confidence_threshold(np.linspace(0.6, 1, 5), np.ones(5), np.ones(5), 0.95) > 1


def test_threshold_does_not_split_tied_probabilities():
    assert find_confidence_threshold(np.ones(100), np.arange(100) < 60, np.ones(100), 0.9) > 1
