"""Copy the station's champions, so that the gate compares candidates with a fixed set of models."""

from pathlib import Path

from foldline.cell.station_config import load_station
from foldline.pipeline.stage import Stage
from foldline.workspace.champion_snapshot import write_snapshot


def main(stage: Stage) -> None:
    """Write the champions and gate history of the station of `stage`, and hashes of the user's data, to build/."""
    station = load_station(stage.shared.station)
    write_snapshot(Path(), station.name)


if __name__ == "__main__":
    with Stage("champions") as stage:
        main(stage)
