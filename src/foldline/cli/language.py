"""This module defines the command `instruct`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from foldline import api
from foldline.api.results import InstructedAction, InstructionActions, SessionResult
from foldline.cli.options import (
    ArmOption,
    JsonOption,
    ModelsOption,
    RecordOption,
    SeedOption,
    SessionDirectoryOption,
    StationOption,
    TrialCountOption,
    VideoOption,
)
from foldline.cli.printing import format_action_point, format_moves, print_result, print_session

app = typer.Typer()


@app.command("instruct")
def run_instructions(
    instructions: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help='Instructions, such as "fold the left sleeve in".')
    ],
    images: Annotated[
        list[Path] | None,
        typer.Option(
            "--image", metavar="FILE", help="Print the actions on this photo, and move nothing. Repeat for later steps."
        ),
    ] = None,
    station: StationOption = None,
    garment: Annotated[
        str, typer.Option(help="Simulated garment: shirt, sleeveless, trousers, towel or FILE.yaml.")
    ] = "shirt",
    seed: SeedOption = 0,
    trial_count: TrialCountOption = 1,
    output_directory: SessionDirectoryOption = None,
    video: VideoOption = True,
    arm: ArmOption = None,
    models: ModelsOption = None,
    record: RecordOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fold a flat garment by a sequence of instructions."""
    result = api.instruct(
        instructions, images, station, garment, seed, trial_count, output_directory, models, video, arm, record
    )
    if images:
        steps = cast(InstructionActions, result)["steps"]
        lines = (_format_step(step_number, step) for step_number, step in enumerate(steps, 1))
        print_result(result, as_json, lines, output_directory)
    else:
        print_session(cast(SessionResult, result), as_json)


def _format_step(step_number: int, step: InstructedAction) -> str:
    label = f"{step['fold']}, imagined" if step["imagined"] else step["fold"]
    moves = format_moves(step["picks"], step["places"], format_action_point)
    return f"step {step_number} ({label}): {moves or 'nothing to do'}"
