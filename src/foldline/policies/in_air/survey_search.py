"""Implement the default search: survey the hanging garment, and grasp only above a calibrated confidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from foldline.cell.station_config import get_outward_sign
from foldline.core.gripper import Side
from foldline.perception.grasp_candidates import GraspCandidates, GraspTarget
from foldline.perception.keypoint_confidence import compute_grasp_confidences
from foldline.policies.in_air.grasp_pairs import GraspPair, list_keypoints
from foldline.policies.in_air.grasp_search import STEPS_PER_REVOLUTION, GraspSearch, HangingView, KeypointQuery
from foldline.policies.in_air.grasp_verification import HeldProbabilities, identify_held_keypoint
from foldline.policies.settings import PolicySettings
from foldline.skills.manipulator import ROTATION_STEP_RAD


@dataclass(frozen=True)
class SurveyTuning:
    """These settings define the number of views of a search, and the rotation between them."""

    # The views of one survey, which are a quarter turn apart while nothing is detected.
    survey_view_count: int = 4
    # The surveys before a reset, while the held keypoint's partner is sought and while any keypoint is.
    partner_survey_count: int = 2
    keypoint_survey_count: int = 1
    # The bearing to which a detection is rotated. A flap that points slightly away from the camera is unoccluded.
    target_bearing_rad: float = 0.2
    # The closeness above which a detection directs the rotation.
    min_steering_closeness: float = 0.25
    # The second look from the pregrasp pose searches within this height of the first one's target.
    max_correction_m: float = 0.1
    # A target has fabric this many cells below it. At the very tip, the pads take too little.
    min_tip_distance_cells: int = 2
    # After a missed grasp, targets within this distance of its height are skipped.
    missed_radius_m: float = 0.025
    # A grasp that only has to lay the shirt flat needs this fraction of the confidence threshold.
    spreading_confidence_fraction: float = 0.3
    # A reset avoids a cuff above this probability, because from a long sleeve the torso would reach the table.
    max_cuff_probability: float = 0.3


_TUNING = SurveyTuning()


class SurveyGraspSearch(GraspSearch):
    """This search identifies the held keypoint, and seeks its partner, then any keypoint, then the lowest point."""

    max_edge_distance_cells = 3

    def __init__(self, settings: PolicySettings, holding_arm: Side, held_keypoint: str | None) -> None:
        super().__init__(settings, holding_arm, held_keypoint)
        self._intended_keypoint = held_keypoint
        self._held_history: list[HeldProbabilities] = []
        self._queries: list[KeypointQuery] = []
        self._missed_heights_m: list[float] = []
        self._step_count = 1
        # Whether the next grasp may be rough, because the shirt can be laid flat with it.
        self.accepts_spreading_grasp = False

    @property
    def is_exhausted(self) -> bool:
        """Return whether not even the lowest point was graspable in at least three further surveys."""
        return self.view_count > (_TUNING.partner_survey_count + 4) * _TUNING.survey_view_count

    def choose_target(self, view: HangingView, pairs: Sequence[GraspPair]) -> GraspTarget | None:
        """Return a confident target in `view` for one of `pairs`, or the lowest point after the surveys, or None."""
        verified_keypoint = self._identify_held_keypoint(view, pairs)
        # Checking a wrong pair costs less than handing a right one over.
        self.held_keypoint = verified_keypoint or self._intended_keypoint
        queries = self._make_partner_queries(pairs, view.hanging_length_m)
        # The first pair is the most reliable, so its keypoint justifies giving up any other.
        holds_first_pair = pairs[0].get_paired_keypoint(verified_keypoint) is not None
        survey_count = _TUNING.partner_survey_count if holds_first_pair else _TUNING.keypoint_survey_count
        completed_survey_count = (self.view_count - 1) // _TUNING.survey_view_count
        if completed_survey_count >= survey_count and not self.accepts_spreading_grasp:
            queries += map(KeypointQuery, list_keypoints(pairs))
        elif not holds_first_pair or completed_survey_count >= survey_count:
            queries.append(KeypointQuery(pairs[0].first))
        self._queries = queries
        self._step_count = self._compute_step_count(view, queries)
        reachable = self._select_eligible_candidates(view)
        target = self._find_confident_target(view, reachable)
        if target is None and completed_survey_count > survey_count:
            return self._find_reset_target(reachable, queries[0].keypoint)
        return target

    def confirm_target(self, view: HangingView, target: GraspTarget) -> GraspTarget | None:
        """Return the best grasp in `view`, the second look at `target`, if it is still confident."""
        reachable = self._select_eligible_candidates(view)
        nearby = reachable.select_subset(
            np.abs(reachable.points_m[:, 2] - target.point_m[2]) < _TUNING.max_correction_m
        )
        self._step_count = self._compute_step_count(view, self._queries)
        if target.instead_of is not None:
            return self._find_reset_target(nearby, target.instead_of)
        return self._find_confident_target(view, nearby)

    def record_miss(self, target: GraspTarget) -> None:
        """Exclude the height of `target`, whose grasp has failed, from this search."""
        self._missed_heights_m.append(float(target.point_m[2]))

    def plan_next_rotation(self) -> int:
        """Increment the view count, and return the signed step count that turns the visible side to the free arm."""
        self.view_count += 1
        return -get_outward_sign(self.grasping_arm) * self._step_count

    def _identify_held_keypoint(self, view: HangingView, pairs: Sequence[GraspPair]) -> str | None:
        """Return the keypoint of `pairs` that `view` and the earlier views show beside the gripper, if any."""
        self._held_history.append(view.visible.compute_held_probabilities(view.tool_m))
        means = {name: float(np.mean([held[name] for held in self._held_history])) for name in list_keypoints(pairs)}
        return identify_held_keypoint(means, self._settings.hold_threshold)

    def _select_eligible_candidates(self, view: HangingView) -> GraspCandidates:
        """Return the reachable candidates of `view` that are neither at a tip nor at the height of a missed grasp."""
        rows, columns, _ = cast(np.ndarray, view.reachable.side_grasps).T
        is_fabric = np.isfinite(view.arm_view.view.depth_m)
        has_fabric_below = is_fabric[np.minimum(rows + _TUNING.min_tip_distance_cells, len(is_fabric) - 1), columns]
        miss_distances_m = np.abs(view.reachable.points_m[:, 2:] - self._missed_heights_m)
        return view.reachable.select_subset(has_fabric_below & (miss_distances_m > _TUNING.missed_radius_m).all(1))

    def _find_confident_target(self, view: HangingView, reachable: GraspCandidates) -> GraspTarget | None:
        """Return the best of the `reachable` candidates of `view` for the first query that is confident."""
        fraction = _TUNING.spreading_confidence_fraction if self.accepts_spreading_grasp else 1
        for keypoint, span_m in self._queries:
            candidates = reachable.select_by_distance(view.tool_m, span_m)
            confidences = compute_grasp_confidences(view.arm_view, view.visible, candidates, keypoint)
            if confidences.max(initial=-1) >= fraction * self._settings.confidence_threshold:
                reason = f"{keypoint} with confidence {confidences.max():.2f}"
                return candidates.make_target(int(confidences.argmax()), reason, keypoint)
        return None

    def _find_reset_target(self, reachable: GraspCandidates, instead_of: str) -> GraspTarget | None:
        is_cuff = reachable.keypoint_probabilities.get("sleeve", 0) > _TUNING.max_cuff_probability
        is_graspable = reachable.affordance >= self._settings.affordance_threshold
        return reachable.select_subset(is_graspable & ~np.asarray(is_cuff)).find_lowest_target(instead_of)

    def _compute_step_count(self, view: HangingView, queries: Sequence[KeypointQuery]) -> int:
        """Return the number of steps that rotate the first of `queries` that `view` shows to the target bearing.

        Without a detection before that bearing, return a quarter turn.
        """
        offsets_m = view.visible.points_m - view.tool_m
        # A bearing is 0 towards the grasping arm, and positive away from the camera.
        bearings_rad = np.arctan2(offsets_m[:, 1], offsets_m[:, 0] * get_outward_sign(self.grasping_arm))
        step_counts = np.round((_TUNING.target_bearing_rad - bearings_rad) / ROTATION_STEP_RAD).astype(int)
        distances_m = np.linalg.norm(offsets_m, axis=1)
        for keypoint, (min_span_m, max_span_m) in queries:
            is_eligible = (step_counts > 0) & (distances_m > min_span_m) & (distances_m < max_span_m)
            closeness = view.visible.closeness[keypoint] * is_eligible
            if closeness.max() > _TUNING.min_steering_closeness:
                return int(step_counts[closeness.argmax()])
        return STEPS_PER_REVOLUTION // _TUNING.survey_view_count
