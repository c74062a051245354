"""This module implements the controller's side of the RTDE wire protocol: recipes and packets."""

import asyncio
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# The RTDE type name and the struct format of the variables that match each pattern. The first match applies.
_VARIABLE_TYPES = {
    r"robot_mode|safety_mode|.*_int_register_\d+": ("INT32", "i"),
    r"joint_mode": ("VECTOR6INT32", "6i"),
    r"runtime_state|(robot|safety)_status_bits": ("UINT32", "I"),
    r"actual_digital_(in|out)put_bits": ("UINT64", "Q"),
    r"actual_tool_accelerometer|payload_cog": ("VECTOR3D", "3d"),
    r"timestamp|actual_(execution_time|momentum|robot_current|(main|robot)_voltage)|speed_scaling|payload"
    r"|target_speed_fraction|standard_analog_.*|.*_double_register_\d+": ("DOUBLE", "d"),
    r".*": ("VECTOR6D", "6d"),
}
_HEADER = struct.Struct(">HB")


class RtdeRecipe:
    """A recipe lists the variables, from the comma-separated `names`, that a client reads or writes in one packet."""

    def __init__(self, names: bytes) -> None:
        self.names = names.decode().rstrip(",").split(",")
        types = [_get_variable_type(name) for name in self.names]
        self.type_names = [type_name for type_name, _ in types]
        self._struct = struct.Struct(">B" + "".join(code for _, code in types))
        self._value_counts = [int(code[:-1] or 1) for _, code in types]

    def pack(self, variables: Mapping[str, Any]) -> bytes:
        """Return an output packet's body. `variables` holds a sequence for each name, and missing ones are zero."""
        values = []
        for name, value_count in zip(self.names, self._value_counts, strict=True):
            values.extend(variables.get(name, [0] * value_count))
        return self._struct.pack(1, *values)

    def unpack(self, body: bytes) -> dict[str, Any]:
        """Return the register values in an input packet's `body`, keyed by name."""
        return dict(zip(self.names, self._struct.unpack(body[: self._struct.size])[1:], strict=True))


@dataclass(eq=False)
class RtdeClient:
    """This record holds the stream writer, recipes and streaming flag of one RTDE connection."""

    writer: asyncio.StreamWriter
    input_recipes: list[RtdeRecipe] = field(default_factory=list)
    output_recipe: RtdeRecipe | None = None
    streaming: bool = False

    def send_packet(self, packet_type: str, body: bytes) -> None:
        """Send the client a packet with the payload `body`, whose type is the ASCII code of `packet_type`."""
        self.writer.write(_HEADER.pack(len(body) + _HEADER.size, ord(packet_type)) + body)


async def read_packet(reader: asyncio.StreamReader) -> tuple[str, bytes]:
    """Read one packet from `reader`, and return its type, as a letter, and its body."""
    size, type_code = _HEADER.unpack(await reader.readexactly(_HEADER.size))
    return chr(type_code), await reader.readexactly(size - _HEADER.size)


def _get_variable_type(name: str) -> tuple[str, str]:
    return next(entry for pattern, entry in _VARIABLE_TYPES.items() if re.fullmatch(pattern, name))
