"""Render each cloth state with Blender, and label its pixels."""

from functools import partial

from foldline.datasets.scenes.views import ViewSettings, make_views
from foldline.pipeline.params.sections import SplitCounts
from foldline.pipeline.stage import Stage


def main(stage: Stage) -> None:
    """Render the views of each scene with the parameters of `stage`, and write them to data/views/."""
    settings = stage.read_params("render", ViewSettings)
    jobs = {}
    for split, index, relative_path in stage.read_params("scenes", SplitCounts).iterate_items():
        garment_path = "data/garments" / relative_path
        state_path = "data/states" / relative_path
        rng = stage.make_rng(split, index)
        jobs["data/views" / relative_path] = partial(make_views, garment_path, state_path, settings, rng)
    stage.build_outputs(jobs, "rendering", use_gpu=True)


if __name__ == "__main__":
    with Stage("render") as stage:
        main(stage)
