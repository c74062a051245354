"""Detect hand landmarks with MediaPipe, and measure them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from foldline.core.extras import require_extra
from foldline.core.process.worker import IsolatedLibrary, SubprocessWorker
from foldline.teaching.hand_tracker import HandTracker

MEDIAPIPE = IsolatedLibrary("MediaPipe", "3.12", Path(__file__).with_suffix(".lock"))
# MediaPipe's landmark indices. The knuckles run from the index finger to the little finger.
WRIST = 0
THUMB_TIP = 4
INDEX_TIP = 8
KNUCKLES = (5, 9, 13, 17)
# From an RGB image and its timestamp in seconds, to landmarks in pixels, hands x 21 x 3.
HandDetector = Callable[[np.ndarray, float], np.ndarray]


@contextmanager
def open_hand_detector(is_video: bool) -> Iterator[HandDetector]:
    """Start MediaPipe in a subprocess, and yield a function that detects hands.

    That function maps an RGB image and its timestamp in seconds to hands x 21 x 3 landmarks in pixels.
    If `is_video`, hands are tracked between calls, and the timestamps must increase.
    """
    require_extra("teach")
    worker = SubprocessWorker(MEDIAPIPE, HandTracker)

    def detect_hands(image: np.ndarray, time_s: float) -> np.ndarray:
        worker.call_method("detect_hands", image=image, time_s=time_s)
        height, width = image.shape[:2]
        # MediaPipe normalises depth by the image's width.
        return worker.read_response() * np.array([width, height, width])

    worker.restart()
    try:
        worker.call_method("create_landmarker", video=is_video)
        yield detect_hands
    finally:
        worker.stop()


def compute_grasp_point_px(hands: np.ndarray) -> np.ndarray:
    """Return the pixel midway between the thumb tip and the index fingertip of each of `hands`."""
    return hands[..., (THUMB_TIP, INDEX_TIP), :2].mean(-2)


def compute_palm_length_px(hands: np.ndarray) -> np.ndarray:
    """Return the mean distance from the wrist to the first three knuckles of each of `hands`."""
    return np.linalg.norm(hands[..., KNUCKLES[:3], :] - hands[..., [WRIST], :], axis=-1).mean(-1)
