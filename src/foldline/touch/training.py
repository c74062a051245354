"""Train the touch classifiers on simulated grasps, and fine-tune them per gripper on a station's labelled grasps."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from foldline.core.errors import InputError
from foldline.core.gripper import SIDES, GraspClass, Side
from foldline.core.io.files import Arrays, select_rows
from foldline.core.seeds import make_rng
from foldline.learning.compute import to_tensor
from foldline.learning.registry import find_initial_bundle
from foldline.learning.training import ContinuedTrainSettings, TrainingCurve, TrainingRun, TrainSettings, train_network
from foldline.touch.classifier import LAYER_CLASS_COUNT, SIMULATION, TouchClassifier, TouchNet

DATA_FORMAT = "foldline.touches/2"
_HELD_OUT_FRACTION = 0.25
_REFERENCE_THICKNESS_M = 0.0005
_MIN_GRASPS_PER_CLASS = 3
# The weight of the grasp loss where layer counts are labelled too.
_GRASP_LOSS_WEIGHT = 0.2


def train_touch_classifier(
    training: Arrays, validation: Arrays, settings: ContinuedTrainSettings, run: TrainingRun, bundle: Path
) -> TrainingCurve:
    """Train a classifier on the simulated grasps in `training`, save it to `bundle`, and return the training curve.

    `validation` holds the grasps for the curve's accuracy, `settings` configures the optimiser, and `run` supplies the
    seed and the checkpoint file. The two simulated sensors behave alike, so both grippers get the same weights.
    """
    run.seed_torch()
    initial_bundle = find_initial_bundle(settings.start_from, "touch")
    network = TouchNet() if initial_bundle is None else TouchClassifier.load(initial_bundle)["right"]
    curve = _fit_network(network, training, validation, settings, run)
    networks = nn.ModuleDict({side: deepcopy(network) for side in SIDES})
    TouchClassifier(networks, dict.fromkeys(SIDES, SIMULATION)).save(bundle)
    return curve


def finetune_touch_classifier(
    initial_bundle: Path, grasps: Arrays, station_name: str, settings: TrainSettings, run: TrainingRun, bundle: Path
) -> dict[str, Any]:
    """Fine-tune the classifier in `initial_bundle` on the labelled `grasps`, and save it to `bundle`.

    `station_name` is recorded as the source of the data. `settings` configures the optimiser, and `run` supplies the
    seed and the checkpoint file. Return a report of the held-out garments and each gripper's metrics on them.
    """
    classifier = TouchClassifier.load(initial_bundle)
    garments = np.unique(grasps["garment"])
    held_out_count = max(round(_HELD_OUT_FRACTION * len(garments)), 1)
    held_out_garments = make_rng(run.seed, "shirts").permutation(garments)[:held_out_count]
    is_held_out = np.isin(grasps["garment"], held_out_garments)
    report: dict[str, Any] = {"held_out_garments": sorted(held_out_garments.tolist())}
    for side in SIDES:
        is_on_side = grasps["arm"] == side
        training = select_rows(grasps, is_on_side & ~is_held_out)
        validation = select_rows(grasps, is_on_side & is_held_out)
        _check_label_counts(side, training, validation)
        network = classifier[side]
        initial_accuracy = _compute_accuracy(network, validation)
        side_run = replace(run, checkpoint_path=run.checkpoint_path.with_suffix(f".{side}"))
        _fit_network(network, training, validation, settings, side_run)
        classifier.trained_on[side] = f"station {station_name}"
        report[side] = {
            "learned_from": len(training["grasp"]),
            "held_out": len(validation["grasp"]),
            "accuracy_before": initial_accuracy,
            "accuracy": _compute_accuracy(network, validation),
            "confusion": compute_confusion_matrix(validation["grasp"], network.classify_grasps(validation["touch_mm"])),
        }
    classifier.save(bundle)
    return report


def compute_confusion_matrix(labels: np.ndarray, predictions: np.ndarray) -> list[list[int]]:
    """Return the confusion matrix of grasp classes, with `labels` as rows and `predictions` as columns."""
    class_count = len(GraspClass)
    counts = np.bincount(labels * class_count + predictions, minlength=class_count**2)
    return counts.reshape(class_count, class_count).tolist()


def _check_label_counts(side: Side, training: Arrays, validation: Arrays) -> None:
    class_counts = np.bincount(training["grasp"], minlength=len(GraspClass))
    validation_count = len(validation["grasp"])
    if class_counts.min() < _MIN_GRASPS_PER_CLASS or validation_count == 0:
        raise InputError(
            f"The {side} gripper has {class_counts.tolist()} labelled grasps of the three classes to learn from, and "
            f"{validation_count} on held-out shirts. Collect and label more, on more shirts."
        )


def _fit_network(
    network: TouchNet, training: Arrays, validation: Arrays, settings: TrainSettings, run: TrainingRun
) -> TrainingCurve:
    def compute_batch_loss(rng: np.random.Generator) -> torch.Tensor:
        indices = rng.integers(len(training["grasp"]), size=settings.batch_size)
        flip_axes = [axis for axis in (-1, -2) if rng.random() < 0.5]
        grasp_logits, layer_logits, log_thickness = network(to_tensor(training["touch_mm"][indices]).flip(flip_axes))
        grasp_loss = nn.functional.cross_entropy(grasp_logits, to_tensor(training["grasp"][indices]).long())
        # Only simulated grasps have ground-truth layer counts and thicknesses.
        if "layers" not in training:
            return grasp_loss
        layer_counts = to_tensor(training["layers"][indices]).long().clamp_max(LAYER_CLASS_COUNT - 1).flip(flip_axes)
        target_log_thickness = to_tensor(np.log(training["thickness_m"][indices] / _REFERENCE_THICKNESS_M))
        thickness_loss = (log_thickness - target_log_thickness).abs().mean()
        return (
            _GRASP_LOSS_WEIGHT * grasp_loss + nn.functional.cross_entropy(layer_logits, layer_counts) + thickness_loss
        )

    def compute_validation_metrics() -> dict[str, float]:
        return {"validation": _compute_accuracy(network, validation)}

    return train_network(network, compute_batch_loss, compute_validation_metrics, settings, run)


def _compute_accuracy(network: TouchNet, grasps: Arrays) -> float:
    return float((network.classify_grasps(grasps["touch_mm"]) == grasps["grasp"]).mean())
