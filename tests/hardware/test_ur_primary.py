import io
import struct

import pytest

from foldline.hardware.ur_primary import read_kinematics_info
from foldline.kinematics import ur


def encode_state_message():
    """Return the start of a UR5e's first state message, with the sizes and types that PolyScope 5.8 sends."""
    other_packages = b"".join(
        size.to_bytes(4) + bytes([package_type]) + bytes(size - 5)
        for size, package_type in ((47, 0), (251, 1), (101, 4))
    )
    theta = [0] * 6
    a = (0, -0.425, -0.3922, 0, 0, 0)
    d = (0.1625, 0, 0, 0.1333, 0.0997, 0.0996)
    alpha = (1.570796327, 0, 0, 1.570796327, -1.570796327, 0)
    kinematics = bytes.fromhex("000000e105") + b"\xff" * 24 + struct.pack(">24d", *theta, *a, *d, *alpha) + bytes(4)
    assert len(kinematics) == 0xE1
    body = other_packages + kinematics
    return (len(body) + 5).to_bytes(4) + b"\x10" + body


def test_read_kinematics_info_skips_other_messages_and_packages():
    version_message = bytes.fromhex("0000003714") + bytes(50)
    parameters = read_kinematics_info(io.BytesIO(version_message + encode_state_message()))
    assert ur.compute_max_deviation_m("ur5e", parameters) < 1e-8


@pytest.mark.parametrize(
    "data",
    [b"", encode_state_message()[:-9], b"HTTP/1.1 400 Bad Request", bytes.fromhex("0000000a100000000005")],
    ids=["empty", "truncated", "other protocol", "package of size zero"],
)
def test_read_kinematics_info_rejects_invalid_stream(data):
    with pytest.raises((ConnectionError, ValueError)):
        read_kinematics_info(io.BytesIO(data))
