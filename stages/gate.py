"""Compare each candidate with its champion on held-out data and trials, and collect the winners."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from foldline.cell.station_config import Station, load_station
from foldline.core.io.files import write_json
from foldline.datasets.grasps.batches import list_grasp_files, read_grasps, read_tactile_samples, split_grasps
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.scoring import score_scenes
from foldline.evaluation import gate
from foldline.evaluation.metrics.affordance import compute_affordance_scores
from foldline.evaluation.metrics.grasp_batches import count_grasps_by_batch
from foldline.evaluation.metrics.touch import compute_simulated_touch_scores, compute_touch_scores
from foldline.garments.garment import GarmentSettings
from foldline.learning.registry import MODEL_NAMES
from foldline.pipeline.stage import Stage
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.settings import PolicySettings
from foldline.touch.classifier import TouchClassifier
from foldline.trials.in_air_task import InAirTask
from foldline.trials.record import summarise_trial
from foldline.trials.simulated_environment import run_simulated_trial
from foldline.trials.task import Trial

CANDIDATES_DIRECTORY = Path("models/candidates")
CHAMPION_BUNDLES = {model: Path("build/champions", model) for model in MODEL_NAMES}


class GateCandidate(NamedTuple):
    """A candidate pairs a bundle with the function that scores any bundle of its model on held-out data."""

    bundle: Path
    score_bundle: Callable[[Path], pd.DataFrame]


def main(stage: Stage) -> None:
    """Select each model's winner with the parameters of `stage`, and copy it to models/winners/.

    The scores, the reasons and the station's grasp counts are written to reports/verdict.json.
    """
    settings = stage.read_params("gate", gate.GateSettings)
    station = load_station(stage.shared.station)
    is_simulated = station.kind == "simulated"
    candidates = get_simulated_candidates() if is_simulated else get_real_candidates(station)
    results = {
        model: gate.compare_bundles(candidate.bundle, CHAMPION_BUNDLES[model], candidate.score_bundle, settings)
        for model, candidate in candidates.items()
    }

    improved_bundles = select_improved_bundles(candidates, results)
    if improved_bundles and settings.trials and is_simulated:
        candidate_successes, champion_successes = run_paired_trials(stage, station, improved_bundles, settings.trials)
        for model in improved_bundles:
            results[model] = gate.apply_trial_results(results[model], candidate_successes, champion_successes, settings)

    winners = CHAMPION_BUNDLES | select_improved_bundles(candidates, results)
    for model, bundle in winners.items():
        shutil.copytree(bundle, Path("models/winners", model), dirs_exist_ok=True)
    verdict = {
        "format": gate.VERDICT_FORMAT,
        "station": station.name,
        "simulated": not station.physical,
        "models": results,
        "batches": count_grasps_by_batch(Path("data/batches", station.name)),
    }
    write_json(Path("reports/verdict.json"), verdict)


def get_simulated_candidates() -> dict[str, GateCandidate]:
    """Return each model's candidate, to be scored on the simulated gate split."""
    grasps = read_grasps(list_grasp_files(Path("data/grasps/gate")))
    score_functions: dict[str, Callable[[Path], pd.DataFrame]] = {
        "descriptors": lambda bundle: score_scenes(DescriptorModel.load(bundle), Path("data"), "gate").pixels,
        "affordance": lambda bundle: compute_affordance_scores(bundle, grasps),
        "touch": lambda bundle: compute_simulated_touch_scores(bundle, Path("data/touches/gate")),
    }
    return {model: GateCandidate(CANDIDATES_DIRECTORY / model, score) for model, score in score_functions.items()}


def get_real_candidates(station: Station) -> dict[str, GateCandidate]:
    """Return each model's candidate, to be scored only on the held-out grasps of the real `station`."""
    _, held_out_paths = split_grasps(Path("data/batches", station.name))
    touch_bundle = Path("models/adapted/touch")
    grasps = read_grasps(held_out_paths, TouchClassifier.load(touch_bundle))

    def score_touch_bundle(bundle: Path) -> pd.DataFrame:
        return compute_touch_scores(TouchClassifier.load(bundle), read_tactile_samples(held_out_paths))

    return {
        # Grasps contain no ground truth for descriptors, so that champion is always kept.
        "descriptors": GateCandidate(CANDIDATES_DIRECTORY / "descriptors", lambda _: pd.DataFrame()),
        "affordance": GateCandidate(
            CANDIDATES_DIRECTORY / "affordance", lambda bundle: compute_affordance_scores(bundle, grasps)
        ),
        "touch": GateCandidate(touch_bundle, score_touch_bundle),
    }


def select_improved_bundles(
    candidates: dict[str, GateCandidate], results: dict[str, gate.GateResult]
) -> dict[str, Path]:
    """Return, by model name, the bundle of each of `candidates` that is the winner in the gate's `results`."""
    return {model: candidates[model].bundle for model in MODEL_NAMES if results[model]["winner"] == "candidate"}


def run_paired_trials(
    stage: Stage, station: Station, improved_bundles: dict[str, Path], trial_count: int
) -> tuple[list[bool], list[bool]]:
    """Simulate the same `trial_count` fold trials on `station` with `improved_bundles` and with the champions.

    Return the success of each trial in two lists, the candidates' first. `stage` supplies the policy and garment
    settings, and caches the trials.
    """
    policy_settings = stage.read_params("policy", PolicySettings)
    garment_settings = stage.read_params("garments", GarmentSettings)
    task = InAirTask(make_goal("fold"))
    jobs = []
    for bundles in (CHAMPION_BUNDLES | improved_bundles, CHAMPION_BUNDLES):
        trial = Trial(station, bundles, policy_settings, task, split="gate", garment_settings=garment_settings)
        jobs += [partial(run_simulated_trial, trial, seed) for seed in range(trial_count)]
    trial_directories = stage.run_jobs(jobs, "folding for the gate")
    successes = [summarise_trial(directory)["success"] for directory in trial_directories]
    return successes[:trial_count], successes[trial_count:]


if __name__ == "__main__":
    with Stage("gate") as stage:
        main(stage)
