"""Implement the affordance U-Net, which maps a side view of a hanging garment to grasp success probabilities.

A grasp is a cell of the side view and a depth offset: the jaws close that far behind the cell's visible fabric.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from foldline.affordance.inputs import (
    DEPTH_CHANNEL_COUNT,
    OUTLINE_CHANNEL_COUNT,
    make_depth_channels,
    make_outline_channels,
)
from foldline.affordance.side_view import CENTRE_OFFSET_INDEX, OFFSET_COUNT
from foldline.core.gripper import GraspClass, Side
from foldline.core.io.files import Arrays
from foldline.learning.bundle import load_bundle, save_bundle
from foldline.learning.compute import enable_mixed_precision, to_tensor

FORMAT = "foldline.affordance/4"
# Version 3 is a network without `outline`.
_MIGRATIONS = {"foldline.affordance/3": dict}

# The channels of the main head are, in order:
# - the logit of a good grasp, evaluated on the garment's static shape;
# - auxiliary geometric measures of the grasp, which supervise the occluded geometry;
# - the logits of each grasp class after the gripper has pushed into the fabric, for each depth offset.
MEASURE_COUNT = 4
STATIC_GRASP_CHANNEL = 0
DYNAMIC_GRASP_CHANNEL = 1 + MEASURE_COUNT + len(GraspClass) * CENTRE_OFFSET_INDEX + int(GraspClass.GOOD)

_LEVEL_WIDTHS = (16, 24, 40, 64)
# The logit of a good grasp holding the intended fabric, until a network has learned it.
_INITIAL_INTENT_LOGIT = 4.0
_INFERENCE_BATCH_SIZE = 32


class AffordanceLogits(NamedTuple):
    """This class holds the network's outputs for n side views. Each tensor starts with n x rows x columns."""

    # The static grasp, followed by the geometric measures.
    static: torch.Tensor
    # Offsets x grasp classes.
    classes: torch.Tensor
    # For each offset, whether a good grasp holds only the fabric of its cell.
    intent: torch.Tensor

    def compute_success_probabilities(self) -> torch.Tensor:
        """Return the probability of a good grasp of the intended fabric, for each cell and offset."""
        return self.classes[..., GraspClass.GOOD].sigmoid() * self.intent.sigmoid()


def _make_conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False), nn.GroupNorm(4, out_channels), nn.ReLU()
    )


class AffordanceNetwork(nn.Module):
    """This class is the affordance U-Net. Its constructor's parameter names are keys of bundle.json.

    If `mirrored`, the left arm's mirrored view is treated as a view of the right arm. Otherwise the arm's side is an
    input channel. `verdict` is STATIC_GRASP_CHANNEL or DYNAMIC_GRASP_CHANNEL, and selects the output for predictions.

    Without `outline`, it is the paper's network, which sees only depth and grasps at the central offset. With it, it
    also sees the distance to the pattern's outline, predicts whether a grasp holds the intended fabric, and has a
    shift of the offsets for each arm, which fine-tuning fits.

    A batch of `views` has the arrays "depth_m" and "outline_m", which are NaN where unknown, and "arm".
    """

    def __init__(self, mirrored: bool, verdict: int = STATIC_GRASP_CHANNEL, outline: bool = False) -> None:
        super().__init__()
        self.mirrored = mirrored
        self.output_channel = verdict
        self.uses_outline = outline
        self.stem = _make_conv_block(DEPTH_CHANNEL_COUNT, _LEVEL_WIDTHS[0])
        self.down = nn.ModuleList(
            nn.Sequential(_make_conv_block(width, next_width, stride=2), _make_conv_block(next_width, next_width))
            for width, next_width in pairwise(_LEVEL_WIDTHS)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(next_width, width, 1) for width, next_width in pairwise(_LEVEL_WIDTHS))
        self.up = nn.ModuleList(_make_conv_block(width, width) for width in _LEVEL_WIDTHS[:-1])
        self.head = nn.Conv2d(_LEVEL_WIDTHS[0], 1 + MEASURE_COUNT + OFFSET_COUNT * len(GraspClass), 1)
        if outline:
            # These start without an effect, so that a depth-only network can be extended.
            self.outline_stem = nn.Conv2d(OUTLINE_CHANNEL_COUNT, _LEVEL_WIDTHS[0], 3, padding=1, bias=False)
            self.intent_head = nn.Conv2d(_LEVEL_WIDTHS[0], OFFSET_COUNT, 1)
            nn.init.zeros_(self.outline_stem.weight)
            nn.init.zeros_(self.intent_head.weight)
            nn.init.constant_(self.intent_head.get_parameter("bias"), _INITIAL_INTENT_LOGIT)
            # How far behind its commanded position the right and the left tool seem to close, in offset steps.
            self.offset_shifts = nn.Buffer(torch.zeros(2))

    @classmethod
    def load(cls, bundle: Path) -> AffordanceNetwork:
        """Return the network stored in the directory `bundle`."""
        network, _ = load_bundle(bundle, FORMAT, cls, _MIGRATIONS)
        return network

    def save(self, bundle: Path, **metadata: Any) -> None:
        """Save the network to the directory `bundle`, adding `metadata` to its bundle.json."""
        arguments = {"mirrored": self.mirrored, "verdict": self.output_channel, "outline": self.uses_outline}
        save_bundle(bundle, FORMAT, self, {"network": arguments, **metadata})

    def copy_weights(self, source: AffordanceNetwork) -> None:
        """Copy the weights that this network has in common with `source`."""
        self.load_state_dict(source.state_dict(), strict=False)

    def forward(self, views: Arrays) -> AffordanceLogits:
        """Return the logits for the side `views`."""
        is_left_arm = to_tensor(views["arm"] == "left")
        depth_m = to_tensor(views["depth_m"])
        with enable_mixed_precision():
            features = self.stem[0](make_depth_channels(depth_m, is_left_arm & (not self.mirrored)))
            if self.uses_outline:
                features = features + self.outline_stem(make_outline_channels(to_tensor(views["outline_m"]), depth_m))
            features = self._run_unet(self.stem[1:](features)).float()
        outputs = self.head(features).permute(0, 2, 3, 1)
        static = outputs[..., : 1 + MEASURE_COUNT]
        classes = outputs[..., 1 + MEASURE_COUNT :].unflatten(-1, (OFFSET_COUNT, len(GraspClass)))
        if not self.uses_outline:
            return AffordanceLogits(static, classes, torch.full_like(classes[..., 0], torch.inf))
        intent = self.intent_head(features).permute(0, 2, 3, 1)
        resampling = make_resampling_matrices(self.offset_shifts[is_left_arm.long()])
        return AffordanceLogits(
            static,
            torch.einsum("nos,nrcsg->nrcog", resampling, classes),
            torch.einsum("nos,nrcs->nrco", resampling, intent),
        )

    def get_offset_index(self, arm: Side) -> int:
        """Return the index of the depth offset at which the tool of `arm` closes on the fabric."""
        shift = float(self.offset_shifts[int(arm == "left")]) if self.uses_outline else 0.0
        return CENTRE_OFFSET_INDEX - round(shift)

    def predict_success(self, views: Arrays) -> np.ndarray:
        """Return the probability of a good grasp of the intended fabric, as n x rows x columns x offsets.

        It is 0 at cells of `views` without fabric. A network without `outline` predicts the same at every offset.
        """
        return self._predict(views, requires_intended_fabric=True)

    def predict_graspability(self, views: Arrays) -> np.ndarray:
        """Return the probability of a good grasp of any fabric, in the layout of `predict_success`, for `views`."""
        return self._predict(views, requires_intended_fabric=False)

    @torch.no_grad()
    def _predict(self, views: Arrays, requires_intended_fabric: bool) -> np.ndarray:
        batches = []
        for start in range(0, len(views["arm"]), _INFERENCE_BATCH_SIZE):
            batch = slice(start, start + _INFERENCE_BATCH_SIZE)
            logits = self({name: views[name][batch] for name in ("depth_m", "outline_m", "arm")})
            if self.output_channel == STATIC_GRASP_CHANNEL:
                probabilities = logits.static[..., :1].sigmoid()
            elif not self.uses_outline:
                probabilities = logits.classes[..., CENTRE_OFFSET_INDEX, GraspClass.GOOD, None].sigmoid()
            elif requires_intended_fabric:
                probabilities = logits.compute_success_probabilities()
            else:
                probabilities = logits.classes[..., GraspClass.GOOD].sigmoid()
            batches.append(probabilities.expand_as(logits.intent))
        return torch.cat(batches).cpu().numpy() * np.isfinite(views["depth_m"])[..., None]

    def _run_unet(self, stem_features: torch.Tensor) -> torch.Tensor:
        encoder_features = [stem_features]
        for encoder_block in self.down:
            encoder_features.append(encoder_block(encoder_features[-1]))
        features = encoder_features.pop()
        for projection, decoder_block in zip(reversed(self.narrow), reversed(self.up), strict=True):
            upsampled_features = nn.functional.interpolate(projection(features), scale_factor=2)
            features = decoder_block(encoder_features.pop() + upsampled_features)
        return features


def make_resampling_matrices(shifts: torch.Tensor) -> torch.Tensor:
    """Return, for each of `shifts`, the matrix that linearly interpolates the offsets at their index plus the shift."""
    indices = torch.arange(OFFSET_COUNT, device=shifts.device)
    positions = (indices + shifts[:, None]).clamp(0, OFFSET_COUNT - 1)
    return (1 - (positions[..., None] - indices).abs()).clamp_min(0)
