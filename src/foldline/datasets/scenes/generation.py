"""Generate whole scenes from their seeds, exactly as the stages `garments`, `states` and `render` do."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from foldline.core.config import NonNegativeInt, Settings
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import Split, make_rng
from foldline.datasets.scenes.backgrounds import make_background_image
from foldline.datasets.scenes.states import StateSettings, get_state_type, make_state
from foldline.datasets.scenes.views import ViewSettings, make_views
from foldline.garments.dataset_garments import GarmentFileSettings, make_garment_job
from foldline.garments.garment import GarmentSettings

_SCENES_PER_BACKGROUND = 5


class SceneConfig(Settings):
    """This configuration holds the sections of params.yaml that determine a scene."""

    seed: NonNegativeInt = 0
    garments: GarmentSettings = GarmentSettings()
    garment_files: GarmentFileSettings = GarmentFileSettings()
    states: StateSettings = StateSettings()
    render: ViewSettings = ViewSettings()


def make_garment_and_state(config: SceneConfig, split: Split, index: int, directory: Path) -> tuple[Path, Path]:
    """Write `garment.npz` and `state.npz` of scene `index` of `split` to `directory`, and return their paths.

    `config` supplies the seed and the settings for the garment and the state.
    """
    garment_path = directory / "garment.npz"
    state_path = directory / "state.npz"
    write_garment = make_garment_job(config.garments, config.garment_files, config.seed, split, index)
    write_garment(garment_path)
    state_type = get_state_type(config.states, index)
    make_state(garment_path, state_type, config.states, make_rng(config.seed, "states", split, index), state_path)
    return garment_path, state_path


def make_scene(config: SceneConfig, split: Split, index: int, directory: Path) -> Path:
    """Write the garment, state and views of scene `index` of `split` to `directory`, and return the views' path.

    `config` supplies the seed and the settings for all three.
    """
    garment_path, state_path = make_garment_and_state(config, split, index, directory)
    views_path = directory / "views.npz"
    make_views(garment_path, state_path, config.render, make_rng(config.seed, "render", split, index), views_path)
    return views_path


@contextmanager
def make_temporary_dataset(config: SceneConfig, scene_counts: Mapping[Split, int]) -> Iterator[Path]:
    """Yield a temporary directory of scenes generated from `config`, in the layout of a workspace's `data`.

    `scene_counts` maps each split to its scene count. There is one background image for every five scenes.
    """
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory_name:
        data_directory = Path(directory_name)
        jobs = [
            partial(_add_scene, config, split, index, data_directory)
            for split, scene_count in scene_counts.items()
            for index in range(scene_count)
        ]
        run_in_parallel(jobs, "making scenes", use_gpu=True)
        yield data_directory


def _add_scene(config: SceneConfig, split: Split, index: int, data_directory: Path) -> None:
    scene_directory = data_directory / f"{split}-{index}"
    make_scene(config, split, index, scene_directory)
    for file_name, dataset_name in (("garment.npz", "garments"), ("views.npz", "views")):
        split_directory = data_directory / dataset_name / split
        split_directory.mkdir(parents=True, exist_ok=True)
        (scene_directory / file_name).rename(split_directory / f"{index:05}.npz")
    if index % _SCENES_PER_BACKGROUND == 0:
        rng = make_rng(config.seed, "backdrops", split, index // _SCENES_PER_BACKGROUND)
        make_background_image(rng, data_directory / "backdrops" / split / f"{index:05}.jpg")
