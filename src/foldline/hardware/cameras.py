"""This module defines the camera driver interface, and undistorts a driver's images into calibrated frames."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from foldline.cell.devices import RGBDFrame
from foldline.core.errors import InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.lens import LensModel

# The longest time from an exposure to its arrival at the host. A Kinect takes 68 to 200 ms.
MAX_CAMERA_LATENCY_S = 0.2


@dataclass(frozen=True)
class Shot:
    """A shot holds a uint8 RGB image, a registered depth image that is 0 where invalid, and the `lens` of both.

    A webcam sets only `colour`.
    """

    colour: np.ndarray | None
    depth_m: np.ndarray | None
    lens: LensModel | None

    def undistort_images(self, camera: PinholeCamera, source_pixels: np.ndarray) -> RGBDFrame:
        """Return the frame of the pinhole `camera`, whose pixels are sampled from the images at `source_pixels`."""
        colour = None if self.colour is None else cv2.remap(self.colour, source_pixels, None, cv2.INTER_LINEAR)
        # Interpolating across a depth discontinuity would create points on neither surface.
        depth_m = cv2.remap(self.depth_m, source_pixels, None, cv2.INTER_NEAREST)
        return RGBDFrame(colour, depth_m, camera)


class CameraDriver(Protocol):
    """A driver with the role "camera" implements these methods.

    It may also implement `read_latest_colour()`, which returns the newest RGB image at once, from any thread.
    """

    def shot(self, colour: bool) -> Shot:
        """Return images that were exposed after the call began. The RGB image is optional unless `colour` is set."""

    def fault(self, in_motion: bool) -> str | None:
        """Return the fault message, or None without a fault. `in_motion` is whether any arm is moving."""


class CalibratedCamera:
    """This camera undistorts the images of `driver` to a pinhole model at `world_from_camera`, `width_px` wide."""

    def __init__(self, driver: CameraDriver, world_from_camera: np.ndarray, width_px: int) -> None:
        self._driver = driver
        self.fault = driver.fault
        first_shot = driver.shot(colour=False)
        if first_shot.lens is None or first_shot.depth_m is None:
            raise InputError("Folding and collecting need a depth camera, but this station's camera gives only colour.")
        self.pinhole = first_shot.lens.make_undistorted_camera(world_from_camera, width_px)
        self._source_pixels = first_shot.lens.compute_undistortion_map(self.pinhole)

    def capture(self, colour: bool) -> RGBDFrame:
        """Return a new undistorted depth frame, with an RGB image if `colour` is set."""
        return self._driver.shot(colour).undistort_images(self.pinhole, self._source_pixels)

    def read_latest_colour(self) -> np.ndarray:
        """Return the newest undistorted RGB image, without waiting for a new exposure if the driver allows it."""
        read_colour = getattr(self._driver, "read_latest_colour", None)
        colour = self._driver.shot(colour=True).colour if read_colour is None else read_colour()
        return cv2.remap(colour, self._source_pixels, None, cv2.INTER_LINEAR)
