"""This module defines the pairs of keypoints by which a shirt can be folded or hung."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from foldline.garments.classes.shirt import SHIRT

InAirTaskName = Literal["fold", "hang"]
SpanRange = tuple[float, float]


@dataclass(frozen=True)
class GraspPairTuning:
    """These settings define each grasp pair's valid span along the fabric."""

    # From shoulder to shoulder.
    shoulder_span_m: SpanRange = (0.2, 0.52)
    # From one corner of the hem to the other.
    hem_span_m: SpanRange = (0.32, 0.6)
    # From cuff to cuff.
    sleeve_span_m: SpanRange = (0.6, 1.5)
    # From a cuff to the hem's corner on the same side.
    side_span_m: SpanRange = (0.35, 0.85)
    # From the collar to a shoulder.
    collar_span_m: SpanRange = (0.2, 0.38)
    # Between two arbitrary points that serve only to lay the shirt flat.
    wide_span_m: SpanRange = (0.2, np.inf)
    # For hanging, the shoulder target moves this fraction towards the collar, so that the grasp takes no sleeve.
    shoulder_inset_fraction: float = 0.22
    # An edge that has failed is retried only if its ends have unrolled by this much.
    min_unrolled_m: float = 0.04
    # Two demonstrated keypoints are symmetric if they match within this distance, with mirroring allowed.
    symmetry_tolerance_m: float = 0.1
    # The span of a demonstrated pair, as multiples of its distance on the template.
    demonstrated_span_factors: tuple[float, float] = (0.65, 1.3)


_TUNING = GraspPairTuning()


@dataclass(frozen=True)
class GraspPair:
    """This class holds two keypoints, `first` and `second`, that the grippers can hold in either order."""

    first: str
    second: str
    # The range of their distance along the fabric. A match outside this range is wrong.
    span_m: SpanRange
    # Whether the pair folds badly, so that only the paper's baseline uses it.
    is_last_resort: bool = False
    # Whether both are on one side of the shirt. Their symmetric counterparts then hang lowest.
    is_same_side: bool = False
    # If both lie on the torso's top or bottom edge, the keypoint at the corners of the opposite edge.
    far_keypoint: str | None = None
    # Whether the pair serves only to lay the shirt flat.
    is_interim: bool = False

    @property
    def name(self) -> str:
        """Return the pair's name in trial records, such as "shoulder_to_shoulder"."""
        return f"{self.first}_to_{self.second}"

    @property
    def label(self) -> str:
        """Return the pair's name in messages, such as "shoulder to shoulder"."""
        return self.name.replace("_", " ")

    def increase_min_span(self, failed_span_m: float) -> GraspPair:
        """Return a copy whose minimum span exceeds `failed_span_m`, a failed grasp's span, by at least 4 cm."""
        return replace(self, span_m=(max(self.span_m[0], failed_span_m + _TUNING.min_unrolled_m), self.span_m[1]))

    def get_paired_keypoint(self, held_keypoint: str | None) -> str | None:
        """Return the keypoint that completes the pair, or None if `held_keypoint` is not part of it."""
        if held_keypoint == self.first:
            return self.second
        return self.first if held_keypoint == self.second else None


# The outermost fabric at the top of a shirt that lies on the table.
WIDE_PAIR = GraspPair("top", "top", _TUNING.wide_span_m, is_interim=True)


@dataclass(frozen=True)
class InAirGoal:
    """This class holds a task, with its keypoints and its grasp pairs in order of preference."""

    task: InAirTaskName
    # Canonical coordinates by name. Each also stands for its symmetric counterpart.
    keypoints: dict[str, np.ndarray]
    grasp_pairs: Sequence[GraspPair]


def list_keypoints(pairs: Sequence[GraspPair]) -> list[str]:
    """Return the keypoint names of `pairs` in order, without duplicates."""
    return list(dict.fromkeys(name for pair in pairs for name in (pair.first, pair.second)))


def make_goal(task: InAirTaskName) -> InAirGoal:
    """Return the goal with the default keypoints and grasp pairs for `task`."""
    keypoints = {name: SHIRT.keypoints[f"{name}_right"] for name in ("shoulder", "bottom", "sleeve")}
    shoulders = GraspPair("shoulder", "shoulder", _TUNING.shoulder_span_m, far_keypoint="bottom")
    hem = GraspPair("bottom", "bottom", _TUNING.hem_span_m, far_keypoint="shoulder")
    if task != "hang":
        sleeves = GraspPair("sleeve", "sleeve", _TUNING.sleeve_span_m, is_last_resort=True)
        side = GraspPair("sleeve", "bottom", _TUNING.side_span_m, is_last_resort=True, is_same_side=True)
        return InAirGoal(task, keypoints, [shoulders, hem, sleeves, side])

    keypoints["collar"] = SHIRT.keypoints["collar"]
    inset = _TUNING.shoulder_inset_fraction * (keypoints["collar"] - keypoints["shoulder"])
    keypoints["shoulder"] = keypoints["shoulder"] + inset
    collar = GraspPair("collar", "shoulder", _TUNING.collar_span_m, far_keypoint="bottom")
    return InAirGoal(task, keypoints, [shoulders, collar, replace(hem, is_interim=True)])


def make_demonstrated_goal(first: Sequence[float], second: Sequence[float]) -> InAirGoal:
    """Return a folding goal whose only pair is the canonical coordinates `first` and `second`."""
    first_uv = np.array(first)
    second_uv = np.array(second)
    distance_m = float(np.linalg.norm((first_uv - second_uv) * SHIRT.size_m))
    min_factor, max_factor = _TUNING.demonstrated_span_factors
    span_m = (min_factor * distance_m, max_factor * distance_m)
    if SHIRT.compute_error_m(first_uv, second_uv) < _TUNING.symmetry_tolerance_m:
        return InAirGoal("fold", {"taught": first_uv}, [GraspPair("taught", "taught", span_m)])
    same_side = (first_uv[0] - 0.5) * (second_uv[0] - 0.5) > 0
    pair = GraspPair("taught", "other", span_m, is_same_side=same_side)
    return InAirGoal("fold", {"taught": first_uv, "other": second_uv}, [pair])
