"""Train the affordance network, and the paper's depth-only baseline, on geometric labels."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import binary_cross_entropy_with_logits

from foldline.affordance.network import DYNAMIC_GRASP_CHANNEL, AffordanceLogits, AffordanceNetwork
from foldline.affordance.side_view import CENTRE_OFFSET_INDEX
from foldline.core.gripper import GraspClass
from foldline.core.io.files import Arrays, read_arrays, select_rows
from foldline.learning.compute import to_tensor
from foldline.learning.registry import find_initial_bundle
from foldline.learning.training import ContinuedTrainSettings, TrainingCurve, TrainingRun, TrainSettings, train_network

DATA_FORMAT = "foldline.affordance-labels/3"
# The subdirectory of a bundle with the paper's network, which sees only depth and is trained on geometric labels.
DEPTH_ONLY = "depth_only"
_DEPTH_NOISE_M = 0.002
# The probabilities that an augmented view has missing depth, and no outline.
_HOLE_PROBABILITY = 0.3
_MISSING_OUTLINE_PROBABILITY = 0.2
# The largest vertical and horizontal translation of an augmented batch of labels.
_MAX_TRANSLATION_CELLS = 3
# When training continues from a bundle, the outline input and the heads have the most to learn.
_LEARNING_RATE_SCALES = {"outline_stem": 20.0, "intent_head": 20.0, "head": 5.0}


def read_labelled_views(paths: Iterable[Path]) -> Arrays:
    """Return the views of the label archives at `paths`. An absent "outline_m" is NaN, and an absent "intended" -1."""
    shards = []
    for path in paths:
        if shard := read_arrays(path, DATA_FORMAT):
            unknown_outline_m = np.full_like(shard["depth_m"], np.nan)
            shards.append({"outline_m": unknown_outline_m, "intended": np.full_like(shard["swept"], -1)} | shard)
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]} if shards else {}


def compute_precision_at_k(scores: np.ndarray, is_good: np.ndarray) -> float:
    """Return the fraction of the k highest `scores` whose label in `is_good` is true, for k true labels in total."""
    top_indices = np.argsort(-scores, kind="stable")[: int(is_good.sum())]
    return float(is_good[top_indices].mean()) if len(top_indices) else 0.0


def compute_label_precision(network: AffordanceNetwork, views: Arrays) -> float:
    """Return the precision at k of `network` against the static labels of all fabric cells in `views`."""
    is_fabric = np.isfinite(views["depth_m"])
    probabilities = network.predict_graspability(views)[..., CENTRE_OFFSET_INDEX]
    return compute_precision_at_k(probabilities[is_fabric], views["good"][is_fabric])


def compute_sweep_precision(network: AffordanceNetwork, views: Arrays) -> float:
    """Return the precision at k of `network` for a good grasp of the intended fabric, on the swept cells of `views`."""
    is_swept = views["swept"] >= 0
    probabilities = network.predict_success(views)[(*np.nonzero(is_swept), views["offset"][is_swept])]
    is_success = (views["swept"] == GraspClass.GOOD) & (views["intended"] != 0)
    return compute_precision_at_k(probabilities, is_success[is_swept])


def augment_views(views: Arrays, rng: np.random.Generator) -> Arrays:
    """Return `views` with depth noise, a depth offset per view, holes and some missing outlines, drawn from `rng`.

    The holes model the missing depth that dark or slanted fabric causes in a Kinect's frame.
    """
    depth_m = views["depth_m"]
    per_view_shape = (len(depth_m), 1, 1)
    smooth_noise = ndimage.uniform_filter(rng.random(depth_m.shape, np.float32), (1, 3, 3))
    hole_thresholds = rng.uniform(0.63, 0.75, per_view_shape)
    has_holes = rng.random(per_view_shape) <= _HOLE_PROBABILITY
    is_hole = has_holes & (smooth_noise > hole_thresholds)
    noise_scales = rng.random(per_view_shape)
    cell_noise = noise_scales * rng.standard_normal(depth_m.shape, np.float32)
    offsets = 2 * rng.normal(size=per_view_shape)
    has_no_outline = rng.random(per_view_shape) < _MISSING_OUTLINE_PROBABILITY
    return views | {
        "depth_m": np.where(is_hole, np.nan, depth_m + _DEPTH_NOISE_M * (cell_noise + offsets)),
        "outline_m": np.where(has_no_outline, np.nan, views["outline_m"]),
    }


def train_affordance(
    training: Arrays, validation: Arrays, settings: ContinuedTrainSettings, run: TrainingRun, bundle: Path
) -> TrainingCurve:
    """Train a network and its baseline on the views in `training`, save both to `bundle`, and return the curve.

    `validation` holds the views for the curve's metric, `settings` configures the optimiser, and `run` supplies the
    seed and the checkpoint file. If all labels are for the right arm, the network serves the left arm by mirroring.
    """
    run.seed_torch()
    is_mirrored = bool((training["arm"] == "right").all())
    network = AffordanceNetwork(is_mirrored, DYNAMIC_GRASP_CHANNEL, outline=True)
    baseline = AffordanceNetwork(is_mirrored, DYNAMIC_GRASP_CHANNEL)
    if (initial_bundle := find_initial_bundle(settings.start_from, "affordance")) is not None:
        network.copy_weights(AffordanceNetwork.load(initial_bundle))
        has_baseline = (initial_bundle / DEPTH_ONLY).is_dir()
        baseline.copy_weights(AffordanceNetwork.load(initial_bundle / DEPTH_ONLY if has_baseline else initial_bundle))
    curve = _train_on_labels(network, training, validation, settings, run)
    baseline_checkpoint_path = run.checkpoint_path.with_suffix(f".{DEPTH_ONLY}")
    baseline_run = replace(run, title="training the baseline", checkpoint_path=baseline_checkpoint_path)
    _train_on_labels(baseline, training, validation, settings, baseline_run)
    network.save(bundle, fine_tuned_on_grasps=0)
    baseline.save(bundle / DEPTH_ONLY, fine_tuned_on_grasps=0)
    return curve


def _train_on_labels(
    network: AffordanceNetwork, training: Arrays, validation: Arrays, settings: TrainSettings, run: TrainingRun
) -> TrainingCurve:
    def compute_batch_loss(rng: np.random.Generator) -> torch.Tensor:
        views = select_rows(training, rng.integers(len(training["good"]), size=settings.batch_size))
        views = augment_views(_translate_views(views, rng), rng)
        logits = network(views)
        is_fabric = to_tensor(np.isfinite(views["depth_m"]))
        targets = to_tensor(np.concatenate([views["good"][..., None], views["measures"] / 255], -1))
        static_loss = binary_cross_entropy_with_logits(logits.static[is_fabric], targets[is_fabric])
        return static_loss + _compute_dynamic_loss(logits, views, network.uses_outline)

    def compute_validation_metrics() -> dict[str, float]:
        return {"validation": compute_sweep_precision(network, validation)}

    return train_network(network, compute_batch_loss, compute_validation_metrics, settings, run, _LEARNING_RATE_SCALES)


def _translate_views(views: Arrays, rng: np.random.Generator) -> Arrays:
    shifts = rng.integers(-_MAX_TRANSLATION_CELLS, _MAX_TRANSLATION_CELLS + 1, 2)
    return {name: np.roll(values, shifts, (1, 2)) if values.ndim > 2 else values for name, values in views.items()}


def _compute_dynamic_loss(logits: AffordanceLogits, views: Arrays, includes_intent: bool) -> torch.Tensor:
    """Return the binary cross-entropy of `logits` at the swept cells of `views`, each at its own depth offset.

    With `includes_intent`, it includes whether each good grasp held the intended fabric.
    """
    is_swept = views["swept"] >= 0
    if not is_swept.any():
        return logits.classes.new_zeros(())
    indices = tuple(to_tensor(index).long() for index in (*np.nonzero(is_swept), views["offset"][is_swept]))
    grasp_classes = views["swept"][is_swept]
    one_hot_targets = to_tensor(np.eye(len(GraspClass))[grasp_classes])
    loss = len(GraspClass) * binary_cross_entropy_with_logits(logits.classes[indices], one_hot_targets)
    if not includes_intent:
        return loss
    is_intended = views["intended"][is_swept]
    weights = to_tensor((grasp_classes == GraspClass.GOOD) & (is_intended >= 0)).float()
    return loss + binary_cross_entropy_with_logits(logits.intent[indices], to_tensor(is_intended > 0).float(), weights)
