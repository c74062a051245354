"""Verify that a shirt, held taut by two grippers, hangs as it would from a valid grasp pair.

Below a correct pair, the two corners of the torso's far edge are level, centred, and as far apart as the grippers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldline.cell.station_config import get_outward_sign
from foldline.core.gripper import SIDES, Side
from foldline.perception.grasp_candidates import GraspCandidates
from foldline.policies.in_air.grasp_pairs import GraspPair, list_keypoints

# Each keypoint's probability on the fabric in a gripper.
HeldProbabilities = dict[str, float]

# A far corner is at least this far to the side of the grippers' midpoint, and this far below them.
_MIN_CORNER_OFFSET_M = 0.03
_MIN_CORNER_DROP_M = 0.15
# It consists of the points above half of the highest closeness, which must reach this value.
_MIN_CORNER_CLOSENESS = 0.13
# The quantile of those points' drop that defines the torso's end.
_END_QUANTILE = 0.97


class FarCorner(NamedTuple):
    """A far corner is `outward_m` beyond its gripper and `drop_m` below it. Its fabric ends at `end_drop_m`."""

    outward_m: float
    drop_m: float
    end_drop_m: float


@dataclass(frozen=True)
class VerificationResult:
    """This class holds the outcome of verifying a grasp pair."""

    # This may be a valid pair other than the intended one.
    pair: GraspPair | None
    # None if the pair is accepted.
    rejection_reason: str | None
    # The arm whose grasp is more likely to be correct.
    better_arm: Side
    # The distance from the grippers to the torso's lower end, if that is visible. A hood hangs lower.
    torso_length_m: float | None = None
    # How far the far corners are from where they should hang, if both are visible.
    error_m: float | None = None


@dataclass(frozen=True)
class GraspPairVerifier:
    """This class checks the held keypoints, their span and the far corners against the valid `pairs`."""

    pairs: Sequence[GraspPair]
    hold_threshold: float
    tolerance_m: float
    # If False, any position along the edge is accepted, but not the sleeve beyond it.
    requires_corners: bool

    def verify_pair(
        self, candidates: GraspCandidates, tools_m: dict[Side, np.ndarray], intended_pair: GraspPair | None
    ) -> VerificationResult:
        """Verify the grasps of the grippers at the positions `tools_m`, on the shirt that `candidates` describes.

        If no valid pair is identified, the result contains `intended_pair`, the pair that the policy targeted.
        """
        held = {side: candidates.compute_held_probabilities(tool_m) for side, tool_m in tools_m.items()}
        keypoints = list_keypoints(self.pairs)
        better_arm = max(SIDES, key=lambda side: max(held[side][name] for name in keypoints))
        span_m = float(np.linalg.norm(tools_m["left"] - tools_m["right"]))
        pair, rejection_reason = self._identify_pair(held, span_m, intended_pair)
        if rejection_reason is not None or pair is None or pair.far_keypoint is None:
            return VerificationResult(pair, rejection_reason, better_arm)

        left, right = (locate_far_corner(candidates, pair.far_keypoint, side, tools_m[side]) for side in SIDES)
        if left is None or right is None:
            return VerificationResult(pair, "a corner of the far edge is hidden", better_arm)
        error_m = self._compute_error_m(left, right)
        if error_m > self.tolerance_m:
            rejection_reason = f"its far corners are {error_m:.2f} m off"
        if not self.requires_corners:
            better_arm = "left" if left.outward_m > right.outward_m else "right"
        elif abs(left.drop_m - right.drop_m) > self.tolerance_m:
            # The far edge hangs higher below the grasp that is further from the held edge.
            better_arm = "left" if left.drop_m > right.drop_m else "right"
        return VerificationResult(pair, rejection_reason, better_arm, max(left.end_drop_m, right.end_drop_m), error_m)

    def _identify_pair(
        self, held: dict[Side, HeldProbabilities], span_m: float, intended_pair: GraspPair | None
    ) -> tuple[GraspPair | None, str | None]:
        """Return the pair that each arm's keypoint probabilities in `held` indicate, and a rejection reason or None.

        If no pair matches, or the gripper distance `span_m` is outside its range, return `intended_pair` with the
        reason.
        """
        left, right = (identify_held_keypoint(held[side], self.hold_threshold) for side in SIDES)
        pair = next((pair for pair in self.pairs if right and pair.get_paired_keypoint(left) == right), None)
        if pair is None:
            return intended_pair, f"the grippers seem to hold {left or 'the body'} and {right or 'the body'}"
        if not pair.span_m[0] <= span_m <= pair.span_m[1]:
            return intended_pair, f"a span of {span_m:.2f} m is not {pair.label}"
        if pair.is_interim:
            return pair, "held by its hem"
        return pair, None

    def _compute_error_m(self, left: FarCorner, right: FarCorner) -> float:
        """Return the largest deviation of the corners `left` and `right` in level, centre and half width."""
        level_error_m = abs(left.drop_m - right.drop_m)
        if not self.requires_corners:
            # A gripper beyond the corner below it holds a sleeve.
            return max(level_error_m / 2, -left.outward_m, -right.outward_m)
        mean_outward_m = (left.outward_m + right.outward_m) / 2
        return max(level_error_m, abs(left.outward_m - right.outward_m) / 2, abs(mean_outward_m))


def identify_held_keypoint(probabilities: HeldProbabilities, min_probability: float) -> str | None:
    """Return the keypoint with the highest of `probabilities`, or None if that is below `min_probability`."""
    keypoint = max(probabilities, key=probabilities.__getitem__)
    return keypoint if probabilities[keypoint] >= min_probability else None


def locate_far_corner(candidates: GraspCandidates, keypoint: str, side: Side, tool_m: np.ndarray) -> FarCorner | None:
    """Return where `candidates` show `keypoint` below the gripper `side` at `tool_m`, or None if they do not."""
    outward_x_m = get_outward_sign(side) * candidates.points_m[:, 0]
    drops_m = tool_m[2] - candidates.points_m[:, 2]
    closeness = candidates.closeness[keypoint] * (outward_x_m > _MIN_CORNER_OFFSET_M) * (drops_m > _MIN_CORNER_DROP_M)
    if closeness.max(initial=0) < _MIN_CORNER_CLOSENESS:
        return None
    is_corner = closeness > closeness.max() / 2
    weights = closeness[is_corner]
    return FarCorner(
        outward_m=float(np.average(outward_x_m[is_corner], weights=weights) - abs(tool_m[0])),
        drop_m=float(np.average(drops_m[is_corner], weights=weights)),
        end_drop_m=float(np.quantile(drops_m[is_corner], _END_QUANTILE)),
    )
