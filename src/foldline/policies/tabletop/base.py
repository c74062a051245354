"""This module implements the base class of the policies that fold a garment on the table by pick-and-place steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.errors import InputError, UnsafeMotionError
from foldline.core.geometry.primitives import fold_points
from foldline.core.geometry.transforms import normalise_vectors
from foldline.core.gripper import Side
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspTarget
from foldline.perception.models import PolicyModels
from foldline.perception.table_view import GarmentOnTable
from foldline.planning.fold_model import FoldModel
from foldline.policies.decision import DebugObservation, Decision
from foldline.policies.failures import Failure, FailureType
from foldline.policies.settings import PolicySettings
from foldline.skills.manipulator import GraspResult, Manipulator
from foldline.skills.pick_and_place import (
    assign_arms,
    carry_fabric,
    find_reachable_pick_m,
    inset_point_m,
    pick_fabric,
    release_and_retreat,
)


@dataclass(frozen=True)
class TabletopTuning:
    """These settings define the thresholds and corrections of the plan policy and the language policy."""

    # A step whose moves are all shorter than this is skipped.
    min_move_m: float = 0.03
    # A crease through fabric that is already folded consumes this much more length.
    stacked_bend_m: float = 0.018
    # A narrow strip unfolds from its far end, unless the gripper pulls this much further.
    narrow_overshoot_m: float = 0.02
    # The gripper also yaws away from that end by this angle.
    narrow_yaw_rad: float = 0.9
    # The cost of a two-arm step above which the garment is first reoriented.
    max_action_cost: float = 0.35
    # The language policy's limit for shirts. Lifting one disturbs its sleeves, so any two-arm fold is better.
    max_shirt_action_cost: float = 1.2
    # The number of times that the language policy may reorient the garment.
    max_reorientations: int = 2
    # One gripper at the midpoint of an edge up to this length carries all of it, so no reorientation is needed.
    max_single_arm_edge_m: float = 0.3
    # The maximum number of corner pulls with which the plan policy may flatten the garment.
    max_flattening_rounds: int = 6


TABLETOP_TUNING = TabletopTuning()


class PolicyAbortedError(Exception):
    """This error aborts a tabletop policy. Its `failure` attribute holds the cause."""

    def __init__(self, failure_type: FailureType, detail: str) -> None:
        self.failure = Failure.from_type(failure_type, detail)
        super().__init__(self.failure.message)


class TabletopPolicy(ABC):
    """This policy executes and records pick-and-place steps, using only the cell's sensors.

    Subclasses choose the steps.
    """

    strategy: str

    def __init__(self, cell: Cell, models: PolicyModels, settings: PolicySettings) -> None:
        self._cell = cell
        self._models = models
        self._settings = settings
        self._manipulator = Manipulator(cell, models.touch)
        self._on_decision: Callable[[Decision], None] = lambda _: None
        self.attempts = 0
        # The picks and places on the table of each step that has begun.
        self.actions_m: list[np.ndarray] = []

    def run(self, on_decision: Callable[[Decision], None]) -> Failure | None:
        """Execute all steps, calling `on_decision` as each state begins.

        Return None on completion, or the failure that caused the policy to abort.
        """
        self._on_decision = on_decision
        try:
            self._execute_task()
        except PolicyAbortedError as error:
            failure = error.failure
        except UnsafeMotionError as error:
            failure = Failure.from_type(FailureType.UNSAFE_MOTION, str(error))
            self._manipulator.drop_garment()
        except InputError as error:
            failure = Failure.from_type(FailureType.NO_GARMENT, str(error))
        else:
            self._report_state("done", "all steps are made")
            return None
        self._report_state("failed", failure.message)
        return failure

    @abstractmethod
    def _execute_task(self) -> None:
        """Execute all steps of the task, or raise PolicyAbortedError."""

    def _execute_step(
        self, garment: GarmentOnTable, model: FoldModel, step_name: str, yaw_outwards: bool = False
    ) -> FoldModel:
        """Execute the first step of `model` on `garment`, and return the model of the expected result.

        `step_name` identifies the step in decisions and failures. With `yaw_outwards`, two grippers rotate outwards
        while they carry the fabric. Raise PolicyAbortedError if the step is unreachable or a grasp misses.
        """
        action_m = model.steps[0]
        self.actions_m.append(action_m)
        self._report_state("placing", step_name)
        if np.linalg.norm(np.diff(action_m, axis=0), axis=-1).max() < TABLETOP_TUNING.min_move_m:
            return replace(model, steps=model.steps[1:])
        cost, moves_m = assign_arms(self._cell.station, action_m)
        if np.isinf(cost):
            raise PolicyAbortedError(FailureType.STEP_OUT_OF_REACH, step_name)

        fabric_m = garment.fabric_m if len(garment.fabric_m) else model.fabric
        picks_m = {side: self._adjust_pick_m(side, fabric_m, *move_m) for side, move_m in moves_m.items()}
        places_m = {side: place_m for side, (_, place_m) in moves_m.items()}
        if not pick_fabric(self._manipulator, garment, picks_m, self._report_grasp, places_m):
            raise PolicyAbortedError(FailureType.MISSED_GRASP, step_name)

        strip_side = model.narrow_strip_side
        overshoot_m = TABLETOP_TUNING.narrow_overshoot_m if strip_side else 0.0
        if model.is_stacked:
            overshoot_m -= TABLETOP_TUNING.stacked_bend_m
        goals_m = {side: self._adjust_place_m(side, overshoot_m, *move_m) for side, move_m in moves_m.items()}
        yaw_rad = -strip_side * TABLETOP_TUNING.narrow_yaw_rad
        drag_m = carry_fabric(self._manipulator, goals_m, fabric_m, yaw_outwards, yaw_rad)
        release_and_retreat(self._manipulator, list(moves_m))
        return model.apply_first_step().map_points(lambda points_m: points_m + drag_m)

    def _adjust_pick_m(self, side: Side, fabric_m: np.ndarray, pick_m: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """Return `pick_m` moved inside the outline of the points `fabric_m`.

        The result is also shifted towards `place_m` if that brings it into the reach of the arm `side`.
        """
        inset_pick_m = inset_point_m(fabric_m, pick_m)
        reachable_pick_m = find_reachable_pick_m(self._cell.station, side, inset_pick_m, place_m)
        return inset_pick_m if reachable_pick_m is None else reachable_pick_m

    def _adjust_place_m(self, side: Side, overshoot_m: float, pick_m: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """Return the (x, y) position of the gripper `side`, mirrored in the crease between `pick_m` and `place_m`.

        The result is extended by `overshoot_m` in the direction of travel.
        """
        grasp_m = self._cell.get_tool_pose(side)[:2, 3]
        goal_m = fold_points(grasp_m[None], pick_m[None], place_m[None])[0]
        return goal_m + overshoot_m * normalise_vectors(goal_m - grasp_m)

    def _compute_action_cost(self, action_m: np.ndarray) -> float:
        cost, _ = assign_arms(self._cell.station, action_m)
        return cost

    def _observe_garment(self) -> GarmentObservation:
        observation = self._manipulator.observe_garment(colour=True)
        self._report_state("looking", "the arms are clear", DebugObservation(observation))
        return observation

    def _report_grasp(self, side: Side, result: GraspResult) -> None:
        self.attempts += 1
        target = GraspTarget(self._cell.get_tool_pose(side)[:3, 3], "a pick")
        self._report_state(
            "pinching", f"the {side} arm has closed", DebugObservation(target=target, arm=side, grasp_result=result)
        )

    def _report_state(self, state_name: str, reason: str, debug: DebugObservation | None = None) -> None:
        self._on_decision(Decision(self._cell.clock.get_time_s(), state_name, reason, debug or DebugObservation()))
