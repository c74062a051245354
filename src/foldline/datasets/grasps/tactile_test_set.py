"""Generate tactile samples of test scenes directly from their seeds."""

import tempfile
from functools import partial
from pathlib import Path

from foldline.cell.station_config import Station
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import make_rng
from foldline.datasets.grasps.tactile_samples import TactileDatasetSettings, make_tactile_samples
from foldline.datasets.scenes.generation import SceneConfig, make_garment_and_state


def make_tactile_test_set(config: SceneConfig, station: Station, scene_count: int, output_directory: Path) -> None:
    """Write tactile samples of the first `scene_count` test scenes of `config` to `output_directory`.

    The grasps are simulated with the jaws of `station`.
    """
    jobs = [partial(_make_test_shard, config, station, index, output_directory) for index in range(scene_count)]
    run_in_parallel(jobs, "simulating tactile samples")


def _make_test_shard(config: SceneConfig, station: Station, index: int, output_directory: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory_name:
        garment_path, state_path = make_garment_and_state(config, "test", index, Path(directory_name))
        rng = make_rng(config.seed, "touches", "test", f"{index:05}")
        output_path = output_directory / f"{index:05}.npz"
        make_tactile_samples(garment_path, state_path, station, TactileDatasetSettings().per_class, 0, rng, output_path)
