"""Fold unseen shirts on the simulated cell with the winning models."""

from functools import partial
from pathlib import Path

from foldline.cell.station_config import load_station
from foldline.core.io.files import write_json
from foldline.evaluation.metrics.trials import compute_in_air_metrics
from foldline.garments.garment import GarmentSettings
from foldline.learning.registry import MODEL_NAMES
from foldline.pipeline.params.sections import SessionSettings
from foldline.pipeline.stage import Stage
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.settings import PolicySettings
from foldline.trials.in_air_task import InAirTask
from foldline.trials.simulated_environment import run_simulated_trial
from foldline.trials.task import Trial


def main(stage: Stage) -> None:
    """Simulate the trials that the parameters of `stage` select, and record them in reports/session/.

    Their metrics are written to reports/session.json.
    """
    station = load_station(stage.shared.station)
    policy_settings = stage.read_params("policy", PolicySettings)
    garment_settings = stage.read_params("garments", GarmentSettings)
    bundles = {model: Path("models/winners", model) for model in MODEL_NAMES}
    task = InAirTask(make_goal("fold"))
    trial = Trial(station, bundles, policy_settings, task, record_video=True, garment_settings=garment_settings)
    jobs = {}
    for seed in stage.read_params("session", SessionSettings).seeds:
        jobs[Path(f"reports/session/trial-{seed}")] = partial(run_simulated_trial, trial, seed)
    stage.build_outputs(jobs, "folding")
    write_json(Path("reports/session.json"), {"simulated": {"session": compute_in_air_metrics(list(jobs))}})


if __name__ == "__main__":
    with Stage("session") as stage:
        main(stage)
