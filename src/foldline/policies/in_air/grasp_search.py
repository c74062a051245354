"""This module implements the search for the next grasp on a garment that hangs from one gripper."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from foldline.affordance.side_view import COLUMN_COUNT
from foldline.cell.station_config import get_other_side
from foldline.core.gripper import Side
from foldline.perception.grasp_candidates import GraspCandidates, GraspTarget
from foldline.perception.reachable_cells import ArmView
from foldline.policies.in_air.grasp_pairs import GraspPair, SpanRange, list_keypoints
from foldline.policies.settings import PolicySettings
from foldline.skills.manipulator import ROTATION_STEP_RAD

STEPS_PER_REVOLUTION = round(2 * np.pi / ROTATION_STEP_RAD)
# A target must be at least this far from the holding gripper.
_ANY_SPAN_M = (0.2, np.inf)
# A same-side partner lies within this fraction of the hanging length. Its symmetric counterpart hangs lower.
_SAME_SIDE_LENGTH_FRACTION = 0.85


class HangingView(NamedTuple):
    """This class holds the `visible` and the `reachable` candidates of the `arm_view` of a garment below `tool_m`."""

    arm_view: ArmView
    visible: GraspCandidates
    reachable: GraspCandidates
    tool_m: np.ndarray

    @property
    def hanging_length_m(self) -> float:
        """Return the distance from the holding gripper down to the lowest visible point."""
        return float(self.tool_m[2] - self.visible.points_m[:, 2].min())


class KeypointQuery(NamedTuple):
    """A query specifies a target `keypoint`, and the range `span_m` of its distance from the holding gripper."""

    keypoint: str
    span_m: SpanRange = _ANY_SPAN_M


class GraspSearch(ABC):
    """A search chooses the next side grasp on the garment that hangs from `holding_arm`.

    `held_keypoint` is the keypoint in that gripper, or None if it is unknown. `settings` has the thresholds.
    """

    # Targets are at most this far from the edge of the silhouette.
    max_edge_distance_cells: ClassVar[int] = COLUMN_COUNT

    def __init__(self, settings: PolicySettings, holding_arm: Side, held_keypoint: str | None) -> None:
        self._settings = settings
        self.holding_arm = holding_arm
        self.grasping_arm = get_other_side(holding_arm)
        self.held_keypoint = held_keypoint
        self.view_count = 1

    @property
    @abstractmethod
    def is_exhausted(self) -> bool:
        """Return whether so many views have given no grasp that the garment should be dropped."""

    @abstractmethod
    def choose_target(self, view: HangingView, pairs: Sequence[GraspPair]) -> GraspTarget | None:
        """Return a grasp target in `view` for one of `pairs`, or None to request another view."""

    @abstractmethod
    def plan_next_rotation(self) -> int | None:
        """Increment the view count, and return the signed number of rotation steps about the tool's axis.

        None means one step in the manipulator's current direction.
        """

    def _make_partner_queries(
        self, pairs: Sequence[GraspPair], hanging_length_m: float, span_m: SpanRange | None = None
    ) -> list[KeypointQuery]:
        """Return a query for each partner of the held keypoint in `pairs`.

        `span_m` overrides each pair's distance range. For a same-side pair, the range is also limited to a fraction of
        the garment's `hanging_length_m`.
        """
        queries = []
        for pair in pairs:
            partner = pair.get_paired_keypoint(self.held_keypoint)
            if partner is None:
                continue
            min_span_m, max_span_m = span_m or pair.span_m
            if pair.is_same_side:
                max_span_m = min(max_span_m, _SAME_SIDE_LENGTH_FRACTION * hanging_length_m)
            queries.append(KeypointQuery(partner, (min_span_m, max_span_m)))
        return queries


class BaselineGraspSearch(GraspSearch):
    """This search follows the paper: it uses fixed rotation steps, independent views and a fixed threshold."""

    @property
    def is_exhausted(self) -> bool:
        """Return whether the garment has made two revolutions."""
        return self.view_count > 2 * STEPS_PER_REVOLUTION

    def choose_target(self, view: HangingView, pairs: Sequence[GraspPair]) -> GraspTarget | None:
        """Return the held keypoint's partner in `pairs`, or any keypoint if it has none, if `view` shows it.

        After one revolution, return the lowest point instead.
        """
        graspable = view.reachable.select_subset(view.reachable.affordance >= self._settings.affordance_threshold)
        queries = self._make_partner_queries(pairs, view.hanging_length_m, _ANY_SPAN_M)
        queries = queries or [KeypointQuery(keypoint) for keypoint in list_keypoints(pairs)]
        for query in queries:
            in_range = graspable.select_by_distance(view.tool_m, query.span_m)
            if target := in_range.find_best_target([query.keypoint], self._settings.keypoint_threshold):
                return target
        return graspable.find_lowest_target(queries[0].keypoint) if self.view_count > STEPS_PER_REVOLUTION else None

    def plan_next_rotation(self) -> None:
        """Increment the view count, and return None, which requests one step in the current direction."""
        self.view_count += 1
