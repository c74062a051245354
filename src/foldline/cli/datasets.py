"""This module defines the subcommands of `foldline dataset`."""

from pathlib import Path
from typing import Annotated

import typer

from foldline import api
from foldline.cli.options import JsonOption, StationOption
from foldline.cli.printing import print_result

app = typer.Typer(help="Rebuild rendered scenes, and export views and recordings.", no_args_is_help=True)
ParentDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Directory in which the output directory is created.")
]


@app.command("rebuild")
def rebuild_scene(
    split: Annotated[str, typer.Argument(help="train, validation, gate or test.")],
    index: int,
    parent_directory: ParentDirectoryOption = Path("scenes"),
    as_json: JsonOption = False,
) -> None:
    """Regenerate one scene from its seed and the workspace's params.yaml."""
    result = api.rebuild_scene(split, index, parent_directory)
    print_result(result, as_json, [f"The scene is in {result['folder']}."])


@app.command("grasps")
def add_session_grasps(station: StationOption = None, as_json: JsonOption = False) -> None:
    """Add the side grasps of the workspace's sessions to the batches that fine-tuning reads."""
    result = api.add_session_grasps(station)
    print_result(result, as_json, ["Added {grasps} grasps to data/batches/{station}.".format_map(result)])


@app.command("coco")
def export_coco(
    views: Annotated[Path, typer.Argument(help="Directory of scenes, such as data/views/train.")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="New or empty output directory.")],
    as_json: JsonOption = False,
) -> None:
    """Export views as images with COCO keypoints."""
    result = api.export_coco(views, output_directory)
    line = f"Exported {result['images']} images. Their annotations are in {result['annotations']}."
    print_result(result, as_json, [line])


@app.command("lerobot")
def export_lerobot(
    session: Annotated[Path, typer.Argument(help="Directory of trials that ran with --record.")],
    output_directory: Annotated[Path, typer.Option("--out", metavar="DIR", help="New or empty output directory.")],
    image_size_px: Annotated[int, typer.Option("--image-size", help="Side of the images in pixels, up to 256.")] = 128,
    only_successes: Annotated[
        bool, typer.Option("--only-successes", help="Skip failed and unlabelled trials.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Export recorded trials as a LeRobotDataset v3.0."""
    result = api.export_lerobot(session, output_directory, image_size_px, only_successes)
    line = "Exported {episodes} episodes with {frames} frames to {folder}. Skipped {skipped} trials.".format_map(result)
    print_result(result, as_json, [line])


@app.command("kinect")
def export_kinect(
    recording: Annotated[Path, typer.Argument(help="MKV file from an Azure Kinect.")],
    parent_directory: ParentDirectoryOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Export a recording as colour images with registered depth. It needs no SDK."""
    result = api.export_kinect(recording, parent_directory)
    print_result(result, as_json, [f"Exported {result['captures']} captures to {result['folder']}."])
