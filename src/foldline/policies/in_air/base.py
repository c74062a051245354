"""This module implements the state handlers that all in-air policies share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Self, cast

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.crops import Crop
from foldline.core.gripper import SIDES, GraspClass, Side
from foldline.descriptors.categories import Category, get_rejection_reason
from foldline.garments.classes.shirt import SHIRT
from foldline.perception import grasp_candidates
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspCandidates, GraspTarget
from foldline.perception.models import PolicyModels
from foldline.perception.reachable_cells import make_arm_view
from foldline.policies.decision import DebugObservation, Decision
from foldline.policies.failures import Failure, FailureType
from foldline.policies.in_air.grasp_pairs import GraspPair, InAirGoal
from foldline.policies.in_air.grasp_search import GraspSearch, HangingView
from foldline.policies.in_air.state_machine import InAirStateMachine
from foldline.policies.settings import PolicySettings
from foldline.skills.fold_from_air import fold_from_air, measure_hanging_length_m
from foldline.skills.hang_on_peg import hang_on_peg
from foldline.skills.manipulator import Manipulator, sample_high_point_m
from foldline.skills.side_grasp import approach_point_m
from foldline.skills.tension import tension_garment

# The number of grasps that the definition of a trial allows.
MAX_ATTEMPTS = 12
# On a flat garment, depth detects only the wrinkles, and a crop of one wrinkle cannot be classified.
_MIN_CROP_HALF_SIZE_M = 0.1
_STATES_WITH_LIMIT_CHECK = ("picking", "searching")
_STATES_WITHOUT_RECOVERY = ("picking", "folding", "hanging")


@dataclass(frozen=True)
class StateResult:
    """A state handler returns this result: the transition's `event`, its `reason`, and the `failure` of an abort."""

    event: str
    reason: str
    failure: Failure | None = None

    @classmethod
    def from_failure(cls, failure: Failure) -> Self:
        """Return the result that aborts the policy with `failure`."""
        return cls("gave_up", failure.message, failure)


class InAirPolicy(ABC):
    """This policy lifts a shirt, finds a grasp pair while it hangs, and folds or hangs it.

    It uses only the cell's sensors. Each state has a handler that executes it and returns a `StateResult`. Subclasses
    define how grasps are found and accepted.
    """

    _search_class: ClassVar[type[GraspSearch]]

    def __init__(
        self, cell: Cell, models: PolicyModels, settings: PolicySettings, goal: InAirGoal, rng: np.random.Generator
    ) -> None:
        self._cell = cell
        self._models = models
        self._settings = settings
        self._goal = goal
        self._rng = rng
        self._manipulator = Manipulator(cell, models.touch)
        self._search = self._search_class(settings, "left", None)
        self._on_decision: Callable[[Decision], None] = lambda _: None
        self._debug = DebugObservation()
        self._previous_debug = DebugObservation()
        self._pair: GraspPair | None = None
        self._missed_pick_count = 0
        self._hanging_length_m = 0.0
        self._hood_length_m = 0.0
        self._start_time_s = 0.0
        self.attempts = 0
        self._state_handlers: dict[str, Callable[[], StateResult]] = {
            "picking": self._pick_garment,
            "searching": self._search_target,
            "turning": self._rotate_garment,
            "aiming": self._aim_at_target,
            "grasping": self._grasp_target,
            "tensioning": self._tension_garment,
            "checking": self._check_grasps,
            "folding": self._fold_garment,
            "hanging": self._hang_garment,
        }

    @property
    def strategy(self) -> str | None:
        """Return the name of the current grasp pair, or None if there is none."""
        return self._pair.name if self._pair else None

    def run(self, on_decision: Callable[[Decision], None]) -> Failure | None:
        """Run the state machine, calling `on_decision` as each state begins.

        Return None on completion, or the failure that caused the policy to abort.
        """
        self._on_decision = on_decision
        machine = InAirStateMachine()
        clock = self._cell.clock
        self._start_time_s = clock.get_time_s()
        reason = "start"
        failure: Failure | None = None
        while True:
            (state,) = machine.configuration
            self._previous_debug = self._debug
            self._debug = DebugObservation()
            on_decision(Decision(clock.get_time_s(), state.id, reason, self._previous_debug))
            if state.final:
                self._manipulator.open_grippers(*SIDES)
                return failure
            result = self._check_limits(state.id) or self._run_state(state.id)
            reason = result.reason
            failure = result.failure
            machine.send(result.event)

    def choose_pick(self) -> tuple[GarmentObservation, GraspTarget | Failure]:
        """Observe the table and choose a pick target, without moving the arms.

        Return the observation with the target, or with a failure if no shirt is detected or reachable.
        """
        observation = self._observe_garment()
        if not len(observation.pixels):
            return observation, Failure.from_type(FailureType.NO_GARMENT_ON_TABLE)
        if self.attempts == 0:
            rejection_reason = get_rejection_reason(_classify_object(self._models, observation), SHIRT)
            if rejection_reason is not None:
                return observation, Failure.from_type(FailureType.NO_GARMENT_ON_TABLE, rejection_reason)
        is_pickable = self._manipulator.compute_pickable_mask(observation.points_m)
        if not is_pickable.any():
            return observation, Failure.from_type(FailureType.GARMENT_OUT_OF_REACH)
        target = None
        if self._missed_pick_count == 0:
            candidates = self._compute_candidates(observation, single_pass=False).select_subset(is_pickable)
            target = candidates.find_best_target(self._list_pick_keypoints(), self._settings.keypoint_threshold)
        return observation, target or GraspTarget(
            sample_high_point_m(observation.points_m[is_pickable], self._rng), "the highest point"
        )

    @abstractmethod
    def _get_air_pairs(self) -> list[GraspPair]:
        """Return the goal's grasp pairs that the policy searches for in the air, in order of preference."""

    @abstractmethod
    def _list_pick_keypoints(self) -> list[str]:
        """Return the keypoints that a pick from the table aims at."""

    @abstractmethod
    def _confirm_target(self, target: GraspTarget, point_m: np.ndarray | None) -> GraspTarget | None:
        """Return what to grasp from the pregrasp pose for `target`, or None to resume the search.

        `point_m` is the target's current position, or None if tracking has lost it.
        """

    @abstractmethod
    def _accepts_grasp(self, grasp: GraspClass, target: GraspTarget) -> bool:
        """Return whether the policy accepts a side grasp at `target` whose tactile classification is `grasp`."""

    @abstractmethod
    def _get_max_span_m(self) -> float:
        """Return the span at which tensioning stops even if the garment is not yet taut."""

    @abstractmethod
    def _check_grasps(self) -> StateResult:
        """Check both grasps on the taut garment, and return the transition that folds, hangs, regrasps or aborts."""

    def _get_elapsed_s(self) -> float:
        return self._cell.clock.get_time_s() - self._start_time_s

    def _check_limits(self, state_name: str) -> StateResult | None:
        if state_name not in _STATES_WITH_LIMIT_CHECK:
            return None
        if self.attempts >= MAX_ATTEMPTS:
            return StateResult.from_failure(Failure.from_type(FailureType.OUT_OF_ATTEMPTS))
        if self._get_elapsed_s() > self._settings.time_limit_s:
            return StateResult.from_failure(Failure.from_type(FailureType.OUT_OF_TIME))
        return None

    def _run_state(self, state_name: str) -> StateResult:
        """Run the handler of the state `state_name`, and return its result.

        If the safety layer rejects a motion, drop the garment and return the result that restarts from the pick. Return
        an abort instead if the state has no recovery, the table is forbidden, or the drop is also rejected.
        """
        try:
            return self._state_handlers[state_name]()
        except UnsafeMotionError as error:
            failure = Failure.from_type(FailureType.UNSAFE_MOTION, str(error))
        if state_name not in _STATES_WITHOUT_RECOVERY and not self._settings.in_air:
            with suppress(UnsafeMotionError):
                return self._drop_garment(failure.message)
        return StateResult.from_failure(failure)

    def _pick_garment(self) -> StateResult:
        _, target = self.choose_pick()
        if isinstance(target, Failure):
            return StateResult.from_failure(target)
        self.attempts += 1
        arm, result = self._manipulator.pick_up_garment(target.point_m)
        self._debug.target = target
        self._debug.arm = arm
        self._debug.grasp_result = result
        if result.grasp == GraspClass.TOO_LITTLE:
            self._missed_pick_count += 1
            return StateResult("missed", f"touch found too little fabric at {target.reason}")
        return self._restart_search_from_target(arm, target)

    def _search_target(self) -> StateResult:
        observation = self._observe_garment()
        if not self._manipulator.is_holding(self._search.holding_arm, observation):
            return self._drop_garment()
        target = self._search.choose_target(self._analyse_view(observation, single_pass=True), self._get_air_pairs())
        return self._report_target(target, "nothing is both confident and graspable")

    def _aim_at_target(self) -> StateResult:
        target = cast(GraspTarget, self._previous_debug.target)
        observation = cast(GarmentObservation, self._previous_debug.observation)
        try:
            point_m = approach_point_m(
                self._manipulator, self._search.grasping_arm, target.point_m, observation, self._settings.steady_s
            )
        except UnsafeMotionError as error:
            return StateResult("missed", str(error))
        return self._report_target(self._confirm_target(target, point_m), "the target has swung away")

    def _report_target(self, target: GraspTarget | None, miss_reason: str) -> StateResult:
        self._debug.target = target
        return StateResult("missed", miss_reason) if target is None else StateResult("found", target.reason)

    def _analyse_view(self, observation: GarmentObservation, single_pass: bool) -> HangingView:
        """Return the candidates of the hanging garment in `observation`, for the current search.

        With `single_pass`, the descriptors are not averaged over orientations.
        """
        visible = self._compute_candidates(observation, single_pass)
        view = make_arm_view(self._cell.station, self._search.grasping_arm, observation, visible.outline_m)
        is_selected = view.select_near_edge(self._search.max_edge_distance_cells)
        reachable = grasp_candidates.select_side_candidates(self._models.affordance, view, visible, is_selected)
        self._debug.arm_view = view
        self._debug.reachable_candidates = reachable
        return HangingView(view, visible, reachable, self._cell.get_tool_pose(self._search.holding_arm)[:3, 3])

    def _rotate_garment(self) -> StateResult:
        search = self._search
        if search.is_exhausted:
            if self._settings.in_air:
                return StateResult.from_failure(Failure.from_type(FailureType.GARMENT_OUT_OF_REACH))
            return self._drop_garment("nothing was graspable in two turns")
        self._manipulator.rotate_garment(search.holding_arm, self._settings.settle_s, search.plan_next_rotation())
        return StateResult("hung", f"view {search.view_count}")

    def _grasp_target(self) -> StateResult:
        target = cast(GraspTarget, self._previous_debug.target)
        arm = self._search.grasping_arm
        try:
            result = self._manipulator.approach_and_grasp(arm, target.point_m)
        except UnsafeMotionError as error:
            return StateResult("missed", str(error))
        self.attempts += 1
        self._debug.target = target
        self._debug.arm = arm
        self._debug.grasp_result = result
        if result.grasp is None:
            if not self._manipulator.verify_grasp_visually(arm):
                return StateResult("missed", "the camera sees nothing follow the gripper")
        elif not self._accepts_grasp(result.grasp, target):
            return StateResult("missed", f"touch says {result.grasp.name.lower().replace('_', ' ')}")
        self._pair = self._find_completed_pair(target)
        if self._pair is not None:
            return StateResult("paired", self._pair.label)
        self._manipulator.transfer_garment(arm)
        return self._restart_search_from_target(arm, target)

    def _tension_garment(self) -> StateResult:
        span_m = tension_garment(self._manipulator, self._search.holding_arm, self._settings, self._get_max_span_m())
        return StateResult("taut", f"{span_m:.2f} m apart")

    def _fold_garment(self) -> StateResult:
        fold_from_air(
            self._manipulator,
            self._hanging_length_m - self._hood_length_m,
            by_shoulders=self.strategy == "shoulder_to_shoulder",
            observe_points_m=lambda: self._observe_garment(colour=False).points_m,
            hood_length_m=self._hood_length_m,
        )
        return StateResult("released", "laid on the table")

    def _hang_garment(self) -> StateResult:
        hang_on_peg(self._manipulator)
        return StateResult("released", "left on the peg")

    def _observe_garment(self, colour: bool = True) -> GarmentObservation:
        observation = self._manipulator.observe_garment(colour)
        self._debug.observation = observation
        return observation

    def _compute_candidates(self, observation: GarmentObservation, single_pass: bool) -> GraspCandidates:
        candidates = grasp_candidates.compute_grasp_candidates(
            self._models.descriptors, observation, self._goal.keypoints, single_pass
        )
        self._debug.candidates = candidates
        return candidates

    def _find_completed_pair(self, target: GraspTarget) -> GraspPair | None:
        if target.keypoint is None:
            return None
        held_keypoint = self._search.held_keypoint
        return next(
            (pair for pair in self._get_air_pairs() if pair.get_paired_keypoint(held_keypoint) == target.keypoint), None
        )

    def _recover_lost_grasps(self, observation: GarmentObservation) -> StateResult | None:
        """Return None if `observation` shows fabric in both grippers.

        Otherwise, resume the search from the remaining grasp, or restart from the pick if both grasps are lost, and
        return that transition.
        """
        holding_arms = [side for side in SIDES if self._manipulator.is_holding(side, observation)]
        if not holding_arms:
            return self._drop_garment()
        if len(holding_arms) == 1:
            (arm,) = holding_arms
            held_keypoint = self._search.held_keypoint if arm == self._search.holding_arm else None
            return self._keep_single_grasp(arm, "the other gripper has lost its hold", held_keypoint)
        return None

    def _measure_garment(self, observation: GarmentObservation) -> None:
        self._hanging_length_m = measure_hanging_length_m(self._manipulator, observation.points_m)
        self._hood_length_m = 0.0

    def _accept_pair(self) -> StateResult:
        return StateResult(
            self._goal.task, f"{self._cell.get_span_m():.2f} m wide and {self._hanging_length_m:.2f} m long"
        )

    def _restart_search(self, holding_arm: Side, held_keypoint: str | None) -> None:
        self._search = self._search_class(self._settings, holding_arm, held_keypoint)

    def _restart_search_from_target(self, holding_arm: Side, target: GraspTarget) -> StateResult:
        self._restart_search(holding_arm, target.keypoint)
        self._missed_pick_count = 0
        return StateResult("hung", f"the {holding_arm} arm went for {target.reason}")

    def _keep_single_grasp(self, arm: Side, reason: str, held_keypoint: str | None) -> StateResult:
        self._manipulator.transfer_garment(arm)
        self._restart_search(arm, held_keypoint)
        self._pair = None
        return StateResult("hung", f"{reason}; the {arm} arm keeps hold")

    def _drop_garment(self, reason: str = "the camera sees nothing in the gripper") -> StateResult:
        self._pair = None
        self._manipulator.drop_garment()
        return StateResult("dropped", reason)


def _classify_object(models: PolicyModels, observation: GarmentObservation) -> Category:
    """Return the category of the segmented object in `observation`, which `models` classify from a colour crop."""
    corners_m = observation.points_m.mean(0) + _MIN_CROP_HALF_SIZE_M * np.array([(-1, -1, 0), (1, 1, 0)])
    pixels = np.vstack([observation.pixels, observation.frame.camera.project_points(corners_m)])
    return models.classify_crop(np.asarray(observation.frame.colour), Crop.from_pixels(pixels))
