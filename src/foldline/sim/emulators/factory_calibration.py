"""This module implements factory calibrations for emulated UR arms, and the primary interface that reports them."""

import asyncio
import struct
from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.cell.station_config import Station
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors
from foldline.core.gripper import SIDES
from foldline.core.seeds import make_rng
from foldline.kinematics import ur

_MAX_DEVIATION_M = 0.009
# Standard deviations of each link's error, in the proportions of real calibrations.
_OFFSET_ERROR_M = 0.0002
_AXIS_ERRORS_RAD = (0.0005, 0.002, 0.005, 0.001, 0.001)
_STATE_INTERVAL_S = 0.1
_ROBOT_STATE = 16
_ROBOT_MESSAGE = 20
_ROBOT_MODE_DATA = 0
_KINEMATICS_INFO = 5
_LINEARISED = 2


def add_factory_kinematics(station: Station) -> Station:
    """Return `station` with factory kinematics that deviate from nominal by up to about 9 mm, seeded by side."""
    mounts: dict[str, object] = {}
    for side in SIDES:
        mount = getattr(station, side)
        parameters = sample_factory_kinematics(mount.model, _MAX_DEVIATION_M, make_rng("factory kinematics", side))
        mounts[side] = mount.model_copy(update={"factory_kinematics": parameters})
    return station.model_copy(update=mounts)


def sample_factory_kinematics(model: ur.Model, max_deviation_m: float, rng: np.random.Generator) -> ur.DHParameters:
    """Return DH parameters sampled with `rng`, whose flange is up to about `max_deviation_m` from that of `model`."""
    offsets_m = rng.normal(0, _OFFSET_ERROR_M, (5, 3))
    rotation_vectors = rng.normal(size=(5, 3)) * np.array(_AXIS_ERRORS_RAD)[:, None] * (1, 1, 0)
    unscaled = _perturb_links(model, offsets_m, rotation_vectors)
    scale = max_deviation_m / ur.compute_max_deviation_m(model, unscaled)
    return _perturb_links(model, scale * offsets_m, scale * rotation_vectors)


def convert_to_dh(frames: np.ndarray) -> ur.DHParameters:
    """Return the DH parameters of a chain whose 6 x 4 x 4 base-frame poses at joint angles of zero are `frames`.

    The z axes of the first five poses are those of joints 2 to 6, and no two consecutive axes are exactly parallel. The
    last pose is the flange's, on the axis of joint 6.
    """
    rows = []
    base_from_link = np.eye(4)
    for frame in frames[:-1]:
        local = np.linalg.inv(base_from_link) @ frame
        axis = local[:3, 2]
        origin_m = local[:3, 3]
        normal = normalise_vectors(np.cross((0, 0, 1), axis))
        normal = normal if normal[0] > 0 else -normal
        theta_rad = np.arctan2(normal[1], normal[0])
        alpha_rad = np.arctan2(normal @ np.cross((0, 0, 1), axis), axis[2])
        a_m, d_m, _ = np.linalg.solve(np.column_stack([normal, (0, 0, 1), axis]), origin_m)
        rows.append((theta_rad, a_m, d_m, alpha_rad))
        base_from_link = (
            base_from_link
            @ make_pose(rotation=make_rotation("z", theta_rad))
            @ make_pose((a_m, 0, d_m), make_rotation("x", alpha_rad))
        )
    flange = np.linalg.inv(base_from_link) @ frames[-1]
    rows.append((np.arctan2(flange[1, 0], flange[0, 0]), 0, flange[2, 3], 0))
    return ur.DHParameters(**dict(zip(ur.DHParameters.model_fields, np.transpose(rows).tolist(), strict=True)))


async def serve_primary(parameters: ur.DHParameters, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Send a version message and then state messages to `writer`. Only the first state contains the DH `parameters`."""
    version = struct.pack(">QbBB", 0, -2, 3, 9) + b"URControl" + bytes(10)
    robot_mode = _encode_package(_ROBOT_MODE_DATA, bytes(42))
    values = (*parameters.theta_rad, *parameters.a_m, *parameters.d_m, *parameters.alpha_rad)
    kinematics = _encode_package(_KINEMATICS_INFO, struct.pack(">24x24dI", *values, _LINEARISED))
    writer.write(_encode_package(_ROBOT_MESSAGE, version))
    writer.write(_encode_package(_ROBOT_STATE, robot_mode + kinematics))
    while True:
        await asyncio.sleep(_STATE_INTERVAL_S)
        writer.write(_encode_package(_ROBOT_STATE, robot_mode))
        await writer.drain()


def _encode_package(package_type: int, body: bytes) -> bytes:
    return struct.pack(">IB", len(body) + 5, package_type) + body


def _perturb_links(model: ur.Model, offsets_m: np.ndarray, rotation_vectors: np.ndarray) -> ur.DHParameters:
    frames = ur.compute_joint_frames(model, np.zeros(6))
    links = np.linalg.inv([np.eye(4), *frames[:-1]]) @ frames
    for index, rotation in enumerate(Rotation.from_rotvec(rotation_vectors).as_matrix()):
        links[index] = links[index] @ make_pose(offsets_m[index], rotation)
    return convert_to_dh(np.array(list(accumulate(links, np.matmul))))
