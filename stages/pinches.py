"""Compute geometric affordance labels on the hanging shirts of simulated trials."""

from functools import partial

from foldline.cell.station_config import load_station
from foldline.core.limits import MAX_COUNT
from foldline.core.seeds import Split
from foldline.datasets.grasps.affordance_labels import AffordanceLabelSettings
from foldline.garments.garment import GarmentSettings
from foldline.learning.registry import MODEL_NAMES, get_shipped_bundle
from foldline.pipeline.params.sections import iterate_split_items
from foldline.pipeline.stage import Stage
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.settings import PolicySettings
from foldline.trials.affordance_trials import make_affordance_labels
from foldline.trials.in_air_task import InAirTask
from foldline.trials.task import Trial


def main(stage: Stage) -> None:
    """Label trials of the shipped models with the parameters of `stage`, and write their shards to data/affordance/."""
    settings = stage.read_params("pinches", AffordanceLabelSettings)
    garment_settings = stage.read_params("garments", GarmentSettings)
    # Labels come from the cell that the station file describes, without a real or shifted station's differences.
    station = load_station(stage.shared.station).model_copy(
        update={"kind": "simulated", "devices": None, "physical": None, "shift_seed": None}
    )
    bundles = {model: get_shipped_bundle(model) for model in MODEL_NAMES}
    task = InAirTask(make_goal("fold"))
    trial_counts: dict[Split, int] = {
        "train": settings.scenes,
        "validation": settings.held_out,
        "test": settings.held_out,
    }
    jobs = {}
    for split, index, relative_path in iterate_split_items(trial_counts):
        trial = Trial(station, bundles, PolicySettings(in_air=True), task, split, garment_settings=garment_settings)
        seed = stage.shared.seed * MAX_COUNT + index
        jobs["data/affordance" / relative_path] = partial(
            make_affordance_labels, trial, seed, settings.rotations, settings.sweeps
        )
    stage.build_outputs(jobs, "labelling grasps")


if __name__ == "__main__":
    with Stage("pinches") as stage:
        main(stage)
