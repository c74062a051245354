"""This module defines the commands `init` and `serve`, and the subcommands of `foldline models`."""

from pathlib import Path
from typing import Annotated

import typer

from foldline import api
from foldline.api.results import ModelInfo
from foldline.cli.options import JsonOption, StationOption
from foldline.cli.printing import print_metrics, print_result

app = typer.Typer()
models_app = typer.Typer(help="List, promote and roll back a station's champions.", no_args_is_help=True)
app.add_typer(models_app, name="models")
_MODEL_ARGUMENT = typer.Argument(help="descriptors, affordance or touch.")
_TIMESTAMP_LENGTH = len("YYYY-MM-DDTHH:MM")


@app.command("init")
def init_workspace(
    directory: Path,
    profile: Annotated[str, typer.Option(help="smoke, quick, release or paper.")] = "quick",
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Merge this version's pipeline files into an existing workspace.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Create a workspace in which `dvc repro` runs the pipeline."""
    from foldline.core import extras

    result = api.init(directory, profile, upgrade)
    lines = [f"The {result['profile']} workspace {directory.resolve()} is ready. Run 'dvc repro' there."]
    if not extras.is_extra_installed("pipeline"):
        lines.append(extras.format_missing_extra_message("pipeline"))
    print_result(result, as_json, lines)


@app.command("serve")
def serve_schedules(
    port: Annotated[int, typer.Option(help="Port of the Prefect server, unless PREFECT_API_URL is set.")] = 4200,
    resume: Annotated[bool, typer.Option("--resume", help="Resume paused schedules.")] = False,
) -> None:
    """Collect, retrain and deploy on the schedules in params.yaml."""
    api.serve(port, resume)


@models_app.command("list")
def list_models(station: StationOption = None, as_json: JsonOption = False) -> None:
    """List the current and former champions, with their success counts."""
    rows = api.list_models(station)
    print_result(rows, as_json, map(_format_model, rows))


@models_app.command("show")
def show_model(
    name: Annotated[str, typer.Argument(help="Model name, or hash prefix.")],
    station: StationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the commit, settings, data and calibration that produced a model."""
    print_metrics(api.show_model(name, station), as_json)


@models_app.command("promote")
def promote_models(
    model: Annotated[str | None, _MODEL_ARGUMENT] = None,
    source_directory: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Promote MODEL from this directory, without the gate.")
    ] = None,
    station: StationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the gate's winners the champions, then commit and push."""
    result = api.promote(model, source_directory, station)
    lines = [f"Promoted {name}, by {reason}." for name, reason in result["promoted"].items()]
    print_result(result, as_json, lines or ["No candidate has passed the gate; see reports/verdict.json."])


@models_app.command("rollback")
def roll_back_model(
    model: Annotated[str, _MODEL_ARGUMENT], station: StationOption = None, as_json: JsonOption = False
) -> None:
    """Restore the previous champion, then commit and push."""
    champion = api.rollback(model, station)
    print_result(champion, as_json, [_format_model(champion)])


def _format_model(row: ModelInfo) -> str:
    promotion_time = row.get("promoted", "")[:_TIMESTAMP_LENGTH]
    columns = f"{row['model']:12}{row['hash']}  {row['status']:12}{promotion_time:18}{row['reason']}"
    outcomes = [f"{task} {counts['successes']} of {counts['judged']}" for task, counts in row["sessions"].items()]
    return "; ".join([columns, *outcomes])
