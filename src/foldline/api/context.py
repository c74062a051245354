"""Resolve a command's settings, station and models from its arguments and the current workspace."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foldline.core.errors import InputError

if TYPE_CHECKING:
    from foldline.cell.station_config import Station
    from foldline.core.config import Settings
    from foldline.datasets.scenes.generation import SceneConfig
    from foldline.garments.garment import GarmentSettings

AnyPath = str | PathLike[str]


def find_current_workspace() -> Path | None:
    """Return the root of the workspace that contains the working directory, or None outside a workspace."""
    from foldline.workspace.context import find_workspace

    return find_workspace(Path.cwd())


def find_workspace_or_template() -> Path:
    """Return the root of the current workspace or, outside one, the template directory that supplies the defaults."""
    from foldline.workspace.template import TEMPLATE

    return find_current_workspace() or TEMPLATE


def load_workspace_section[S: Settings](section: str, settings_class: type[S]) -> S:
    """Return `section` of the workspace's params.yaml, parsed as `settings_class`."""
    from foldline.workspace.context import read_section

    return read_section(find_workspace_or_template(), section, settings_class)


def load_workspace_garment_settings() -> "GarmentSettings":
    """Return the section `garments` of the workspace's params.yaml, or of the template outside a workspace."""
    from foldline.garments.garment import GarmentSettings

    return load_workspace_section("garments", GarmentSettings)


def load_workspace_dataset_config() -> "SceneConfig":
    """Return the scene generation settings from the workspace's params.yaml."""
    from foldline.core.config import parse_settings
    from foldline.datasets.scenes.generation import SceneConfig

    root = find_workspace_or_template()
    params = _read_params(root)
    sections = {key: params[key] for key in SceneConfig.model_fields if key in params}
    config = parse_settings(SceneConfig, sections, "params.yaml")
    return config.model_copy(update={"garment_files": config.garment_files.resolve_paths(root)})


def use_workspace_cluster(output_directory: Path) -> AbstractContextManager[None]:
    """Return a context in which parallel jobs run on the workspace's cluster, if it has one.

    The nodes share only the workspace, so jobs run locally if `output_directory` is outside it.
    """
    from foldline.core.process.parallel import use_cluster
    from foldline.workspace.context import parse_shared_params

    root = find_workspace_or_template()
    params = _read_params(root)
    is_shared = output_directory.resolve().is_relative_to(root)
    return use_cluster(parse_shared_params(params).cluster if is_shared else None)


def resolve_station(path: AnyPath | None) -> "Station":
    """Return the station that the file at `path` defines. If `path` is None, use the file that params.yaml names."""
    from foldline.cell.station_config import load_station
    from foldline.workspace.context import parse_shared_params

    if path is None:
        root = find_workspace_or_template()
        path = root / parse_shared_params(_read_params(root)).station
    return load_station(Path(path))


def find_optional_bundle(models: AnyPath | None, name: str, station: "Station | None" = None) -> Path:
    """Return the bundle of the model `name` in the directory `models` if it has one, or else that of `station`."""
    has_bundle = models is not None and Path(models, name).exists()
    return find_bundles(models if has_bundle else None, [name], station)[name]


def find_bundles(models: AnyPath | None, names: Iterable[str], station: "Station | None" = None) -> dict[str, Path]:
    """Return the bundle directory of each model in `names`, from the directory `models`.

    If `models` is None, return the champions of `station` in the current workspace, or the shipped bundles outside a
    workspace.
    """
    from foldline.learning.registry import ChampionRegistry, get_shipped_bundle

    if models is None:
        workspace = find_current_workspace()
        if workspace is None:
            return {name: get_shipped_bundle(name) for name in names}
        station = station or resolve_station(None)
        return ChampionRegistry(workspace / "models", station.name).get_champions(*names)
    bundles = {name: Path(models, name) for name in names}
    for name, bundle in bundles.items():
        if not (bundle / "bundle.json").is_file():
            raise InputError(
                f"{models} holds no '{name}' bundle. Give a directory such as a workspace's models/winners."
            )
    return bundles


def find_descriptor_bundle(models: AnyPath | None) -> Path:
    """Return the path of the descriptor bundle in the directory `models`.

    If `models` is None, return the workspace's champion, or the shipped bundle outside a workspace.
    """
    return find_bundles(models, ["descriptors"])["descriptors"]


def check_touch_bundle(station: "Station", bundle: Path) -> None:
    """Raise InputError if `station` is physical and the classifier in `bundle` was trained on other tactile sensors."""
    from foldline.touch.classifier import TouchClassifier

    sources = set(TouchClassifier.load(bundle).trained_on.values())
    if station.physical and station.gels and sources != {f"station {station.name}"}:
        raise InputError(
            f"The touch classifier was trained on {' and '.join(sorted(sources))}, not on the tactile sensors of "
            f"'{station.name}'. Run 'foldline collect --unlabelled --grasps 350 --station FILE --arm {station.name}', "
            "fill in the batch's labels.csv, and run 'dvc repro adapt' and "
            "'foldline models promote touch --from models/adapted'."
        )


def _read_params(root: Path) -> dict[str, Any]:
    from foldline.core.config import read_yaml

    return read_yaml(root / "params.yaml") or {}
