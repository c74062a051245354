"""Collect grasps in the simulated cell, labelled by the touch classifier."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from foldline.cell.station_config import load_station
from foldline.core.errors import InputError
from foldline.core.seeds import SPLITS
from foldline.datasets.grasps.batches import list_grasp_files
from foldline.datasets.grasps.collector import GraspCollector, make_grasp_batch
from foldline.garments.garment import GarmentSettings
from foldline.learning.registry import get_shipped_bundle
from foldline.pipeline.params.sections import CollectSettings
from foldline.pipeline.stage import Stage
from foldline.policies.grasp_sampling import EVALUATION_SAMPLING


def main(stage: Stage) -> None:
    """Collect one batch per shirt into data/grasps/, with the parameters of `stage`.

    Raise InputError if a split has no grasps.
    """
    settings = stage.read_params("collect", CollectSettings)
    station = load_station(stage.shared.station)
    garment_settings = stage.read_params("garments", GarmentSettings)
    collector = GraspCollector(
        Path("models/candidates/touch"),
        garment_settings=garment_settings,
        descriptor_bundle=get_shipped_bundle("descriptors"),
    )
    jobs = {}
    for split, index, relative_path in settings.shirts.iterate_items():
        batch_directory = "data/grasps" / relative_path.with_suffix("")
        split_collector = replace(collector, sampling=EVALUATION_SAMPLING) if split == "test" else collector
        jobs[batch_directory] = partial(
            make_grasp_batch, split_collector, station, split, stage.shared.seed, index, settings.grasps_per_shirt
        )
    stage.build_outputs(jobs, "collecting grasps")

    for split in SPLITS:
        if not list_grasp_files(Path("data/grasps", split)):
            raise InputError(f"The {split} split has no grasps. Increase collect.shirts, or run 'foldline doctor'.")


if __name__ == "__main__":
    with Stage("collect") as stage:
        main(stage)
