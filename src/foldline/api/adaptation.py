"""Measure what a station gains from collecting grasps, fine-tuning and the gate."""

from collections.abc import Sequence
from dataclasses import replace

from foldline.api.context import AnyPath, load_workspace_section, use_workspace_cluster
from foldline.api.evaluation_inputs import check_choice
from foldline.api.results import Metrics
from foldline.api.trial_evaluation import create_evaluation_directory
from foldline.api.trial_execution import configure_trial, make_seed_range
from foldline.core.errors import InputError, check_count
from foldline.core.limits import MAX_COUNT, MAX_SEED

SAMPLING_METHODS = ("uniform", "uncertainty")
# Reported trials start at this seed.
_FIRST_TRIAL_SEED = 10_000


def evaluate_adaptation(
    seed: int = 1,
    grasps: int = 1000,
    trials: int = 60,
    sampling: Sequence[str] = SAMPLING_METHODS,
    out: AnyPath | None = None,
    station: AnyPath | None = None,
    models: AnyPath | None = None,
) -> Metrics:
    """Collect, fine-tune and gate on the shifted station of `seed`, and return the success rates before and after.

    Each method in `sampling` collects `grasps` grasps, and the first one's network goes to the gate. The rates come
    from `trials` fold trials on unseen shirts. The simulated station in the file `station` replaces
    the shifted one. The directory `models` overrides the default bundles. Grasps, trials and adaptation.png are written
    below the directory `out`, by default evaluations/, and finished steps are reused. No champion changes.
    """
    check_count("--seed", seed, 0, MAX_SEED)
    check_count("--grasps", grasps, 1, MAX_COUNT)
    trial_seeds = make_seed_range(_FIRST_TRIAL_SEED, trials)
    sampling_methods = list(dict.fromkeys(sampling or SAMPLING_METHODS))
    for method in sampling_methods:
        check_choice("--sampling", method, SAMPLING_METHODS)
    trial = configure_trial(station, models, "fold", simulated=True)
    if not trial.station.gels:
        raise InputError(f"Station '{trial.station.name}' has no gels to label grasps. Use one that has.")
    if station is None:
        trial = replace(trial, station=trial.station.model_copy(update={"shift_seed": seed}))
    from foldline.affordance.finetuning import FinetuneSettings
    from foldline.core.io.files import compute_content_hash
    from foldline.evaluation.adaptation import AdaptationExperiment
    from foldline.evaluation.gate import GateSettings
    from foldline.evaluation.reporting.adaptation_plot import plot_adaptation_curve

    settings = (load_workspace_section("finetune", FinetuneSettings), load_workspace_section("gate", GateSettings))
    name = f"adaptation-{seed}-{grasps}-{compute_content_hash(repr(settings))[:4]}"
    directory = create_evaluation_directory(out, name, trial)
    with use_workspace_cluster(directory):
        metrics = AdaptationExperiment(trial, grasps, seed, *settings, directory).run(sampling_methods, trial_seeds)
    plot_adaptation_curve(metrics["curve"], directory / "adaptation.png")
    return metrics | {"shift_seed": trial.station.shift_seed, "folder": str(directory)}
