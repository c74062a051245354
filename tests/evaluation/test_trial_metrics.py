"""Test metrics over trial records."""

from foldline.evaluation.metrics.trials import compute_rate


def test_rate_has_the_wilson_interval():
    assert compute_rate("folded", [True] * 8 + [False] * 2) == {"folded": 0.8, "folded_interval": [0.49, 0.943]}
