"""Describe the six-joint arms of ssik's catalogue, which holds their joint axes and ranges but not their shapes."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from foldline.kinematics.arm_description import (
    CONTINUOUS_LIMITS_RAD,
    JOINT_COUNT,
    ArmDescription,
    LinkCapsule,
    compute_zero_frames,
    make_link_capsule,
)

_MIN_LINK_LENGTH_M = 0.001


def list_catalogue_models() -> list[str]:
    """Return the names of the catalogue's arms that have six joints."""
    import ssik

    return [arm.name.removesuffix("_ik") for arm in ssik.list_arms() if arm.dof == JOINT_COUNT]


@cache
def describe_catalogue_arm(model: str, link_radius_m: float, max_joint_speed_rad_s: float) -> ArmDescription:
    """Return the catalogue's arm `model`, with links that are rods of `link_radius_m` between its joints.

    `max_joint_speed_rad_s` is the limit of its slowest joint. Raise InputError if the arm's structure is unsupported.
    """
    import ssik

    manipulator = ssik.Manipulator.from_prebuilt(model)
    origins_m = []
    axes = []
    base_from_link = np.eye(4)
    for joint in manipulator.kinbody.joints:
        base_from_joint = base_from_link @ joint.T_left
        origins_m.append(base_from_joint[:3, 3])
        axes.append(base_from_joint[:3, :3] @ joint.axis)
        base_from_link = base_from_joint @ joint.T_right
    zero_frames = compute_zero_frames(origins_m, axes, base_from_link, f"The model '{model}'")
    capsules = tuple(_make_link_capsules(zero_frames, link_radius_m))
    limits_rad = np.array([limits or CONTINUOUS_LIMITS_RAD for limits in manipulator.joint_limits])
    return ArmDescription(model, True, zero_frames, limits_rad, max_joint_speed_rad_s, capsules)


def _make_link_capsules(zero_frames: np.ndarray, radius_m: float) -> Iterator[LinkCapsule]:
    """Yield capsules of `radius_m` that lead from each of `zero_frames` to the next joint's axis, and then along it."""
    start_m = np.zeros(3)
    for frame_index, next_frame in enumerate(zero_frames):
        axis = next_frame[:3, 2]
        end_m = next_frame[:3, 3]
        corner_m = end_m - axis * (axis @ (end_m - start_m))
        for first_m, second_m in pairwise([start_m, corner_m, end_m]):
            if np.linalg.norm(second_m - first_m) > _MIN_LINK_LENGTH_M:
                yield make_link_capsule(zero_frames, frame_index, np.array([first_m, second_m]), radius_m)
        start_m = end_m
