"""This module implements the training loop that all models share.

A run that resumes from a checkpoint produces the same result as an uninterrupted one.
"""

import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from foldline.core.config import Count, NonNegative, Positive, Settings
from foldline.core.io.files import write_atomically
from foldline.core.process.device_setting import DEVICE_VARIABLE
from foldline.core.process.gpu_memory import translate_gpu_memory_errors
from foldline.core.progress import show_progress
from foldline.learning.batches import prepare_steps
from foldline.learning.compute import get_compute_device
from foldline.learning.loss_history import LossHistory

TrainingCurve = list[dict[str, float]]
_CURVE_POINT_COUNT = 10
_WARM_UP_FRACTION = 0.05
_MAX_GRADIENT_NORM = 2.0


class TrainSettings(Settings):
    """These settings hold the step count, the batch size and the optimiser's hyperparameters."""

    steps: Count = 500
    batch_size: Count = 16
    learning_rate: Annotated[Positive, Field(le=1)] = 0.002
    weight_decay: NonNegative = 0.05


class ContinuedTrainSettings(TrainSettings):
    """These settings also select the initial weights."""

    # A bundle's directory, or "shipped", whose weights training continues from. If empty, they are random.
    start_from: str = ""


@dataclass(frozen=True)
class TrainingRun:
    """This class holds the seed and the checkpoint file that make one training run reproducible and resumable."""

    title: str
    seed: int
    checkpoint_path: Path
    checkpoint_interval_s: float = 30.0
    # Called after each step, with the network in evaluation mode. Training ends when it returns True.
    should_stop: Callable[[], bool] = lambda: False

    def seed_torch(self) -> None:
        """Seed torch's global generator, so that a network that is built next has reproducible initial weights."""
        torch.manual_seed(self.seed)


def train_network(
    network: torch.nn.Module,
    compute_batch_loss: Callable[[np.random.Generator], torch.Tensor],
    compute_validation_metrics: Callable[[], dict[str, float]],
    settings: TrainSettings,
    run: TrainingRun,
    learning_rate_scales: Mapping[str, float] | None = None,
) -> TrainingCurve:
    """Train `network` as `train_on_batches` does, on batches that are cheap enough to draw within the step.

    `compute_batch_loss` must draw its batch from the generator that it receives.
    """
    return train_on_batches(
        network, lambda rng: rng, compute_batch_loss, compute_validation_metrics, settings, run, learning_rate_scales
    )


def train_on_batches[B](
    network: torch.nn.Module,
    sample_batch: Callable[[np.random.Generator], B],
    compute_loss: Callable[[B], torch.Tensor],
    compute_validation_metrics: Callable[[], dict[str, float]],
    settings: TrainSettings,
    run: TrainingRun,
    learning_rate_scales: Mapping[str, float] | None = None,
    worker_count: int = 0,
) -> TrainingCurve:
    """Train `network` with AdamW, a linear warm-up and a cosine decay, and return the training curve.

    `sample_batch` draws the argument of `compute_loss` from the generator that it receives. It runs ahead in
    `worker_count` processes, whose number does not affect the result. `compute_validation_metrics` supplies the metrics
    of each point on the curve. `settings` holds the hyperparameters, and `run` the seed and the checkpoint file to
    resume from. `learning_rate_scales` maps parameter name prefixes to learning rate multipliers.
    """
    network.to(get_compute_device())
    parameter_groups = _group_parameters(network, learning_rate_scales or {})
    optimiser = torch.optim.AdamW(parameter_groups, weight_decay=settings.weight_decay, fused=True)
    losses: list[float] = []
    curve: TrainingCurve = []
    if run.checkpoint_path.exists():
        losses, curve = _load_checkpoint(run.checkpoint_path, network, optimiser)
    last_checkpoint_s = time.monotonic()
    validation_interval = math.ceil(settings.steps / _CURVE_POINT_COUNT)
    remaining_steps = range(len(losses) + 1, settings.steps + 1)
    history = LossHistory(run.title, losses)
    memory_message = (
        f"Training '{run.title}' exhausted the GPU's memory. Lower its batch_size from {settings.batch_size}, close "
        f"other programs that use the GPU, or set {DEVICE_VARIABLE}=cpu to resume on the CPU."
    )
    # Each step has its own seed, so a checkpoint needs no generator state.
    prepared_steps = prepare_steps(sample_batch, run.seed, remaining_steps, worker_count)
    with closing(prepared_steps), translate_gpu_memory_errors(memory_message):
        for step in show_progress(remaining_steps, run.title, settings.steps, len(losses)):
            prepared_step = next(prepared_steps)
            torch.manual_seed(prepared_step.torch_seed)
            network.train()
            loss = compute_loss(prepared_step.batch)
            _update_weights(network, optimiser, loss, _compute_learning_rate(step, settings))
            history.append_loss(loss)
            network.eval()
            if run.should_stop():
                break
            is_last_step = step == settings.steps
            if is_last_step or step % validation_interval == 0:
                mean_loss = float(np.mean(history.read_losses()[-validation_interval:]))
                curve.append({"step": step, "loss": mean_loss, **compute_validation_metrics()})
            if is_last_step or time.monotonic() - last_checkpoint_s >= run.checkpoint_interval_s:
                _save_checkpoint(run.checkpoint_path, network, optimiser, history.read_losses(), curve)
                last_checkpoint_s = time.monotonic()
    # After an early stop, the last losses have not been checked for divergence.
    history.read_losses()
    network.eval()
    return curve


def _update_weights(
    network: torch.nn.Module, optimiser: torch.optim.Optimizer, loss: torch.Tensor, learning_rate: float
) -> None:
    for group in optimiser.param_groups:
        group["lr"] = learning_rate * group["lr_scale"]
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
    optimiser.step()


def _compute_learning_rate(step: int, settings: TrainSettings) -> float:
    elapsed_fraction = (step - 0.5) / settings.steps
    warm_up_factor = elapsed_fraction / _WARM_UP_FRACTION
    decay_factor = (1 + math.cos(math.pi * elapsed_fraction)) / 2
    return settings.learning_rate * min(warm_up_factor, decay_factor)


def _group_parameters(network: torch.nn.Module, learning_rate_scales: Mapping[str, float]) -> list[dict[str, Any]]:
    parameters_by_scale: dict[float, list[torch.Tensor]] = {}
    for name, parameter in network.named_parameters():
        matching_scales = (scale for prefix, scale in learning_rate_scales.items() if name.startswith(prefix))
        parameters_by_scale.setdefault(next(matching_scales, 1.0), []).append(parameter)
    return [{"params": parameters, "lr_scale": scale} for scale, parameters in parameters_by_scale.items()]


def _save_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, losses: list[float], curve: TrainingCurve
) -> None:
    tensors = {f"network/{name}": value.contiguous() for name, value in network.state_dict().items()}
    for parameter_index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{parameter_index}/{name}": value.contiguous() for name, value in state.items()}
    with write_atomically(path) as temporary_path:
        save_file(tensors, temporary_path, {"history": json.dumps([losses, curve])})


def _load_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[list[float], TrainingCurve]:
    """Restore `network` and `optimiser` from `path`, and return the losses and the curve of the completed steps."""
    tensors_by_prefix: dict[str, dict[str, torch.Tensor]] = {}
    for key, value in load_file(path).items():
        prefix, name = key.split("/")
        tensors_by_prefix.setdefault(prefix, {})[name] = value
    network.load_state_dict(tensors_by_prefix.pop("network"))
    optimiser_state = {int(parameter_index): state for parameter_index, state in tensors_by_prefix.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": optimiser_state})
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["history"])
