"""Evaluate the affordance and touch candidates on the test split."""

from pathlib import Path

from foldline.affordance.finetuning import SIM2REAL
from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.training import compute_label_precision, read_labelled_views
from foldline.core.io.files import find_shards, write_json
from foldline.datasets.grasps.batches import list_grasp_files, read_grasps
from foldline.evaluation.metrics.affordance import compute_affordance_metrics
from foldline.evaluation.metrics.touch import compute_touch_metrics
from foldline.pipeline.stage import Stage

AFFORDANCE_BUNDLE = Path("models/candidates/affordance")
TOUCH_BUNDLE = Path("models/candidates/touch")


def main() -> None:
    """Write the metrics of both models to reports/metrics.json."""
    labels = read_labelled_views(find_shards(Path("data/affordance/test")))
    grasps = read_grasps(list_grasp_files(Path("data/grasps/test")))
    affordance_report = compute_affordance_metrics(AFFORDANCE_BUNDLE, grasps, 0)
    sim2real_network = AffordanceNetwork.load(AFFORDANCE_BUNDLE / SIM2REAL)
    affordance_report["label_precision_at_k"] = compute_label_precision(sim2real_network, labels)

    touch_report = compute_touch_metrics(TOUCH_BUNDLE, Path("data/touches/test"))
    write_json(Path("reports/metrics.json"), {"simulated": {"touch": touch_report, "affordance": affordance_report}})


if __name__ == "__main__":
    with Stage("evaluate"):
        main()
