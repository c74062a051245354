"""Drive a Weiss WSG-50 through its text protocol (GCL)."""

import json
import logging
import time
from enum import IntEnum
from typing import Annotated

from pydantic import Field

from foldline.cell import device_ports
from foldline.cell.station_config import Port
from foldline.core.config import Settings
from foldline.core.errors import DeviceError
from foldline.hardware.gripper import SocketGripper

_logger = logging.getLogger(__name__)
_NO_PART_CODE = 18
_ABORTED_CODE = 19
_ERROR_CAUSES = {
    3: "it is not homed",
    4: "another command is running",
    14: "an unknown command",
    16: "access is denied",
    29: "its fingers are blocked",
}
# Indices into SYSFLAGS.
_REFERENCED_FLAG = 0
_HARDWARE_FAULT_FLAGS = {14: "it is too hot", 15: "its supply voltage is out of range"}
# GRIP moves outward if the part width is above the present position, so the width is set this far below it.
_PART_WIDTH_MARGIN_MM = 1.0
_ABORT_TIMEOUT_S = 0.5


class _GripState(IntEnum):
    IDLE = 0
    GRIPPING = 1
    NO_PART = 2
    PART_LOST = 3
    HOLDING = 4
    RELEASING = 5
    POSITIONING = 6
    ERROR = 7


class WsgOptions(Settings):
    """These options configure a WSG-50 in the station file."""

    host: str
    port: Port = device_ports.GRIPPER_PORTS["wsg"]
    speed_mm_s: Annotated[float, Field(ge=5, le=400)] = 80.0
    force_n: Annotated[float, Field(ge=5, le=80)] = 20.0


class Wsg(SocketGripper):
    """This driver controls a WSG-50. Positions are distances between the base jaws in millimetres."""

    Options = WsgOptions
    remedy = "Check its power and cable, and that its web page has the text interface switched on."
    _grip_state = _GripState.IDLE
    # The GCL command whose FIN or ERR is outstanding, and the "open" or "close" that starts after it.
    _running_command = ""
    _queued_motion = ""
    _abort_deadline_s: float | None = None

    def initialize_gripper(self) -> None:
        self._send_command("FSACK()")
        is_referenced = self._read_system_flags()[_REFERENCED_FLAG]
        self._read_state()
        if is_referenced and self._grip_state != _GripState.ERROR:
            return
        # The configured homing direction may be inward, which presses the gels together and shifts the origin.
        self._running_command = "HOME"
        self._send_command("HOME(1)")
        self.wait_for_initialization(self._is_homing_finished, "finish homing")

    def start_motion(self, motion: str) -> None:
        self._queued_motion = "" if motion == "stop" else motion
        if self._running_command:
            self._send_command("STOP()")
            self._abort_deadline_s = time.monotonic() + _ABORT_TIMEOUT_S

    def poll_state(self) -> bool:
        # The state must be read after the end of the previous command, which can arrive between the queries.
        was_idle = not self._running_command
        self._read_state()
        if self._grip_state == _GripState.ERROR:
            self._read_system_flags()
            # An unarmed connection accepts an error from an earlier session, because arming acknowledges it.
            if self.context.armed:
                raise DeviceError(f"The {self.name} reports a fault. Read the log on its web page.")
        if self._abort_deadline_s is not None and time.monotonic() > self._abort_deadline_s:
            self._finish_command()
        if was_idle and self._queued_motion:
            self._start_queued_motion()
            return False
        return was_idle

    def announce_disconnect(self) -> None:
        # Without BYE, the gripper latches a fast stop.
        self.send_line("BYE()")
        while self.read_reply() != "ACK BYE":
            pass

    def _is_homing_finished(self) -> bool:
        self._read_state()
        return not self._running_command

    def _start_queued_motion(self) -> None:
        motion = self._queued_motion
        self._queued_motion = ""
        speed_mm_s = self.options.speed_mm_s
        if motion == "close" and self._grip_state == _GripState.HOLDING:
            return
        if motion == "close":
            self._start_grip()
        elif self._grip_state in (_GripState.HOLDING, _GripState.PART_LOST):
            self._start_command("RELEASE", max(self.open_position - self.position, 0), speed_mm_s)
        else:
            self._start_command("MOVE", self.open_position, speed_mm_s)

    def _start_grip(self) -> None:
        if self._grip_state != _GripState.IDLE:
            # STOP ends the previous grip cycle without opening the jaws.
            self._send_command("STOP()")
        part_width_mm = max(min(self.shut_position, self.position) - _PART_WIDTH_MARGIN_MM, 0)
        # Contact with fabric can occur at any opening (PWT), and the fabric can compress fully under load (CLT).
        travel_mm = max(self.open_position, self.position) - part_width_mm
        for setting in ("PWT", "CLT"):
            self._send_command(f"{setting}={travel_mm:.1f}")
        self._start_command("GRIP", self.options.force_n, part_width_mm, self.options.speed_mm_s)

    def _start_command(self, name: str, *values: float) -> None:
        self._running_command = name
        self._send_command(f"{name}({','.join(f'{value:.1f}' for value in values)})")

    def _send_command(self, line: str) -> None:
        _logger.info("%s: sent %s", self.name, line)
        self.send_line(line)

    def _finish_command(self) -> None:
        self._running_command = ""
        self._abort_deadline_s = None

    def _read_state(self) -> None:
        self.position = float(self._query_value("POS"))
        self._grip_state = _GripState(int(self._query_value("GRIPSTATE")))

    def _read_system_flags(self) -> list[int]:
        """Return the system flags. Raise DeviceError if one reports a fault that FSACK cannot clear."""
        flags = json.loads(self._query_value("SYSFLAGS"))
        for index, cause in _HARDWARE_FAULT_FLAGS.items():
            if flags[index]:
                raise DeviceError(f"The {self.name} reports a fault: {cause}. Read the log on its web page.")
        return flags

    def _query_value(self, name: str) -> str:
        """Query the gripper's variable `name` and return its value, handling any command replies that arrive first."""
        self.send_line(f"{name}?")
        while not (line := self.read_reply()).startswith(f"{name}="):
            if line.startswith(("FIN ", "ERR ")):
                self._handle_completion(line)
        return line.partition("=")[2]

    def _handle_completion(self, line: str) -> None:
        status, command, *details = line.split()
        if status == "ERR":
            _logger.warning("%s: received %s", self.name, line)
            code = int(details[0])
            # An empty grasp is for the tactile sensor to detect, and STOP aborts the running command.
            is_empty_grasp = command == "GRIP" and code == _NO_PART_CODE
            is_requested_abort = code == _ABORTED_CODE and command != "HOME"
            if not (is_empty_grasp or is_requested_abort):
                cause = _ERROR_CAUSES.get(code, f"code {code}")
                raise DeviceError(
                    f"The {self.name} reports a fault in {command}: {cause}. "
                    "Clear its fingers, and read the log on its web page."
                )
        if command == self._running_command:
            self._finish_command()
