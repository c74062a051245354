"""This module implements an emulator of a WSG-50's text protocol, based on the GCL reference manual.

The settings from a gripper's web interface have worst-case values here: homing closes the jaws, and tolerances are
narrow.
"""

import asyncio
import re

from foldline.sim.emulators.gripper_state import GripperState

# The distance between the base jaws when the pads touch.
_CLOSED_MM = 8.0
_CONFIGURED_SETTINGS_MM = {"PWT": 2.0, "CLT": 2.0}
# Fabric is first touched at this multiple of its compressed thickness, and the gels then yield by this distance.
_UNCOMPRESSED_RATIO = 1.5
_GEL_TRAVEL_MM = 0.4
_IDLE, _GRIPPING, _NO_PART, _PART_LOST, _HOLDING, _RELEASING, _POSITIONING, _ERROR = range(8)
_NOT_HOMED = 3
_ALREADY_RUNNING = 4
_UNKNOWN_COMMAND = 14
_ACCESS_DENIED = 16
_FAILED = 18
_ABORTED = 19
_AXIS_BLOCKED = 29
_REFERENCED_FLAG = 0
_FAST_STOP_FLAG = 12
_TEMPERATURE_FAULT_FLAG = 14
_MOTION_STATES = {"HOME": _POSITIONING, "MOVE": _POSITIONING, "GRIP": _GRIPPING, "RELEASE": _RELEASING}


class WsgEmulator:
    """This class holds the state machine of a WSG-50 that moves `gripper`."""

    def __init__(self, gripper: GripperState) -> None:
        self._gripper = gripper
        self.grip_state = _IDLE
        self._fast_stop = False
        self._referenced = False
        self._origin_mm = 0.0
        self._settings_mm = dict(_CONFIGURED_SETTINGS_MM)
        self._writer: asyncio.StreamWriter | None = None
        self._running_command = ""
        # The error code that the running command will end with, or 0.
        self._result_code = 0

    def update_state(self) -> None:
        """Send FIN or ERR for the running command once the jaws are at rest."""
        if not self._running_command or self._gripper.hand.moving() or self._writer is None:
            return
        command = self._running_command
        self._running_command = ""
        if self._result_code:
            self.grip_state = {_FAILED: _NO_PART, _ABORTED: _IDLE}.get(self._result_code, _ERROR)
            self._writer.write(f"{_format_error(command, self._result_code)}\n".encode())
            return
        if command == "HOME":
            self._referenced = True
            # Homing takes the position at which the jaws stall as the mechanical end stop.
            self._origin_mm = _CLOSED_MM if self._gripper.hand.is_closed else 0.0
        self.grip_state = _HOLDING if command == "GRIP" else _IDLE
        self._writer.write(f"FIN {command}\n".encode())

    async def serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one client's requests from `reader` on `writer`. A disconnect without BYE latches a fast stop."""
        self._writer = writer
        self._settings_mm = dict(_CONFIGURED_SETTINGS_MM)
        request = ""
        try:
            while line := await reader.readline():
                request = line.decode().strip()
                writer.write(f"{self._handle_request(request)}\n".encode())
        finally:
            if request != "BYE()":
                self._gripper.hand.stop()
                self._running_command = ""
                self._fast_stop = True
                self.grip_state = _ERROR

    def _handle_request(self, request: str) -> str:
        name, *arguments = re.findall(r"[^(),=? ]+", request)
        if request.endswith("?"):
            return self._handle_query(name)
        values = [float(argument) for argument in arguments]
        if name in self._settings_mm:
            self._settings_mm[name] = values[0]
            return self._handle_query(name)
        if name in _MOTION_STATES:
            if code := self._find_rejection_code(name):
                return _format_error(name, code)
            self._start_command(name, values)
        elif name == "STOP":
            self._gripper.start_motion("stop")
            self._result_code = _ABORTED
            if not self._running_command and self.grip_state != _ERROR:
                self.grip_state = _IDLE
        elif name == "FSACK":
            if self._fast_stop:
                self.grip_state = _IDLE
            self._fast_stop = False
        elif name != "BYE":
            return _format_error(name, _UNKNOWN_COMMAND)
        return f"ACK {name}"

    def _handle_query(self, name: str) -> str:
        flags = {
            _REFERENCED_FLAG: self._referenced,
            _FAST_STOP_FLAG: self._fast_stop,
            _TEMPERATURE_FAULT_FLAG: self._gripper.broken,
        }
        values = self._settings_mm | {
            "POS": f"{self._get_position_mm():.2f}",
            "GRIPSTATE": _ERROR if self._gripper.broken else self.grip_state,
            "SYSFLAGS": f"[{','.join('1' if flags.get(index) else '0' for index in range(32))}]",
        }
        return f"{name}={values[name]}" if name in values else _format_error(name, _UNKNOWN_COMMAND)

    def _find_rejection_code(self, command: str) -> int | None:
        if self._fast_stop or self._gripper.broken:
            return _ACCESS_DENIED
        if self._running_command:
            return _ALREADY_RUNNING
        if command == "HOME":
            return None
        if not self._referenced:
            return _NOT_HOMED
        # RELEASE needs a gripped part, and MOVE and GRIP need none.
        has_gripped = self.grip_state in (_HOLDING, _PART_LOST)
        return None if has_gripped == (command == "RELEASE") else _ACCESS_DENIED

    def _start_command(self, command: str, values: list[float]) -> None:
        self._running_command = command
        self._result_code = 0
        self.grip_state = _MOTION_STATES[command]
        if command == "HOME":
            self._gripper.initialization_count += 1
            self._gripper.start_motion("open" if values == [1] else "close")
        elif command != "GRIP":
            self._gripper.start_motion("open")
        elif values[1] > self._get_position_mm():
            # A part width above the present position requests an outward grip.
            self._result_code = _FAILED
            self._gripper.start_motion("open")
        else:
            self._result_code = self._compute_grip_result(values[1])
            self._gripper.start_motion("close")

    def _compute_grip_result(self, part_width_mm: float) -> int:
        thickness_mm = 1000 * self._gripper.thickness_m
        pads_touch_mm = _CLOSED_MM - self._origin_mm
        contact_mm = min(pads_touch_mm + _UNCOMPRESSED_RATIO * thickness_mm, self._get_position_mm())
        if contact_mm > part_width_mm + self._settings_mm["PWT"]:
            return _AXIS_BLOCKED
        full_force_mm = pads_touch_mm + thickness_mm - _GEL_TRAVEL_MM
        return _FAILED if max(contact_mm, part_width_mm) - full_force_mm > self._settings_mm["CLT"] else 0

    def _get_position_mm(self) -> float:
        return _CLOSED_MM + 1000 * self._gripper.get_gap_m() - self._origin_mm


def _format_error(command: str, code: int) -> str:
    return f"ERR {command} {code:02d}"
