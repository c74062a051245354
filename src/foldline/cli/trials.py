"""This module defines the commands `fold`, `hang` and `replay`."""

from pathlib import Path
from typing import Annotated

import typer

from foldline import api
from foldline.api.results import ReplayResult
from foldline.cli.options import (
    ArmOption,
    GarmentOption,
    InAirOption,
    JsonOption,
    ModelsOption,
    OraclePerceptionOption,
    PolicyOption,
    RecordOption,
    SeedOption,
    SessionDirectoryOption,
    StationOption,
    TrialCountOption,
    VideoOption,
)
from foldline.cli.printing import compute_and_print_result, print_result, print_session

app = typer.Typer()


@app.command("hang", help="Pick up crumpled shirts and hang them on the peg.")
@app.command("fold", help="Pick up crumpled shirts and fold them.")
def run_in_air_trials(
    context: typer.Context,
    station: StationOption = None,
    seed: SeedOption = 0,
    trial_count: TrialCountOption = 1,
    output_directory: SessionDirectoryOption = None,
    video: VideoOption = True,
    arm: ArmOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Plan the first grasp, and move nothing.")] = False,
    models: ModelsOption = None,
    garment: GarmentOption = None,
    oracle_perception: OraclePerceptionOption = False,
    policy: PolicyOption = None,
    record: RecordOption = False,
    in_air: InAirOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run `fold` or `hang`, according to the command name in `context`."""
    arguments = (station, seed, trial_count, output_directory, models, video, arm, dry_run)
    run_trials = api.hang if context.info_name == "hang" else api.fold
    result = run_trials(
        *arguments, garment=garment, oracle_perception=oracle_perception, policy=policy, record=record, in_air=in_air
    )
    print_session(result, as_json)


@app.command("replay")
def replay_trials(
    run: Annotated[Path, typer.Argument(help="Directory of a session or of a trial.")],
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="An .mp4 or .rrd file. Default: open Rerun.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Replay the camera images, tactile images and decisions of a session."""

    def print_replay(result: ReplayResult) -> None:
        print_result(result, as_json, [f"{result['trials']} trials are in {result['file'] or 'the viewer'}."])

    compute_and_print_result(lambda: api.replay(run, output_path), print_replay)
