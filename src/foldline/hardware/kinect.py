"""This module implements the driver of an Azure Kinect, through pyk4a."""

import logging
from typing import Any

import cv2
import numpy as np

from foldline.core.config import NonNegativeInt, Settings
from foldline.core.errors import DeviceError
from foldline.core.geometry.lens import LensModel
from foldline.hardware.cameras import Shot
from foldline.hardware.depth_camera import DepthCamera
from foldline.hardware.driver import CONNECT_TIMEOUT_S

_logger = logging.getLogger(__name__)


class KinectOptions(Settings):
    """These options configure a Kinect in the station file. `index` is the SDK's device index."""

    index: NonNegativeInt = 0


class Kinect(DepthCamera):
    """This driver reads 1080p colour and registered depth images from an Azure Kinect."""

    Options = KinectOptions
    remedy = "Check its USB 3 cable and its power. Its depth engine also needs a GPU and a display."
    extra = "kinect"
    system_requirement = "Microsoft's SDK"

    @property
    def identity(self) -> str:
        return f"Kinect {self._serial}"

    def listen(self) -> None:
        """Read every capture as it arrives, because the SDK queues them, and store only the latest."""
        sdk = self._load_sdk()
        config = sdk.Config(
            color_resolution=sdk.ColorResolution.RES_1080P,
            color_format=sdk.ImageFormat.COLOR_BGRA32,
            depth_mode=sdk.DepthMode.NFOV_UNBINNED,
            camera_fps=sdk.FPS.FPS_30,
            synchronized_images_only=True,
        )
        # By default pyk4a holds the GIL while it waits for a capture, which stalls the other drivers' threads.
        device = sdk.PyK4A(config, self.options.index, thread_safe=False)
        device.start()
        try:
            calibration = device.calibration
            colour_sensor = sdk.CalibrationType.COLOR
            self._serial = device.serial
            intrinsics = calibration.get_camera_matrix(colour_sensor)
            self._lens = LensModel((1920, 1080), intrinsics, calibration.get_distortion_coefficients(colour_sensor))
            _logger.info("%s: connected to %s", self.name, self.identity)
            while True:
                self._latest_capture = device.get_capture(round(1000 * CONNECT_TIMEOUT_S))
                if not self.heard():
                    return
        finally:
            device.stop()
            _logger.info("%s: disconnected", self.name)

    def shot(self, colour: bool) -> Shot:
        """Return a shot whose depth image was exposed after the call began, with an RGB image if `colour` is set."""
        capture = self._wait_for_new_exposure()
        depth_mm = capture.transformed_depth
        bgra = capture.color if colour else None
        if depth_mm is None or (colour and bgra is None):
            raise DeviceError(f"The {self.name} sent an incomplete capture. {self.remedy}")
        rgb = cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB) if colour else None
        return Shot(rgb, depth_mm / np.float32(1000), self._lens)

    def read_latest_colour(self) -> np.ndarray:
        """Return the RGB image of the newest capture."""
        if (bgra := self._latest_capture.color) is None:
            raise DeviceError(f"The {self.name} sent an incomplete capture. {self.remedy}")
        return cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB)

    def _get_arrival_s(self, capture: Any) -> float:
        return capture.depth_system_timestamp_nsec / 1e9
