"""This module defines the public base class of users' policies, which `--policy MODULE:CLASS` runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.gripper import Side
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.policies.decision import DebugObservation, Decision
from foldline.skills.manipulator import Manipulator


@dataclass(frozen=True)
class PolicyContext:
    """A context holds what the trial runner passes to the constructor of a `Policy`."""

    cell: Cell
    task: str
    rng: np.random.Generator
    on_decision: Callable[[Decision], None]


class Policy(ABC):
    """Subclass this and implement `run`. Each trial creates one instance, with both arms at home.

    `cell` is the robot behind the safety layer, `task` is "fold" or "hang", and `rng` derives from the trial's seed.
    A subclass's constructor must pass `context` on to this one.
    """

    # An evaluation reuses finished trials only if this is set. Change it whenever the policy's behaviour changes.
    version: ClassVar[str | None] = None
    # This label is stored in the trial's record.
    strategy: str | None = None

    def __init__(self, context: PolicyContext) -> None:
        self.cell = context.cell
        self.task = context.task
        self.rng = context.rng
        self.__on_decision = context.on_decision
        self.__manipulator = Manipulator(context.cell, touch=None)

    @abstractmethod
    def run(self) -> str | None:
        """Execute the task. Return None on completion, or the reason for giving up, which fails the trial."""

    def report_state(self, state: str, reason: str = "", observation: GarmentObservation | None = None) -> None:
        """Add the start of `state` to the trial's record, with `reason` and the camera image of `observation`."""
        self.__on_decision(Decision(self.cell.clock.get_time_s(), state, reason, DebugObservation(observation)))

    def observe_garment(self, colour: bool = True) -> GarmentObservation:
        """Capture a depth frame, with an RGB image if `colour` is set, and return the points above the table in it."""
        return self.__manipulator.observe_garment(colour)

    def grasp_from_table(self, points_m: Mapping[Side, np.ndarray]) -> None:
        """Lower each arm onto its (x, y, z) world position in `points_m`, stopping on contact, and close the jaws."""
        self.__manipulator.grasp_from_table(points_m)

    def release_and_move_home(self) -> None:
        """Open both grippers, and move both arms to their home poses."""
        self.__manipulator.drop_garment()
