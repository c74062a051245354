"""This module defines the commands `teach`, `hands`, `imitate` and `ui`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from foldline import api
from foldline.api.results import PlanActions, SessionResult, TaughtPlan, TaughtTarget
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
from foldline.cli.printing import (
    compute_and_print_result,
    format_action_point,
    format_moves,
    print_metrics,
    print_result,
    print_session,
)

app = typer.Typer()


@app.command("teach")
def teach_plan(
    video: Annotated[Path, typer.Argument(help="Video of a person folding, from a fixed camera.")],
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="PLAN.json", help="Plan file. Images of the steps go beside it.")
    ] = None,
    recogniser: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Grasp classifier from 'foldline hands'.")
    ] = None,
    sam: Annotated[
        str | None, typer.Option(metavar="NAME", help="SAM or SAM 2: a hub id, a directory or a .pth file.")
    ] = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a plan from a video."""
    plan = api.teach(video, output_path, recogniser, sam, models)
    print_result(plan, as_json, _format_steps(plan, _format_target))


@app.command("hands")
def train_hand_classifier(
    open_directory: Annotated[
        Path, typer.Argument(metavar="OPEN", help="Directory of photos or videos of open hands.")
    ],
    grasping_directory: Annotated[
        Path, typer.Argument(metavar="GRASPING", help="Directory of photos or videos of grasping hands.")
    ],
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE.json", help="Train a classifier, and write it to this file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate the classifier of open and grasping hands on your own images, or retrain it."""
    compute_and_print_result(
        lambda: api.train_recogniser(open_directory, grasping_directory, output_path),
        lambda result: print_metrics(result, as_json),
    )


@app.command("imitate")
def imitate_plan(
    plan: Annotated[Path, typer.Argument(help="Plan file, or the name of a shipped plan such as single-fold.")],
    station: StationOption = None,
    seed: SeedOption = 0,
    trial_count: TrialCountOption = 1,
    output_directory: SessionDirectoryOption = None,
    video: VideoOption = True,
    arm: ArmOption = None,
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Print the actions on this photo, and move nothing.")
    ] = None,
    in_air: Annotated[bool, typer.Option("--in-air", help="Fold a crumpled shirt by the first two picks.")] = False,
    models: ModelsOption = None,
    record: RecordOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a plan on another garment."""
    arguments = (station, seed, trial_count, output_directory, models, video, arm, image, in_air)
    result = api.imitate(plan, *arguments, record=record)
    if image is None:
        print_session(cast(SessionResult, result), as_json)
    else:
        print_result(result, as_json, _format_steps(cast(PlanActions, result), format_action_point), output_directory)


@app.command("ui")
def serve_ui(port: int = 8765, models: ModelsOption = None) -> None:
    """Serve a local web page to match pixels, edit plans, label data and browse sessions."""
    from foldline.ui.server import serve_page

    serve_page(port, models)


def _format_target(target: TaughtTarget) -> str:
    return f"{target['region']} ({target['probability']:.2f})"


def _format_steps(plan: TaughtPlan | PlanActions, format_point: Callable[[Any], str]) -> list[str]:
    moves = [format_moves(step["picks"], step["places"], format_point) for step in plan["steps"]]
    return [f"step {step_number}: {text}" for step_number, text in enumerate(moves, 1)]
