"""Check and calibrate a station, collect grasps on it, and analyse its tactile videos."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from foldline.api.context import (
    AnyPath,
    check_touch_bundle,
    find_bundles,
    find_current_workspace,
    find_optional_bundle,
    load_workspace_garment_settings,
    resolve_station,
    use_workspace_cluster,
)
from foldline.api.outputs import check_output_is_new, ensure_output_directory, prepare_output_path
from foldline.api.results import (
    CalibrateResult,
    CollectResult,
    DoctorFinding,
    DoctorResult,
    SavedCalibration,
    TouchFrameResult,
    TouchResult,
)
from foldline.core.errors import InputError, check_count, return_or_raise_batch_error
from foldline.core.limits import MAX_COUNT, MAX_SEED

if TYPE_CHECKING:
    from foldline.bringup.station_lease import RunAuthorisation
    from foldline.cell.station_config import Station
    from foldline.datasets.grasps.collector import GraspCollector
    from foldline.garments.garment_file import GarmentFile
    from foldline.touch.processing import GelCalibration

_CALIBRATION_PARTS = ("camera", "tool", "gripper", "surface", "gel", "table")
# These parts have one calibration for the whole station. The others have one for each arm.
_STATION_WIDE_PARTS = ("camera", "table")
# Each option's valid range in millimetres. A value in metres, centimetres or inches is usually outside it.
_SIZE_RANGES_MM = {"square_mm": (15, 199), "board_mm": (0.05, 50), "ball_mm": (1.5, 30), "view_mm": (5, 199)}
_BOARD_SQUARE_PX = 600
_METRES_PER_INCH = 0.0254


def collect(
    station: AnyPath | None = None,
    grasps: int = 100,
    per_shirt: int = 25,
    sampling: str = "uniform",
    unlabelled: bool = False,
    seed: int | None = None,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    arm: str | None = None,
    held_out: bool = False,
    permit: "RunAuthorisation | None" = None,
    garment: AnyPath | None = None,
) -> CollectResult:
    """Collect a batch of `grasps` grasps, at most `per_shirt` on each shirt, and return its path and counts.

    The batch is written below `out`, by default data/batches/STATION, where an interrupted batch is resumed. `sampling`
    is "uniform" or "uncertainty". `unlabelled` skips the touch classifier. `seed` selects the simulated shirts.
    `held_out` reserves the batch and its shirts for the gate. The directory `models` overrides the default bundles.
    `station` is the station file; a physical station moves only if `arm` is its name, or with the run authorisation
    `permit`. `garment` is what a simulated station drops: "shirt" (the default), "trousers", "towel" or the path of a
    garment file.
    """
    from foldline.bringup.hardware_cell import check_arm_confirmation
    from foldline.datasets.garment_selection import resolve_garment
    from foldline.datasets.grasps.workflow import collect_batch
    from foldline.workspace.repository import lock_repository

    check_count("--grasps", grasps, 1, MAX_COUNT)
    check_count("--per-shirt", per_shirt, 1, MAX_COUNT)
    if seed is not None:
        check_count("--seed", seed, 0, MAX_SEED)
    if sampling not in ("uniform", "uncertainty"):
        raise InputError(f"--sampling must be uniform or uncertainty, got '{sampling}'.")
    if held_out and sampling != "uniform":
        raise InputError("The gate evaluates only uniformly sampled grasps. Omit --sampling or --held-out.")
    station_config = resolve_station(station)
    garment_type, garment_file = resolve_garment(garment, station_config)
    if not station_config.gels:
        raise InputError(f"Station '{station_config.name}' has no gels to label grasps. Use one that has.")
    if permit is None:
        check_arm_confirmation(station_config, arm)
    collector = _make_collector(station_config, models, sampling, unlabelled, garment_type, garment_file)
    workspace = find_current_workspace()
    default_directory = (workspace or Path()) / "data/batches" / station_config.name
    summary = collect_batch(
        collector,
        station_config,
        ensure_output_directory(default_directory if out is None else out),
        grasp_count=grasps,
        grasps_per_garment=per_shirt,
        seed=seed,
        held_out=held_out,
        permit=permit,
        make_cluster_context=use_workspace_cluster,
        workspace_lock=lock_repository(workspace) if workspace else nullcontext(),
    )
    return cast(CollectResult, summary)


def doctor(station: AnyPath | None = None, models: AnyPath | None = None) -> DoctorResult:
    """Check the installation, the `models`, and the layout and devices of `station`, and return the findings.

    Nothing moves.
    """
    from foldline.bringup import diagnostics as checks

    station_config = resolve_station(station)
    findings = list(checks.diagnose_installation())
    findings.append(checks.run_check("models", partial(_verify_models, station_config, models)))
    device_config = station_config.devices
    if device_config is None or (device_config.left and device_config.right):
        findings += checks.diagnose_layout(station_config)
    if device_config is not None:
        findings += checks.diagnose_devices(station_config)
    return {"ok": all(finding["ok"] for finding in findings), "findings": cast(list[DoctorFinding], findings)}


def calibrate(
    part: str,
    station: AnyPath,
    side: str | None = None,
    square_mm: float = 50.0,
    board_mm: float = 3.0,
    ball_mm: float = 6.0,
    view_mm: Sequence[float] = (32, 24),
    corners: Sequence[float] | None = None,
) -> CalibrateResult:
    """Guide an operator through calibrating one `part` of `station`, and return the saved files. Nothing moves.

    `part` is camera, tool, gripper, surface, gel or table. `side` is left or right, and None calibrates each arm.
    `square_mm` and `board_mm` are the calibration board's square size and thickness. For a tactile sensor, `ball_mm` is
    the diameter of the pressed ball, and `view_mm` is the sensor's length and width between the pixels `corners`.
    """
    from foldline.bringup.calibration_procedures import (
        calibrate_layout,
        calibrate_table,
        calibrate_tactile_sensor,
        calibrate_tool,
        calibrate_width,
    )
    from foldline.bringup.hardware_cell import get_device_config
    from foldline.bringup.station_lease import acquire_station
    from foldline.bringup.surface_calibration import calibrate_surface
    from foldline.cell.calibration.store import CalibrationStore
    from foldline.core.gripper import SIDES

    if part not in _CALIBRATION_PARTS:
        raise InputError(f"Cannot calibrate '{part}'. Choose from {', '.join(_CALIBRATION_PARTS)}.")
    if side not in (None, *SIDES):
        raise InputError(f"--side must be left or right, got '{side}'.")
    _check_size_mm("square_mm", square_mm)
    if board_mm != 0:
        _check_size_mm("board_mm", board_mm)
    _check_tactile_calibration_sizes(ball_mm, view_mm)
    station_config = resolve_station(station)
    device_config = get_device_config(station_config)
    procedures: dict[str, Callable[..., Any]] = {
        "camera": lambda lease, _: calibrate_layout(lease, square_mm / 1000, board_mm / 1000),
        "tool": calibrate_tool,
        "gripper": calibrate_width,
        "surface": calibrate_surface,
        "gel": partial(calibrate_tactile_sensor, ball_mm=ball_mm, view_mm=view_mm, corners_px=corners),
        "table": partial(calibrate_table, square_m=square_mm / 1000),
    }
    if side is None:
        arm_sides = [arm_side for arm_side in SIDES if getattr(device_config, arm_side)]
    else:
        arm_sides = [arm_side for arm_side in SIDES if arm_side == side]
    is_station_wide = part in _STATION_WIDE_PARTS
    if is_station_wide:
        arm_sides = arm_sides[:1]
    saved: list[SavedCalibration] = []
    with acquire_station(station_config) as lease:
        for arm_side in arm_sides:
            result = procedures[part](lease, arm_side)
            path = CalibrationStore(device_config.calibration).save_part(result, None if is_station_wide else arm_side)
            saved.append({"file": str(path), "residuals": result.residuals})
    return {"saved": saved}


def calibrate_gel(
    rest: AnyPath,
    presses: Sequence[AnyPath],
    out: AnyPath,
    ball_mm: float = 6.0,
    view_mm: Sequence[float] = (32, 24),
    corners: Sequence[float] | None = None,
) -> CalibrateResult:
    """Calibrate a tactile sensor from photos, write the file `out` for `touch`, and return its path and residual.

    `rest` shows no contact, and `presses` show a ball of diameter `ball_mm`. `view_mm` is the sensor's length and width
    between `corners`, which are four (x, y) pixels in one flat list, or across the whole frame without them.
    """
    from foldline.core.io.files import write_json
    from foldline.core.io.photos import read_photo, read_photos
    from foldline.touch import calibration as press_calibration

    _check_tactile_calibration_sizes(ball_mm, view_mm)
    check_output_is_new(out)
    press_paths = [Path(path) for path in presses if Path(path) != Path(rest)]
    problems: list[str] = []
    frames = {str(path): frame for path, frame in read_photos(press_paths, problems)}
    if problems and len(frames) < press_calibration.MIN_PRESS_COUNT:
        raise InputError("\n".join(problems))
    calibration = press_calibration.calibrate_gel(read_photo(Path(rest)), frames, ball_mm, view_mm, corners)
    write_json(Path(out), calibration.model_dump(), indent=None)
    saved = SavedCalibration(file=str(out), residuals={"shape_mm": calibration.residual_mm})
    return return_or_raise_batch_error(CalibrateResult(saved=[saved]), problems)


def print_board(out: AnyPath = ".") -> CalibrateResult:
    """Write the calibration board into the directory `out`, as an A3 PDF with 50 mm squares, and return its path."""
    from PIL import Image

    from foldline.cell.calibration.board import SQUARE_SIZE_M, draw_board

    path = prepare_output_path(out, "board", ".pdf")
    is_white = draw_board(_BOARD_SQUARE_PX) > 127
    Image.fromarray(is_white).save(path, resolution=_BOARD_SQUARE_PX / SQUARE_SIZE_M * _METRES_PER_INCH)
    return {"saved": [{"file": str(path), "residuals": {}}]}


def touch(video: AnyPath, calibration: AnyPath | None = None, out: AnyPath | None = None) -> TouchResult:
    """Return the marker count and the shear in pixels for each frame of the tactile `video`.

    The first frame must show no contact. The sensor's `calibration` file adds depth and contact area. An annotated
    video is written into the directory `out`, if it is given.
    """
    from foldline.touch.video_analysis import analyse_tactile_video

    gel_calibration = None if calibration is None else _read_gel_calibration(calibration)
    output_path = None if out is None else prepare_output_path(out, f"{Path(video).stem}-touch", ".mp4")
    frames = list(analyse_tactile_video(Path(video), gel_calibration, output_path))
    return {"frames": cast(list[TouchFrameResult], frames)}


def _make_collector(
    station: "Station",
    models: AnyPath | None,
    sampling: str,
    unlabelled: bool,
    garment_type: str,
    garment_file: "GarmentFile | None",
) -> "GraspCollector":
    from foldline.datasets.grasps.collector import GraspCollector

    model_names = [] if unlabelled else ["touch"]
    if sampling == "uncertainty":
        model_names.append("affordance")
    bundles = find_bundles(models, model_names, station)
    if not unlabelled:
        check_touch_bundle(station, bundles["touch"])
    return GraspCollector(
        bundles.get("touch"),
        bundles.get("affordance"),
        load_workspace_garment_settings(),
        garment_type,
        garment_file,
        find_optional_bundle(models, "descriptors", station),
    )


def _verify_models(station: "Station", models: AnyPath | None) -> str:
    """Load every model that `station` would use, and return the bundle paths as one comma-separated line.

    The directory `models` overrides the default bundles.
    """
    from foldline.learning.registry import MODEL_NAMES
    from foldline.perception.models import PolicyModels

    bundles = find_bundles(models, MODEL_NAMES, station)
    PolicyModels.load(bundles)
    check_touch_bundle(station, bundles["touch"])
    return ", ".join(map(str, bundles.values()))


def _read_gel_calibration(path: AnyPath) -> "GelCalibration":
    from foldline.core.config import parse_settings
    from foldline.core.io.files import read_json
    from foldline.touch.processing import GelCalibration

    document = read_json(Path(path))
    if isinstance(document, dict):
        # A station's calibration file nests it under "gel", beside the sensor's identity.
        document = document.get("gel", document)
    return parse_settings(GelCalibration, document, str(path))


def _check_tactile_calibration_sizes(ball_mm: float, view_mm: Sequence[float]) -> None:
    _check_size_mm("ball_mm", ball_mm)
    if len(view_mm) != 2:
        raise InputError(f"--view-mm is {view_mm!r}. Give the sensor's length and width in millimetres, as in 32,24.")
    for size_mm in view_mm:
        _check_size_mm("view_mm", size_mm)


def _check_size_mm(parameter_name: str, size_mm: object) -> None:
    min_mm, max_mm = _SIZE_RANGES_MM[parameter_name]
    if isinstance(size_mm, bool) or not isinstance(size_mm, Real) or not min_mm <= float(size_mm) <= max_mm:
        option = "--" + parameter_name.replace("_", "-")
        raise InputError(f"{option} is {size_mm!r}. Give a size in millimetres, from {min_mm:g} to {max_mm:g}.")
