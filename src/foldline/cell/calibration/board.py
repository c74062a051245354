"""This module defines the ChArUco board for camera calibration, which fits on A3 paper."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import pdist

SQUARE_COUNTS = (7, 5)
SQUARE_SIZE_M = 0.05
# A marker's side length divided by a square's.
_MARKER_FRACTION = 0.75
_MIN_CORNER_COUNT = 12
_BOARD = cv2.aruco.CharucoBoard(
    SQUARE_COUNTS, 1, _MARKER_FRACTION, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
)


@dataclass(frozen=True)
class BoardDetection:
    """A detection pairs n x 3 `corners_m` in the board frame with their n x 2 `pixels`.

    The board frame's origin is the top left corner, with x to the right, y down and z into the paper.
    """

    corners_m: np.ndarray
    pixels: np.ndarray


def draw_board(square_px: int) -> np.ndarray:
    """Return a greyscale image of the board, with squares of side `square_px` and a margin of a third of that."""
    margin_px = square_px // 3
    size_px = (np.multiply(SQUARE_COUNTS, square_px) + 2 * margin_px).tolist()
    return _BOARD.generateImage(size_px, marginSize=margin_px)


def detect_board(image: np.ndarray, square_m: float) -> BoardDetection | None:
    """Return the corners detected in the RGB `image` of a board with squares of side `square_m`.

    Return None if fewer than `_MIN_CORNER_COUNT` corners are visible.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    pixels, corner_ids, *_ = cv2.aruco.CharucoDetector(_BOARD).detectBoard(grey)
    if corner_ids is None or len(corner_ids) < _MIN_CORNER_COUNT:
        return None
    # Detected corners differ by half a pixel between OpenCV releases, and refined corners do not.
    # The refinement window must not overlap the markers.
    radius_px = max(int(0.4 * (1 - _MARKER_FRACTION) * pdist(pixels).min()), 2)
    pixels = cv2.cornerSubPix(grey, pixels, (radius_px, radius_px), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 30, 0))
    return BoardDetection(square_m * _BOARD.getChessboardCorners()[corner_ids].astype(float), pixels.astype(float))
