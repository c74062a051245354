"""Evaluate policies in simulated trials, which are recorded so that an evaluation can resume."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from foldline.api.context import AnyPath
from foldline.api.evaluation_inputs import check_choice, read_labelled_queries
from foldline.api.outputs import ensure_output_directory
from foldline.api.results import JsonObject, Metrics
from foldline.api.trial_execution import (
    JobsByOutput,
    configure_language_trial,
    configure_trial,
    make_seed_range,
    make_trial_job,
    reject_options,
    run_unfinished_jobs,
)
from foldline.core.errors import InputError, check_count
from foldline.core.limits import MAX_SEED, MAX_TRIALS

if TYPE_CHECKING:
    from foldline.policies.custom import Policy
    from foldline.policies.in_air.grasp_pairs import InAirTaskName
    from foldline.trials.task import Trial


def evaluate_sessions(
    task: "InAirTaskName" = "fold",
    trials: int = 100,
    seed: int = 0,
    out: AnyPath | None = None,
    plain: bool = False,
    without: str | None = None,
    mishap: str | None = None,
    station: AnyPath | None = None,
    models: AnyPath | None = None,
    garment: AnyPath | None = None,
    oracle_perception: bool = False,
    policy: "str | type[Policy] | None" = None,
    record: bool = False,
    in_air: bool = False,
) -> Metrics:
    """Simulate `trials` trials of `task`, "fold" or "hang", and return success rates and failure counts.

    `seed` is the first trial's seed. `plain` selects the paper's baseline policy. `without` disables "confidence",
    "touch" or "fine-tuning". `mishap` injects the fault "empty", "slip" or "drop". The file `station` supplies the
    cell's layout, and the directory `models` overrides the default bundles. Trials are recorded below the directory
    `out`, by default evaluations/, and finished ones are reused.

    `garment` is "shirt" (the default), "trousers", "towel" or the path of a garment file. `oracle_perception` is a
    diagnostic that gives the policy ground-truth descriptors, and labels the metrics. `policy`, `record` and `in_air`
    are as in `fold`.
    """
    from foldline.datasets.garment_selection import DEFAULT_GARMENT_TYPE
    from foldline.evaluation.metrics.trials import compute_in_air_metrics

    check_choice("--without", without, (None, "confidence", "touch", "fine-tuning"))
    check_choice("--mishap", mishap, (None, "empty", "slip", "drop"))
    if policy is not None:
        ablations = {"--plain": plain, "--mishap": mishap, f"--without {without}": without not in (None, "touch")}
        reject_options("--policy replaces the shipped policy", ablations)
    seeds = make_seed_range(seed, trials)
    trial = configure_trial(
        station,
        models,
        task,
        simulated=True,
        garment_type=garment,
        oracle_perception=oracle_perception,
        policy=policy,
        in_air=in_air,
    )
    trial = _ablate_trial(trial, plain, without)
    trial = replace(trial, injected_fault=mishap, record_states=record)  # type: ignore[arg-type]
    name_parts: list[str] = [task]
    if file_label := trial.task.get_record_fields().get("garment_file"):
        # The label contains a hash of the garment, so an edited file starts a new evaluation.
        name_parts.append(file_label)
    elif garment not in (None, DEFAULT_GARMENT_TYPE):
        name_parts.append(str(garment))
    if oracle_perception:
        name_parts.append("oracle")
    if trial.policy_class is not None:
        name_parts.append(trial.policy_class.__name__)
    directory = create_evaluation_directory(out, "-".join(name_parts), trial)
    jobs = _make_trial_jobs(trial, seeds, directory)
    run_unfinished_jobs(jobs, directory, "trials")
    return compute_in_air_metrics(list(jobs)) | {"folder": str(directory)}


def evaluate_table(
    trials: int = 30,
    seed: int = 0,
    only: Sequence[str] = (),
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    record: bool = False,
) -> Metrics:
    """Simulate `trials` trials of each shipped plan, and return success rates and failure counts.

    `seed` is the first trial's seed, and `only` selects plans by name. The directory `models` overrides the default
    bundles. Trials are recorded below the directory `out`, by default evaluations/, and finished ones are reused.
    `record` is as in `fold`.
    """
    from foldline.evaluation.metrics.trials import compute_plan_metrics
    from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, read_plan
    from foldline.trials.plan_task import PlanTask
    from foldline.trials.tabletop_suite import TABLE_TASKS

    if unknown_names := set(only) - set(TABLE_TASKS):
        raise InputError(f"Unknown task '{min(unknown_names)}'. Choose from {', '.join(TABLE_TASKS)}.")
    seeds = make_seed_range(seed, trials)
    base_trial = replace(configure_trial(None, models, "fold", simulated=True), record_states=record)
    directory = create_evaluation_directory(out, "table", base_trial)
    jobs: JobsByOutput = {}
    directories_by_task = {}
    for name in only or TABLE_TASKS:
        task = PlanTask(read_plan(SHIPPED_PLAN_DIRECTORY / f"{name}.json"), TABLE_TASKS[name])
        task_jobs = _make_trial_jobs(replace(base_trial, task=task), seeds, directory / name)
        directories_by_task[name] = list(task_jobs)
        jobs |= task_jobs
    run_unfinished_jobs(jobs, directory, "table tasks")
    return compute_plan_metrics(directories_by_task) | {"folder": str(directory)}


def evaluate_language(
    episodes: int = 60,
    trials: int = 50,
    seed: int = 0,
    photos: AnyPath | None = None,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    record: bool = False,
) -> Metrics:
    """Return the language model's heatmap accuracy on `episodes` episodes, and its success rate in `trials` trials.

    Both are simulated with consecutive seeds from `seed` and recorded below the directory `out`, by default
    evaluations/, where finished ones are reused. `photos` is a CSV file of labelled points on flat tops, on which the
    predicted picks are also scored. The directory `models` overrides the default bundles. `record` is as in `fold`.
    """
    check_count("--episodes", episodes, 0, MAX_TRIALS)
    check_count("--trials", trials, 0, MAX_TRIALS)
    check_count("--seed", seed, 0, MAX_SEED)
    if not (episodes or trials or photos):
        raise InputError("--episodes and --trials are both 0. Raise at least one of them, or give --photos.")
    from foldline.evaluation.metrics.language_photos import compute_photo_pick_metrics
    from foldline.evaluation.metrics.trials import compute_instruction_metrics
    from foldline.evaluation.reporting.language_figures import evaluate_language_episodes

    base_trial = replace(configure_language_trial(None, models, simulated=True), record_states=record)
    pick_metrics = (
        {} if photos is None else compute_photo_pick_metrics(read_labelled_queries(photos), base_trial.bundles)
    )
    if not (episodes or trials):
        return pick_metrics
    directory = create_evaluation_directory(out, "language", base_trial)
    episode_jobs = _make_episode_jobs(base_trial, range(seed, seed + episodes), directory / "episodes")
    trial_jobs = _make_language_trial_jobs(base_trial, range(seed, seed + trials), directory)
    run_unfinished_jobs(episode_jobs | trial_jobs, directory, "episodes and trials")
    metrics: Metrics = {}
    if episode_jobs:
        metrics |= evaluate_language_episodes(list(episode_jobs), base_trial.bundles, directory)
    if trial_jobs:
        metrics |= compute_instruction_metrics(list(trial_jobs))
    return metrics | pick_metrics | {"folder": str(directory)}


def _ablate_trial(trial: "Trial", use_baseline: bool, disabled_component: str | None) -> "Trial":
    from foldline.affordance.finetuning import SIM2REAL

    policy_updates: JsonObject = {"plain": use_baseline or trial.policy_settings.plain}
    station = trial.station
    bundles = dict(trial.bundles)
    if disabled_component == "confidence":
        policy_updates |= {"keypoint_threshold": 0.0, "confidence_threshold": 0.0}
    elif disabled_component == "touch":
        station = station.model_copy(update={"gels": False})
    elif disabled_component == "fine-tuning":
        bundles["affordance"] /= SIM2REAL
    policy_settings = trial.policy_settings.model_copy(update=policy_updates)
    return replace(trial, policy_settings=policy_settings, station=station, bundles=bundles)


def create_evaluation_directory(parent_directory: AnyPath | None, name: str, trial: "Trial") -> Path:
    """Create and return the directory `name`-HASH in `parent_directory`, which defaults to evaluations/.

    The hash covers the source code, the shipped plans, and the models and settings of `trial`.
    """
    from foldline.core.io.files import compute_content_hash
    from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY
    from foldline.policies.loading import compute_policy_fingerprint
    from foldline.trials.source_files import list_source_files

    source_paths = list_source_files()
    settings_text = repr((trial.policy_settings, trial.garment_settings, trial.station, trial.injected_fault))
    if trial.policy_class is not None:
        settings_text += compute_policy_fingerprint(trial.policy_class)
    if trial.record_states:
        name += "-recorded"
    inputs_digest = compute_content_hash(*source_paths, SHIPPED_PLAN_DIRECTORY, *trial.bundles.values(), settings_text)
    return ensure_output_directory(Path(parent_directory or "evaluations") / f"{name}-{inputs_digest[:8]}")


def _make_trial_jobs(trial: "Trial", seeds: range, parent_directory: Path) -> JobsByOutput:
    directories = {seed: parent_directory / f"trial-{seed}" for seed in seeds}
    return {directory: make_trial_job(trial, seed, directory) for seed, directory in directories.items()}


def _make_language_trial_jobs(base_trial: "Trial", seeds: range, parent_directory: Path) -> JobsByOutput:
    from foldline.trials.language_task import sample_language_task

    jobs: JobsByOutput = {}
    for seed in seeds:
        directory = parent_directory / f"trial-{seed}"
        jobs[directory] = make_trial_job(replace(base_trial, task=sample_language_task("test", seed)), seed, directory)
    return jobs


def _make_episode_jobs(trial: "Trial", seeds: range, directory: Path) -> JobsByOutput:
    from foldline.core.seeds import make_rng
    from foldline.datasets.language.episodes import EpisodeSettings, get_episode_garment_type, make_episode

    jobs: JobsByOutput = {}
    for seed in seeds:
        path = directory / f"{seed:05}.npz"
        rng = make_rng(0, "episodes", "test", seed)
        jobs[path] = partial(make_episode, get_episode_garment_type(seed), trial.station, EpisodeSettings(), rng, path)
    return jobs
