"""Convert episodes to training examples: cropped, augmented, and encoded once by the frozen layers."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from foldline.core.geometry.camera import Homography
from foldline.core.geometry.crops import find_mask_pixels
from foldline.core.io.files import check_format, write_atomically
from foldline.language.augmentation import ImageAugmentation
from foldline.language.crop import GarmentCrop, warp_to_square
from foldline.language.encoders import EncoderSettings, load_backbone
from foldline.language.episodes import CONTEXT_FRAME_COUNT, Episode
from foldline.language.folds import FOLDS, get_mirrored_gripper_order
from foldline.language.network import CELLS_PER_PATCH

FORMAT = "foldline.language-examples/1"
Examples = dict[str, torch.Tensor]
_CONTEXT_COLUMNS = ("keyframes", "consecutive")
# These columns hold indices into the image columns, or -1 for padding.
_IMAGE_INDEX_COLUMNS = ("picture", *_CONTEXT_COLUMNS)
_PATCH_SIZE_PX = 16
_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
_MIRRORED_FOLD_INDICES = [FOLDS.index(fold.mirrored) for fold in FOLDS]


def downsample_images(images: np.ndarray) -> np.ndarray:
    """Return a batch of `images` at half their width and height."""
    return np.array([cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for image in images])


def make_examples(
    episode_path: Path, settings: EncoderSettings, copy_count: int, rng: np.random.Generator, output_path: Path
) -> None:
    """Write `copy_count` augmented copies of the episode at `episode_path` to `output_path`, alternately mirrored.

    `rng` samples the crops and augmentations, and `settings` selects the frozen layers that encode the images. One
    additional image, at a random heading, trains only the mask and the garment type.
    """
    episode = Episode.load(episode_path)
    backbone = load_backbone(settings.name, settings.revision)
    side_px = backbone.image_px
    grid_size = side_px // _PATCH_SIZE_PX * CELLS_PER_PATCH
    table_from_pixels = Homography(episode.table_from_pixels)
    garment_points_m = table_from_pixels(find_mask_pixels(episode.masks[0]))
    keyframe_count = len(episode.aims_m)
    is_mirrored = bool(rng.integers(2))
    images: list[np.ndarray] = []
    masks = []
    rows = []
    for copy_index in range(copy_count + 1):
        is_upright = copy_index < copy_count
        is_mirrored = not is_mirrored
        image_offset = len(images)
        heading_rad = episode.heading_rad + rng.normal(0, 0.07) if is_upright else rng.uniform(0, 2 * np.pi)
        corners = _sample_crop_corners(is_mirrored, rng)
        table_from_square = GarmentCrop.from_points(garment_points_m, heading_rad).plane_from_crop
        augmentation = ImageAugmentation(side_px, rng)
        for index in range(len(episode.pictures) if is_upright else 1):
            # The crop drifts between keyframes, because a garment slides as it is folded.
            drift = rng.normal(0, 0.012, 2)
            if 0 < index < keyframe_count:
                corners = corners + drift
            crop_from_table = Homography(cv2.findHomography(_UNIT_SQUARE, table_from_square(corners))[0]).inverse
            pixels_from_crop = Homography(table_from_pixels.inverse.matrix @ crop_from_table.inverse.matrix)
            mask = warp_to_square(255 * episode.masks[index].astype(np.uint8), pixels_from_crop, side_px)
            image = warp_to_square(episode.pictures[index], pixels_from_crop, side_px)
            images.append(augmentation(image, mask, rng))
            masks.append(cv2.resize(mask, (grid_size, grid_size), interpolation=cv2.INTER_AREA))
            if index < keyframe_count:
                rows.append(_make_label_row(episode, index, image_offset, crop_from_table, is_mirrored, is_upright))
    arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    arrays |= {"pixels": downsample_images(np.array(images)), "masks": np.array(masks)}
    tensors = {name: torch.from_numpy(values) for name, values in arrays.items()}
    tensors["tokens"] = backbone.encode_images(np.array(images), settings.frozen_layers).bfloat16().cpu().contiguous()
    with write_atomically(output_path) as temporary_path:
        save_file(tensors, temporary_path, {"format": FORMAT})


def read_examples(paths: Sequence[Path]) -> Examples:
    """Return the examples in the files at `paths`, concatenated, with their image indices offset accordingly."""
    shards = []
    image_offset = 0
    for path in paths:
        with safe_open(path, "pt") as file:
            check_format(path, file.metadata().get("format"), FORMAT)
        shard = load_file(path)
        for name in _IMAGE_INDEX_COLUMNS:
            shard[name] = torch.where(shard[name] < 0, -1, shard[name] + image_offset)
        shards.append(shard)
        image_offset += len(shard["tokens"])
    return {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}


def _sample_crop_corners(is_mirrored: bool, rng: np.random.Generator) -> np.ndarray:
    """Return the corners of the unit square after a scaling, translation and perspective distortion from `rng`.

    If `is_mirrored`, the left and right corners are exchanged.
    """
    centred_corners = (_UNIT_SQUARE - 0.5) * rng.uniform(0.93, 1.12) * rng.normal(1, 0.04, 2)
    corners = 0.5 + centred_corners + rng.normal(0, 0.02, 2) + rng.normal(0, 0.012, (4, 2))
    return corners[[1, 0, 3, 2]] if is_mirrored else corners


def _make_label_row(
    episode: Episode,
    keyframe_index: int,
    image_offset: int,
    crop_from_table: Homography,
    is_mirrored: bool,
    is_upright: bool,
) -> dict[str, np.ndarray | int | bool]:
    """Return the labels of `episode` at `keyframe_index`, with points in the coordinates of `crop_from_table`.

    `image_offset` is added to every image index. If `is_mirrored`, left and right are exchanged in folds and grippers.
    Unless `is_upright`, the row has no fold and no context. An absent fold, type or context image is -1.
    """
    has_action = is_upright and keyframe_index < len(episode.folds)
    fold_index = episode.folds[keyframe_index] if has_action else -1
    oracle_actions = crop_from_table(episode.aims_m[keyframe_index])
    points = crop_from_table(episode.points_m[keyframe_index if has_action else 0])
    if is_mirrored:
        oracle_actions = np.array(
            [oracle_actions[index][get_mirrored_gripper_order(FOLDS[index])] for index in _MIRRORED_FOLD_INDICES]
        )
        points = points[get_mirrored_gripper_order(FOLDS[fold_index])]
        if has_action:
            fold_index = _MIRRORED_FOLD_INDICES[fold_index]
    context_columns = {}
    for context_mode in _CONTEXT_COLUMNS:
        context_indices = episode.get_context_indices(keyframe_index, context_mode) if is_upright else []
        padding = [-1] * (CONTEXT_FRAME_COUNT - len(context_indices))
        context_columns[context_mode] = np.array([image_offset + index for index in context_indices] + padding)
    return {
        **context_columns,
        "picture": image_offset + keyframe_index,
        "kind": episode.kind_index if keyframe_index == 0 else -1,
        "upright": is_upright,
        "fold": fold_index,
        "points": points.astype(np.float32),
        "aims": oracle_actions.astype(np.float32),
    }
