"""Measure how often the language model picks the named part, on labelled photos of flat tops."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foldline.core.errors import InputError
from foldline.core.io.photos import read_photo
from foldline.core.io.point_queries import PointQuery
from foldline.core.progress import show_progress
from foldline.descriptors.predictor import load_cached_descriptor_model
from foldline.evaluation.metrics.trials import compute_rate
from foldline.language.parser import InstructionRejectedError, parse_instructions
from foldline.language.predictor import load_shared_fold_predictor
from foldline.policies.tabletop.offline_inference import OfflinePredictor

# For each instruction, the region that is to be picked, and on which sides. -1 is the left.
_EXPECTED_PICKS = {
    "fold the left sleeve in": ("sleeve", (-1,)),
    "fold the right sleeve in": ("sleeve", (1,)),
    "fold it in half, bottom to top": ("bottom", (-1, 1)),
    "bring the shoulders down to the hem": ("shoulder", (-1, 1)),
}
# The largest distance from a pick to its label, as a fraction of the extent of a photo's labels.
_MAX_DISTANCE_FRACTION = 0.15


def compute_photo_pick_metrics(labels: Sequence[PointQuery], bundles: dict[str, Path]) -> dict[str, Any]:
    """Return the rates at which the models in `bundles` pick the instructed part, in the photos of `labels`.

    A part is scored on each side on which it has a label. A rejection or an idle gripper counts as a miss.
    """
    language_model = load_shared_fold_predictor(bundles["language"])
    descriptors = load_cached_descriptor_model(bundles["descriptors"])
    hits_by_region: dict[str, list[bool]] = {region: [] for region, _ in _EXPECTED_PICKS.values()}
    paths = list(dict.fromkeys(label.image for label in labels))
    for path in show_progress(paths, "photos", len(paths)):
        image = read_photo(path)
        image_labels = [label for label in labels if label.image == path]
        try:
            planner = OfflinePredictor([image], None, descriptors, language_model)
        except InputError:
            planner = None
        for instruction, (region, sides) in _EXPECTED_PICKS.items():
            hits_by_region[region] += _score_picks(image_labels, region, sides, _predict_picks_px(planner, instruction))
    all_hits = [hit for hits in hits_by_region.values() for hit in hits]
    region_metrics = {f"picks_on_{region}": float(np.mean(hits)) for region, hits in hits_by_region.items() if hits}
    return compute_rate("picks_on_part", all_hits) | region_metrics | {"photos": len(paths), "picks": len(all_hits)}


def _predict_picks_px(planner: OfflinePredictor | None, instruction: str) -> np.ndarray:
    try:
        picks_px = planner.predict_steps(parse_instructions([instruction]))[0].action_px[0] if planner else []
    except InstructionRejectedError:
        picks_px = []
    return np.reshape(picks_px, (-1, 2))


def _score_picks(labels: Sequence[PointQuery], region: str, sides: Sequence[int], picks_px: np.ndarray) -> list[bool]:
    """Return whether `picks_px` hit `region` on each of `sides` (-1 is left) on which `labels` mark that region.

    A pick hits only its nearest label, and only within 15% of the labels' extent.
    """
    labels_px = np.array([label.pixel for label in labels])
    regions = np.array([label.region for label in labels])
    collar_px = labels_px[regions == "collar"]
    hem_px = labels_px[regions == "bottom"]
    # Without a collar and a hem, the top is taken to be upright.
    up = collar_px.mean(0) - hem_px.mean(0) if len(collar_px) and len(hem_px) > 1 else np.array([0, -1])
    centre_px = collar_px.mean(0) if len(collar_px) else labels_px.mean(0)
    label_sides = np.sign((labels_px - centre_px) @ (-up[1], up[0]))
    distances_px = np.linalg.norm(picks_px[:, None] - labels_px, axis=-1)
    max_distance_px = _MAX_DISTANCE_FRACTION * np.ptp(labels_px, axis=0).max()
    picked_labels = distances_px.argmin(1)[distances_px.min(1) <= max_distance_px]
    part_masks = [(regions == region) & (label_sides == side) for side in sides]
    return [bool(mask[picked_labels].any()) for mask in part_masks if mask.any()]
