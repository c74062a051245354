"""Adapt the champion descriptors to a lab's labelled photos, and the touch classifier to its labelled grasps."""

import shutil
from pathlib import Path
from typing import Any

from foldline.cell.station_config import load_station
from foldline.core.io.files import find_files, write_json
from foldline.core.io.photos import read_photos
from foldline.core.io.point_queries import read_points
from foldline.datasets.grasps.batches import read_tactile_samples, split_grasps
from foldline.descriptors.adaptation import AdaptSettings, adapt_descriptors
from foldline.learning.training import TrainSettings
from foldline.pipeline.stage import Stage
from foldline.pipeline.training import make_resumable_run
from foldline.touch.training import finetune_touch_classifier

CHAMPIONS_DIRECTORY = Path("build/champions")
OUTPUT_DIRECTORY = Path("models/adapted")
PHOTOS_DIRECTORY = Path("data/photos")


def main(stage: Stage) -> None:
    """Adapt the champions with the parameters of `stage`, and write the bundles to models/adapted/.

    A model without labels is copied unchanged.
    """
    for model in ("descriptors", "touch"):
        shutil.copytree(CHAMPIONS_DIRECTORY / model, OUTPUT_DIRECTORY / model, dirs_exist_ok=True)
    report = adapt_to_photos(stage) | adapt_to_grasps(stage)
    write_json(Path("reports/adapt.json"), report)


def adapt_to_photos(stage: Stage) -> dict[str, Any]:
    """Adapt the descriptors to the labelled points on readable photos, and return their part of the report.

    `stage` supplies the `adapt` settings and the checkpoint path.
    """
    settings = stage.read_params("adapt", AdaptSettings)
    tables = find_files(PHOTOS_DIRECTORY, "**/*.[cC][sS][vV]")
    points = [point for table in tables for point in read_points(table)]

    problems: list[str] = []
    photo_paths = dict.fromkeys(point.image for point in points)
    readable_paths = {path for path, _ in read_photos(photo_paths, problems)}
    points = [point for point in points if point.image in readable_paths]
    for problem in problems:
        print(f"Skipped a photo. {problem}")

    report: dict[str, Any] = {"points": len(points), "problems": problems}
    if points:
        champion = CHAMPIONS_DIRECTORY / "descriptors"
        run = make_resumable_run(stage, settings, champion, PHOTOS_DIRECTORY)
        report |= adapt_descriptors(champion, points, settings, run, OUTPUT_DIRECTORY / "descriptors")
    return report


def adapt_to_grasps(stage: Stage) -> dict[str, Any]:
    """Adapt the touch classifier to the labelled grasps of the station of `stage`, and return its part of the report.

    The result is empty if the station is simulated or has no labelled grasps.
    """
    station = load_station(stage.shared.station)
    if station.kind != "real":
        return {}
    training_paths, _ = split_grasps(Path("data/batches", station.name))
    grasps = read_tactile_samples(training_paths)
    if not grasps:
        return {}
    settings = stage.read_params("adapt_touch", TrainSettings)
    champion = CHAMPIONS_DIRECTORY / "touch"
    run = make_resumable_run(stage, settings, champion, Path("build/labels"))
    return {
        "touch": finetune_touch_classifier(champion, grasps, station.name, settings, run, OUTPUT_DIRECTORY / "touch")
    }


if __name__ == "__main__":
    with Stage("adapt") as stage:
        main(stage)
