"""This module defines the actions that a command can request from a station's operator."""

from enum import StrEnum

from foldline.cell.calibration.board import SQUARE_COUNTS

# The calibration board's outer corners, in squares, in the order in which the operator touches them.
BOARD_CORNERS = {
    "top left": (0, 0),
    "top right": (SQUARE_COUNTS[0], 0),
    "bottom right": SQUARE_COUNTS,
    "bottom left": (0, SQUARE_COUNTS[1]),
}


class OperatorAction(StrEnum):
    """An action identifies an operator request to a script, which also receives a side and an index."""

    DROP_COLLECTION_SHIRT = "shirt"
    DROP_TRIAL_SHIRT = "trial"
    STAND_CLEAR = "clear"
    HOLD_BOARD = "hold"
    LAY_BOARD = "lay"
    TOUCH_POINT = "touch point"
    TOUCH_BOARD = "touch board"
    TOUCH_TABLE = "touch table"
    SET_GRIPPER_GAP = "gap"
    PRESS_GEL = "press"
