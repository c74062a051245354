"""This module defines the entry point of the `foldline` command."""

import sys
from typing import Annotated

import typer

from foldline.cli import datasets, evaluation, language, photos, station, teaching, trials, workspace
from foldline.core.errors import FoldlineError, InputError
from foldline.core.process.device_setting import DEVICE_VARIABLE, get_device_setting, set_device_setting
from foldline.core.process.gpu_memory import translate_gpu_memory_errors

app = typer.Typer(
    help="From a sewing pattern to two arms that fold a shirt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_module in (photos, trials, station, teaching, language, workspace, evaluation):
    app.add_typer(command_module.app)
app.add_typer(datasets.app, name="dataset")


@app.callback()
def apply_global_options(
    device: Annotated[
        str | None, typer.Option(help=f"auto, cpu, cuda or cuda:N. The default is {DEVICE_VARIABLE}, or else auto.")
    ] = None,
) -> None:
    # Without a docstring, the help text stays that of `app`.
    if device is not None:
        set_device_setting(device)
    # An invalid variable is rejected before the command does any work.
    get_device_setting()


def main() -> None:
    """Run the command. An expected error prints one message, and exits with 2 for invalid input or 1 otherwise."""
    try:
        with translate_gpu_memory_errors():
            app()
    except (FoldlineError, OSError) as error:
        print(f"foldline: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        from foldline.core.extras import format_error_message

        sys.exit(f"foldline: {format_error_message(error)}")
