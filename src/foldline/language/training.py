"""Train the language model: first LoRA, then the rest on cached features, then one variant for each context mode."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from foldline.core.config import Count, Positive, Settings
from foldline.core.progress import show_progress
from foldline.core.seeds import Split, make_rng
from foldline.language.encoders import EncoderSettings, pad_sequences
from foldline.language.examples import Examples
from foldline.language.folds import FOLDS, HALF_FOLDS
from foldline.language.heatmaps import SCORING_SIZE_PX, compute_heatmap_loss, find_peaks
from foldline.language.instruction_templates import MEANINGS, sample_instruction
from foldline.language.network import FoldNet, FoldNetOutput, FusionSettings
from foldline.language.predictor import CONTEXT_MODES, FoldPredictor, LanguageModelCard, get_variant_directory
from foldline.learning.compute import enable_mixed_precision, get_compute_device, to_device, to_tensor
from foldline.learning.training import TrainingCurve, TrainingRun, TrainSettings, train_network

# The relative frequency with which each fold is sampled. Half folds override their family's weight.
_FAMILY_WEIGHTS = {"refine": 3, "sleeve": 4, "side": 1.2, "corner": 0.4}
_FOLD_WEIGHTS = np.array([4 if fold in HALF_FOLDS.values() else _FAMILY_WEIGHTS[fold.family] for fold in FOLDS])
# The relative sentence count of each of MEANINGS.
_MEANING_WEIGHTS = np.array(
    [*np.maximum(_FOLD_WEIGHTS, 1), *(10 if meaning == "nothing" else 1.3 for meaning in MEANINGS[len(FOLDS) :])]
)
_IDLE_FOLD_WEIGHT = 0.3
_MASK_LOSS_WEIGHT = 3
_CHUNK_SIZE = 32
_VALIDATION_BATCH_COUNT = 12
_VALIDATION_BATCH_SIZE = 8
_VALIDATION_THRESHOLD_PX = 10
_LEARNING_RATE_SCALES = {"adapters": 0.3}


class LanguageTrainingSettings(Settings):
    """These settings define the architecture, dataset sizes and training phases of the language model."""

    towers: EncoderSettings = EncoderSettings()
    fusion: FusionSettings = FusionSettings()
    # The count of independently cropped and augmented copies of each episode.
    copies: Count = 2
    sentences: Count = 9000
    # The instruction count for each image: the demonstrated one, and others that the oracle labels.
    instructions: Count = 6
    # The standard deviation of the target heatmaps, in a 384 x 384 image.
    sigma_px: Positive = 7.0
    adapt: TrainSettings = TrainSettings()
    shared: TrainSettings = TrainSettings()
    variant: TrainSettings = TrainSettings()


@dataclass
class _TokenDataset:
    """This dataset holds the image and sentence tokens of one split.

    They are the output of the frozen layers at first, and of the adapted layers after `cache_adapted_tokens`.
    """

    network: FoldNet
    examples: Examples
    # Sentences are sorted by length.
    sentence_tokens: list[torch.Tensor]
    meaning_indices: np.ndarray
    settings: LanguageTrainingSettings
    is_adapted: bool = False

    @classmethod
    def from_examples(
        cls, network: FoldNet, examples: Examples, settings: LanguageTrainingSettings, split: Split, seed: int
    ) -> _TokenDataset:
        """Return a dataset of `examples` and of sentences that are sampled with `seed` from the templates of `split`.

        The frozen layers of `network` encode the sentences, and `settings` determines their count.
        """
        rng = make_rng(seed, "sentences", split)
        sentence_count = settings.sentences if split == "train" else settings.sentences // 16
        counts_by_meaning = np.ceil(sentence_count * _MEANING_WEIGHTS / _MEANING_WEIGHTS.sum()).astype(int)
        meaning_indices = np.repeat(np.arange(len(MEANINGS)), counts_by_meaning)
        texts = [sample_instruction(MEANINGS[index], split, rng) for index in meaning_indices]
        sorted_indices = np.argsort([len(text) for text in texts])
        sentence_tokens = []
        for start in show_progress(range(0, len(texts), _CHUNK_SIZE), "encoding sentences"):
            chunk = [texts[index] for index in sorted_indices[start : start + _CHUNK_SIZE]]
            sentence_tokens += _remove_padding(*network.backbone.encode_texts(chunk, settings.towers.frozen_layers))
        return cls(network, examples, sentence_tokens, meaning_indices[sorted_indices], settings)

    @torch.no_grad()
    def cache_adapted_tokens(self) -> None:
        """Replace all tokens in place with the output of the adapted layers, which then stop training."""
        image_count = len(self.examples["tokens"])
        for start in show_progress(range(0, image_count, _CHUNK_SIZE), "adapting features"):
            indices = torch.arange(start, min(start + _CHUNK_SIZE, image_count))
            self.examples["tokens"][indices] = self._compute_image_tokens(indices).bfloat16().cpu()
        sentence_count = len(self.sentence_tokens)
        for start in range(0, sentence_count, _CHUNK_SIZE):
            end = min(start + _CHUNK_SIZE, sentence_count)
            self.sentence_tokens[start:end] = _remove_padding(*self._compute_text_tokens(range(start, end)))
        self.is_adapted = True

    @torch.no_grad()
    def fit_input_statistics(self) -> None:
        """Fit the standardisation of the network's input projections to a fixed sample of the tokens."""
        rng = np.random.default_rng(0)
        image_indices = torch.tensor(rng.choice(len(self.examples["tokens"]), 48))
        self.network.image_inlet.fit_statistics(self._compute_image_tokens(image_indices).flatten(0, 1))
        text_tokens, text_mask = self._compute_text_tokens(rng.choice(len(self.sentence_tokens), 128).tolist())
        self.network.text_inlet.fit_statistics(text_tokens[text_mask])

    def compute_loss(self, rng: np.random.Generator, batch_size: int, context_modes: Sequence[str]) -> torch.Tensor:
        """Return the weighted sum of the heatmap, mask, type and meaning losses on a batch of `batch_size` examples.

        `rng` samples the batch and one of `context_modes`.
        """
        context_mode = context_modes[int(rng.integers(len(context_modes)))]
        output, labels, target_points, meaning_loss = self._predict_batch(rng, batch_size, context_mode)
        masks = labels["masks"] / 255
        heatmap_losses = compute_heatmap_loss(output.heatmap_logits, target_points, masks, self.settings.sigma_px)
        # Images at a random heading have no valid action labels.
        sample_losses = heatmap_losses.mean((1, 2)) * labels["upright"]
        type_loss_sum = functional.cross_entropy(output.type_logits, labels["kind"], ignore_index=-1, reduction="sum")
        type_loss = type_loss_sum / batch_size
        heatmap_loss = sample_losses.mean()
        mask_loss = functional.binary_cross_entropy_with_logits(output.mask_logits, masks)
        return heatmap_loss + _MASK_LOSS_WEIGHT * mask_loss + type_loss + meaning_loss

    @torch.no_grad()
    def compute_validation_metrics(self, context_mode: str) -> dict[str, float]:
        """Return the fraction of the active grippers' picks and places that are within 10 px of a target point.

        The predictions use `context_mode`, and the fraction has the key "validation".
        """
        rng = np.random.default_rng(0)
        hits = []
        for _ in range(_VALIDATION_BATCH_COUNT if self.is_adapted else 1):
            output, labels, target_points, _ = self._predict_batch(rng, _VALIDATION_BATCH_SIZE, context_mode)
            distances = (find_peaks(output.heatmap_logits)[..., None, :] - target_points).norm(dim=-1)
            errors = distances.nan_to_num(torch.inf).amin(-1)
            is_labelled = target_points[..., 0, 0].isfinite() & labels["upright"][:, None, None]
            hits.append(errors[is_labelled] * SCORING_SIZE_PX < _VALIDATION_THRESHOLD_PX)
        return {"validation": float(torch.cat(hits).float().mean())}

    def _predict_batch(
        self, rng: np.random.Generator, batch_size: int, context_mode: str
    ) -> tuple[FoldNetOutput, Examples, torch.Tensor, torch.Tensor]:
        """Run the network in `context_mode` on `batch_size` examples that are sampled with `rng`.

        Return the network's output, the batch's labels, its target points and the meaning loss.
        """
        examples = self.examples
        rows = torch.tensor(rng.choice(len(examples["picture"]), batch_size))
        batch = {name: examples[name][rows] for name in ("picture", "kind", "upright", "fold", "points", "aims")}
        image_indices = batch["picture"]
        batch |= {name: examples[name][image_indices] for name in ("pixels", "masks")}
        fold_indices, target_points = _sample_fold_targets(batch, self.settings.instructions, rng)
        sentence_indices = self._sample_sentence_indices(fold_indices.ravel(), 2 * batch_size, rng)
        context_indices = self._get_context_indices(rows, context_mode)
        pixels = to_device(batch["pixels"][..., rng.permutation(3).tolist()]) * rng.uniform(0.7, 1.2)
        labels = {name: to_device(batch[name]) for name in ("kind", "upright", "masks")}
        with enable_mixed_precision():
            adapted_tokens, adapted_mask = self._compute_text_tokens(sentence_indices)
            text_tokens, text_mask, meaning_logits = self.network.encode_instructions(adapted_tokens, adapted_mask)
            image_tokens = self._compute_image_tokens(image_indices)
            if context_indices.numel():
                context_tokens = self._compute_image_tokens(context_indices.flatten())
                context_tokens = context_tokens.unflatten(0, context_indices.shape)
            else:
                context_tokens = image_tokens[:, None][:, :0]
            context_mask = to_device(context_indices >= 0)
            # The extra sentences at the end train only the meaning classifier.
            text_tokens = text_tokens[: fold_indices.size].unflatten(0, fold_indices.shape)
            text_mask = text_mask[: fold_indices.size].unflatten(0, fold_indices.shape)
            output = self.network(image_tokens, pixels, context_tokens, context_mask, text_tokens, text_mask)
        target_meanings = to_tensor(self.meaning_indices[sentence_indices])
        meaning_loss = functional.cross_entropy(meaning_logits.float(), target_meanings, label_smoothing=0.02)
        return output, labels, to_device(target_points), meaning_loss

    def _sample_sentence_indices(
        self, fold_indices: np.ndarray, extra_count: int, rng: np.random.Generator
    ) -> list[int]:
        """Return the index of one sentence for each of `fold_indices`, then `extra_count` indices of any meaning.

        `rng` samples all of them near one random quantile of the sentence length, which reduces padding.
        """
        length_quantile = rng.random()
        sentence_count = len(self.sentence_tokens)
        extra_positions = rng.normal(length_quantile, 0.1, extra_count) * sentence_count
        extra_indices = np.clip(extra_positions, 0, sentence_count - 1).astype(int).tolist()
        sentence_indices = []
        for fold_index in fold_indices:
            candidates = np.flatnonzero(self.meaning_indices == fold_index)
            quantile = np.clip(rng.uniform(length_quantile - 0.15, length_quantile + 0.15), 0, 1 - 1e-9)
            sentence_indices.append(int(candidates[int(quantile * len(candidates))]))
        return sentence_indices + extra_indices

    def _get_context_indices(self, rows: torch.Tensor, context_mode: str) -> torch.Tensor:
        """Return the context image indices of the example `rows` in `context_mode`, without columns of only padding."""
        if context_mode == "none":
            return torch.zeros((len(rows), 0), dtype=torch.long)
        indices = self.examples[context_mode][rows]
        return indices[:, (indices >= 0).any(0)]

    def _compute_image_tokens(self, indices: torch.Tensor) -> torch.Tensor:
        tokens = to_device(self.examples["tokens"][indices]).to(self.network.backbone.model.dtype)
        with enable_mixed_precision():
            return tokens if self.is_adapted else self.network.adapters["image"](tokens)

    def _compute_text_tokens(self, indices: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        tokens, token_mask = pad_sequences([self.sentence_tokens[index] for index in indices])
        tokens = tokens.to(self.network.backbone.model.dtype)
        if not self.is_adapted:
            with enable_mixed_precision():
                tokens = self.network.adapters["text"](tokens, token_mask)
        return tokens, token_mask


def _remove_padding(tokens: torch.Tensor, token_mask: torch.Tensor) -> list[torch.Tensor]:
    """Return one bfloat16 CPU tensor for each sentence in `tokens`, without the padding where `token_mask` is False."""
    sentences = tokens.bfloat16().cpu()
    return [sentence[mask] for sentence, mask in zip(sentences, token_mask.cpu(), strict=True)]


def _sample_fold_targets(batch: Examples, fold_count: int, rng: np.random.Generator) -> tuple[np.ndarray, torch.Tensor]:
    """Return `fold_count` fold indices for each example in `batch`, sampled with `rng`, and their target points.

    The targets' shape is batch x folds x heatmaps x points x 2. The first fold is the demonstrated one, if the example
    has one. The oracle's action is the target of the others.
    """
    batch_fold_indices = []
    points = torch.full((len(batch["fold"]), fold_count, *batch["points"].shape[1:]), torch.nan)
    for row, demonstrated_index in enumerate(batch["fold"].tolist()):
        oracle_actions = batch["aims"][row]
        is_active = oracle_actions.isfinite().flatten(1).any(1)
        weights = _FOLD_WEIGHTS * np.where(is_active, 1, _IDLE_FOLD_WEIGHT)
        fold_indices = rng.choice(len(FOLDS), fold_count, replace=False, p=weights / weights.sum())
        points[row, :, :, :, 0] = oracle_actions[fold_indices]
        if demonstrated_index >= 0:
            fold_indices[0] = demonstrated_index
            points[row, 0] = batch["points"][row]
        batch_fold_indices.append(fold_indices)
    return np.array(batch_fold_indices), points.flatten(2, 3)


def train_language_model(
    training_examples: Examples,
    validation_examples: Examples,
    settings: LanguageTrainingSettings,
    run: TrainingRun,
    bundle_directory: Path,
) -> TrainingCurve:
    """Train one variant for each context mode, save them in `bundle_directory`, and return the learning curve.

    The model is fitted to `training_examples` and validated on `validation_examples`. `settings` defines the
    architecture and phases, and `run` supplies the seed and checkpoint path. All variants start from the same weights,
    and train for the same steps on the same batches.
    """
    run.seed_torch()
    arguments = {"towers": settings.towers.pin_revision().model_dump(), "fusion": settings.fusion.model_dump()}
    network = FoldNet(**arguments).to(get_compute_device())
    training_set = _TokenDataset.from_examples(network, training_examples, settings, "train", run.seed)
    validation_set = _TokenDataset.from_examples(network, validation_examples, settings, "validation", run.seed)
    training_set.fit_input_statistics()
    curve = TrainingCurve()

    def train_phase(name: str, phase_settings: TrainSettings, context_modes: Sequence[str], seed: int) -> None:
        checkpoint_path = run.checkpoint_path.with_suffix(f".{name}")
        phase_run = replace(run, title=f"{run.title}: {name}", seed=seed, checkpoint_path=checkpoint_path)
        phase_curve = train_network(
            network,
            lambda rng: training_set.compute_loss(rng, phase_settings.batch_size, context_modes),
            lambda: validation_set.compute_validation_metrics(context_modes[-1]),
            phase_settings,
            phase_run,
            _LEARNING_RATE_SCALES,
        )
        curve.extend({"phase": name} | point for point in phase_curve)  # type: ignore[misc]

    train_phase("adapt", settings.adapt, ["none"], run.seed)
    # Without frozen layers, LoRA trains in every phase, as in the paper.
    if settings.towers.frozen_layers > 0:
        training_set.cache_adapted_tokens()
        validation_set.cache_adapted_tokens()
    train_phase("shared", settings.shared, CONTEXT_MODES, run.seed + 1)
    shared_weights = deepcopy(network.state_dict())
    for context_mode in reversed(CONTEXT_MODES):
        network.load_state_dict(shared_weights)
        train_phase(context_mode, settings.variant, [context_mode], run.seed + 2)
        trained_with = settings.model_dump(exclude={"towers", "fusion"})
        card = LanguageModelCard(network=arguments, context=context_mode, trained_with=trained_with)
        FoldPredictor(network, card).save(get_variant_directory(bundle_directory, context_mode))
    return curve
