"""Time calls and report speed ratios for the benchmarks."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np


def measure_duration_s(function: Callable[[], object]) -> float:
    """Call `function`, and return its wall time in seconds."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def measure_median_duration_s(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median wall time of `repeat_count` calls of `function` in seconds, after one untimed call."""
    function()
    return float(np.median([measure_duration_s(function) for _ in range(repeat_count)]))


def describe_comparison(ours: float, baseline: float, unit: str) -> dict[str, Any]:
    """Return a benchmark's result: the costs `ours` and `baseline` in `unit`, and the speed-up `baseline` / `ours`."""
    return {"ours": ours, "baseline": baseline, "unit": unit, "ratio": baseline / ours}
