import numpy as np
import pytest
from scipy.spatial.distance import cdist

from foldline.core.seeds import make_rng
from foldline.kinematics.capsules import CapsuleSet, compute_min_gaps_m


def test_compute_min_gaps_matches_brute_force():
    ends_m = make_rng("segments").uniform(-1, 1, (200, 4, 3))
    # The first 20 pairs are parallel, and each of the next 20 has a segment of length zero.
    ends_m[:20, 3] = ends_m[:20, 2] + ends_m[:20, 1] - ends_m[:20, 0]
    ends_m[20:30, 1] = ends_m[20:30, 0]
    ends_m[30:40, 3] = ends_m[30:40, 2]
    expected_m = [cdist(np.linspace(*pair_m[:2], 300), np.linspace(*pair_m[2:], 300)).min() for pair_m in ends_m]
    first = CapsuleSet(ends_m[:, None, :2], np.zeros(1))
    second = CapsuleSet(ends_m[:, None, 2:], np.zeros(1))
    gaps_m, _ = compute_min_gaps_m(first, second)
    assert gaps_m == pytest.approx(expected_m, abs=0.005)
