"""Open the cell that a station file describes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from foldline.cell.calibration.store import (
    CalibrationStore,
    GripperCalibration,
    LayoutCalibration,
    TactileCalibrationPart,
)
from foldline.cell.cell import Cell
from foldline.cell.devices import Clock, Devices, MonitoredDevice
from foldline.cell.station_config import DeviceConfiguration, Station
from foldline.core.errors import DeviceError, InputError
from foldline.core.gripper import SIDES
from foldline.core.process.clocks import WallClock
from foldline.hardware.cameras import CalibratedCamera
from foldline.hardware.driver import DriverContext, make_driver

_ACTUATOR_ROLES = ("arm", "gripper")


class NotReadyError(DeviceError):
    """A device is in a state that an operator must clear before it can be armed. Nothing has moved."""


def get_device_config(station: Station) -> DeviceConfiguration:
    """Return the device configuration of `station`. Raise InputError if the station is simulated."""
    if station.devices is None:
        raise InputError(f"Station '{station.name}' is simulated and has no devices. Give a real one with --station.")
    return station.devices


def check_arm_confirmation(station: Station, arm: str | None) -> None:
    """Raise InputError if `station` is physical and `arm`, the value of --arm, is not its name."""
    if station.physical and arm != station.name:
        raise InputError(
            f"Station '{station.name}' is physical, and nothing has moved. Clear the cell, keep the emergency stop "
            f"at hand, and add '--arm {station.name}'."
        )


@contextmanager
def open_cell(
    station: Station,
    armed: bool,
    libraries: Mapping[str, Any] | None = None,
    monitors: Sequence[MonitoredDevice] = (),
    speed_fraction: float = 1.0,
    clock: Clock | None = None,
) -> Iterator[Cell]:
    """Connect the devices of `station`, whose lock the caller holds, and yield its cell.

    The cell can move only if `armed` is set. Devices are first connected read-only, so none moves if its calibration is
    rejected or one of `monitors` has a fault. `libraries` maps module names to stubs that replace vendor libraries.
    `speed_fraction` scales the speed limits. `clock` times all motions and heartbeats, and defaults to the wall clock.
    """
    device_config = get_device_config(station)
    arm_configs = (device_config.left, device_config.right)
    if not all(config and (config.gel or not station.gels) for config in arm_configs):
        raise InputError(
            f"Station '{station.name}' needs two arms, each with a gripper and a gel, for this. "
            "If it has no gels, set 'gels: false'."
        )
    calibrations = CalibrationStore(device_config.calibration)
    context = DriverContext(station, False, dict(libraries or {}), clock or WallClock())
    # A missing calibration is rejected before any device is opened.
    calibrations.apply_calibration(station)
    if armed:
        calibrations.require_surfaces(station)
    with ExitStack() as sensors, ExitStack() as actuators:
        drivers = {}
        for role, side, device in device_config.list_devices():
            stack = actuators if role in _ACTUATOR_ROLES else sensors
            drivers[role, side] = stack.enter_context(make_driver(role, device, side, context))
        identities = {driver.name: driver.identity for driver in drivers.values()}
        kinematics = {side: drivers["arm", side].factory_kinematics for side in SIDES}
        calibrated_station = calibrations.apply_calibration(station, identities, kinematics)
        layout = calibrations.load_part(LayoutCalibration)
        widths = {side: calibrations.load_part(GripperCalibration, side, identities) for side in SIDES}
        gels = {side: drivers["gel", side] for side in SIDES if station.gels}
        for side, gel in gels.items():
            gel.calibration = calibrations.load_part(TactileCalibrationPart, side, identities).gel
        camera = CalibratedCamera(drivers["camera", None], layout.camera.matrix, station.camera.size_px[0])
        if armed:
            _check_ready(list(drivers.values()), monitors)
            actuators.close()
            context = DriverContext(calibrated_station, True, context.libraries, context.clock)
            # Arming a gripper can move its jaws, so it comes after both arms have accepted their programs.
            for role in _ACTUATOR_ROLES:
                for side in SIDES:
                    device = getattr(getattr(device_config, side), role)
                    drivers[role, side] = actuators.enter_context(make_driver(role, device, side, context))
        for side, width in widths.items():
            gripper = drivers["gripper", side]
            gripper.shut_position = width.shut_position
            gripper.open_position = width.shut_position + width.positions_per_m * station.jaws.opening_m
        arms = {side: drivers["arm", side] for side in SIDES}
        grippers = {side: drivers["gripper", side] for side in SIDES}
        devices = Devices(context.clock, arms, grippers, gels, camera, [*drivers.values(), *monitors])
        with Cell(_scale_speed_limits(calibrated_station, speed_fraction), devices) as cell:
            yield cell


def _check_ready(drivers: Sequence[Any], monitors: Sequence[MonitoredDevice]) -> None:
    for monitor in monitors:
        if fault := monitor.fault(in_motion=False):
            raise DeviceError(fault)
    for driver in drivers:
        if cause := driver.unready():
            raise NotReadyError(cause)


def _scale_speed_limits(station: Station, fraction: float) -> Station:
    speeds = {key: fraction * getattr(station.limits, key) for key in ("tool_speed_m_s", "joint_speed_rad_s")}
    return station.model_copy(update={"limits": station.limits.model_copy(update=speeds)})
