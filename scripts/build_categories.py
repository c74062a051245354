"""Rebuild a file of the shipped category classifier: `python scripts/build_categories.py prompts|exemplars`."""

from pathlib import Path
from typing import Literal

import typer

from foldline.cell.station_config import load_station
from foldline.datasets.category_embeddings import write_exemplar_embeddings, write_prompt_embeddings
from foldline.descriptors.categories import MODEL_DIRECTORY

_STATION_FILE = Path(__file__).parents[1] / "robot_jobs/stations/simulated.yaml"


def build_categories(part: Literal["prompts", "exemplars"]) -> None:
    """Write the embeddings that `part` selects: those of the text prompts, or those of newly rendered exemplars.

    The exemplars require the prompt embeddings.
    """
    if part == "prompts":
        write_prompt_embeddings(MODEL_DIRECTORY)
    else:
        write_exemplar_embeddings(load_station(_STATION_FILE), MODEL_DIRECTORY)


if __name__ == "__main__":
    typer.run(build_categories)
