"""Draw the BiFold paper's analysis figures: predicted actions, image features and word attention maps."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure

from foldline.core.geometry.camera import Homography
from foldline.core.geometry.crops import find_mask_pixels
from foldline.descriptors.visualisation import compute_pca_colours
from foldline.evaluation.metrics.language import (
    InstructedEpisode,
    compute_heatmap_metrics,
    encode_episode_frames,
    measure_action_time_s,
    sample_episode_instructions,
)
from foldline.language.crop import GarmentCrop
from foldline.language.episodes import Episode
from foldline.language.folds import FOLDS
from foldline.language.heatmaps import SCORING_SIZE_PX, upsample_heatmaps
from foldline.language.instruction_templates import make_canonical_instruction
from foldline.language.predictor import EncodedFrame, FoldPrediction, FoldPredictor, load_shared_fold_predictor

_ACTION_EPISODE_COUNT = 4
_FEATURE_EPISODE_COUNT = 2
_ATTENTION_FRAME_COUNT = 4
_ATTENTION_WORD_COUNT = 3
_MAX_ROWS_PER_BLOCK = 4
_ACTION_TILE_INCHES = 2.6
_TILE_INCHES = 1.7
_STOP_WORDS = ("the", "to", "edge")
_PICK_AND_PLACE_COLOURS = ((255, 0, 0), (0, 110, 255))
# A title and an image.
Tile = tuple[str, np.ndarray]


def evaluate_language_episodes(
    paths: Sequence[Path], bundles: dict[str, Path], output_directory: Path
) -> dict[str, Any]:
    """Return the metrics of `bundles` on the test episodes in `paths`, and draw the figures into `output_directory`."""
    episodes = sample_episode_instructions(paths, "test")
    model = load_shared_fold_predictor(bundles["language"])
    _draw_figures(episodes, model, output_directory)
    first_episode = Episode.load(paths[0])
    metrics = compute_heatmap_metrics(episodes, bundles)
    return metrics | {"action_s": measure_action_time_s(model, first_episode, _get_ground_truth_crop(first_episode))}


def _get_ground_truth_crop(episode: Episode) -> GarmentCrop:
    garment_m = Homography(episode.table_from_pixels)(find_mask_pixels(episode.masks[0]))
    return GarmentCrop.from_points(garment_m, episode.heading_rad)


def _draw_figures(episodes: Sequence[InstructedEpisode], model: FoldPredictor, output_directory: Path) -> None:
    action_rows = []
    feature_rows = []
    attention_rows = []
    for episode_index, instructed in enumerate(episodes[:_ACTION_EPISODE_COUNT]):
        episode = Episode.load(instructed.path)
        crop = _get_ground_truth_crop(episode)
        frames = encode_episode_frames(episode, crop, model, len(episode.folds))
        action_row = []
        for index, instruction in enumerate(instructed.instructions):
            prediction = model.predict_action(instruction, frames[index], frames[:index][::-1])
            ground_truth = crop.plane_from_crop.inverse(episode.points_m[index, :, :, 0])
            action_row.append((instruction, _draw_action(frames[index].image, prediction, ground_truth)))
        action_rows.append(action_row)
        if episode_index < _FEATURE_EPISODE_COUNT:
            feature_rows += _draw_features(model, frames)
            last_prompt = make_canonical_instruction(FOLDS[episode.folds[-1]])
            attention_rows += _draw_attention(model, last_prompt, frames[::-1][:_ATTENTION_FRAME_COUNT])
    output_directory.mkdir(parents=True, exist_ok=True)
    _arrange_tiles(action_rows, _ACTION_TILE_INCHES).savefig(output_directory / "actions.png")
    _arrange_tiles(feature_rows, _TILE_INCHES).savefig(output_directory / "features.png")
    _arrange_tiles(attention_rows, _TILE_INCHES).savefig(output_directory / "attention.png")


def _draw_action(image: np.ndarray, prediction: FoldPrediction, ground_truth: np.ndarray) -> np.ndarray:
    image = cv2.resize(image, (SCORING_SIZE_PX, SCORING_SIZE_PX)).astype(float)
    logits = upsample_heatmaps(prediction.output.heatmap_logits[0, 0].cpu().numpy())
    for index in np.flatnonzero(np.isfinite(prediction.action[..., 0]).ravel()):
        opacity = np.exp(logits[index] - logits[index].max())[..., None]
        image += opacity * (_PICK_AND_PLACE_COLOURS[index % 2] - image)
    image = image.astype(np.uint8)
    for action, colour in ((ground_truth, (255, 255, 255)), (prediction.action, (255, 255, 0))):
        for pick_and_place in action[np.isfinite(action[:, 0, 0])]:
            pick_px, place_px = (pick_and_place * SCORING_SIZE_PX).astype(int).tolist()
            cv2.arrowedLine(image, pick_px, place_px, colour, 1, cv2.LINE_AA, tipLength=0.05)
    return image


def _draw_features(model: FoldPredictor, frames: Sequence[EncodedFrame]) -> list[list[Tile]]:
    network = model.network
    images = np.array([frame.image for frame in frames])
    fused = [
        model.predict_action("fold it", frame, frames[:index][::-1]).output.patches
        for index, frame in enumerate(frames)
    ]
    tokens_by_stage = {
        "pretrained": network.backbone.encode_images(
            images, network.towers.frozen_layers + network.towers.adapted_layers
        ),
        "with LoRA": torch.cat([frame.tokens for frame in frames]),
        "fused": torch.cat(fused),
    }
    rows = [[(f"keyframe {index}", image) for index, image in enumerate(images, 1)]]
    for stage, tokens in tokens_by_stage.items():
        rows.append([(stage, tile) for tile in np.split(_colour_tokens(tokens), len(frames))])
    return rows


def _colour_tokens(tokens: torch.Tensor) -> np.ndarray:
    """Return an RGB image of the principal components of the foreground patches in `tokens`.

    The shape of `tokens` is frames x patches x channels, and the image stacks the frames vertically.
    """
    side = math.isqrt(tokens.shape[1])
    features = torch.nn.functional.layer_norm(tokens.float(), tokens.shape[-1:]).cpu().numpy()
    features = features.reshape(-1, side, features.shape[-1])
    is_foreground = compute_pca_colours(features, np.ones(features.shape[:2], bool))[..., 0] >= 128
    # The sign of a component is arbitrary, and the border is background.
    if is_foreground[:, (0, -1)].mean() > 0.5:
        is_foreground = ~is_foreground
    return np.where(is_foreground[..., None], compute_pca_colours(features, is_foreground), 0)


def _compute_word_attention(
    model: FoldPredictor, text: str, frames: Sequence[EncodedFrame]
) -> dict[str, list[np.ndarray]]:
    """Return the attention of `model` from each token of `text` to each of `frames`, keyed by the token's text.

    `frames` are ordered latest first. The weights are averaged over layers and heads, and are per unpooled patch.
    """
    layer_weights = model.predict_action(text, frames[0], frames[1:]).output.attention
    weights = torch.stack(layer_weights).float().mean((0, 1, 2)).cpu().numpy()
    tokens = model.network.backbone.tokenise_text(text).tokens
    full_side = math.isqrt(frames[0].tokens.shape[1])
    sides = [full_side] + [full_side // model.network.fusion.keyframe_pooling] * (len(frames) - 1)
    maps = {}
    for token, row in zip(tokens[:-1], weights[-len(tokens) :], strict=False):
        # Each frame has one summary token before its patches.
        parts = np.split(row, np.cumsum([1 + side**2 for side in sides]))
        maps[token.lstrip("\u2581")] = [
            part[1:].reshape(side, side) * (side / full_side) ** 2 for part, side in zip(parts, sides, strict=False)
        ]
    return maps


def _draw_attention(model: FoldPredictor, text: str, frames: Sequence[EncodedFrame]) -> list[list[Tile]]:
    maps = _compute_word_attention(model, text, frames)
    words = [word for word in maps if word not in _STOP_WORDS]
    rows = []
    for word in words[:_ATTENTION_WORD_COUNT]:
        row = []
        for age, (frame, weights) in enumerate(zip(frames, maps[word], strict=True)):
            heatmap = cv2.resize(weights / weights.max(), frame.image.shape[:2], interpolation=cv2.INTER_LINEAR)
            colours = cv2.applyColorMap((255 * heatmap).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
            title = f"'{word}', {age} back" if age else f"'{word}', now"
            row.append((title, (0.4 * frame.image + 0.6 * colours).astype(np.uint8)))
        rows.append(row[::-1])
    return rows


def _arrange_tiles(rows: list[list[Tile]], tile_inches: float) -> Figure:
    """Return a figure that shows the titled images in `rows`, each `tile_inches` wide.

    More than four rows are split into two blocks, side by side.
    """
    block_width = max(map(len, rows))
    block_count = 1 if len(rows) <= _MAX_ROWS_PER_BLOCK else 2
    row_count = math.ceil(len(rows) / block_count)
    column_count = block_width * block_count
    figure = Figure((tile_inches * column_count, 1.14 * tile_inches * row_count), layout="constrained")
    grid = figure.add_gridspec(row_count, column_count)
    for index, row in enumerate(rows):
        block_index, row_index = divmod(index, row_count)
        for column_index, (title, image) in enumerate(row):
            axes = figure.add_subplot(grid[row_index, block_index * block_width + column_index])
            axes.imshow(image, interpolation="nearest")
            axes.set_title(textwrap.fill(title, 40), fontsize=8)
            axes.set_axis_off()
    return figure
