"""Describe a six-joint serial arm other than the built-in UR models: its joint axes, limits and link volumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_pose, normalise_vectors, transform_points

JOINT_COUNT = 6
# The name of the link in each frame. Link 0 is fixed, and joint i moves link i + 1.
FRAME_NAMES = ("base", "shoulder", "upper arm", "forearm", "wrist 1", "wrist 2", "flange")
# The range of a joint without limits. Cables do not allow more.
CONTINUOUS_LIMITS_RAD = (-2 * np.pi, 2 * np.pi)
_MAX_REACH_M = 5.0
_POSITION_TOLERANCE_M = 0.001
# The sine of the angle below which two axes are parallel.
_PARALLEL_SINE = 0.02


class LinkCapsule(NamedTuple):
    """This capsule encloses a part of a link. Its 2 x 3 `ends_m` are in the link frame `frame_index`."""

    link_name: str
    frame_index: int
    ends_m: np.ndarray
    radius_m: float


@dataclass(frozen=True)
class ArmDescription:
    """A description holds the kinematics, limits and volumes of an arm. Its `digest` identifies all of them."""

    name: str
    # Whether `name` selects a solver in ssik's catalogue.
    is_in_catalogue: bool
    # The 7 x 4 x 4 link poses in the base frame, with all joints at zero. Joint i rotates about the z axis of frame i.
    # The last frame is the flange, whose z axis points out of the arm.
    zero_frames: np.ndarray = field(compare=False, repr=False)
    # The 6 x 2 lower and upper limits.
    joint_limits_rad: np.ndarray = field(compare=False, repr=False)
    # The speed limit of the slowest joint.
    max_joint_speed_rad_s: float
    capsules: tuple[LinkCapsule, ...] = field(compare=False, repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        capsule_values = [(capsule.frame_index, *capsule.ends_m.ravel(), capsule.radius_m) for capsule in self.capsules]
        arrays = (self.zero_frames, self.joint_limits_rad, np.array(capsule_values))
        object.__setattr__(self, "digest", sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16])


def make_link_capsule(zero_frames: np.ndarray, frame_index: int, ends_m: np.ndarray, radius_m: float) -> LinkCapsule:
    """Return the capsule of link `frame_index` whose `ends_m` are in the base frame, for `zero_frames`."""
    link_ends_m = transform_points(np.linalg.inv(zero_frames[frame_index]), ends_m)
    return LinkCapsule(FRAME_NAMES[frame_index], frame_index, link_ends_m, radius_m)


def compute_zero_frames(
    origins_m: Sequence[np.ndarray], axes: Sequence[np.ndarray], base_from_tip: np.ndarray, source: str
) -> np.ndarray:
    """Return the link frames of an arm whose joints have `origins_m` and unit `axes`, and whose flange is at the tip.

    All are in the base frame, with the joints at zero. If the arm is not articulated like a shoulder, an elbow and a
    wrist, raise an InputError that names `source`.
    """
    tip_m = base_from_tip[:3, 3]
    reach_m = np.linalg.norm(np.diff([np.zeros(3), *origins_m, tip_m], axis=0), axis=1).sum()
    if not reach_m <= _MAX_REACH_M:
        raise InputError(
            f"{source} is {reach_m:g} m long, and the limit is {_MAX_REACH_M:g} m. Give lengths in metres."
        )
    is_wrist_degenerate = are_parallel(axes[3], axes[4]) or are_parallel(axes[4], axes[5])
    if not are_parallel(axes[1], axes[2]) or are_parallel(axes[0], axes[1]) or is_wrist_degenerate:
        raise InputError(
            f"{source} is not an articulated arm. Use one whose joints 2 and 3 are parallel, with joint 1 at an angle "
            "to them, and joint 5 at an angle to joints 4 and 6."
        )
    wrist_m = find_nearest_axis_point_m(origins_m[5], axes[5], origins_m[4], axes[4])
    flange_offset_m = float((tip_m - wrist_m) @ axes[5])
    lateral_offset_m = np.linalg.norm(np.cross(tip_m - wrist_m, axes[5]))
    if lateral_offset_m > _POSITION_TOLERANCE_M or abs(flange_offset_m) < _POSITION_TOLERANCE_M:
        raise InputError(
            f"{source} does not end at a flange. Use a URDF whose `flange_link` lies on the axis of joint 6, past the "
            "centre of the wrist."
        )
    frames = [_make_axis_frame(origin_m, axis, np.eye(3)) for origin_m, axis in zip(origins_m, axes, strict=True)]
    return np.array([*frames, _make_axis_frame(tip_m, np.sign(flange_offset_m) * axes[5], base_from_tip[:3, :3])])


def are_parallel(first_axis: np.ndarray, second_axis: np.ndarray) -> bool:
    """Return whether the unit vectors `first_axis` and `second_axis` are parallel or opposite."""
    return bool(np.linalg.norm(np.cross(first_axis, second_axis)) < _PARALLEL_SINE)


def find_nearest_axis_point_m(
    origin_m: np.ndarray, axis: np.ndarray, other_origin_m: np.ndarray, other_axis: np.ndarray
) -> np.ndarray:
    """Return the point of the line along `axis` through `origin_m` that is nearest to another, non-parallel line."""
    distances_m = np.linalg.lstsq(np.column_stack([axis, -other_axis]), other_origin_m - origin_m)[0]
    return origin_m + distances_m[0] * axis


def _make_axis_frame(origin_m: np.ndarray, z_axis: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the pose at `origin_m` with `z_axis`. Its x axis is that of `rotation`, or its y if x is near `z_axis`."""
    reference = rotation[:, 0] if abs(rotation[:, 0] @ z_axis) < 0.9 else rotation[:, 1]
    y_axis = normalise_vectors(np.cross(z_axis, reference))
    return make_pose(origin_m, np.column_stack([np.cross(y_axis, z_axis), y_axis, z_axis]))
