"""Fold a garment by natural-language instructions."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from foldline.api.context import AnyPath
from foldline.api.image_actions import locate_instruction_actions
from foldline.api.results import InstructionActions, SessionResult
from foldline.api.trial_execution import configure_language_trial, make_seed_range, reject_options, run_session
from foldline.core.errors import InputError


def instruct(
    instructions: str | Sequence[str],
    image: AnyPath | Sequence[AnyPath] | None = None,
    station: AnyPath | None = None,
    garment: AnyPath = "shirt",
    seed: int = 0,
    trials: int = 1,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    video: bool = True,
    arm: str | None = None,
    record: bool = False,
) -> SessionResult | InstructionActions:
    """Parse `instructions`, print the steps on stderr, execute them, and return the outcome of each trial.

    `trials` trials run on the station that the file `station` defines, with consecutive seeds from `seed`, and are
    recorded in the directory `out`. `garment` is what the simulated cell lays flat: a type, or the path of a garment
    file. `video` enables a video of each simulated trial. The directory `models` overrides the default bundles. A
    physical station moves only if `arm` is its name. `record` is as in `fold`.

    With `image` nothing moves, and the result is the actions on that photo; further photos show the later steps. An
    instruction outside the grammar raises InputError.
    """
    from foldline.datasets.garment_selection import is_garment_path
    from foldline.language.folds import GARMENT_TYPES
    from foldline.language.parser import parse_instructions

    if image:
        reject_options("--image moves nothing", {"--record": record})
    texts = (instructions,) if isinstance(instructions, str) else tuple(instructions)
    requests = parse_instructions(texts)
    seeds = make_seed_range(seed, trials)
    if not is_garment_path(garment) and garment not in GARMENT_TYPES:
        raise InputError(f"Unknown garment '{garment}'. Choose from {', '.join(GARMENT_TYPES)}, or give a .yaml file.")
    for step_number, request in enumerate(requests, 1):
        print(f'Parsed step {step_number}: {request.description} ("{request.text}")', file=sys.stderr, flush=True)
    if image:
        image_paths = [Path(image)] if isinstance(image, str | PathLike) else [Path(path) for path in image]
        return locate_instruction_actions(requests, image_paths, station, out, models)
    from foldline.language.predictor import load_shared_fold_predictor
    from foldline.trials.language_task import make_language_task

    trial = configure_language_trial(station, models)
    task = make_language_task(texts, garment, trial.station)
    # A model that cannot be loaded fails here, before a cell is opened.
    load_shared_fold_predictor(trial.bundles["language"])
    return run_session(replace(trial, task=task, record_video=video, record_states=record), seeds, out, arm)
