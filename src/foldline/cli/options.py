"""This module defines options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ArmOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Allow motion. It must equal the physical station's name.")
]
GarmentOption = Annotated[
    str | None,
    typer.Option(
        metavar="TYPE|FILE", help="What a simulated cell drops: shirt (default), trousers, towel or FILE.yaml."
    ),
]
OraclePerceptionOption = Annotated[
    bool,
    typer.Option("--oracle-perception", help="Diagnostic: give the policy ground-truth descriptors."),
]
PolicyOption = Annotated[
    str | None, typer.Option(metavar="MODULE:CLASS", help="Run this subclass of Policy in place of the shipped policy.")
]
InAirOption = Annotated[bool, typer.Option("--in-air", help="Never lay the garment on the table to regrasp it.")]
RecordOption = Annotated[bool, typer.Option("--record", help="Also store states, actions and images at 10 Hz.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ModelsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Model bundles. Default: the workspace's, or the shipped ones.")
]
StationOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Station file. Default: the workspace's, or the simulated cell.")
]
ImageDirectoryOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write images of the result into this directory.")
]
SeedOption = Annotated[int, typer.Option(help="Seed of the first trial.")]
TrialCountOption = Annotated[int, typer.Option("--trials", help="Number of trials.")]
VideoOption = Annotated[bool, typer.Option(help="Render a video of each simulated trial.")]
SessionDirectoryOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Output directory. Default: a new one in sessions/.")
]
