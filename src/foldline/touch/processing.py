"""Measure shear and depth from the frames of a real or simulated tactile sensor, relative to a frame at rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from pydantic import Field

from foldline.core.config import Count, NonNegative, Positive, Settings
from foldline.core.errors import DeviceError, InputError
from foldline.touch import height_map
from foldline.touch.markers import MarkerTracker, compute_darkness

# The classifier's input is the last frames of a closing gripper, at this count, interval and size.
SEQUENCE_FRAME_COUNT = 5
FRAME_INTERVAL_S = 0.05
DEPTH_SIZE_PX = (128, 96)

# Frames that are wider than the maximum are processed at the default width.
_MAX_WIDTH_PX = 480
_DEFAULT_WIDTH_PX = 320
_MIN_HEIGHT_PX = 16
_THUMBNAIL_SIZE_PX = (8, 6)
_THUMBNAIL_VALUE_COUNT = 3 * _THUMBNAIL_SIZE_PX[0] * _THUMBNAIL_SIZE_PX[1]
_MAX_COLOUR_DRIFT = 0.06
_MIN_CONTACT_DEPTH_MM = 0.05

_Pixel = tuple[float, float]
_Weights = Annotated[tuple[float, ...], Field(min_length=height_map.FEATURE_COUNT, max_length=height_map.FEATURE_COUNT)]
_Thumbnail = Annotated[tuple[float, ...], Field(min_length=_THUMBNAIL_VALUE_COUNT, max_length=_THUMBNAIL_VALUE_COUNT)]


class UnwarpTransform(Settings):
    """This class maps a raw camera frame to a frontal view of the gel, with the jaw's length along x."""

    raw_size_px: tuple[Count, Count]
    size_px: tuple[Count, Count]
    # The gel's top left, top right, bottom right and bottom left in the raw frame, or None if it fills the frame.
    corners_px: tuple[_Pixel, _Pixel, _Pixel, _Pixel] | None = None

    @classmethod
    def from_frame(cls, raw_frame: np.ndarray, aspect_ratio: float | None = None, corners_px: Any = None) -> Self:
        """Return the transform for frames of the same size as `raw_frame`.

        `aspect_ratio` is the gel's length divided by its width, and defaults to the frame's. `corners_px` holds the
        gel's four corners in the raw frame, or is None if the gel fills the frame.
        """
        if corners_px is not None:
            outline_px = np.float32(corners_px).reshape(4, 2)
            if not cv2.isContourConvex(outline_px):
                raise InputError("The gel's corners must run around it, with the first two along its length.")
            corners_px = outline_px.tolist()
        raw_height, raw_width = raw_frame.shape[:2]
        width = raw_width if raw_width <= _MAX_WIDTH_PX and corners_px is None else _DEFAULT_WIDTH_PX
        height = max(round(width / (aspect_ratio or raw_width / raw_height)), _MIN_HEIGHT_PX)
        return cls(raw_size_px=(raw_width, raw_height), size_px=(width, height), corners_px=corners_px)

    def __call__(self, raw_frame: np.ndarray) -> np.ndarray:
        """Return the unwarped `raw_frame`. Raise InputError if its size is not `raw_size_px`."""
        frame_size_px = raw_frame.shape[1::-1]
        if frame_size_px != self.raw_size_px:
            actual, expected = (f"{width}x{height}" for width, height in (frame_size_px, self.raw_size_px))
            raise InputError(f"A gel's frame is {actual}, but its calibration is for {expected}. Calibrate this gel.")
        if self.corners_px is None:
            return cv2.resize(raw_frame, self.size_px, interpolation=cv2.INTER_AREA)
        target_corners_px = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size_px - 0.5
        homography = cv2.getPerspectiveTransform(*np.array([self.corners_px, target_corners_px], np.float32))
        return cv2.warpPerspective(raw_frame, homography, self.size_px, borderMode=cv2.BORDER_REPLICATE)


class GelCalibration(Settings):
    """This class holds a tactile sensor's calibration: its geometry, colour-to-slope model and colours at rest."""

    format: Literal["foldline.gel/1"] = "foldline.gel/1"
    unwarp: UnwarpTransform
    pixel_mm: Positive
    # The linear map from `height_map.compute_features` to the slopes along x and y.
    weights: tuple[_Weights, _Weights]
    residual_mm: NonNegative
    resting_colours: _Thumbnail


@dataclass(frozen=True)
class TactileContact:
    """This class holds a contact's depth map and mask, both at half the frame's resolution, and its area."""

    depth_mm: np.ndarray
    mask: np.ndarray
    area_mm2: float


class TactileProcessor:
    """This class measures shear and depth in a tactile sensor's raw 8-bit RGB frames, relative to `rest_frame`.

    Each frame is first rectified with the transform `unwarp`.
    """

    def __init__(self, rest_frame: np.ndarray, unwarp: UnwarpTransform) -> None:
        self._unwarp = unwarp
        self.frame = unwarp(rest_frame)
        self._darkness = compute_darkness(self.frame)
        self.markers = MarkerTracker(self._darkness)
        self.rest_colour = self.compute_colour()

    def set_frame(self, raw_frame: np.ndarray) -> None:
        """Make `raw_frame` the current frame, on which the other methods operate."""
        self.frame = self._unwarp(raw_frame)
        self._darkness = compute_darkness(self.frame)

    def compute_colour(self) -> np.ndarray:
        """Return the current frame without its markers, as three half-resolution colour planes from 0 to 1."""
        return height_map.remove_markers(self.frame, self._darkness, self.markers.darkness_threshold)

    def measure_shear_px(self) -> np.ndarray | None:
        """Update the marker tracker, and return the markers' mean displacement along and across the jaw.

        Return None if too few markers are detected.
        """
        self.markers.update_displacements(self._darkness)
        return self.markers.displacements_px.mean(0) if self.markers.is_tracking else None

    def require_shear_px(self) -> np.ndarray:
        """Return the shear as `measure_shear_px` does, but raise DeviceError if too few markers are detected.

        This is for motions that depend on the measurement.
        """
        shear_px = self.measure_shear_px()
        if shear_px is None:
            is_visible = self.markers.is_visible
            raise DeviceError(
                f"A gel shows {is_visible.sum()} of its {len(is_visible)} markers, so its shear is unknown. "
                "Check its lights and its membrane."
            )
        return shear_px

    def measure_contact(self, calibration: GelCalibration) -> TactileContact:
        """Return the depth map, mask and area of the contact in the current frame, reconstructed with `calibration`."""
        weights = np.array(calibration.weights, np.float32)
        depth_mm = calibration.pixel_mm * height_map.compute_depth_px(self.rest_colour, self.compute_colour(), weights)
        # The gel also deforms around a contact. At the rim of a ball's contact, it is about a third as deep.
        mask = depth_mm > max(depth_mm.max() / 3, _MIN_CONTACT_DEPTH_MM)
        cell_area_mm2 = (height_map.STRIDE_PX * calibration.pixel_mm) ** 2
        return TactileContact(depth_mm, mask, float(mask.sum() * cell_area_mm2))

    def compute_rest_thumbnail(self) -> np.ndarray:
        """Return a flattened thumbnail of the colours at rest, for `GelCalibration.resting_colours`."""
        return cv2.resize(cv2.merge(self.rest_colour), _THUMBNAIL_SIZE_PX, interpolation=cv2.INTER_AREA).ravel()

    def check_colour_drift(self, calibration: GelCalibration, sensor_name: str) -> None:
        """Raise a DeviceError that names `sensor_name` if the colours at rest have drifted from `calibration`."""
        drift = np.abs(self.compute_rest_thumbnail() - calibration.resting_colours).max()
        if drift > _MAX_COLOUR_DRIFT:
            raise DeviceError(
                f"The {sensor_name} gel at rest differs from its calibration by {drift:.0%} in colour. "
                "Check its lights and membrane, and that nothing touches it. Then calibrate it again."
            )


@dataclass(frozen=True)
class TactileSequence:
    """This class holds a tactile sensor's JPEG frames of one grasp, and the sensor's calibration.

    The first frame shows the sensor at rest, and the next SEQUENCE_FRAME_COUNT are captured while the gripper closes.
    """

    frames: Sequence[bytes]
    calibration: GelCalibration

    def compute_depth_mm(self) -> np.ndarray:
        """Return the classifier's input: the float16 depth map of each frame after the first, at DEPTH_SIZE_PX."""
        processor = TactileProcessor(decode_tactile_frame(self.frames[0]), self.calibration.unwarp)
        depth_maps_mm = []
        for frame in self.frames[1:]:
            processor.set_frame(decode_tactile_frame(frame))
            contact = processor.measure_contact(self.calibration)
            depth_maps_mm.append(cv2.resize(contact.depth_mm, DEPTH_SIZE_PX, interpolation=cv2.INTER_AREA))
        return np.array(depth_maps_mm, np.float16)


def decode_tactile_frame(jpeg: bytes) -> np.ndarray:
    """Return the encoded frame `jpeg` as an 8-bit RGB image. Raise DeviceError if it cannot be decoded."""
    frame = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    if frame is None:
        raise DeviceError("A gel's frame is not a complete JPEG image. Check its cable and its stream.")
    return frame
