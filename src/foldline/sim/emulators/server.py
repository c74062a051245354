"""This module implements the emulator process, which runs the simulated cell in real time.

The process listens on the device addresses in the station file.
"""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any
from urllib.parse import urlsplit

import cv2
import numpy as np

from foldline.cell import device_ports
from foldline.cell.station_config import DriverConfiguration, Station
from foldline.cloth.handling import sample_flat_vertices
from foldline.cloth.simulation import FRAME_S
from foldline.core.errors import FoldlineError, InputError, SolverError
from foldline.core.gripper import SIDES, Side
from foldline.core.process.clocks import EmulatedClock
from foldline.core.seeds import make_rng
from foldline.garments.garment import Garment
from foldline.sim.emulators import controller as ur
from foldline.sim.emulators.factory_calibration import add_factory_kinematics, serve_primary
from foldline.sim.emulators.gripper import GripperEmulator
from foldline.sim.emulators.variation import make_rehearsal_variation
from foldline.sim.gripper import make_gripper_colliders
from foldline.sim.scene_geometry import WorldSnapshot
from foldline.sim.world import World

_Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
_TICKS_PER_GEL_FRAME = 4
# A busy machine slows the clock, instead of making it jump.
_MAX_BACKLOG_S = 0.016
_MIN_SLEEP_S = 0.0002
_MIN_MOVING_SPEED_RAD_S = 0.01
_THICK_GRASP_M = 0.012
# The combined stiffness of the arm, the fingers and the table.
_CONTACT_STIFFNESS_N_M = 20_000


class CellEmulator:
    """This class simulates `garment` in `station`, with the seed `seed_key`, and emulates the station's devices.

    It publishes the emulated time to `clock`. `Rehearsal.call_method` calls its public methods from the main process.
    """

    def __init__(self, station: Station, garment: Garment, seed_key: tuple[Any, ...], clock: EmulatedClock) -> None:
        station = add_factory_kinematics(station)
        self._station = station
        self._variation = make_rehearsal_variation(station)
        self._world = World(station, garment, make_rng(*seed_key), variation=self._variation)
        self._clock = clock
        self._controllers = {
            side: ur.Controller(arm.ur_model, 2000 + index, self._world.arms[side].joints_rad(), arm.factory_kinematics)
            for index, (side, arm) in enumerate(station.arms.items())
        }
        self._grippers = {side: GripperEmulator(self._world.grippers[side]) for side in SIDES}
        self._home_rad = self._world.take_snapshot().joints_rad
        self._compile_kernels()
        self.reset()

    def reset(self) -> None:
        """Restore the power-on state of all devices, and clear injected faults."""
        for side in SIDES:
            self._controllers[side].reset(self._home_rad[side])
            self._grippers[side].reset(self._world.grippers[side])
        self._table_height_m = 0.0
        self._camera_frozen = False
        self._cloth_time_s = self.get_time_s()
        self._last_moved_s = dict.fromkeys(SIDES, 0.0)

    def get_time_s(self) -> float:
        """Return the emulated time."""
        return self._controllers["left"].time_s

    def replace_garment(self, garment: Garment, seed_key: tuple[Any, ...], flat: bool = False) -> None:
        """Replace the world with one that has `garment` on the table, using the seed `seed_key`.

        The garment is laid flat if `flat` is set, and crumpled otherwise.
        """
        rng = make_rng(*seed_key)
        start_m = sample_flat_vertices(garment, rng) if flat else None
        self._world = World(self._station, garment, rng, start_m, self._variation)
        for side in SIDES:
            self._grippers[side].hand = self._world.grippers[side]

    def get_snapshot(self) -> WorldSnapshot | None:
        """Return a snapshot of the world, or None while the "frozen camera" fault is injected."""
        return None if self._camera_frozen else self._world.take_snapshot()

    def get_grasped_vertices(self) -> list[np.ndarray]:
        """Return an array of the grasped vertex indices for each gripper that holds the garment."""
        return self._world.grasped_vertices

    def set_manual_state(
        self, side: Side, joints_rad: Any = None, gap_m: float | None = None, ball_press: Any = None
    ) -> None:
        """Apply an operator's manual changes to the arm and gripper on `side`.

        `joints_rad` sets the joint angles, unless it is None. `gap_m` overrides the gripper's gap, and `ball_press` is
        the centre and depth, in millimetres, of a ball pressed into the gel. None clears either of those two.
        """
        if joints_rad is not None:
            self._controllers[side].joints_rad = np.array(joints_rad)
        self._grippers[side].gap_m = gap_m
        self._grippers[side].ball_press = ball_press

    def set_guard_open(self, is_open: bool) -> None:
        """Open the cell's guard if `is_open` is set, or close it. An open guard is a safeguard stop of both arms."""
        for arm in self._controllers.values():
            if arm.safety_bits in (ur.NORMAL, ur.SAFEGUARD_STOP):
                arm.set_safety_bits(ur.SAFEGUARD_STOP if is_open else ur.NORMAL)

    def set_table_height(self, height_m: float) -> None:
        """Set the world z at which the fingertips contact the table to `height_m`. The cloth stays at z = 0."""
        self._table_height_m = height_m

    def set_controller_attribute(self, side: Side, name: str, value: Any) -> None:
        """Set the attribute `name` of the `Controller` on `side` to `value`."""
        setattr(self._controllers[side], name, value)

    def inject_fault(self, fault: str, side: Side = "left") -> float:
        """Apply the named `fault` to the devices on `side`, and return the emulated time in seconds."""
        arm = self._controllers[side]
        gripper = self._grippers[side]

        def press_emergency_stop() -> None:
            arm.set_safety_bits(ur.EMERGENCY_STOP)
            gripper.emergency_stop = True

        faults: dict[str, Callable[[], None]] = {
            "protective stop": partial(arm.set_safety_bits, ur.PROTECTIVE_STOP),
            "safeguard stop": partial(arm.set_safety_bits, ur.SAFEGUARD_STOP),
            "emergency stop": press_emergency_stop,
            "reduced mode": partial(arm.set_safety_bits, ur.REDUCED),
            "speed slider": partial(setattr, arm, "speed_slider_fraction", 0.5),
            "speed limit": partial(setattr, arm, "max_joint_speed_rad_s", 0.1),
            "path deviation": partial(setattr, arm, "servo_offset_rad", np.array([0, 0, 0, 0, 0.03, 0])),
            "cut link": arm.unplug_cable,
            "silent controller": partial(setattr, arm, "silent", True),
            "local mode": partial(setattr, arm, "remote_control", False),
            "pendant stop": partial(arm.end_program, "pendant"),
            "pendant pause": arm.pause_program,
            "collision": partial(setattr, arm, "external_force_n", np.array([0, 0, 120.0])),
            "force spike": partial(setattr, arm, "force_spike_n", np.array([0, 0, 120.0])),
            "frozen camera": partial(setattr, self, "_camera_frozen", True),
            "frozen gel": partial(setattr, gripper, "frozen", True),
            "gripper fault": partial(setattr, gripper, "broken", True),
            "thick grasp": partial(setattr, gripper, "thickness_m", _THICK_GRASP_M),
        }
        faults[fault]()
        return self.get_time_s()

    def get_report(self, side: Side) -> dict[str, Any]:
        """Return the ground-truth motion, program status and event counts of the arm and gripper on `side`."""
        arm = self._controllers[side]
        return {
            "joints_rad": arm.joints_rad,
            "speeds_rad_s": arm.speeds_rad_s,
            "base_from_tcp": arm.get_tcp_pose(),
            "runtime_state": arm.runtime_state,
            "upload_count": arm.upload_count,
            "resume_count": arm.resume_count,
            "safeguard_stop_count": arm.safeguard_stop_count,
            "ended_by": arm.ended_by,
            "last_moved_s": self._last_moved_s[side],
            "gripper_command_count": self._grippers[side].command_count,
        }

    def get_servo_targets_rad(self, side: Side) -> np.ndarray:
        """Return the N x 6 most recent servo targets that the arm on `side` has received."""
        return np.reshape(self._controllers[side].targets_rad, (-1, 6))

    def _compile_kernels(self) -> None:
        """Compile the grasp and collider kernels in advance, because compilation exceeds the drivers' timeouts."""
        self._world.grippers["left"].close()
        self._world.grippers["left"].open()
        jaws = self._station.jaws
        self._world.cloth.is_clear_of(make_gripper_colliders(jaws, jaws.opening_m, np.eye(4), np.eye(4)))

    async def run_loop(self, calls: Connection) -> None:
        """Start the servers, and then tick in real time and answer the method calls that arrive on `calls`."""
        self._servers = [await _start_server(*endpoint) for endpoint in self._list_endpoints()]
        calls.send(None)
        next_tick_s = time.monotonic()
        tick_count = 0
        while True:
            while calls.poll():
                method, args, kwargs = calls.recv()
                calls.send(method(self, *args, **kwargs))
            tick_count += 1
            self._run_tick(tick_count)
            self._clock.set_time(self.get_time_s())
            next_tick_s = max(next_tick_s + ur.TICK_S, time.monotonic() - _MAX_BACKLOG_S)
            await asyncio.sleep(max(next_tick_s - time.monotonic(), _MIN_SLEEP_S))

    def _run_tick(self, tick_count: int) -> None:
        for side, arm in self._controllers.items():
            arm.advance_tick()
            # The two tactile sensors render on different ticks, to spread the load.
            is_frame_due = tick_count % _TICKS_PER_GEL_FRAME == 2 * SIDES.index(side)
            self._grippers[side].advance_tick(send_frame=is_frame_due)
            if np.abs(arm.speeds_rad_s).max() > _MIN_MOVING_SPEED_RAD_S:
                self._last_moved_s[side] = arm.time_s
        if self.get_time_s() - self._cloth_time_s >= FRAME_S:
            self._cloth_time_s += FRAME_S
            for side, arm in self._controllers.items():
                self._world.arms[side].set_joints(arm.joints_rad)
                arm.table_force_n = self._compute_table_force_n(side)
            with suppress(SolverError):
                self._world.sleep(FRAME_S)
            del self._world.state_history[:-1]

    def _compute_table_force_n(self, side: Side) -> np.ndarray:
        """Return the table's force on the fingertips of the arm on `side`, in its base frame."""
        arm = self._station.arms[side]
        penetration_m = self._table_height_m - arm.compute_fingertips_m(self._controllers[side].joints_rad)[:, 2].min()
        return _CONTACT_STIFFNESS_N_M * max(penetration_m, 0) * arm.world_from_base[2, :3]

    def _list_endpoints(self) -> list[tuple[_Handler, str | None, int]]:
        endpoints = []
        for role, side, device in self._station.devices.list_devices() if self._station.devices else ():
            if side is not None:
                endpoints += [(handler, device.host, port) for handler, port in self._list_services(role, side, device)]
        return endpoints

    def _list_services(self, role: str, side: Side, device: DriverConfiguration) -> list[tuple[_Handler, int]]:
        arm = self._controllers[side]
        gripper = self._grippers[side]
        options = device.model_extra or {}
        match device.driver:
            case "ur":
                return [
                    (arm.serve_rtde, device_ports.UR_RTDE_PORT),
                    (arm.serve_dashboard, device_ports.UR_DASHBOARD_PORT),
                    (arm.serve_script, device_ports.UR_SCRIPT_PORT),
                    (partial(serve_primary, arm.factory_kinematics), device_ports.UR_PRIMARY_PORT),
                ]
            case "robotiq":
                return [(gripper.serve_robotiq, options.get("port", device_ports.GRIPPER_PORTS["robotiq"]))]
            case "wsg":
                return [(gripper.serve_wsg, options.get("port", device_ports.GRIPPER_PORTS["wsg"]))]
            case "mjpeg":
                return [(gripper.serve_tactile_stream, urlsplit(options["url"]).port or 80)]
        raise InputError(f"The {side} {role}'s driver '{device.driver}' has no emulator. Use a built-in one.")


def serve(
    station: Station, garment: Garment, seed_key: tuple[Any, ...], clock: EmulatedClock, calls: Connection
) -> None:
    """Run a `CellEmulator` that answers method calls on the connection `calls`, until the other end closes.

    It simulates `garment` in `station` with the seed `seed_key`, and publishes its time to `clock`. The first message
    sent is None, or the error that prevented it from starting.
    """
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    cv2.setNumThreads(1)
    try:
        asyncio.run(CellEmulator(station, garment, seed_key, clock).run_loop(calls))
    except FoldlineError as error:
        calls.send(error)
    except EOFError, ConnectionError:
        pass


async def _start_server(handler: _Handler, host: str | None, port: int) -> asyncio.Server:
    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await handler(reader, writer)
        writer.close()

    try:
        return await asyncio.start_server(handle_connection, host, port)
    except OSError as error:
        # The process that uses this address might be a tunnel to a physical robot.
        raise InputError(
            f"The rehearsal cannot listen on {host}:{port}: {error.strerror}. "
            "End the process that uses this address, or choose another."
        ) from error
