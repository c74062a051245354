"""Compute metrics of the language model's picks and places against unseen demonstrations, as in the BiFold paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldline.core.errors import InputError
from foldline.core.geometry.camera import Homography
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import Split, make_rng
from foldline.descriptors.predictor import load_cached_descriptor_model
from foldline.evaluation.timing import measure_median_duration_s
from foldline.language.crop import GarmentCrop
from foldline.language.episodes import CONTEXT_FRAME_COUNT, Episode
from foldline.language.folds import FOLDS, IDLE_ACTION, Fold
from foldline.language.heatmaps import SCORING_SIZE_PX, upsample_heatmaps
from foldline.language.parser import InstructionRejectedError, parse_instructions
from foldline.language.predictor import (
    CONTEXT_MODES,
    EncodedFrame,
    FoldPrediction,
    FoldPredictor,
    get_variant_directory,
    load_shared_fold_predictor,
)
from foldline.perception.garment_pose import GarmentPose, estimate_garment_pose
from foldline.trials.language_task import sample_valid_instruction

_THRESHOLDS_PX = (5, 10, 20, 50)
# The suffix of each variant's metrics. The oracle's score is the bound that the demonstrator's imprecision sets.
_METRIC_SUFFIXES = {
    "keyframes": "",
    "consecutive": "_consecutive",
    "none": "_no_context",
    "shuffled": "_shuffled_text",
    "oracle": "_true_aim",
}
# Each of the two grippers has a pick point and a place point.
_POINTS_PER_ACTION = 4


@dataclass(frozen=True)
class InstructedEpisode:
    """This record holds an episode's path, and for each action its instruction and a shuffled one as a control."""

    path: Path
    instructions: list[str]
    shuffled_instructions: list[str]


def sample_episode_instructions(paths: Sequence[Path], split: Split) -> list[InstructedEpisode]:
    """Return the episodes in `paths`, with instructions from the templates of `split`."""
    instructions_by_episode = []
    for path in paths:
        episode = Episode.load(path)
        rng = make_rng(split, "wordings", path.stem)
        instructions_by_episode.append(
            [
                sample_valid_instruction(FOLDS[fold_index], episode.garment_type, split, rng)
                for fold_index in episode.folds
            ]
        )
    all_instructions = [text for instructions in instructions_by_episode for text in instructions]
    shuffled = iter(make_rng(split, "shuffle").permutation(all_instructions).tolist())
    return [
        InstructedEpisode(path, instructions, [next(shuffled) for _ in instructions])
        for path, instructions in zip(paths, instructions_by_episode, strict=True)
    ]


def compute_heatmap_metrics(episodes: Sequence[InstructedEpisode], bundles: dict[str, Path]) -> dict[str, Any]:
    """Return the average precision and heatmap quantile of each language model variant in `bundles`, on `episodes`."""
    jobs = [partial(_score_episode, episode, bundles) for episode in episodes]
    points = pd.DataFrame([row for rows in run_in_parallel(jobs, "scoring heatmaps") for row in rows])
    metrics: dict[str, Any] = {}
    for variant, suffix in _METRIC_SUFFIXES.items():
        variant_points = points[points.variant == variant]
        working_points = variant_points[variant_points.working]
        for infix, rows in (("", variant_points), ("_working", working_points)):
            for threshold_px in _THRESHOLDS_PX:
                metrics[f"ap{threshold_px}{infix}{suffix}"] = float((rows.error_px < threshold_px).mean())
        if variant != "oracle":
            metrics[f"quantile{suffix}"] = float(working_points["quantile"].mean())
    main_points = points[points.variant == "keyframes"]
    for family, rows in main_points.groupby("family"):
        metrics[f"ap10_{family}"] = float((rows.error_px < 10).mean())
    metrics |= {name: float(main_points[name].mean()) for name in ("understood", "kind_accuracy")}
    return metrics | {"episodes": len(episodes), "actions": len(main_points) // _POINTS_PER_ACTION}


def compute_action_errors_px(action: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """Return the distance from each point of `action` to the nearest of its `ground_truth` points, in scoring pixels.

    Both inputs are in crop coordinates. A gripper that is correctly idle has the error 0, and one that is wrongly idle
    or active has an infinite error.
    """
    distances = np.linalg.norm(action[..., None, :] - ground_truth, axis=-1)
    min_distances = np.nan_to_num(distances, nan=np.inf).min(-1)
    is_correctly_idle = np.isnan(action[..., 0]) & np.isnan(ground_truth[..., 0, 0])
    return np.where(is_correctly_idle, 0, min_distances * SCORING_SIZE_PX)


def compute_heatmap_quantiles(heatmaps: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """Return, for each of `heatmaps`, the fraction of its pixels that do not exceed its value at `ground_truth`.

    `ground_truth` holds one point for each heatmap, in crop coordinates.
    """
    side_px = heatmaps.shape[-1]
    x, y = np.clip(np.nan_to_num(ground_truth.reshape(-1, 2)) * side_px, 0, side_px - 1).astype(int).T
    return (heatmaps <= heatmaps[np.arange(len(heatmaps)), y, x][:, None, None]).mean((1, 2))


def encode_episode_frames(
    episode: Episode, crop: GarmentCrop, model: FoldPredictor, count: int | None = None
) -> list[EncodedFrame]:
    """Return the first `count` images of `episode`, cropped to `crop` and encoded by `model`.

    If `count` is None, every image is encoded.
    """
    table_from_pixels = Homography(episode.table_from_pixels)
    return [
        model.encode_frame(crop.crop_image(image, table_from_pixels, model.image_px))
        for image in episode.pictures[:count]
    ]


def measure_action_time_s(model: FoldPredictor, episode: Episode, crop: GarmentCrop) -> float:
    """Return the median time that `model` takes to predict an action from an instruction and three context frames.

    The time includes cropping the first image of `episode` to `crop` and encoding it.
    """
    context = encode_episode_frames(episode, crop, model, 1) * CONTEXT_FRAME_COUNT

    def predict_action() -> None:
        model.predict_action(
            "fold it in half, bottom to top", encode_episode_frames(episode, crop, model, 1)[0], context
        )

    return measure_median_duration_s(predict_action, 7)


def _score_episode(instructed: InstructedEpisode, bundles: dict[str, Path]) -> list[dict[str, Any]]:
    """Return a row of scores for each pick and place point of the episode `instructed`, for each model variant.

    The models in `bundles` estimate the crop, so the scores include its error.
    """
    episode = Episode.load(instructed.path)
    models = {
        context: load_shared_fold_predictor(get_variant_directory(bundles["language"], context))
        for context in CONTEXT_MODES
    }
    detection = _detect_garment(episode, bundles["descriptors"], models["keyframes"])
    frames = {}
    if detection is not None:
        frames = {context: encode_episode_frames(episode, detection.crop, models[context]) for context in CONTEXT_MODES}

    def predict_action(variant: str, step_index: int) -> FoldPrediction:
        context: Any = "keyframes" if variant == "shuffled" else variant
        instructions = instructed.shuffled_instructions if variant == "shuffled" else instructed.instructions
        context_frames = [frames[context][index] for index in episode.get_context_indices(step_index, context)]
        return models[context].predict_action(instructions[step_index], frames[context][step_index], context_frames)

    def score_action(variant: str, step_index: int) -> tuple[np.ndarray, np.ndarray]:
        if detection is None:
            return np.full(IDLE_ACTION.shape[:2], np.inf), np.zeros(_POINTS_PER_ACTION)
        crop_from_table = detection.crop.plane_from_crop.inverse
        ground_truth = crop_from_table(episode.points_m[step_index])
        if variant == "oracle":
            action = crop_from_table(episode.aims_m[step_index, episode.folds[step_index]])
            return compute_action_errors_px(action, ground_truth), np.zeros(_POINTS_PER_ACTION)
        prediction = predict_action(variant, step_index)
        heatmaps = upsample_heatmaps(prediction.output.heatmap_logits[0, 0].cpu().numpy())
        return compute_action_errors_px(prediction.action, ground_truth), compute_heatmap_quantiles(
            heatmaps, ground_truth[:, :, 0]
        )

    rows = []
    for step_index, fold_index in enumerate(episode.folds):
        step_columns = {
            "family": FOLDS[fold_index].family,
            "kind_accuracy": detection is not None and detection.garment_type == episode.garment_type,
            "understood": _is_parsed_as(instructed.instructions[step_index], FOLDS[fold_index]),
        }
        is_working = np.isfinite(episode.points_m[step_index, :, :, 0, 0]).ravel()
        for variant in _METRIC_SUFFIXES:
            point_errors_px, point_quantiles = score_action(variant, step_index)
            for working, error_px, quantile in zip(is_working, point_errors_px.ravel(), point_quantiles, strict=True):
                point_columns = {"variant": variant, "working": working, "error_px": error_px, "quantile": quantile}
                rows.append(point_columns | step_columns)
    return rows


def _detect_garment(episode: Episode, descriptor_bundle: Path, model: FoldPredictor) -> GarmentPose | None:
    table_from_pixels = Homography(episode.table_from_pixels)
    try:
        return estimate_garment_pose(
            episode.pictures[0], table_from_pixels, load_cached_descriptor_model(descriptor_bundle), model
        )
    except InputError:
        return None


def _is_parsed_as(instruction: str, fold: Fold) -> bool:
    try:
        return [step.meaning for step in parse_instructions([instruction])] == [fold]
    except InstructionRejectedError:
        return False
