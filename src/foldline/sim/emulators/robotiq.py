"""This module implements an emulator of the text protocol that the Robotiq URCap serves for a 2F-85."""

import asyncio

from foldline.sim.emulators.gripper_state import GripperState

# A 2F-85 reports these positions when it is open and closed.
_OPEN_COUNT = 3
_CLOSED_COUNT = 230
_STROKE_M = 0.085
_RESET = 0
_ACTIVATING = 1
_ACTIVE = 3
_MOVING = 0
_CONTACT = 2
_AT_TARGET = 3
_ACTION_DELAYED = 5
_OVERCURRENT = 14


class RobotiqEmulator:
    """This class holds the registers of a 2F-85 that moves `gripper`."""

    def __init__(self, gripper: GripperState) -> None:
        self._gripper = gripper
        self._registers = {"ACT": 0, "STA": _RESET, "PRE": 0, "GTO": 0, "FLT": 0}

    def update_state(self) -> None:
        """Apply an emergency stop, and advance the activation stroke, which closes and then opens the jaws."""
        hand = self._gripper.hand
        if self._gripper.emergency_stop and self._registers["STA"] != _RESET:
            hand.stop()
            self._registers |= {"STA": _RESET, "FLT": _ACTION_DELAYED}
        if self._registers["STA"] != _ACTIVATING or hand.moving():
            return
        if hand.is_closed:
            hand.open()
            return
        self._registers["STA"] = _ACTIVE
        # A request from before the activation is still in the registers.
        if self._registers["GTO"]:
            self._start_requested_motion()

    async def serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one client's GET and SET requests from `reader` on `writer`, until it disconnects."""
        while words := (await reader.readline()).decode().split():
            if words[0] == "GET":
                writer.write(f"{words[1]} {self._read_register(words[1])}\n".encode())
                continue
            if not self._gripper.emergency_stop:
                self._write_registers(dict(zip(words[1::2], map(int, words[2::2]), strict=True)))
            writer.write(b"ack")

    def _read_register(self, name: str) -> int | str:
        gripper = self._gripper
        if gripper.emergency_stop:
            return "?"
        if name == "POS":
            return round(_CLOSED_COUNT - gripper.get_gap_m() / _STROKE_M * (_CLOSED_COUNT - _OPEN_COUNT))
        if name == "OBJ" and gripper.hand.moving():
            return _MOVING
        if name == "OBJ":
            return _CONTACT if gripper.hand.is_closed and gripper.thickness_m > 0 else _AT_TARGET
        if name == "FLT" and gripper.broken:
            return _OVERCURRENT
        return self._registers.get(name, "?")

    def _write_registers(self, values: dict[str, int]) -> None:
        registers = self._registers
        if values.get("ACT") == 0:
            registers |= {"STA": _RESET, "FLT": 0}
        elif values.get("ACT") == 1 and registers["ACT"] == 0:
            registers["STA"] = _ACTIVATING
            self._gripper.initialization_count += 1
            self._gripper.start_motion("close")
        registers |= values
        registers["PRE"] = values.get("POS", registers["PRE"])
        if "GTO" in values and registers["STA"] == _ACTIVE:
            self._start_requested_motion()

    def _start_requested_motion(self) -> None:
        if not self._registers["GTO"]:
            self._gripper.start_motion("stop")
        else:
            self._gripper.start_motion("close" if self._registers["PRE"] >= _CLOSED_COUNT else "open")
