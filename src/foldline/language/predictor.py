"""Run a trained language model on instructions and cropped images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import torch

from foldline.core.config import Settings, parse_settings
from foldline.language.episodes import CONTEXT_FRAME_COUNT
from foldline.language.examples import downsample_images
from foldline.language.heatmaps import decode_action
from foldline.language.instruction_templates import MEANINGS, Meaning
from foldline.language.network import FoldNet, FoldNetOutput
from foldline.learning.bundle import cache_bundle_loader, load_bundle, save_bundle
from foldline.learning.compute import enable_mixed_precision, to_tensor

FORMAT = "foldline.language/1"
ContextMode = Literal["none", "consecutive", "keyframes"]
CONTEXT_MODES: tuple[ContextMode, ...] = get_args(ContextMode)


class LanguageModelCard(Settings):
    """This model card holds the contents of a language bundle's bundle.json."""

    network: dict[str, Any]
    context: ContextMode
    trained_with: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class EncodedFrame:
    """An encoded frame holds a cropped image and its adapted tokens, so that a keyframe is encoded only once."""

    image: np.ndarray
    tokens: torch.Tensor


@dataclass(frozen=True)
class FoldPrediction:
    """A prediction holds the action, garment mask and garment type predicted for one instruction and one image."""

    # In crop coordinates, with the layout of `folds.IDLE_ACTION`.
    action: np.ndarray
    mask: np.ndarray
    # One for each of GARMENT_TYPES. They are valid for a garment that lies flat.
    type_log_probabilities: np.ndarray
    output: FoldNetOutput

    @property
    def active_action(self) -> np.ndarray:
        """Return the action of the active grippers, as (pick, place) x grippers x 2."""
        return self.action[np.isfinite(self.action[:, 0, 0])].swapaxes(0, 1)


def get_variant_directory(bundle_directory: Path, context_mode: str) -> Path:
    """Return the directory of the model variant for `context_mode`.

    The "keyframes" variant is `bundle_directory` itself, and the comparison variants are its subdirectories.
    """
    return bundle_directory if context_mode == "keyframes" else bundle_directory / context_mode


class FoldPredictor:
    """This predictor wraps a trained `network` and its model `card` with pre-processing and post-processing."""

    def __init__(self, network: FoldNet, card: LanguageModelCard) -> None:
        self.network = network
        self.card = card
        self.image_px = network.backbone.image_px

    @classmethod
    def load(cls, bundle_directory: Path) -> Self:
        """Return a predictor for the model in `bundle_directory`."""
        network, card = load_bundle(bundle_directory, FORMAT, FoldNet)
        return cls(network, parse_settings(LanguageModelCard, card, str(bundle_directory / "bundle.json")))

    def save(self, bundle_directory: Path) -> None:
        """Write the weights and the model card to `bundle_directory`."""
        save_bundle(bundle_directory, FORMAT, self.network, self.card.model_dump())

    @torch.no_grad()
    def encode_frame(self, image: np.ndarray) -> EncodedFrame:
        """Return the cropped RGB `image` with its adapted tokens. Its sides must be `image_px` long."""
        with enable_mixed_precision():
            frozen_tokens = self.network.backbone.encode_images(image[None], self.network.towers.frozen_layers)
            return EncodedFrame(image, self.network.adapters["image"](frozen_tokens))

    def predict_mask_and_type(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the garment mask of a cropped `image`, and the log probability of each garment type."""
        prediction = self.predict_action("fold it", self.encode_frame(image))
        return prediction.mask, prediction.type_log_probabilities

    def predict_meaning(self, text: str) -> tuple[Meaning, float]:
        """Return the most probable meaning of `text`, and its probability."""
        _, _, meaning_logits = self._encode_text(text)
        probabilities = meaning_logits[0].float().softmax(0)
        return MEANINGS[int(probabilities.argmax())], float(probabilities.max())

    @torch.no_grad()
    def predict_action(
        self, text: str, frame: EncodedFrame, context_frames: Sequence[EncodedFrame] = ()
    ) -> FoldPrediction:
        """Return the prediction of the action that the instruction `text` requests in `frame`.

        `context_frames` are earlier frames, latest first, of which at most three are used.
        """
        text_tokens, text_mask, _ = self._encode_text(text)
        # Including `frame` gives the stack its shape even when there is no context.
        frames = (frame, *context_frames[:CONTEXT_FRAME_COUNT])
        context_tokens = torch.stack([encoded.tokens for encoded in frames], 1)[:, 1:]
        context_mask = context_tokens.new_ones(context_tokens.shape[:2], dtype=torch.bool)
        pixels = to_tensor(downsample_images(frame.image[None]))
        with enable_mixed_precision():
            output: FoldNetOutput = self.network(
                frame.tokens, pixels, context_tokens, context_mask, text_tokens[None], text_mask[None]
            )
        mask = output.mask_logits[0].cpu().numpy() > 0
        type_log_probabilities = output.type_logits[0].log_softmax(0).cpu().numpy()
        return FoldPrediction(
            decode_action(output.heatmap_logits[0, 0].cpu(), mask), mask, type_log_probabilities, output
        )

    @torch.no_grad()
    def _encode_text(self, text: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        with enable_mixed_precision():
            frozen_tokens, token_mask = self.network.backbone.encode_texts([text], self.network.towers.frozen_layers)
            adapted_tokens = self.network.adapters["text"](frozen_tokens, token_mask)
            return self.network.encode_instructions(adapted_tokens, token_mask)


load_shared_fold_predictor = cache_bundle_loader(FoldPredictor.load, len(CONTEXT_MODES))
