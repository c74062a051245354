"""Measure the gaps between the arms and obstacles, and the joint deviations that those gaps permit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldline.cell.station_config import Station
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.capsules import CapsuleSet, compute_min_gaps_m
from foldline.kinematics.collision_model import FLANGE_FRAME, transform_link_points
from foldline.kinematics.self_collision import SELF_CLEARANCE_M

MAX_TOLERANCE_RAD = 0.02
# Joint deviations may not use these margins. The first covers the error of the table's height map, and the second
# covers the calibration error and the motion between samples.
_TABLE_MARGIN_M = 0.001
_CAPSULE_MARGIN_M = 0.005
# Added to first-order lever arms. It bounds the second-order displacement at MAX_TOLERANCE_RAD, and a table's slope.
_LEVER_MARGIN_M = 0.2
# A gap this wide permits about MAX_TOLERANCE_RAD on both arms, so a lower bound on it is enough.
_WIDE_GAP_M = 0.12


class PosedArm:
    """This class holds the collision volumes of `arm` at the n x 6 joint angles `joints_rad`."""

    def __init__(self, arm: MountedArm, joints_rad: np.ndarray) -> None:
        self.model = arm.collision_model
        self.self_collision_pairs = arm.self_collision_pairs
        self._frames = arm.compute_link_frames(joints_rad)
        self.capsules = arm.transform_capsules(self._frames)
        self.tool_m = self._frames[:, FLANGE_FRAME, :3] @ arm.flange_from_tool[:, 3]
        self._spheres_m = transform_link_points(
            self._frames, self.model.sphere_frame_indices, self.model.sphere_centres_m
        )
        table_m = arm.get_table_height_m(self._spheres_m)
        self.heights_m = self._spheres_m[..., 2] - self.model.sphere_radii_m - table_m

    @cached_property
    def joint_levers_m(self) -> np.ndarray:
        """Return, for each pose and joint, the largest distance from the joint axis to a capsule end that it moves."""
        ends_m = self.capsules.ends_m.reshape(len(self._frames), -1, 3)
        origins_m = self._frames[:, :6, :3, 3]
        axes = self._frames[:, :6, :3, 2]
        along_m = axes @ ends_m.mT - np.vecdot(axes, origins_m)[..., None]
        squared_m2 = np.vecdot(ends_m, ends_m)[:, None] - 2 * origins_m @ ends_m.mT
        squared_m2 += np.vecdot(origins_m, origins_m)[..., None] - along_m**2
        is_moved = self.model.frame_indices.repeat(2) > np.arange(6)[:, None]
        return np.sqrt((squared_m2 * is_moved).max(axis=2))

    def compute_lever_m(self, first_joint: int = 0) -> np.ndarray:
        """Return, for each pose, a bound on capsule displacement per radian of the joints from `first_joint` on."""
        return self.joint_levers_m[:, first_joint:].sum(axis=1) + _LEVER_MARGIN_M

    def compute_table_tolerances_rad(self) -> np.ndarray:
        """Return, for each pose, the maximum deviation of all joints at which every link stays above the table."""
        # A rotation about `axis` through `origin` raises a point at the rate (z x axis) . (point - origin).
        gradients = np.cross((0, 0, 1), self._frames[:, :6, :3, 2])
        rates_m = gradients @ self._spheres_m.mT - np.vecdot(gradients, self._frames[:, :6, :3, 3])[..., None]
        is_moved = self.model.sphere_frame_indices > np.arange(6)[:, None]
        levers_m = (np.abs(rates_m) * is_moved).sum(axis=1) + _LEVER_MARGIN_M
        return ((self.heights_m - _TABLE_MARGIN_M) / levers_m).min(axis=1)


@dataclass(frozen=True)
class Clearance:
    """A clearance holds the capsule gap at each pose, the required gap, and the error message for a violation."""

    gaps_m: np.ndarray
    required_m: float
    message: str
    # The arms that can close the gap, and the first of their joints that can.
    sides: tuple[Side, ...]
    first_joint: int = 0

    def compute_tolerances_rad(self, arms: Mapping[Side, PosedArm]) -> np.ndarray:
        """Return, for each pose of `arms`, the maximum deviation of all joints that does not close the gap."""
        levers_m = sum(arms[side].compute_lever_m(self.first_joint) for side in self.sides)
        return (self.gaps_m - _CAPSULE_MARGIN_M) / levers_m


def measure_clearances(station: Station, arms: Mapping[Side, PosedArm]) -> Iterator[Clearance]:
    """Yield the clearances of each of `arms` from its own links and from the fixtures of `station`."""
    required_m = station.limits.arm_clearance_m
    fixtures = CapsuleSet(
        np.array([(start_m, end_m) for start_m, end_m, _ in station.fixtures], float).reshape(1, -1, 2, 3),
        np.array([radius_m for _, _, radius_m in station.fixtures]),
    )
    for side, arm in arms.items():
        message = f"The {side} arm would run into itself or its stand."
        for pair_mask, first_joint in arm.self_collision_pairs:
            gaps_m, _ = compute_min_gaps_m(arm.capsules, arm.capsules, pair_mask)
            yield Clearance(gaps_m, SELF_CLEARANCE_M, message, (side,), first_joint)
        if station.fixtures:
            gaps_m, _ = compute_min_gaps_m(arm.capsules, fixtures)
            message = f"The {side} arm would come closer than {required_m} m to the peg or an obstacle."
            yield Clearance(gaps_m, required_m, message, (side,))


def measure_arm_clearance(station: Station, arms: Mapping[Side, PosedArm], max_skew_samples: int = 0) -> Clearance:
    """Return the clearance between the two `arms`, with the required gap from the limits of `station`.

    Either arm may be up to `max_skew_samples` poses ahead of the other.
    """
    left = arms["left"]
    right = arms["right"]
    gaps_m, capsule_pairs = compute_min_gaps_m(left.capsules, right.capsules)
    left_index, right_index = capsule_pairs[gaps_m.argmin()]
    links = f"left arm's {left.model.link_names[left_index]} and the right arm's {right.model.link_names[right_index]}"
    required_m = station.limits.arm_clearance_m
    if max_skew_samples and gaps_m.min() >= required_m:
        gaps_m = _compute_min_gap_under_skew(
            left.capsules, right.capsules, gaps_m, max_skew_samples, max(_WIDE_GAP_M, required_m)
        )
    return Clearance(gaps_m, required_m, f"The {links} would come closer than {required_m} m.", SIDES)


def _compute_min_gap_under_skew(
    left: CapsuleSet, right: CapsuleSet, gaps_m: np.ndarray, max_skew_samples: int, exact_below_m: float
) -> np.ndarray:
    """Return, for each pose index, a lower bound on the gap between the capsules `left` and `right` under skew.

    One arm is at that index, and the other is up to `max_skew_samples` poses from it. The bounds are derived from the
    unskewed `gaps_m`, and those below `exact_below_m` are replaced by exact gaps.
    """
    offsets = np.arange(-max_skew_samples, max_skew_samples + 1)
    left_indices = np.arange(len(gaps_m)).repeat(len(offsets))
    right_indices = np.clip(left_indices + np.tile(offsets, len(gaps_m)), 0, len(gaps_m) - 1)
    steps_m = np.linalg.norm(np.diff(right.ends_m, axis=0), axis=-1).max(axis=(1, 2))
    travel_m = np.append(0, steps_m.cumsum())
    skewed_m = gaps_m[left_indices] - np.abs(travel_m[right_indices] - travel_m[left_indices])
    is_near = skewed_m < exact_below_m
    skewed_m[is_near], _ = compute_min_gaps_m(left, right, None, (left_indices[is_near], right_indices[is_near]))
    min_gaps_m = gaps_m.copy()
    np.minimum.at(min_gaps_m, left_indices, skewed_m)
    np.minimum.at(min_gaps_m, right_indices, skewed_m)
    return min_gaps_m
