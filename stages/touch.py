"""Train the touch classifier on simulated tactile frames."""

from functools import partial
from pathlib import Path

from foldline.core.io.files import read_shards
from foldline.pipeline.stage import Stage
from foldline.pipeline.training import train_on_shards
from foldline.touch.training import DATA_FORMAT, train_touch_classifier


def main(stage: Stage) -> None:
    """Train on data/touches/ with the parameters of `stage`, and write the bundle to models/candidates/touch/."""
    read_samples = partial(read_shards, file_format=DATA_FORMAT)
    bundle_directory = Path("models/candidates/touch")
    train_on_shards(stage, train_touch_classifier, read_samples, Path("data/touches"), bundle_directory)


if __name__ == "__main__":
    with Stage("touch") as stage:
        main(stage)
