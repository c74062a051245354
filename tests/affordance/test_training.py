"""Test the affordance training metrics."""

import numpy as np
import pytest

from foldline.affordance.training import compute_precision_at_k


def test_compute_precision_at_k_counts_good_grasps_in_top_k():
    assert compute_precision_at_k(np.arange(5)[::-1], np.array([True, True, False, True, False])) == pytest.approx(
        2 / 3
    )
