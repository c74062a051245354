"""Define the fusion network, which maps adapted SigLIP tokens to pick and place heatmaps for each gripper."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import model_validator
from torch import nn
from torch.nn import functional

from foldline.core.config import Count, NonNegativeInt, Settings
from foldline.language.encoders import AdaptedLayers, EncoderSettings, load_backbone, make_attention_bias
from foldline.language.episodes import CONTEXT_FRAME_COUNT
from foldline.language.folds import GARMENT_TYPES
from foldline.language.instruction_templates import MEANINGS
from foldline.learning.compute import to_device

# The count of heatmap cells along one side of a patch.
CELLS_PER_PATCH = 4
# There is one heatmap for the pick and one for the place of each gripper.
HEATMAP_COUNT = 4
_STEM_WIDTH = 24
_MIDDLE_WIDTH = 64
_CELL_FEATURE_WIDTH = 48
_TEXT_POSITION_SCALE = 40


class FusionSettings(Settings):
    """These settings define the size and attention pattern of the fusion transformer."""

    width: Count = 128
    layers: Count = 3
    heads: Count = 4
    # The count of text-only layers before fusion.
    text_layers: NonNegativeInt = 2
    # The kernel size with which a keyframe's patches are average-pooled.
    keyframe_pooling: Count = 2
    # Whether image tokens attend to text. If not, one pass serves many instructions, and trains several times as fast.
    images_read_text: bool = False

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width % (4 * self.heads):
            raise ValueError(f"width must be a multiple of four times heads ({4 * self.heads}), got {self.width}")
        return self


@dataclass(frozen=True)
class FoldNetOutput:
    """This output holds the predictions and intermediate activations of one forward pass of `FoldNet`."""

    # Logits, batch x instructions x HEATMAP_COUNT x (cells + 1). The last element represents an idle gripper.
    heatmap_logits: torch.Tensor
    # Garment segmentation logits, batch x rows x columns.
    mask_logits: torch.Tensor
    # Batch x GARMENT_TYPES.
    type_logits: torch.Tensor
    # The current image's tokens after fusion.
    patches: torch.Tensor
    # For each layer, batch x heads x queries x keys. The token order is current image, context images, instructions.
    attention: list[torch.Tensor]


class _TransformerLayer(nn.Module):
    def __init__(self, width: int, head_count: int, mlp_ratio: int) -> None:
        super().__init__()
        self.heads = head_count
        self.norm = nn.LayerNorm(width)
        self.split = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, mlp_ratio * width), nn.ReLU(), nn.Linear(mlp_ratio * width, width)
        )

    def forward(self, tokens: torch.Tensor, bias: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        query, key, value = self.split(self.norm(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (query * query.shape[-1] ** -0.5 @ key.mT).add_(bias).softmax(-1)
        tokens = tokens + self.merge((weights @ value).transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens), weights


class _InputProjection(nn.Module):
    """This linear layer first standardises each channel, because a few SigLIP channels dominate the rest."""

    mean: torch.Tensor
    # The standard deviation of each channel.
    spread: torch.Tensor

    def __init__(self, input_width: int, output_width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_width))
        self.register_buffer("spread", torch.ones(input_width))
        self.linear = nn.Linear(input_width, output_width)

    def fit_statistics(self, tokens: torch.Tensor) -> None:
        """Set the mean and the standard deviation from `tokens`, whose shape is count x channels."""
        self.mean.copy_(tokens.float().mean(0))
        self.spread.copy_(tokens.float().std(0) + 0.01)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        scale = functional.dropout(1 / self.spread.expand(len(tokens), 1, -1), 0.1, self.training)
        return self.linear((tokens - self.mean.to(tokens.dtype)) * scale.to(tokens.dtype))


def _make_conv_block(input_width: int, output_width: int, kernel_size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(input_width, output_width, kernel_size, stride, (kernel_size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_width), nn.ReLU())


class _CellFeatureNetwork(nn.Module):
    """This network computes each heatmap cell's features from semantic patch tokens and edge-accurate pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(_make_conv_block(3, _STEM_WIDTH, 4, 2), _make_conv_block(_STEM_WIDTH, _STEM_WIDTH))
        self.coarse = _make_conv_block(_STEM_WIDTH, _MIDDLE_WIDTH // 2, 4, 2)
        self.to_patches = nn.Conv2d(_MIDDLE_WIDTH // 2, width, 2, 2)
        self.from_patches = nn.Linear(width, 4 * _MIDDLE_WIDTH)
        self.middle = nn.Sequential(
            _make_conv_block(_MIDDLE_WIDTH * 3 // 2, _MIDDLE_WIDTH),
            _make_conv_block(_MIDDLE_WIDTH, _CELL_FEATURE_WIDTH),
        )
        self.last = _make_conv_block(_CELL_FEATURE_WIDTH + _STEM_WIDTH, _CELL_FEATURE_WIDTH)

    def forward(
        self, patches: torch.Tensor, fine_features: torch.Tensor, coarse_features: torch.Tensor
    ) -> torch.Tensor:
        features = functional.pixel_shuffle(_reshape_to_grid(self.from_patches(patches)), 2)
        features = self.middle(torch.cat([features, coarse_features], 1))
        features = functional.interpolate(features, scale_factor=2, mode="bilinear")
        return self.last(torch.cat([features, fine_features], 1))


class FoldNet(nn.Module):
    """This transformer fuses an image, its context images and instructions into pick and place heatmaps.

    `towers` and `fusion` are the fields of `EncoderSettings` and `FusionSettings`. The constructor's parameter names
    and the attribute names of all submodules are keys in stored bundles.
    """

    def __init__(self, towers: dict[str, Any], fusion: dict[str, Any]) -> None:
        super().__init__()
        self.towers = EncoderSettings(**towers)
        self.fusion = FusionSettings(**fusion)
        self.backbone = load_backbone(self.towers.name, self.towers.revision)
        width = self.fusion.width
        head_count = self.fusion.heads
        self.adapters = nn.ModuleDict(
            {modality: AdaptedLayers(self.towers, modality) for modality in ("image", "text")}
        )
        self.image_inlet = _InputProjection(self.backbone.width, width)
        self.text_inlet = _InputProjection(self.backbone.width, width)
        # These are class tokens and segment embeddings. Row 0 is the text, row 1 the current image, the rest context.
        self.leads = nn.Parameter(0.3 * torch.randn(2 + CONTEXT_FRAME_COUNT, width))
        self.modalities = nn.Parameter(0.3 * torch.randn(2 + CONTEXT_FRAME_COUNT, width))
        self.text_layers = nn.ModuleList(
            _TransformerLayer(width, head_count, 2) for _ in range(self.fusion.text_layers)
        )
        self.layers = nn.ModuleList(_TransformerLayer(width, head_count, 4) for _ in range(self.fusion.layers))
        self.text_norm = nn.LayerNorm(width)
        self.norm = nn.LayerNorm(width)
        self.maps = _CellFeatureNetwork(width)
        # Each decoder maps an instruction to a filter over cells, a filter over patches, and an idle logit.
        self.decoders = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, _CELL_FEATURE_WIDTH + width + 1))
            for _ in range(HEATMAP_COUNT)
        )
        self.meaning = nn.Linear(width, len(MEANINGS))
        self.kind = nn.Linear(width, len(GARMENT_TYPES))
        self.mask = nn.Conv2d(_CELL_FEATURE_WIDTH, 1, 1)

    def encode_instructions(
        self, tokens: torch.Tensor, token_mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the encoded instructions with a class token prepended, their mask, and the logits of MEANINGS.

        `tokens` is the output of the adapted layers, texts x length x channels. `token_mask` is False for padding.
        """
        tokens = self.text_inlet(tokens)
        positions = torch.arange(token_mask.shape[1], device=tokens.device)
        tokens = tokens + _encode_positions(positions, tokens.shape[-1], _TEXT_POSITION_SCALE).to(tokens.dtype)
        bias = make_attention_bias(token_mask[:, None], tokens.dtype)
        for layer in self.text_layers:
            tokens, _ = layer(tokens, bias)
        tokens = self.text_norm(tokens)
        mean_token = (tokens * token_mask[..., None]).sum(1) / token_mask.sum(1, keepdim=True)
        class_token = mean_token + self.leads[0]
        tokens = torch.cat([class_token[:, None], tokens], 1) + self.modalities[0]
        return tokens, functional.pad(token_mask, (1, 0), value=True), self.meaning(mean_token)

    def forward(
        self,
        image_tokens: torch.Tensor,
        pixels: torch.Tensor,
        context_tokens: torch.Tensor,
        context_mask: torch.Tensor,
        text_tokens: torch.Tensor,
        text_mask: torch.Tensor,
    ) -> FoldNetOutput:
        """Return the heatmap, mask and garment type logits for `image_tokens`, batch x patches x channels.

        `pixels` holds the same images at half size, with values from 0 to 255. `context_tokens` has up to three earlier
        images for each sample, latest first, and `context_mask` is False for padding. `text_tokens` and `text_mask`
        come from `encode_instructions`, with several instructions per sample.
        """
        fine_features = self.maps.fine(pixels.permute(0, 3, 1, 2) / 64 - 2)
        coarse_features = self.maps.coarse(fine_features)
        segments = self._embed_images(image_tokens, coarse_features, context_tokens)
        segment_indices = [index for index, segment in enumerate(segments) for _ in range(segment.shape[1])]
        image_token_mask = functional.pad(context_mask, (1, 0), value=True)[:, to_device(torch.tensor(segment_indices))]
        tokens = torch.cat([*segments, text_tokens.flatten(1, 2)], 1).to(fine_features.dtype)
        bias = make_attention_bias(self._make_attention_mask(image_token_mask, text_mask), fine_features.dtype)
        attention_weights = []
        for layer in self.layers:
            tokens, weights = layer(tokens, bias)
            attention_weights.append(weights)
        tokens = self.norm(tokens)
        patches = tokens[:, 1 : 1 + image_tokens.shape[1]]
        instruction_class_tokens = tokens[:, image_token_mask.shape[1] :: text_mask.shape[2]]
        cell_features = self.maps(patches, fine_features, coarse_features)
        heatmap_logits = self._decode_heatmaps(instruction_class_tokens, patches, cell_features)
        mask_logits = self.mask(cell_features)[:, 0].float()
        type_logits = self.kind(tokens[:, 0]).float()
        return FoldNetOutput(heatmap_logits, mask_logits, type_logits, patches, attention_weights)

    def _embed_images(
        self, image_tokens: torch.Tensor, coarse_features: torch.Tensor, context_tokens: torch.Tensor
    ) -> list[torch.Tensor]:
        """Return one token sequence for the current image and one for each context image, each with a class token.

        The first combines `image_tokens` with the convolutional `coarse_features`. The others pool `context_tokens`.
        """
        grid_size = round(image_tokens.shape[1] ** 0.5)
        positions = _encode_grid_positions(grid_size, self.fusion.width, image_tokens.device)
        images = [self.image_inlet(image_tokens) + self.maps.to_patches(coarse_features).flatten(2).mT + positions]
        for tokens in context_tokens.unbind(1):
            images.append(self.image_inlet(self._pool_patches(tokens)) + self._pool_patches(positions[None]))
        return [
            torch.cat([self.leads[index].expand(len(tokens), 1, -1), tokens], 1) + self.modalities[index]
            for index, tokens in enumerate(images, 1)
        ]

    def _decode_heatmaps(
        self, instruction_class_tokens: torch.Tensor, patches: torch.Tensor, cell_features: torch.Tensor
    ) -> torch.Tensor:
        filters = torch.stack([decoder(instruction_class_tokens) for decoder in self.decoders], 2).flatten(1, 2)
        cell_filters, patch_filters, idle_logits = filters.split([_CELL_FEATURE_WIDTH, self.fusion.width, 1], -1)
        patch_logits = _reshape_to_grid(patches @ patch_filters.mT) * self.fusion.width**-0.5
        logits = functional.interpolate(patch_logits, scale_factor=CELLS_PER_PATCH, mode="bilinear").flatten(2).float()
        logits = logits + cell_filters @ cell_features.flatten(2)
        # The cells are normalised first, so that the idle probability does not depend on the sharpness of their peak.
        return torch.cat([logits.log_softmax(-1), 4 * idle_logits.float()], -1).unflatten(1, (-1, HEATMAP_COUNT))

    def _pool_patches(self, tokens: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(_reshape_to_grid(tokens), self.fusion.keyframe_pooling).flatten(2).mT

    def _make_attention_mask(self, image_token_mask: torch.Tensor, text_mask: torch.Tensor) -> torch.Tensor:
        """Return a batch x queries x keys mask in which no token attends to padding, and no instruction to another.

        `image_token_mask` and `text_mask` are False for the padding of the images and of the instructions.
        """
        _, instruction_count, text_length = text_mask.shape
        # Image tokens are in group 0, and the tokens of each instruction are in a group of their own.
        text_groups = torch.arange(1, instruction_count + 1, device=text_mask.device).repeat_interleave(text_length)
        groups = functional.pad(text_groups, (image_token_mask.shape[1], 0))
        has_full_attention = self.fusion.images_read_text and instruction_count == 1
        allowed_pairs = (groups == 0) | (groups[:, None] == groups) | has_full_attention
        return allowed_pairs & torch.cat([image_token_mask, text_mask.flatten(1)], 1)[:, None]


def _reshape_to_grid(tokens: torch.Tensor) -> torch.Tensor:
    """Return `tokens` reshaped from batch x patches x channels to batch x channels x rows x columns."""
    return tokens.unflatten(1, (round(tokens.shape[1] ** 0.5), -1)).permute(0, 3, 1, 2)


def _encode_positions(positions: torch.Tensor, width: int, max_scale: float) -> torch.Tensor:
    """Return sinusoidal encodings of `positions`, each with `width` channels.

    Their angular frequencies run from 1 down to 1 / `max_scale`.
    """
    angles = positions[:, None] * max_scale ** -torch.linspace(0, 1, width // 2, device=positions.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


def _encode_grid_positions(grid_size: int, width: int, device: torch.device) -> torch.Tensor:
    encodings = _encode_positions(torch.arange(grid_size, device=device), width // 2, grid_size / 2)
    return torch.cat([encodings.repeat(grid_size, 1), encodings.repeat_interleave(grid_size, 0)], 1)
