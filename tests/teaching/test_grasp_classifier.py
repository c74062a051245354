"""Test training and evaluating the grasp classifier."""

import numpy as np
import pytest

from foldline import api
from foldline.core.errors import BatchError
from foldline.core.seeds import make_rng
from foldline.teaching.grasp_classifier import load_grasp_classifier, sample_synthetic_hand


def test_refitted_classifier_learns_inverted_labels():
    rng = make_rng("retraining")
    labels = np.arange(200) % 2 == 0
    hands = np.array([sample_synthetic_hand(is_grasping, rng) for is_grasping in labels])
    inverted_classifier = load_grasp_classifier(None).fit_weights(hands[:100], ~labels[:100])
    assert ((inverted_classifier.predict_grasp_probabilities(hands[100:]) < 0.5) == labels[100:]).mean() > 0.9


def test_default_classifier_separates_real_open_and_grasping_hands(real_data):
    result = api.train_recogniser(real_data / "hands/open_asl5", real_data / "hands/pinch_asl9")
    assert result["hands"] > 30
    assert result["default_accuracy"] >= 0.9


def test_train_recogniser_continues_after_unreadable_files(real_data, tmp_path):
    for name in ("open_asl5", "pinch_asl9"):
        (tmp_path / name).mkdir()
        for path in sorted((real_data / "hands" / name).iterdir())[:3]:
            (tmp_path / name / path.name).write_bytes(path.read_bytes())
    expected = api.train_recogniser(tmp_path / "open_asl5", tmp_path / "pinch_asl9")
    for name in ("open_asl5/bad.jpg", "pinch_asl9/bad.mp4"):
        (tmp_path / name).write_text("not an image")
    with pytest.raises(BatchError, match=r"bad\.jpg.*\n.*bad\.mp4") as raised:
        api.train_recogniser(tmp_path / "open_asl5", tmp_path / "pinch_asl9")
    assert raised.value.results == expected
