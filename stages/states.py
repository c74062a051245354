"""Hang, hold or drop each garment in the cloth solver."""

from functools import partial
from pathlib import Path

from foldline.core.io.files import write_json
from foldline.datasets.scenes.states import StateSettings, compute_state_metrics, get_state_type, make_state
from foldline.pipeline.params.sections import SplitCounts
from foldline.pipeline.stage import Stage


def main(stage: Stage) -> None:
    """Simulate the cloth state of each scene with the parameters of `stage`, and write it to data/states/.

    The metrics of the states are written to reports/states.json.
    """
    settings = stage.read_params("states", StateSettings)
    jobs = {}
    for split, index, relative_path in stage.read_params("scenes", SplitCounts).iterate_items():
        garment_path = "data/garments" / relative_path
        scene_type = get_state_type(settings, index)
        rng = stage.make_rng(split, index)
        jobs["data/states" / relative_path] = partial(make_state, garment_path, scene_type, settings, rng)
    stage.build_outputs(jobs, "simulating cloth")
    write_json(Path("reports/states.json"), {"simulated": {"states": compute_state_metrics(jobs)}})


if __name__ == "__main__":
    with Stage("states") as stage:
        main(stage)
