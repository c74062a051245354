"""Render background images of rooms without a garment."""

from functools import partial
from pathlib import Path

from foldline.datasets.scenes.backgrounds import make_background_image
from foldline.pipeline.params.sections import BackgroundCounts
from foldline.pipeline.stage import Stage


def main(stage: Stage) -> None:
    """Render the number of images that the parameters of `stage` set for each split into data/backdrops/."""
    jobs = {}
    for split, count in stage.read_params("backdrops", BackgroundCounts):
        for index in range(count):
            output_path = Path("data/backdrops", split, f"{index:05}.jpg")
            jobs[output_path] = partial(make_background_image, stage.make_rng(split, index))
    stage.build_outputs(jobs, "rendering backgrounds", use_gpu=True)


if __name__ == "__main__":
    with Stage("backdrops") as stage:
        main(stage)
