"""Classify a hand as open or grasping from its landmarks."""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from foldline.core.config import Settings, load_settings
from foldline.core.geometry.transforms import make_rotation, normalise_vectors
from foldline.core.seeds import make_rng
from foldline.descriptors.calibration import LogisticCalibrator
from foldline.teaching.hand_landmarks import INDEX_TIP, KNUCKLES, THUMB_TIP, compute_palm_length_px

# The synthetic hand, in palm lengths: the four fingers' knuckles and bone lengths, and the thumb's base.
_KNUCKLE_POSITIONS = np.array([(0.25, 0.97, 0), (0.02, 1.0, 0), (-0.18, 0.95, 0), (-0.36, 0.85, 0)])
_BONE_LENGTHS = np.outer((1.0, 1.1, 1.02, 0.8), (0.44, 0.26, 0.22))
_THUMB_BASE = np.array([0.22, 0.2, 0.05])
_SYNTHETIC_HAND_COUNT = 600
# The landmarks that the thumb can oppose: the index finger's two outer joints and tip, and the middle fingertip.
_OPPOSED_LANDMARKS = (6, 7, INDEX_TIP, 12)


class GraspClassifier(Settings):
    """This class is a logistic regression on the distances between a hand's landmarks."""

    format: Literal["foldline.recogniser/1"] = "foldline.recogniser/1"
    scale: LogisticCalibrator

    def predict_grasp_probabilities(self, hands: np.ndarray) -> np.ndarray:
        """Return the probability that each hand is grasping, given the n x 21 x 3 landmarks `hands`."""
        return self.scale.predict_probabilities(_compute_features(hands))[:, 1]

    def fit_weights(self, hands: np.ndarray, is_grasping: np.ndarray) -> GraspClassifier:
        """Return a new classifier that is fitted to predict the labels `is_grasping` from the landmarks `hands`.

        The fit is regularised towards the current weights.
        """
        calibrator = self.scale.fit_weights(_compute_features(hands), is_grasping.astype(int), np.ones(len(hands)))
        return GraspClassifier(scale=calibrator)


def load_grasp_classifier(path: Path | None) -> GraspClassifier:
    """Return the classifier in the file `path`, or the default one, trained on synthetic hands, if `path` is None."""
    return _train_default_classifier() if path is None else load_settings(GraspClassifier, path)


def sample_synthetic_hand(is_grasping: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the 21 x 3 noisy landmarks, in palm lengths, of a hand pose sampled with `rng`.

    If `is_grasping`, the thumb touches the flexed index finger. Otherwise the hand is open.
    """
    fingers = _sample_fingers(is_grasping, rng)
    if is_grasping:
        contact_point = fingers[0, rng.choice((1, 2, 3, 3, 3))]
        thumb_tip = contact_point + rng.uniform(0.05, 0.3) * normalise_vectors(rng.normal(size=3))
    else:
        thumb_tip = _THUMB_BASE + normalise_vectors((rng.uniform(0.5, 1.2), 0.7, rng.uniform(0, 0.6)))
    hand = np.vstack([np.zeros(3), np.linspace(_THUMB_BASE, thumb_tip, 4), *fingers]) + rng.normal(0, 0.04, (21, 3))
    hand = hand @ make_rotation("x", rng.uniform(-0.8, 0.8)) @ make_rotation("y", rng.uniform(-1.2, 1.2))
    # Hand trackers underestimate depth.
    return hand * (1, 1, rng.uniform(0.5, 1))


def _sample_fingers(is_grasping: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the joint positions from knuckle to tip, in palm lengths, with the shape 4 fingers x 4 joints x 3.

    The flexion angles are sampled with `rng`, from a higher range if `is_grasping`.
    """
    mean_flexion = rng.uniform(0, 1.3 if is_grasping else 0.5)
    index_flexion = rng.uniform(0.45, 1.3) if is_grasping else rng.uniform(0, 0.45)
    flexions = np.array([index_flexion, *rng.normal(mean_flexion, 0.1, 3)])
    angles_rad = np.cumsum(np.outer(flexions, (0.9, 1.1, 0.7)), axis=1)
    splay = 0.3 * _KNUCKLE_POSITIONS[:, :1] * np.cos(angles_rad)
    bones = _BONE_LENGTHS[..., None] * np.stack([splay, np.cos(angles_rad), np.sin(angles_rad)], -1)
    return _KNUCKLE_POSITIONS[:, None] + np.pad(bones.cumsum(1), ((0, 0), (1, 0), (0, 0)))


@cache
def _train_default_classifier() -> GraspClassifier:
    rng = make_rng("model hands")
    labels = np.arange(_SYNTHETIC_HAND_COUNT) % 2 == 0
    hands = np.array([sample_synthetic_hand(is_grasping, rng) for is_grasping in labels])
    return GraspClassifier(scale=LogisticCalibrator()).fit_weights(hands, labels)


def _compute_features(hands: np.ndarray) -> np.ndarray:
    """Return the n x 2 classes x features array for the n x 21 x 3 landmarks `hands`, with zeros for the open class."""

    def compute_distances_palms(origin: int, targets: tuple[int, ...]) -> np.ndarray:
        return np.linalg.norm(hands[:, targets] - hands[:, [origin]], axis=-1) / compute_palm_length_px(hands)[:, None]

    thumb_distances = compute_distances_palms(THUMB_TIP, _OPPOSED_LANDMARKS)
    finger_extensions = [compute_distances_palms(knuckle, (knuckle + 3,))[:, 0] for knuckle in KNUCKLES]
    bias = np.ones(len(hands))
    features = np.column_stack([bias, 3 * thumb_distances.min(1), 3 * thumb_distances[:, 2:], *finger_extensions])
    return np.stack([np.zeros_like(features), features], axis=1)
