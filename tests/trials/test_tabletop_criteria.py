"""Test the success criteria of plans and instructions, against folds that are constructed geometrically."""

import numpy as np
import pytest

from foldline.cloth.simulation import laid_flat
from foldline.core.geometry.transforms import make_rotation
from foldline.core.seeds import make_rng
from foldline.language.folds import HALF_FOLDS, SLEEVE_FOLDS
from foldline.trials.language_task import compute_instruction_error
from foldline.trials.tabletop_criteria import compute_coverage, compute_plan_error
from foldline.trials.tabletop_suite import TABLE_TASKS, sample_table_garment


def test_plan_criterion_accepts_only_the_intended_fold_in_any_pose():
    square = sample_table_garment("square", make_rng("judge"))
    flat_m = laid_flat(square)
    steps_m = TABLE_TASKS["single-fold"].get_pattern_steps_m(square)
    triangle_m = np.column_stack([np.sort(flat_m[:, :2], axis=1), flat_m[:, 2]])
    rectangle_m = np.column_stack([np.abs(flat_m[:, 0]), flat_m[:, 1:]])
    for vertices_m, is_success, coverage in ((triangle_m, True, 0.5), (rectangle_m, False, 0.5), (flat_m, False, 1)):
        moved_m = vertices_m @ make_rotation("z", 2) + (0.3, 0.1, 0)
        assert compute_plan_error(square, steps_m, moved_m).is_within_limit == is_success
        assert compute_coverage(square, moved_m) == pytest.approx(coverage, abs=0.02)


@pytest.mark.parametrize("mirror_sign", [1, -1])
def test_instruction_criterion_distinguishes_the_sleeves_with_either_side_up(shirt, mirror_sign):
    start_m = laid_flat(shirt) * (mirror_sign, 1, 1)
    sleeve_folded_m = start_m.copy()
    sleeve_folded_m[:, 0] = np.maximum(start_m[:, 0], -0.48 - start_m[:, 0])
    for fold, is_success in zip(SLEEVE_FOLDS, (True, False), strict=True):
        error = compute_instruction_error(shirt, start_m @ make_rotation("z", 2), [fold], sleeve_folded_m)
        assert error.is_within_limit == is_success
    half_folded_m = sleeve_folded_m.copy()
    half_folded_m[:, 1] = np.maximum(start_m[:, 1], -0.04 - start_m[:, 1])
    assert (
        compute_instruction_error(shirt, start_m, [SLEEVE_FOLDS[0], HALF_FOLDS["bottom"]], half_folded_m).error_m
        < 0.015
    )
