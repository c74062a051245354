"""Test the ten table tasks and their shipped plans."""

import numpy as np
import pytest

from foldline import api
from foldline.descriptors.predictor import DescriptorModel
from foldline.garments.garment import GARMENT_CLASSES
from foldline.learning.registry import get_shipped_bundle
from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, read_plan
from foldline.trials.tabletop_suite import TABLE_TASKS, write_demonstrated_plans


def read_canonical_targets(path):
    return np.array([target.canonical for step in read_plan(path).steps for target in step.picks + step.places])


@pytest.mark.long
def test_demonstrations_reproduce_the_shipped_plans(station, tmp_path):
    write_demonstrated_plans(station, DescriptorModel.load(get_shipped_bundle("descriptors")), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in SHIPPED_PLAN_DIRECTORY.iterdir()}
    assert len(TABLE_TASKS) == 10
    for name, task in TABLE_TASKS.items():
        if task.steps:
            targets = read_canonical_targets(tmp_path / f"{name}.json")
            shipped_targets = read_canonical_targets(SHIPPED_PLAN_DIRECTORY / f"{name}.json")
            assert GARMENT_CLASSES[task.garment].compute_error_m(targets, shipped_targets).max() < 0.03


@pytest.mark.long
def test_evaluate_table_folds_smooths_and_resumes(tmp_path):
    task_names = ["double-inward-fold", "smoothing"]
    metrics = api.evaluate_table(2, only=task_names, out=tmp_path)
    assert metrics["success"] >= 0.75
    assert 0.6 < metrics["start_coverage"] < 0.75 < metrics["coverage"]
    modified_times_ns = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("trial.json")}
    assert len(modified_times_ns) == 4
    assert api.evaluate_table(2, only=task_names, out=tmp_path) == metrics
    assert all(path.stat().st_mtime_ns == time_ns for path, time_ns in modified_times_ns.items())
