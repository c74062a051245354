"""Manage resumable checkpoints for the training stages, and write their learning curves for `dvc plots`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from foldline.core.errors import InputError
from foldline.core.io.files import Arrays, find_shards, write_table
from foldline.learning.registry import find_initial_bundle
from foldline.learning.training import ContinuedTrainSettings, TrainingCurve, TrainingRun
from foldline.pipeline.stage import Stage


def make_resumable_run(stage: Stage, *inputs: Any) -> TrainingRun:
    """Return a training run for `stage` that resumes only from a checkpoint with the same code, seed and `inputs`."""
    checkpoint_path = stage.reserve_cache_path("checkpoint", stage.shared.seed, *inputs)
    return TrainingRun(f"training {stage.name}", stage.shared.seed, checkpoint_path)


def write_curve(stage: Stage, curve: TrainingCurve) -> None:
    """Write the learning `curve` to reports/curves/, in a CSV file named after `stage`."""
    write_table(Path("reports/curves", f"{stage.name}.csv"), pd.DataFrame(curve))


def train_on_shards(
    stage: Stage,
    train_model: Callable[[Arrays, Arrays, ContinuedTrainSettings, TrainingRun, Path], TrainingCurve],
    read_data: Callable[[list[Path]], Arrays],
    data_directory: Path,
    bundle_directory: Path,
) -> None:
    """Call `train_model` to write the model that `stage` is named after to `bundle_directory`, as a resumable run.

    `read_data` reads the train and the validation shards in `data_directory`. The settings are the stage's section of
    params.yaml, and the learning curve is written to reports/curves/.
    """
    settings = stage.read_params(stage.name, ContinuedTrainSettings)
    split_directories = [data_directory / "train", data_directory / "validation"]
    training_data, validation_data = (read_data(find_shards(path)) for path in split_directories)
    if not (training_data and validation_data):
        raise InputError(f"{data_directory} has no train or no validation data. Run 'foldline doctor'.")
    run = make_resumable_run(stage, settings, split_directories, find_initial_bundle(settings.start_from, stage.name))
    write_curve(stage, train_model(training_data, validation_data, settings, run, bundle_directory))
