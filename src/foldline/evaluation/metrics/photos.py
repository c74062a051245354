"""Compute metrics of matches against a user's labelled photos."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foldline.core.errors import InputError
from foldline.core.io.point_queries import PointQuery
from foldline.garments.garment import GARMENT_CLASSES


def check_labels(table_path: Path, labels: Sequence[PointQuery]) -> None:
    """Raise an InputError that names `table_path` if `labels` is empty or one of them has an unknown region."""
    if not labels:
        raise InputError(f"{table_path} has no points. Add a row for each.")
    regions = list(
        dict.fromkeys(region for garment_class in GARMENT_CLASSES.values() for region in garment_class.regions)
    )
    for label in labels:
        if label.region not in regions:
            raise InputError(
                f"{table_path}: a point on {label.image.name} has the region {label.region!r}. "
                f"Use: {', '.join(regions)}."
            )


def compute_photo_metrics(labels: Sequence[PointQuery], matches: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the region accuracy of `matches` against `labels`, overall and among the confident matches.

    The metrics also include the point count, the confident fraction and the rate of safe decisions.
    """
    is_correct = np.array([label.region == match["region"] for label, match in zip(labels, matches, strict=True)])
    is_confident = np.array([match["confident"] for match in matches])
    return {
        "points": len(is_correct),
        "region_accuracy": float(is_correct.mean()),
        "confident_share": float(is_confident.mean()),
        "confident_accuracy": float(is_correct[is_confident].mean()) if is_confident.any() else None,
        "safe_decision_rate": float((is_correct | ~is_confident).mean()),
    }
