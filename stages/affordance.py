"""Train the affordance U-Net on the geometric labels."""

from pathlib import Path

from foldline.affordance.training import read_labelled_views, train_affordance
from foldline.pipeline.stage import Stage
from foldline.pipeline.training import train_on_shards


def main(stage: Stage) -> None:
    """Train on data/affordance/ with the parameters of `stage`, and write models/affordance_from_labels/."""
    bundle_directory = Path("models/affordance_from_labels")
    train_on_shards(stage, train_affordance, read_labelled_views, Path("data/affordance"), bundle_directory)


if __name__ == "__main__":
    with Stage("affordance") as stage:
        main(stage)
