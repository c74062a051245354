"""Simulate grasps on static garments, and store the tactile depth frames for the touch classifier."""

from functools import partial
from pathlib import Path

from foldline.cell.station_config import load_station
from foldline.core.io.files import find_shards
from foldline.core.seeds import SPLITS
from foldline.datasets.grasps.tactile_samples import TactileDatasetSettings, make_tactile_samples
from foldline.pipeline.stage import Stage


def main(stage: Stage) -> None:
    """Simulate tactile sequences with the parameters of `stage`, and write one shard per scene to data/touches/."""
    settings = stage.read_params("touches", TactileDatasetSettings)
    station = load_station(stage.shared.station)
    jobs = {}
    for split in SPLITS:
        borderline_count = settings.close_calls if split == "train" else 0
        for state_path in find_shards(Path("data/states", split))[: settings.scenes]:
            garment_path = Path("data/garments", split, state_path.name)
            rng = stage.make_rng(split, state_path.stem)
            jobs[Path("data/touches", split, state_path.name)] = partial(
                make_tactile_samples, garment_path, state_path, station, settings.per_class, borderline_count, rng
            )
    stage.build_outputs(jobs, "simulating tactile frames")


if __name__ == "__main__":
    with Stage("touches") as stage:
        main(stage)
