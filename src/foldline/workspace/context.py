"""Find the enclosing workspace and read parts of its params.yaml, without importing any model code."""

from pathlib import Path
from typing import Any

from foldline.core.config import NonNegativeInt, Settings, parse_settings, read_yaml


class SharedParams(Settings):
    """These top-level keys of params.yaml apply to every stage."""

    seed: NonNegativeInt
    station: Path
    # The address of a Ray cluster. Without one, jobs run locally.
    cluster: str | None = None


def parse_shared_params(params: dict[str, Any]) -> SharedParams:
    """Validate and return the shared keys of `params`, the contents of params.yaml."""
    values = {key: params[key] for key in SharedParams.model_fields if key in params}
    return parse_settings(SharedParams, values, "params.yaml")


def read_section[S: Settings](workspace: Path, section: str, settings_class: type[S]) -> S:
    """Return `section` of the params.yaml of `workspace`, validated as `settings_class`."""
    params = read_yaml(workspace / "params.yaml") or {}
    return parse_settings(settings_class, params.get(section), f"params.yaml, section '{section}'")


def find_workspace(start: Path) -> Path | None:
    """Return the nearest workspace at or above the directory `start`, or None if there is none."""
    start = start.resolve()
    for directory in (start, *start.parents):
        if (directory / "dvc.yaml").exists() and (directory / "robot_jobs").exists():
            return directory
    return None
