"""Define one three-class grasp classifier per gripper, whose input is the tactile depth maps of the closing jaws."""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import nn

from foldline.core.gripper import MAX_LAYERS, MAX_MULTILAYER_FRACTION, MIN_COVERAGE, SIDES, GraspClass, Side
from foldline.learning.bundle import load_bundle, save_bundle
from foldline.learning.compute import enable_mixed_precision, run_batched_inference
from foldline.touch.processing import SEQUENCE_FRAME_COUNT

FORMAT = "foldline.touch/4"
SIMULATION = "simulation"
# The classes are 0 to 5 layers of fabric on a patch of the pad, and more than 5.
LAYER_CLASS_COUNT = 7
_LOGIT_SCALE = 40
# These factors bring the network's inputs to about unit magnitude.
_DEPTH_SCALE_PER_MM = 5
_DIFFERENCE_SCALE_PER_MM = 30
_FLIP_AXES = ((), (-1,), (-2,), (-1, -2))


def _make_conv_block(in_channels: int, out_channels: int, kernel_size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def _compute_rule_logits(layer_fractions: torch.Tensor) -> torch.Tensor:
    """Return the n x 3 grasp logits that follow from the grasp classes' coverage and multilayer thresholds.

    `layer_fractions` holds, for each of n grasps, the fraction of the pad in each layer class.
    """
    coverage = 1 - layer_fractions[:, 0]
    multilayer_fraction = layer_fractions[:, MAX_LAYERS + 1 :].sum(1) / coverage.clamp_min(MIN_COVERAGE)
    excess = multilayer_fraction - MAX_MULTILAYER_FRACTION
    return _LOGIT_SCALE * torch.stack([MIN_COVERAGE - coverage, -excess.relu(), -(-excess).relu()], 1)


class TouchNet(nn.Module):
    """This network counts the fabric layers on each 2 mm patch of the pad, and classifies the grasp by the counts."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        # The attribute names are the keys of stored weights. `yarn` encodes the fabric's fine texture.
        self.yarn = nn.Sequential(_make_conv_block(2, 16, 4, 2), _make_conv_block(16, 24, 4, 2))
        self.merge = _make_conv_block(24 + 2 * SEQUENCE_FRAME_COUNT + 1, width, 4, 2)
        self.local = nn.ModuleList(_make_conv_block(width, width, 3, 1) for _ in range(2))
        # `whole` adds global context: the fabric's thickness, measured on one patch, gives the layer count on another.
        self.whole = nn.ModuleList(nn.Linear(width, width) for _ in self.local)
        self.layers = nn.Conv2d(width, LAYER_CLASS_COUNT, 1)
        self.thickness = nn.Linear(width, 1)
        hidden_layer = nn.Linear(LAYER_CLASS_COUNT + width, 64)
        output_layer = nn.Linear(64, len(GraspClass))
        nn.init.zeros_(output_layer.weight)
        self.head = nn.Sequential(hidden_layer, nn.ReLU(), output_layer)

    def forward(self, depth_mm: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return the grasp logits, the layer logits of 12 x 16 patches, and the log of the relative fabric thickness.

        `depth_mm` has the shape n x SEQUENCE_FRAME_COUNT x 96 x 128.
        """
        coarse_mm = nn.functional.avg_pool2d(depth_mm, 4)
        end_frames_mm = depth_mm[:, :: SEQUENCE_FRAME_COUNT - 1].contiguous(memory_format=torch.channels_last)
        texture_mm = end_frames_mm - nn.functional.avg_pool2d(end_frames_mm, 3, 1, 1, count_include_pad=False)
        # The gel is domed, so the same fabric indents it less towards its edges.
        axes = [torch.linspace(-1, 1, size, device=depth_mm.device) ** 2 for size in coarse_mm.shape[2:]]
        squared_coordinates = torch.stack(torch.meshgrid(axes, indexing="ij")).expand(len(depth_mm), -1, -1, -1)
        with enable_mixed_precision():
            channels = [
                self.yarn(_DIFFERENCE_SCALE_PER_MM * texture_mm),
                _DEPTH_SCALE_PER_MM * coarse_mm,
                _DIFFERENCE_SCALE_PER_MM * coarse_mm.diff(dim=1),
                squared_coordinates,
            ]
            features = self.merge(torch.cat(channels, 1))
            early_pooled_features = features.float().mean((2, 3))
            for local_block, global_layer in zip(self.local, self.whole, strict=True):
                context = global_layer(features.mean((2, 3)))[..., None, None]
                features = features + local_block(features + context)
        layer_logits = self.layers(features.float())
        pooled_features = features.float().mean((2, 3))
        layer_fractions = layer_logits.softmax(1).mean((2, 3))
        rule_logits = _compute_rule_logits(layer_fractions)
        # The head learns only a residual on the rule, which adapts it to a lab's own sensor and labels.
        residual_logits = self.head(torch.cat([20 * layer_fractions - 3, pooled_features], 1))
        return rule_logits + residual_logits, layer_logits, self.thickness(early_pooled_features)[:, 0]

    def classify_grasps(self, depth_mm: np.ndarray) -> np.ndarray:
        """Return the GraspClass value of each tactile sequence in `depth_mm`, shaped as for `forward`."""
        return run_batched_inference(self._compute_flip_averaged_logits, depth_mm, batch_size=8).argmax(1)

    def _compute_flip_averaged_logits(self, depth_mm: torch.Tensor) -> torch.Tensor:
        flipped_mm = torch.cat([depth_mm.flip(axes) for axes in _FLIP_AXES])
        grasp_logits = self(flipped_mm)[0]
        return grasp_logits.unflatten(0, (len(_FLIP_AXES), -1)).mean(0)


class TouchClassifier:
    """This class holds the `networks` of both grippers, keyed by side.

    `trained_on` maps each side to the source of its most recent training data: SIMULATION, or a station.
    """

    def __init__(self, networks: nn.ModuleDict, trained_on: dict[Side, str]) -> None:
        self.networks = networks
        self.trained_on = trained_on

    @classmethod
    def load(cls, bundle: Path) -> TouchClassifier:
        """Return the classifier stored in the directory `bundle`."""
        networks, metadata = load_bundle(bundle, FORMAT, lambda: nn.ModuleDict({side: TouchNet() for side in SIDES}))
        return cls(networks, metadata["trained_on"])

    def save(self, bundle: Path) -> None:
        """Save the classifier to the directory `bundle`."""
        save_bundle(bundle, FORMAT, self.networks, {"trained_on": self.trained_on})

    def __getitem__(self, side: Side) -> TouchNet:
        return cast(TouchNet, self.networks[side])

    def classify_grasps(self, side: Side, depth_mm: np.ndarray) -> np.ndarray:
        """Return the GraspClass value of each tactile sequence in `depth_mm`, from the gripper on `side`."""
        return self[side].classify_grasps(depth_mm)
