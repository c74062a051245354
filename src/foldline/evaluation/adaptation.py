"""Measure what collecting, fine-tuning and the gate gain on a simulated station.

Every step stores its result below one directory, and is skipped if that result exists.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foldline.affordance.finetuning import FinetuneSettings, finetune_network, score_grasps
from foldline.affordance.network import AffordanceNetwork
from foldline.core.gripper import GraspClass
from foldline.core.io.files import Arrays, write_atomically
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import Split
from foldline.datasets.grasps.batches import list_grasp_files, read_grasps
from foldline.datasets.grasps.collector import GraspCollector
from foldline.evaluation import gate
from foldline.evaluation.metrics.affordance import compute_affordance_scores
from foldline.evaluation.metrics.trials import compute_in_air_metrics, compute_rate
from foldline.learning.training import TrainingRun
from foldline.trials.record import summarise_trial
from foldline.trials.simulated_environment import run_simulated_trial
from foldline.trials.task import Trial

# Each round of collection ends at this fraction of the grasps.
_ROUND_FRACTIONS = (0.25, 0.5, 1.0)
# The gate and the curve each get this many grasps for each one that is trained on.
_HELD_OUT_RATIO = 0.3
_GRASPS_PER_SHIRT = 25
_MIN_HELD_OUT_SHIRT_COUNT = 6
# The curve shows the success of this fraction of the test grasps, which a network ranks highest.
_SELECTED_FRACTION = 0.3


@dataclass(frozen=True)
class AdaptationExperiment:
    """This experiment adapts the affordance network of `trial` to its station, with files below `directory`.

    It collects `grasp_count` grasps on the shirts of `seed`, and uses `finetune_settings` and `gate_settings`.
    """

    trial: Trial
    grasp_count: int
    seed: int
    finetune_settings: FinetuneSettings
    gate_settings: gate.GateSettings
    directory: Path

    @property
    def round_grasp_counts(self) -> list[int]:
        """Return the total number of grasps after each round."""
        return sorted({max(round(fraction * self.grasp_count), 1) for fraction in _ROUND_FRACTIONS})

    def run(self, sampling_methods: Sequence[str], trial_seeds: range) -> dict[str, Any]:
        """Return the gate's decision, the rates before and after it on `trial_seeds`, and each method's curve.

        The candidate is the last network of the first of `sampling_methods`. If the gate rejects it, nothing changes.
        """
        champion = self.trial.bundles["affordance"]
        bundles_by_method = {method: self._collect_and_retrain(method) for method in sampling_methods}
        candidate = bundles_by_method[sampling_methods[0]][-1]
        verdict = self._run_gate(candidate)
        is_promoted = verdict["winner"] == "candidate"
        metrics = {"simulated": True, "grasps": self.grasp_count, "promoted": is_promoted, "reason": verdict["reason"]}
        for suffix, bundle in (("before", champion), ("after", candidate if is_promoted else champion)):
            trial_metrics = compute_in_air_metrics(self._run_trials(bundle, "test", trial_seeds))
            for name, key in (("grasp_success", "air_grasp_success"), ("fold_success", "success")):
                metrics[f"{name}_{suffix}"] = trial_metrics.get(key)
                metrics[f"{name}_{suffix}_interval"] = trial_metrics.get(f"{key}_interval")
        test_grasps = self._collect_held_out_grasps("test")
        curves = {
            method: [_score_selected_grasps(bundle, test_grasps) for bundle in (champion, *bundles)]
            for method, bundles in bundles_by_method.items()
        }
        return metrics | {"trials": len(trial_seeds), "curve": {"grasps": [0, *self.round_grasp_counts], **curves}}

    def _collect_and_retrain(self, sampling_method: str) -> list[Path]:
        """Return the bundle after each round of collection by `sampling_method`, "uniform" or "uncertainty"."""
        champion = self.trial.bundles["affordance"]
        batch_directory = self.directory / sampling_method / "grasps"
        bundles: list[Path] = []
        for grasp_count in self.round_grasp_counts:
            bundle = self.directory / sampling_method / f"affordance-{grasp_count}"
            if not bundle.exists():
                sampling_bundle = [champion, *bundles][-1] if sampling_method == "uncertainty" else None
                grasps = self._collect_grasps("train", grasp_count, _GRASPS_PER_SHIRT, batch_directory, sampling_bundle)
                run = TrainingRun(f"fine-tuning on {grasp_count}", self.seed, bundle.with_suffix(".checkpoint"))
                network, _ = finetune_network(champion, grasps, {}, self.finetune_settings, run)
                with write_atomically(bundle) as temporary_directory:
                    network.save(temporary_directory, fine_tuned_on_grasps=grasp_count)
            bundles.append(bundle)
        return bundles

    def _run_gate(self, candidate: Path) -> gate.GateResult:
        champion = self.trial.bundles["affordance"]
        score_bundle = partial(compute_affordance_scores, grasps=self._collect_held_out_grasps("gate"))
        verdict = gate.compare_bundles(candidate, champion, score_bundle, self.gate_settings)
        if verdict["winner"] != "candidate" or not self.gate_settings.trials:
            return verdict
        seeds = range(self.gate_settings.trials)
        candidate_successes, champion_successes = (
            [summarise_trial(directory)["success"] for directory in self._run_trials(bundle, "gate", seeds)]
            for bundle in (candidate, champion)
        )
        return gate.apply_trial_results(verdict, candidate_successes, champion_successes, self.gate_settings)

    def _collect_held_out_grasps(self, split: Split) -> Arrays:
        grasp_count = max(round(_HELD_OUT_RATIO * self.grasp_count), 2)
        grasps_per_shirt = int(np.clip(grasp_count // _MIN_HELD_OUT_SHIRT_COUNT, 1, _GRASPS_PER_SHIRT))
        return self._collect_grasps(split, grasp_count, grasps_per_shirt, self.directory / f"{split}-grasps", None)

    def _collect_grasps(
        self, split: Split, grasp_count: int, grasps_per_shirt: int, directory: Path, sampling_bundle: Path | None
    ) -> Arrays:
        bundles = self.trial.bundles
        collector = GraspCollector(
            bundles["touch"], sampling_bundle, self.trial.garment_settings, descriptor_bundle=bundles["descriptors"]
        )
        collector.fill_simulated_batch(self.trial.station, split, self.seed, grasp_count, grasps_per_shirt, directory)
        return read_grasps(list_grasp_files(directory))

    def _run_trials(self, affordance_bundle: Path, split: Split, seeds: range) -> list[Path]:
        """Return the directories of the trials of `seeds` in `split`, which use `affordance_bundle`."""
        model_name = "champion" if affordance_bundle == self.trial.bundles["affordance"] else "candidate"
        parent_directory = self.directory / f"{split}-trials-{model_name}"
        if model_name == "candidate":
            parent_directory = affordance_bundle.parent / parent_directory.name
        trial = replace(self.trial, split=split, bundles=self.trial.bundles | {"affordance": affordance_bundle})
        directories = {seed: parent_directory / f"trial-{seed}" for seed in seeds}
        jobs = [
            partial(run_simulated_trial, trial, seed, path) for seed, path in directories.items() if not path.exists()
        ]
        run_in_parallel(jobs, f"folding with the {model_name}")
        return list(directories.values())


def _score_selected_grasps(bundle: Path, grasps: Arrays) -> dict[str, Any]:
    """Return how many of the `grasps` that `bundle` ranks highest were truly good and held the intended fabric."""
    ranking = np.argsort(-score_grasps(AffordanceNetwork.load(bundle), grasps), kind="stable")
    selected = ranking[: max(round(_SELECTED_FRACTION * len(ranking)), 1)]
    is_success = (grasps["true_grasp"] == GraspClass.GOOD) & (grasps["true_intended"] > 0)
    return compute_rate("success", is_success[selected].tolist())
