"""This module implements DINOv2 with trainable later blocks, and a small decoder.

The blocks are implemented here because training drops patches, and because importing `transformers` takes longer
than inference on fifty photos. The attribute names of trainable modules are the keys of stored weights.
"""

from functools import cache

import torch
from torch import nn
from torch.nn import functional

from foldline.core.errors import InputError
from foldline.core.io.files import read_json
from foldline.descriptors.backbone import BackboneSettings
from foldline.learning.compute import freeze_for_inference, get_compute_device

PATCH_PX = 14
_DECODER_WIDTH = 96
# From the attributes of `_TransformerBlock` to the layer names in Hugging Face's checkpoint.
_CHECKPOINT_LAYER_NAMES = {
    "before_attention": "norm1",
    "merge": "attention.output.dense",
    "before_mlp": "norm2",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


def compute_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Return the scaled dot-product attention of `query`, `key` and `value`, each batch x heads x tokens x channels."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        # For bfloat16 on a CPU, torch's fused attention takes four times as long.
        return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
    return functional.scaled_dot_product_attention(query, key, value)


class _UninitialisedLinear(nn.Linear):
    def reset_parameters(self) -> None:
        """Skip the random initialisation, which advances torch's generator, and on the meta device imports SymPy."""


class _TransformerBlock(nn.Module):
    def __init__(self, weights: dict[str, torch.Tensor], block_index: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        width = len(weights["layernorm.weight"])
        with torch.device("meta"):
            self.before_attention = nn.LayerNorm(width, 1e-6)
            self.before_mlp = nn.LayerNorm(width, 1e-6)
            self.split = _UninitialisedLinear(width, 3 * width)
            self.merge = _UninitialisedLinear(width, width)
            self.widen = _UninitialisedLinear(width, 4 * width)
            self.narrow = _UninitialisedLinear(4 * width, width)
            self.gains = nn.Parameter(torch.empty(2, width))
        self.load_state_dict(_convert_block_weights(weights, block_index), assign=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        projections = self.split(self.before_attention(tokens)).unflatten(2, (3, self.head_count, -1))
        query, key, value = projections.permute(2, 0, 3, 1, 4)
        layer_scales = self.gains.to(tokens.dtype)
        attention_output = self.merge(compute_attention(query, key, value).transpose(1, 2).flatten(2))
        tokens = torch.addcmul(tokens, attention_output, layer_scales[0])
        mlp_output = self.narrow(functional.gelu(self.widen(self.before_mlp(tokens))))
        return torch.addcmul(tokens, mlp_output, layer_scales[1])


def _convert_block_weights(weights: dict[str, torch.Tensor], block_index: int) -> dict[str, torch.Tensor]:
    """Return a `_TransformerBlock` state dict, copied from block `block_index` of the Hugging Face `weights`."""
    prefix = f"encoder.layer.{block_index}"
    state = {"gains": torch.stack([weights[f"{prefix}.layer_scale{index}.lambda1"] for index in (1, 2)])}
    for parameter in ("weight", "bias"):
        for attribute, layer_name in _CHECKPOINT_LAYER_NAMES.items():
            state[f"{attribute}.{parameter}"] = weights[f"{prefix}.{layer_name}.{parameter}"]
        state[f"split.{parameter}"] = torch.cat(
            [weights[f"{prefix}.attention.attention.{name}.{parameter}"] for name in ("query", "key", "value")]
        )
    return {name: value.clone() for name, value in state.items()}


class _FrozenEncoder(nn.Module):
    """This class holds the patch embedding and the leading blocks, which are shared between models and never stored."""

    def __init__(self, backbone: BackboneSettings) -> None:
        super().__init__()
        weights = backbone.load_weights()
        config = read_json(backbone.fetch_file("config.json"))
        self.head_count = config["num_attention_heads"]
        self.total_block_count = config["num_hidden_layers"]
        if backbone.frozen_blocks > self.total_block_count:
            raise InputError(
                f"Cannot freeze {backbone.frozen_blocks} blocks of {self.total_block_count}. Lower frozen_blocks."
            )
        self.blocks = nn.ModuleList(
            _TransformerBlock(weights, index, self.head_count) for index in range(backbone.frozen_blocks)
        )
        kernel = weights["embeddings.patch_embeddings.projection.weight"]
        bias = weights["embeddings.patch_embeddings.projection.bias"]
        self.patch_embedding = _UninitialisedLinear(3 * PATCH_PX**2, len(bias))
        self.patch_embedding.load_state_dict({"weight": kernel.flatten(1), "bias": bias})
        position_embeddings = weights["embeddings.position_embeddings"][0].to(get_compute_device())
        self.class_token = weights["embeddings.cls_token"].to(get_compute_device()) + position_embeddings[0]
        self.position_grid = position_embeddings[1:].T.unflatten(1, (config["image_size"] // PATCH_PX, -1))[None]

    def forward(self, images: torch.Tensor, patch_indices: torch.Tensor) -> list[torch.Tensor]:
        """Return the tokens of `images` before the first block and after each frozen block.

        Each sequence has the class token, followed by the patches at `patch_indices`.
        """
        patches = functional.pixel_unshuffle(images, PATCH_PX)
        embeddings = self.patch_embedding(patches.flatten(2).mT.take_along_dim(patch_indices[..., None], 1))
        tokens = embeddings + _interpolate_position_embeddings(self, *patches.shape[2:])[patch_indices]
        hidden_states = [torch.cat([self.class_token.expand(len(tokens), 1, -1), tokens], 1).to(embeddings.dtype)]
        for block in self.blocks:
            hidden_states.append(block(hidden_states[-1]))
        return hidden_states


@cache
def _interpolate_position_embeddings(encoder: _FrozenEncoder, row_count: int, column_count: int) -> torch.Tensor:
    position_grid = functional.interpolate(encoder.position_grid, (row_count, column_count), mode="bicubic")
    return position_grid[0].flatten(1).T.contiguous()


@cache
def _load_frozen_encoder(backbone: BackboneSettings) -> _FrozenEncoder:
    return freeze_for_inference(_FrozenEncoder(backbone).to(get_compute_device()))


class Dinov2Trunk(nn.Module):
    """This class holds the trainable DINOv2 blocks of `backbone`, and a decoder.

    The decoder produces `output_channels` maps with 4 x 4 cells per patch.
    """

    # Pretrained weights need a far lower learning rate than new ones.
    learning_rate_scale = 0.03

    def __init__(self, backbone: BackboneSettings, output_channels: int) -> None:
        super().__init__()
        self._backbone = backbone
        encoder = _load_frozen_encoder(backbone)
        weights = backbone.load_weights()
        block_count = encoder.total_block_count
        self.pretrained = nn.ModuleList(
            _TransformerBlock(weights, index, encoder.head_count)
            for index in range(backbone.frozen_blocks, block_count)
        )
        self.width = encoder.patch_embedding.out_features
        # Early blocks localise edges, and late blocks carry semantics.
        self._feature_depths = (block_count // 4, 2 * block_count // 3, block_count)
        self.norms = nn.ModuleList(nn.LayerNorm(self.width) for _ in self._feature_depths)
        # `quarters` and `sixteenths` each double the resolution through a pixel shuffle.
        self.quarters = nn.Linear(len(self._feature_depths) * self.width, 4 * _DECODER_WIDTH)
        self.blend = nn.Conv2d(_DECODER_WIDTH, _DECODER_WIDTH, 3, padding=1)
        self.sixteenths = nn.Conv2d(_DECODER_WIDTH, 4 * output_channels, 1)
        with torch.no_grad():
            # Identical initial weights for the sub-pixels of a patch prevent checkerboard artefacts.
            for layer in (self.quarters, self.sixteenths):
                for parameter in layer.parameters():
                    parameter.copy_(parameter[::4].repeat_interleave(4, 0))

    def compute_hidden_states(self, images: torch.Tensor, patch_indices: torch.Tensor) -> list[torch.Tensor]:
        """Return the tokens of `images` at `patch_indices`, before the first block and after each block."""
        hidden_states = _load_frozen_encoder(self._backbone)(images, patch_indices)
        for block in self.pretrained:
            hidden_states.append(block(hidden_states[-1]))
        return hidden_states

    def forward(self, images: torch.Tensor, patch_indices: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the output maps of the normalised `images`, and a pooled feature vector of length `width` for each.

        `patch_indices` selects the patches to encode in each image, and None selects all of them.
        """
        batch_size = len(images)
        row_count, column_count = (side_px // PATCH_PX for side_px in images.shape[2:])
        patch_count = row_count * column_count
        if patch_indices is None:
            patch_indices = torch.arange(patch_count, device=images.device).expand(batch_size, -1)
        hidden_states = self.compute_hidden_states(images, patch_indices)
        features = [norm(hidden_states[depth]) for norm, depth in zip(self.norms, self._feature_depths, strict=True)]
        kept_patches = self.quarters(torch.cat(features, -1)[:, 1:])
        patches = kept_patches.new_zeros(batch_size, patch_count, kept_patches.shape[-1])
        patches = patches.scatter(1, patch_indices[..., None].expand_as(kept_patches), kept_patches)
        maps = functional.pixel_shuffle(patches.unflatten(1, (row_count, column_count)).permute(0, 3, 1, 2), 2)
        maps = maps + functional.gelu(self.blend(functional.gelu(maps)))
        maps = functional.pixel_shuffle(self.sixteenths(maps), 2)
        return maps, features[-1][:, 0] + features[-1][:, 1:].mean(1)
