"""Test the Robotiq and WSG-50 drivers against their emulators, on a loopback port."""

import asyncio
import logging
import socket
import threading
import time
from contextlib import contextmanager

import pytest

from foldline.cell.station_config import DriverConfiguration
from foldline.core.errors import DeviceError
from foldline.hardware.driver import DriverContext, make_driver
from foldline.sim.emulators.gripper import GripperEmulator

BOTH_DRIVERS = pytest.mark.parametrize("driver_name", ["robotiq", "wsg"])
# The closed position and the positions per metre, as `calibrate gripper` finds them.
CALIBRATIONS = {"robotiq": (230, -227 / 0.085), "wsg": (8, 1000)}
OPENING_MM = 50


class FakeGripper:
    """This fake gripper mechanism has no cloth, and moves by 1 mm per step."""

    gap_mm = target_mm = min_gap_mm = OPENING_MM
    gap_m = property(lambda self: self.gap_mm / 1000)
    is_closed = property(lambda self: self.gap_mm == 0)

    def open(self):
        self.target_mm = OPENING_MM

    def close(self):
        self.target_mm = 0

    def stop(self):
        self.target_mm = self.gap_mm

    def moving(self):
        return self.gap_mm != self.target_mm

    def advance_step(self):
        if self.moving():
            self.gap_mm += 1 if self.target_mm > self.gap_mm else -1
        self.min_gap_mm = min(self.min_gap_mm, self.gap_mm)


@pytest.fixture
def emulator():
    return GripperEmulator(FakeGripper())


@pytest.fixture
def port(emulator, driver_name):
    listener = socket.create_server(("127.0.0.1", 0))
    finished = threading.Event()

    async def serve_client(reader, writer):
        try:
            await {"robotiq": emulator.serve_robotiq, "wsg": emulator.serve_wsg}[driver_name](reader, writer)
        finally:
            writer.close()

    async def run_emulator():
        server = await asyncio.start_server(serve_client, sock=listener)
        while not finished.is_set():
            emulator.hand.advance_step()
            emulator.advance_tick(send_frame=False)
            await asyncio.sleep(0.004)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(run_emulator(),))
    thread.start()
    yield listener.getsockname()[1]
    finished.set()
    thread.join()


@pytest.fixture
def connect(station, driver_name, port):
    @contextmanager
    def connect_gripper(armed=True):
        device = DriverConfiguration(driver=driver_name, host="127.0.0.1", port=port)
        with make_driver("gripper", device, "left", DriverContext(station, armed)) as gripper:
            gripper.shut_position, positions_per_m = CALIBRATIONS[driver_name]
            gripper.open_position = gripper.shut_position + positions_per_m * OPENING_MM / 1000
            yield gripper

    return connect_gripper


def wait_until(condition):
    deadline_s = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.002)


def run_command(gripper, command):
    getattr(gripper, command)()
    wait_until(lambda: not gripper.moving())
    assert gripper.fault(in_motion=False) is None


@BOTH_DRIVERS
def test_unarmed_connection_moves_nothing(connect, emulator):
    with connect(armed=False) as gripper:
        assert gripper.unready() is None
        with pytest.raises(DeviceError, match="not armed"):
            gripper.close()
    assert emulator.command_count == 0


@BOTH_DRIVERS
def test_rearming_moves_nothing_and_can_release_the_earlier_grasp(connect, emulator):
    with connect() as gripper:
        run_command(gripper, "close")
    command_count = emulator.command_count
    with connect(armed=False):
        pass
    with connect() as gripper:
        assert emulator.command_count == command_count
        run_command(gripper, "open")
    assert emulator.initialization_count == 1
    assert emulator.hand.gap_mm == OPENING_MM


@BOTH_DRIVERS
@pytest.mark.parametrize("thickness_mm", [0, 3, 12, 40])
def test_grasp_holds_fabric_of_any_thickness(connect, emulator, driver_name, thickness_mm):
    with connect() as gripper:
        emulator.thickness_m = thickness_mm / 1000
        run_command(gripper, "close")
        closed_position, positions_per_m = CALIBRATIONS[driver_name]
        assert 1000 * (gripper.position - closed_position) / positions_per_m == pytest.approx(thickness_mm, abs=0.3)
        if driver_name == "wsg":
            assert emulator.wsg.grip_state == 4
        run_command(gripper, "close")
        assert emulator.hand.is_closed
        run_command(gripper, "open")
        assert emulator.hand.gap_mm == OPENING_MM


@BOTH_DRIVERS
@pytest.mark.parametrize(("command", "min_gap_mm", "max_gap_mm"), [("open", 50, 50), ("close", 0, 0), ("stop", 1, 49)])
def test_command_interrupts_closing(connect, emulator, command, min_gap_mm, max_gap_mm):
    with connect() as gripper:
        gripper.close()
        wait_until(emulator.hand.moving)
        wait_until(lambda: emulator.hand.gap_mm < OPENING_MM)
        run_command(gripper, command)
        assert not emulator.hand.moving()
        assert min_gap_mm <= emulator.hand.gap_mm <= max_gap_mm


@BOTH_DRIVERS
@pytest.mark.parametrize("armed", [False, True])
def test_hardware_fault_is_reported_on_connection(connect, emulator, armed):
    emulator.broken = True
    with pytest.raises(DeviceError, match=r"left gripper reports (a )?fault"), connect(armed):
        pass
    assert emulator.command_count == 0


@BOTH_DRIVERS
def test_log_has_connection_and_commands_but_no_polling(connect, caplog):
    caplog.set_level(logging.DEBUG, "foldline.hardware")
    with connect() as gripper:
        run_command(gripper, "close")
    assert "left gripper: connected" in caplog.text
    assert "left gripper: close finished" in caplog.text
    assert len(caplog.records) < 15


@pytest.mark.parametrize("driver_name", ["wsg"])
def test_wsg_homes_outward(connect, emulator):
    with connect() as gripper:
        assert gripper.position == 8 + OPENING_MM
    assert emulator.hand.min_gap_mm == OPENING_MM


@pytest.mark.parametrize("driver_name", ["wsg"])
@pytest.mark.parametrize("cause", ["lost connection", "blocked grip"])
def test_arming_recovers_wsg_from_error_state(connect, emulator, port, cause):
    with connect():
        pass
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile() as replies:
        if cause == "blocked grip":
            emulator.thickness_m = 0.012
            client.sendall(b"GRIP(20,7,80)\n")
            assert [replies.readline(), replies.readline()] == ["ACK GRIP\n", "ERR GRIP 29\n"]
            client.sendall(b"BYE()\n")
            replies.readline()
    wait_until(lambda: emulator.wsg.grip_state == 7)
    with connect(armed=False) as gripper:
        assert gripper.fault(in_motion=False) is None
    with connect() as gripper:
        run_command(gripper, "close")
    assert emulator.wsg.grip_state == 4


@pytest.mark.parametrize("driver_name", ["wsg"])
def test_wsg_opens_after_losing_the_part(connect, emulator):
    with connect() as gripper:
        run_command(gripper, "close")
        emulator.wsg.grip_state = 3
        run_command(gripper, "open")
    assert emulator.hand.gap_mm == OPENING_MM


@pytest.mark.parametrize("driver_name", ["robotiq"])
def test_robotiq_reports_emergency_stop_and_reactivates_without_closing(connect, emulator):
    with connect() as gripper:
        run_command(gripper, "close")
        emulator.emergency_stop = True
        wait_until(lambda: gripper.fault(in_motion=False))
        assert "emergency stop" in gripper.fault(in_motion=False)
    with pytest.raises(DeviceError, match="emergency stop"), connect(armed=False):
        pass
    emulator.emergency_stop = False
    with connect(armed=False):
        assert emulator.initialization_count == 1
    with connect():
        assert emulator.initialization_count == 2
        assert emulator.hand.target_mm == OPENING_MM
