"""This module implements the driver of a RealSense D400 camera, through pyrealsense2."""

import logging
import os
import time
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from foldline.cell.stereo_coverage import StereoGeometry
from foldline.core.config import Settings
from foldline.core.errors import DeviceError
from foldline.core.geometry.lens import LensModel
from foldline.core.geometry.transforms import make_pose
from foldline.hardware.cameras import Shot
from foldline.hardware.depth_camera import DepthCamera
from foldline.hardware.depth_registration import DepthRegistration

_logger = logging.getLogger(__name__)
_COLOUR_SIZE_PX = (1280, 720)
_DEPTH_SIZE_PX = (848, 480)
_FRAME_RATE_HZ = 30
_QUEUE_TIMEOUT_MS = 100
# The SDK projects with these models as OpenCV does with the same five coefficients, up to second-order terms.
_SUPPORTED_DISTORTION_MODELS = ("none", "brown_conrady", "modified_brown_conrady", "inverse_brown_conrady")


class RealSenseOptions(Settings):
    """These options configure a RealSense in the station file. `serial` is required only with several cameras."""

    serial: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None


@dataclass(frozen=True)
class _Capture:
    """A capture holds two of the SDK's frames. `arrival_s` is that of the older one, by `time.perf_counter`."""

    depth_frame: Any
    colour_frame: Any
    arrival_s: float


class RealSense(DepthCamera):
    """This driver reads 720p colour and registered depth images from a RealSense D400.

    Once it is connected, `geometry` holds the device's factory calibration.
    """

    Options = RealSenseOptions
    remedy = "Check its USB 3 cable, and close any other program that uses it."
    extra = "realsense"
    system_requirement = "libusb 1.0"
    geometry: StereoGeometry

    @property
    def identity(self) -> str:
        return f"RealSense {self._serial}"

    def listen(self) -> None:
        """Start both streams, and store each new pair of frames until the driver is closed."""
        # This overrides a consent to usage reporting that was saved by the vendor's viewer.
        os.environ.setdefault("RS2_RUM_CLOUD_ENABLED", "0")
        sdk = self._load_sdk()
        sdk_context = sdk.context({"dds": False})
        device = self._select_device(sdk, sdk_context)
        self._serial = device.get_info(sdk.camera_info.serial_number)
        self._check_usb_version(sdk, device)
        config = sdk.config()
        config.enable_stream(sdk.stream.depth, *_DEPTH_SIZE_PX, sdk.format.z16, _FRAME_RATE_HZ)
        config.enable_stream(sdk.stream.color, *_COLOUR_SIZE_PX, sdk.format.rgb8, _FRAME_RATE_HZ)
        pipeline = sdk.pipeline(sdk_context)
        pipeline.set_device(device)
        # After an unplugging, `pipeline.wait_for_frames` would restart the streams by itself. A queue only times out.
        queue = sdk.frame_queue(1)
        profile = pipeline.start(config, queue)
        try:
            _disable_exposure_priority(sdk, device)
            self.geometry = _read_geometry(sdk, device, profile)
            self._registration = DepthRegistration(
                self.geometry.depth_lens, self.geometry.colour_lens, self.geometry.colour_from_depth
            )
            _logger.info("%s: connected to %s", self.name, self.identity)
            self._receive_captures(sdk, queue)
        finally:
            pipeline.stop()
            _logger.info("%s: disconnected", self.name)

    def shot(self, colour: bool) -> Shot:
        """Return a shot whose images were exposed after the call began, with an RGB image if `colour` is set."""
        capture = self._wait_for_new_exposure()
        # The SDK's `align` ignores the distortion of a D455's colour lens, keeps the depth along the depth camera's
        # axis, and holds the GIL.
        raw_depth = np.asarray(capture.depth_frame.get_data())
        depth_m = self._registration.register_depth_m(raw_depth, capture.depth_frame.get_units())
        # The copy releases the frame's buffer to the SDK's fixed pool.
        rgb = np.array(capture.colour_frame.get_data()) if colour else None
        return Shot(rgb, depth_m, self.geometry.colour_lens)

    def read_latest_colour(self) -> np.ndarray:
        """Return the RGB image of the newest capture."""
        return np.array(self._latest_capture.colour_frame.get_data())

    def _get_arrival_s(self, capture: _Capture) -> float:
        return capture.arrival_s

    def _select_device(self, sdk: Any, sdk_context: Any) -> Any:
        """Return the D400 in `sdk_context` that has the configured serial number, or the only one if none is set."""
        devices = sdk_context.query_devices(int(sdk.product_line.D400))
        devices_by_serial = {device.get_info(sdk.camera_info.serial_number): device for device in devices}
        if not devices_by_serial:
            raise DeviceError(f"No RealSense D400 is connected. {self.remedy} On Linux it needs its udev rules.")
        serials = list(devices_by_serial)
        expected_serial = self.options.serial
        if expected_serial is not None:
            # YAML reads an unquoted serial number as an integer, without its leading zeros.
            serials = [serial for serial in serials if serial.lstrip("0") == expected_serial.lstrip("0")]
        if len(serials) == 1:
            return devices_by_serial[serials[0]]
        cause = "Several RealSenses are connected" if serials else f"No RealSense has the serial {expected_serial}"
        raise DeviceError(f"{cause}. Set the {self.name}'s 'serial' to one of: {', '.join(devices_by_serial)}.")

    def _check_usb_version(self, sdk: Any, device: Any) -> None:
        if not device.supports(sdk.camera_info.usb_type_descriptor):
            return
        usb_version = device.get_info(sdk.camera_info.usb_type_descriptor)
        if usb_version.startswith(("1", "2")):
            raise DeviceError(
                f"{self.identity} is connected by USB {usb_version}, which cannot carry {_FRAME_RATE_HZ} frames a "
                "second. Use a USB 3 port and cable."
            )

    def _receive_captures(self, sdk: Any, queue: Any) -> None:
        """Store the framesets from `queue`, and record a heartbeat whenever both streams have advanced."""
        previous_arrival_ms = None
        while not self.ending:
            has_frame, frame = queue.try_wait_for_frame(_QUEUE_TIMEOUT_MS)
            if not has_frame or not frame.is_frameset():
                continue
            frameset = frame.as_frameset()
            depth_frame = frameset.get_depth_frame()
            colour_frame = frameset.get_color_frame()
            # The SDK completes a frameset with the last frame of a stream that has stalled.
            arrival_ms = min(
                stream_frame.get_frame_metadata(sdk.frame_metadata_value.time_of_arrival)
                for stream_frame in (depth_frame, colour_frame)
            )
            if arrival_ms == previous_arrival_ms:
                continue
            previous_arrival_ms = arrival_ms
            # The SDK stamps frames with the system clock, which can be set back.
            age_s = max(time.time() - arrival_ms / 1000, 0)
            self._latest_capture = _Capture(depth_frame, colour_frame, time.perf_counter() - age_s)
            self.heard()


def _disable_exposure_priority(sdk: Any, device: Any) -> None:
    """Keep the frame rate of `device` constant. By default, the colour camera lowers it in dim light."""
    for sensor in device.query_sensors():
        if sensor.supports(sdk.option.auto_exposure_priority):
            sensor.set_option(sdk.option.auto_exposure_priority, 0)


def _read_geometry(sdk: Any, device: Any, profile: Any) -> StereoGeometry:
    """Return the factory calibration of `device` for the active streams in `profile`."""
    depth_stream = profile.get_stream(sdk.stream.depth).as_video_stream_profile()
    colour_stream = profile.get_stream(sdk.stream.color).as_video_stream_profile()
    extrinsics = depth_stream.get_extrinsics_to(colour_stream)
    rotation = np.reshape(extrinsics.rotation, (3, 3), order="F")
    stereo_sensor = next(sensor for sensor in device.query_sensors() if sensor.supports(sdk.option.stereo_baseline))
    baseline_mm = stereo_sensor.get_option(sdk.option.stereo_baseline)
    return StereoGeometry(
        colour_lens=_make_lens(colour_stream.get_intrinsics()),
        depth_lens=_make_lens(depth_stream.get_intrinsics()),
        colour_from_depth=make_pose(extrinsics.translation, rotation),
        baseline_m=baseline_mm / 1000,
    )


def _make_lens(intrinsics: Any) -> LensModel:
    """Return the lens model for the SDK's `intrinsics`. Raise DeviceError for a fisheye model."""
    model_name = intrinsics.model.name
    if model_name not in _SUPPORTED_DISTORTION_MODELS:
        raise DeviceError(f"The RealSense has the distortion model '{model_name}'. Use a model with a standard lens.")
    matrix = np.array([(intrinsics.fx, 0, intrinsics.ppx), (0, intrinsics.fy, intrinsics.ppy), (0, 0, 1)])
    distortion = np.zeros(5) if model_name == "none" else np.array(intrinsics.coeffs)
    return LensModel((intrinsics.width, intrinsics.height), matrix, distortion)
