"""Read a UR controller's factory kinematics from its primary interface.

The controller sends them in the first state message of each connection. Nothing is written to the socket, so a
running program or freedrive is not interrupted.
"""

import socket
import struct
import time
from typing import BinaryIO

from foldline.cell import device_ports
from foldline.core.errors import DeviceError
from foldline.hardware.driver import CONNECT_TIMEOUT_S
from foldline.kinematics import ur

# Messages and their sub-packages start with their size, which includes this header, and their type.
_HEADER = struct.Struct(">IB")
_ROBOT_STATE = 16
_KINEMATICS_INFO = 5
# Six joint checksums, then theta, a, d and alpha. The calibration status that follows is not used.
_KINEMATICS_BODY = struct.Struct(">24x24d")
_MAX_MESSAGE_BYTES = 1 << 20
# A UR5 is within about 10 mm of nominal. The nearest other model is over 50 mm away.
_MAX_DEVIATION_M = 0.03


def read_factory_kinematics(host: str, model: ur.Model, name: str) -> ur.DHParameters:
    """Return the factory DH parameters from the controller at `host`.

    Raise DeviceError, with the arm's `name` in its message, if they cannot be read or do not match `model`.
    """
    try:
        with (
            socket.create_connection((host, device_ports.UR_PRIMARY_PORT), CONNECT_TIMEOUT_S) as connection,
            connection.makefile("rb") as stream,
        ):
            parameters = read_kinematics_info(stream)
    except (OSError, ValueError, struct.error) as error:
        raise DeviceError(
            f"The {name} does not send its factory kinematics on {host}:{device_ports.UR_PRIMARY_PORT}: {error}. "
            "Enable the primary client interface on its pendant. A CB3 needs PolyScope 3.6 or later."
        ) from error
    deviation_m = ur.compute_max_deviation_m(model, parameters)
    if deviation_m > _MAX_DEVIATION_M:
        raise DeviceError(
            f"The kinematics of the {name} differ from a {model}'s by {1000 * deviation_m:.0f} mm. "
            "Correct `model` or `host`."
        )
    return parameters


def read_kinematics_info(stream: BinaryIO) -> ur.DHParameters:
    """Return the DH parameters in the first kinematics sub-package on the primary interface `stream`.

    Raise TimeoutError if none arrives within `CONNECT_TIMEOUT_S`.
    """
    deadline_s = time.monotonic() + CONNECT_TIMEOUT_S
    while time.monotonic() < deadline_s:
        size, message_type = _HEADER.unpack(_read_exact_bytes(stream, _HEADER.size))
        _check_message_size(size, _MAX_MESSAGE_BYTES)
        body = _read_exact_bytes(stream, size - _HEADER.size)
        while message_type == _ROBOT_STATE and body:
            size, package_type = _HEADER.unpack_from(body)
            _check_message_size(size, len(body))
            if package_type == _KINEMATICS_INFO:
                values = _KINEMATICS_BODY.unpack_from(body[_HEADER.size : size])
                return ur.DHParameters(theta_rad=values[:6], a_m=values[6:12], d_m=values[12:18], alpha_rad=values[18:])
            body = body[size:]
    raise TimeoutError(f"no kinematics package arrived in {CONNECT_TIMEOUT_S:g} s")


def _read_exact_bytes(stream: BinaryIO, byte_count: int) -> bytes:
    data = stream.read(byte_count)
    if len(data) < byte_count:
        raise ConnectionError("the connection was closed")
    return data


def _check_message_size(size: int, max_size: int) -> None:
    if not _HEADER.size <= size <= max_size:
        raise ValueError(f"a package has the invalid size {size}")
