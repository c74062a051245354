"""Test creation of drivers from a station file's device entries."""

import cv2
import numpy as np
import pytest

from foldline.cell.station_config import DriverConfiguration
from foldline.core.errors import DeviceError, InputError
from foldline.hardware.driver import DriverContext, make_driver
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("role", "options", "message"),
    [
        ("gripper", {"driver": "robotic"}, "nearest is 'robotiq'"),
        ("gripper", {"driver": "wsg", "hots": "127.0.0.2"}, "left gripper: unknown key 'hots'.*'host'"),
        ("arm", {"driver": "ur", "payload_kg": 1.0, "payload_centre_m": (0, 0, 0)}, "'host' is missing"),
        ("gel", {"driver": "usb", "device": "rtsp://127.0.0.1/"}, "device"),
    ],
)
def test_make_driver_rejects_invalid_options(station, role, options, message):
    with pytest.raises(InputError, match=message):
        make_driver(role, DriverConfiguration(**options), "left", DriverContext(station))


def test_make_driver_loads_documented_example_from_entry_point(station, tmp_path, monkeypatch):
    example = (ROOT / "docs/devices.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "folder_gel.py").write_text(example)
    metadata_directory = tmp_path / "folder_gel-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: folder-gel\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[foldline.gels]\nfile = folder_gel:FileGel\n")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "gel.jpg").write_bytes(b"a frame")
    with make_driver(
        "gel", DriverConfiguration(driver="file", path=tmp_path / "gel.jpg"), "left", DriverContext(station)
    ) as gel:
        assert gel.read() == b"a frame"
        assert gel.fault(in_motion=False) is None


def test_usb_gel_returns_rgb_and_reports_end_of_stream(station, tmp_path):
    # OpenCV opens a video file through the same interface as a camera.
    video_path = str(tmp_path / "usb.avi")
    writer = cv2.VideoWriter(video_path, cv2.VideoWriter_fourcc(*"MJPG"), 25, (640, 480))
    for red_level in (200, 210):
        writer.write(np.full((480, 640, 3), (0, 0, red_level), np.uint8))
    writer.release()
    with make_driver(
        "gel", DriverConfiguration(driver="usb", device=video_path), "left", DriverContext(station)
    ) as gel:
        frame = cv2.imdecode(np.frombuffer(gel.read(), np.uint8), cv2.IMREAD_COLOR_RGB)
        assert frame.shape == (240, 320, 3)
        assert frame[..., 0].min() > 190
        assert frame[..., 2].max() < 10
        with pytest.raises(DeviceError, match="left gel"):
            gel.wait_for_messages(3)


def test_webcam_reports_missing_device(station, tmp_path):
    webcam = make_driver(
        "camera", DriverConfiguration(driver="webcam", device=str(tmp_path / "none")), None, DriverContext(station)
    )
    with pytest.raises(DeviceError, match="camera failed: it does not open"), webcam:
        pass
