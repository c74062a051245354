"""Evaluate the candidate descriptors on the test split."""

from pathlib import Path

from foldline.evaluation.metrics.descriptors import evaluate_descriptors
from foldline.pipeline.stage import Stage


def main() -> None:
    """Write the metrics and plots to reports/descriptors/."""
    evaluate_descriptors(Path("models/candidates/descriptors"), Path("data"), Path("reports/descriptors"))


if __name__ == "__main__":
    with Stage("evaluate_descriptors"):
        main()
