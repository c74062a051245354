"""These drivers read devices that only send images: GelSights over HTTP or USB, and webcams."""

import http.client
import logging
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import cv2
import numpy as np
from pydantic import Field

from foldline.core.config import Count, NonNegativeInt, Settings
from foldline.core.errors import DeviceError
from foldline.hardware.cameras import MAX_CAMERA_LATENCY_S, Shot
from foldline.hardware.driver import CONNECT_TIMEOUT_S, HEARTBEAT_TIMEOUT_S, IDLE_HEARTBEAT_TIMEOUT_S, Listener
from foldline.hardware.mjpeg import decode_reduced_jpeg, is_complete_jpeg, split_jpeg_frames
from foldline.touch.processing import GelCalibration

_logger = logging.getLogger(__name__)
_USB_GEL_WIDTH_PX = 320
_MJPG_FOURCC = cv2.VideoWriter_fourcc(*"MJPG")
# With one buffer, V4L2 drops the frame that arrives while that buffer is read. More than two only add latency.
_USB_BUFFER_COUNT = 2
# A slower stream leaves less than 30 ms of the heartbeat timeout for jitter.
_MIN_FRAME_RATE_HZ = 9.0
_FRAME_RATE_SAMPLE_COUNT = 6


class _Stream(Listener):
    """This base class receives a stream of images, and stores only the latest frame."""

    latest_frame: Any = None

    @abstractmethod
    def receive_frames(self) -> Iterator[np.ndarray]:
        """Yield each frame as it arrives: a JPEG as a one-dimensional array of bytes, or BGR pixels."""

    def __enter__(self) -> Self:
        self._arrival_times_s: deque[float] = deque(maxlen=_FRAME_RATE_SAMPLE_COUNT)
        return super().__enter__()

    def listen(self) -> None:
        for frame in self.receive_frames():
            # Sensor noise makes each frame differ from the previous one, so a repeated frame is no heartbeat.
            if not np.array_equal(frame, self.latest_frame):
                if self.latest_frame is None:
                    _logger.info("%s: connected to %s", self.name, self.identity)
                self.latest_frame = frame
                self._arrival_times_s.append(self.context.clock.get_time_s())
                self.heard()
            if self.ending:
                break
        if not self.ending:
            raise ConnectionError("its image stream has ended")
        _logger.info("%s: disconnected", self.name)


class _TactileStream(_Stream):
    calibration: GelCalibration

    def read(self) -> bytes:
        """Return the latest frame as JPEG. Raise DeviceError if the stream has failed or timed out."""
        if fault := self.fault(in_motion=False):
            raise DeviceError(fault)
        return self.convert_to_jpeg(self.latest_frame)

    def convert_to_jpeg(self, frame: np.ndarray) -> bytes:
        """Return the received `frame` as JPEG bytes."""
        return frame.tobytes()

    def unready(self) -> str | None:
        while len(self._arrival_times_s) < _FRAME_RATE_SAMPLE_COUNT:
            self.wait_for_messages()
        interval_s = float(np.median(np.diff(list(self._arrival_times_s))))
        _logger.info("%s: median frame interval %.0f ms", self.name, 1000 * interval_s)
        if interval_s <= 1 / _MIN_FRAME_RATE_HZ:
            return None
        return (
            f"The {self.name} sends {1 / interval_s:.1f} frames a second, and at least {_MIN_FRAME_RATE_HZ:g} are "
            f"needed: a gap of {1000 * HEARTBEAT_TIMEOUT_S:.0f} ms stops the arms. Give it its own USB controller "
            "or a wired network link, or lower its resolution."
        )


class MjpegOptions(Settings):
    """These options configure a tactile sensor in the station file. `url` is the address of its MJPEG stream."""

    url: Annotated[str, Field(pattern="^http://")]


class MjpegTactileSensor(_TactileStream):
    """This driver reads a GelSight that streams MJPEG over HTTP."""

    Options = MjpegOptions
    remedy = "Check that its `url` shows a stream in a browser."

    @property
    def identity(self) -> str:
        return self.options.url

    def receive_frames(self) -> Iterator[np.ndarray]:
        # urllib is not used, because it would follow proxies and redirects away from the station's address.
        url = urlsplit(self.options.url)
        connection = http.client.HTTPConnection(url.netloc, timeout=CONNECT_TIMEOUT_S)
        try:
            connection.request("GET", url._replace(scheme="", netloc="").geturl() or "/")
            if (response := connection.getresponse()).status != http.client.OK:
                raise ConnectionError(f"its server answers {response.status}")
            for jpeg in split_jpeg_frames(iter(partial(response.read1, 1 << 16), b"")):
                yield np.frombuffer(jpeg, np.uint8)
        finally:
            connection.close()


class UsbOptions(Settings):
    """These options configure a USB camera or tactile sensor in the station file."""

    # A path below /dev/v4l/by-id/ stays the same after replugging. A device index may change.
    device: NonNegativeInt | Annotated[str, Field(pattern=r"^(/|[A-Za-z]:\\)")]
    size_px: tuple[Count, Count] | None = None


class _UsbStream(_Stream):
    Options = UsbOptions
    remedy = "Check its cable and `device`, and that no other program uses it."

    @property
    def identity(self) -> str:
        return f"USB camera {self.options.device}"

    def configure_capture(self, capture: cv2.VideoCapture) -> None:
        """Set the properties of the opened `capture`, before its first frame."""
        capture.set(cv2.CAP_PROP_BUFFERSIZE, _USB_BUFFER_COUNT)
        if self.options.size_px:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.options.size_px[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.options.size_px[1])

    def receive_frames(self) -> Iterator[np.ndarray]:
        capture = cv2.VideoCapture(self.options.device)
        try:
            if not capture.isOpened():
                raise ConnectionError("it does not open")
            self.configure_capture(capture)
            last_frame_s = time.monotonic()
            # V4L2 occasionally times out or delivers a truncated JPEG, and continues afterwards.
            while not self.ending and time.monotonic() - last_frame_s < IDLE_HEARTBEAT_TIMEOUT_S:
                frame = capture.read()[1]
                if frame is None:
                    time.sleep(0.01)
                elif frame.ndim == 3 or is_complete_jpeg(frame.tobytes()):
                    last_frame_s = time.monotonic()
                    yield frame if frame.ndim == 3 else frame.ravel()
        finally:
            capture.release()


class UsbTactileSensor(_UsbStream, _TactileStream):
    """This driver reads a GelSight Mini over USB.

    The sensor sends 8-megapixel JPEGs, so only the frames that are read are decoded, at a reduced scale.
    """

    _converted: tuple[np.ndarray | None, bytes] = None, b""

    def configure_capture(self, capture: cv2.VideoCapture) -> None:
        capture.set(cv2.CAP_PROP_FOURCC, _MJPG_FOURCC)
        super().configure_capture(capture)
        is_mjpeg = capture.get(cv2.CAP_PROP_FOURCC) == _MJPG_FOURCC
        # OpenCV's FFmpeg backend returns undecoded frames for FORMAT -1, and its camera backends for CONVERT_RGB 0.
        if is_mjpeg and not capture.set(cv2.CAP_PROP_FORMAT, -1):
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def convert_to_jpeg(self, frame: np.ndarray) -> bytes:
        converted_frame, jpeg = self._converted
        if converted_frame is frame:
            return jpeg
        try:
            bgr = frame if frame.ndim == 3 else decode_reduced_jpeg(frame.tobytes(), _USB_GEL_WIDTH_PX)
        except OSError as error:
            raise DeviceError(f"The {self.name} sent a frame that cannot be decoded. {self.remedy}") from error
        size_px = _USB_GEL_WIDTH_PX, round(_USB_GEL_WIDTH_PX * bgr.shape[0] / bgr.shape[1])
        resized = cv2.resize(bgr, size_px, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", resized, (cv2.IMWRITE_JPEG_QUALITY, 95))[1].tobytes()
        self._converted = frame, jpeg
        return jpeg


class Webcam(_UsbStream):
    """This driver reads a USB colour camera, which reports no depth and no intrinsics."""

    def shot(self, colour: bool) -> Shot:
        """Return a shot with only an RGB image, which was exposed after the call began. `colour` is ignored."""
        time.sleep(MAX_CAMERA_LATENCY_S)
        self.wait_for_messages()
        return Shot(np.ascontiguousarray(self.latest_frame[..., ::-1]), None, None)
