"""This module defines the calibration procedures of a real station.

The operator moves the arms and grippers manually, and the devices are connected read-only.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from foldline.bringup.hardware_cell import get_device_config
from foldline.bringup.operator_actions import BOARD_CORNERS, OperatorAction
from foldline.bringup.station_lease import StationLease
from foldline.cell.calibration import solvers
from foldline.cell.calibration.board import BoardDetection, detect_board
from foldline.cell.calibration.store import (
    CalibrationStore,
    GripperCalibration,
    LayoutCalibration,
    StoredPose,
    TableCalibration,
    TactileCalibrationPart,
    ToolCalibration,
)
from foldline.core.errors import DeviceError, InputError
from foldline.core.geometry.transforms import transform_points
from foldline.core.gripper import SIDES, Side
from foldline.core.io.point_queries import parse_numbers
from foldline.hardware.driver import DriverContext, make_driver
from foldline.kinematics import ur
from foldline.touch.calibration import calibrate_gel
from foldline.touch.processing import decode_tactile_frame

_HELD_VIEW_COUNT = 12
_TABLE_VIEW_COUNT = 6
_TIP_POSE_COUNT = 5
_PRESS_COUNT = 9
_GAP_FRACTIONS = (0, 0.5, 1)
_MAX_VIEW_ATTEMPTS = 4
# No joint may move this far while the board's image is captured.
_MAX_JOINT_MOTION_RAD = 0.0005
_SETTLING_TIME_S = 0.1
_MAX_TIP_OFFSET_M = 0.02


def calibrate_layout(lease: StationLease, square_m: float, thickness_m: float) -> LayoutCalibration:
    """Return the world poses of the camera and both arm bases of the station in `lease`.

    They are fitted to views of a calibration board with squares of side `square_m` and a thickness of `thickness_m`.
    """
    with open_unarmed_drivers(lease, ("camera", None), ("arm", "left"), ("arm", "right")) as (camera, *arms):
        lens = camera.shot(colour=False).lens
        if lens is None:
            raise InputError("The camera reports no lens intrinsics. For a webcam, run 'foldline calibrate table'.")
        held_views = {
            side: _collect_held_views(lease, camera, side, arm, square_m) for side, arm in zip(SIDES, arms, strict=True)
        }
        table_views = _collect_table_views(lease, camera, square_m)
        world_from_camera, base_poses, residuals = solvers.fit_layout(
            lease.station, held_views, table_views, lens, thickness_m
        )
        return LayoutCalibration(
            devices=get_identities(camera, *arms),
            residuals=residuals,
            camera=StoredPose.from_matrix(world_from_camera),
            bases={side: StoredPose.from_matrix(world_from_base) for side, world_from_base in base_poses.items()},
        )


def calibrate_tool(lease: StationLease, side: Side) -> ToolCalibration:
    """Return the fingertip position in the flange frame, by pivot calibration.

    The operator of `lease` touches one fixed point from several directions with the arm on `side`.
    """
    with open_unarmed_drivers(lease, ("arm", side), ("gripper", side)) as (arm, gripper):
        flange_poses = []
        for index in range(_TIP_POSE_COUNT):
            request = (
                f"Touch one fixed point with the closed {side} fingertips, from a new direction "
                f"({index + 1} of {_TIP_POSE_COUNT}), and press Enter."
            )
            lease.operator(request, OperatorAction.TOUCH_POINT, side, index)
            flange_poses.append(_read_flange_pose(lease, side, arm))
        tip_m, residuals = solvers.fit_fingertip(np.array(flange_poses))
        jaws = lease.station.jaws
        nominal_tip_m = (0, 0, jaws.flange_to_pads_m + jaws.fingertip_offset_m)
        if np.linalg.norm(tip_m - nominal_tip_m) > _MAX_TIP_OFFSET_M:
            raise InputError(
                f"The fingertips are at {tip_m.round(3).tolist()} m from the flange, over "
                f"{100 * _MAX_TIP_OFFSET_M:g} cm from the position that `jaws` specifies. Correct flange_to_pads_m."
            )
        return ToolCalibration(devices=get_identities(arm, gripper), residuals=residuals, tip_m=tip_m.round(5).tolist())


def calibrate_width(lease: StationLease, side: Side) -> GripperCalibration:
    """Return the linear map from gaps in metres to the positions that the gripper on `side` reports.

    The operator of `lease` sets and measures each gap.
    """
    with open_unarmed_drivers(lease, ("gripper", side)) as (gripper,):
        gaps_m = []
        positions = []
        for index, fraction in enumerate(_GAP_FRACTIONS):
            target_mm = 1000 * fraction * lease.station.jaws.opening_m
            target = f"about {target_mm:.0f} mm" if fraction else "0: the gels just touch"
            request = f"Set the {side} gripper's gap to {target}. Type the gap in mm:"
            answer = lease.operator(request, OperatorAction.SET_GRIPPER_GAP, side, index)
            gaps_mm = parse_numbers([answer.lower().removesuffix("mm")], "mm", "The gap")
            gaps_m += [gap_mm / 1000 for gap_mm in gaps_mm]
            gripper.wait_for_messages(2)
            positions.append(gripper.position)
        closed_position, positions_per_m, residuals = solvers.fit_gripper_width(np.array(gaps_m), np.array(positions))
        return GripperCalibration(
            devices=get_identities(gripper),
            residuals=residuals,
            shut_position=closed_position,
            positions_per_m=positions_per_m,
        )


def calibrate_tactile_sensor(
    lease: StationLease, side: Side, ball_mm: float, view_mm: Sequence[float], corners_px: Any
) -> TactileCalibrationPart:
    """Return the calibration of the tactile sensor on `side`.

    The operator of `lease` presses a ball of diameter `ball_mm` into the gel. `view_mm` is the gel's length and width
    between the four image points `corners_px`, or across the whole frame if `corners_px` is None.
    """
    with open_unarmed_drivers(lease, ("gel", side)) as (sensor,):

        def capture_frame(instruction: str, index: int) -> np.ndarray:
            lease.operator(f"{instruction}, and press Enter.", OperatorAction.PRESS_GEL, side, index)
            sensor.wait_for_messages(2)
            return decode_tactile_frame(sensor.read())

        rest_frame = capture_frame(f"Leave the {side} gel untouched", 0)
        press_frames = {}
        for index in range(1, _PRESS_COUNT + 1):
            instruction = f"Hold the ball pressed into a new part of the {side} gel ({index} of {_PRESS_COUNT})"
            press_frames[f"press {index}"] = capture_frame(instruction, index)
        calibration = calibrate_gel(rest_frame, press_frames, ball_mm, view_mm, corners_px)
        return TactileCalibrationPart(
            devices=get_identities(sensor), residuals={"shape_mm": calibration.residual_mm}, gel=calibration
        )


def calibrate_table(lease: StationLease, side: Side, square_m: float) -> TableCalibration:
    """Return the homography from camera pixels to the table plane, for the station in `lease`.

    The camera detects a board with squares of side `square_m`, whose corners the operator touches with the arm on
    `side`. The table frame is the one in which the station file gives that arm's pose.
    """
    with open_unarmed_drivers(lease, ("camera", None), ("arm", side)) as (camera, arm):
        tool = CalibrationStore(get_device_config(lease.station).calibration).load_part(
            ToolCalibration, side, get_identities(arm)
        )
        instruction = "Tape the board to the table, within the arm's reach"
        view = _request_board_view(lease, camera, square_m, instruction, OperatorAction.LAY_BOARD, side, 0)
        height_px, width_px = camera.shot(colour=True).colour.shape[:2]
        world_from_base = lease.station.arms[side].world_from_base
        touches_m = []
        for index, corner_name in enumerate(BOARD_CORNERS):
            request = f"Touch the pattern's {corner_name} corner with the closed fingertips, and press Enter."
            lease.operator(request, OperatorAction.TOUCH_BOARD, side, index)
            touches_m.append(transform_points(world_from_base @ _read_flange_pose(lease, side, arm), tool.tip_m))
        corners_m = square_m * np.array([(*corner, 0) for corner in BOARD_CORNERS.values()])
        homography, residuals = solvers.fit_table_homography(view, corners_m, np.array(touches_m))
        return TableCalibration(
            devices=get_identities(camera, arm),
            residuals=residuals,
            size_px=(width_px, height_px),
            homography=homography.tolist(),
        )


@contextmanager
def open_unarmed_drivers(lease: StationLease, *roles: tuple[str, Side | None]) -> Iterator[list[Any]]:
    """Yield a connected, read-only driver for each (role, side) pair in `roles`, from the station in `lease`."""
    devices = {(role, side): device for role, side, device in get_device_config(lease.station).list_devices()}
    for role, side in roles:
        if (role, side) not in devices:
            raise InputError(f"Station '{lease.station.name}' has no {side} {role}. Add it to `devices`.")
    context = DriverContext(lease.station, libraries=lease.libraries, clock=lease.clock)
    with ExitStack() as stack:
        yield [stack.enter_context(make_driver(role, devices[role, side], side, context)) for role, side in roles]


def get_identities(*drivers: Any) -> dict[str, str]:
    """Return the device identity of each of `drivers`, keyed by driver name."""
    return {driver.name: driver.identity for driver in drivers}


def read_joints_rad(arm: Any) -> np.ndarray:
    """Wait for a new sample from the driver `arm`, and return its joint angles. Raise DeviceError on a fault."""
    arm.context.clock.sleep(_SETTLING_TIME_S)
    if fault := arm.fault(in_motion=False):
        raise DeviceError(fault)
    return arm.joints_rad()


def _read_flange_pose(lease: StationLease, side: Side, arm: Any) -> np.ndarray:
    return ur.compute_joint_frames(lease.station.arms[side].ur_model, read_joints_rad(arm), arm.factory_kinematics)[-1]


def _collect_held_views(
    lease: StationLease, camera: Any, side: Side, arm: Any, square_m: float
) -> list[solvers.HandEyeSample]:
    views = []
    for index in range(_HELD_VIEW_COUNT):
        instruction = (
            f"Show the board in the {side} gripper at a new position and tilt ({index + 1} of {_HELD_VIEW_COUNT})"
        )
        view = _request_board_view(lease, camera, square_m, instruction, OperatorAction.HOLD_BOARD, side, index, arm)
        views.append(solvers.HandEyeSample(_read_flange_pose(lease, side, arm), view))
    return views


def _collect_table_views(lease: StationLease, camera: Any, square_m: float) -> list[BoardDetection]:
    views = []
    for index in range(_TABLE_VIEW_COUNT):
        instruction = f"Lay the board on a new part of the table ({index + 1} of {_TABLE_VIEW_COUNT})"
        views.append(_request_board_view(lease, camera, square_m, instruction, OperatorAction.LAY_BOARD, None, index))
    return views


def _request_board_view(
    lease: StationLease,
    camera: Any,
    square_m: float,
    instruction: str,
    action: OperatorAction,
    side: Side | None,
    index: int,
    arm: Any = None,
) -> BoardDetection:
    """Return a detection by `camera` of the board with squares of side `square_m`.

    `instruction` is sent to the operator of `lease`, with `action`, `side` and `index` as its machine-readable form. It
    is repeated until the board is detected while `arm`, if one is given, is at rest. Raise InputError after
    `_MAX_VIEW_ATTEMPTS` attempts.
    """
    problem = ""
    for _ in range(_MAX_VIEW_ATTEMPTS):
        lease.operator(f"{problem}{instruction}, and press Enter.", action, side, index)
        camera.context.clock.sleep(_SETTLING_TIME_S)
        initial_joints_rad = None if arm is None else arm.joints_rad()
        view = detect_board(camera.shot(colour=True).colour, square_m)
        if view is None:
            problem = "The camera does not detect the board. "
        elif arm is None or np.abs(arm.joints_rad() - initial_joints_rad).max() < _MAX_JOINT_MOTION_RAD:
            return view
        else:
            problem = "The arm moved. "
    raise InputError(f"{problem}Nothing was saved. Bring the board nearer, light it evenly, and release the arm.")
