"""This module defines the scripted operator of a rehearsal, which applies each requested action to the emulators."""

import re
import sys
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from foldline.bringup.emulated_cell import Rehearsal
from foldline.bringup.operator_actions import BOARD_CORNERS, OperatorAction
from foldline.cell.calibration.board import SQUARE_COUNTS, SQUARE_SIZE_M, draw_board
from foldline.cell.calibration.surface import measure_touch
from foldline.cell.devices import Operator
from foldline.cell.station_config import get_outward_sign
from foldline.cell.tool_poses import make_tool_pose, solve_standard_ik
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.transforms import (
    make_pose,
    make_rotation,
    normalise_vectors,
    transform_points,
    translate_pose,
)
from foldline.core.gripper import Side
from foldline.core.seeds import make_rng
from foldline.sim.emulators.factory_calibration import add_factory_kinematics
from foldline.sim.emulators.server import CellEmulator

_BOARD_THICKNESS_M = 0.003
_TOUCH_INSET_M = 0.03
_TOUCH_HEIGHT_STD_M = 0.00015
_TOUCH_TILT_STD_RAD = 0.02
_MAX_TILT_RAD = 0.45
_PRESS_DEPTH_MM = 1.0
_SQUARE_PX = 60
_OVERSAMPLING = 2
_BOARD_CENTRE_M = SQUARE_SIZE_M * np.array([*SQUARE_COUNTS, 0]) / 2
# The board hangs below fingers that point down, and faces the camera.
_GRASP_FROM_BOARD = make_pose((0, 0, -0.14), make_rotation("x", -np.pi / 2 - 0.35)) @ make_pose(-_BOARD_CENTRE_M)
_TABLE_POSITIONS_M = ((0, -0.15), (-0.4, -0.22), (0.4, -0.22), (0.3, 0.1), (-0.3, 0.1), (0, -0.25))


class ScriptedOperator:
    """This `Operator` performs each requested action on the emulators of `rehearsal`.

    If `responder` is given, each request is also forwarded to it, and its answer is returned.
    """

    def __init__(self, rehearsal: Rehearsal, responder: Operator | None = None) -> None:
        self._rehearsal = rehearsal
        self._station = add_factory_kinematics(rehearsal.station)
        self._responder = responder
        self._request = ""
        # Each handler takes the request's side and index, and returns an answer or None.
        self._handlers: dict[str, Callable[[Any, int], str | None]] = {
            OperatorAction.DROP_COLLECTION_SHIRT: self._drop_collection_shirt,
            OperatorAction.DROP_TRIAL_SHIRT: self._drop_trial_shirt,
            OperatorAction.STAND_CLEAR: self._close_guard,
            OperatorAction.HOLD_BOARD: self._hold_board,
            OperatorAction.LAY_BOARD: self._lay_board,
            OperatorAction.TOUCH_POINT: self._touch_point,
            OperatorAction.TOUCH_BOARD: self._touch_board,
            OperatorAction.TOUCH_TABLE: self._touch_table,
            OperatorAction.SET_GRIPPER_GAP: self._set_gripper_gap,
            OperatorAction.PRESS_GEL: self._press_gel,
        }

    def __call__(self, request: str, action: str, side: Side | None = None, index: int = 0) -> str:
        """Perform step `index` of `action` for the arm on `side`, and return the answer to the prompt `request`."""
        self._request = request
        answer = self._handlers[action](side, index) or ""
        if self._responder is not None:
            return self._responder(request, action, side, index)
        print(request, answer or "(done)", file=sys.stderr)
        return answer

    def _drop_collection_shirt(self, _side: None, index: int) -> str:
        self._rehearsal.drop_new_shirt("train", "rehearsal shirt", index)
        return f"rehearsal {index}"

    def _drop_trial_shirt(self, _side: None, seed: int) -> None:
        self._rehearsal.drop_new_shirt("test", "trial shirt", seed)

    def _close_guard(self, _side: None, _index: int) -> None:
        self._rehearsal.call_method(CellEmulator.set_guard_open, False)

    def _hold_board(self, side: Side, index: int) -> None:
        rng = make_rng("board", side, index)
        offset_m = rng.uniform((-0.1, -0.4, 0.45), (0.05, -0.1, 0.75)) * (get_outward_sign(side), 1, 1)
        position_m = offset_m + np.array([0.25 * get_outward_sign(side), 0, 0])
        tilt = Rotation.from_rotvec(rng.uniform(-_MAX_TILT_RAD, _MAX_TILT_RAD, 3)).as_matrix()
        world_from_grasp = make_pose(position_m, tilt)
        self._move_tool(side, world_from_grasp @ make_tool_pose(side, (0, 0, 0)))
        self._inject_board_image(world_from_grasp @ _GRASP_FROM_BOARD)

    def _lay_board(self, side: Side | None, index: int) -> None:
        self._inject_board_image(_make_table_board_pose(index, side))

    def _touch_point(self, side: Side, index: int) -> None:
        azimuth_rad = 1.3 * index
        tilt_axis = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad), 0])
        tilt = Rotation.from_rotvec(_MAX_TILT_RAD * tilt_axis).as_matrix()
        self._move_tool(side, self._compute_tool_pose(side, make_pose((0.25 * get_outward_sign(side), 0, 0.2), tilt)))

    def _touch_board(self, side: Side, index: int) -> None:
        corner = list(BOARD_CORNERS.values())[index]
        corner_m = transform_points(_make_table_board_pose(0, side), SQUARE_SIZE_M * np.array([*corner, 0]))
        self._move_tool(side, self._compute_tool_pose(side, make_pose(corner_m)))

    def _touch_table(self, side: Side, index: int) -> None:
        """Move the fingertips on `side` onto the table, near the point in the current request.

        The touch's `index` seeds the tilt and height noise of a hand-guided arm.
        """
        arm = self._station.arms[side]
        rng = make_rng("table touch", side, index)
        target_m = np.array(re.findall(r"[xy] = (\S+) m,? ", self._request)[-2:], float)
        # A point at the limit of the arm's reach is touched slightly further inside it.
        position_m = target_m + _TOUCH_INSET_M * normalise_vectors(arm.world_from_base[:2, 3] / 2 - target_m)
        tilt = Rotation.from_rotvec(rng.normal(0, _TOUCH_TILT_STD_RAD, 3)).as_matrix()
        world_from_tool = self._compute_tool_pose(side, make_pose((*position_m, 0), tilt))
        corner_drop_m = measure_touch(arm, solve_standard_ik(self._station, side, world_from_tool)).corner_drop_m
        resting_pose = translate_pose(world_from_tool, (0, 0, corner_drop_m + rng.normal(0, _TOUCH_HEIGHT_STD_M)))
        self._move_tool(side, resting_pose, gap_m=0.0)

    def _set_gripper_gap(self, side: Side, index: int) -> str:
        gap_m = index * self._station.jaws.opening_m / 2
        self._rehearsal.call_method(CellEmulator.set_manual_state, side, gap_m=gap_m)
        return f"{1000 * gap_m:g}"

    def _press_gel(self, side: Side, index: int) -> None:
        """Press the ball into the gel on `side` at point `index`, from 1 to 9, of a 3 x 3 grid. 0 removes the ball."""
        row, column = divmod(index - 1, 3)
        centre_mm = (10 * (column - 1), 6.5 * (row - 1))
        ball_press = (centre_mm, _PRESS_DEPTH_MM) if index else None
        self._rehearsal.call_method(CellEmulator.set_manual_state, side, ball_press=ball_press)

    def _compute_tool_pose(self, side: Side, world_from_tip: np.ndarray) -> np.ndarray:
        return world_from_tip @ make_tool_pose(side, (0, 0, self._station.jaws.fingertip_offset_m))

    def _move_tool(self, side: Side, world_from_tool: np.ndarray, gap_m: float | None = None) -> None:
        joints_rad = solve_standard_ik(self._station, side, world_from_tool)
        self._rehearsal.call_method(CellEmulator.set_manual_state, side, joints_rad, gap_m)

    def _inject_board_image(self, world_from_board: np.ndarray) -> None:
        camera = self._rehearsal.colour_camera
        self._rehearsal.colour_override = render_board(camera, world_from_board, make_rng("board noise"))


def render_board(camera: PinholeCamera, world_from_board: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a blurred RGB image from `camera` of the calibration board at the pose `world_from_board`.

    The background is grey, and `rng` samples the pixel noise.
    """
    pattern = draw_board(_SQUARE_PX)
    oversampled_camera = camera.crop_image_region((0, 0), camera.size_px, _OVERSAMPLING)
    corners_px = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * pattern.shape[::-1] - 0.5
    margin_px = _SQUARE_PX // 3
    corners_m = np.pad((corners_px + 0.5 - margin_px) * SQUARE_SIZE_M / _SQUARE_PX, ((0, 0), (0, 1)))
    projected_px = oversampled_camera.project_points(transform_points(world_from_board, corners_m))
    homography = cv2.getPerspectiveTransform(np.float32(corners_px), np.float32(projected_px))
    oversampled = cv2.warpPerspective(pattern, homography, oversampled_camera.size_px, borderValue=120)
    resized = cv2.resize(oversampled, camera.size_px, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(resized, (5, 5), 0.7)
    noisy = 30 + 0.75 * blurred.astype(np.float32) + 2 * rng.standard_normal(blurred.shape, np.float32)
    return cv2.cvtColor(noisy.astype(np.uint8), cv2.COLOR_GRAY2RGB)


def _make_table_board_pose(index: int, side: Side | None) -> np.ndarray:
    """Return the board's world pose at table position `index`, shifted towards the arm on `side` if one is given."""
    x_m, y_m = _TABLE_POSITIONS_M[index]
    shift_m = 0.2 * get_outward_sign(side) if side else 0
    rotation = make_rotation("z", 0.3 * index) @ make_rotation("x", np.pi)
    return make_pose((x_m + shift_m, y_m, _BOARD_THICKNESS_M), rotation) @ make_pose(-_BOARD_CENTRE_M)
