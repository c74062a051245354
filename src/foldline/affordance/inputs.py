"""Compute the affordance network's input channels from side views, in which the gripper approaches from the right."""

import torch
from torch import nn

DEPTH_CHANNEL_COUNT = 8
OUTLINE_CHANNEL_COUNT = 3
_DEPTH_SCALE_M = 0.05
# Fabric within about this distance of the pattern's outline is a seam or a hem, and fabric beyond it is a fold.
_OUTLINE_SCALE_M = 0.03


def make_depth_channels(depth_m: torch.Tensor, is_left_arm: torch.Tensor) -> torch.Tensor:
    """Return the channels of the n x rows x columns `depth_m`. `is_left_arm` flags the views of the left arm."""
    fabric_mask = depth_m.isfinite().float()
    depth = depth_m.nan_to_num() / _DEPTH_SCALE_M
    # Reachability depends on a cell's position, which convolutions cannot infer.
    axes = [torch.linspace(-1, 1, size, device=depth.device) for size in depth.shape[1:]]
    row_coordinates, column_coordinates = torch.meshgrid(axes, indexing="ij")
    # The amount and depth of the fabric on the gripper's path need a wide receptive field.
    approach_cell_count = _sum_along_approach(fabric_mask)
    approach_mean_depth = _sum_along_approach(depth) / approach_cell_count.clamp_min(1)
    local_averages = nn.functional.avg_pool2d(torch.stack([depth, fabric_mask], 1), 5, 1, 2)
    local_mean_depth = local_averages[:, 0] / local_averages[:, 1].clamp_min(0.01)
    channels = [
        depth,
        fabric_mask,
        approach_cell_count / 10 * fabric_mask,
        3 * (depth - approach_mean_depth) * fabric_mask,
        5 * (depth - local_mean_depth) * fabric_mask,
        row_coordinates.expand_as(depth),
        column_coordinates.expand_as(depth),
        is_left_arm[:, None, None] * fabric_mask,
    ]
    return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)


def make_outline_channels(outline_m: torch.Tensor, depth_m: torch.Tensor) -> torch.Tensor:
    """Return the channels of the distances `outline_m` to the outline. All are 0 where it or `depth_m` is NaN.

    They are a flag for a known distance, a score that is positive near the outline, and that score's mean on the path.
    """
    is_known = (outline_m.isfinite() & depth_m.isfinite()).float()
    scores = (1 - outline_m.float().nan_to_num() / _OUTLINE_SCALE_M).tanh() * is_known
    approach_mean_scores = _sum_along_approach(scores) / _sum_along_approach(is_known).clamp_min(1)
    return torch.stack([is_known, 2 * scores, 2 * approach_mean_scores * is_known], dim=-1).permute(0, 3, 1, 2)


def _sum_along_approach(values: torch.Tensor) -> torch.Tensor:
    return values.flip(2).cumsum(2).flip(2)
