"""Define SigLIP's image and text encoders.

The first layers are frozen, so their output can be cached. The layers after them are adapted with LoRA.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from foldline.core.config import Count, NonNegativeInt, Settings
from foldline.core.errors import FoldlineError, InputError
from foldline.core.io.model_hub import load_model_with_cache
from foldline.learning.compute import get_compute_device, has_bf16, to_device, to_tensor

MAX_TOKENS = 64


class EncoderSettings(Settings):
    """These settings select the pretrained backbone, its frozen and adapted layers, and the LoRA rank and scale."""

    # A Hugging Face repository name, or a local directory.
    name: str = "google/siglip-base-patch16-224"
    revision: str = "main"
    # Layers after these two groups are omitted.
    frozen_layers: NonNegativeInt = 5
    adapted_layers: Count = 1
    rank: Count = 8
    alpha: Count = 32

    def pin_revision(self) -> EncoderSettings:
        """Return a copy in which `revision` is resolved to a commit hash."""
        return self.model_copy(update={"revision": load_backbone(self.name, self.revision).revision})


class SiglipBackbone:
    """This backbone loads the pretrained SigLIP model `name` at `revision` with its tokenizer, and freezes it."""

    def __init__(self, name: str, revision: str) -> None:
        try:
            import transformers
            from huggingface_hub import hf_hub_download
            from tokenizers import Tokenizer
        except ImportError as error:
            raise FoldlineError("Instructions need the extra 'language'. Install foldline[language].") from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer_path = Path(name, "tokenizer.json")
            if not tokenizer_path.is_file():
                tokenizer_path = Path(
                    load_model_with_cache(hf_hub_download, name, tokenizer_path.name, revision=revision)
                )
                # The cache names each snapshot directory after its commit.
                revision = tokenizer_path.parent.name
            model = load_model_with_cache(
                transformers.SiglipModel.from_pretrained,
                name,
                revision=revision,
                use_safetensors=True,
                dtype=torch.bfloat16 if has_bf16() else torch.float32,
                attn_implementation="eager",
            )
        except (OSError, ValueError) as error:
            message = f"Cannot load the backbone {name}. Connect to Hugging Face once, or name a local directory."
            raise FoldlineError(message) from error
        self.model = model.to(get_compute_device()).eval().requires_grad_(False)
        self.revision = revision
        self.image_px = model.config.vision_config.image_size
        self.width = model.config.vision_config.hidden_size
        self.layers = {"image": model.vision_model.encoder.layers, "text": model.text_model.encoder.layers}
        self.tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self.tokenizer.no_padding()

    def tokenise_text(self, text: str) -> Any:
        """Return the tokenizer's encoding of `text`, in lower case and without punctuation, as in SigLIP's training."""
        words = re.findall(r"[^\W_]+", text.lower().replace("'", ""))
        return self.tokenizer.encode(" ".join(words))

    @torch.no_grad()
    def encode_images(self, images: np.ndarray, layer_count: int) -> torch.Tensor:
        """Return one token for each patch of the square RGB `images`, after the first `layer_count` encoder layers."""
        pixels = (to_tensor(images).permute(0, 3, 1, 2) / 127.5 - 1).to(self.model.dtype)
        return _apply_layers(self.layers["image"][:layer_count], self.model.vision_model.embeddings(pixels))

    @torch.no_grad()
    def encode_texts(self, texts: Sequence[str], layer_count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the tokens of `texts` after the first `layer_count` layers, and a mask that is False for padding."""
        token_ids, token_mask = pad_sequences([torch.tensor(self.tokenise_text(text).ids) for text in texts])
        token_count = token_ids.shape[1]
        if token_count > MAX_TOKENS:
            raise InputError(
                f"The instruction has {token_count} tokens, and the limit is {MAX_TOKENS}. Use one short sentence."
            )
        embeddings = self.model.text_model.embeddings(token_ids)
        return _apply_layers(self.layers["text"][:layer_count], embeddings, token_mask), token_mask


load_backbone = cache(SiglipBackbone)


class AdaptedLayers(nn.Module):
    """These are the encoder layers of `modality` that `settings` adapts, with LoRA on the query and value projections.

    Only the LoRA weights are trained and stored.
    """

    def __init__(self, settings: EncoderSettings, modality: str) -> None:
        super().__init__()
        # Loading the backbone first reports a missing extra, before the import below can fail.
        encoder_layers = load_backbone(settings.name, settings.revision).layers[modality]
        from peft import LoraConfig, inject_adapter_in_model

        end_index = settings.frozen_layers + settings.adapted_layers
        if end_index > len(encoder_layers):
            raise InputError(
                f"frozen_layers + adapted_layers is {end_index}, but {settings.name} has {len(encoder_layers)} layers. "
                "Lower one of them."
            )
        config = LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=["q_proj", "v_proj"])
        layers: Any = inject_adapter_in_model(config, deepcopy(encoder_layers[settings.frozen_layers : end_index]))
        self.lora = nn.ModuleList(
            module.float() for name, module in layers.named_modules() if name.endswith(("_A", "_B"))
        )
        # A tuple is not registered as a submodule, which keeps the pretrained weights out of the state dict.
        self._layers = tuple(layers)

    def forward(self, tokens: torch.Tensor, token_mask: torch.Tensor | None = None) -> torch.Tensor:
        """Return the layer-normalised output of the adapted layers for `tokens`. `token_mask` is False for padding."""
        tokens = _apply_layers(self._layers, tokens, token_mask)
        return nn.functional.layer_norm(tokens, tokens.shape[-1:])


def make_attention_bias(attention_mask: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Return an additive attention bias of `dtype` that suppresses the pairs for which `attention_mask` is False.

    The mask's shape is batch x queries x keys. The bias has an additional axis that broadcasts over the heads.
    """
    return torch.zeros_like(attention_mask, dtype=dtype).masked_fill_(~attention_mask, -1e4)[:, None]


def pad_sequences(sequences: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the CPU `sequences` zero-padded to one tensor on the compute device, and a mask, False for padding."""
    masks = [torch.ones(len(sequence), dtype=torch.bool) for sequence in sequences]
    padded_sequences = nn.utils.rnn.pad_sequence(list(sequences), batch_first=True)
    padded_masks = nn.utils.rnn.pad_sequence(masks, batch_first=True)
    return to_device(padded_sequences), to_device(padded_masks)


def _apply_layers(layers: Any, tokens: torch.Tensor, token_mask: torch.Tensor | None = None) -> torch.Tensor:
    bias = None if token_mask is None else make_attention_bias(token_mask[:, None], tokens.dtype)
    for layer in layers:
        tokens = layer(tokens, bias)
    return tokens
