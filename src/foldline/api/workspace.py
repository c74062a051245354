"""Create a workspace, run its schedules, and manage its stations' champions."""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, cast

from foldline.api.context import AnyPath, find_bundles, find_current_workspace, resolve_station
from foldline.api.results import InitResult, ModelInfo, PromoteResult
from foldline.core.errors import InputError

if TYPE_CHECKING:
    from foldline.cell.station_config import Station
    from foldline.learning.registry import ChampionRegistry

# Registries store this text.
_MANUAL_PROMOTION_REASON = "a person's choice, without the gate"


def init(folder: AnyPath, profile: str = "quick", upgrade: bool = False) -> InitResult:
    """Create a workspace with the settings of `profile` in the directory `folder`, and return its path and profile.

    With `upgrade`, merge this version's pipeline files into an existing workspace, which keeps its own profile.
    """
    from foldline.workspace.template import create_workspace, upgrade_workspace

    if upgrade:
        profile = upgrade_workspace(Path(folder))
    else:
        create_workspace(Path(folder), profile)
    return {"workspace": str(folder), "profile": profile}


def serve(port: int = 4200, resume: bool = False) -> None:
    """Run the workspace's flows on their schedules until interrupted, with the Prefect server on `port`.

    `resume` restarts paused schedules.
    """
    workspace, _, registry = _open_registry(None, require_pipeline=True)
    from foldline.orchestration.service import serve_workspace

    with chdir(workspace):
        serve_workspace(registry, port, resume)


def list_models(station: AnyPath | None = None) -> list[ModelInfo]:
    """Return each model's former, current and rolled-back champions on `station`, with their trial counts."""
    from foldline.core.io.files import compute_content_hash
    from foldline.learning.registry import MODEL_NAMES, get_shipped_bundle
    from foldline.trials.record import count_successes_by_model

    workspace, station_config, registry = _open_registry(station)
    counts_by_hash = count_successes_by_model(workspace / "sessions", station_config.name)
    rows = []
    for model in MODEL_NAMES:
        history = registry.get_history(model) or [
            {"hash": compute_content_hash(get_shipped_bundle(model)), "reason": "shipped"}
        ]
        entries_by_status = {
            "former": history[:-1],
            "champion": history[-1:],
            "rolled back": registry.get_rolled_back_champions(model),
        }
        for status, entries in entries_by_status.items():
            for entry in entries:
                trial_counts = counts_by_hash.get(entry["hash"], {})
                rows.append({"model": model, "status": status, **entry, "sessions": trial_counts})
    return cast(list[ModelInfo], rows)


def show_model(name: str, station: AnyPath | None = None) -> ModelInfo:
    """Return one entry of `list_models` for `station`. `name` is a hash prefix, or a model's name for its champion."""
    matches_by_hash = {}
    for row in list_models(station):
        is_named_champion = row["model"] == name and row["status"] == "champion"
        if is_named_champion or row["hash"].startswith(name):
            matches_by_hash[row["hash"]] = row
    if len(matches_by_hash) != 1:
        raise InputError(
            f"'{name}' matches {len(matches_by_hash)} models. Give a name or a hash from 'foldline models list'."
        )
    return next(iter(matches_by_hash.values()))


def promote(model: str | None = None, models: AnyPath | None = None, station: AnyPath | None = None) -> PromoteResult:
    """Make the gate's winners the champions of `station`, push the workspace, and return the reasons by model name.

    With `model`, promote that bundle of the directory `models` instead, without the gate.
    """
    from foldline.workspace import promotion, remotes

    if (model is None) != (models is None):
        raise InputError("Give a model's name together with --from DIR, or neither to promote the gate's winners.")
    workspace, station_config, registry = _open_registry(station, require_pipeline=True)
    if model is None:
        reasons = promotion.promote_passing_candidates(workspace, station_config)
    else:
        _check_model_name(model)
        bundle = find_bundles(models, [model])[model]
        _check_bundle_loads(registry, model, bundle)
        promotion.promote_bundles(
            workspace, station_config, {model: (bundle, _MANUAL_PROMOTION_REASON)}, from_pipeline=False
        )
        reasons = {model: _MANUAL_PROMOTION_REASON}
    remotes.push_workspace(workspace)
    return {"promoted": reasons}


def rollback(model: str, station: AnyPath | None = None) -> ModelInfo:
    """Restore the previous champion of `model` on `station`, push the workspace, and return that champion."""
    from foldline.workspace import promotion, remotes

    workspace, station_config, _ = _open_registry(station, require_pipeline=True)
    _check_model_name(model)
    promotion.roll_back_champion(workspace, station_config, model)
    remotes.push_workspace(workspace)
    return show_model(model, station)


def _open_registry(
    station_path: AnyPath | None, require_pipeline: bool = False
) -> "tuple[Path, Station, ChampionRegistry]":
    """Return the current workspace's root, the station at `station_path`, and that station's champion registry.

    With `require_pipeline`, raise an error unless the `pipeline` extra is installed.
    """
    from foldline.core.extras import require_extra
    from foldline.learning.registry import ChampionRegistry

    workspace = find_current_workspace()
    if workspace is None:
        raise InputError("This command needs a workspace. Create one with 'foldline init DIR', and run it there.")
    if require_pipeline:
        require_extra("pipeline")
    station = resolve_station(None if station_path is None else Path(station_path).resolve())
    return workspace, station, ChampionRegistry(workspace / "models", station.name)


def _check_model_name(model: str) -> None:
    from foldline.learning.registry import MODEL_NAMES

    if model not in MODEL_NAMES:
        raise InputError(f"Unknown model '{model}'. Choose from {', '.join(MODEL_NAMES)}.")


def _check_bundle_loads(registry: "ChampionRegistry", model: str, bundle: Path) -> None:
    from foldline.learning.registry import MODEL_NAMES
    from foldline.perception.models import PolicyModels

    # The champion that is being replaced may be damaged, so it is not looked up.
    other_models = [name for name in MODEL_NAMES if name != model]
    PolicyModels.load(registry.get_champions(*other_models) | {model: bundle})
