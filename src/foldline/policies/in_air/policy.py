"""Implement the default in-air policy, which verifies its grasps and uses the table only as a last resort."""

from typing import cast

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.gripper import SIDES, GraspClass, Side
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspTarget
from foldline.perception.models import PolicyModels
from foldline.perception.table_view import TableView
from foldline.policies.decision import DebugObservation, Decision
from foldline.policies.failures import Failure, FailureType
from foldline.policies.in_air.base import MAX_ATTEMPTS, InAirPolicy, StateResult
from foldline.policies.in_air.grasp_pairs import WIDE_PAIR, GraspPair, InAirGoal
from foldline.policies.in_air.grasp_verification import GraspPairVerifier, identify_held_keypoint
from foldline.policies.in_air.survey_search import SurveyGraspSearch
from foldline.policies.in_air.table_regrasp import TableRegrasp, choose_fold_regrasp, choose_hang_regrasp
from foldline.policies.settings import PolicySettings
from foldline.skills.lay_down import lay_down_garment
from foldline.skills.manipulator import GraspResult
from foldline.skills.pick_and_place import pick_fabric

_ATTEMPTS_PER_REGRASP = 2
# From this attempt on, the table is a more reliable use of the remaining ones than another search.
_TABLE_ATTEMPT = 4
# Fabric that hangs more than this below the torso is a hood.
_MIN_HOOD_LENGTH_M = 0.055
# The amount by which tensioning may exceed the pair's span.
_SPAN_MARGIN_M = 0.03


class SurveyPolicy(InAirPolicy):
    """This policy surveys the shirt for confident grasps and checks the pair. It can regrasp on the table."""

    _search_class = SurveyGraspSearch

    def __init__(
        self, cell: Cell, models: PolicyModels, settings: PolicySettings, goal: InAirGoal, rng: np.random.Generator
    ) -> None:
        super().__init__(cell, models, settings, goal, rng)
        # The table regrasp from which the current grasps come, if any.
        self._regrasp: TableRegrasp | None = None
        self._state_handlers |= {"spreading": self._lay_garment_flat, "pinching": self._regrasp_from_table}

    @property
    def _survey(self) -> SurveyGraspSearch:
        return cast(SurveyGraspSearch, self._search)

    def _restart_search(self, holding_arm: Side, held_keypoint: str | None) -> None:
        super()._restart_search(holding_arm, held_keypoint)
        self._regrasp = None

    def _get_air_pairs(self) -> list[GraspPair]:
        return [pair for pair in self._get_table_pairs() if not pair.is_interim]

    def _get_table_pairs(self) -> list[GraspPair]:
        return [pair for pair in self._goal.grasp_pairs if not pair.is_last_resort]

    def _list_pick_keypoints(self) -> list[str]:
        # A shirt that hangs by its hem seldom shows a second grasp.
        return [self._goal.grasp_pairs[0].first]

    def _search_target(self) -> StateResult:
        self._survey.accepts_spreading_grasp = self._must_use_table()
        return super()._search_target()

    def _grasp_target(self) -> StateResult:
        target = cast(GraspTarget, self._previous_debug.target)
        result = super()._grasp_target()
        if result.event == "missed":
            self._survey.record_miss(target)
        return result

    def _confirm_target(self, target: GraspTarget, point_m: np.ndarray | None) -> GraspTarget | None:
        observation = self._observe_garment()
        if not len(observation.points_m):
            return None
        view = self._analyse_view(observation, single_pass=False)
        return self._survey.confirm_target(view, target)

    def _accepts_grasp(self, grasp: GraspClass, target: GraspTarget) -> bool:
        # A temporary grasp only has to bear the shirt.
        is_temporary = target.keypoint is None or self._must_use_table()
        return grasp == GraspClass.GOOD or (grasp == GraspClass.TOO_MANY_LAYERS and is_temporary)

    def _find_completed_pair(self, target: GraspTarget) -> GraspPair | None:
        pair = super()._find_completed_pair(target)
        if pair is not None and self._cell.get_span_m() < pair.span_m[1]:
            return pair
        # A shirt that is laid down by a reset grasp seldom lies flat.
        return WIDE_PAIR if self._must_use_table() and target.keypoint is not None else None

    def _get_max_span_m(self) -> float:
        return np.inf if self._pair is None else self._pair.span_m[1] + _SPAN_MARGIN_M

    def _check_grasps(self) -> StateResult:
        is_interim = self._pair is not None and self._pair.is_interim
        observation = self._observe_garment(colour=not is_interim)
        if recovery := self._recover_lost_grasps(observation):
            return recovery
        self._measure_garment(observation)
        if not is_interim:
            return self._verify_pair(observation) or self._accept_pair()
        if not self._can_regrasp(1):
            return StateResult.from_failure(Failure.from_type(FailureType.OUT_OF_ATTEMPTS))
        return StateResult("doubted", "this pair only spreads the shirt")

    def _verify_pair(self, observation: GarmentObservation) -> StateResult | None:
        """Verify the held pair in `observation`. Return None if it is accepted or no attempt remains to improve it.

        Otherwise return the transition that lays the shirt flat, or release one grasp and return the transition that
        resumes the search from the better one.
        """
        candidates = self._compute_candidates(observation, single_pass=False)
        tools_m = {side: self._cell.get_tool_pose(side)[:3, 3] for side in SIDES}
        verifier = GraspPairVerifier(
            self._get_table_pairs(),
            self._settings.hold_threshold,
            self._settings.pair_tolerance_m,
            requires_corners=self._goal.task == "fold",
        )
        result = verifier.verify_pair(candidates, tools_m, self._pair)
        self._pair = result.pair
        self._debug.pair_error_m = result.error_m
        if result.torso_length_m and self._hanging_length_m - result.torso_length_m > _MIN_HOOD_LENGTH_M:
            self._hood_length_m = self._hanging_length_m - result.torso_length_m
        if result.rejection_reason is None:
            return None
        if self._regrasp is not None:
            return StateResult("doubted", result.rejection_reason) if self._can_regrasp(1) else None
        if self._must_use_table():
            return StateResult("doubted", result.rejection_reason)
        if self.attempts >= MAX_ATTEMPTS:
            return None
        held = candidates.compute_held_probabilities(tools_m[result.better_arm])
        held_keypoint = identify_held_keypoint(held, self._settings.hold_threshold)
        return self._keep_single_grasp(result.better_arm, result.rejection_reason, held_keypoint)

    def _lay_garment_flat(self) -> StateResult:
        held_span_m = self._cell.get_span_m()
        lay_down_garment(self._manipulator, self._hanging_length_m)
        previous_pair = self._pair if self._regrasp else None
        self._pair = None
        self._regrasp = None

        view = self._observe_table()
        if view is None:
            return StateResult("missed", "no garment on the table")
        pairs = [
            pair.increase_min_span(held_span_m) if previous_pair and pair.name == previous_pair.name else pair
            for pair in self._get_table_pairs()
            if self._can_regrasp(_count_required_regrasps(pair))
        ]
        choose_regrasp = choose_fold_regrasp if self._goal.task == "fold" else choose_hang_regrasp
        allow_wide_grasp = self._can_regrasp(_count_required_regrasps(WIDE_PAIR))
        regrasp = choose_regrasp(self._cell.station, view, pairs, allow_wide_grasp, previous_pair)
        if regrasp is None:
            return StateResult("missed", "no two corners lie within reach")
        self._pair = regrasp.pair
        self._regrasp = regrasp
        return StateResult("found", " and ".join(target.reason for target in regrasp.targets.values()))

    def _regrasp_from_table(self) -> StateResult:
        regrasp = cast(TableRegrasp, self._regrasp)

        def report_grasp(side: Side, result: GraspResult) -> None:
            self.attempts += 1
            debug = DebugObservation(target=regrasp.targets[side], arm=side, grasp_result=result)
            self._on_decision(Decision(self._cell.clock.get_time_s(), "pinching", f"the {side} arm has closed", debug))

        picks_m = {side: target.point_m[:2] for side, target in regrasp.targets.items()}
        can_retry = self._can_regrasp(_count_required_regrasps(regrasp.pair) + 1)
        if not pick_fabric(self._manipulator, regrasp.view, picks_m, report_grasp, max_attempts=2 if can_retry else 1):
            self._pair = None
            return StateResult("missed", "touch found too little fabric at a corner")
        self._search = SurveyGraspSearch(self._settings, "left", regrasp.targets["left"].keypoint)
        return StateResult("paired", "both corners are held")

    def _observe_table(self) -> TableView | None:
        observation = self._observe_garment()
        if not len(observation.points_m):
            return None
        view = TableView.from_observation(observation, self._models.descriptors, "shirt", observation.points_m[:, :2])
        return view if len(view.fabric_m) else None

    def _can_regrasp(self, regrasp_count: int) -> bool:
        return self.attempts + _ATTEMPTS_PER_REGRASP * regrasp_count <= MAX_ATTEMPTS

    def _must_use_table(self) -> bool:
        """Return whether the time or the attempts for the air are spent, and a table regrasp is still possible."""
        if self._settings.in_air or self._goal.grasp_pairs[0].far_keypoint is None:
            return False
        is_late = self.attempts >= _TABLE_ATTEMPT or self._get_elapsed_s() > self._settings.air_time_limit_s
        return is_late and self._can_regrasp(_count_required_regrasps(WIDE_PAIR))


def _count_required_regrasps(pair: GraspPair) -> int:
    """Return the number of table regrasps from grasping `pair` until the final pair is held."""
    return 2 if pair.is_interim else 1
