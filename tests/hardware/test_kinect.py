"""Test the Kinect driver on the unmodified pyk4a, which is compiled against the stub SDK in k4a_stub/."""

import ctypes
import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from foldline.bringup.emulated_cell import Rehearsal
from foldline.bringup.hardware_cell import open_cell
from foldline.cell.station_config import DriverConfiguration, load_station
from foldline.cell.tool_poses import get_home_pose, make_tool_pose
from foldline.core.errors import DeviceError
from foldline.core.gripper import SIDES
from foldline.hardware.driver import DriverContext, make_driver
from tests.helpers import ROOT

pytestmark = pytest.mark.realtime
PYK4A_REQUIREMENT = "pyk4a==1.5.0"
STUB_DIRECTORY = Path(__file__).with_name("k4a_stub")


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pyk4a")
    compile_command = ["c++", "-std=c++17", "-O1", "-shared", "-fPIC", f"-I{STUB_DIRECTORY}"]
    subprocess.run([*compile_command, STUB_DIRECTORY / "k4a.cpp", "-o", directory / "libk4a.so"], check=True)
    (directory / "libk4arecord.so").symlink_to("libk4a.so")
    flags = {"CPPFLAGS": f"-I{STUB_DIRECTORY} -O0 -g0", "LDFLAGS": f"-L{directory} -Wl,-rpath,{directory}"}
    # Without --no-cache-dir, pip would offer this stub build to a later real installation.
    options = ["--no-cache-dir", "--no-deps", "--no-build-isolation", "--no-binary", "pyk4a", "--target", directory]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, PYK4A_REQUIREMENT], env=os.environ | flags, check=True
    )
    return directory


@pytest.fixture(scope="module")
def pyk4a(build_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(build_directory)
        yield import_module("pyk4a")
    for name in [name for name in sys.modules if name.startswith(("pyk4a", "k4a_module"))]:
        del sys.modules[name]


@pytest.fixture
def stub(build_directory, pyk4a):
    """Yield the stub's variables by name, and restore them after the test."""
    library = ctypes.CDLL(build_directory / "libk4a.so")
    names = "transfer_latency_ms", "processing_latency_ms", "is_frozen", "open_device_count"
    variables = {name: ctypes.c_int.in_dll(library, f"stub_{name}") for name in names}
    initial_values = {name: variables[name].value for name in names[:-1]}
    yield variables
    for name, value in initial_values.items():
        variables[name].value = value


def make_kinect(station, **options):
    return make_driver("camera", DriverConfiguration(driver="kinect", **options), None, DriverContext(station))


def test_shot_has_rgb_registered_depth_and_intrinsics(station, stub):
    with make_kinect(station) as kinect:
        shot = kinect.shot(colour=True)
        assert kinect.identity == "Kinect rehearsal"
    assert shot.colour.shape == (1080, 1920, 3)
    assert shot.colour[0, 0].tolist() == [30, 20, 10]
    assert shot.depth_m.shape == (1080, 1920)
    assert shot.lens.intrinsics.tolist() == [[918, 0, 959.5], [0, 918, 539.5], [0, 0, 1]]
    assert stub["open_device_count"].value == 0


@pytest.mark.parametrize(("transfer_ms", "processing_ms"), [(68, 0), (200, 0), (30, 170), (100, 400)])
def test_shot_is_exposed_after_the_call(station, stub, transfer_ms, processing_ms):
    stub["transfer_latency_ms"].value = transfer_ms
    stub["processing_latency_ms"].value = processing_ms
    with make_kinect(station) as kinect:
        for _ in range(3):
            call_ms = int(1000 * time.monotonic())
            exposure_ms = round(1000 * float(kinect.shot(colour=False).depth_m[0, 0]))
            assert (exposure_ms - call_ms) % 2**16 < 1000


def test_other_threads_run_while_pyk4a_waits_for_a_capture(station, stub):
    """With the GIL held, this thread would stall for the capture timeout of 5 s."""
    with make_kinect(station):
        start_s = time.monotonic()
        stub["is_frozen"].value = 1
        for _ in range(30):
            time.sleep(0.01)
        elapsed_s = time.monotonic() - start_s
        stub["is_frozen"].value = 0
    assert elapsed_s < 4


def test_frozen_or_missing_kinect_is_reported(station, stub):
    with make_kinect(station) as kinect:
        stub["is_frozen"].value = 1
        with pytest.raises(DeviceError, match="camera has frozen"):
            kinect.shot(colour=False)
        stub["is_frozen"].value = 0
    with pytest.raises(DeviceError, match=r"camera failed.*USB 3"), make_kinect(station, index=1):
        pass


def test_pyk4a_runs_concurrently_with_other_drivers(pyk4a, stub, shirt):
    station = load_station(ROOT / "robot_jobs/stations/rehearsal.yaml")
    with (
        Rehearsal(station, shirt) as rehearsal,
        open_cell(station, True, {"pyk4a": pyk4a}, clock=rehearsal.clock) as cell,
    ):
        targets = {
            side: make_tool_pose(side, get_home_pose(cell.station, side)[:3, 3] + (0, -0.3, 0.25)) for side in SIDES
        }
        cell.start_motion({side: [get_home_pose(cell.station, side), targets[side]] for side in SIDES})
        for side in SIDES:
            cell.start_closing(side)
        frame_count = 0
        while cell.is_moving():
            cell.camera.capture(colour=True)
            cell.check_faults()
            frame_count += 1
        cell.wait_for_motion()
        assert frame_count >= 2
        for side in SIDES:
            assert np.linalg.norm(cell.get_tool_pose(side)[:3, 3] - targets[side][:3, 3]) < 0.002
