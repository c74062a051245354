"""This module builds the capsules that enclose the links of an arm, its stand and its gripper."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from foldline.core.gripper import GripperGeometry
from foldline.kinematics import ur
from foldline.kinematics.arm_description import LinkCapsule

FLANGE_FRAME = 6
_STAND_RADIUS_M = 0.07
# Each row has a link name, a Denavit-Hartenberg frame (0 is the base), and two end points and a radius in millimetres.
# The capsules enclose the link surfaces that Universal Robots publishes, with at least 1 mm to spare.
_LINK_CAPSULES_MM = {
    "ur5": (
        ("base", 0, (0, 0, 6), (0, 36, 5), 76),
        ("shoulder", 1, (0, -9, 1), (0, 0, 13), 85),
        ("shoulder", 2, (402, 0, 136), (425, 0, 129), 85),
        ("upper arm", 2, (96, 0, 136), (329, 0, 136), 53),
        ("elbow", 2, (0, 0, 129), (22, 0, 136), 85),
        ("elbow", 3, (359, 0, 21), (392, 0, 58), 62),
        ("forearm", 3, (0, 0, 16), (314, 0, 16), 40),
        ("wrist 1", 3, (0, 0, -27), (0, 0, 54), 42),
        ("wrist 2", 4, (0, -3, -8), (0, -2, 7), 60),
        ("wrist 3", 5, (0, 4, -9), (0, 2, 7), 60),
        ("flange", 6, (0, -3, -21), (0, 0, -21), 42),
    ),
    "ur5e": (
        ("base", 0, (0, 0, 28), (0, 0, 43), 82),
        ("shoulder", 1, (0, -6, 1), (0, 0, 15), 86),
        ("shoulder", 2, (407, 0, 138), (424, 0, 133), 86),
        ("upper arm", 2, (92, 0, 138), (327, 0, 138), 49),
        ("elbow", 2, (1, 0, 124), (16, 0, 138), 88),
        ("elbow", 3, (347, 0, 7), (393, 0, 49), 61),
        ("forearm", 3, (0, 0, 7), (302, 0, 7), 43),
        ("wrist 1", 3, (0, 0, -36), (0, 0, 51), 42),
        ("wrist 2", 4, (0, -22, 0), (0, -1, 1), 66),
        ("wrist 3", 5, (0, 3, -7), (0, 1, 10), 60),
        ("flange", 6, (0, -2, -28), (0, 1, -27), 44),
    ),
}
# A box is cut along y into bars of at most this cross-section. Each bar gets a capsule whose axis ends this far
# inside the bar. The capsules then extend at most 19 mm past the box.
_BAR_SIZE_M = 0.04
_BAR_INSET_M = 0.012


@dataclass(frozen=True)
class CollisionModel:
    """This model holds an arm's capsules, and spheres for the table clearance, in its link frames."""

    link_names: np.ndarray
    frame_indices: np.ndarray
    # Capsules x 2 x 3.
    ends_m: np.ndarray
    radii_m: np.ndarray
    # A pick ends millimetres above the table, so the gripper is represented by its exact corners, with radius 0.
    sphere_frame_indices: np.ndarray
    sphere_centres_m: np.ndarray
    sphere_radii_m: np.ndarray


def list_ur_capsules(model: ur.Model) -> list[LinkCapsule]:
    """Return the capsules that enclose the links of a `model` arm."""
    return [
        LinkCapsule(name, frame_index, np.array([start_mm, end_mm]) / 1000, radius_mm / 1000)
        for name, frame_index, start_mm, end_mm, radius_mm in _LINK_CAPSULES_MM[model]
    ]


def build_collision_model(
    links: Sequence[LinkCapsule], stand_ends_m: np.ndarray, jaws: GripperGeometry, pads_m: np.ndarray
) -> CollisionModel:
    """Return the collision volumes of an arm with the capsules `links`, and with a gripper of geometry `jaws`.

    `stand_ends_m` holds the stand's end points in link frame 0, and `pads_m` the pads' centre in the flange frame.
    """
    capsules = [LinkCapsule("stand", 0, stand_ends_m, _STAND_RADIUS_M), *links]
    # The stand, base and shoulder may rest on the table, and no joint lowers them.
    spheres = [
        (frame_index, end_m, radius_m)
        for name, frame_index, ends_m, radius_m in capsules
        for end_m in ends_m
        if name not in ("stand", "base", "shoulder")
    ]

    root_z_m = jaws.fingertip_offset_m - jaws.finger_length_m
    sensor_width_m = max(jaws.sensor_width_m, jaws.pad_width_m)
    sensor_span_m = jaws.opening_m + 2 * max(jaws.sensor_thickness_m, jaws.finger_thickness_m)
    body = _make_box(jaws.body_thickness_m, jaws.body_width_m, 0, pads_m[2] + root_z_m)
    fingers = pads_m + _make_box(sensor_width_m, sensor_span_m, root_z_m, jaws.fingertip_offset_m)
    capsules += [LinkCapsule("gripper", FLANGE_FRAME, *capsule) for capsule in _compute_bounding_capsules(body)]
    capsules += [LinkCapsule("fingers", FLANGE_FRAME, *capsule) for capsule in _compute_bounding_capsules(fingers)]

    # Behind the pads a finger is as large as its sensor, and from there it tapers to the tip.
    sensors = pads_m + _make_box(sensor_width_m, sensor_span_m, root_z_m, -jaws.fingertip_offset_m)
    tips = pads_m + _make_box(
        jaws.pad_width_m, jaws.opening_m + 2 * jaws.finger_thickness_m, jaws.fingertip_offset_m, jaws.fingertip_offset_m
    )
    corners_m = np.unique([corner for box in (body, sensors, tips) for corner in product(*box.T)], axis=0)
    spheres += [(FLANGE_FRAME, corner_m, 0.0) for corner_m in corners_m]
    return CollisionModel(*map(np.array, zip(*capsules, strict=True)), *map(np.array, zip(*spheres, strict=True)))


def transform_link_points(frames: np.ndarray, frame_indices: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Return the ... x k x 3 world positions of k `points_m`, given the ... x 7 x 4 x 4 link poses `frames`.

    `frame_indices` holds the index of the frame in which each point is expressed.
    """
    world_m = np.empty((*frames.shape[:-3], *points_m.shape))
    for frame_index in np.unique(frame_indices):
        selected = frame_indices == frame_index
        frame = frames[..., frame_index, :3, :]
        world_m[..., selected, :] = points_m[selected] @ frame[..., :3].swapaxes(-1, -2) + frame[..., None, :, 3]
    return world_m


def _make_box(x_size_m: float, y_size_m: float, min_z_m: float, max_z_m: float) -> np.ndarray:
    """Return the lower and upper corners of a box of `x_size_m` by `y_size_m`, from `min_z_m` to `max_z_m`.

    The box is centred on the z axis.
    """
    return np.array([(-x_size_m / 2, -y_size_m / 2, min_z_m), (x_size_m / 2, y_size_m / 2, max_z_m)])


def _compute_bounding_capsules(corners_m: ArrayLike) -> list[tuple[np.ndarray, float]]:
    """Return the end points and radii of capsules along y that enclose the box with lower and upper `corners_m`."""
    lower_m, upper_m = np.asarray(corners_m)
    size_m = upper_m - lower_m
    bar_counts = np.maximum(np.ceil(size_m / _BAR_SIZE_M - 1e-6), 1).astype(int)
    bar_size_m = size_m / bar_counts
    inset_m = min(_BAR_INSET_M, size_m[1] / 2)
    radius_m = float(np.linalg.norm((bar_size_m[0] / 2, inset_m, bar_size_m[2] / 2)))
    capsules = []
    for x_index, z_index in np.ndindex(bar_counts[0], bar_counts[2]):
        x_m, _, z_m = lower_m + bar_size_m * (x_index + 0.5, 0, z_index + 0.5)
        capsules.append((np.array([(x_m, lower_m[1] + inset_m, z_m), (x_m, upper_m[1] - inset_m, z_m)]), radius_m))
    return capsules
