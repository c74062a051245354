"""Measure the table's height with an operator, who guides the fingertips by hand. No command is sent to a device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldline.bringup.calibration_procedures import get_identities, open_unarmed_drivers, read_joints_rad
from foldline.bringup.hardware_cell import get_device_config
from foldline.bringup.operator_actions import OperatorAction
from foldline.bringup.station_lease import StationLease
from foldline.cell.calibration import surface
from foldline.cell.calibration.store import (
    CalibrationStore,
    GripperCalibration,
    LayoutCalibration,
    SurfaceCalibration,
    ToolCalibration,
)
from foldline.cell.devices import Operator
from foldline.core.errors import InputError
from foldline.core.gripper import Side
from foldline.kinematics.arm import MountedArm

_MAX_ATTEMPTS = 6
_MAX_TARGET_DISTANCE_M = 0.06
_MAX_JAW_GAP_M = 0.003
# The fingertips may move this far between two consecutive readings.
_MAX_MOTION_M = 0.0003


def calibrate_surface(lease: StationLease, side: Side) -> SurfaceCalibration:
    """Return the table height map of the arm on `side`, fitted to touches that the operator of `lease` guides.

    The camera, tool and gripper calibrations must already exist.
    """
    calibrations = CalibrationStore(get_device_config(lease.station).calibration)
    with open_unarmed_drivers(lease, ("arm", side), ("gripper", side)) as (arm, gripper):
        identities = get_identities(arm, gripper)
        station = calibrations.apply_layout(lease.station, identities, {side: arm.factory_kinematics})
        width = calibrations.load_part(GripperCalibration, side, identities)
        targets_m = surface.plan_touches_m(surface.find_pick_area_m(station, side))
        recorder = _TouchRecorder(lease.operator, side, station.arms[side], arm, gripper, width, targets_m)
        lease.operator(
            f"Remove everything from the table, close the {side} gripper, and press Enter.",
            OperatorAction.SET_GRIPPER_GAP,
            side,
            0,
        )
        height_map, residuals = surface.measure_height_map(station, side, len(targets_m), recorder.record_touch)
        return SurfaceCalibration(
            devices=identities,
            residuals=residuals,
            base=calibrations.load_part(LayoutCalibration).bases[side],
            tip_m=calibrations.load_part(ToolCalibration, side).tip_m,
            model=station.arms[side].ur_model,
            factory_kinematics=arm.factory_kinematics,
            height_map=height_map,
        )


@dataclass(frozen=True)
class _TouchRecorder:
    operator: Operator
    side: Side
    mounted_arm: MountedArm
    arm: Any
    gripper: Any
    width: GripperCalibration
    targets_m: np.ndarray

    def record_touch(self, index: int, problem: str) -> surface.Touch:
        """Request a touch at `targets_m[index]`, and return the first valid one.

        The message `problem` is prepended to the first request. Raise InputError after `_MAX_ATTEMPTS` invalid touches.
        """
        x_m, y_m = self.targets_m[index]
        request = (
            f"Rest the closed {self.side} fingertips, pointing down, on the bare table near x = {x_m:.2f} m, "
            f"y = {y_m:.2f} m ({index + 1} of {len(self.targets_m)}), and press Enter."
        )
        for _ in range(_MAX_ATTEMPTS):
            self.operator(problem + request, OperatorAction.TOUCH_TABLE, self.side, index)
            previous = surface.measure_touch(self.mounted_arm, read_joints_rad(self.arm))
            touch = surface.measure_touch(self.mounted_arm, read_joints_rad(self.arm))
            problem = self._get_touch_rejection_reason(previous, touch, self.targets_m[index])
            if not problem:
                return touch
        raise InputError(f"{problem}Touch {index + 1} failed {_MAX_ATTEMPTS} times, so nothing was saved.")

    def _get_touch_rejection_reason(self, previous: surface.Touch, touch: surface.Touch, target_m: np.ndarray) -> str:
        x_m, y_m, z_m = touch.position_m
        self.gripper.wait_for_messages()
        gap_m = (self.gripper.position - self.width.shut_position) / self.width.positions_per_m
        if gap_m > _MAX_JAW_GAP_M:
            return f"The gripper is {1000 * gap_m:.0f} mm open. Close it. "
        if np.linalg.norm(touch.position_m - previous.position_m) > _MAX_MOTION_M:
            return "The arm is still moving. Release it first. "
        if touch.tilt_rad > surface.MAX_TILT_RAD:
            return f"The fingers are tilted by {np.degrees(touch.tilt_rad):.0f} degrees. Hold them vertical. "
        if np.linalg.norm(touch.position_m[:2] - target_m) > _MAX_TARGET_DISTANCE_M:
            return f"The fingertips are at x = {x_m:.2f} m, y = {y_m:.2f} m. "
        if abs(z_m) > surface.MAX_HEIGHT_M:
            return (
                f"The fingertips are at z = {1000 * z_m:.0f} mm. If they do touch the table, "
                "run 'foldline calibrate camera' and 'foldline calibrate tool' again. "
            )
        return ""
