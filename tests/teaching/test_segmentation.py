"""Test loading Segment Anything from each type of source."""

import os
import re

import cv2
import numpy as np
import pytest
import torch
from transformers import SamModel

from foldline.core.errors import InputError
from foldline.teaching import segmentation
from foldline.teaching.segmentation import DEFAULT_SAM_MODEL, convert_logits_to_mask, load_segmenter

ORIGINAL_SAM = "facebook/sam-vit-base"
# From the key names of transformers to those of Meta's checkpoints.
KEY_REPLACEMENTS = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r".*shared_.*positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
    (r"(mlps\.\d|prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
]


def assert_segments_triangle(source):
    expected = cv2.fillConvexPoly(np.zeros((240, 480), np.uint8), np.array([(280, 60), (440, 110), (330, 210)]), 1) > 0
    image = np.where(expected[..., None], (30, 60, 180), (210, 200, 190)).astype(np.uint8)
    logits, scores = load_segmenter(str(source))(image, np.array([(350.0, 125.0), (50.0, 50.0)]))
    assert len(logits) == len(scores) == 6
    mask = convert_logits_to_mask(logits[scores[:3].argmax()], image)
    assert (mask & expected).sum() / (mask | expected).sum() > 0.9


@pytest.mark.parametrize("source", [DEFAULT_SAM_MODEL, pytest.param(ORIGINAL_SAM, marks=pytest.mark.long)])
def test_hub_model_segments_triangle(source):
    assert_segments_triangle(source)


@pytest.mark.long
def test_checkpoint_file_segments_triangle(tmp_path):
    weights = {}
    network = SamModel.from_pretrained(ORIGINAL_SAM, revision=segmentation._PINNED_REVISIONS[ORIGINAL_SAM])
    for key, tensor in network.state_dict().items():
        for pattern, replacement in KEY_REPLACEMENTS:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    torch.save(weights, tmp_path / "renamed.pth")
    assert_segments_triangle(tmp_path / "renamed.pth")


def test_checkpoint_file_cannot_execute_code(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save(CreatesDirectory(), tmp_path / "sam.pth")
    with pytest.raises(InputError, match="does not hold the weights"):
        load_segmenter(str(tmp_path / "sam.pth"))
    assert not (tmp_path / "executed").exists()


def test_load_segmenter_names_missing_checkpoint_file(tmp_path):
    with pytest.raises(InputError, match=r"sam_vit_b\.pth: No such file"):
        load_segmenter(str(tmp_path / "sam_vit_b.pth"))
