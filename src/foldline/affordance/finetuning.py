"""Fine-tune the affordance network on grasps with tactile labels, and train a baseline on those grasps alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from foldline.affordance.network import DYNAMIC_GRASP_CHANNEL, AffordanceNetwork
from foldline.affordance.offset_shifts import fit_offset_shifts
from foldline.affordance.training import DEPTH_ONLY, augment_views, compute_precision_at_k
from foldline.core.config import NonNegative, Positive, Settings
from foldline.core.geometry.camera import make_pixel_grid
from foldline.core.io.files import Arrays, select_rows
from foldline.learning.compute import to_tensor
from foldline.learning.training import TrainingCurve, TrainingRun, TrainSettings, train_network

# The subdirectories of a fine-tuned bundle's baselines: one trained only on geometric labels, one only on the grasps.
SIM2REAL = "sim2real"
REAL2REAL = "real2real"
_BASELINE_LEARNING_RATE = 0.002
_MIN_LOG_WEIGHT = -30


class FinetuneSettings(Settings):
    """These settings configure the fine-tuning loss and the optimiser."""

    neighbourhood_sigma_cells: Positive = 1.0
    smoothness_weight: NonNegative = 0.05
    consistency_weight: NonNegative = 0.1
    train: TrainSettings = TrainSettings()


def score_grasps(network: AffordanceNetwork, grasps: Arrays) -> np.ndarray:
    """Return the probability that `network` predicts for each of `grasps` to be good and hold the intended fabric."""
    return select_grasp_values(network.predict_success(grasps), grasps)


def select_grasp_values(values: np.ndarray, grasps: Arrays) -> np.ndarray:
    """Return the entry of the n x rows x columns x offsets `values` at the cell and offset of each of n `grasps`."""
    rows, columns = grasps["cell"].T
    return values[np.arange(len(rows)), rows, columns, grasps["offset"]]


def compute_finetuning_loss(
    predicted: torch.Tensor, prior: torch.Tensor, cells: np.ndarray, is_good: np.ndarray, settings: FinetuneSettings
) -> torch.Tensor:
    """Return the loss of the n x rows x columns `predicted` probabilities, for n grasps at `cells` (row, column).

    It sums the squared error from the label `is_good` around each grasp, the total variation, and the deviation from
    `prior`, which is 0 off the garment. `settings` supplies the neighbourhood's width and the terms' weights. The
    optimiser adds the fourth term, weight decay.
    """
    offsets = make_pixel_grid(predicted.shape[2], predicted.shape[1])[..., ::-1] - cells[:, None, None]
    log_weights = np.square(offsets).sum(-1) / (-2 * settings.neighbourhood_sigma_cells**2)
    is_fabric = prior > 0
    weights = to_tensor(np.exp(np.maximum(log_weights, _MIN_LOG_WEIGHT))) * is_fabric
    squared_errors = (predicted - to_tensor(is_good).float()[:, None, None]).square()
    label_loss = ((weights * squared_errors).sum((1, 2)) / weights.sum((1, 2)).clamp_min(1e-20)).mean()
    vertical_variation = predicted.diff(dim=1)[is_fabric[:, 1:] & is_fabric[:, :-1]].abs().sum()
    horizontal_variation = predicted.diff(dim=2)[is_fabric[..., 1:] & is_fabric[..., :-1]].abs().sum()
    smoothness_loss = (vertical_variation + horizontal_variation) / is_fabric.sum()
    consistency_loss = (predicted - prior)[is_fabric].square().mean()
    return label_loss + settings.smoothness_weight * smoothness_loss + settings.consistency_weight * consistency_loss


def train_network_on_grasps(
    network: AffordanceNetwork,
    prior: AffordanceNetwork,
    training: Arrays,
    validation: Arrays,
    settings: FinetuneSettings,
    run: TrainingRun,
) -> TrainingCurve:
    """Train `network` on the grasps in `training`, regularised towards `prior`, and return the training curve.

    The curve records the precision at k on the grasps in `validation`, unless it is empty. `settings` configures the
    loss and the optimiser, and `run` supplies the seed and the checkpoint file.
    """
    prior_probabilities = prior.predict_success(training)[np.arange(len(training["offset"])), :, :, training["offset"]]

    def compute_batch_loss(rng: np.random.Generator) -> torch.Tensor:
        indices = rng.integers(len(prior_probabilities), size=settings.train.batch_size)
        grasps = augment_views(select_rows(training, indices), rng)
        probabilities = network(grasps).compute_success_probabilities()
        predicted = probabilities[torch.arange(len(indices)), :, :, to_tensor(grasps["offset"]).long()]
        masked_prior = to_tensor(prior_probabilities[indices] * np.isfinite(grasps["depth_m"]))
        return compute_finetuning_loss(predicted, masked_prior, grasps["cell"], grasps["success"], settings)

    def compute_validation_metrics() -> dict[str, float]:
        if not validation:
            return {}
        return {"validation": compute_precision_at_k(score_grasps(network, validation), validation["success"])}

    return train_network(network, compute_batch_loss, compute_validation_metrics, settings.train, run)


def load_network_and_prior(bundle: Path) -> tuple[AffordanceNetwork, AffordanceNetwork]:
    """Return the network in the directory `bundle` and its prior, both extended by the outline input if they lack it.

    The prior is always the network that was trained on geometric labels alone, even if `bundle` is fine-tuned.
    """
    prior_bundle = bundle / SIM2REAL if (bundle / SIM2REAL).is_dir() else bundle
    return _load_with_outline(bundle), _load_with_outline(prior_bundle)


def finetune_network(
    initial_bundle: Path, training: Arrays, validation: Arrays, settings: FinetuneSettings, run: TrainingRun
) -> tuple[AffordanceNetwork, TrainingCurve]:
    """Return the network in `initial_bundle`, fine-tuned on the grasps in `training`, and the training curve.

    Each arm's offset shift is fitted first. `validation`, `settings` and `run` are as in `train_network_on_grasps`.
    """
    network, prior = load_network_and_prior(initial_bundle)
    prior.offset_shifts.copy_(fit_offset_shifts(prior, training))
    network.offset_shifts.copy_(prior.offset_shifts)
    return network, train_network_on_grasps(network, prior, training, validation, settings, run)


def finetune_affordance(
    initial_bundle: Path,
    training: Arrays,
    validation: Arrays,
    settings: FinetuneSettings,
    run: TrainingRun,
    bundle: Path,
) -> TrainingCurve:
    """Fine-tune the network in `initial_bundle` on the grasps in `training`, and return the training curve.

    The network and its baselines are saved to `bundle`. `validation` holds the grasps for the curve's metric,
    `settings` configures the loss and the optimiser, and `run` supplies the seed and the checkpoint file.
    """
    network, curve = finetune_network(initial_bundle, training, validation, settings, run)
    prior = load_network_and_prior(initial_bundle)[1]
    baseline = _train_baseline(network.mirrored, prior, training, settings, run)
    grasp_count = len(training["grasp"])
    network.save(bundle, fine_tuned_on_grasps=grasp_count)
    prior.save(bundle / SIM2REAL, fine_tuned_on_grasps=0)
    baseline.save(bundle / REAL2REAL, fine_tuned_on_grasps=grasp_count)
    if (initial_bundle / DEPTH_ONLY).is_dir():
        AffordanceNetwork.load(initial_bundle / DEPTH_ONLY).save(bundle / DEPTH_ONLY, fine_tuned_on_grasps=0)
    return curve


def _load_with_outline(bundle: Path) -> AffordanceNetwork:
    stored_network = AffordanceNetwork.load(bundle)
    network = AffordanceNetwork(stored_network.mirrored, DYNAMIC_GRASP_CHANNEL, outline=True)
    network.copy_weights(stored_network)
    return network.to(stored_network.head.weight.device).eval()


def _train_baseline(
    mirrored: bool, prior: AffordanceNetwork, training: Arrays, settings: FinetuneSettings, run: TrainingRun
) -> AffordanceNetwork:
    """Return a network trained from random weights on the grasps in `training`. `prior` supplies only the garment mask.

    `mirrored` is the network's constructor argument. `settings` applies with the baseline's learning rate and no
    consistency loss, and `run` with a separate checkpoint file.
    """
    run.seed_torch()
    baseline = AffordanceNetwork(mirrored, DYNAMIC_GRASP_CHANNEL, outline=True)
    train_settings = settings.train.model_copy(update={"learning_rate": _BASELINE_LEARNING_RATE})
    baseline_settings = settings.model_copy(update={"consistency_weight": 0, "train": train_settings})
    baseline_run = replace(
        run, title="training the baseline", checkpoint_path=run.checkpoint_path.with_suffix(f".{REAL2REAL}")
    )
    train_network_on_grasps(baseline, prior, training, {}, baseline_settings, baseline_run)
    return baseline
