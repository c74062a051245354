"""This module defines a trial's parameters, and the task interface for its initial state and success criterion."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from foldline.cell.cell import Cell
from foldline.cell.station_config import Station
from foldline.core.errors import InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.seeds import Split
from foldline.garments.garment import Garment, GarmentSettings
from foldline.perception.models import PolicyModels
from foldline.policies import custom
from foldline.policies.base import Policy
from foldline.policies.failures import Failure
from foldline.policies.settings import PolicySettings

InjectedFault = Literal["empty", "slip", "drop"]


@dataclass(frozen=True)
class InitialState:
    """This class holds the garment with which a simulated trial starts."""

    garment: Garment
    # The generator of the simulated world's appearance and noise.
    rng: np.random.Generator
    vertices_m: np.ndarray


@dataclass(frozen=True)
class GroundTruthSnapshot:
    """This class holds the simulator's ground-truth state at one time."""

    vertices_m: np.ndarray
    # The vertex indices in each gripper that holds any.
    grasped_vertices: list[np.ndarray]


@dataclass(frozen=True)
class GroundTruthHistory:
    """This class holds the ground-truth states from which a task evaluates a trial. A policy never receives them."""

    garment: Garment
    initial_vertices_m: np.ndarray
    final_vertices_m: np.ndarray
    # One for each time that the policy entered one of the task's `snapshot_states`. For a user's policy, only
    # the start of the last motion with fabric in both grippers.
    snapshots: list[GroundTruthSnapshot]


@dataclass(frozen=True)
class Evaluation:
    """This class holds the result of a success criterion. The trial succeeded if `failure` is None."""

    failure: Failure | None
    # Further fields of the trial's record.
    measurements: dict[str, Any] = field(default_factory=dict)


class TrialTask[P: Policy](Protocol):
    """A task defines the initial state, the policy and the success criterion of a trial."""

    @property
    def name(self) -> str:
        """Return the task's name, which is stored in the `task` field of the trial's record."""

    @property
    def starts_crumpled(self) -> bool:
        """Return whether any crumpled shirt is a valid initial state, so that a rehearsal can be evaluated too."""

    @property
    def rest_time_s(self) -> float:
        """Return the time between the end of the policy and the evaluation."""

    @property
    def snapshot_states(self) -> tuple[str, ...]:
        """Return the policy states at whose start `evaluate_trial` needs the ground-truth state."""

    @property
    def final_camera(self) -> PinholeCamera:
        """Return the camera of a simulated trial's final image."""

    def get_record_fields(self) -> dict[str, Any]:
        """Return the task-specific fields of the trial's record."""

    def sample_initial_state(self, trial: Trial, seed: int) -> InitialState:
        """Return the initial state for `seed`, in the split and with the garment settings of `trial`."""

    def create_policy(self, trial: Trial, cell: Cell, models: PolicyModels, seed: int) -> P:
        """Return the policy that controls `cell`, using `models`, the settings of `trial` and the random `seed`."""

    def evaluate_trial(self, trial: Trial, policy: P, history: GroundTruthHistory, abort: Failure | None) -> Evaluation:
        """Return the evaluation of the ground-truth `history` of `trial` under the task's success criterion.

        `policy` is the policy that ran, and `abort` is the failure that ended it early, or None.
        """


@dataclass(frozen=True)
class Trial:
    """This class holds all parameters of a trial except its seed."""

    station: Station
    bundles: dict[str, Path]
    policy_settings: PolicySettings
    task: TrialTask[Any]
    split: Split = "test"
    record_video: bool = False
    injected_fault: InjectedFault | None = None
    # The workspace's git commit.
    commit: str | None = None
    # The ranges from which a simulated garment is sampled. The task selects its class.
    garment_settings: GarmentSettings = field(default_factory=GarmentSettings)
    # A diagnostic setting, in which ground truth replaces the colour images and the models that read them.
    oracle_perception: bool = False
    # A user's policy, which replaces the task's own and uses no bundles.
    policy_class: type[custom.Policy] | None = None
    # Whether states, actions and images are recorded at a fixed rate.
    record_states: bool = False

    def __post_init__(self) -> None:
        if self.oracle_perception and self.station.kind != "simulated":
            raise InputError(
                f"--oracle-perception reads a simulator's state, but the station '{self.station.name}' has the kind "
                f"'{self.station.kind}'. Omit --oracle-perception, or use a simulated station."
            )
        if self.oracle_perception and self.split == "gate":
            raise InputError("The gate cannot use oracle perception. Set oracle_perception to False.")
