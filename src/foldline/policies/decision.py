"""This module defines the decisions that a policy reports to the trial runner, with their debug data."""

from dataclasses import dataclass, field

from foldline.core.gripper import Side
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.grasp_candidates import GraspCandidates, GraspTarget
from foldline.perception.reachable_cells import ArmView
from foldline.skills.manipulator import GraspResult


@dataclass
class DebugObservation:
    """This class holds the sensor data and intermediate results of one state, for the trial record."""

    observation: GarmentObservation | None = None
    # One candidate for each point of the observation.
    candidates: GraspCandidates | None = None
    arm_view: ArmView | None = None
    # The candidates that the grasping arm can reach.
    reachable_candidates: GraspCandidates | None = None
    target: GraspTarget | None = None
    arm: Side | None = None
    grasp_result: GraspResult | None = None
    # How far the far corners of a checked pair are from where they should hang.
    pair_error_m: float | None = None


@dataclass(frozen=True)
class Decision:
    """A decision records when and why a policy entered `state`, with the previous state's debug observation."""

    time_s: float
    state: str
    reason: str
    debug_observation: DebugObservation = field(default_factory=DebugObservation)
