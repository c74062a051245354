"""This module defines the subprocess worker that runs MediaPipe. It runs on Python 3.12 and cannot import Foldline."""

import io
import zipfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

# The wheel has both networks, but not the model archive that its own landmarker loads.
_NETWORK_PATHS = {
    "hand_detector.tflite": "palm_detection/palm_detection_full.tflite",
    "hand_landmarks_detector.tflite": "hand_landmark/hand_landmark_full.tflite",
}
_MIN_CONFIDENCE = 0.3
# MediaPipe stops detecting at this count, so it must leave room for bystanders' hands.
_MAX_HAND_COUNT = 8


class HandTracker:
    """This class wraps MediaPipe's hand landmarker. The parent process calls the public methods by name."""

    def __init__(self, working_directory: Path) -> None:
        import mediapipe

        self._mediapipe = mediapipe

    def create_landmarker(self, request: Any) -> None:
        """Create the landmarker: for video frames if `request["video"]` is true, and otherwise for separate images."""
        self._is_video = bool(request["video"])
        tasks = self._mediapipe.tasks
        options = tasks.vision.HandLandmarkerOptions(
            base_options=tasks.BaseOptions(model_asset_buffer=_build_model_archive()),
            running_mode=tasks.vision.RunningMode.VIDEO if self._is_video else tasks.vision.RunningMode.IMAGE,
            num_hands=_MAX_HAND_COUNT,
            min_hand_detection_confidence=_MIN_CONFIDENCE,
            min_hand_presence_confidence=_MIN_CONFIDENCE,
            min_tracking_confidence=_MIN_CONFIDENCE,
        )
        self._landmarker = tasks.vision.HandLandmarker.create_from_options(options)

    def detect_hands(self, request: Any) -> np.ndarray:
        """Return the landmarks in `request["image"]` as hands x 21 x 3, in fractions of the image's size."""
        image = self._mediapipe.Image(self._mediapipe.ImageFormat.SRGB, np.ascontiguousarray(request["image"]))
        if self._is_video:
            time_ms = round(1000 * float(request["time_s"]))
            result = self._landmarker.detect_for_video(image, time_ms)
        else:
            result = self._landmarker.detect(image)
        landmarks = [[(point.x, point.y, point.z) for point in hand] for hand in result.hand_landmarks]
        return np.reshape(landmarks, (-1, 21, 3))


def _build_model_archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in _NETWORK_PATHS.items():
            archive.writestr(name, (files("mediapipe") / "modules" / path).read_bytes())
    return buffer.getvalue()
