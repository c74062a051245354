"""Drive a UR5 or UR5e. ur_rtde can hang, crash, or reconnect automatically, so it runs in a process of its own."""

import logging
import re
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from foldline.cell.arm_mount import Point
from foldline.cell.devices import FORCE_FILTER_LENGTHS
from foldline.core.config import Settings
from foldline.core.errors import DeviceError, UnsafeMotionError
from foldline.core.extras import require_extra
from foldline.core.gripper import SIDES, Side
from foldline.core.process.context import get_process_context
from foldline.hardware import ur_dashboard, ur_process
from foldline.hardware.driver import CONNECT_TIMEOUT_S, Driver, get_heartbeat_timeout_s
from foldline.hardware.path_follower import ServoPath
from foldline.hardware.ur_primary import read_factory_kinematics
from foldline.hardware.ur_state import LINK_LOST, ArmState, get_not_ready_cause
from foldline.kinematics.paths import Trajectory
from foldline.kinematics.ur import Model

_logger = logging.getLogger(__name__)
_MODELS_BY_MAJOR_VERSION = {"3": "ur5", "5": "ur5e"}
_LOCAL_MODE = "is in local mode. Switch its pendant to Remote Control"
_START_TIMEOUT_S = 30.0
_EXIT_TIMEOUT_S = 3.0


class UrOptions(Settings):
    """These options configure a UR arm in the station file."""

    host: str
    # The total mass on the flange, and its centre in the flange frame.
    payload_kg: Annotated[float, Field(gt=0, le=5)]
    payload_centre_m: Point


class UrArm(Driver):
    """This driver controls a UR5 or UR5e through a child process, with which it shares an `ArmState`."""

    Options = UrOptions
    options: UrOptions
    side: Side

    def __enter__(self) -> Self:
        require_extra("robot")
        self._identify_controller()
        self.factory_kinematics = read_factory_kinematics(self.options.host, self._model, self.name)
        if self.context.armed and self._in_local_mode:
            raise DeviceError(f"The {self.name} {_LOCAL_MODE}.")
        self._lock = threading.Lock()
        self._failure = ""
        self._motion_id = 0
        self._start_process()
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        try:
            while not self._state.connected:
                if failure := self._get_failure_message():
                    raise DeviceError(f"The {self.name} {failure}.")
                if time.monotonic() > deadline_s:
                    raise DeviceError(f"The {self.name} did not connect in {_START_TIMEOUT_S:g} s. Check its pendant.")
                time.sleep(0.01)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._send_command("end")
        self._process.join(_EXIT_TIMEOUT_S)
        exited_normally = self._process.exitcode == 0
        self._process.kill()
        if self.context.armed and not exited_normally:
            ur_dashboard.stop_program(self.options.host, self.name)
        self._commands.close()
        self._log_thread.join(_EXIT_TIMEOUT_S)
        _logger.info("%s: disconnected", self.name)

    @property
    def identity(self) -> str:
        return self._identity

    def joints_rad(self) -> np.ndarray:
        """Return the latest sample of the six joint angles."""
        return np.array(self._state.joints_rad)

    def force_n(self) -> np.ndarray:
        """Return the median-filtered external force on the tool."""
        return np.array(self._state.filtered_force_n)

    def follow(self, trajectory: Trajectory) -> None:
        """Start following `trajectory`, which the safety layer must have checked."""
        if not self.context.armed:
            raise DeviceError(f"The {self.name} is not armed, so it does not move.")
        if len(trajectory.tolerances_rad) != len(trajectory.times_s):
            raise UnsafeMotionError(f"The {self.name}'s trajectory has no `tolerances_rad` from the safety layer.")
        path = ServoPath(trajectory.times_s, trajectory.joints_rad, trajectory.tolerances_rad, trajectory.max_lag_s)
        self._motion_id += 1
        self._send_command(ur_process.MotionCommand(self._motion_id, path, self.context.clock.get_time_s()))

    def moving(self) -> bool:
        """Return whether the latest motion is unfinished."""
        return self._state.finished_motion_id != self._motion_id and not self._failure

    def stop(self) -> None:
        """Start braking along the current path."""
        self._send_command("stop")

    def fault(self, in_motion: bool) -> str | None:
        now_s = self.context.clock.get_time_s()
        self._state.last_poll_s = now_s
        failure = self._get_failure_message()
        if not failure and now_s - self._state.last_packet_s > get_heartbeat_timeout_s(in_motion):
            failure = LINK_LOST
        if not failure:
            return None
        self.context.arm_group.halted = True
        return f"The {self.name} {failure}."

    def unready(self) -> str | None:
        cause = get_not_ready_cause(self._state) or (_LOCAL_MODE if self._in_local_mode else None)
        return f"The {self.name} {cause}." if cause else None

    @property
    def _model(self) -> Model:
        """Return the station's model of this arm. Raise InputError if it is not one that this driver supports."""
        return self.context.station.arms[self.side].ur_model

    def _start_process(self) -> None:
        processes = get_process_context()
        self._state = processes.RawValue(ArmState)
        command_reader, self._commands = processes.Pipe(duplex=False)
        self._faults, fault_writer = processes.Pipe(duplex=False)
        log_reader, log_writer = processes.Pipe(duplex=False)
        child_connections = (command_reader, fault_writer, log_writer)
        settings = ur_process.ProcessSettings(
            name=self.name,
            host=self.options.host,
            tool=self._get_tool_settings() if self.context.armed else None,
            force_filter_length=FORCE_FILTER_LENGTHS[self._model],
            group_index=SIDES.index(self.side),
        )
        arguments = (settings, self._state, self.context.arm_group, self.context.clock, *child_connections)
        self._process = processes.Process(target=ur_process.serve, args=arguments, name=self.name, daemon=True)
        self._process.start()
        for connection in child_connections:
            connection.close()
        self._log_thread = threading.Thread(target=_forward_log_records, args=(log_reader,), daemon=True)
        self._log_thread.start()

    def _get_tool_settings(self) -> ur_process.ToolSettings:
        station = self.context.station
        fingertips_m = station.arms[self.side].flange_from_tool[:3] @ (0, 0, station.jaws.fingertip_offset_m, 1)
        return ur_process.ToolSettings(
            self.options.payload_kg, list(self.options.payload_centre_m), fingertips_m.round(6).tolist()
        )

    def _get_failure_message(self) -> str:
        with self._lock:
            if not self._failure and self._faults.poll():
                try:
                    self._failure = self._faults.recv()
                except EOFError, OSError:
                    self._failure = "has lost its driver's process. Check its network cable"
        return self._failure

    def _send_command(self, command: ur_process.MotionCommand | str) -> None:
        # If the process has ended, `fault` reports the cause.
        with self._lock, suppress(OSError):
            self._commands.send(command)

    def _identify_controller(self) -> None:
        """Read the controller's identity and control mode, and raise DeviceError if its model is not the station's.

        The dashboard queries are read-only. They replace ur_rtde's, which have no timeout.
        """
        host = self.options.host
        expected_model = self._model
        requests = ("PolyscopeVersion", "get robot model", "get serial number", "is in remote control")
        try:
            version, robot_model, serial_number, remote_control = ur_dashboard.send_requests(
                host, requests, CONNECT_TIMEOUT_S
            )
        except OSError as error:
            raise DeviceError(
                f"The {self.name} does not answer at {host}: {error}. Check its power, its cable and `host`."
            ) from error
        _logger.info(
            "%s: %s is model '%s', serial number '%s', '%s'", self.name, host, robot_model, serial_number, version
        )
        major_version = version.partition(".")[0].rpartition(" ")[2]
        if _MODELS_BY_MAJOR_VERSION.get(major_version) != expected_model:
            raise DeviceError(
                f"The {self.name} runs '{version}', but the station's model is {expected_model}. "
                "A ur5 runs PolyScope 3 and a ur5e runs 5. Correct `model` or `host`."
            )
        if not re.fullmatch(r"UR\d+\w*", robot_model):
            raise DeviceError(
                f"The {self.name} runs '{version}', which does not report the robot's model. "
                "Update PolyScope to at least 3.12 or 5.6."
            )
        if robot_model not in ("UR5", "UR5e"):
            raise DeviceError(
                f"The {self.name} at {host} is a {robot_model}, but the station's model is {expected_model}. "
                "Only the UR5 and UR5e are supported. Correct `host`."
            )
        self._in_local_mode = remote_control == "false"
        self._identity = f"UR {serial_number if serial_number.isdigit() else host}"


def _forward_log_records(connection: Connection) -> None:
    """Pass the log records that an arm process sends on `connection` to this process's loggers, until it closes."""
    with connection, suppress(EOFError, OSError):
        while True:
            record = connection.recv()
            logger = logging.getLogger(record.name)
            if logger.isEnabledFor(record.levelno):
                logger.handle(record)
