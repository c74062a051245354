"""Compute metrics over the records of many simulated trials."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from foldline.core.errors import InputError
from foldline.language.folds import GARMENT_TYPES
from foldline.trials.record import TrialRecord, read_trial
from foldline.trials.tabletop_suite import FIRST_FOUR_TASKS, TABLE_TASKS

_MIN_LONG_SLEEVE_M = 0.35


def compute_in_air_metrics(directories: Sequence[Path]) -> dict[str, Any]:
    """Return the success rates, robot time, grasp outcomes and failure counts of in-air trial `directories`.

    The metrics of trials with oracle perception are labelled. Raise InputError if only some of the trials used it.
    """
    records = [read_trial(directory) for directory in directories]
    shirt_records = [record for record in records if "sleeve_length_m" in record]
    short_sleeved = [record for record in shirt_records if record["sleeve_length_m"] <= _MIN_LONG_SLEEVE_M]
    long_sleeved = [record for record in shirt_records if record["sleeve_length_m"] > _MIN_LONG_SLEEVE_M]
    in_air_grasps = [grasp for record in records for grasp in record["grasps"] if grasp["in_air"]]
    # A reset by the lowest point aims at no keypoint.
    aimed_grasp_successes = [_classify_grasp(grasp) == "success" for grasp in in_air_grasps if grasp["aim"]]
    return {
        **_get_oracle_label(records),
        "trials": len(records),
        "trials_short_sleeves": len(short_sleeved),
        "trials_long_sleeves": len(long_sleeved),
        **compute_rate("viable", [record["viable"] for record in records]),
        **compute_rate("success", _get_successes(records)),
        **compute_rate("success_short_sleeves", _get_successes(short_sleeved)),
        **compute_rate("success_long_sleeves", _get_successes(long_sleeved)),
        **compute_rate("success_after_mishap", [record["success"] for record in records if record["mishap"]]),
        **compute_rate("laid_out", [_has_state(record, "spreading") for record in records]),
        **compute_rate("used_table", [record["used_table"] for record in records if "used_table" in record]),
        **compute_rate(
            "success_in_air", [record["success"] and not record.get("used_table", True) for record in records]
        ),
        **compute_rate("air_grasp_success", aimed_grasp_successes),
        "grasps_in_air": len(aimed_grasp_successes),
        "median_robot_s": float(np.median([record["duration_s"] for record in records])),
        "in_air_grasps": _count_grasp_outcomes(in_air_grasps),
        "failures": _count_failures(records),
    }


def compute_plan_metrics(directories: Mapping[str, Sequence[Path]]) -> dict[str, Any]:
    """Return the success rates, coverage and failure counts of the trial `directories` of each table task."""
    records_by_task = {name: [read_trial(path) for path in paths] for name, paths in directories.items()}
    records = [record for task_records in records_by_task.values() for record in task_records]
    first_four = [record for name in FIRST_FOUR_TASKS for record in records_by_task.get(name, ())]
    metrics = compute_rate("success", _get_successes(records)) | compute_rate(
        "success_first_four", _get_successes(first_four)
    )
    for name, task_records in records_by_task.items():
        metrics[f"success_{name.replace('-', '_')}"] = _compute_mean(task_records, "success")
        if not TABLE_TASKS[name].steps:
            metrics["start_coverage"] = _compute_mean(task_records, "start_coverage")
            metrics["coverage"] = _compute_mean(task_records, "coverage")
    return metrics | {"trials": len(records), "failures": _count_failures(records)}


def compute_instruction_metrics(directories: Sequence[Path]) -> dict[str, Any]:
    """Return the success rates and failure counts of the instructed trials in `directories`."""
    records = [read_trial(directory) for directory in directories]
    groups: dict[str, list[dict[str, Any]]] = {
        name: [record for record in records if record["garment"] == name] for name in GARMENT_TYPES
    }
    groups["turned"] = [record for record in records if _has_state(record, "turning")]
    groups["not_turned"] = [record for record in records if not _has_state(record, "turning")]
    return {
        **compute_rate("success", _get_successes(records)),
        **{f"success_{name}": _compute_mean(group, "success") for name, group in groups.items() if group},
        "trials": len(records),
        **{f"trials_{name}": len(group) for name, group in groups.items()},
        "failures": _count_failures(records),
    }


def compute_rate(name: str, outcomes: Sequence[bool]) -> dict[str, Any]:
    """Return the fraction of true `outcomes` under the key `name`, and its 95% Wilson interval under "<name>_interval".

    The dictionary is empty if `outcomes` is empty.
    """
    if not len(outcomes):
        return {}
    interval = binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci(method="wilson")
    return {name: float(np.mean(outcomes)), f"{name}_interval": [round(float(bound), 3) for bound in interval]}


def _get_oracle_label(records: Sequence[TrialRecord]) -> dict[str, bool]:
    oracle_count = sum(bool(record.get("oracle_perception")) for record in records)
    if 0 < oracle_count < len(records):
        raise InputError(f"{oracle_count} of {len(records)} trials used oracle perception. Evaluate them separately.")
    return {"oracle_perception": True} if oracle_count else {}


def _get_successes(records: Sequence[TrialRecord]) -> list[bool]:
    return [record["success"] for record in records]


def _compute_mean(records: Sequence[TrialRecord], key: str) -> float:
    return float(np.mean([record[key] for record in records]))


def _has_state(record: TrialRecord, state: str) -> bool:
    return any(decision["state"] == state for decision in record["decisions"])


def _count_failures(records: Sequence[TrialRecord]) -> dict[str, int]:
    return dict(Counter(record["failure_type"] for record in records if record["failure"]))


def _count_grasp_outcomes(grasps: Sequence[dict[str, Any]]) -> dict[str, dict[str, int]]:
    """Return the count of each outcome among `grasps`, for each keypoint that the policy searched for."""
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for grasp in grasps:
        outcomes[grasp["aim"] or grasp["instead_of"]][_classify_grasp(grasp)] += 1
    return {keypoint: dict(counts) for keypoint, counts in outcomes.items()}


def _classify_grasp(grasp: dict[str, Any]) -> str:
    if grasp["aim"] is None:
        return "low_confidence"
    if grasp["true_grasp"] != "good":
        return "bad_grasp"
    return "success" if any(name.startswith(grasp["aim"]) for name in grasp["true_near"]) else "wrong_place"
