"""This module defines the checks of `foldline doctor` on an installation and a station. None of them moves a device."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from foldline.bringup.arm_checks import TABLE_POINTS_M, check_coverage, list_arm_checks, list_shirt_points_m
from foldline.bringup.hardware_cell import get_device_config
from foldline.bringup.layout_proposals import apply_changes, format_changes, passes_check, propose_changes
from foldline.bringup.station_lease import acquire_station
from foldline.cell.calibration.store import (
    CalibrationPart,
    CalibrationStore,
    GripperCalibration,
    LayoutCalibration,
    TableCalibration,
    TactileCalibrationPart,
    ToolCalibration,
)
from foldline.cell.kinect_coverage import is_in_depth_coverage
from foldline.cell.station_config import DriverConfiguration, Station
from foldline.cell.stereo_coverage import StereoGeometry
from foldline.core import extras
from foldline.core.errors import FoldlineError
from foldline.core.gripper import SIDES, Side
from foldline.hardware.driver import DriverContext, make_driver
from foldline.hardware.realsense import RealSense
from foldline.learning.device_selection import describe_compute_device
from foldline.render.blender_process import BLENDER
from foldline.touch.processing import TactileProcessor, decode_tactile_frame

Finding = dict[str, Any]
_FOCAL_LENGTH_TOLERANCE_FRACTION = 0.05
_CAMERA_VIEW_REMEDY = "Move the camera back, or turn it"


def run_check(name: str, check: Callable[[], object]) -> Finding:
    """Call `check`, and return a finding named `name` with its result, or with the message of the error it raises."""
    try:
        return {"check": name, "ok": True, "finding": str(check())}
    except (FoldlineError, ImportError) as error:
        return {"check": name, "ok": False, "finding": extras.format_error_message(error)}


def diagnose_installation() -> Iterator[Finding]:
    """Yield findings on git, the compute device, the optional extras and Blender."""
    yield run_check("git", _find_git)
    yield run_check("device", describe_compute_device)
    for extra in ("sim", "robot", "pipeline"):
        yield run_check(f"'{extra}' extra", partial(_check_extra, extra))
    if extras.is_extra_installed("sim"):
        yield run_check("Blender", _check_blender)


def diagnose_layout(station: Station) -> Iterator[Finding]:
    """Yield findings on whether the arms and camera of `station` cover the table and a hanging shirt."""
    yield from _diagnose_arms(station)
    for region, points_m in _get_viewed_points_m(station).items():
        check = partial(check_coverage, _is_visible(station, points_m), _CAMERA_VIEW_REMEDY)
        yield run_check(f"camera's view of {region}", check)


def diagnose_stereo_camera(station: Station, geometry: StereoGeometry) -> Iterator[Finding]:
    """Yield findings on whether a connected camera with `geometry` suits its mount in `station`.

    The D400 models differ in field of view and minimum depth, so the station file alone does not determine these.
    """
    yield run_check("camera's focal length", partial(_check_focal_length, station, geometry))
    for region, points_m in _get_viewed_points_m(station).items():
        mask = geometry.compute_coverage_mask(station.camera.pinhole.world_from_camera, points_m)
        yield run_check(f"camera's depth of {region}", partial(check_coverage, mask, _CAMERA_VIEW_REMEDY))


def diagnose_devices(station: Station) -> Iterator[Finding]:
    """Connect the devices of `station` read-only, and yield findings on each device and each calibration."""
    device_config = get_device_config(station)
    drivers: dict[str, Any] = {}
    with ExitStack() as stack:
        try:
            lease = stack.enter_context(acquire_station(station))
            context = DriverContext(station, libraries=lease.libraries, clock=lease.clock)
        except FoldlineError as error:
            yield {"check": "cell", "ok": False, "finding": str(error)}
            return

        def connect_device(role: str, side: Side | None, device: DriverConfiguration) -> str:
            driver = stack.enter_context(make_driver(role, device, side, context))
            drivers[driver.name] = driver
            if problem := driver.fault(in_motion=False) or driver.unready():
                raise FoldlineError(problem)
            return driver.identity

        for role, side, device in device_config.list_devices():
            yield run_check(_prefix_side(side, role), partial(connect_device, role, side, device))
        if isinstance(camera := drivers.get("camera"), RealSense):
            yield from diagnose_stereo_camera(station, camera.geometry)
        yield from _diagnose_calibrations(station, drivers)


def _diagnose_arms(station: Station) -> list[Finding]:
    """Return the findings on the arms of `station`. Each failure names values that fix it, if the search finds any."""
    checks = list_arm_checks()
    findings = [run_check(check.name, partial(check.run, station)) for check in checks]
    if all(finding["ok"] for finding in findings) or find_spec("ssik") is None:
        return findings
    changes = propose_changes(station, checks)
    changed_station = apply_changes(station, changes)
    for check, finding in zip(checks, findings, strict=True):
        if not finding["ok"] and passes_check(changed_station, check):
            finding["finding"] += f" It passes with {format_changes(changes)}."
    return findings


def _diagnose_calibrations(station: Station, drivers: dict[str, Any]) -> Iterator[Finding]:
    device_config = get_device_config(station)
    calibrations = CalibrationStore(device_config.calibration)
    has_both_arms = bool(device_config.left and device_config.right)
    part_classes: dict[str, type[CalibrationPart]] = {
        "arm": ToolCalibration,
        "gripper": GripperCalibration,
        "gel": TactileCalibrationPart,
        "camera": LayoutCalibration if has_both_arms else TableCalibration,
    }
    for role, side, _ in device_config.list_devices():
        part_class = part_classes[role]
        check = partial(_check_calibration, calibrations, part_class, side, drivers)
        yield run_check(_prefix_side(side, f"{part_class.command} calibration"), check)
    if has_both_arms:
        for side in SIDES:
            yield run_check(
                f"{side} surface calibration", partial(_check_surface, calibrations, station, side, drivers)
            )


def _prefix_side(side: Side | None, name: str) -> str:
    return f"{side} {name}" if side else name


def _check_surface(calibrations: CalibrationStore, station: Station, side: Side, drivers: dict[str, Any]) -> str:
    identities = {name: driver.identity for name, driver in drivers.items()}
    arm = drivers.get(f"{side} arm")
    factory_kinematics = None if arm is None else arm.factory_kinematics
    return _format_residuals(calibrations.load_surface(station, side, identities, factory_kinematics))


def _check_calibration(
    calibrations: CalibrationStore, part_class: type[CalibrationPart], side: Side | None, drivers: dict[str, Any]
) -> str:
    part = calibrations.load_part(part_class, side, {name: driver.identity for name, driver in drivers.items()})
    sensor = drivers.get(f"{side} gel")
    if isinstance(part, TactileCalibrationPart) and sensor is not None:
        TactileProcessor(decode_tactile_frame(sensor.read()), part.gel.unwarp).check_colour_drift(part.gel, str(side))
    return _format_residuals(part)


def _format_residuals(part: CalibrationPart) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in part.residuals.items())


def _get_viewed_points_m(station: Station) -> dict[str, np.ndarray]:
    """Return the world points that the camera of `station` must measure, keyed by the name of their region."""
    shirt_points_m = list_shirt_points_m(np.array([0, 0, station.hang_height_m + 0.1]))
    return {"the table": TABLE_POINTS_M, "a hanging shirt": shirt_points_m}


def _check_focal_length(station: Station, geometry: StereoGeometry) -> str:
    focal_px = geometry.colour_lens.make_undistorted_camera(np.eye(4), station.camera.size_px[0]).focal_px
    if abs(station.camera.focal_px / focal_px - 1) > _FOCAL_LENGTH_TOLERANCE_FRACTION:
        raise FoldlineError(
            f"The camera has a focal length of {focal_px:.0f} px at the width of camera.size_px, but camera.focal_px "
            f"is {station.camera.focal_px:g}. Set it to {focal_px:.0f} in the station file."
        )
    return f"{focal_px:.0f} px"


def _is_visible(station: Station, points_m: np.ndarray) -> np.ndarray:
    """Return a mask of the world `points_m` at which the camera of `station` measures both colour and depth."""
    camera = station.camera.pinhole
    in_frame = camera.contains_pixels(camera.project_points(points_m))
    if station.devices is not None and station.devices.camera.driver == "kinect":
        return in_frame & is_in_depth_coverage(camera, points_m)
    return in_frame


def _find_git() -> str:
    path = shutil.which("git")
    if path is None:
        raise FoldlineError("Workspaces need git, which is not on PATH. Install it.")
    return path


def _check_extra(extra: str) -> str:
    extras.require_extra(extra)
    return "installed"


def _check_blender() -> str:
    arguments = ["-I", "-c", "import bpy, os; os._exit(0)"]
    probe = subprocess.run([BLENDER.install_environment(), *arguments], capture_output=True, text=True)
    if probe.returncode:
        cause = probe.stderr.strip().rpartition("\n")[2]
        raise FoldlineError(f"Blender does not start: {cause}. The README lists its system libraries.")
    return "it starts"
