"""Fit the in-air policy on validation shirts: `python scripts/fit_policy.py --trials 40`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from foldline.api.trial_execution import configure_trial
from foldline.core.io.files import write_json
from foldline.core.process.parallel import run_in_parallel
from foldline.evaluation import policy_fit
from foldline.perception.keypoint_confidence import FORMAT, WEIGHTS_PATH


def fit_policy(
    trials: Annotated[int, typer.Option(min=1, max=1000, help="The number of trials, from seed 0.")] = 40,
    precision: Annotated[float, typer.Option(min=0, max=1, help="Of targets on their keypoint.")] = 0.7,
    out: Annotated[Path, typer.Option(help="The file of the confidence's weights.")] = WEIGHTS_PATH,
) -> None:
    """Simulate folds in the air, write the confidence's weights, and print the thresholds for params.yaml."""
    trial = configure_trial(None, None, "fold", simulated=True, in_air=True)
    jobs = [
        partial(policy_fit.record_policy_samples, replace(trial, split="validation"), seed) for seed in range(trials)
    ]
    results = run_in_parallel(jobs, "trials")
    views = [view for samples in results for view in samples.views]
    held = [sample for samples in results for sample in samples.held]
    pairs = [sample for samples in results for sample in samples.pairs]
    if not views:
        raise typer.BadParameter("No trial showed a keypoint. Raise --trials.")
    weights = policy_fit.fit_confidence_weights(views)
    write_json(out, {"format": FORMAT, "weights": weights})
    typer.echo(f"Wrote {out}, from {len(views)} views of a keypoint.")
    typer.echo(f"confidence_threshold: {policy_fit.fit_confidence_threshold(views, weights, precision):.2f}")
    typer.echo(f"hold_threshold: {policy_fit.fit_separating_threshold(held, is_true_above=True):.2f}")
    if pairs:
        tolerance_m = policy_fit.fit_separating_threshold(pairs, is_true_above=False)
        typer.echo(f"pair_tolerance_m: {tolerance_m:.3f}  # {len(pairs)} pairs")


if __name__ == "__main__":
    typer.run(fit_policy)
