"""Fine-tune the affordance network on the simulated grasps and on the station's own batches."""

from pathlib import Path

import numpy as np

from foldline.affordance.finetuning import FinetuneSettings, finetune_affordance
from foldline.affordance.network import AffordanceNetwork
from foldline.cell.station_config import Station, load_station
from foldline.core.io.files import Arrays
from foldline.datasets.grasps.batches import list_grasp_files, read_grasps, split_grasps
from foldline.pipeline.stage import Stage
from foldline.pipeline.training import make_resumable_run, write_curve
from foldline.touch.classifier import TouchClassifier


def main(stage: Stage) -> None:
    """Fine-tune the network with the parameters of `stage`, and write the bundle to models/candidates/affordance/."""
    settings = stage.read_params("finetune", FinetuneSettings)
    station = load_station(stage.shared.station)
    station_paths, _ = split_grasps(Path("data/batches", station.name))
    training_grasps = read_training_grasps(station, station_paths)
    validation_grasps = read_grasps(list_grasp_files(Path("data/grasps/validation")))

    initial_bundle = Path("models/affordance_from_labels")
    champion = Path("build/champions/affordance")
    if station_paths and AffordanceNetwork.load(champion).mirrored == station.is_symmetric:
        initial_bundle = champion

    labels = training_grasps["grasp"].tolist()
    run = make_resumable_run(stage, settings, initial_bundle, Path("data/grasps/train"), station_paths, labels)
    output_directory = Path("models/candidates/affordance")
    curve = finetune_affordance(initial_bundle, training_grasps, validation_grasps, settings, run, output_directory)
    write_curve(stage, curve)


def read_training_grasps(station: Station, station_paths: list[Path]) -> Arrays:
    """Return the simulated training grasps together with the grasps in the files `station_paths`.

    If `station` is physical and `station_paths` is not empty, the simulated grasps are omitted.
    """
    simulated_grasps = read_grasps(list_grasp_files(Path("data/grasps/train")))
    if not station_paths:
        return simulated_grasps
    # A real station's tactile frames are classified again, because its classifier may have improved.
    classifier = TouchClassifier.load(Path("models/adapted/touch")) if station.devices else None
    station_grasps = read_grasps(station_paths, classifier)
    if station.physical:
        # Simulated grasps would outnumber the robot's own.
        return station_grasps
    return {name: np.append(values, station_grasps[name], axis=0) for name, values in simulated_grasps.items()}


if __name__ == "__main__":
    with Stage("finetune") as stage:
        main(stage)
