"""Calibrate the probability that a cell of a hanging garment's side view lies on a keypoint.

On a hanging shirt the descriptors' own probabilities are too high, and the silhouette is further evidence.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
from scipy import ndimage
from scipy.special import expit

from foldline.core.io.files import check_format, read_json
from foldline.perception.grasp_candidates import GraspCandidates
from foldline.perception.reachable_cells import ArmView

FORMAT = "foldline.keypoint-confidence/1"
WEIGHTS_PATH = Path(__file__).with_suffix(".json")
# The weights for a keypoint that has none of its own, such as a taught one.
ANY_KEYPOINT = "any"
# A cell counts as a keypoint if its fabric is within this flat-pattern distance of it.
KEYPOINT_RADIUS_M = 0.06
# Cells below this closeness are not calibrated, and have the confidence 0.
MIN_CLOSENESS = 0.04
_LOG_OFFSET = 0.01
_SMOOTHING_CELLS = 7
_PEAK_WINDOW_CELLS = 15
_PROTRUSION_WINDOW_ROWS = 13
_MAX_PROTRUSION_CELLS = 4


def compute_keypoint_features(
    depth_m: np.ndarray,
    outline_m: np.ndarray,
    probabilities: Mapping[str, np.ndarray],
    closeness: np.ndarray,
    keypoint: str,
) -> np.ndarray:
    """Return the features of `keypoint` at each cell of the side view `depth_m`, as rows x columns x features.

    `outline_m`, the keypoint's `closeness` and each keypoint's `probabilities` are maps of the same cells.
    """
    is_fabric = np.isfinite(depth_m)
    closeness = np.nan_to_num(closeness)
    other_probabilities = [values for name, values in probabilities.items() if name != keypoint]
    fabric_fractions = ndimage.uniform_filter(is_fabric.astype(np.float32), _SMOOTHING_CELLS)
    peak_closeness = ndimage.maximum_filter(closeness, _PEAK_WINDOW_CELLS)
    features = [
        np.ones_like(closeness),
        _compute_logits(closeness),
        _compute_logits(probabilities[keypoint]),
        _compute_logits(np.max([np.zeros_like(closeness), *other_probabilities], axis=0)),
        _compute_logits(ndimage.uniform_filter(closeness, _SMOOTHING_CELLS) / fabric_fractions.clip(_LOG_OFFSET)),
        np.log((closeness + _LOG_OFFSET) / (peak_closeness + _LOG_OFFSET)),
        np.log(np.nan_to_num(outline_m) + _LOG_OFFSET),
        np.broadcast_to(_measure_protrusions(is_fabric)[:, None], closeness.shape),
    ]
    return np.stack(features, axis=-1)


def sample_keypoint_features(view: ArmView, candidates: GraspCandidates, keypoint: str) -> np.ndarray:
    """Return the features of `keypoint` at each cell of `view`, from the `candidates` of its observation."""
    sample_points = view.view.sample_points
    probabilities = {name: sample_points(values) for name, values in candidates.keypoint_probabilities.items()}
    closeness = sample_points(candidates.closeness[keypoint])
    return compute_keypoint_features(view.view.depth_m, view.outline_m, probabilities, closeness, keypoint)


def compute_grasp_confidences(
    view: ArmView, visible: GraspCandidates, side_candidates: GraspCandidates, keypoint: str
) -> np.ndarray:
    """Return the probability that each of `side_candidates` in `view` gives a good grasp of `keypoint`.

    `visible` has all candidates of the view's observation.
    """
    weights = _load_weights()
    rows, columns, _ = cast(np.ndarray, side_candidates.side_grasps).T
    features = sample_keypoint_features(view, visible, keypoint)[rows, columns]
    keypoint_probabilities = expit(features @ weights.get(keypoint, weights[ANY_KEYPOINT]))
    return keypoint_probabilities * (side_candidates.closeness[keypoint] >= MIN_CLOSENESS) * side_candidates.affordance


@cache
def _load_weights() -> dict[str, list[float]]:
    document = read_json(WEIGHTS_PATH)
    check_format(WEIGHTS_PATH, document["format"], FORMAT)
    return document["weights"]


def _compute_logits(probabilities: np.ndarray) -> np.ndarray:
    probabilities = np.nan_to_num(probabilities).clip(0, 1)
    return np.log((probabilities + _LOG_OFFSET) / (1 + _LOG_OFFSET - probabilities))


def _measure_protrusions(is_fabric: np.ndarray) -> np.ndarray:
    """Return how far each row of the mask `is_fabric` extends towards the arm beyond its neighbours, from -1 to 1."""
    extents = (is_fabric * np.arange(is_fabric.shape[1])).max(1).astype(float)
    has_fabric = is_fabric.any(1)
    extents[~has_fabric] = extents[has_fabric].min(initial=is_fabric.shape[1])
    protrusions = extents - ndimage.uniform_filter1d(extents, _PROTRUSION_WINDOW_ROWS)
    return (protrusions / _MAX_PROTRUSION_CELLS).clip(-1, 1)
