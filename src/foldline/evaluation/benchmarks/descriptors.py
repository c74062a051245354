"""Benchmark descriptor training and inference against the paper's method, which is timed in the same run."""

import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foldline.core.seeds import make_rng
from foldline.core.views import read_view
from foldline.datasets.scenes.generation import SceneConfig, make_scene
from foldline.datasets.scenes.views import ViewSettings
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.training import (
    DescriptorSettings,
    DescriptorTrainer,
    compute_region_accuracy,
    load_validation_views,
)
from foldline.evaluation.benchmarks.paper_baseline import PAPER_TRAIN_SETTINGS, PaperNetwork, PaperTrainer
from foldline.evaluation.timing import describe_comparison, measure_duration_s, measure_median_duration_s
from foldline.learning.compute import get_compute_device, to_tensor, wait_for_device
from foldline.learning.training import TrainingRun, TrainSettings, train_network

_TARGET_ACCURACY = 0.8
_VALIDATION_VIEW_COUNT = 100
# Our accuracy is measured after these fractions of the time budget.
_VALIDATION_FRACTIONS = (0.0125, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def benchmark_locate(bundle: Path, repeat_count: int = 7) -> dict[str, Any]:
    """Return a comparison of the time that `bundle` takes to locate a masked frame's keypoints with a baseline.

    The baseline is one fp32 forward pass of the paper's network. Each time is the median of `repeat_count` calls.
    """
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        view = read_view(
            make_scene(SceneConfig(render=ViewSettings(cameras=1, crop=False)), "test", 0, Path(directory)), 0
        )
    model = DescriptorModel.load(bundle)
    paper_network = PaperNetwork().eval()
    mask = view.mask
    depth_m = view.depth_m if model.card.input == "depth" else None

    def locate_keypoints() -> None:
        DescribedPhoto(model, view.colour, mask=mask, depth_m=depth_m).locate_keypoints()

    with torch.no_grad():
        ours_s = measure_median_duration_s(locate_keypoints, repeat_count)
        baseline_s = measure_median_duration_s(lambda: paper_network(to_tensor(view.colour[None])).cpu(), repeat_count)
    return describe_comparison(ours_s, baseline_s, "seconds for a masked 960x540 frame")


def benchmark_training(data_directory: Path, settings: DescriptorSettings, budget_s: float = 600) -> dict[str, Any]:
    """Return how soon training with `settings` reaches the accuracy that the paper's method has after `budget_s`.

    The result holds both times, their ratio and the measured accuracies. Both methods train on the scenes in
    `data_directory`, in bf16 where it is available. Validation is not timed.
    """
    views = [
        (name, view) for name, view in load_validation_views(data_directory, _VALIDATION_VIEW_COUNT) if name == "shirt"
    ]
    torch.manual_seed(0)
    paper = PaperTrainer(data_directory)
    baseline_s, baseline_steps = _train_within_budget(
        budget_s, "the paper's recipe", paper.network, paper.compute_batch_loss, PAPER_TRAIN_SETTINGS
    )
    baseline_accuracy = compute_region_accuracy(paper.compute_view_descriptors, views)
    trainer = DescriptorTrainer(data_directory, settings, 0)
    accuracy_by_time_s: dict[float, float] = {}
    validation_times_s = [fraction * budget_s for fraction in _VALIDATION_FRACTIONS]

    def should_stop(elapsed_s: float) -> bool:
        if validation_times_s and elapsed_s >= validation_times_s[0]:
            validation_times_s.pop(0)
            accuracy_by_time_s[elapsed_s] = compute_region_accuracy(trainer.compute_view_descriptors, views)
        return max(accuracy_by_time_s.values(), default=0) >= max(baseline_accuracy, _TARGET_ACCURACY)

    def find_time_to_accuracy_s(accuracy: float) -> float | None:
        return min((time_s for time_s, reached in accuracy_by_time_s.items() if reached >= accuracy), default=None)

    network = trainer.model.network
    total_s, _ = _train_within_budget(
        budget_s,
        "Foldline",
        network,
        trainer.compute_batch_loss,
        settings.train,
        network.learning_rate_scales,
        should_stop,
    )
    if total_s not in accuracy_by_time_s:
        accuracy_by_time_s[total_s] = compute_region_accuracy(trainer.compute_view_descriptors, views)
    ours_s = find_time_to_accuracy_s(baseline_accuracy)
    unit = "seconds to the validation accuracy of the paper's recipe"
    return describe_comparison(ours_s or total_s, baseline_s, unit) | {
        "reached": ours_s is not None,
        "baseline_accuracy": baseline_accuracy,
        "baseline_steps": baseline_steps,
        "seconds_to_80_percent": find_time_to_accuracy_s(_TARGET_ACCURACY),
        "accuracy_by_seconds": {f"{time_s:.0f}": accuracy for time_s, accuracy in accuracy_by_time_s.items()},
    }


def _train_within_budget(
    budget_s: float,
    title: str,
    network: torch.nn.Module,
    compute_loss: Callable[[np.random.Generator], torch.Tensor],
    settings: TrainSettings,
    learning_rate_scales: Mapping[str, float] | None = None,
    should_stop: Callable[[float], bool] = lambda _: False,
) -> tuple[float, int]:
    """Train `network` on `compute_loss` for about `budget_s`, and return the elapsed seconds and the step count.

    The schedule of `settings` is resized to the budget, and `learning_rate_scales` scales its rate per submodule.
    `title` labels the progress bar. `should_stop` receives the elapsed seconds after each step, and returns True to end
    the training early.
    """
    network.to(get_compute_device()).train()
    step_count = max(round(budget_s / _estimate_step_duration_s(compute_loss, budget_s / 100)), 1)
    durations_s: list[float] = []
    start_s = time.perf_counter()

    def record_step() -> bool:
        nonlocal start_s
        wait_for_device()
        durations_s.append(time.perf_counter() - start_s)
        elapsed_s = sum(durations_s)
        is_finished = should_stop(elapsed_s) or elapsed_s >= budget_s
        start_s = time.perf_counter()
        return is_finished

    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        run = TrainingRun(title, 0, Path(directory, "end"), np.inf, record_step)
        train_network(
            network, compute_loss, dict, settings.model_copy(update={"steps": step_count}), run, learning_rate_scales
        )
    return sum(durations_s), len(durations_s)


def _estimate_step_duration_s(compute_loss: Callable[[np.random.Generator], torch.Tensor], budget_s: float) -> float:
    """Return the mean duration of a forward and backward pass of `compute_loss`, measured for about `budget_s`.

    No optimiser step is taken.
    """
    rng = make_rng("trial")
    durations_s: list[float] = []
    # The first pass is a warm-up, and is excluded from the mean.
    while sum(durations_s[1:]) < budget_s:
        durations_s.append(measure_duration_s(lambda: compute_loss(rng).backward()))
    return float(np.mean(durations_s[1:]))
