"""Compute the feature statistics with which LeRobot normalises a dataset."""

from typing import Any

import numpy as np

Statistics = dict[str, list[Any]]
LEVEL_COUNT = 256
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def compute_vector_statistics(values: np.ndarray) -> Statistics:
    """Return the statistics of each column of `values`, which has one scalar or vector for each frame."""
    columns = values.reshape(len(values), -1).astype(float)
    statistics = {"min": columns.min(0), "max": columns.max(0), "mean": columns.mean(0), "std": columns.std(0)}
    statistics |= {name: np.quantile(columns, quantile, axis=0) for name, quantile in _QUANTILES.items()}
    return {name: value.tolist() for name, value in statistics.items()} | {"count": [len(values)]}


def count_channel_levels(image: np.ndarray) -> np.ndarray:
    """Return the 3 x 256 histogram of the RGB uint8 `image`."""
    return np.array([np.bincount(channel, minlength=LEVEL_COUNT) for channel in image.reshape(-1, 3).T])


def compute_image_statistics(histogram: np.ndarray, frame_count: int) -> Statistics:
    """Return 3 x 1 x 1 statistics, on a scale from 0 to 1, of `frame_count` images with the 3 x 256 `histogram`."""
    levels = np.linspace(0, 1, LEVEL_COUNT)
    weights = histogram / histogram.sum(axis=1, keepdims=True)
    means = weights @ levels
    statistics = {"mean": means, "std": np.sqrt(np.vecdot(weights, (levels - means[:, None]) ** 2))}
    for name, quantile in {"min": 0.0, "max": 1.0, **_QUANTILES}.items():
        values = [np.quantile(levels, quantile, weights=counts, method="inverted_cdf") for counts in histogram]
        statistics[name] = np.array(values)
    return {name: value.reshape(3, 1, 1).tolist() for name, value in statistics.items()} | {"count": [frame_count]}
