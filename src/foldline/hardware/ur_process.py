"""Implement the process of one UR arm: a single thread that streams a checked path and kicks the controller's watchdog.

Any fault ends the process, and no motion is retried. The module has few imports, so that the process starts quickly.
"""

import logging
import os
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

import numpy as np

from foldline.hardware.path_follower import DECELERATION_RAD_S2, PathFollower, ServoPath
from foldline.hardware.ur_dashboard import stop_program
from foldline.hardware.ur_state import LINK_LOST, ArmGroup, ArmState, get_not_ready_cause

if TYPE_CHECKING:
    from foldline.cell.devices import Clock

_logger = logging.getLogger(__name__)
_CYCLE_S = 0.008
_LOOKAHEAD_S = 0.03
_GAIN = 500
_WATCHDOG_HZ = 10
_PACKET_TIMEOUT_S = 0.12
_IDLE_PACKET_TIMEOUT_S = 2.0
_POLL_TIMEOUT_S = 0.5
_ARRIVAL_TOLERANCE_RAD = 0.0002
_AT_REST_RAD_S = 0.002
_PLAYING = 2
_PAUSING = 3
_PAUSED = 4
_OUTPUTS = (
    "timestamp actual_q actual_qd actual_TCP_force robot_mode runtime_state safety_status_bits "
    "speed_scaling target_speed_fraction"
)


@dataclass(frozen=True)
class ToolSettings:
    """These settings specify the payload and TCP that are sent to the controller. Positions are in the flange frame."""

    payload_kg: float
    payload_centre_m: list[float]
    fingertips_m: list[float]


@dataclass(frozen=True)
class ProcessSettings:
    """These settings configure an arm process. If `tool` is None, the process is read-only and uploads no program."""

    name: str
    host: str
    tool: ToolSettings | None
    force_filter_length: int
    # This arm's index in `ArmGroup.peak_speeds_rad_s`.
    group_index: int


@dataclass(frozen=True)
class MotionCommand:
    """This command requests a motion along `path`, whose time 0 is `start_s` on the driver context's clock."""

    motion_id: int
    path: ServoPath
    start_s: float


class _ArmFaultError(Exception):
    """The message of this error continues a sentence that begins with the arm's name."""


class _PipeLogHandler(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            self.queue.send(record)  # type: ignore[attr-defined]


def serve(
    settings: ProcessSettings,
    state: ArmState,
    group: ArmGroup,
    clock: Clock,
    commands: Connection,
    faults: Connection,
    log_records: Connection,
) -> None:
    """Control the arm in `settings` until `commands` delivers "end" or closes, or until a fault occurs.

    Measurements are written to the shared memory `state`, with times from `clock`. `group` synchronises braking with
    the other arm. A fault's cause is sent on `faults`, and log records on `log_records`.
    """
    # The main process handles signals to the whole group. ur_rtde prints, and stdout is reserved for JSON.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    os.dup2(2, 1)
    logging.getLogger().addHandler(_PipeLogHandler(log_records))  # type: ignore[arg-type]
    logging.getLogger().setLevel(logging.INFO)
    loop = _ControlLoop(settings, state, group, clock)
    try:
        loop.connect()
        loop.run(commands)
    except Exception as error:
        group.halted = True
        cause = str(error) if isinstance(error, _ArmFaultError) else f"failed: {str(error).strip().rstrip('.')}"
        faults.send(cause)
        _logger.warning("%s %s; joints_rad=%s", settings.name, cause, np.round(state.joints_rad, 4).tolist())
    finally:
        try:
            loop.shut_down()
        finally:
            # ur_rtde's destructors can hang, and its threads would reconnect.
            os._exit(0)


class _ControlLoop:
    def __init__(self, settings: ProcessSettings, state: ArmState, group: ArmGroup, clock: Clock) -> None:
        self._settings = settings
        self._state = state
        self._group = group
        self._clock = clock
        self._control: Any = None
        self._forces_n: deque[list[float]] = deque(maxlen=settings.force_filter_length)
        self._controller_time_s = -np.inf
        self._follower: PathFollower | None = None
        self._command: MotionCommand | None = None
        # The controller's time at the start of the current motion.
        self._start_s = 0.0
        self._max_deviation_rad = 0.0
        self._ending = False

    def connect(self) -> None:
        from rtde_control import RTDEControlInterface
        from rtde_receive import RTDEReceiveInterface

        self._receive = RTDEReceiveInterface(self._settings.host, 1 / _CYCLE_S, _OUTPUTS.split())
        self._read_state()
        if (tool := self._settings.tool) is not None:
            self._control = RTDEControlInterface(self._settings.host, 1 / _CYCLE_S)
            # The controller applies its safety planes and tool speed limit to the TCP.
            accepted = (
                self._control.setPayload(tool.payload_kg, tool.payload_centre_m)
                and self._control.setTcp([*tool.fingertips_m, 0, 0, 0])
                and self._control.setWatchdog(_WATCHDOG_HZ)
            )
            if not accepted:
                raise _ArmFaultError("rejects its payload, TCP or watchdog. Read its pendant's log")
            _logger.info("%s: armed with %s", self._settings.name, tool)

    def run(self, commands: Connection) -> None:
        try:
            self._run_cycles(commands)
        except RuntimeError as error:
            # ur_rtde raises it when a write has failed, and so has its attempt to reconnect.
            _logger.warning("%s: ur_rtde raised: %s", self._settings.name, error)
            raise _ArmFaultError(LINK_LOST) from error

    def _run_cycles(self, commands: Connection) -> None:
        while not self._ending or self._follower is not None:
            cycle_start_s = time.monotonic()
            self._read_state()
            self._state.connected = len(self._forces_n) == self._forces_n.maxlen
            self._read_commands(commands)
            if self._group.halted or self._ending:
                self._start_braking()
            if self._follower is not None and self._command is not None:
                self._send_servo_target(self._follower, self._command.path)
            elif self._control is not None:
                self._control.kickWatchdog()
                if self._command is not None and np.abs(self._receive.getActualQd()).max() < _AT_REST_RAD_S:
                    self._state.finished_motion_id = self._command.motion_id
            time.sleep(max(cycle_start_s + _CYCLE_S - time.monotonic(), 0))

    def shut_down(self) -> None:
        if self._control is None:
            return
        try:
            # After a fault the path may not be followed further. This call blocks, so the watchdog may fire too.
            if self._follower is not None and self._is_link_alive() and self._receive.getRuntimeState() == _PLAYING:
                self._control.servoStop(DECELERATION_RAD_S2)
        finally:
            stop_program(self._settings.host, self._settings.name)

    def _is_link_alive(self) -> bool:
        timeout_s = _IDLE_PACKET_TIMEOUT_S if self._follower is None else _PACKET_TIMEOUT_S
        return self._receive.isConnected() and self._clock.get_time_s() - self._state.last_packet_s <= timeout_s

    def _read_state(self) -> None:
        receive = self._receive
        state = self._state
        if (controller_time_s := receive.getTimestamp()) != self._controller_time_s:
            self._controller_time_s = controller_time_s
            self._forces_n.append(receive.getActualTCPForce()[:3])
            state.joints_rad[:] = receive.getActualQ()
            state.filtered_force_n[:] = np.median(self._forces_n, axis=0).tolist()
            state.last_packet_s = self._clock.get_time_s()
        if not self._is_link_alive():
            raise _ArmFaultError(LINK_LOST)
        # A safety stop also pauses the program. Reading this first keeps a newer packet from hiding that cause.
        runtime_state = receive.getRuntimeState()
        state.safety_bits = receive.getSafetyStatusBits()
        state.robot_mode = receive.getRobotMode()
        state.speed_slider_fraction = receive.getTargetSpeedFraction()
        if self._settings.tool is not None and (cause := get_not_ready_cause(state)):
            raise _ArmFaultError(cause)
        if self._control is not None and runtime_state in (_PAUSING, _PAUSED):
            raise _ArmFaultError("had its program paused by its pendant or another client, so the program was stopped")
        if self._control is not None and runtime_state != _PLAYING:
            raise _ArmFaultError("has stopped its program: by its pendant, another client or its watchdog")

    def _read_commands(self, commands: Connection) -> None:
        while not self._ending and commands.poll():
            try:
                command = commands.recv()
            except EOFError:
                message = f"foldline: the main process has died, so the arm at {self._settings.host} was stopped."
                with suppress(OSError):
                    print(message, file=sys.stderr, flush=True)
                command = "end"
            if command == "end":
                self._ending = True
            elif command == "stop":
                self._start_braking()
            else:
                self._start_motion(command)

    def _start_motion(self, command: MotionCommand) -> None:
        if self._follower is not None:
            raise _ArmFaultError("was given a path before the previous one had ended")
        self._command = command
        if self._group.halted:
            return
        if not np.abs(command.path.joints_rad[0] - self._state.joints_rad).max() <= command.path.tolerances_rad[0]:
            raise _ArmFaultError("is not where its path starts. Something else has moved it")
        self._follower = PathFollower(command.path)
        # A late start counts as lag, so that both arms share one time base.
        self._start_s = self._controller_time_s - max(self._state.last_packet_s - command.start_s, 0)
        self._max_deviation_rad = 0.0
        _logger.info(
            "%s: motion %d starts, duration_s=%.2f, goal_rad=%s",
            self._settings.name,
            command.motion_id,
            command.path.times_s[-1],
            command.path.joints_rad[-1].round(4).tolist(),
        )

    def _start_braking(self) -> None:
        """Brake with the ramp of the faster arm, so that both stay synchronised on their checked paths."""
        if self._follower is not None and not self._follower.is_braking:
            self._follower.start_braking(max(self._group.peak_speeds_rad_s))
            _logger.info("%s: braking at path time %.3f s", self._settings.name, self._follower.elapsed_s)

    def _send_servo_target(self, follower: PathFollower, path: ServoPath) -> None:
        if not follower.is_braking and self._clock.get_time_s() - self._state.last_poll_s > _POLL_TIMEOUT_S:
            raise _ArmFaultError("was stopped, because the main process no longer monitored the cell")
        # The time comes from the controller's clock, so the target does not advance if that clock stalls.
        follower.elapsed_s = self._controller_time_s - self._start_s
        if not follower.is_braking:
            self._group.peak_speeds_rad_s[self._settings.group_index] = follower.get_peak_speed_rad_s()
        joints_rad = np.array(self._state.joints_rad)
        target_rad = follower.get_target_rad()
        self._check_tracking(follower, path, joints_rad)
        arrived = np.abs(joints_rad - target_rad).max() < _ARRIVAL_TOLERANCE_RAD
        if follower.get_settling_time_s() > (0 if arrived else 2 * path.max_lag_s):
            self._finish_motion()
        elif not self._control.servoJ(target_rad.tolist(), 0, 0, _CYCLE_S, _LOOKAHEAD_S, _GAIN):
            self._clock.sleep(3 * _CYCLE_S)
            self._read_state()
            raise _ArmFaultError("rejects its servo target. Read its pendant's log")

    def _check_tracking(self, follower: PathFollower, path: ServoPath, joints_rad: np.ndarray) -> None:
        deviation_rad, tolerance_rad = follower.measure_deviation(joints_rad)
        self._max_deviation_rad = max(self._max_deviation_rad, deviation_rad)
        if deviation_rad <= tolerance_rad:
            return
        cause = (
            f"does not track its path: a joint is {deviation_rad:.4f} rad from it after {path.max_lag_s:g} s of lag, "
            f"and the tolerance there is {tolerance_rad:.4f} rad"
        )
        if (speed_scaling := self._receive.getSpeedScaling()) < 1:
            raise _ArmFaultError(
                f"{cause}. Its controller's safety limits scale its speed to {speed_scaling:.0%}. "
                "Lower the speeds under `limits` in the station file"
            )
        raise _ArmFaultError(f"{cause}. Check `payload_kg`, the network and this computer's load")

    def _finish_motion(self) -> None:
        # servoStop does not kick the watchdog while it blocks, so it is called only with the arm already at rest.
        self._control.servoStop(DECELERATION_RAD_S2)
        self._follower = None
        self._group.peak_speeds_rad_s[self._settings.group_index] = 0
        _logger.info("%s: motion ended, max_deviation_rad=%.5f", self._settings.name, self._max_deviation_rad)
