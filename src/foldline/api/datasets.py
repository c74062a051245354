"""Rebuild rendered scenes, add the grasps of sessions to batches, and export views, trials and Kinect recordings."""

from pathlib import Path

from foldline.api.context import AnyPath, find_current_workspace, load_workspace_dataset_config, resolve_station
from foldline.api.outputs import prepare_output_path, save_output_image
from foldline.api.results import (
    CocoExportResult,
    KinectExportResult,
    LeRobotExportResult,
    RebuildSceneResult,
    SessionGraspsResult,
)
from foldline.core.errors import InputError, check_count

# A trial, a session, and a directory of sessions or of table tasks.
_TRIAL_PATTERNS = ("trial.json", "*/trial.json", "*/*/trial.json")


def rebuild_scene(split: str, index: int, out: AnyPath) -> RebuildSceneResult:
    """Regenerate scene `index` of `split` from its seed and the workspace's settings, and return its directory.

    That directory is created in `out`, and also has a contact sheet of the scene's views.
    """
    from foldline.core.io.files import write_atomically
    from foldline.core.seeds import SPLITS

    if split not in SPLITS:
        raise InputError(f"Unknown split '{split}'. Choose one of {', '.join(SPLITS)}.")
    if index < 0:
        raise InputError(f"The scene index must be at least 0, got {index}.")
    from foldline.datasets.scenes.contact_sheet import draw_contact_sheet
    from foldline.datasets.scenes.generation import make_scene

    dataset_config = load_workspace_dataset_config()
    scene_directory = prepare_output_path(out, f"{split}-{index:05}")
    with write_atomically(scene_directory) as partial_directory:
        scene = make_scene(dataset_config, split, index, partial_directory)
        save_output_image(draw_contact_sheet([scene], every_camera=True), partial_directory, "views")
    return {"folder": str(scene_directory)}


def add_session_grasps(station: AnyPath | None = None) -> SessionGraspsResult:
    """Copy the new side grasps of the workspace's sessions on `station` into its batches, and return their count."""
    workspace = find_current_workspace()
    if workspace is None:
        raise InputError("This command needs a workspace. Run it in one, or create one with 'foldline init'.")
    from foldline.workspace import data_tracking

    station_name = resolve_station(station).name
    return {"station": station_name, "grasps": data_tracking.add_session_grasps(workspace, station_name)}


def export_coco(views: AnyPath, out: AnyPath) -> CocoExportResult:
    """Export the views below the directory `views` as JPEG images with COCO keypoints, into the empty directory `out`.

    Return the path of the annotations and the image count.
    """
    from foldline.datasets import coco

    output_directory = Path(out)
    _check_directory_is_empty(output_directory)
    image_count = coco.export_coco(Path(views), output_directory.resolve())
    return {"annotations": str(output_directory / "annotations.json"), "images": image_count}


def export_lerobot(
    session: AnyPath, out: AnyPath, image_size_px: int = 128, only_successes: bool = False
) -> LeRobotExportResult:
    """Export the recorded trials in the directory `session` as a LeRobotDataset, into the empty directory `out`.

    Images are squares of `image_size_px`. With `only_successes`, failed and unlabelled trials are skipped.
    """
    from foldline.core.extras import require_extra
    from foldline.trials.record import read_trials
    from foldline.trials.recording import RECORDED_IMAGE_SIZE_PX, has_recording

    check_count("--image-size", image_size_px, 32, RECORDED_IMAGE_SIZE_PX)
    if image_size_px % 2:
        raise InputError(f"--image-size must be even for the video codec, got {image_size_px}.")
    _check_directory_is_empty(Path(out))
    problems: list[str] = []
    trials = [trial for pattern in _TRIAL_PATTERNS for trial in read_trials(Path(session), pattern, problems)]
    if problems or not trials:
        raise InputError(
            "\n".join(problems) or f"{session} holds no trial. Give the directory of a session or of a trial."
        )
    records = {directory: record for directory, record in trials if has_recording(directory)}
    if not records:
        raise InputError(f"No trial in {session} has a recording. Run the trials again with --record.")
    if only_successes:
        records = {directory: record for directory, record in records.items() if record["success"]}
    if not records:
        raise InputError(f"No recorded trial in {session} succeeded. Label real trials, or omit --only-successes.")
    require_extra("lerobot")
    from foldline.trials.lerobot_export import export_lerobot_dataset

    frame_count = export_lerobot_dataset(records, Path(out).resolve(), image_size_px)
    return {"folder": str(out), "episodes": len(records), "frames": frame_count, "skipped": len(trials) - len(records)}


def export_kinect(recording: AnyPath, out: AnyPath) -> KinectExportResult:
    """Export each capture of the MKV file `recording` as a colour image and registered depth in millimetres.

    Return the directory that is created in `out`, and the capture count.
    """
    import numpy as np
    from PIL import Image

    from foldline.core.io.files import write_atomically, write_json
    from foldline.hardware.kinect_recording import read_recording

    output_directory = prepare_output_path(out, Path(recording).stem)
    lens = None
    capture_count = 0
    with write_atomically(output_directory) as partial_directory:
        partial_directory.mkdir()
        for capture_count, capture in enumerate(read_recording(Path(recording)), 1):
            lens = capture.lens
            depth_mm = np.round(1000 * np.asarray(capture.depth_m)).astype(np.uint16)
            Image.fromarray(np.asarray(capture.colour)).save(partial_directory / f"{capture_count:05}.jpg", quality=95)
            Image.fromarray(depth_mm).save(partial_directory / f"{capture_count:05}-depth.png", compress_level=1)
        if lens is None:
            raise InputError(f"{recording} has no capture with both colour and depth. Record for longer.")
        lens_parameters = {name: np.asarray(value).tolist() for name, value in vars(lens).items()}
        write_json(partial_directory / "lens.json", lens_parameters)
    return {"folder": str(output_directory), "captures": capture_count}


def _check_directory_is_empty(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty folder. Choose a new directory with --out.")
