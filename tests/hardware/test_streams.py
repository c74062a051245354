"""Test MJPEG parsing, and the GelSight drivers on a loopback HTTP server and a fake V4L2 camera."""

import http.server
import io
import threading
import time
from itertools import count, pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

from foldline.cell.station_config import DriverConfiguration
from foldline.core.seeds import make_rng
from foldline.hardware.driver import DriverContext, make_driver
from foldline.hardware.mjpeg import split_jpeg_frames

PART_HEADER = b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"


def make_jpeg(rng, size_px=(64, 48), **options):
    output = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (*size_px[::-1], 3), np.uint8)).save(output, "JPEG", **options)
    return output.getvalue()


def insert_segment(jpeg, marker, payload):
    return jpeg[:2] + marker + (len(payload) + 2).to_bytes(2) + payload + jpeg[2:]


def add_thumbnail(jpeg, rng):
    return insert_segment(jpeg, b"\xff\xe0", b"JFXX\0\x10" + make_jpeg(rng, (16, 12)))


def split_into_random_chunks(data, rng):
    cuts = np.sort(rng.integers(0, len(data), rng.choice([0, 10, 3000])))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


@pytest.mark.parametrize("seed", range(10))
def test_split_jpeg_frames_returns_exact_frames_for_any_chunking(seed):
    rng = make_rng("mjpeg", seed)
    frames = [
        add_thumbnail(make_jpeg(rng), rng),
        make_jpeg(rng, progressive=True),
        make_jpeg(rng, restart_marker_blocks=1),
        insert_segment(make_jpeg(rng), b"\xff\xfe", b"\xff\xd9\xff\xd8"),
        make_jpeg(rng)[:-2] + b"\xff\xff\xff\xd9",
    ]
    for separator in (PART_HEADER, b""):
        data = b"".join(separator + frame for frame in frames)
        assert list(split_jpeg_frames(split_into_random_chunks(data, rng))) == frames


def test_split_jpeg_frames_drops_truncated_frame_and_never_returns_a_thumbnail():
    rng = make_rng("truncated")
    frames = [add_thumbnail(make_jpeg(rng), rng) for _ in range(30)]
    for length in range(2, len(frames[0]), 37):
        data = PART_HEADER.join([b"", frames[0][:length], *frames[1:]])
        received = list(split_jpeg_frames(split_into_random_chunks(data, rng)))
        assert received[-5:] == frames[-5:]
        assert set(received) <= set(frames)


def test_split_jpeg_frames_rejects_endless_data_without_a_frame():
    with pytest.raises(ConnectionError, match="without a complete JPEG"):
        list(split_jpeg_frames([bytes(3_000_000)] * 3))


def test_mjpeg_gel_reads_frames_with_thumbnails(station):
    rng = make_rng("server")
    frames = [add_thumbnail(make_jpeg(rng), rng) for _ in range(2)]
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"".join(PART_HEADER + frame for frame in frames))
            finished.wait()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        device = DriverConfiguration(driver="mjpeg", url=f"http://127.0.0.1:{server.server_port}/")
        with make_driver("gel", device, "left", DriverContext(station)) as gel:
            frame = gel.read()
            finished.set()
    assert frame in frames


@pytest.fixture(scope="module")
def mini_jpeg():
    """Return an 8-megapixel JPEG with smooth colours and sensor noise."""
    rng = make_rng("mini")
    pixels = cv2.resize(rng.integers(0, 240, (12, 16, 3), np.uint8), (3280, 2464))
    return cv2.imencode(".jpg", pixels + rng.integers(0, 12, pixels.shape, np.uint8))[1].tobytes()


class FakeMini:
    """This fake V4L2 `cv2.VideoCapture` decodes each frame unless CONVERT_RGB is 0, and can simulate failed reads."""

    def __init__(self, jpeg, frame_rate_hz, failure_interval=None):
        self.properties = {
            cv2.CAP_PROP_FOURCC: cv2.VideoWriter_fourcc(*"MJPG"),
            cv2.CAP_PROP_CONVERT_RGB: 1,
            cv2.CAP_PROP_BUFFERSIZE: 4,
        }
        self.get = self.properties.get
        self.decode_count = 0
        self._jpeg = jpeg
        self._interval_s = 1 / frame_rate_hz
        self._failure_interval = failure_interval
        self._frame_indices = count(1)

    def isOpened(self):
        return True

    def release(self):
        pass

    def set(self, key, value):
        if key in self.properties:
            self.properties[key] = value
        return key in self.properties

    def read(self):
        time.sleep(self._interval_s - time.monotonic() % self._interval_s)
        index = next(self._frame_indices)
        data = np.frombuffer(insert_segment(self._jpeg, b"\xff\xfe", index.to_bytes(4)), np.uint8)
        if self._failure_interval and index % self._failure_interval == 0:
            return (False, None) if index % 2 else (True, data[None, : len(data) // 2])
        if self.properties[cv2.CAP_PROP_CONVERT_RGB]:
            self.decode_count += 1
            return True, cv2.imdecode(data, cv2.IMREAD_COLOR) ^ (index % 2)
        return True, data[None]


def make_usb_tactile_sensor(station, monkeypatch, camera):
    monkeypatch.setattr(cv2, "VideoCapture", lambda device: camera)
    return make_driver("gel", DriverConfiguration(driver="usb", device=0), "left", DriverContext(station))


def test_usb_gel_matches_a_full_decode_and_skips_bad_frames(station, monkeypatch, mini_jpeg):
    full_size = cv2.imdecode(np.frombuffer(mini_jpeg, np.uint8), cv2.IMREAD_COLOR)
    expected = cv2.resize(full_size, (320, 240), interpolation=cv2.INTER_AREA)
    camera = FakeMini(mini_jpeg, 25, failure_interval=3)
    with make_usb_tactile_sensor(station, monkeypatch, camera) as gel:
        for _ in range(6):
            gel.wait_for_messages()
            frame = cv2.imdecode(np.frombuffer(gel.read(), np.uint8), cv2.IMREAD_COLOR)
            assert cv2.absdiff(frame, expected).mean() < 2
    assert camera.decode_count == 0
    assert camera.properties[cv2.CAP_PROP_BUFFERSIZE] == 2


@pytest.mark.realtime
def test_usb_gel_at_ten_frames_a_second_does_not_fault_in_motion(station, monkeypatch, mini_jpeg):
    with make_usb_tactile_sensor(station, monkeypatch, FakeMini(mini_jpeg, 10)) as gel:
        assert gel.unready() is None
        for _ in range(100):
            gel.read()
            assert gel.fault(in_motion=True) is None
            time.sleep(0.01)


def test_gel_with_a_low_frame_rate_cannot_be_armed(station, monkeypatch, mini_jpeg):
    with make_usb_tactile_sensor(station, monkeypatch, FakeMini(mini_jpeg, 6)) as gel:
        assert "frames a second, and at least 9 are needed" in gel.unready()
