"""Configure and execute trials, for the commands that run and evaluate them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from foldline.api.context import (
    AnyPath,
    check_touch_bundle,
    find_bundles,
    find_current_workspace,
    load_workspace_garment_settings,
    load_workspace_section,
    resolve_station,
    use_workspace_cluster,
)
from foldline.api.outputs import create_session_directory, find_unused_path
from foldline.api.results import SessionResult, TrialSummary
from foldline.core.errors import InputError, check_count
from foldline.core.limits import MAX_SEED, MAX_TRIALS

if TYPE_CHECKING:
    from foldline.bringup.station_lease import RunAuthorisation
    from foldline.cell.station_config import Station
    from foldline.policies.custom import Policy
    from foldline.policies.in_air.grasp_pairs import InAirTaskName
    from foldline.trials.task import Trial

# Each job by the path that it writes. The path exists only once the job has finished.
JobsByOutput = dict[Path, Callable[[], object]]


def make_seed_range(first_seed: int, trial_count: int) -> range:
    """Return `trial_count` consecutive seeds from `first_seed`. Raise InputError if either is out of range."""
    check_count("--seed", first_seed, 0, MAX_SEED)
    check_count("--trials", trial_count, 1, MAX_TRIALS)
    return range(first_seed, first_seed + trial_count)


def reject_options(cause: str, values_by_option: Mapping[str, object]) -> None:
    """Raise InputError if any option in `values_by_option` is set. `cause` says why none of them applies."""
    for option, value in values_by_option.items():
        if value:
            raise InputError(f"{cause}, so {option} does not apply. Omit one of the two options.")


def configure_trial(
    station_path: AnyPath | None,
    models: AnyPath | None,
    task: "InAirTaskName",
    simulated: bool = False,
    garment_type: AnyPath | None = None,
    oracle_perception: bool = False,
    policy: "str | type[Policy] | None" = None,
    in_air: bool = False,
) -> "Trial":
    """Return a trial of the in-air `task` on the station at `station_path`, with the workspace's settings.

    The directory `models` overrides the default bundles. With `simulated`, a real station supplies only its layout.
    A simulated cell drops `garment_type`, which is a type or the path of a garment file, and by default a shirt.
    `oracle_perception` selects that diagnostic setting. `policy` is a user's policy class, or its "MODULE:CLASS".
    `in_air` forbids the table regrasp.
    """
    from foldline.core.extras import require_extra
    from foldline.datasets.garment_selection import resolve_garment

    if policy is not None:
        reject_options("--policy uses no model bundles", {"--models": models, "--oracle-perception": oracle_perception})
        reject_options("--policy replaces the shipped policy", {"--in-air": in_air})
    station = resolve_station(station_path)
    cell_station = station
    if simulated:
        cell_station = station.model_copy(update={"kind": "simulated", "devices": None, "physical": None})
    garment_type, garment_file = resolve_garment(garment_type, cell_station)
    # The imports below need the extra.
    require_extra("robot" if cell_station.physical else "sim")
    from foldline.learning.registry import MODEL_NAMES
    from foldline.policies.in_air.grasp_pairs import make_goal
    from foldline.policies.loading import load_policy_class
    from foldline.policies.settings import PolicySettings
    from foldline.trials.in_air_task import InAirTask
    from foldline.trials.task import Trial
    from foldline.workspace.repository import get_head_commit

    if task == "hang" and station.peg is None:
        raise InputError(f"The station '{station.name}' has no peg. Add one to its file.")
    policy_settings = load_workspace_section("policy", PolicySettings)
    if in_air:
        policy_settings = policy_settings.model_copy(update={"in_air": True})
    bundles = find_bundles(models, MODEL_NAMES, station) if policy is None else {}
    if oracle_perception:
        # The record lists the bundles that the trial used.
        del bundles["descriptors"]
    workspace = find_current_workspace()
    return Trial(
        cell_station,
        bundles,
        policy_settings,
        InAirTask(make_goal(task), garment_type, garment_file),
        commit=get_head_commit(workspace) if workspace else None,
        garment_settings=load_workspace_garment_settings(),
        oracle_perception=oracle_perception,
        policy_class=None if policy is None else load_policy_class(policy),
    )


def configure_language_trial(station_path: AnyPath | None, models: AnyPath | None, simulated: bool = False) -> "Trial":
    """Return a trial on the station at `station_path` that includes the language bundle. The caller sets its task.

    Bundles in the directory `models` override the defaults. With `simulated`, a real station supplies only its layout.
    """
    trial = configure_trial(station_path, None, "fold", simulated)
    return replace(trial, bundles=find_language_bundles(models, [*trial.bundles, "language"], trial.station))


def find_language_bundles(
    models: AnyPath | None, names: Sequence[str], station: "Station | None" = None
) -> dict[str, Path]:
    """Return the bundle directory of each model in `names`, from `models` or else from the defaults of `station`.

    No stage writes the language bundle beside the others, so the directory `models` need only contain one of them.
    """
    overrides: dict[str, Path] = {}
    if models is not None:
        available_names = [name for name in names if Path(models, name).exists()]
        overrides = find_bundles(models, available_names or ["language"])
    default_names = [name for name in names if name not in overrides]
    return find_bundles(None, default_names, station) | overrides


def run_session(
    trial: "Trial",
    seeds: range,
    output_directory: AnyPath | None,
    arm: str | None,
    permit: "RunAuthorisation | None" = None,
) -> SessionResult:
    """Run `trial` once for each of `seeds`, record the trials below `output_directory`, and return their summaries.

    A physical station moves only if `arm` is its name, or with the run authorisation `permit`.
    """
    from foldline.bringup.hardware_cell import check_arm_confirmation
    from foldline.trials.record import summarise_trial

    if permit is None:
        check_arm_confirmation(trial.station, arm)
    if trial.policy_class is None:
        check_touch_bundle(trial.station, trial.bundles["touch"])
    session_directory = create_session_directory(output_directory)
    directories = {seed: find_unused_path(session_directory, f"trial-{seed}") for seed in seeds}
    if trial.station.kind == "real":
        from foldline.trials.station_environment import run_station_trials

        run_station_trials(trial, directories, permit)
    else:
        jobs = {directory: make_trial_job(trial, seed, directory) for seed, directory in directories.items()}
        run_unfinished_jobs(jobs, session_directory, "trials")
    return {"trials": [cast(TrialSummary, summarise_trial(directory)) for directory in directories.values()]}


def make_trial_job(trial: "Trial", seed: int, directory: Path) -> Callable[[], object]:
    """Return a picklable job that simulates `trial` with `seed` and records it in `directory`."""
    from foldline.trials.simulated_environment import run_simulated_trial

    return partial(run_simulated_trial, trial, seed, directory)


def run_unfinished_jobs(jobs: Mapping[Path, Callable[[], object]], output_directory: Path, title: str) -> None:
    """Run in parallel those `jobs` whose output path, below `output_directory`, does not exist yet.

    `title` labels the progress bar.
    """
    from foldline.core.process.parallel import run_in_parallel

    unfinished_jobs = [job for output_path, job in jobs.items() if not output_path.exists()]
    with use_workspace_cluster(output_directory):
        run_in_parallel(unfinished_jobs, title)
