"""This module defines kinematics and geometry of a mounted arm and its gripper, in the world frame."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_pose, normalise_vectors, transform_points
from foldline.core.gripper import GripperGeometry
from foldline.kinematics import ur
from foldline.kinematics.arm_description import ArmDescription
from foldline.kinematics.capsules import CapsuleSet, compute_min_gaps_m
from foldline.kinematics.collision_model import (
    CollisionModel,
    build_collision_model,
    list_ur_capsules,
    transform_link_points,
)
from foldline.kinematics.height_map import HeightMap
from foldline.kinematics.self_collision import SELF_CLEARANCE_M, CapsulePairs, select_separable_pairs, select_ur_pairs
from foldline.kinematics.serial_arm import get_serial_arm

# A simplified arm for rendering. It is thinner than the real one; the safety layer uses `collision_model`.
LINK_NAMES = (
    "stand",
    "base",
    "shoulder",
    "upper arm",
    "elbow",
    "forearm",
    "wrist 1",
    "wrist 2",
    "wrist 3",
    "gripper",
    "fingers",
)
LINK_RADII_M = np.array([0.07, 0.06, 0.06, 0.05, 0.058, 0.04, 0.04, 0.04, 0.04, 0.038, 0.037])
# A UR arm's lateral offsets of the upper arm's and forearm's tubes from the joint centres.
_UPPER_ARM_OFFSET_M = 0.136
_FOREARM_OFFSET_M = 0.016
_SELF_COLLISION_SAMPLE_COUNT = 300


@dataclass(frozen=True)
class MountedArm:
    """This model describes an arm at its base pose in the cell, together with its gripper."""

    model: str
    world_from_base: np.ndarray
    flange_from_tool: np.ndarray
    jaws: GripperGeometry
    # None selects the nominal kinematics.
    factory_kinematics: ur.DHParameters | None = None
    # None puts the table at z = 0.
    height_map: HeightMap | None = None
    # None selects the built-in UR `model`.
    description: ArmDescription | None = None

    @cached_property
    def ur_model(self) -> ur.Model:
        """Return the built-in model, which the drivers and the calibration need. Raise InputError for another arm."""
        if self.description is None and self.model in ur.MODELS:
            return self.model
        raise InputError(
            f"The drivers support only the models {' and '.join(ur.MODELS)}, and not the arm '{self.model}'. "
            "Use it in a station with 'kind: simulated'."
        )

    @property
    def joint_limits_rad(self) -> np.ndarray:
        """Return the 6 x 2 lower and upper joint limits."""
        return ur.JOINT_LIMITS_RAD if self.description is None else self.description.joint_limits_rad

    @property
    def max_joint_speed_rad_s(self) -> float:
        """Return the speed limit of the slowest joint."""
        return ur.MAX_JOINT_SPEED_RAD_S if self.description is None else self.description.max_joint_speed_rad_s

    @cached_property
    def ready_rad(self) -> np.ndarray:
        """Return elbow-up joint angles with the tool pointing down. They select the configuration of standard poses."""
        if self.description is None:
            return ur.READY_RAD
        rotation = self.world_from_base[:3, :3]
        forward = normalise_vectors(self.world_from_base[:3, 3] * (-1, -1, 0))
        joints_rad = get_serial_arm(self.description).find_ready_joints_rad(forward @ rotation, rotation[2])
        if joints_rad is None:
            raise InputError(
                f"The arm '{self.model}' cannot turn towards the table's centre with its tool pointing down. "
                "Check base_m, yaw_deg and tilt_deg."
            )
        return joints_rad

    def is_within_joint_limits(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return, for each of the ... x 6 `joints_rad`, whether all joints are within their limits."""
        lower_rad, upper_rad = self.joint_limits_rad.T
        return ((joints_rad >= lower_rad) & (joints_rad <= upper_rad)).all(axis=-1)

    def get_tool_roll_rad(self, joints_rad: np.ndarray) -> float:
        """Return the last joint's angle from the middle of its range at `joints_rad`, about the tool's z axis."""
        angle_rad = float(joints_rad[-1] - self.joint_limits_rad[-1].mean())
        if self.description is None:
            return angle_rad
        joint_axis, tool_axis = self.description.zero_frames[-2:, :3, 2]
        return angle_rad if joint_axis @ tool_axis > 0 else -angle_rad

    def get_table_height_m(self, points_m: ArrayLike) -> np.ndarray:
        """Return the table's z below the ... x 2 or ... x 3 world `points_m`, from `height_map`, or 0 without one."""
        if self.height_map is None:
            return np.zeros(np.shape(points_m)[:-1])
        return self.height_map.interpolate_height_m(points_m)

    def compute_tool_pose(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the ... x 4 x 4 world poses of the tool at ... x 6 `joints_rad`."""
        flange = self._compute_joint_frames(joints_rad)[..., -1, :, :]
        return self.world_from_base @ flange @ self.flange_from_tool

    def solve_ik(self, world_from_tool: np.ndarray, near_rad: np.ndarray | None = None) -> np.ndarray | None:
        """Return the joint angles for `world_from_tool` nearest to `near_rad`, or None if it is unreachable.

        `near_rad` defaults to `ready_rad`. The joint limits are left to the safety layer.
        """
        if near_rad is None:
            near_rad = self.ready_rad
        base_from_world, tool_from_flange = self._inverse_transforms
        base_from_flange = base_from_world.dot(world_from_tool).dot(tool_from_flange)
        if self.description is None:
            return ur.solve_ik(self.ur_model, base_from_flange, near_rad, self.factory_kinematics)
        return get_serial_arm(self.description).solve_ik(base_from_flange, near_rad)

    def _compute_joint_frames(self, joints_rad: np.ndarray) -> np.ndarray:
        if self.description is None:
            return ur.compute_joint_frames(self.ur_model, joints_rad, self.factory_kinematics)
        return get_serial_arm(self.description).compute_joint_frames(joints_rad)

    @cached_property
    def _world_from_first_link(self) -> np.ndarray:
        if self.description is None:
            return self.world_from_base
        return self.world_from_base @ self.description.zero_frames[0]

    @cached_property
    def _inverse_transforms(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.inv(self.world_from_base), make_pose(-self.flange_from_tool[:3, 3])

    @cached_property
    def collision_model(self) -> CollisionModel:
        """Return the volumes that enclose the physical links, gripper and sensors."""
        links = list_ur_capsules(self.ur_model) if self.description is None else self.description.capsules
        base_m = self.world_from_base[:3, 3]
        stand_ends_m = transform_points(np.linalg.inv(self._world_from_first_link), [base_m * (1, 1, 0), base_m])
        return build_collision_model(links, stand_ends_m, self.jaws, self.flange_from_tool[:3, 3])

    @cached_property
    def self_collision_pairs(self) -> list[CapsulePairs]:
        """Return the pairs of the arm's own capsules that must stay `SELF_CLEARANCE_M` apart."""
        if self.description is None:
            return select_ur_pairs(self.collision_model)
        lower_rad, upper_rad = self.joint_limits_rad.T
        joints_rad = np.random.default_rng(0).uniform(lower_rad, upper_rad, (_SELF_COLLISION_SAMPLE_COUNT, 6))
        samples = self.transform_capsules(self.compute_link_frames(joints_rad))
        return select_separable_pairs(self.collision_model, samples, self.description.zero_frames[:-1, :3, 2])

    def is_self_colliding(self, joints_rad: np.ndarray) -> bool:
        """Return whether the arm is within `SELF_CLEARANCE_M` of itself or its stand at the six `joints_rad`."""
        capsules = self.transform_capsules(self.compute_link_frames(joints_rad[None]))
        pair_mask = np.logical_or.reduce([pairs.mask for pairs in self.self_collision_pairs])
        gaps_m, _ = compute_min_gaps_m(capsules, capsules, pair_mask)
        return bool(gaps_m[0] < SELF_CLEARANCE_M)

    def compute_link_frames(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the ... x 7 x 4 x 4 world poses of the base and the six links at ... x 6 `joints_rad`."""
        frames = self.world_from_base @ self._compute_joint_frames(joints_rad)
        return np.insert(frames, 0, self._world_from_first_link, axis=-3)

    def transform_capsules(self, link_frames: np.ndarray) -> CapsuleSet:
        """Return the collision capsules in the world frame, for n x 7 x 4 x 4 `link_frames`."""
        model = self.collision_model
        ends_m = transform_link_points(link_frames, model.frame_indices.repeat(2), model.ends_m.reshape(-1, 3))
        return CapsuleSet(ends_m.reshape(-1, *model.ends_m.shape), model.radii_m)

    def compute_skeleton_m(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return ... x 12 x 3 world points at `joints_rad`. Points i and i + 1 are the ends of `LINK_NAMES[i]`."""
        frames = self.world_from_base @ self._compute_joint_frames(joints_rad)
        shoulder, elbow, wrist_1, wrist_2, wrist_3, flange = np.moveaxis(frames[..., :3, 3], -2, 0)
        offset_axis = frames[..., 0, :3, 2] if self.description is None else np.zeros(3)
        tool_axis = frames[..., 5, :3, 2]
        upper_arm_offset_m = _UPPER_ARM_OFFSET_M * offset_axis
        forearm_offset_m = _FOREARM_OFFSET_M * offset_axis
        base = np.broadcast_to(self.world_from_base[:3, 3], flange.shape)
        pads = frames[..., 5, :3, :] @ self.flange_from_tool[:, 3]
        palm = pads + (self.jaws.fingertip_offset_m - self.jaws.finger_length_m - LINK_RADII_M[-2]) * tool_axis
        return np.stack([
            base * (1, 1, 0), base, shoulder, shoulder + upper_arm_offset_m,
            elbow + upper_arm_offset_m, elbow + forearm_offset_m,
            wrist_1 + forearm_offset_m, wrist_2, wrist_3, flange, palm, pads,
        ], axis=-2)  # fmt: skip

    def compute_fingertips_m(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the ... x 4 x 3 world positions of the open fingers' outer corners at `joints_rad`."""
        half_x_m = self.jaws.pad_width_m / 2
        half_y_m = self.jaws.opening_m / 2 + self.jaws.finger_thickness_m
        corners = np.array(
            list(product((-half_x_m, half_x_m), (-half_y_m, half_y_m), [self.jaws.fingertip_offset_m], [1]))
        )
        return (corners @ self.compute_tool_pose(joints_rad).swapaxes(-1, -2))[..., :3]
