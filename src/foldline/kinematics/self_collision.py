"""Select the pairs of an arm's own capsules that the safety layer keeps apart."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foldline.kinematics.arm_description import are_parallel
from foldline.kinematics.capsules import CapsuleSet, compute_min_gaps_m
from foldline.kinematics.collision_model import FLANGE_FRAME, CollisionModel

SELF_CLEARANCE_M = 0.01
_FOREARM_FRAME = 3
# Capsules that are within the clearance in this fraction of all poses overlap because they share a joint's housing.
_PERMANENT_OVERLAP_FRACTION = 0.9


class CapsulePairs(NamedTuple):
    """This record holds a k x k `mask` of capsule pairs, and the first joint that changes their distances."""

    mask: np.ndarray
    first_joint: int


def select_ur_pairs(model: CollisionModel) -> list[CapsulePairs]:
    """Return the pairs of capsules in the `model` of a UR arm. Its construction keeps all other pairs apart."""
    frame_indices = model.frame_indices
    names = model.link_names
    arm_pairs = np.outer(frame_indices < _FOREARM_FRAME - 1, (frame_indices >= _FOREARM_FRAME) & (names != "elbow"))
    arm_pairs |= np.outer(frame_indices < _FOREARM_FRAME, frame_indices > _FOREARM_FRAME)
    wrist_pairs = np.outer(frame_indices == _FOREARM_FRAME, frame_indices == FLANGE_FRAME)
    wrist_pairs &= ~np.outer(names == "wrist 1", names == "flange")
    return [CapsulePairs(arm_pairs, 0), CapsulePairs(wrist_pairs, _FOREARM_FRAME)]


def select_separable_pairs(model: CollisionModel, samples: CapsuleSet, joint_axes: np.ndarray) -> list[CapsulePairs]:
    """Return the pairs of capsules of `model`, except those that the arm's construction and joint limits keep apart.

    Those are adjacent links, the links on both sides of a shoulder or wrist, where two of the 6 x 3 `joint_axes` cross,
    and capsules that overlap in nearly all the random poses `samples`.
    """
    frame_indices = model.frame_indices
    is_checked = np.less.outer(frame_indices + 1, frame_indices)
    is_arm_link = ~np.isin(model.link_names, ("stand", "gripper", "fingers"))
    for index, axes in enumerate(pairwise(joint_axes)):
        if not are_parallel(*axes):
            is_checked &= ~np.outer(is_arm_link & (frame_indices == index), is_arm_link & (frame_indices == index + 2))
    for first_index, second_index in np.argwhere(is_checked):
        pair_mask = np.zeros_like(is_checked)
        pair_mask[first_index, second_index] = True
        gaps_m, _ = compute_min_gaps_m(samples, samples, pair_mask)
        is_checked[first_index, second_index] = (gaps_m < SELF_CLEARANCE_M).mean() < _PERMANENT_OVERLAP_FRACTION
    groups = [CapsulePairs(is_checked & (frame_indices == joint)[:, None], joint) for joint in range(FLANGE_FRAME)]
    return [group for group in groups if group.mask.any()]
