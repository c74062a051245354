"""Compute metrics of affordance bundles, on grasps from the simulated cell."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from foldline.affordance.finetuning import (
    REAL2REAL,
    SIM2REAL,
    FinetuneSettings,
    load_network_and_prior,
    score_grasps,
    select_grasp_values,
    train_network_on_grasps,
)
from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.side_view import count_cells_from_edge
from foldline.affordance.training import DEPTH_ONLY, compute_precision_at_k
from foldline.core.gripper import GraspClass
from foldline.core.io.files import Arrays, select_rows, write_atomically, write_table
from foldline.core.seeds import make_rng
from foldline.learning.training import TrainingRun
from foldline.perception.reachable_cells import MAX_EDGE_DISTANCE_CELLS
from foldline.policies.grasp_sampling import compute_uncertainty

# The fraction of good grasps in the paper's test set.
_GOOD_FRACTION = 0.64
_SAMPLING_METHODS = ("uniform", "uncertainty")
_ROUND_COUNT = 3
_REPEAT_COUNT = 3


def compute_affordance_scores(bundle: Path, grasps: Arrays) -> pd.DataFrame:
    """Return a row for each of `grasps`, whose `right` is 1 minus the squared error of the prediction of `bundle`."""
    if not grasps:
        return pd.DataFrame()
    probabilities = score_grasps(AffordanceNetwork.load(bundle), grasps)
    squared_errors = (probabilities - grasps["success"]) ** 2
    return pd.DataFrame({"garment": grasps["garment"], "arm": grasps["arm"], "right": 1 - squared_errors})


def subsample_grasps(grasps: Arrays, seed: int) -> Arrays:
    """Return the largest subset of `grasps` with 64% ground-truth positives, as in the paper's test set.

    `seed` determines which grasps are sampled, and their order.
    """
    rng = make_rng("subsample", seed)
    is_good = grasps["true_grasp"] == GraspClass.GOOD
    good_rows = rng.permutation(np.flatnonzero(is_good))
    bad_rows = rng.permutation(np.flatnonzero(~is_good))
    row_count = int(min(len(good_rows) / _GOOD_FRACTION, len(bad_rows) / (1 - _GOOD_FRACTION)))
    good_count = round(_GOOD_FRACTION * row_count)
    # The rows are shuffled, so that equal scores favour neither class.
    rows = rng.permutation(np.append(good_rows[:good_count], bad_rows[: row_count - good_count]))
    return select_rows(grasps, rows)


def select_uniform_grasps(grasps: Arrays) -> Arrays:
    """Return those of `grasps` that were sampled from all reachable cells."""
    return select_rows(grasps, grasps["explores"])


def select_near_edge_grasps(grasps: Arrays) -> Arrays:
    """Return those of `grasps` that are within 2 cm of the silhouette's edge that faces the grasping arm."""
    rows, columns = grasps["cell"].T
    edge_distances = count_cells_from_edge(grasps["depth_m"])[np.arange(len(rows)), rows, columns]
    return select_rows(grasps, edge_distances <= MAX_EDGE_DISTANCE_CELLS)


def compute_affordance_metrics(bundle: Path, grasps: Arrays, seed: int) -> dict[str, Any]:
    """Return the precision@k of `bundle` and of its baselines, on subsets of `grasps` that are sampled with `seed`.

    One subset has the uniform grasps, and one those near the edge.
    """
    subset = subsample_grasps(select_uniform_grasps(grasps), seed)
    near_edge_subset = subsample_grasps(select_near_edge_grasps(grasps), seed)
    metrics = {}
    for baseline in ("", SIM2REAL, REAL2REAL, DEPTH_ONLY):
        if (bundle / baseline).is_dir():
            network = AffordanceNetwork.load(bundle / baseline)
            suffix = baseline and f"_{baseline}"
            metrics[f"precision_at_k{suffix}"] = _compute_precision(network, subset)
            metrics[f"precision_at_k_near_edge{suffix}"] = _compute_precision(network, near_edge_subset)
    return metrics | {
        "precision_at_k_before_fine_tuning": _compute_precision(load_network_and_prior(bundle)[1], subset),
        "points_near_edge": len(near_edge_subset["grasp"]),
        "k_near_edge": int((near_edge_subset["true_grasp"] == GraspClass.GOOD).sum()),
        "points": len(subset["grasp"]),
        "k": int((subset["true_grasp"] == GraspClass.GOOD).sum()),
        "grasps": len(grasps["grasp"]),
        "garments": len(set(grasps["garment"])),
        "good_share_before_subsampling": float((grasps["true_grasp"] == GraspClass.GOOD).mean()),
        "touch_accuracy_in_the_cell": float((grasps["true_grasp"] == grasps["grasp"]).mean()),
    }


def compute_sampling_curve(
    bundle: Path, pool: Arrays, test: Arrays, settings: FinetuneSettings
) -> dict[str, list[float]]:
    """Return precision@k on the near-edge `test` grasps against the number of grasps, for each sampling method.

    Collection is replayed from the `pool` of uniform grasps. Each round doubles the count, up to half of the pool,
    and fine-tunes `bundle` with `settings`.
    """
    counts = [max(len(pool["grasp"]) // 2**halvings, 1) for halvings in range(_ROUND_COUNT, 0, -1)]
    subset = subsample_grasps(select_near_edge_grasps(test), 0)
    curve: dict[str, Any] = {"grasps": counts}
    for sampling in _SAMPLING_METHODS:
        repeats = [_replay_collection(bundle, pool, counts, sampling, settings, seed) for seed in range(_REPEAT_COUNT)]
        precisions = [[_compute_precision(network, subset) for network in networks] for networks in repeats]
        curve[sampling] = np.mean(precisions, axis=0).tolist()
    return curve


def draw_sampling_curve(curve: dict[str, list[float]], output_directory: Path) -> None:
    """Write `curve` as sampling.csv and sampling.png into `output_directory`."""
    write_table(output_directory / "sampling.csv", pd.DataFrame(curve))
    figure = Figure((5.5, 4), layout="constrained")
    axes = figure.add_subplot(title="Simulated grasps", xlabel="grasps collected", ylabel="precision@k")
    for sampling in _SAMPLING_METHODS:
        axes.plot(curve["grasps"], curve[sampling], "o-", label=sampling)
    axes.axhline(_GOOD_FRACTION, linestyle=":", color="grey", label="chance")
    axes.legend()
    with write_atomically(output_directory / "sampling.png") as path:
        figure.savefig(path, format="png")


def _replay_collection(
    bundle: Path, pool: Arrays, counts: list[int], sampling: str, settings: FinetuneSettings, seed: int
) -> list[AffordanceNetwork]:
    """Return one network for each of the cumulative grasp `counts`, fine-tuned from `bundle` with `settings`.

    The grasps are sampled from `pool` with `seed`, by the method `sampling`: "uniform", or "uncertainty" according to
    the previous round's network.
    """
    rng = make_rng("sampling", seed)
    pool_size = len(pool["grasp"])
    is_collected = np.zeros(pool_size, bool)
    prior = load_network_and_prior(bundle)[1]
    networks = [prior]
    for count in counts:
        weights = 1.0 if sampling == "uniform" else compute_uncertainty(score_grasps(networks[-1], pool))
        # Sorting by weight over an exponential variate samples without replacement.
        priorities = np.where(is_collected, 0, weights) / rng.exponential(size=pool_size)
        is_collected[np.argsort(-priorities)[: count - is_collected.sum()]] = True
        # Each round makes as many passes over its grasps as `settings` make over the pool.
        step_count = max(settings.train.steps * count // pool_size, 1)
        round_settings = settings.model_copy(update={"train": settings.train.model_copy(update={"steps": step_count})})
        network = load_network_and_prior(bundle)[0]
        with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
            run = TrainingRun(f"{count} grasps, {sampling}", seed, Path(directory, "end"))
            train_network_on_grasps(network, prior, select_rows(pool, is_collected), {}, round_settings, run)
        networks.append(network)
    return networks[1:]


def _compute_precision(network: AffordanceNetwork, grasps: Arrays) -> float:
    is_good = grasps["true_grasp"] == GraspClass.GOOD
    if not len(is_good):
        return 0.0
    return compute_precision_at_k(select_grasp_values(network.predict_graspability(grasps), grasps), is_good)
